// A sweep's body is written out for every lane of every pack in flight, and wherever a row is read
// again. For a long body that would be too much code, so its arithmetic becomes functions on a few
// columns. Beside so much work the calls cost little, and the columns hide each other's latency.

#include "compiler/Passes.h"
#include "compiler/kernel/Heuristics.h"
#include "compiler/kernel/SweepShape.h"
#include "compiler/row/Scalarizer.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "llvm/ADT/SetVector.h"

#include <deque>

using namespace mlir;

namespace samp::compiler {

#define GEN_PASS_DEF_ROWOUTLINE
#include "compiler/Passes.h.inc"

namespace {

bool isOnPacks(Operation *op) {
  return op->hasTrait<OpTrait::Elementwise>() && isa<VectorType>(op->getResult(0).getType());
}

class Outliner {
public:
  explicit Outliner(func::FuncOp kernel) : kernel_(kernel), e_(kernel) {}

  /// For a sweep's body, or a branch or loop in it.
  void visit(Block &block, int width) {
    const bool packed = llvm::any_of(block, [](Operation &op) { return isOnPacks(&op); }) &&
                        !isa<scf::WhileOp>(block.getParentOp());
    auto isArithmetic = [&](Operation *op) {
      return op->hasTrait<OpTrait::Elementwise>() && isOnPacks(op) == packed;
    };
    const auto body = llvm::to_vector(llvm::make_pointer_range(block));
    if (weightOf(llvm::filter_to_vector(body, isArithmetic)) <= kMostInline)
      return;
    // A run of arithmetic ends where another op needs one of its results.
    for (Operation *op : body) {
      if (isArithmetic(op)) {
        run_.insert(op);
      } else if (uses(op, [&](Value value) { return run_.contains(value.getDefiningOp()); })) {
        if (weightOf(run_.getArrayRef()) >= kLeastOutlined)
          outlineBefore(op, packed ? width : 0);
        run_.clear();
      }
    }
    run_.clear();
    for (Operation &op : llvm::make_early_inc_range(llvm::reverse(block)))
      if (isOpTriviallyDead(&op))
        op.erase();
  }

private:
  /// A value and, if it is a pack, which of a call's lanes.
  using Input = std::pair<Value, int>;

  /// The width is 0 for a run of scalars.
  void outlineBefore(Operation *user, int width) {
    SmallVector<Value> outputs;
    for (Operation *op : run_)
      for (Value result : op->getResults())
        if (!llvm::all_of(result.getUsers(), [&](Operation *each) { return run_.contains(each); }))
          outputs.push_back(result);
    const int fitting =
        std::clamp(std::min(kMostOutlined / weightOf(run_.getArrayRef()),
                            kMostOutlinedLive / (mostLiveIn(run_.getArrayRef()) + 1)),
                   1, kMostOutlinedLanes);
    const int lanes = std::clamp(width, 1, static_cast<int>(llvm::bit_floor<unsigned>(fitting)));
    SmallVector<Input> inputs;
    func::FuncOp function = functionFor(outputs, lanes, inputs);

    e_.setInsertionPoint(user);
    SmallVector<Vals> results(outputs.size());
    for (int first = 0; first < std::max(width, 1); first += lanes) {
      const auto arguments = llvm::map_to_vector(inputs, [&](Input input) -> Value {
        auto [value, lane] = input;
        return isa<VectorType>(value.getType()) ? e_(value).lane(first + lane).get() : value;
      });
      auto call = func::CallOp::create(e_, function, arguments);
      for (auto [place, result] : llvm::enumerate(call.getResults()))
        results[place % outputs.size()].push_back(e_(result));
    }
    for (auto [output, each] : llvm::zip_equal(outputs, results))
      output.replaceAllUsesWith(width > 0 ? e_.vector(each) : each.front());
  }

  /// The run on scalars, for a few lanes. Lists the `inputs` that its arguments stand for.
  func::FuncOp functionFor(ValueRange outputs, int lanes, SmallVector<Input> &inputs) {
    e_.setInsertionPoint(kernel_);
    e_.setLoc(run_.front()->getLoc());
    auto function = func::FuncOp::create(e_, (kernel_.getName() + "_part" + Twine(parts_++)).str(),
                                         e_.getFunctionType({}, {}));
    function.setPrivate();
    Block *body = function.addEntryBlock();
    e_.setInsertionPointToStart(body);
    std::deque<Scalarizer> scalars;
    for (int lane = 0; lane < lanes; ++lane)
      scalars.emplace_back(e_, [&, lane](Value value) -> Value {
        if (lane > 0 && !isa<VectorType>(value.getType()))
          return scalars.front().scalarOf(value);
        inputs.emplace_back(value, lane);
        return body->addArgument(getElementTypeOrSelf(value), value.getLoc());
      });
    for (Operation *op : run_)
      for (Scalarizer &lane : scalars)
        lane.copy(op);
    SmallVector<Value> results;
    for (Scalarizer &lane : scalars)
      for (Value output : outputs)
        results.push_back(lane.scalarOf(output));
    auto exit = func::ReturnOp::create(e_, results);
    function.setType(e_.getFunctionType(body->getArgumentTypes(), exit.getOperandTypes()));
    return function;
  }

  func::FuncOp kernel_;
  Emitter e_;
  llvm::SetVector<Operation *> run_;
  int parts_ = 0;
};

struct RowOutline : impl::RowOutlineBase<RowOutline> {
  void runOnOperation() override {
    for (func::FuncOp kernel : getOperation().getOps<func::FuncOp>()) {
      Outliner outliner(kernel);
      kernel.walk([&](row::SweepOp sweep) {
        sweep.walk([&](Block *block) {
          outliner.visit(*block, static_cast<int>(sweep.getWidth().value_or(1)));
        });
      });
    }
  }
};

} // namespace
} // namespace samp::compiler
