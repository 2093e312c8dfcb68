// The steps of the sampler: mask, statistics, kept prefix and draw. `row-expand-sampler` turns them
// into sweeps, each with the file of its name in compiler/samp/sampler.

def Row_Values : TypeDef<Row_Dialect, "Values"> {
  let mnemonic = "values";
  let summary = "A row that is not stored, but computed wherever an entry is needed";
  let parameters = (ins "int64_t":$columns, "::mlir::Type":$element);
  let assemblyFormat = "`<` $columns `,` $element `>`";
}

def Row_Statistics : TypeDef<Row_Dialect, "Statistics"> {
  let mnemonic = "statistics";
  let summary = "Logits, with what one pass has found out about them";
}

def Row_Kept : TypeDef<Row_Dialect, "Kept"> {
  let mnemonic = "kept";
  let summary = "The prefix of a row's order that its filters keep";
}

def Row_Parameter : AnyTypeOf<[F32, F16, BF16]>;
def Row_Integer : AnyTypeOf<[I32, I64]>;

def Row_DefineOp : Row_Op<"define"> {
  let summary = "A row whose body, given a column, computes the entry";
  let results = (outs Row_Values:$values);
  let regions = (region SizedRegion<1>:$body);
  let assemblyFormat = "qualified(type($values)) $body attr-dict";
  let hasRegionVerifier = 1;
}

def Row_EntryOp : Row_Op<"entry", [Pure, Terminator, ParentOneOf<["DefineOp", "ListOp"]>]> {
  let summary = "Ends the body of a `row.define` or a `row.list`";
  let arguments = (ins AnyType:$value, Optional<AnyType>:$second);
  let assemblyFormat = "$value `:` type($value) (`,` $second^ `:` type($second))? attr-dict";
}

def Row_AtOp : Row_Op<"at", [NoMemoryEffect, TypesMatchWith<"result is the row's element", "values",
    "result", "::llvm::cast<::samp::row::ValuesType>($_self).getElement()">]> {
  let summary = "One entry of such a row";
  let arguments = (ins Row_Values:$values, I32:$column);
  let results = (outs AnyType:$result);
  let assemblyFormat = "$values `[` $column `]` attr-dict `:` qualified(type($values))";
}

def Row_MaskOp : Row_Op<"mask", [AllTypesMatch<["logits", "allowed"]>]> {
  let summary = "The logits, with -inf for each column whose bit is not set";
  let arguments = (ins Row_Values:$logits, Row_Values:$words);
  let results = (outs Row_Values:$allowed);
  let assemblyFormat = [{
    $logits `by` $words attr-dict `:` qualified(type($logits)) `,` qualified(type($words))
  }];
}

def Row_StatisticsOp : Row_Op<"statistics", [AttrSizedOperandSegments]> {
  let summary = "One pass that gathers what a row's settings need: masses, best entries, top-k's end";
  let description = [{
    A row is `valid` if it has no NaN and something above -inf. It is `greedy` if its best column is
    all that can be drawn. With `columns`, the logits are a list of a row that is `width` wide and
    holds -inf elsewhere, and tokens are that row's.
  }];
  let arguments = (ins Row_Values:$logits, Optional<Row_Parameter>:$temperature,
                       Optional<Row_Integer>:$top_k, Optional<Row_Parameter>:$top_p,
                       Optional<Row_Parameter>:$min_p, UnitAttr:$joint,
                       Optional<Row_Values>:$columns, OptionalAttr<I32Attr>:$width);
  let results = (outs Row_Statistics:$statistics, I1:$valid, I1:$greedy, I32:$best);
  let assemblyFormat = [{
    $logits `:` qualified(type($logits)) (`temperature` $temperature^ `:` type($temperature))?
    (`top_k` $top_k^ `:` type($top_k))? (`top_p` $top_p^ `:` type($top_p))?
    (`min_p` $min_p^ `:` type($min_p))? (`joint` $joint^)?
    (`in` $columns^ `:` qualified(type($columns)))? attr-dict
  }];
}

def Row_KeptPrefixOp : Row_Op<"kept_prefix"> {
  let summary = "Applies the filters. Its users search for the end only as far as they need to.";
  let arguments = (ins Row_Statistics:$statistics);
  let results = (outs Row_Kept:$kept);
  let assemblyFormat = "$statistics attr-dict";
}

def Row_DrawOp : Row_Op<"draw"> {
  let summary = "A kept column of a row that is not greedy, with a chance in proportion to its weight";
  let arguments = (ins Row_Kept:$kept, Row_Integer:$seed, Row_Integer:$position, I32Attr:$stream);
  let results = (outs I32:$token);
  let assemblyFormat = [{
    $kept `seed` $seed `:` type($seed) `position` $position `:` type($position) `stream` $stream
    attr-dict
  }];
}

def Row_ProbabilitiesOp : Row_Op<"probabilities"> {
  let summary = "The chance that a draw gives each column, which takes the prefix's exact end";
  let description = [{
    `best` has the columns of the best entries. If `is_listed`, no other column has a chance.
  }];
  let arguments = (ins Row_Kept:$kept);
  let results = (outs Row_Values:$probabilities, Row_Values:$best, I1:$is_listed);
  let assemblyFormat = [{
    $kept attr-dict `:` qualified(type($probabilities)) `,` qualified(type($best))
  }];
}

def Row_PrefixEndOp : Row_Op<"prefix_end"> {
  let summary = "The exact end of the prefix, as `row.prefix` gives it, and the sums within it";
  let description = [{
    Of a greedy row it keeps everything. `region_bits` has the `regionBit` of each kept
    column, and perhaps more.
  }];
  let arguments = (ins Row_Kept:$kept);
  let results = (outs F32:$value, I32:$limit, F32:$shift, F32:$mass, I64:$region_bits);
  let assemblyFormat = "$kept attr-dict";
}
