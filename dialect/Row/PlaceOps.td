// The accumulators that running sums, sorting and scattering are made of. Each takes single columns.

def Row_RunningOp : Row_Accumulator<"running", [{
    return {simt::sharedArray(getElementTypeOrSelf(getValue()), getParentOp().getColumns())};
  }]> {
  let summary = "Accumulates a buffer with a `RunningTree` of sums, or products, for each group";
  let arguments = (ins Row_ScalarOrPack<[I32, I64, F32]>:$value,
                       ConfinedAttr<I32Attr, [IntPositive]>:$size, UnitAttr:$product);
  let assemblyFormat = "(`product` $product^)? $value `size` $size attr-dict `:` type($value)";
  let hasVerifier = 1;
}

def Row_CountDigitsOp : Row_Accumulator<"count_digits", "return {simt::sharedArray(i32, kDigits)};"> {
  let summary = "Accumulates a buffer with how many columns have each digit, from 0 to 255";
  let arguments = (ins Row_ScalarOrPack<[I32]>:$digit);
  let assemblyFormat = "$digit attr-dict `:` type($digit)";
}

def Row_SortDigitsOp : Row_Accumulator<"sort_digits", [{
    return {simt::sharedArray(::mlir::IntegerType::get(getContext(), 16), getParentOp().getColumns()),
            simt::sharedArray(i32, kDigits)};
  }]> {
  let summary = "Accumulates the columns by ascending digit, and the place where each digit starts";
  let description = "Equal digits stay in the order of their columns.";
  let arguments = (ins Row_ScalarOrPack<[I32]>:$digit);
  let assemblyFormat = "$digit attr-dict `:` type($digit)";
  let hasVerifier = 1;
}

def Row_PutOp : Row_Accumulator<"put", "return {};", "Column", [MemoryEffects<[MemWrite]>]> {
  let summary = "Writes each value to any column of a buffer's row. It skips one outside the row";
  let description = [{
    The columns must differ, unless it `raises` the entries to the values, as unsigned i32.
  }];
  let arguments = (ins AnyType:$value, Row_ScalarOrPack<[I32]>:$column, Row_Buffer:$buffer,
                       Index:$row, UnitAttr:$raises);
  let assemblyFormat = [{
    $value `,` $buffer `[` $row `,` $column `]` (`raises` $raises^)? attr-dict `:` type($value) `,`
    type($buffer) `,` type($column)
  }];
}
