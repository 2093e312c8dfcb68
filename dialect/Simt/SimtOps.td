// What kernels need from a GPU beyond the gpu dialect. Both NVVM and the emulator implement it.

include "dialect/Enums.td"
include "mlir/IR/OpBase.td"
include "mlir/Interfaces/InferTypeOpInterface.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def Simt_Dialect : Dialect {
  let name = "simt";
  let cppNamespace = "::samp::simt";
  let summary = "Warp collectives, clusters and shared memory";
  let description = [{
    Collectives declare no effects, so MLIR assumes any and never moves one into a branch, as it
    does with `gpu.shuffle`. All lanes of a warp that have not returned must reach them together.
  }];
}

def Simt_Word : AnyTypeOf<[I32, I64, F32]>;
def Simt_Words : AnyTypeOf<[I32, FixedVectorOfRankAndType<[1], [I32]>]>;
def Simt_Array : MemRefRankOf<[AnyType], [2]>;

def Simt_Mailbox : ConfinedType<MemRefRankOf<[I64], [2]>,
    [CPred<"$_self == ::samp::simt::sharedArray(::mlir::IntegerType::get($_self.getContext(), 64), 1)">],
    "shared array of one i64", "::mlir::MemRefType">;

class Simt_Op<string mnemonic, list<Trait> traits = []> : Op<Simt_Dialect, mnemonic, traits> {
  let assemblyFormat = "attr-dict";
}

def Simt_ShuffleOp : Simt_Op<"shuffle", [AllTypesMatch<["value", "result"]>]> {
  let summary = "The value of another lane: `lane` itself, or this lane's index xor `lane`";
  let arguments = (ins Simt_Word:$value, I32:$lane, UnitAttr:$butterfly);
  let results = (outs Simt_Word:$result);
  let assemblyFormat = "$value (`xor` $butterfly^):(`from`)? $lane attr-dict `:` type($value)";
}

def Simt_BallotOp : Simt_Op<"ballot"> {
  let summary = "One bit for each lane whose predicate holds";
  let arguments = (ins I1:$predicate);
  let results = (outs I32:$result);
  let assemblyFormat = "$predicate attr-dict";
}

def Simt_ReduceOp : Simt_Op<"reduce", [AllTypesMatch<["value", "result"]>]> {
  let summary = "Combines each aligned group of `lanes` lanes, and gives all of them the result";
  let description = [{
    Floats may only be added. Their order is fixed: the farthest lanes are paired first.
  }];
  let arguments = (ins Simt_Combiner:$combiner, Simt_Word:$value, I32Attr:$lanes);
  let results = (outs Simt_Word:$result);
  let assemblyFormat = "$combiner $value `lanes` $lanes attr-dict `:` type($value)";
  let hasVerifier = 1;
}

def Simt_WarpBarrierOp : Simt_Op<"warp_barrier"> {
  let summary = "Orders the shared memory accesses of a warp";
}

// These three hold back optimisations of LLVM and ptxas that would make kernels slower.

def Simt_PinLoadsOp : Simt_Op<"pin_loads"> {
  let summary = "True. No earlier load is moved into a branch on it. It is for whole warps.";
  let description = [{
    Near branches, each load would move down to its use, which leaves only one in flight.
  }];
  let results = (outs I1:$result);
}

def Simt_RefreshOp : Simt_Op<"refresh"> {
  let summary = "The same value. Nothing that is computed from it is hoisted out of a loop.";
  let arguments = (ins I32:$value);
  let results = (outs I32:$result);
  let assemblyFormat = "$value attr-dict";
}

def Simt_HiddenZeroOp : Simt_Op<"hidden_zero", [Pure]> {
  let summary = "A bit of the value that we know to be clear, and the optimiser does not";
  let arguments = (ins I32:$value, I32Attr:$bit);
  let results = (outs I32:$result);
  let assemblyFormat = "`bit` $bit `of` $value attr-dict";
}

def Simt_PathOp : Simt_Op<"path"> {
  let summary = "Names a way through an algorithm. It costs nothing unless a program marks paths.";
  let arguments = (ins StrAttr:$name, Optional<I1>:$condition);
  let assemblyFormat = "$name (`if` $condition^)? attr-dict";
}

def Simt_ClusterArriveOp : Simt_Op<"cluster_arrive"> {
  let summary = "The first half of a cluster barrier, which publishes no writes";
}

def Simt_ClusterWaitOp : Simt_Op<"cluster_wait"> {
  let summary = "Waits until every thread of the cluster has arrived";
}

def Simt_AwaitPredecessorOp : Simt_Op<"await_predecessor"> {
  let summary = "Waits for the stream's previous kernel, and may `release` the next one's launch";
  let arguments = (ins UnitAttr:$release);
  let assemblyFormat = "(`release` $release^)? attr-dict";
}

def Simt_SharedOp : Simt_Op<"shared", [Pure]> {
  let summary = "The array at a byte offset in the block's shared memory";
  let arguments = (ins I32:$offset);
  let results = (outs Simt_Array:$result);
  let assemblyFormat = "$offset attr-dict `:` type($result)";
  let hasVerifier = 1;
}

def Simt_OpenMailboxOp : Simt_Op<"open_mailbox"> {
  let summary = "Readies a shared word to count what other blocks send, after a cluster barrier";
  let arguments = (ins Simt_Mailbox:$mailbox);
  let assemblyFormat = "$mailbox attr-dict `:` type($mailbox)";
}

def Simt_SendOp : Simt_Op<"send", [TypesMatchWith<"value is the array's element", "array", "value",
    "::llvm::cast<::mlir::MemRefType>($_self).getElementType()">]> {
  let summary = "Writes to a shared array of any block of the cluster, and tells its mailbox";
  let arguments = (ins Simt_Word:$value, Simt_Array:$array, I32:$position, I32:$block,
                       Simt_Mailbox:$mailbox);
  let assemblyFormat = [{
    $value `,` $array `[` $position `]` `in` $block `via` $mailbox attr-dict `:` type($array) `,`
    type($mailbox)
  }];
  let hasVerifier = 1;
}

def Simt_ReceiveOp : Simt_Op<"receive"> {
  let summary = "Waits, in one thread, until this many bytes have come; the mailbox then starts over";
  let arguments = (ins Simt_Mailbox:$mailbox, I32:$bytes);
  let assemblyFormat = "$bytes `via` $mailbox attr-dict `:` type($mailbox)";
}

def Simt_AtomicOp : Simt_Op<"atomic"> {
  let summary = "Updates an entry of a shared array, without ordering, and gives its old value";
  let arguments = (ins Simt_Update:$update, I32:$value, MemRefRankOf<[I32], [2]>:$array,
                       I32:$position);
  let results = (outs I32:$result);
  let assemblyFormat = "$update $value `,` $array `[` $position `]` attr-dict `:` type($array)";
}

def Simt_RaiseOp : Simt_Op<"raise"> {
  let summary = "An atomic maximum of unsigned numbers in global memory, without ordering";
  let arguments = (ins I32:$value, MemRefRankOf<[I32], [2]>:$buffer, Index:$row, I32:$column);
  let assemblyFormat = "$value `,` $buffer `[` $row `,` $column `]` attr-dict `:` type($buffer)";
}

def Simt_PhiloxOp
    : Simt_Op<"philox", !listconcat([Pure, SameOperandsAndResultType], ElementwiseMappable.traits)> {
  let summary = "Philox4x32-10: four random words, from four of counter and two of key";
  let arguments = (ins Simt_Words:$c0, Simt_Words:$c1, Simt_Words:$c2, Simt_Words:$c3,
                       Simt_Words:$k0, Simt_Words:$k1);
  let results = (outs Simt_Words:$r0, Simt_Words:$r1, Simt_Words:$r2, Simt_Words:$r3);
  let assemblyFormat = "operands attr-dict `:` type($r0)";
}

def Simt_ReciprocalOp : Simt_Op<"reciprocal", [Pure]> {
  let summary = "1 / value within 1 ulp, in one instruction; subnormals count as zero";
  let arguments = (ins F32:$value);
  let results = (outs F32:$result);
  let assemblyFormat = "$value attr-dict";
}

def Simt_AtLeastOp : Simt_Op<"at_least", [Pure, SameTypeOperands]> {
  let summary = "Compares two pairs: a half of the result is all ones if left >= right, else zero";
  let arguments = (ins VectorOfLengthAndType<[2], [F16, BF16]>:$left,
                       VectorOfLengthAndType<[2], [F16, BF16]>:$right);
  let results = (outs I32:$result);
  let assemblyFormat = "$left `,` $right attr-dict `:` type($left)";
}

def Simt_CanonicalOp : Simt_Op<"canonical", [Pure, SameOperandsAndResultType]> {
  let summary = "Turns -0 into +0, and every NaN into the positive one with all bits set";
  let arguments = (ins AnyTypeOf<[F32, VectorOfLengthAndType<[2], [F16, BF16]>]>:$value);
  let results = (outs AnyType:$result);
  let assemblyFormat = "$value attr-dict `:` type($value)";
}
