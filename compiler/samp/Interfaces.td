// What the first passes ask of an op on tensors. The files of compiler/ops give the answers.

include "mlir/IR/OpBase.td"

class TensorOpInterface<string name> : OpInterface<name> {
  let cppNamespace = "::samp::compiler";
}

def DecomposedOp : TensorOpInterface<"DecomposedOp"> {
  let description = "An op that is made of simpler ones, or has a simpler form.";
  let methods = [
    InterfaceMethod<"What replaces its results, or nothing if it stays",
                    "::llvm::SmallVector<::mlir::Value>", "decompose",
                    (ins "::samp::compiler::Decomposer &":$decomposer)>];
}

def EvaluatedOp : TensorOpInterface<"EvaluatedOp"> {
  let description = "An op whose results can be computed entry by entry, wherever one is needed.";
  let methods = [
    InterfaceMethod<"An entry of a result. Without a column, the row's value of a rank-1 result.",
                    "::samp::compiler::Val", "evaluate",
                    (ins "::samp::compiler::RowEvaluator &":$row, "::mlir::OpResult":$result,
                         "::samp::compiler::Val":$column)>,
    InterfaceMethod<"", "::samp::compiler::Indexing", "indexing">];
}

def SweptOp : TensorOpInterface<"SweptOp"> {
  let description = [{
    An op that needs a pass over the row. Unless it is also an `EvaluatedOp`, its results are the
    values that `sweep` gives.
  }];
  let methods = [
    InterfaceMethod<"Emits its sweeps, once for each kernel", "::samp::compiler::Vals", "sweep",
                    (ins "::samp::compiler::RowEvaluator &":$row)>];
}

def RaggedOp : TensorOpInterface<"RaggedOp"> {
  let description = [{
    An op with launches of its own, because it walks the tokens of each request, or moves the entries
    of a wide row through memory.
  }];
  let extraClassOf = "return $_op.hasOwnLaunches();";
  let methods = [
    InterfaceMethod<"If not, as for a short row, it does not count as a `RaggedOp`", "bool",
                    "hasOwnLaunches">,
    InterfaceMethod<"Whether several teams share a row, and would each repeat a producer's sweeps",
                    "bool", "splitsRows">,
    InterfaceMethod<"Builds the kernels that write its results to these buffers", "void", "build",
                    (ins "::samp::compiler::ProgramState &":$program,
                         "::llvm::ArrayRef<int>":$buffers)>,
    InterfaceMethod<"Whether those compute an operand. If not, they read it from memory.", "bool",
                    "inlines", (ins "::mlir::OpOperand &":$operand)>];
}

def ColumnWiseOp : TensorOpInterface<"ColumnWiseOp"> {
  let description = [{
    An op that can compute one shard's columns alone. Only its first operand may be sharded.
  }];
  let methods = [
    InterfaceMethod<"The shard's part of its result, or null if that has to be cut from the whole",
                    "::mlir::Value", "onShard",
                    (ins "::samp::compiler::ShardBuilder &":$builder, "::mlir::TensorType":$type)>];
}

def MergedOp : TensorOpInterface<"MergedOp"> {
  let description = "An op whose results follow from a few numbers of each shard of a row.";
  let methods = [
    InterfaceMethod<"How many of its first operands may be sharded", "unsigned", "shardedOperands">,
    InterfaceMethod<"One shard's state, whose types are the same for every shard",
                    "::llvm::SmallVector<::mlir::Value>", "partial",
                    (ins "::samp::compiler::ShardBuilder &":$builder)>,
    InterfaceMethod<"Its results", "::llvm::SmallVector<::mlir::Value>", "merge",
                    (ins "::samp::compiler::ShardBuilder &":$builder,
                         "const ::samp::compiler::States &":$states)>];
}
