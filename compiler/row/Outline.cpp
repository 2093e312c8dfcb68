// A sweep's body is written out for every lane of every pack in flight, and wherever a row is read
// again. For a long body that would be too much code, so its arithmetic becomes functions on one
// column. Beside so much work, the calls cost little.

#include "compiler/Passes.h"
#include "compiler/kernel/Heuristics.h"
#include "compiler/kernel/SweepShape.h"
#include "compiler/row/Scalarizer.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "llvm/ADT/SetVector.h"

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
  /// The width is 0 for a run of scalars.
  void outlineBefore(Operation *user, int width) {
    SmallVector<Value> outputs;
    for (Operation *op : run_)
      for (Value result : op->getResults())
        if (!llvm::all_of(result.getUsers(), [&](Operation *each) { return run_.contains(each); }))
          outputs.push_back(result);
    SmallVector<Value> inputs;
    func::FuncOp function = functionFor(outputs, inputs);

    e_.setInsertionPoint(user);
    SmallVector<Vals> results(outputs.size());
    for (int lane = 0; lane < std::max(width, 1); ++lane) {
      const auto arguments = llvm::map_to_vector(inputs, [&](Value input) -> Value {
        return isa<VectorType>(input.getType()) ? e_(input).lane(lane).get() : input;
      });
      auto call = func::CallOp::create(e_, function, arguments);
      for (auto [lanes, result] : llvm::zip_equal(results, call.getResults()))
        lanes.push_back(e_(result));
    }
    for (auto [output, lanes] : llvm::zip_equal(outputs, results))
      output.replaceAllUsesWith(width > 0 ? e_.vector(lanes) : lanes.front());
  }

  /// The run on scalars. Lists the `inputs` that its arguments stand for.
  func::FuncOp functionFor(ValueRange outputs, SmallVector<Value> &inputs) {
    e_.setInsertionPoint(kernel_);
    e_.setLoc(run_.front()->getLoc());
    auto function = func::FuncOp::create(e_, (kernel_.getName() + "_part" + Twine(parts_++)).str(),
                                         e_.getFunctionType({}, {}));
    function.setPrivate();
    Block *body = function.addEntryBlock();
    e_.setInsertionPointToStart(body);
    Scalarizer scalars(e_, [&](Value input) -> Value {
      inputs.push_back(input);
      return body->addArgument(getElementTypeOrSelf(input), input.getLoc());
    });
    for (Operation *op : run_)
      scalars.copy(op);
    auto exit = func::ReturnOp::create(
        e_, llvm::map_to_vector(outputs, [&](Value output) { return scalars.scalarOf(output); }));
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
