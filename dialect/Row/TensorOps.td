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

// `truncate` becomes the first two of these. The others ask about its result without reading it.

def Row_KeptEndOp : Row_Op<"kept_end", [Pure, AttrSizedOperandSegments]> {
  let summary = "Where each row's filters end its order, and the `softmax_stats` up to there";
  let arguments = (ins 2DTensorOf<[F32, F16, BF16]>:$x, Optional<AnyRankedTensor>:$top_k,
                       Optional<AnyRankedTensor>:$top_p, Optional<AnyRankedTensor>:$min_p,
                       UnitAttr:$joint);
  let results = (outs 1DTensorOf<[F32]>:$value, 1DTensorOf<[I32]>:$limit, 1DTensorOf<[F32]>:$shift,
                      1DTensorOf<[F32]>:$log_sum);
  let assemblyFormat = [{
    $x (`top_k` $top_k^)? (`top_p` $top_p^)? (`min_p` $min_p^)? (`joint` $joint^)? attr-dict `:`
    functional-type(operands, results)
  }];
}

class Row_KeptOp<string mnemonic> : Row_Op<mnemonic, [Pure]> {
  let arguments = (ins 2DTensorOf<[F32, F16, BF16]>:$x, 1DTensorOf<[F32]>:$value,
                       1DTensorOf<[I32]>:$limit);
  let results = (outs AnyRankedTensor:$y);
  let assemblyFormat = "operands attr-dict `:` functional-type(operands, results)";
}

def Row_UpToEndOp : Row_KeptOp<"up_to_end"> { let summary = "x, with -inf after such an end"; }

def Row_KeptTopKOp : Row_KeptOp<"kept_top_k"> {
  let summary = "The indices of the top 64, at most, of what `row.up_to_end` gives";
}

def Row_ListedCountOp : Row_Op<"listed_count", [Pure, AttrSizedOperandSegments]> {
  let summary = "`count_ge` of x or of what `row.up_to_end` gives, from the best entries if they suffice";
  let arguments = (ins 2DTensorOf<[F32, F16, BF16]>:$x, AnyRankedTensor:$bound,
                       Optional<1DTensorOf<[F32]>>:$value, Optional<1DTensorOf<[I32]>>:$limit);
  let results = (outs 1DTensorOf<[I32, I64]>:$counts);
  let assemblyFormat = [{
    $x `,` $bound (`within` $value^ `,` $limit)? attr-dict `:` functional-type(operands, results)
  }];
}

// The laws of `samp-rewrite` make these two.

def Row_CrossingOp : Row_Op<"crossing", [Pure]> {
  let summary = "The first entry in the order of `keys` at which a count or a mass reaches a target";
  let description = [{
    It gives that entry's column, or the last entry's if the target is never reached, and whether it
    is reached. `masses` are probabilities, of which NaN counts as 0. With `exceeds`, their sum must
    pass the target. `light_first` is a hint that the order begins with the small masses.
  }];
  let arguments = (ins 2DTensorOf<[F32, F16, BF16]>:$keys, 1DTensorOf<[F32, I32]>:$target,
                       Optional<2DTensorOf<[F32]>>:$masses, UnitAttr:$smallest, UnitAttr:$exceeds,
                       UnitAttr:$light_first);
  let results = (outs 1DTensorOf<[I32]>:$column, 1DTensorOf<[I1]>:$is_reached);
  let assemblyFormat = "operands attr-dict `:` functional-type(operands, results)";
}

def Row_ListedSampleOp : Row_Op<"listed_sample", [Pure, AttrSizedOperandSegments]> {
  let summary = "`sample` of a row of `width` columns, of which all but the listed ones hold -inf";
  let description = "The list is in the order of its columns. With filters it has 64 at most.";
  let arguments = (ins 2DTensorOf<[F32, F16, BF16]>:$logits, 2DTensorOf<[I32]>:$columns,
                       AnyRankedTensor:$seed, AnyRankedTensor:$position,
                       Optional<AnyRankedTensor>:$temperature, Optional<AnyRankedTensor>:$top_k,
                       Optional<AnyRankedTensor>:$top_p, Optional<AnyRankedTensor>:$min_p,
                       UnitAttr:$joint, I32Attr:$width);
  let results = (outs 1DTensorOf<[I32, I64]>:$tokens, 1DTensorOf<[I1]>:$valid);
  let assemblyFormat = "`(` operands `)` attr-dict `:` functional-type(operands, results)";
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
