// What remains of a sweep once its loops are explicit: the ops by which a team merges.

def Row_MemberOp : Row_Op<"member", [Pure]> {
  let summary = "This thread's index in its team, counted across the cluster";
  let results = (outs I32:$result);
}

def Row_SpanOp : Row_Op<"span"> {
  let summary = "Makes the team ops that follow span the whole cluster, or each block by itself";
  let description = [{
    A kernel starts with the whole cluster.
  }];
  let arguments = (ins UnitAttr:$whole_cluster);
  let assemblyFormat = "(`cluster` $whole_cluster^):(`block`)? attr-dict";
}

def Row_KeepLeaderOp : Row_Op<"keep_leader"> {
  let summary = "Shrinks the team to the first block of its cluster";
}

def Row_TeamReduceOp : Row_Op<"team_reduce", [AllTypesMatch<["value", "result"]>]> {
  let summary = "Combines one integer from each thread of the team";
  let arguments = (ins Simt_Combiner:$combiner, AnyTypeOf<[I32, I64]>:$value);
  let results = (outs AnyTypeOf<[I32, I64]>:$result);
  let assemblyFormat = "$combiner $value attr-dict `:` type($value)";
}

def Row_TeamSumOp : Row_Op<"team_sum", [AttrSizedOperandSegments]> {
  let summary = "Adds partial float sums in a fixed order";
  let description = [{
    Of a team's G groups of `lanes`, lane j of group g holds slot g + j G. With a `rate`, the first partial is a
    shift, and the others are relative to 2^(rate shift). The results are the total of each partial,
    and then a buffer with the slots of each. If the guard is false, they are unspecified.
  }];
  let arguments = (ins Variadic<F32>:$partials, Optional<F32>:$rate, I32Attr:$slots,
                       DefaultValuedAttr<ConfinedAttr<I32Attr, [IntPositive]>, "32">:$lanes,
                       Optional<I1>:$guard);
  let results = (outs Variadic<AnyType>:$results);
  let assemblyFormat = [{
    $partials (`rate` $rate^)? `slots` $slots (`if` $guard^)? attr-dict `:` type($results)
  }];
  let hasVerifier = 1;
}

def Row_TeamShareOp : Row_Op<"team_share"> {
  let summary = "A buffer of the first warp's values: lane j's value i is at 32 i + j";
  let arguments = (ins Variadic<F32>:$values);
  let results = (outs MemRefRankOf<[F32], [2]>:$result);
  let assemblyFormat = "$values attr-dict `:` type($result)";
}

/// Its region gives the values of one pack, by which it visits the sweep's columns again. If a guard
/// is false, it does not search.
class Row_VisitingOp<string mnemonic, dag own, string ownFormat>
    : Row_Op<mnemonic, [AttrSizedOperandSegments]> {
  let arguments = !con(own, (ins Optional<I32>:$begin, Optional<I32>:$end, Optional<I1>:$guard,
                                 I32Attr:$columns, I32Attr:$width, UnitAttr:$smallest));
  let results = (outs Variadic<AnyType>:$results);
  let regions = (region MaxSizedRegion<1>:$visit);
  let assemblyFormat = ownFormat # [{
    (`from` $begin^)? (`to` $end^)? (`if` $guard^)? attr-dict `->` type($results)
    (`visit` $visit^)?
  }];
  let hasRegionVerifier = 1;
}

def Row_TeamCandidatesOp : Row_Op<"team_candidates"> {
  let summary = "This block's empty list of candidates. A barrier must come before its use.";
  let results = (outs MemRefRankOf<[I32, I64], [2]>:$entries, MemRefRankOf<[I32], [2]>:$length);
  let assemblyFormat = "attr-dict `:` type($entries) `,` type($length)";
}

def Row_TeamEstimateOp : Row_Op<"team_estimate", [AttrSizedOperandSegments]> {
  let summary = "A bar that from `rank` to `enough` of the block's cells reach";
  let description = [{
    Cells are entries of so many `bits`, or zero. Only the first `holders` threads have any. Without
    cells, or if the guard is false, the bar is the lowest there is. It ends in a barrier.
  }];
  let arguments = (ins Variadic<AnyTypeOf<[I32, I64]>>:$cells, I32:$holders, Optional<I1>:$guard,
                       I32Attr:$bits, ConfinedAttr<I32Attr, [IntPositive]>:$rank, I32Attr:$enough);
  let results = (outs AnyTypeOf<[I32, I64]>:$bar);
  let assemblyFormat = [{
    `(` ($cells^ `:` type($cells))? `)` `of` $holders (`if` $guard^)? attr-dict `->` type($bar)
  }];
  let hasVerifier = 1;
}

def Row_TeamTopKOp : Row_VisitingOp<"team_top_k",
    (ins Row_Algorithm:$algorithm, Variadic<AnyType>:$state, Optional<I32>:$base,
         I32Attr:$unroll,
         DefaultValuedAttr<ConfinedAttr<I32Attr, [IntPositive]>, "1">:$tile_multiple, UnitAttr:$unsorted),
    "$algorithm `(` ($state^ `:` type($state))? `)` (`base` $base^)?"> {
  let summary = "Finishes a `row.top_k`";
  let description = [{
    The state is the thread's k best columns for `network`, its two best packs and perhaps the
    third's head for `threshold`, the block's list and its length for `estimate`, and nothing for
    `radix`. `unroll` and `tile_multiple` describe the sweep's tiles. With `unsorted`, the results
    are in the order of their columns, and a false guard means that the range is short enough to sift.
  }];
}

def Row_TeamBracketOp : Row_VisitingOp<"team_bracket",
    (ins AnyTypeOf<[I32, I64]>:$target, Variadic<F32>:$weighing),
    "(`weighing` `(` $weighing^ `)`)? `until` $target `:` type($target)"> {
  let summary = "A lowest and a highest entry, between which a sample puts the end of a `row.prefix`";
  let description = [{
    Neither parts the equal values of one pack. The other two results are this block's empty list, and
    its length.
  }];
}

def Row_TeamPrefixOp : Row_VisitingOp<"team_prefix",
    (ins AnyTypeOf<[I32, I64]>:$target, Variadic<F32>:$weighing, Variadic<AnyType>:$state),
    "(`weighing` `(` $weighing^ `)`)? `until` $target `:` type($target) " #
    "(`after` `(` $state^ `:` type($state) `)`)?"> {
  let summary = "Finishes a `row.prefix`";
  let description = [{
    With a list, the state is the results of `row.team_bracket`, and the thread's count or weight
    above the bracket.
  }];
}

def Row_YieldOp : Row_Op<"yield", [Pure, Terminator,
    ParentOneOf<["TeamTopKOp", "TeamBracketOp", "TeamPrefixOp"]>]> {
  let summary = "The values of the visited pack";
  let arguments = (ins FixedVectorOfRankAndType<[1], [F32, F16, BF16]>:$values);
  let assemblyFormat = "operands attr-dict `:` type(operands)";
}
