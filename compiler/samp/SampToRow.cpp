#include "compiler/Passes.h"
#include "compiler/Paths.h"
#include "compiler/kernel/PlanAttrs.h"
#include "compiler/samp/Interfaces.h"
#include "compiler/samp/RowEvaluator.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "llvm/ADT/StringSet.h"

using namespace mlir;

namespace samp::compiler {

#define GEN_PASS_DEF_SAMPTOROW
#include "compiler/Passes.h.inc"

namespace {

class PlanBuilder {
public:
  PlanBuilder(func::FuncOp function, const Extents &extents)
      : program_{function, extents, {function.getName().str(), extents.sizes()}} {}

  FailureOr<Plan> run() {
    if (failed(declareOperands()))
      return failure();
    for (row::LaunchOp launch : body().getOps<row::LaunchOp>())
      build(launch);
    if (llvm::any_of(unwritten_, [](auto &result) { return ir::columnsOf(result.first) > 0; }))
      return program_.function.emitOpError("must first go through samp-partition");
    return program_.plan;
  }

private:
  Block &body() { return program_.function.front(); }

  LogicalResult declareOperands() {
    func::FuncOp function = program_.function;
    auto nameOr = [](StringAttr name, const Twine &fallback) {
      return name ? name.str() : fallback.str();
    };
    for (auto [index, argument] : llvm::enumerate(function.getArguments()))
      program_.stored[argument] =
          program_.addBuffer(argument, Role::Input,
                             nameOr(function.getArgAttrOfType<StringAttr>(index, ir::kNameAttr),
                                    "arg" + Twine(index)));
    for (auto [index, result] : llvm::enumerate(body().getTerminator()->getOperands())) {
      auto name = function.getResultAttrOfType<StringAttr>(index, ir::kNameAttr);
      unwritten_.push_back({result, program_.addBuffer(result, Role::Output,
                                                       nameOr(name, "result" + Twine(index)))});
      if (auto input = function.getResultAttrOfType<IntegerAttr>(index, ir::kOverwritesAttr))
        program_.plan.buffers.back().overwrites = static_cast<int>(input.getInt());
    }
    if (function->getParentOp()->hasAttr(kMarksPathsAttr))
      declarePaths();
    llvm::StringSet<> inputs, outputs;
    for (const Buffer &buffer : program_.plan.buffers)
      if (!(buffer.role == Role::Input ? inputs : outputs).insert(buffer.name).second)
        return function.emitOpError("uses the name '") << buffer.name << "' twice";
    return success();
  }

  void declarePaths() {
    Plan &plan = program_.plan;
    program_.paths = static_cast<int>(plan.buffers.size());
    plan.buffers.push_back({.name = "paths",
                            .role = Role::Output,
                            .dtype = DType::I32,
                            .rank = 2,
                            .extent = static_cast<int>(plan.extents.size()),
                            .cols = kPaths.size(),
                            .fill = 0});
    plan.extents.emplace_back(1);
  }

  /// The next result that the tensor is, or else new scratch memory.
  int bufferFor(Value tensor) {
    auto *result = llvm::find_if(unwritten_, [&](auto &each) { return each.first == tensor; });
    if (result == unwritten_.end())
      return program_.addBuffer(tensor, Role::Scratch,
                                "scratch" + std::to_string(program_.plan.buffers.size()));
    const int buffer = result->second;
    unwritten_.erase(result);
    return buffer;
  }

  void build(row::LaunchOp launch) {
    const auto buffers =
        llvm::map_to_vector(launch.getTensors(), [&](Value tensor) { return bufferFor(tensor); });
    Value first = launch.getTensors().front();
    auto ragged = first.getDefiningOp<RaggedOp>();
    if (ragged && !program_.stored.contains(first)) {
      ragged.build(program_, buffers);
    } else {
      KernelBuilder kernel(program_, first.getLoc(), program_.extents.of(first), 1,
                           launch.getReason().value_or(""));
      RowEvaluator row(kernel, kernel.index());
      for (auto [tensor, buffer] : llvm::zip_equal(launch.getTensors(), buffers)) {
        kernel.emitter().setLoc(tensor.getLoc());
        row.store(tensor, buffer);
      }
    }
    for (auto [tensor, buffer] : llvm::zip_equal(launch.getTensors(), buffers))
      program_.stored.try_emplace(tensor, buffer);
  }

  ProgramState program_;
  /// The results that no launch has written yet, and their buffers.
  SmallVector<std::pair<Value, int>> unwritten_;
};

struct SampToRow : impl::SampToRowBase<SampToRow> {
  void runOnOperation() override {
    if (failed(lower(getOperation())))
      signalPassFailure();
  }

  static LogicalResult lower(ModuleOp module) {
    if (!llvm::hasSingleElement(module.getOps<func::FuncOp>()))
      return module.emitOpError("expected one function");
    func::FuncOp function = *module.getOps<func::FuncOp>().begin();
    const FailureOr<Extents> extents = Extents::infer(function);
    if (failed(extents))
      return failure();
    const FailureOr<Plan> plan = PlanBuilder(function, *extents).run();
    if (failed(plan))
      return failure();
    function.erase();
    writePlan(module, *plan);
    return success();
  }
};

} // namespace
} // namespace samp::compiler
