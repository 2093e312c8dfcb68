// Lists touch few columns. So a pack is computed as if each look-up gave its x, which usually folds
// the formula around it away. A loop then computes the marked lanes again, one at a time.

#include "compiler/Passes.h"
#include "compiler/kernel/ListTable.h"
#include "compiler/row/Scalarizer.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "llvm/ADT/SetVector.h"

using namespace mlir;

namespace samp::compiler {

#define GEN_PASS_DEF_ROWEXPANDLOOKUPS
#include "compiler/Passes.h.inc"

namespace {

ListTable tableOf(Emitter &e, row::LookUpOp op) {
  return {e, op.getTable().getDefiningOp<row::ListOp>(), e(op.getTable())};
}

/// Registers cannot be indexed, so this selects by each bit of the lane in turn.
Val laneAt(Val pack, Val lane) {
  Emitter &e = pack.emitter();
  const bool inPairs = pack.elementType().getIntOrFloatBitWidth() == 16;
  Vals parts = (inPairs ? pack.bitcast(e.getI32Type()) : pack).lanes();
  for (int bit = inPairs ? 2 : 1; parts.size() > 1; bit *= 2) {
    const Val isOdd = (lane & bit).differs(0);
    for (size_t index = 0; index < parts.size() / 2; ++index)
      parts[index] = select(isOdd, parts[2 * index + 1], parts[2 * index]);
    parts.truncate(parts.size() / 2);
  }
  if (!inPairs)
    return parts[0];
  return (parts[0] >> (lane & 1) * 16).to(e.getI16Type()).bitcast(pack.elementType());
}

class Patcher {
public:
  explicit Patcher(row::SweepOp sweep)
      : sweep_(sweep), e_(sweep), width_(static_cast<int>(sweep.getWidth().value_or(1))) {}

  void run() {
    if (llvm::none_of(*sweep_.getBody(), [](Operation &op) { return isPackedLookUp(&op); }))
      return;
    // Accumulators then end a run together.
    sinkAccumulators(sweep_);
    for (Operation *op : llvm::to_vector(llvm::make_pointer_range(*sweep_.getBody()))) {
      const bool follows = llvm::any_of(
          op->getOperands(), [&](Value each) { return edited_.contains(each.getDefiningOp()); });
      if (isPackedLookUp(op) || (follows && op->hasTrait<OpTrait::Elementwise>()))
        edited_.insert(op);
      else if (follows)
        patchBefore(op);
    }
    patchBefore(nullptr);
  }

private:
  static bool isPackedLookUp(Operation *op) {
    return isa<row::LookUpOp>(op) && isa<VectorType>(op->getResult(0).getType());
  }

  /// Whether these are the pack's own columns, in order.
  bool isOwn(Value columns) {
    auto sum = columns.getDefiningOp<arith::AddIOp>();
    auto first = sum ? sum.getLhs().getDefiningOp<vector::BroadcastOp>() : nullptr;
    DenseIntElementsAttr steps;
    return first && first.getSource() == sweep_.getColumn() &&
           matchPattern(sum.getRhs(), m_Constant(&steps)) && !steps.isSplat();
  }

  Val markedLanes() {
    Val marks = e_.i32(0);
    for (Operation *op : edited_)
      if (auto lookUp = dyn_cast<row::LookUpOp>(op))
        marks = marks |
                (isOwn(lookUp.getColumn()) ? tableOf(e_, lookUp).marksFrom(e_(sweep_.getColumn()))
                                           : e_.i32(-1));
    return marks & ((1 << width_) - 1);
  }

  /// The arithmetic that leads to `outputs`. Computing it again is cheaper than keeping its packs.
  SmallVector<Operation *> arithmeticOf(ValueRange outputs) {
    DenseSet<Value> needed(outputs.begin(), outputs.end());
    SmallVector<Operation *> ops;
    for (Operation &op : llvm::reverse(*sweep_.getBody()))
      if (op.hasTrait<OpTrait::Elementwise>() && isa<VectorType>(op.getResult(0).getType()) &&
          llvm::any_of(op.getResults(),
                       [&](Value result) { return needed.contains(result) && !isOwn(result); })) {
        ops.push_back(&op);
        needed.insert_range(op.getOperands());
      }
    std::ranges::reverse(ops);
    return ops;
  }

  /// Mends the edited values that `user` and later ops need. Without one, nothing needs them.
  void patchBefore(Operation *user) {
    SmallVector<OpOperand *> uses;
    llvm::SetVector<Value> outputs;
    for (Operation *op : edited_)
      for (OpOperand &use : op->getUses())
        if (user && !edited_.contains(use.getOwner())) {
          uses.push_back(&use);
          outputs.insert(use.get());
        }
    if (user) {
      e_.setInsertionPoint(user);
      const Vals patched = patch(outputs.getArrayRef());
      for (OpOperand *use : uses)
        use->set(patched[llvm::find(outputs, use->get()) - outputs.begin()]);
    }
    for (Operation *op : edited_.takeVector())
      if (auto lookUp = dyn_cast<row::LookUpOp>(op)) {
        lookUp.replaceAllUsesWith(lookUp.getX());
        lookUp.erase();
      }
  }

  Vals patch(ValueRange outputs) {
    const SmallVector<Operation *> arithmetic = arithmeticOf(outputs);
    Vals state = e_(outputs);
    state.push_back(markedLanes());
    Vals patched = e_.whileLoop(
        state, [](const Vals &packs) { return packs.back().differs(0); },
        [&](Vals packs) {
          const Val marks = packs.pop_back_val();
          const Val lane = e_.make<math::CountTrailingZerosOp>(marks);
          Scalarizer scalars(e_, [&](Value input) -> Value {
            if (isOwn(input))
              return lane + e_(sweep_.getColumn());
            return isa<VectorType>(input.getType()) ? laneAt(e_(input), lane).get() : input;
          });
          for (Operation *op : arithmetic)
            scalars.copy(op);
          const Val isLane = lane.splat(width_).equals(e_.ascending(e_.i32(0), width_));
          for (auto [pack, output] : llvm::zip_equal(packs, outputs))
            pack = select(isLane, e_(scalars.scalarOf(output)).splat(width_), pack);
          packs.push_back(marks & (marks - 1));
          return packs;
        });
    patched.pop_back();
    return patched;
  }

  row::SweepOp sweep_;
  Emitter e_;
  int width_;
  /// The look-ups, and the arithmetic on their results, that are not mended yet.
  llvm::SetVector<Operation *> edited_;
};

struct RowExpandLookUps : impl::RowExpandLookUpsBase<RowExpandLookUps> {
  void runOnOperation() override {
    getOperation().walk([](row::SweepOp sweep) { Patcher(sweep).run(); });
    // A list's own body is expanded first, since look-ups of that list copy it.
    getOperation().walk([](row::LookUpOp op) {
      Emitter e(op);
      op.replaceAllUsesWith(tableOf(e, op).lookUp(e(op.getColumn()), e(op.getX())).get());
      op.erase();
    });
  }
};

} // namespace
} // namespace samp::compiler
