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
    are buffers with the shift and the sum of each slot: a fixed part of the row. If the guard is
    false, the results are those of an empty row.
  }];
  let arguments = (ins Row_Floats:$x, Optional<Row_ScalarOrPack<[F32]>>:$values,
                       Optional<F32>:$scale, UnitAttr:$keep_slots, Optional<I1>:$guard);
  let assemblyFormat = [{
    $x (`scale` $scale^)? (`keep_slots` $keep_slots^)? (`if` $guard^)? attr-dict `:` type($x)
    (`weighing` $values^ `:` type($values))?
  }];
  let hasVerifier = 1;
}

def Row_WeighOp : Row_Accumulator<"weigh",
    "return {f32, f32, simt::sharedArray(f32, kSumSlots), simt::sharedArray(f32, kSumSlots), i32};"> {
  let summary = "A `row.softmax` that keeps its slots, of a prefix of the order alone, and its count";
  let description = [{
    The prefix is as `row.prefix` gives it, and the row's shift is known. So a pack without an entry
    of the prefix costs one comparison.
  }];
  let arguments = (ins Row_Floats:$x, F32:$value, I32:$limit, F32:$shift, F32:$rate);
  let assemblyFormat = [{
    $x `down_to` $value `,` $limit `shift` $shift `rate` $rate attr-dict `:` type($x)
  }];
  let hasVerifier = 1;
}

def Row_SlotSumsOp : Row_Accumulator<"slot_sums", "return {simt::sharedArray(i32, 2 * kSumSlots)};",
                                     "Slot"> {
  let summary = "Accumulates a buffer with the sum of the weights that each slot is given";
  let description = [{
    For 2,048 weights below 2^40 at most. The buffer has the sums of their low 20 bits, and then those
    of the rest.
  }];
  let arguments = (ins Row_ScalarOrPack<[I64]>:$weight, Row_ScalarOrPack<[I32]>:$slot);
  let assemblyFormat = "$weight `in` $slot attr-dict `:` type($weight) `,` type($slot)";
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

def Row_PrefixOp : Row_Accumulator<"prefix", [{
    ::llvm::SmallVector<::mlir::Type> types{f32, i32, getTarget().getType()};
    if (getList())
      types.append({*getList(), i32});
    return types;
  }], "Masses", [AttrSizedOperandSegments]> {
  let summary = "Finds the shortest prefix of the order whose count or weight reaches a target";
  let description = [{
    The prefix is the entries above the first result, and those equal to it whose column is below the
    second. The third is its count or weight. `weighing` gives a shift, a rate, and about how much of
    the row's mass lies past the prefix. A weight is 2^(39 + rate (x - shift)), as an integer.

    With `masses`, those are the weights, and `weighing` is one number: about the mass that lies past
    the prefix or, negated, in it, whichever is made of many small ones.
    With `to_entry` the search goes on to the prefix's last entry, and the second result is its column.

    Without a `list`, each block reads the row again to search it. With one, the sweep lists the
    entries near a guess at the end, which nearly always suffice. Two more results are that buffer,
    and how many entries it has if the whole prefix is among them, or else 0. It is so for every count
    up to a third of the buffer. If the guard is false, no result means anything.
  }];
  let arguments = (ins Row_Floats:$value, Optional<Row_ScalarOrPack<[F32]>>:$masses,
                       AnyTypeOf<[I32, I64]>:$target, Variadic<F32>:$weighing, Optional<I1>:$guard,
                       OptionalAttr<TypeAttr>:$list, UnitAttr:$smallest, UnitAttr:$to_entry);
  let assemblyFormat = [{
    $value `:` type($value) (`by` $masses^ `:` type($masses))?
    (`weighing` `(` $weighing^ `)`)? `until` $target `:` type($target)
    (`list` $list^)? (`if` $guard^)? attr-dict
  }];
  let hasVerifier = 1;
}

def Row_ArgmaxOp : Row_Accumulator<"argmax", "return {i32};"> {
  let summary = "Accumulates the column, an i32, that comes first in the order";
  let arguments = (ins Row_Floats:$value);
  let assemblyFormat = "$value attr-dict `:` type($value)";
}

def Row_TopKOp : Row_Accumulator<"top_k", [{
    ::llvm::SmallVector<::mlir::Type> types{
        simt::sharedArray(getElementTypeOrSelf(getValue()), getK()), simt::sharedArray(i32, getK())};
    if (getGuard())
      types.append({f32, i32});
    return types;
  }]> {
  let summary = "Accumulates the first k entries, sorted, into the team's own two buffers";
  let description = [{
    The buffers hold the values and the columns. A value is canonical: it has lost the sign of a
    zero and the payload of a NaN. A range of fewer than k columns fills only the buffers' start.

    With `unsorted` and k above 64, they are in the order of the columns. With a guard, two more
    results are the first value and its column, and the buffers are filled only if the guard is true.
  }];
  let arguments = (ins Row_Floats:$value, ConfinedAttr<I32Attr, [IntPositive]>:$k,
                       UnitAttr:$smallest, UnitAttr:$unsorted, Optional<I1>:$guard);
  let assemblyFormat = [{
    $k (`smallest` $smallest^)? (`unsorted` $unsorted^)? `of` $value (`if` $guard^)? attr-dict `:`
    type($value)
  }];
  let builders = [OpBuilder<(ins "::mlir::Value":$value, "int64_t":$k), [{
    build($_builder, $_state, value, static_cast<uint32_t>(k), false, false, ::mlir::Value());
  }]>];
}
