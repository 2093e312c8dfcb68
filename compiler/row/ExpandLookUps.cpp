// Lists touch few columns. A pack without a mark is computed as if each look-up gave its x, which
// usually folds the formula around it away. In another, each look-up loops over its marked lanes.
// That is long code, and a kernel has dozens of copies of a pack's, so it goes into a function.
// Only the first read of a row, for which the calls would be too slow, gets the copies back.

#include "compiler/Passes.h"
#include "compiler/kernel/ListTable.h"
#include "compiler/kernel/SweepShape.h"
#include "compiler/row/Scalarizer.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/TypeUtilities.h"
#include "mlir/Transforms/RegionUtils.h"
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
  /// Adds to `branches` those whose first side is for marked packs.
  Patcher(row::SweepOp sweep, SmallVectorImpl<scf::IfOp> &branches)
      : sweep_(sweep), branches_(branches), e_(sweep),
        width_(static_cast<int>(sweep.getWidth().value_or(1))) {}

  void run() {
    if (llvm::none_of(*sweep_.getBody(), [](Operation &op) { return isPackedLookUp(&op); }))
      return;
    // Accumulators then end a run together.
    sinkAccumulators(sweep_);
    const DenseSet<Operation *> folding = foldingOps();
    for (Operation *op : llvm::to_vector(llvm::make_pointer_range(*sweep_.getBody()))) {
      const bool follows = llvm::any_of(
          op->getOperands(), [&](Value each) { return edited_.contains(each.getDefiningOp()); });
      if (isPackedLookUp(op) || (follows && folding.contains(op)))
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

  /// The ops that are simpler for a pack without marks, and those on the way to them. What comes
  /// after is the same for all packs.
  DenseSet<Operation *> foldingOps() {
    DenseSet<Operation *> folding, uniform;
    auto isUniform = [&](Value value) {
      return uniform.contains(value.getDefiningOp()) || matchPattern(value, m_Constant()) ||
             value.getDefiningOp<vector::BroadcastOp>();
    };
    for (Operation &op : *sweep_.getBody()) {
      auto lookUp = dyn_cast<row::LookUpOp>(op);
      const bool folds =
          op.hasTrait<OpTrait::Elementwise>() && llvm::any_of(op.getOperands(), [&](Value operand) {
            return uniform.contains(operand.getDefiningOp());
          });
      if (lookUp || folds)
        folding.insert(&op);
      if (lookUp ? isUniform(lookUp.getX()) : folds && llvm::all_of(op.getOperands(), isUniform))
        uniform.insert(&op);
    }
    for (Operation &op : llvm::reverse(*sweep_.getBody()))
      if (op.hasTrait<OpTrait::Elementwise>() &&
          llvm::any_of(op.getUsers(), [&](Operation *user) { return folding.contains(user); }))
        folding.insert(&op);
    return folding;
  }

  /// Whether these are the pack's own columns, in order.
  bool isOwn(Value columns) {
    auto sum = columns.getDefiningOp<arith::AddIOp>();
    auto first = sum ? sum.getLhs().getDefiningOp<vector::BroadcastOp>() : nullptr;
    DenseIntElementsAttr steps;
    return first && first.getSource() == sweep_.getColumn() &&
           matchPattern(sum.getRhs(), m_Constant(&steps)) && !steps.isSplat();
  }

  Val markedLanes(row::LookUpOp op) {
    const Val marks =
        isOwn(op.getColumn()) ? tableOf(e_, op).marksFrom(e_(sweep_.getColumn())) : e_.i32(-1);
    return marks & ((1 << width_) - 1);
  }

  Val lookUpLanes(row::LookUpOp op, Val marks, Val columns, Val x) {
    const ListTable table = tableOf(e_, op);
    const Val lanes = e_.ascending(e_.i32(0), width_);
    const bool own = isOwn(op.getColumn());
    if (own && table.marksSuffice())
      return x + (marks.splat(width_) & (e_.i32(1).splat(width_) << lanes))
                     .differs(0)
                     .to(x.elementType());
    return e_.forEachBit(marks, {x}, [&](Val lane, const Vals &pack) {
      const Val found = own ? table.lookUpMarked(lane + e_(sweep_.getColumn()), laneAt(x, lane))
                            : table.lookUp(laneAt(columns, lane), laneAt(x, lane));
      return Vals{select(lane.splat(width_).equals(lanes), found.splat(width_), pack[0])};
    })[0];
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
    while (!edited_.empty())
      edited_.pop_back_val()->erase();
  }

  Vals patch(ValueRange outputs) {
    DenseMap<Operation *, Val> marks;
    Val any = e_.i32(0);
    for (Operation *op : edited_)
      if (auto lookUp = dyn_cast<row::LookUpOp>(op))
        any = (marks[op] = markedLanes(lookUp)) | any;
    auto compute = [&](bool isMarked) {
      IRMapping values;
      for (Operation *op : edited_) {
        auto lookUp = dyn_cast<row::LookUpOp>(op);
        if (!lookUp) {
          e_.clone(*op, values);
          continue;
        }
        const Val x = e_(values.lookupOrDefault(lookUp.getX()));
        const Val columns = e_(values.lookupOrDefault(lookUp.getColumn()));
        values.map(lookUp.getY(),
                   (isMarked ? lookUpLanes(lookUp, marks[op], columns, x) : x).get());
      }
      return llvm::map_to_vector<4>(outputs, [&](Value each) { return e_(values.lookup(each)); });
    };
    const Vals results =
        e_.ifElse(any.differs(0), [&] { return compute(true); }, [&] { return compute(false); });
    if (auto branch = results.front().get().getDefiningOp<scf::IfOp>(); branch && isWide(sweep_))
      branches_.push_back(branch);
    return results;
  }

  row::SweepOp sweep_;
  SmallVectorImpl<scf::IfOp> &branches_;
  Emitter e_;
  int width_;
  /// The look-ups, and the arithmetic on their results, that are not mended yet.
  llvm::SetVector<Operation *> edited_;
};

bool isPackOfBools(Type type) {
  return isa<VectorType>(type) && getElementTypeOrSelf(type).isInteger(1);
}

/// Whether a value is cheaper to compute again than to pass.
bool isRecomputed(Operation *op) {
  return op->hasTrait<OpTrait::ConstantLike>() || isa<vector::BroadcastOp>(op) ||
         (op->hasTrait<OpTrait::Elementwise>() && isPackOfBools(op->getResult(0).getType()));
}

/// A function that does what a region does. Lists the `inputs` that its arguments stand for.
func::FuncOp functionFor(Region &region, const Twine &name, SmallVectorImpl<Value> &inputs) {
  ImplicitLocOpBuilder b(region.getLoc(), region.getParentOfType<func::FuncOp>());
  auto function = func::FuncOp::create(b, name.str(), b.getFunctionType({}, {}));
  function.setPrivate();
  Block *body = function.addEntryBlock();
  b.setInsertionPointToStart(body);
  IRMapping values;
  std::function<void(Value)> provide = [&](Value value) {
    if (values.contains(value))
      return;
    if (Operation *op = value.getDefiningOp(); op && isRecomputed(op)) {
      llvm::for_each(op->getOperands(), provide);
      b.clone(*op, values);
      return;
    }
    inputs.push_back(value);
    values.map(value, body->addArgument(value.getType(), value.getLoc()));
  };
  visitUsedValuesDefinedAbove(region, region, [&](OpOperand *use) { provide(use->get()); });
  for (Operation &op : region.front().without_terminator())
    b.clone(op, values);
  auto exit = func::ReturnOp::create(
      b, llvm::map_to_vector(region.front().back().getOperands(),
                             [&](Value result) { return values.lookup(result); }));
  function.setType(b.getFunctionType(body->getArgumentTypes(), exit.getOperandTypes()));
  return function;
}

/// Replaces a branch's first side with a call, to one of `functions` if that has the same code.
void outline(scf::IfOp branch, SmallVectorImpl<func::FuncOp> &functions) {
  if (llvm::any_of(branch.getResultTypes(), isPackOfBools))
    return;
  Region &region = branch.getThenRegion();
  SmallVector<Value> inputs;
  func::FuncOp function = functionFor(region,
                                      branch->getParentOfType<func::FuncOp>().getName() +
                                          "_marked" + Twine(functions.size()),
                                      inputs);
  const auto *same = llvm::find_if(functions, [&](func::FuncOp other) {
    return OperationEquivalence::isRegionEquivalentTo(&other.getBody(), &function.getBody(),
                                                      OperationEquivalence::IgnoreLocations);
  });
  if (same == functions.end())
    same = &functions.emplace_back(function);
  else
    function.erase();
  region.front().erase();
  ImplicitLocOpBuilder b(branch.getLoc(), branch.getContext());
  b.createBlock(&region);
  auto call = func::CallOp::create(b, *same, inputs);
  call->setAttr(kInlineInFirstReadAttr, b.getUnitAttr());
  scf::YieldOp::create(b, call.getResults());
}

struct RowExpandLookUps : impl::RowExpandLookUpsBase<RowExpandLookUps> {
  void runOnOperation() override {
    SmallVector<scf::IfOp> branches;
    getOperation().walk([&](row::SweepOp sweep) { Patcher(sweep, branches).run(); });
    // A list's own body is expanded first, since look-ups of that list copy it.
    getOperation().walk([](row::LookUpOp op) {
      Emitter e(op);
      op.replaceAllUsesWith(tableOf(e, op).lookUp(e(op.getColumn()), e(op.getX())).get());
      op.erase();
    });
    SmallVector<func::FuncOp> functions;
    for (scf::IfOp branch : branches)
      outline(branch, functions);
  }
};

} // namespace
} // namespace samp::compiler
