// The ops on tensors that decomposition and partitioning add to a program.

def Row_SoftmaxStatsOp : Row_Op<"softmax_stats", [Pure]> {
  let summary = "Each row's finite shift, and log(sum(exp(x - shift)))";
  let description = [{
    `logsumexp` and `log_softmax` both decompose into it. The two parts stay apart because their
    rounded sum is too coarse for large logits.
  }];
  let arguments = (ins 2DTensorOf<[F32, F16, BF16]>:$x);
  let results = (outs 1DTensorOf<[F32]>:$shift, 1DTensorOf<[F32]>:$log_sum);
  let assemblyFormat = "$x attr-dict `:` functional-type(operands, results)";
}

def Row_CastOp : Row_Op<"cast", [Pure, SameOperandsAndResultShape, SameOperandsAndResultElementType]> {
  let summary = "The same values, under a type that differs in whether its rows are static";
  let arguments = (ins AnyRankedTensor:$x);
  let results = (outs AnyRankedTensor:$y);
  let assemblyFormat = "$x attr-dict `:` type($x) `to` type($y)";
}

def Row_LaunchOp : Row_Op<"launch"> {
  let summary = "A step of the plan, which writes these tensors to memory";
  let description = [{
    It reads arguments and what earlier launches wrote, and computes all else that it needs. A tensor
    is named once for each result that it is, or else once and goes to scratch memory. The results of
    a ragged op are written by that op's own kernels.
  }];
  let arguments = (ins Variadic<AnyRankedTensor>:$tensors, OptionalAttr<StrAttr>:$reason);
  let assemblyFormat = "`writes` $tensors (`because` $reason^)? attr-dict `:` type($tensors)";
}
