// The accumulators of a sweep. Each is implemented by one file of compiler/accumulators.

/// `types` is C++ that returns its results, and may use `f32` and `i32`. It has a value for each
/// column in its first operand, and in the one named `second` if that is present.
class Row_Accumulator<string mnemonic, code types, string second = "", list<Trait> traits = []>
    : Row_SweepPart<mnemonic, !listconcat(traits, [Row_AccumulatorOpInterface])> {
  let extraClassDeclaration = [{
    ::llvm::SmallVector<::mlir::Type> getAccumulatedTypes();
    ::llvm::MutableArrayRef<::mlir::OpOperand> getColumnOperands();
  }];
  let extraClassDefinition = [{
    ::llvm::SmallVector<::mlir::Type> $cppClass::getAccumulatedTypes() {
      [[maybe_unused]] ::mlir::Type f32 = ::mlir::Float32Type::get(getContext());
      [[maybe_unused]] ::mlir::Type i32 = ::mlir::IntegerType::get(getContext(), 32);
  }] # types # [{
    }
    ::llvm::MutableArrayRef<::mlir::OpOperand> $cppClass::getColumnOperands() {
      return getOperation()->getOpOperands().take_front(
  }] # !if(!empty(second), "1", "get" # second # "() ? 2 : 1") # [{);
    }
  }];
}

def Row_ReduceOp : Row_Accumulator<"reduce", "return {getElementTypeOrSelf(getValue())};"> {
  let summary = "Accumulates one value; sums of floats have the same bits under every schedule";
  let arguments = (ins Simt_Combiner:$combiner, Row_ScalarOrPack<[I32, I64, F32]>:$value);
  let assemblyFormat = "$combiner $value attr-dict `:` type($value)";
  let hasVerifier = 1;
}

def Row_SoftmaxOp : Row_Accumulator<"softmax", [{
    ::llvm::SmallVector<::mlir::Type> types(getValues() ? 3 : 2, f32);
    types.append(getKeepSlots() ? 2 : 0, simt::sharedArray(f32, kSumSlots));
    return types;
  }], "Values", [AttrSizedOperandSegments]> {
  let summary = "Accumulates a finite shift, sum(exp(x - shift)), and that sum weighing `values`";
  let description = [{
    A `scale`, which is positive, multiplies each x - shift. With `keep_slots`, two more results
    are buffers with the shift and the sum of each slot: a fixed part of the row.
  }];
  let arguments = (ins Row_Floats:$x, Optional<Row_ScalarOrPack<[F32]>>:$values,
                       Optional<F32>:$scale, UnitAttr:$keep_slots);
  let assemblyFormat = [{
    $x (`scale` $scale^)? (`keep_slots` $keep_slots^)? attr-dict `:` type($x)
    (`weighing` $values^ `:` type($values))?
  }];
  let hasVerifier = 1;
}

def Row_EntropyOp : Row_Accumulator<"entropy", "return {f32, f32, f32};"> {
  let summary = "Accumulates what `row.softmax` does, and sum(exp(x - shift) (shift - x))";
  let arguments = (ins Row_Floats:$x);
  let assemblyFormat = "$x attr-dict `:` type($x)";
}

def Row_ScanOp : Row_Accumulator<"scan",
    "return {simt::sharedArray(f32, getParentOp().getColumns())};"> {
  let summary = "Accumulates a buffer with the running sum at each column, of 128 at most";
  let arguments = (ins Row_ScalarOrPack<[F32]>:$value);
  let assemblyFormat = "$value attr-dict `:` type($value)";
  let hasVerifier = 1;
}

def Row_PrefixOp : Row_Accumulator<"prefix", "return {f32, i32};", "Weights"> {
  let summary = "Finds the shortest prefix of the order whose weights, 1 by default, reach a target";
  let description = [{
    The results are an f32 and an i32. The prefix is the entries above that value, and those equal
    to it whose column is below that number. It takes several more passes over the row.
  }];
  let arguments = (ins Row_Floats:$value, Optional<Row_ScalarOrPack<[I64]>>:$weights,
                       AnyTypeOf<[I32, I64]>:$target);
  let assemblyFormat = [{
    $value `:` type($value) (`weighing` $weights^ `:` type($weights))?
    `until` $target `:` type($target) attr-dict
  }];
  let hasVerifier = 1;
}

def Row_ArgmaxOp : Row_Accumulator<"argmax", "return {i32};"> {
  let summary = "Accumulates the column, an i32, that comes first in the order";
  let arguments = (ins Row_Floats:$value);
  let assemblyFormat = "$value attr-dict `:` type($value)";
}

def Row_TopKOp : Row_Accumulator<"top_k", [{
    return {simt::sharedArray(getElementTypeOrSelf(getValue()), getK()),
            simt::sharedArray(i32, getK())};
  }]> {
  let summary = "Accumulates the first k entries, sorted, into the team's own two buffers";
  let description = [{
    The buffers hold the values and the columns. A value is canonical: it has lost the sign of a
    zero and the payload of a NaN.
  }];
  let arguments = (ins Row_Floats:$value, ConfinedAttr<I32Attr, [IntPositive]>:$k,
                       UnitAttr:$smallest);
  let assemblyFormat = "$k (`smallest` $smallest^)? `of` $value attr-dict `:` type($value)";
}
