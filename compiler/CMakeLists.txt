samp_tablegen(PassesGenerated Passes.td Passes.h.inc -gen-pass-decls)

llvm_map_components_to_libnames(llvm_libraries NVPTXCodeGen NVPTXDesc NVPTXInfo nativecodegen
                                Passes AsmParser)

add_library(SampCompiler STATIC
  Architectures.cpp
  Compiler.cpp
  Pipeline.cpp
  ProgramBuilder.cpp
  Session.cpp
  SourceLimits.cpp
  emit/Emitter.cpp
  emit/Order.cpp
  emit/SortingNetwork.cpp
  gpu/BucketSort.cpp
  gpu/Candidates.cpp
  gpu/CountingRank.cpp
  gpu/EstimateBar.cpp
  gpu/Exchange.cpp
  gpu/ExpandCollectives.cpp
  gpu/ExpandMath.cpp
  gpu/RadixSearch.cpp
  gpu/RowToGpu.cpp
  gpu/Team.cpp
  gpu/TeamReduce.cpp
  gpu/TeamSelect.cpp
  gpu/ThresholdSelect.cpp
  gpu/Visitor.cpp
  llvm/Codegen.cpp
  llvm/SimtLowering.cpp
  llvm/SimtToHost.cpp
  llvm/SimtToNvvm.cpp
  row/ChooseSchedule.cpp
  row/Explain.cpp
  row/Fuse.cpp
  row/PlanAttrs.cpp
  row/Schedule.cpp
  row/SweepShape.cpp
  row/Vectorize.cpp
  samp/Decompose.cpp
  samp/Extents.cpp
  samp/KernelBuilder.cpp
  samp/Race.cpp
  samp/Ragged.cpp
  samp/RowEvaluator.cpp
  samp/SampToRow.cpp
  samp/Sampler.cpp
  samp/Subset.cpp
  samp/TreeWalk.cpp
  vector/Accumulator.cpp
  vector/FloatSum.cpp
  vector/PackReader.cpp
  vector/RowToLoops.cpp
  vector/Selection.cpp)
add_dependencies(SampCompiler PassesGenerated)
target_include_directories(SampCompiler PUBLIC "${PROJECT_SOURCE_DIR}" include)
target_link_libraries(SampCompiler PRIVATE
  SampDialects
  MLIRArithToLLVM
  MLIRBuiltinToLLVMIRTranslation
  MLIRControlFlowToLLVM
  MLIRFuncToLLVM
  MLIRGPUDialect
  MLIRLLVMToLLVMIRTranslation
  MLIRMathToLLVM
  MLIRMathTransforms
  MLIRMemRefToLLVM
  MLIRNVVMToLLVMIRTranslation
  MLIRParser
  MLIRSCFToControlFlow
  MLIRTransforms
  MLIRUBToLLVM
  MLIRVectorToLLVM
  ${llvm_libraries})
target_precompile_headers(SampCompiler REUSE_FROM SampPrecompiled)
