// The middle layer: what a kernel does with one row.

include "dialect/Enums.td"
include "dialect/Row/RowInterfaces.td"
include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/OpBase.td"
include "mlir/Interfaces/InferTypeOpInterface.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def Row_Dialect : Dialect {
  let name = "row";
  let cppNamespace = "::samp::row";
  let summary = "Sweeps over a row, and the merging of their accumulators";
  let description = [{
    A kernel is a `func.func` that describes the work for one row: scalar code, and sweeps. A team
    of threads runs it. Values outside sweeps are the same in every thread of the team, so sweeps
    may be inside `scf` branches and loops.

    Its arguments are buffers, each a `memref<rows x columns>`, and then the program's extents.
  }];
  let useDefaultAttributePrinterParser = 1;
  let useDefaultTypePrinterParser = 1;
}

def Row_ScheduleAttr : AttrDef<Row_Dialect, "Schedule"> {
  let mnemonic = "schedule";
  let summary = "How a kernel maps onto the GPU; compiler/kernel/Schedule.h describes the fields";
  let parameters = (ins "int":$team, "int":$cluster, "int":$depth, "int":$registers, "int":$radix,
                        "int":$capacity, "int":$overlap, "int":$aligned);
  let assemblyFormat = "`<` struct(params) `>`";
}

class Row_ScalarOrPack<list<Type> types>
    : AnyTypeOf<!listconcat(types, [FixedVectorOfRankAndType<[1], types>])>;
def Row_Floats : Row_ScalarOrPack<[F32, F16, BF16]>;
def Row_Buffer : MemRefRankOf<[AnyType], [2]>;

class Row_Op<string mnemonic, list<Trait> traits = []> : Op<Row_Dialect, mnemonic, traits> {
  let assemblyFormat = "attr-dict";
}

//===------------------------------------------------------------------------------------------===//
// Scalar code
//===------------------------------------------------------------------------------------------===//

def Row_IndexOp : Row_Op<"index", [Pure]> {
  let summary = "Which of the launch's rows this team has";
  let results = (outs Index:$result);
}

def Row_ExitIfOp : Row_Op<"exit_if"> {
  let summary = "Ends the team's work if the condition holds";
  let arguments = (ins I1:$condition);
  let assemblyFormat = "$condition attr-dict";
}

def Row_LoadOp : Row_Op<"load", [NoMemoryEffect,
    TypesMatchWith<"result is the buffer's element", "buffer", "result",
                   "::llvm::cast<::mlir::MemRefType>($_self).getElementType()">]> {
  let summary = "One entry of a buffer, or zero if the guard is false";
  let description = [{
    It has no effects, since a kernel never reads an entry after writing it. A buffer of one column
    may be a number that stands for all rows, as `Kernel` in compiler/Plan.h describes.
  }];
  let arguments = (ins Row_Buffer:$buffer, Index:$row, I32:$column, Optional<I1>:$guard);
  let results = (outs AnyType:$result);
  let assemblyFormat = [{
    $buffer `[` $row `,` $column `]` (`if` $guard^)? attr-dict `:` type($buffer)
  }];
}

def Row_StoreOp : Row_Op<"store", [MemoryEffects<[MemWrite]>, Row_AccumulatorOpInterface]> {
  let summary = "Writes an entry, or in a vectorised sweep a pack, once for the team";
  let arguments = (ins AnyType:$value, Row_Buffer:$buffer, Index:$row, I32:$column);
  let assemblyFormat = [{
    $value `,` $buffer `[` $row `,` $column `]` attr-dict `:` type($value) `,` type($buffer)
  }];
  let extraClassDeclaration = [{
    ::llvm::SmallVector<::mlir::Type> getAccumulatedTypes() { return {}; }
  }];
  let hasVerifier = 1;
}

def Row_FillOp : Row_Op<"fill", [MemoryEffects<[MemWrite]>,
    TypesMatchWith<"value is the buffer's element", "buffer", "value",
                   "::llvm::cast<::mlir::MemRefType>($_self).getElementType()">]> {
  let summary = "Writes a value to the first column of the rows from `begin` up to `end`";
  let arguments = (ins AnyType:$value, Row_Buffer:$buffer, Index:$begin, Index:$end);
  let assemblyFormat = "$value `,` $buffer `[` $begin `to` $end `]` attr-dict `:` type($buffer)";
}

//===------------------------------------------------------------------------------------------===//
// Sweeps
//===------------------------------------------------------------------------------------------===//

def Row_SweepOp : Row_Op<"sweep",
    [SingleBlock, NoTerminator, RecursiveMemoryEffects, AttrSizedOperandSegments]> {
  let summary = "One pass over the columns of a row";
  let description = [{
    The body computes values for one column, its argument, and feeds them to accumulators. The
    results are those of the accumulators, in order. Two sweeps merge by joining their bodies.

    `columns` is static, and decides schedules and the width of keys. Of those, the sweep visits the
    ones `from` one up `to` another, which must be in that order and in the row. `argmax` needs one
    column at least. With `or_all`, visiting the others too would change no
    result. A `base` is added to the columns that accumulators report.

    With a `width`, the body works on packs: vectors of that many columns from its argument on.
  }];
  let arguments = (ins ConfinedAttr<I32Attr, [IntNonNegative, IntMaxValue<33554432>]>:$columns,
                       OptionalAttr<ConfinedAttr<I32Attr, [IntPositive, IntMaxValue<8>]>>:$width,
                       Optional<I32>:$begin, Optional<I32>:$end, Optional<I32>:$base,
                       UnitAttr:$or_all);
  let results = (outs Variadic<AnyType>:$results);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = [{
    $columns (`from` $begin^)? (`to` $end^)? (`or_all` $or_all^)? (`base` $base^)?
    (`width` $width^)? (`->` type($results)^)? $region attr-dict
  }];
  let extraClassDeclaration = [{
    ::mlir::Value getColumn() { return getBody()->getArgument(0); }
    /// The results that its body asks for.
    ::llvm::SmallVector<::mlir::Type> getAccumulatedTypes();
    /// The same sweep, with other results and an empty body.
    SweepOp cloneEmpty(::mlir::OpBuilder &builder, ::mlir::TypeRange results);
    /// Moves its body into a new sweep before it, whose results are those that the body asks for.
    SweepOp withAccumulatedResults();
  }];
  let hasRegionVerifier = 1;
}

class Row_SweepPart<string mnemonic, list<Trait> traits = []>
    : Row_Op<mnemonic, !listconcat(traits, [HasParent<"SweepOp">])>;

def Row_LoadPackOp : Row_SweepPart<"load_pack", [NoMemoryEffect]> {
  let summary = "The sweep's pack of a row, or the one `packs_ahead`. Zeros if the guard is false";
  let arguments = (ins Row_Buffer:$buffer, Index:$row, Optional<I1>:$guard,
                       DefaultValuedAttr<I32Attr, "0">:$packs_ahead);
  let results = (outs FixedVectorOfRank<[1]>:$result);
  let assemblyFormat = [{
    $buffer `[` $row `]` (`if` $guard^)? attr-dict `:` type($buffer) `->` type($result)
  }];
}

include "dialect/Row/Accumulators.td"
include "dialect/Row/GroupOps.td"
include "dialect/Row/ListOps.td"
include "dialect/Row/PlaceOps.td"
include "dialect/Row/SamplerOps.td"
include "dialect/Row/TeamOps.td"
include "dialect/Row/SelectOps.td"
include "dialect/Row/TensorOps.td"
