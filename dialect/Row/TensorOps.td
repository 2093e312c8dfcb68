// The ops on tensors that decomposition adds to a program.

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
