// The passes, in the order that they run. docs/architecture.md shows how they fit together.

include "mlir/Pass/PassBase.td"

def SampCheckProgram : Pass<"samp-check-program", "::mlir::func::FuncOp"> {
  let summary = "Reports the first op that is outside the supported subset";
}

def SampTagRows : Pass<"samp-tag-rows", "::mlir::func::FuncOp"> {
  let summary = "Keeps equal ops apart that have unrelated row counts";
}

def SampDecompose : Pass<"samp-decompose", "::mlir::func::FuncOp"> {
  let summary = "Expands composite ops, and moves selection from log-probabilities onto logits";
  let options = [Option<"forShards", "for-shards", "bool", "false",
                        "Leaves out the shortcuts that need a whole row">];
  let dependentDialects = ["::mlir::arith::ArithDialect", "::samp::row::RowDialect"];
}

def SampUnsort : Pass<"samp-unsort", "::mlir::ModuleOp"> {
  let summary = "Replaces the sort of a wide row by searches for the ends of prefixes, where it can";
  let dependentDialects = ["::mlir::arith::ArithDialect", "::mlir::math::MathDialect",
                           "::samp::row::RowDialect"];
}

def SampRewrite : Pass<"samp-rewrite", "::mlir::ModuleOp"> {
  let summary = "Applies the laws of algebra that save a read of the row";
  let options = [Option<"longLists", "long-lists", "bool", "true",
                        "Whether a cut by mass may list more than the best 64">];
  let dependentDialects = ["::mlir::arith::ArithDialect", "::mlir::math::MathDialect",
                           "::samp::row::RowDialect"];
}

def SampSplit : Pass<"samp-split", "::mlir::ModuleOp"> {
  let summary = "Cuts a program at its accumulators, into stages for one shard of the columns";
  let options = [ListOption<"widths", "widths", "int64_t", "The columns of each shard">,
                 Option<"index", "index", "int", "0", "Which shard the stages are for">,
                 Option<"maxTopK", "max-top-k", "int64_t", "0", "A bound on every top_k">];
  let dependentDialects = ["::mlir::arith::ArithDialect", "::mlir::math::MathDialect",
                           "::samp::row::RowDialect"];
}

def SampPartition : Pass<"samp-partition", "::mlir::ModuleOp"> {
  let summary = "Decides which tensors go through memory, and which launch writes each";
  let options = [Option<"fuse", "fuse", "bool", "true", "If false, each op is a launch">,
                 Option<"reserve", "reserve", "int", "0",
                        "The bytes of shared memory that each kernel leaves unplanned">];
  let dependentDialects = ["::mlir::arith::ArithDialect", "::mlir::math::MathDialect",
                           "::mlir::scf::SCFDialect", "::mlir::vector::VectorDialect",
                           "::samp::row::RowDialect", "::samp::simt::SimtDialect"];
}

def SampToRow : Pass<"samp-to-row", "::mlir::ModuleOp"> {
  let summary = "Writes each launch's kernel: a sweep for each op, with its producers inlined";
  let dependentDialects = ["::mlir::arith::ArithDialect", "::mlir::math::MathDialect",
                           "::mlir::scf::SCFDialect", "::mlir::vector::VectorDialect",
                           "::samp::row::RowDialect", "::samp::simt::SimtDialect"];
}

def RowExpandSampler : Pass<"row-expand-sampler", "::mlir::func::FuncOp"> {
  let summary = "Turns the sampler's steps into sweeps, branches and loops";
  let dependentDialects = ["::mlir::arith::ArithDialect", "::mlir::math::MathDialect",
                           "::mlir::scf::SCFDialect", "::mlir::vector::VectorDialect",
                           "::samp::simt::SimtDialect"];
}

def RowFuse : Pass<"row-fuse", "::mlir::func::FuncOp"> {
  let summary = "Merges independent sweeps, and orders dependent ones as phases";
}

def RowMergeAccumulators : Pass<"row-merge-accumulators", "::mlir::func::FuncOp"> {
  let summary = "Drops the accumulators whose results are unused, or follow from another's";
  let dependentDialects = ["::mlir::arith::ArithDialect"];
}

def RowSizeLists : Pass<"row-size-lists", "::mlir::func::FuncOp"> {
  let summary = "Shares out the shared memory that a kernel has left among its tables and lists";
}

def RowAllowOverwrites : Pass<"row-allow-overwrites", "::mlir::ModuleOp"> {
  let summary = "Checks that results with `samp.overwrites` can take their arguments' memory";
}

def RowSpreadStores : Pass<"row-spread-stores", "::mlir::func::FuncOp"> {
  let summary = "Gives each row to many teams, in a kernel that only writes wide rows";
  let dependentDialects = ["::mlir::arith::ArithDialect"];
}

def RowSchedule : Pass<"row-schedule", "::mlir::func::FuncOp"> {
  let summary = "Chooses a kernel's schedule";
  let options = [
    Option<"arch", "arch", "std::string", [{"sm_90"}], "The GPU's architecture">,
    Option<"rows", "rows", "int64_t", "1024", "The rows of the launch">,
    Option<"overrides", "overrides", "std::string", [{""}], "As in team=256,cluster=8">,
    Option<"aligned", "aligned", "bool", "true", "Whether rows start on 16-byte lines">];
  let dependentDialects = ["::samp::row::RowDialect"];
}

def RowVectorize : Pass<"row-vectorize", "::mlir::func::FuncOp"> {
  let summary = "Widens each sweep's body from one column to one pack";
  let dependentDialects = ["::mlir::arith::ArithDialect", "::mlir::scf::SCFDialect",
                           "::mlir::vector::VectorDialect"];
}

def RowExpandLookUps : Pass<"row-expand-look-ups", "::mlir::func::FuncOp"> {
  let summary = "Computes packs as if no list existed, and then recomputes their marked lanes";
  let dependentDialects = ["::mlir::arith::ArithDialect", "::mlir::math::MathDialect",
                           "::mlir::memref::MemRefDialect", "::mlir::scf::SCFDialect",
                           "::mlir::vector::VectorDialect"];
}

def RowOutline : Pass<"row-outline", "::mlir::ModuleOp"> {
  let summary = "Moves the arithmetic of long sweeps into functions";
  let dependentDialects = ["::mlir::arith::ArithDialect", "::mlir::vector::VectorDialect"];
}

def RowToLoops : Pass<"row-to-loops", "::mlir::func::FuncOp"> {
  let summary = "Turns sweeps into each thread's loops: wide loads in the middle, masks at the ends";
  let dependentDialects = ["::mlir::arith::ArithDialect", "::mlir::math::MathDialect",
                           "::mlir::memref::MemRefDialect", "::mlir::scf::SCFDialect",
                           "::mlir::ub::UBDialect", "::mlir::vector::VectorDialect",
                           "::samp::simt::SimtDialect"];
}

def RowReuseLoads : Pass<"row-reuse-loads", "::mlir::func::FuncOp"> {
  let summary = "Keeps a short row in registers from one sweep to the next";
}

def RowLowerEdges : Pass<"row-lower-edges", "::mlir::func::FuncOp"> {
  let summary = "Rewrites masked, guarded and unaligned accesses into those that a GPU has";
  let dependentDialects = ["::mlir::arith::ArithDialect", "::mlir::memref::MemRefDialect",
                           "::mlir::scf::SCFDialect", "::samp::simt::SimtDialect"];
}

def RowToGpu : Pass<"row-to-gpu", "::mlir::ModuleOp"> {
  let summary = "Maps teams onto warps, blocks and clusters, and merges their accumulators";
  let dependentDialects = ["::mlir::arith::ArithDialect", "::mlir::gpu::GPUDialect",
                           "::mlir::math::MathDialect", "::mlir::memref::MemRefDialect",
                           "::mlir::scf::SCFDialect", "::mlir::vector::VectorDialect",
                           "::samp::simt::SimtDialect"];
}

def SimtExpandCollectives : Pass<"simt-expand-collectives"> {
  let summary = "Rewrites collectives into those that are one instruction on 32 bits";
  let dependentDialects = ["::mlir::arith::ArithDialect"];
}

def SimtExpandMath : Pass<"simt-expand-math"> {
  let summary = "Rewrites math into scalar f32 instructions, so that no device library is needed";
  let dependentDialects = ["::mlir::arith::ArithDialect", "::mlir::math::MathDialect",
                           "::mlir::scf::SCFDialect", "::mlir::vector::VectorDialect",
                           "::samp::simt::SimtDialect"];
}

def SimtToNvvm : Pass<"simt-to-nvvm", "::mlir::ModuleOp"> {
  let summary = "Lowers GPU kernels to the LLVM and NVVM dialects";
  let options = [Option<"arch", "arch", "int", "90", "The GPU's architecture, as a number">];
  let dependentDialects = ["::mlir::cf::ControlFlowDialect", "::mlir::func::FuncDialect",
                           "::mlir::LLVM::LLVMDialect", "::mlir::NVVM::NVVMDialect",
                           "::mlir::memref::MemRefDialect", "::mlir::scf::SCFDialect"];
}

def SimtToHost : Pass<"simt-to-host", "::mlir::ModuleOp"> {
  let summary = "Lowers GPU kernels to the LLVM dialect and calls into the emulator";
  let dependentDialects = ["::mlir::cf::ControlFlowDialect", "::mlir::func::FuncDialect",
                           "::mlir::LLVM::LLVMDialect", "::mlir::memref::MemRefDialect",
                           "::mlir::scf::SCFDialect"];
}
