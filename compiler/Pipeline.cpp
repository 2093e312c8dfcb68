#include "compiler/Pipeline.h"

#include "compiler/Passes.h"
#include "compiler/gpu/Merge.h"
#include "compiler/select/Attach.h"
#include "dialect/Row/RowOps.h"
#include "dialect/Samp/SampOps.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/UB/IR/UBOps.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/Transforms/Passes.h"

using namespace mlir;

namespace samp::compiler {

#define SAMP_MODELS(attach) void attach(MLIRContext &context);
#include "compiler/Models.inc"
#undef SAMP_MODELS

void registerSourceDialects(DialectRegistry &registry) {
  registry.insert<ir::SampDialect, arith::ArithDialect, func::FuncDialect, math::MathDialect>();
  // Every pass that asks for an interface loads the row dialect.
  registry.addExtension(+[](MLIRContext *context, row::RowDialect *) {
    context->loadDialect<ir::SampDialect, arith::ArithDialect>();
    attachTeamReductions(*context);
    attachTeamLists(*context);
    attachSelectOps(*context);
#define SAMP_MODELS(attach) attach(*context);
#include "compiler/Models.inc"
#undef SAMP_MODELS
  });
}

void registerAllDialects(DialectRegistry &registry) {
  registerSourceDialects(registry);
  registry.insert<row::RowDialect, simt::SimtDialect, gpu::GPUDialect, memref::MemRefDialect,
                  scf::SCFDialect, ub::UBDialect, vector::VectorDialect>();
}

// Only CSE tidies up between passes. Canonicalisation would evaluate math on the host, and move
// arithmetic across the casts that users wrote.
void addDecomposition(OpPassManager &passes, bool forShards) {
  passes.addNestedPass<func::FuncOp>(createSampCheckProgram());
  passes.addNestedPass<func::FuncOp>(createSampTagRows());
  passes.addPass(createCSEPass());
  passes.addNestedPass<func::FuncOp>(createSampDecompose({forShards}));
  passes.addNestedPass<func::FuncOp>(createSampTagRows());
  passes.addPass(createCSEPass());
}

void addFusion(OpPassManager &passes, bool fuse, Rewrites rewrites, int reserve) {
  addDecomposition(passes, /*forShards=*/false);
  auto addRewrite = [&](std::unique_ptr<Pass> pass) {
    passes.addPass(std::move(pass));
    passes.addNestedPass<func::FuncOp>(createSampTagRows());
    passes.addPass(createCSEPass());
  };
  if (rewrites != Rewrites::None) {
    addRewrite(createSampUnsort());
    addRewrite(createSampRewrite({rewrites == Rewrites::All}));
  }
  passes.addPass(createSampPartition({fuse, reserve}));
  passes.addPass(createSampToRow());
  passes.addNestedPass<func::FuncOp>(createRowExpandSampler());
  if (fuse)
    passes.addNestedPass<func::FuncOp>(createRowFuse());
  passes.addPass(createCSEPass());
  passes.addNestedPass<func::FuncOp>(createRowMergeAccumulators());
  passes.addPass(createCSEPass());
  passes.addNestedPass<func::FuncOp>(createRowSizeLists());
  passes.addPass(createRowAllowOverwrites());
  passes.addNestedPass<func::FuncOp>(createRowSpreadStores());
}

void addLowering(OpPassManager &passes, Stage stage) {
  if (stage < Stage::Vector)
    return;
  passes.addNestedPass<func::FuncOp>(createRowVectorize());
  passes.addNestedPass<func::FuncOp>(createRowExpandLookUps());
  passes.addPass(createRowOutline());
  passes.addNestedPass<func::FuncOp>(createRowToLoops());
  passes.addPass(createCSEPass());
  if (stage < Stage::Gpu)
    return;
  passes.addNestedPass<func::FuncOp>(createRowReuseLoads());
  passes.addNestedPass<func::FuncOp>(createRowLowerEdges());
  passes.addPass(createCSEPass());
  passes.addPass(createRowToGpu());
  passes.addPass(createSimtExpandCollectives());
  passes.addPass(createSimtExpandMath());
  passes.addPass(createCSEPass());
}

} // namespace samp::compiler
