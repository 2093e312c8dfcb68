#include "compiler/Passes.h"
#include "compiler/Paths.h"
#include "compiler/gpu/LaunchAttrs.h"
#include "compiler/gpu/Merge.h"
#include "compiler/kernel/PlanAttrs.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;

namespace samp::compiler {

#define GEN_PASS_DEF_ROWTOGPU
#include "compiler/Passes.h.inc"

namespace {

bool holdsTeamOps(Operation *op) {
  return isa<scf::IfOp, scf::WhileOp, scf::ForOp>(op) &&
         op->walk([](Operation *inner) {
             return isa<TeamMerge, BlockStep, row::SpanOp>(inner) ? WalkResult::interrupt()
                                                                  : WalkResult::advance();
           }).wasInterrupted();
}

class KernelLowering {
public:
  KernelLowering(func::FuncOp kernel, const Schedule &schedule)
      : kernel_(kernel), e_(&kernel.front().front()), team_(e_, schedule) {}

  LogicalResult run(gpu::GPUModuleOp module) {
    Operation *first = &*e_.getInsertionPoint();
    if (team_.schedule().overlap)
      simt::AwaitPredecessorOp::create(e_, /*release=*/team_.schedule().overlap > 1);
    if (team_.schedule().rowsPerBlock() > 1 && failed(exitPastLastRow()))
      return failure();
    lowerOps(first);
    for (row::ExitIfOp exit : llvm::reverse(llvm::to_vector(kernel_.getOps<row::ExitIfOp>())))
      nestRestUnder(exit);
    lowerPaths();
    if (team_.sharedBytes() > kMaxSharedBytes)
      return kernel_.emitOpError("needs ")
             << team_.sharedBytes() << " bytes of shared memory; the limit is " << kMaxSharedBytes;
    moveInto(module);
    return success();
  }

private:
  LogicalResult exitPastLastRow() {
    const auto extents = llvm::filter_to_vector(
        kernel_.getArguments(), [](Value argument) { return argument.getType().isIndex(); });
    const auto extent = static_cast<size_t>(intAttrOr(kernel_, kExtentAttr, 0));
    if (extent >= extents.size())
      return kernel_.emitOpError("has no argument for extent ") << extent;
    const Val rows = e_(extents[extent]) * intAttrOr(kernel_, kRowsPerUnitAttr, 1);
    row::ExitIfOp::create(e_, team_.row() >= rows);
    return success();
  }

  void lowerOps(Operation *first) {
    const auto ops = llvm::to_vector(
        llvm::make_pointer_range(llvm::make_range(first->getIterator(), first->getBlock()->end())));
    for (Operation *op : ops) {
      if (isa<TeamMerge>(op)) {
        if (llvm::any_of(pending_, [&](Operation *earlier) { return feeds(earlier, op); }))
          mergePending(op, /*keepLeader=*/false);
        pending_.push_back(op);
      } else if (isa<row::KeepLeaderOp>(op)) {
        mergePending(op, /*keepLeader=*/true);
        op->erase();
      } else if (auto span = dyn_cast<row::SpanOp>(op)) {
        mergePending(op, /*keepLeader=*/false);
        team_.span(span.getWholeCluster() ? team_.schedule().cluster : 1);
        op->erase();
      } else if (isa<row::IndexOp, row::MemberOp>(op)) {
        op->getResult(0).replaceAllUsesWith(isa<row::IndexOp>(op) ? team_.row() : team_.member());
        op->erase();
      } else if (auto step = dyn_cast<BlockStep>(op)) {
        mergePending(op, /*keepLeader=*/false);
        e_.setLoc(op->getLoc());
        op->replaceAllUsesWith(Emitter::raw(step.lower(team_)));
        op->erase();
      } else if (holdsTeamOps(op)) {
        mergePending(op, /*keepLeader=*/false);
        team_.awaitBlocks();
        lowerRegions(op);
      } else if (op->hasTrait<OpTrait::IsTerminator>() || isa<row::ExitIfOp>(op) ||
                 llvm::any_of(pending_, [&](Operation *earlier) { return feeds(earlier, op); })) {
        mergePending(op, /*keepLeader=*/false);
      }
    }
  }

  void lowerRegions(Operation *op) {
    for (Region &region : op->getRegions())
      if (!region.empty())
        lowerOps(&region.front().front());
    // The next iteration writes the shared arrays that this one has read.
    if (!isa<scf::IfOp>(op)) {
      e_.setInsertionPoint(op->getRegions().back().front().getTerminator());
      team_.blockBarrier();
    }
  }

  static bool feeds(Operation *producer, Operation *op) {
    return llvm::any_of(producer->getUsers(),
                        [&](Operation *user) { return op->isAncestor(user); });
  }

  /// Team ops wait until a result is needed, and then share one exchange.
  void mergePending(Operation *before, bool keepLeader) {
    e_.setInsertionPoint(before);
    std::vector<std::unique_ptr<Merge>> merges;
    Exchange exchange(team_, /*toAll=*/!keepLeader);
    for (Operation *op : pending_) {
      e_.setLoc(op->getLoc());
      merges.push_back(cast<TeamMerge>(op).begin(team_));
    }
    for (auto [op, merge] : llvm::zip_equal(pending_, merges)) {
      e_.setLoc(op->getLoc());
      merge->publish(exchange);
    }
    if (keepLeader)
      team_.keepLeader();
    exchange.receive();
    for (auto [op, merge] : llvm::zip_equal(pending_, merges)) {
      e_.setLoc(op->getLoc());
      op->replaceAllUsesWith(Emitter::raw(merge->collect()));
      op->erase();
    }
    pending_.clear();
  }

  void nestRestUnder(row::ExitIfOp exit) {
    e_.setInsertionPoint(exit);
    Block &body = kernel_.front();
    e_.ifThen(~e_(exit.getCondition()), [&] {
      e_.getBlock()->getOperations().splice(e_.getInsertionPoint(), body.getOperations(),
                                            std::next(exit->getIterator()), std::prev(body.end()));
    });
    exit.erase();
  }

  void lowerPaths() {
    const bool marks = kernel_.getNumArguments() > 0 && kernel_.getArgAttr(0, kMarksPathsAttr);
    kernel_.walk([&](simt::PathOp path) {
      e_.setInsertionPoint(path);
      const auto column = llvm::find(kPaths, std::string_view(path.getName())) - kPaths.begin();
      if (marks)
        e_.ifThen(e_(path.getCondition()),
                  [&] { e_.store(e_.i32(1), e_(kernel_.getArgument(0)), column); });
      path.erase();
    });
  }

  void moveInto(gpu::GPUModuleOp module) {
    const Schedule &schedule = team_.schedule();
    e_.setLoc(kernel_.getLoc());
    e_.setInsertionPoint(kernel_.front().getTerminator());
    gpu::ReturnOp::create(e_);
    kernel_.front().getTerminator()->erase();

    e_.setInsertionPointToEnd(module.getBody());
    auto function = gpu::GPUFuncOp::create(e_, kernel_.getName(), kernel_.getFunctionType());
    function.getBody().takeBody(kernel_.getBody());
    function.setArgAttrsAttr(kernel_.getArgAttrsAttr());
    function.setKnownBlockSizeAttr(e_.getDenseI32ArrayAttr({schedule.threadsPerBlock(), 1, 1}));
    function->setAttr(gpu::GPUDialect::getKernelFuncAttrName(), e_.getUnitAttr());
    function->setAttr(kClusterAttr, e_.getI64IntegerAttr(schedule.cluster));
    function->setAttr(kRegistersAttr, e_.getI64IntegerAttr(schedule.registers));
    function->setAttr(kRowsPerBlockAttr, e_.getI64IntegerAttr(schedule.rowsPerBlock()));
    function->setAttr(kSharedBytesAttr, e_.getI64IntegerAttr(team_.sharedBytes()));
    kernel_.erase();
  }

  func::FuncOp kernel_;
  Emitter e_;
  Team team_;
  SmallVector<Operation *> pending_;
};

struct RowToGpu : impl::RowToGpuBase<RowToGpu> {
  void runOnOperation() override {
    if (failed(lower(getOperation())))
      signalPassFailure();
  }

  static LogicalResult lower(ModuleOp module) {
    auto builder = OpBuilder::atBlockEnd(module.getBody());
    auto kernels = gpu::GPUModuleOp::create(builder, module.getLoc(), "kernels");
    for (func::FuncOp kernel : llvm::make_early_inc_range(module.getOps<func::FuncOp>())) {
      if (kernel.isPrivate()) {
        kernel->moveBefore(kernels.getBody(), kernels.getBody()->end());
        continue;
      }
      if (!kernel.getOps<row::SweepOp>().empty())
        return kernel.emitOpError("must first go through row-to-loops");
      const FailureOr<Schedule> schedule = Schedule::of(kernel);
      if (failed(schedule) || failed(KernelLowering(kernel, *schedule).run(kernels)))
        return failure();
    }
    return success();
  }
};

} // namespace
} // namespace samp::compiler
