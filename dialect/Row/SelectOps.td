// The steps by which a team selects: guess a bound, list what reaches it, search, and sort.
// docs/architecture.md#selection tells how they fit together.

/// Its region gives the values of one pack, by which it visits the sweep's columns again.
class Row_VisitingOp<string mnemonic, dag own, string ownFormat>
    : Row_Op<mnemonic, [AttrSizedOperandSegments]> {
  let arguments = !con(own, (ins Optional<I32>:$begin, Optional<I32>:$end, I32Attr:$columns,
                                 I32Attr:$width, UnitAttr:$smallest));
  let results = (outs Variadic<AnyType>:$results);
  let regions = (region MaxSizedRegion<1>:$visit);
  let assemblyFormat = ownFormat # [{
    (`from` $begin^)? (`to` $end^)? attr-dict `->` type($results) (`visit` $visit^)?
  }];
  let hasRegionVerifier = 1;
}

def Row_Entry : AnyTypeOf<[I32, I64]>;
def Row_Entries : MemRefRankOf<[I32, I64], [2]>;
def Row_Counter : MemRefRankOf<[I32], [2]>;

def Row_TeamCandidatesOp : Row_Op<"team_candidates"> {
  let summary = "This block's empty list of candidates. A barrier must come before its use.";
  let results = (outs Row_Entries:$entries, Row_Counter:$length);
  let assemblyFormat = "attr-dict `:` type($entries) `,` type($length)";
}

def Row_TeamThresholdOp : Row_VisitingOp<"team_threshold",
    (ins Variadic<Row_Entry>:$best, Optional<I1>:$guard, I32Attr:$k, I32Attr:$unroll,
         I32Attr:$tile_multiple),
    "$best `:` type($best) (`if` $guard^)?"> {
  let summary = "Lists the entries that reach a bound which the threads' maxima give";
  let description = [{
    `best` is the thread's two best packs, and perhaps the third's head. `unroll` and `tile_multiple`
    describe the sweep's tiles. The results are the list and its count, which is k at least.
  }];
}

def Row_TeamBoundOp : Row_Op<"team_bound", [AttrSizedOperandSegments]> {
  let summary = "A bound that from `rank` to `enough` entries of a sample reach";
  let description = [{
    The entries have so many `bits`, or are zero. Only the first `holders` threads have any. Without
    a sample, or if the guard is false, the bound is the lowest there is. It ends in a barrier.
  }];
  let arguments = (ins Variadic<Row_Entry>:$sample, I32:$holders, Optional<I1>:$guard,
                       I32Attr:$bits, ConfinedAttr<I32Attr, [IntPositive]>:$rank, I32Attr:$enough);
  let results = (outs Row_Entry:$bound);
  let assemblyFormat = [{
    `(` ($sample^ `:` type($sample))? `)` `of` $holders (`if` $guard^)? attr-dict `->` type($bound)
  }];
  let hasVerifier = 1;
}

def Row_TeamBracketOp : Row_VisitingOp<"team_bracket",
    (ins AnyTypeOf<[I32, I64]>:$target, Variadic<F32>:$weighing, Optional<I1>:$guard,
         I32Attr:$capacity),
    "(`weighing` `(` $weighing^ `)`)? `until` $target `:` type($target) (`if` $guard^)?"> {
  let summary = "A lowest and a highest entry, between which a sample puts the end of a `row.prefix`";
  let description = [{
    Neither parts the equal values of one pack, and what lies between them should fit a list of
    `capacity`. It ends in a barrier, unless the guard is false.
  }];
}

def Row_TeamGatherOp : Row_Op<"team_gather"> {
  let summary = "Adds the other blocks' lists to each block's own, and counts their entries";
  let description = [{
    A list is only complete if the count is within its capacity.
  }];
  let arguments = (ins Row_Entries:$entries, Row_Counter:$length, Optional<I1>:$guard);
  let results = (outs I32:$count);
  let assemblyFormat = [{
    $entries `,` $length (`if` $guard^)? attr-dict `:` type($entries) `,` type($length)
  }];
}

def Row_TeamSearchOp : Row_VisitingOp<"team_search",
    (ins Variadic<I1>:$guards, Variadic<AnyTypeOf<[I32, I64]>>:$targets, Variadic<Row_Entries>:$lists,
         Variadic<I32>:$counts, Variadic<Row_Entry>:$lowest, Variadic<Row_Entry>:$highest,
         Variadic<AnyTypeOf<[I32, I64]>>:$above, Variadic<F32>:$weighing, DenseBoolArrayAttr:$exact,
         UnitAttr:$to_entry),
    "(`weighing` `(` $weighing^ `)`)? `if` $guards `until` $targets `:` type($targets) " #
    "`in` $lists `[` $counts `]` `:` type($lists) `between` $lowest `:` type($lowest) " #
    "`and` $highest `:` type($highest) `below` $above `:` type($above)"> {
  let summary = "Finds where a count or a weight reaches its target, from a guess that may be wrong";
  let description = [{
    It runs a search for each guard that holds, all with the same code. A search starts from a list
    with the `count` entries from `lowest` to `highest`, and the weight `above` them. It ends with a
    list that holds the target's entry, and all before it if the target is a small count. An `exact`
    search goes on to that entry. Each has three results: the list's count if it has all before that
    entry, or else 0; an entry that ends the prefix, which only with `to_entry` is one of the row's;
    and the prefix's weight.
  }];
}

def Row_TeamTopKOp : Row_VisitingOp<"team_top_k",
    (ins Optional<Row_Entries>:$list, Optional<I32>:$count, Optional<I1>:$guard,
         Optional<I1>:$is_short, Optional<I32>:$base),
    "(`of` $list^ `[` $count `]` `:` type($list))? (`if` $guard^)? (`short` $is_short^)? " #
    "(`base` $base^)?"> {
  let summary = "Fills the buffers of a `row.top_k` from a list that has the first k entries";
  let description = [{
    With `is_short` they are in the order of their columns, and where that holds they come from the
    range itself, which one block's registers must hold.
  }];
}

def Row_YieldOp : Row_Op<"yield", [Pure, Terminator,
    ParentOneOf<["TeamThresholdOp", "TeamBracketOp", "TeamSearchOp", "TeamTopKOp"]>]> {
  let summary = "The values of the visited pack, and their masses if a `row.prefix` has any";
  let arguments = (ins FixedVectorOfRankAndType<[1], [F32, F16, BF16]>:$values,
                       Optional<FixedVectorOfRankAndType<[1], [F32]>>:$masses);
  let assemblyFormat = "$values attr-dict `:` type($values) (`by` $masses^ `:` type($masses))?";
}
