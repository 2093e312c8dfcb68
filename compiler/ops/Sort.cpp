// `sort`. A row that is not wide is a `topk`. A wide one takes a radix sort from the lowest digit
// up, with two launches for each digit: one counts the digits of each chunk, and one moves the
// entries. They go back and forth between scratch memory and the results.

#include "compiler/emit/Order.h"
#include "compiler/kernel/RunningTree.h"
#include "compiler/ops/Model.h"
#include "compiler/samp/Chunks.h"
#include "compiler/samp/Permutation.h"

using namespace mlir;

namespace samp::compiler {
namespace {

using ir::columnsOf;
using ir::elementType;
using row::kDigitBits;
using row::kDigits;

/// The counts that a thread asks for at once.
constexpr int kCountsInFlight = 8;

Values decomposeSort(ir::SortOp op, Decomposer &b) {
  if (columnsOf(op.getX()) > kMaxNarrowColumns)
    return {};
  return b.topk(op.getX(), columnsOf(op.getX()), op->getResultTypes(),
                {.largest = op.getLargest()});
}

/// Two buffers.
struct Entries {
  int values;
  int columns;
};

/// A buffer of the team's own, which a sweep fills.
class Kept {
public:
  Kept(Emitter &e, Type element, int64_t size)
      : buffer_(e.make<row::NewBufferOp>(simt::sharedArray(element, size))), first_(e.i32(0)) {}

  void keep(Val value) const { row::KeepOp::create(value.emitter(), value, buffer_, first_); }

private:
  Val buffer_;
  Val first_;
};

class RadixSort {
public:
  RadixSort(ir::SortOp op, ProgramState &program)
      : op_(op), program_(program), chunks_{columnsOf(op.getX())},
        order_(keyTypeOf(op.getX()), !op.getLargest()),
        counts_(
            program.addScratch(op.getX(), Builder(op).getI32Type(), chunks_.count() * kDigits)) {}

  /// The number of digits is even, so the last one ends in the results.
  void build(Entries results) {
    const Value x = op_.getX();
    Entries target{program_.addScratch(x, elementType(x), columnsOf(x)),
                   program_.addScratch(x, Builder(op_).getI32Type(), columnsOf(x))};
    for (shift_ = 32 - order_.keyBits(); shift_ < 32; shift_ += kDigitBits) {
      count();
      move(target);
      source_ = target;
      std::swap(target, results);
    }
  }

private:
  /// Widening adds no digits.
  static Type keyTypeOf(Value x) {
    auto widened = x.getDefiningOp<arith::ExtFOp>();
    return elementType(widened ? widened.getIn() : x);
  }

  Val valueAt(ChunkKernel &k, Val place) {
    const Val column = k.columnOf(place);
    return source_ ? k.kernel.load(source_->values, k.row.index, column)
                   : k.row.element(op_.getX(), column);
  }

  /// Places past the row's end come last, and stay there.
  [[nodiscard]] Val digitOf(Val value, Val exists = {}) const {
    const Val digit = ~order_.key(value.to(order_.element())) >> shift_ & (kDigits - 1);
    return select(exists, digit, kDigits - 1);
  }

  void count() {
    ChunkKernel k(program_, op_, chunks_, "a wide sort counts each digit of its keys");
    const Val counts = k.sweep([&](Val place) {
      const Val value = valueAt(k, place);
      row::CountDigitsOp::create(k.e, digitOf(value, k.has(place)));
    })[0];
    emitSweep(k.e, kDigits, [&](Val digit) {
      const Val count = loadOwn(counts, digit);
      k.kernel.put(count, counts_, k.row.index, k.chunk * kDigits + digit);
    });
  }

  /// A chunk is sorted before it is written, so that neighbouring threads write neighbouring
  /// columns.
  void move(Entries target) {
    enum : uint8_t { Places, Starts, KeptValues, KeptColumns };
    ChunkKernel k(program_, op_, chunks_, "a wide sort moves its entries by each digit");
    Type i32 = k.e.getI32Type();
    const Kept values(k.e, elementType(op_.getX()), chunks_.columns);
    const std::optional<Kept> columns =
        source_ ? std::optional(Kept(k.e, i32, chunks_.columns)) : std::nullopt;
    const Vals sorted = k.sweep([&](Val place) {
      const Val value = valueAt(k, place);
      row::SortDigitsOp::create(k.e, digitOf(value, k.has(place)));
      values.keep(value);
      if (source_ && columns)
        columns->keep(k.kernel.load(source_->columns, k.row.index, k.columnOf(place)).to(i32));
    });
    const Val offsets = offsetsOf(k, sorted[Starts]);
    k.sweep([&](Val rank) {
      const Val place = loadOwn(sorted[Places], rank).to(i32);
      const Val value = loadOwn(sorted[KeptValues], place);
      const Val column = columns ? loadOwn(sorted[KeptColumns], place) : k.columnOf(place);
      const Val offset = loadOwn(offsets, digitOf(value));
      const Val moved = offset + rank;
      const Val to = select(k.has(rank), moved, -1);
      k.kernel.put(value, target.values, k.row.index, to);
      k.kernel.put(column, target.columns, k.row.index, to);
    });
  }

  /// For each digit, what turns a rank in this chunk into one in the row.
  Val offsetsOf(ChunkKernel &k, Val starts) {
    enum : uint8_t { InAll, InEarlier };
    const RunningTree tree{kDigits};
    const Kept earlier(k.e, k.e.getI32Type(), kDigits), offsets(k.e, k.e.getI32Type(), kDigits);
    const Vals counts = emitSweep(k.e, kDigits, [&](Val digit) {
      const Vals sums = countsOf(k, digit);
      row::RunningOp::create(k.e, sums[InAll], kDigits, /*product=*/false);
      earlier.keep(sums[InEarlier]);
    });
    return emitSweep(k.e, kDigits, [&](Val digit) {
      const Val equal = loadOwn(counts[InEarlier], digit);
      const Val before = tree.onto(equal, counts[InAll], k.e.i32(0), digit);
      offsets.keep(before - loadOwn(starts, digit));
    })[0];
  }

  /// How often all chunks have a digit, and how often those before this one do.
  Vals countsOf(ChunkKernel &k, Val digit) {
    const int64_t chunks = chunks_.count();
    const Val rounds = k.e.i32(ceilDiv(chunks, kCountsInFlight));
    return k.kernel.loop(rounds, Vals(2, k.e.i32(0)), [&](Val round, Vals sums) {
      for (int nth = 0; nth < std::min<int64_t>(kCountsInFlight, chunks); ++nth) {
        const Val chunk = round * kCountsInFlight + nth;
        const Val count =
            k.kernel.load(counts_, k.row.index, min(chunk, chunks - 1) * kDigits + digit);
        sums = {sums[0] + select(chunk < chunks, count, 0),
                sums[1] + select(chunk < k.chunk, count, 0)};
      }
      return sums;
    });
  }

  ir::SortOp op_;
  ProgramState &program_;
  Chunks chunks_;
  Order order_;
  int counts_;
  /// Of this pass. The first reads the operand.
  int shift_ = 0;
  std::optional<Entries> source_;
};

/// The order of an order is its inverse.
void invert(ir::SortOp op, Value permutation, ProgramState &program, Entries results) {
  KernelBuilder kernel(program, op.getLoc(), program.extents.of(permutation), 1,
                       "undoes the order of a sort");
  RowEvaluator row(kernel, kernel.index());
  row.sweep(permutation, [&](Val id, Val column) {
    Val rank = id.to(row.e.getI32Type());
    if (op.getLargest())
      rank = row.e.i32(columnsOf(permutation) - 1) - rank;
    if (!op.getValues().use_empty())
      kernel.put(row.element(op.getX(), column), results.values, row.index, rank);
    kernel.put(column, results.columns, row.index, rank);
  });
}

void build(ir::SortOp op, ProgramState &program, ArrayRef<int> buffers) {
  const Entries results{buffers[0], buffers[1]};
  if (const Value permutation = permutationIn(op.getX()); program.stored.contains(permutation))
    invert(op, permutation, program, results);
  else
    RadixSort(op, program).build(results);
}

} // namespace

void attachSort(MLIRContext &context) {
  attachDecomposition<decomposeSort>(context);
  attachKernels<build, kInlinesAll, kAlways, /*SplitsRows=*/true>(context);
}

} // namespace samp::compiler
