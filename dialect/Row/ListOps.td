// Short lists of columns, and what they do to a long row. compiler/kernel/ListTable.h has the method.

def Row_ListOp : Row_Op<"list"> {
  let summary = "A table in shared memory of the ids from `begin` up to `end` of a list";
  let description = [{
    Given an index, the body yields an id and perhaps its value. Ids outside the `columns` are
    skipped. The list has `longest` entries at most. The other attributes lay the table out: it has
    a bitmap of `words`, perhaps `counters` words of counts, and a hash table of `slots`.

    The `rule` says what a look-up does with a column's values. It adds them to x, or takes the
    largest of them and x as unsigned i32, or takes the last in place of x.
  }];
  let arguments = (ins I32:$begin, I32:$end, I32Attr:$columns, I32Attr:$longest, I32Attr:$words,
                       I32Attr:$counters, I32Attr:$slots, UnitAttr:$presence_only,
                       DefaultValuedAttr<Row_ListRule, "ListRule::Add">:$rule);
  let results = (outs Row_Buffer:$table);
  let regions = (region SizedRegion<1>:$body);
  let assemblyFormat = "($rule^)? `from` $begin `to` $end attr-dict `:` type($table) $body";
  let extraClassDeclaration = [{
    bool hasValues() { return getBody().front().back().getNumOperands() == 2; }
  }];
}

def Row_LookUpOp : Row_Op<"look_up", [Pure, Elementwise, Vectorizable, AllTypesMatch<["x", "y"]>]> {
  let summary = "x with the values that a list has for a column, or plus their number if it has none";
  let arguments = (ins Row_Buffer:$table, Row_ScalarOrPack<[I32]>:$column,
                       Row_ScalarOrPack<[I1, I32, I64, F32, F16, BF16]>:$x);
  let results = (outs AnyType:$y);
  let assemblyFormat = [{
    $x `plus` $table `[` $column `]` attr-dict `:` type($x) `,` type($table) `,` type($column)
  }];
}

def Row_RecomputeOp : Row_SweepPart<"recompute", [NoMemoryEffect, AttrSizedOperandSegments]> {
  let summary = "The `plain` packs, with the body's values in each lane that has a bit in `marks`";
  let description = [{
    The body works on one column. Its arguments are that column and its lane of each of the `inputs`,
    of which a scalar stands for all lanes. It uses no other value of the sweep's body, so one loop
    can serve the marked lanes of several packs.
  }];
  let arguments = (ins I32:$marks, Variadic<FixedVectorOfRank<[1]>>:$plain,
                       Variadic<AnyType>:$inputs);
  let results = (outs Variadic<FixedVectorOfRank<[1]>>:$results);
  let regions = (region SizedRegion<1>:$body);
  let assemblyFormat = [{
    $plain `at` $marks (`from` $inputs^ `:` type($inputs))? `:` type($plain) `->` type($results)
    $body attr-dict
  }];
  let hasRegionVerifier = 1;
}

def Row_RecomputedOp : Row_Op<"recomputed", [Pure, Terminator, HasParent<"RecomputeOp">]> {
  let summary = "The values of a marked column";
  let arguments = (ins Variadic<AnyType>:$values);
  let assemblyFormat = "$values attr-dict `:` type($values)";
}
