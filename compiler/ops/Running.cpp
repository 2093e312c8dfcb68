// `cumsum` and `cumprod`, of rows and of groups. A row that is not wide is a `RunningTree` in the
// kernel that uses it. A wide one has a tree for each chunk, and one more over the chunks' totals.

#include "compiler/kernel/RunningTree.h"
#include "compiler/ops/Model.h"
#include "compiler/samp/Chunks.h"
#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;

namespace samp::compiler {
namespace {

using ir::columnsOf;

/// A thread may take a group if it is this short, or if every thread of a block then has one.
constexpr int64_t kShortGroup = 256, kManyGroups = 256;

template <class Op>
RunningTree treeOf(Op op) {
  int64_t size = columnsOf(op);
  if constexpr (requires { op.getGroups(); })
    size /= static_cast<int64_t>(op.getGroups());
  return {size, llvm::is_one_of<Op, ir::CumprodOp, ir::GroupCumprodOp>::value};
}

void accumulate(const RunningTree &tree, Val value) {
  row::RunningOp::create(value.emitter(), value, static_cast<uint32_t>(tree.size), tree.isProduct);
}

template <class Op>
Vals sweepTrees(Op op, RowEvaluator &row) {
  if (columnsOf(op) == 0)
    return {};
  return row.sweep(op.getX(),
                   [&](Val value, Val) { accumulate(treeOf(op), value.to(ir::elementType(op))); });
}

template <class Op>
Val running(Op op, RowEvaluator &row, Place at) {
  const Val buffer = row.swept(op).front();
  // Lanes past a row's end may ask for any column.
  return treeOf(op).at(buffer, min(at.column, columnsOf(op) - 1));
}

void buildInChunks(Operation *op, const RunningTree &group, ProgramState &program, int buffer) {
  const Value x = op->getOperand(0);
  Type type = ir::elementType(op->getResult(0));
  const bool hasLongGroups = group.size > kMaxNarrowColumns;
  const Chunks chunks = hasLongGroups
                            ? Chunks{group.size, columnsOf(x) / group.size}
                            : Chunks{columnsOf(x), 1, kMaxNarrowColumns / group.size * group.size};
  const RunningTree tree{std::min(group.size, kMaxNarrowColumns), group.isProduct};
  auto treesOf = [&](ChunkKernel &k) {
    return k.sweep(
        [&](Val place) { accumulate(tree, k.row.element(x, k.columnOf(place)).to(type)); })[0];
  };

  int totals = 0;
  if (hasLongGroups) {
    totals = program.addScratch(x, type, chunks.count());
    ChunkKernel k(program, op, chunks, "a wide running sum needs the total of each chunk");
    const Val own = treesOf(k);
    k.kernel.store(tree.at(own, k.e.i32(tree.size - 1)), totals, k.row.index, k.chunk);
  }

  ChunkKernel k(program, op, chunks, "a wide running sum is taken in chunks");
  const Val own = treesOf(k);
  const RunningTree across{chunks.ofPart(), group.isProduct};
  const Val firstChunk = k.chunk - k.inPart;
  Val earlier;
  if (hasLongGroups)
    earlier = emitSweep(k.e, across.size, [&](Val nth) {
      accumulate(across, k.kernel.load(totals, k.row.index, firstChunk + nth));
    })[0];
  k.sweep([&](Val place) {
    Val sum = tree.at(own, place);
    if (hasLongGroups)
      sum = across.onto(sum, earlier, k.e.i32(0), k.inPart);
    const Val column = k.columnOf(place);
    k.kernel.put(sum, buffer, k.row.index, select(k.has(place), column, -1));
  });
}

template <class Op>
void build(Op op, ProgramState &program, ArrayRef<int> buffers) {
  buildInChunks(op, treeOf(op), program, buffers[0]);
}

bool isWide(Operation *op) { return columnsOf(op->getResult(0)) > kMaxNarrowColumns; }

template <class Op>
void attach(MLIRContext &context) {
  attachSweep<sweepTrees<Op>>(context);
  attachEvaluation<running<Op>>(context);
  attachKernels<build<Op>, kInlinesAll, isWide, /*SplitsRows=*/true>(context);
}

/// Looks through casts that keep 0 and 1.
Value beforeCasts(Value x) {
  using namespace arith;
  while (isa_and_present<ExtUIOp, UIToFPOp, ExtFOp, TruncFOp>(x.getDefiningOp()) ||
         (isa_and_present<ExtSIOp, SIToFPOp>(x.getDefiningOp()) &&
          !ir::elementType(x.getDefiningOp()->getOperand(0)).isInteger(1)))
    x = x.getDefiningOp()->getOperand(0);
  return x;
}

/// The sum of a mask's running products is the length of a match. That needs no launches, and
/// mostly stops at the first entry.
Values decomposeSumOfProducts(ir::GroupSumOp op, Decomposer &b) {
  auto products = beforeCasts(op.getX()).getDefiningOp<ir::GroupCumprodOp>();
  if (!products || products.getGroups() != op.getGroups() || !isWide(products) ||
      (treeOf(products).size > kShortGroup && columnsOf(op) < kManyGroups))
    return {};
  const Value mask = beforeCasts(products.getX());
  if (!ir::elementType(mask).isInteger(1))
    return {};
  return {row::LeadingOp::create(b, op.getType(), mask)};
}

Val leading(row::LeadingOp op, RowEvaluator &row, Place at) {
  const int64_t size = columnsOf(op.getX()) / columnsOf(op);
  const Val first = min(at.column, columnsOf(op) - 1) * size;
  const Val count =
      row.kernel.countWhile(size, [&](Val nth) { return row.element(op.getX(), first + nth); });
  Type type = ir::elementType(op);
  return type.isF32() ? row.e.make<arith::UIToFPOp>(type, count) : count.to(type);
}

} // namespace

void attachRunning(MLIRContext &context) {
  attach<ir::CumsumOp>(context);
  attach<ir::CumprodOp>(context);
  attach<ir::GroupCumsumOp>(context);
  attach<ir::GroupCumprodOp>(context);
  attachDecomposition<decomposeSumOfProducts>(context);
  attachEvaluation<leading>(context);
}

} // namespace samp::compiler
