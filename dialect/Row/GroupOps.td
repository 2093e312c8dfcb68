// The ops that leave a result for each group of a row's columns in one of the team's own buffers.

def Row_NewBufferOp : Row_Op<"new_buffer"> {
  let summary = "A buffer of the team's own, with any contents. Each block of a cluster has one.";
  let results = (outs MemRefRankOf<[AnyType], [2]>:$result);
  let assemblyFormat = "attr-dict `:` type($result)";
}

def Row_TeamPublishOp : Row_Op<"team_publish", [AllTypesMatch<["buffer", "result"]>]> {
  let summary = "The same buffer, once the block's threads can all see what each has written to it";
  let arguments = (ins Row_Buffer:$buffer);
  let results = (outs Row_Buffer:$result);
  let assemblyFormat = "$buffer attr-dict `:` type($buffer)";
}

def Row_KeepOp : Row_Accumulator<"keep", "return {getBuffer().getType()};"> {
  let summary = "Writes each column's value to a `row.new_buffer`, from `first` on, and gives that";
  let arguments = (ins Row_ScalarOrPack<[I32, I64, F32, F16, BF16]>:$value, Row_Buffer:$buffer,
                       I32:$first);
  let assemblyFormat = [{
    $value `in` $buffer `from` $first attr-dict `:` type($value) `,` type($buffer)
  }];
}

// Neighbouring lanes of a warp hold one group, so `size` is a power of two.
def Row_GroupSize : ConfinedAttr<I32Attr, [IntPositivePowerOf2, IntMaxValue<128>]>;

def Row_GroupSumOp : Row_Accumulator<"group_sum", [{
    return {simt::sharedArray(getElementTypeOrSelf(getValue()),
                              getParentOp().getColumns() / getSize())};
  }]> {
  let summary = "Accumulates a buffer with the sum of each group, as a tree from neighbours up";
  let arguments = (ins Row_ScalarOrPack<[I32, I64, F32]>:$value, Row_GroupSize:$size);
  let assemblyFormat = "$value `size` $size attr-dict `:` type($value)";
  let hasVerifier = 1;
}

def Row_LeadingOp : Row_Op<"leading", [Pure]> {
  let summary = "For each of a row's equal groups, how many entries come before the first false one";
  let arguments = (ins 2DTensorOf<[I1]>:$x);
  let results = (outs 2DTensorOf<[I32, I64, F32]>:$counts);
  let assemblyFormat = "$x attr-dict `:` functional-type(operands, results)";
}

def Row_GroupTopKOp : Row_Accumulator<"group_top_k", [{
    return {simt::sharedArray(getValuesOnly() ? getElementTypeOrSelf(getValue()) : i32,
                              int64_t{getParentOp().getColumns()} / getSize() * getK())};
  }]> {
  let summary = "Accumulates a buffer with the columns, within it, of each group's first k entries";
  let description = "With `values_only` it has their canonical values instead.";
  let arguments = (ins Row_Floats:$value, Row_GroupSize:$size,
                       ConfinedAttr<I32Attr, [IntPositive, IntMaxValue<16>]>:$k, UnitAttr:$smallest,
                       UnitAttr:$values_only);
  let assemblyFormat = [{
    $k (`smallest` $smallest^)? (`values_only` $values_only^)? `of` $value `size` $size attr-dict
    `:` type($value)
  }];
  let hasVerifier = 1;
}
