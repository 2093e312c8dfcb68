// A smaller table is slower on long lists, and never wrong.

#include "compiler/Passes.h"
#include "compiler/kernel/KernelTraits.h"
#include "compiler/kernel/ListTable.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"

using namespace mlir;

namespace samp::compiler {

#define GEN_PASS_DEF_ROWSIZELISTS
#include "compiler/Passes.h.inc"

namespace {

/// The hash table takes every id of a list up to this long. Longer ones rely on exact bitmaps.
constexpr int kMaxHashed = 4096;
/// With this many bits for each id, few packs are marked in vain.
constexpr int kBitsPerId = 256;
/// Below this, shrinking a part gains little.
constexpr int kSmallBytes = 4096;
constexpr int kMaxPlanes = 8;

/// Whether the result of a look-up is only ever told from zero.
bool asksForPresence(Operation *user) {
  using arith::CmpIPredicate;
  auto lookUp = cast<row::LookUpOp>(user);
  return isZeroInteger(lookUp.getX()) && llvm::all_of(lookUp->getUsers(), [](Operation *each) {
           auto compare = dyn_cast<arith::CmpIOp>(each);
           if (!compare)
             return false;
           return isZeroInteger(compare.getRhs()) || isZeroInteger(compare.getLhs()) ||
                  (isOneInteger(compare.getRhs()) &&
                   llvm::is_contained({CmpIPredicate::sge, CmpIPredicate::slt},
                                      compare.getPredicate()));
         });
}

struct Table {
  row::ListOp list;
  int exactWords;
  bool isLong;
  ListLayout layout;

  /// With all that it has a use for.
  explicit Table(row::ListOp op)
      : list(op), exactWords(ListLayout::wordsFor(op.getColumns())),
        isLong(op.getLongest() > kMaxHashed) {
    const int64_t ids = std::min(op.getLongest(), op.getColumns());
    layout.words = std::min(exactWords, powerOfTwoFrom(ids * kBitsPerId / 32));
    layout.slots =
        needsHash() ? static_cast<int>(std::min<int64_t>(2 * ids + 16, kMaxHashed * 2)) : 0;
  }

  bool needsHash() { return layout.words < exactWords || !list.getPresenceOnly(); }
  [[nodiscard]] int bitmapBytes() const { return 4 * layout.words; }
  [[nodiscard]] int hashBytes() const { return 8 * layout.slots; }

  void foldBitmap() {
    layout.words = powerOfTwoFrom(layout.words) / 2;
    layout.slots = std::max(layout.slots, ListLayout().slots);
  }
};

class Sizer {
public:
  Sizer(SmallVector<Table> tables, int budget) : tables_(std::move(tables)), budget_(budget) {}

  void run() {
    while (spare() < 0)
      if (!shrink())
        break;
    for (Table &table : tables_)
      if (table.isLong && table.needsHash())
        grow(table);
    for (Table &table : tables_)
      table.layout.applyTo(table.list);
  }

private:
  [[nodiscard]] int spare() const {
    int bytes = budget_;
    for (const Table &table : tables_)
      bytes -= table.layout.bytes();
    return bytes;
  }

  /// Shrinks the largest part that `bytesOf` counts, if that is larger than `least`.
  bool shrinkLargest(function_ref<int(Table &)> bytesOf, int least,
                     function_ref<void(Table &)> shrink) {
    Table &largest = *llvm::max_element(
        tables_, [&](Table &left, Table &right) { return bytesOf(left) < bytesOf(right); });
    if (bytesOf(largest) <= least)
      return false;
    shrink(largest);
    return true;
  }

  /// In the order of the harm that it does.
  bool shrink() {
    auto fold = [](Table &table) { table.foldBitmap(); };
    auto halve = [](Table &table) { table.layout.slots /= 2; };
    auto shortBitmap = [](Table &table) { return table.isLong ? 0 : table.bitmapBytes(); };
    auto longHash = [](Table &table) { return table.isLong ? table.hashBytes() : 0; };
    auto countingBitmap = [](Table &table) { return table.needsHash() ? table.bitmapBytes() : 0; };
    const ListLayout least;
    return shrinkLargest(longHash, 4 * kSmallBytes, halve) ||
           shrinkLargest(shortBitmap, kSmallBytes, fold) ||
           shrinkLargest(longHash, kSmallBytes, halve) ||
           shrinkLargest(countingBitmap, kSmallBytes, fold) ||
           shrinkLargest(std::mem_fn(&Table::bitmapBytes), kSmallBytes, fold) ||
           shrinkLargest(std::mem_fn(&Table::hashBytes), 8 * least.slots, halve) ||
           shrinkLargest(std::mem_fn(&Table::bitmapBytes), 4 * least.words, fold);
  }

  /// Each further plane doubles the count from which a column needs a slot.
  void grow(Table &table) {
    const int room = spare() + table.hashBytes() - kPackBytes;
    if (table.layout.words == table.exactWords)
      table.layout.planes +=
          std::clamp((room - 2 * kSmallBytes) / table.bitmapBytes(), 0, kMaxPlanes - 1);
    const int left = room - (table.layout.planes - 1) * table.bitmapBytes();
    table.layout.slots =
        std::clamp(left / 8, 1, 2 * std::min<int>(table.list.getColumns(), kMaxHashed) + 16);
  }

  SmallVector<Table> tables_;
  int budget_;
};

struct RowSizeLists : impl::RowSizeListsBase<RowSizeLists> {
  void runOnOperation() override {
    SmallVector<Table> tables;
    int budget = kMaxSharedBytes;
    for (row::ListOp list : llvm::to_vector(getOperation().getOps<row::ListOp>())) {
      if (list->use_empty()) {
        list.erase();
        continue;
      }
      list.setPresenceOnly(llvm::all_of(list->getUsers(), asksForPresence));
      budget += ListLayout::of(list).bytes();
      tables.emplace_back(list);
    }
    if (tables.empty())
      return;
    // What the usual schedules need stays free, as far as the smallest tables leave it.
    const KernelTraits traits = KernelTraits::of(getOperation());
    budget -= std::max(traits.sharedBytes({.team = 256, .cluster = 8, .capacity = 512}),
                       traits.sharedBytes({.team = 1024, .capacity = 512}));
    Sizer(std::move(tables), budget).run();
  }
};

} // namespace
} // namespace samp::compiler
