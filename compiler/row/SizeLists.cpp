// A smaller table, or a shorter list of a `row.prefix`, is slower on some rows and never wrong.

#include "compiler/Passes.h"
#include "compiler/kernel/Heuristics.h"
#include "compiler/kernel/KernelTraits.h"
#include "compiler/kernel/ListTable.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"

using namespace mlir;

namespace samp::compiler {

#define GEN_PASS_DEF_ROWSIZELISTS
#include "compiler/Passes.h.inc"

namespace {

/// Below this, shrinking a part gains little.
constexpr int kSmallBytes = 4096;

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
    layout.slotWords = ListLayout::of(op).slotWords;
    layout.words = std::min(exactWords, powerOfTwoFrom(ids * kBitsPerId / 32));
    layout.slots =
        needsHash() ? static_cast<int>(std::min<int64_t>(2 * ids + 16, kMaxHashed * 2)) : 0;
    if (isLong && layout.words == exactWords && needsHash() && !op.hasValues()) {
      layout.counters = static_cast<int>(std::min<int64_t>(ids, kMostCounters));
      layout.slots = layout.counters < ids ? layout.counters / 8 : 1;
    }
  }

  bool needsHash() { return layout.words < exactWords || !list.getPresenceOnly(); }
  [[nodiscard]] int counterBytes() const { return 4 * layout.counters; }
  [[nodiscard]] int bitmapBytes() const { return 4 * layout.words; }
  [[nodiscard]] int hashBytes() const { return 4 * layout.slotWords * layout.slots; }

  void foldBitmap() {
    layout.words = powerOfTwoFrom(layout.words) / 2;
    layout.slots = std::max(layout.slots, ListLayout().slots);
    layout.counters = 0;
  }

  void trimCounters() {
    layout.counters = layout.counters * 3 / 4;
    layout.slots = std::max(layout.counters / 8, ListLayout().slots);
  }
};

int entryBytes(row::PrefixOp op) {
  return static_cast<int>(cast<MemRefType>(*op.getList()).getElementTypeBitWidth() / 8);
}

void resize(row::PrefixOp op, int entries) {
  op.setList(simt::sharedArray(cast<MemRefType>(*op.getList()).getElementType(), entries));
  row::SweepOp sweep = op.getParentOp();
  for (auto [result, type] : llvm::zip_equal(sweep.getResults(), sweep.getAccumulatedTypes()))
    result.setType(type);
}

class Sizer {
public:
  Sizer(SmallVector<Table> tables, ArrayRef<row::PrefixOp> prefixes, int budget)
      : tables_(std::move(tables)), prefixes_(prefixes), budget_(budget) {}

  void run() {
    while (spare() < 0)
      if (!shrink())
        break;
    for (Table &table : tables_) {
      if (table.isLong && table.needsHash() && table.layout.counters == 0)
        table.layout.slots =
            std::clamp(table.layout.slots + (spare() - kPackBytes) / (4 * table.layout.slotWords),
                       1, 2 * kMaxHashed);
      table.layout.applyTo(table.list);
    }
    for (row::PrefixOp prefix : prefixes_)
      resize(prefix, listed_);
  }

private:
  [[nodiscard]] int spare() const {
    int bytes = budget_;
    for (const Table &table : tables_)
      bytes -= table.layout.bytes();
    for (row::PrefixOp prefix : prefixes_)
      bytes -= (listed_ - kLeastPrefixList) * entryBytes(prefix);
    return bytes;
  }

  bool shortenPrefixLists(int least) {
    if (listed_ <= least)
      return false;
    listed_ -= kLeastPrefixList;
    return true;
  }

  /// Shrinks the largest part that `bytesOf` counts, if that is larger than `least`.
  bool shrinkLargest(function_ref<int(Table &)> bytesOf, int least,
                     function_ref<void(Table &)> shrink) {
    if (tables_.empty())
      return false;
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
    auto trim = [](Table &table) { table.trimCounters(); };
    auto counters = [](Table &table) { return table.counterBytes(); };
    auto shortBitmap = [](Table &table) { return table.isLong ? 0 : table.bitmapBytes(); };
    auto longHash = [](Table &table) { return table.isLong ? table.hashBytes() : 0; };
    auto countingBitmap = [](Table &table) { return table.needsHash() ? table.bitmapBytes() : 0; };
    const ListLayout least;
    return shrinkLargest(longHash, 4 * kSmallBytes, halve) ||
           shrinkLargest(shortBitmap, kSmallBytes, fold) ||
           shrinkLargest(counters, 3 * kSmallBytes, trim) ||
           shortenPrefixLists(4 * kLeastPrefixList) || shrinkLargest(counters, kSmallBytes, trim) ||
           shrinkLargest(longHash, kSmallBytes, halve) || shortenPrefixLists(kLeastPrefixList) ||
           shrinkLargest(countingBitmap, kSmallBytes, fold) ||
           shrinkLargest(std::mem_fn(&Table::bitmapBytes), kSmallBytes, fold) ||
           shrinkLargest(std::mem_fn(&Table::hashBytes), 12 * least.slots, halve) ||
           shrinkLargest(std::mem_fn(&Table::bitmapBytes), 4 * least.words, fold);
  }

  SmallVector<Table> tables_;
  ArrayRef<row::PrefixOp> prefixes_;
  /// The entries of each of their lists.
  int listed_ = kMostPrefixList;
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
      list.setPresenceOnly(!list.hasValues() && llvm::all_of(list->getUsers(), asksForPresence));
      budget += ListLayout::of(list).bytes();
      tables.emplace_back(list);
    }
    SmallVector<row::PrefixOp> prefixes;
    getOperation().walk([&](row::PrefixOp op) {
      if (op.getList())
        prefixes.push_back(op);
    });
    if (tables.empty() && prefixes.empty())
      return;
    // What the usual schedules need stays free, as far as the smallest tables leave it.
    const KernelTraits traits = KernelTraits::of(getOperation());
    budget -= std::max(traits.sharedBytes({.team = 256, .cluster = 8, .capacity = 512}),
                       traits.sharedBytes({.team = 1024, .capacity = 512}));
    Sizer(std::move(tables), prefixes, budget).run();
  }
};

} // namespace
} // namespace samp::compiler
