// The ops that users write. docs/ops.md is their reference.

include "mlir/IR/OpBase.td"
include "mlir/IR/BuiltinAttributeInterfaces.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def Samp_Dialect : Dialect {
  let name = "samp";
  let cppNamespace = "::samp::ir";
  let summary = "Picking tokens from rows of logits";
  let description = [{
    A program is a `func.func` over tensors of shape `[rows]` or `[rows, columns]`. The rows may be
    dynamic; the columns are static. Elementwise `arith` and `math` ops mix freely with these.

    `{samp.name = "x"}` names an argument or a result. `samp.version = 1` on the module states the
    version of the format; text without it is version 1.

    Every selection uses one order: larger value first, NaN above +inf, all NaNs equal, -0 equal
    to +0, and equal values by lower index.
  }];
  let hasOperationAttrVerify = 1;
  let hasRegionArgAttrVerify = 1;
  let hasRegionResultAttrVerify = 1;
}

def Samp_Float : AnyTypeOf<[F32, F16, BF16], "f32, f16 or bf16">;
def Samp_Id : AnyTypeOf<[I32, I64], "i32 or i64">;
def Samp_Number : AnyTypeOf<[F32, F16, BF16, I32, I64], "f32, f16, bf16, i32 or i64">;
def Samp_Element : AnyTypeOf<[F32, F16, BF16, I32, I64, I1], "f32, f16, bf16, i32, i64 or i1">;

class Samp_Vector<Type element> : TensorRankOf<[element], [1]>;
class Samp_Matrix<Type element> : TensorRankOf<[element], [2]>;
class Samp_Rows<Type element> : TensorRankOf<[element], [1, 2]>;

class Samp_Op<string mnemonic, list<Trait> traits = []>
    : Op<Samp_Dialect, mnemonic, !listconcat([Pure], traits)> {
  let assemblyFormat = "operands attr-dict `:` functional-type(operands, results)";
  let hasVerifier = 1;
}

//===------------------------------------------------------------------------------------------===//
// Selection and counting
//===------------------------------------------------------------------------------------------===//

def Samp_TopkOp : Samp_Op<"topk"> {
  let summary = "The first k entries of each row";
  let description = [{
    Values keep their exact bits, and ties go to the lower index. `largest = false` reverses the
    order of values only. `sorted = false` allows any repeatable order. With `lengths`, a row ends
    at its length, and the results that it lacks are index -1 and value -inf.

    ```mlir
    %values, %indices = samp.topk %x k = 8
        : (tensor<?x128256xbf16>) -> (tensor<?x8xbf16>, tensor<?x8xi64>)
    ```
  }];
  let arguments = (ins Samp_Matrix<Samp_Float>:$x, Optional<Samp_Vector<Samp_Id>>:$lengths,
                       I64Attr:$k,
                       DefaultValuedAttr<BoolAttr, "true">:$largest,
                       DefaultValuedAttr<BoolAttr, "true">:$sorted);
  let results = (outs Samp_Matrix<Samp_Float>:$values, Samp_Matrix<Samp_Id>:$indices);
  let assemblyFormat = [{
    $x (`lengths` `=` $lengths^)? `k` `=` $k oilist(`largest` `=` $largest | `sorted` `=` $sorted)
    attr-dict `:` functional-type(operands, results)
  }];
}

def Samp_ArgmaxOp : Samp_Op<"argmax"> {
  let summary = "The index of each row's first entry; ties go to the lower index";
  let arguments = (ins Samp_Matrix<Samp_Float>:$x);
  let results = (outs Samp_Vector<Samp_Id>:$indices);
}

def Samp_CountGeOp : Samp_Op<"count_ge"> {
  let summary = "How many entries of each row are at least y; a NaN on either side does not count";
  let arguments = (ins Samp_Matrix<Samp_Float>:$x, Samp_Rows<Samp_Float>:$y);
  let results = (outs Samp_Vector<Samp_Id>:$counts);
}

//===------------------------------------------------------------------------------------------===//
// Speculative decoding
//===------------------------------------------------------------------------------------------===//

def Samp_RejectGreedyOp : Samp_Op<"reject_greedy"> {
  let summary = "Verifies each request's draft against the target's greedy choices";
  let description = [{
    `target` is either ids, `[T]`, or logits, `[T, V]`, which stand for their `argmax`.

    ```mlir
    %tokens = samp.reject_greedy %draft, %target, %bonus, %offsets max_draft = 2
        : (tensor<?xi32>, tensor<?xi32>, tensor<?xi32>, tensor<?xi32>) -> tensor<?x3xi32>
    ```
  }];
  let arguments = (ins Samp_Vector<Samp_Id>:$draft,
                       AnyTypeOf<[Samp_Vector<Samp_Id>, Samp_Matrix<Samp_Float>]>:$target,
                       Samp_Rows<Samp_Id>:$bonus, Samp_Vector<Samp_Id>:$offsets,
                       Optional<Samp_Vector<I1>>:$is_greedy, I64Attr:$max_draft);
  let results = (outs Samp_Matrix<Samp_Id>:$tokens);
  let assemblyFormat = [{
    $draft `,` $target `,` $bonus `,` $offsets (`is_greedy` `=` $is_greedy^)?
    `max_draft` `=` $max_draft attr-dict `:` functional-type(operands, results)
  }];
}

def Samp_RejectTreeGreedyOp : Samp_Op<"reject_tree_greedy"> {
  let summary = "Walks each request's tree of drafts along the target's greedy choices";
  let description = [{
    ```mlir
    %tokens, %nodes = samp.reject_tree_greedy %draft, %target, %first_child, %next_sibling
        max_draft = 4
        : (tensor<?x16xi32>, tensor<?x16xi32>, tensor<?x16xi32>, tensor<?x16xi32>)
        -> (tensor<?x5xi32>, tensor<?x5xi32>)
    ```
  }];
  let arguments = (ins Samp_Matrix<Samp_Id>:$draft, Samp_Matrix<Samp_Id>:$target,
                       Samp_Matrix<Samp_Id>:$first_child, Samp_Matrix<Samp_Id>:$next_sibling,
                       I64Attr:$max_draft);
  let results = (outs Samp_Matrix<Samp_Id>:$tokens, Samp_Matrix<Samp_Id>:$nodes);
  let assemblyFormat = [{
    operands `max_draft` `=` $max_draft attr-dict `:` functional-type(operands, results)
  }];
}

def Samp_RejectRandomOp : Samp_Op<"reject_random", [AttrSizedOperandSegments]> {
  let summary = "Verifies each request's draft so that the tokens are distributed as `sample`'s";
  let description = [{
    ```mlir
    %tokens, %valid = samp.reject_random %draft, %logits, %bonus, %offsets, %seed, %position
        temperature = %temperature max_draft = 4
        : (tensor<?xi32>, tensor<?x128256xf32>, tensor<?xi32>, tensor<?xi32>, tensor<?xi64>,
           tensor<?xi64>, tensor<?xf32>) -> (tensor<?x5xi32>, tensor<?xi1>)
    ```
  }];
  let arguments = (ins Samp_Vector<Samp_Id>:$draft, Samp_Matrix<Samp_Float>:$logits,
                       Samp_Rows<Samp_Id>:$bonus, Samp_Vector<Samp_Id>:$offsets,
                       Samp_Vector<Samp_Id>:$seed, Samp_Vector<Samp_Id>:$position,
                       Optional<Samp_Matrix<Samp_Float>>:$draft_probs,
                       Optional<Samp_Vector<Samp_Float>>:$temperature,
                       Optional<Samp_Vector<Samp_Id>>:$top_k,
                       Optional<Samp_Vector<Samp_Float>>:$top_p,
                       Optional<Samp_Vector<Samp_Float>>:$min_p,
                       I64Attr:$max_draft, DefaultValuedAttr<BoolAttr, "false">:$joint);
  let results = (outs Samp_Matrix<Samp_Id>:$tokens, Samp_Vector<I1>:$valid);
  let assemblyFormat = [{
    $draft `,` $logits `,` $bonus `,` $offsets `,` $seed `,` $position
    (`draft_probs` `=` $draft_probs^)? (`temperature` `=` $temperature^)? (`top_k` `=` $top_k^)?
    (`top_p` `=` $top_p^)? (`min_p` `=` $min_p^)? `max_draft` `=` $max_draft (`joint` `=` $joint^)?
    attr-dict `:` functional-type(operands, results)
  }];
}

def Samp_ExpandOp : Samp_Op<"expand"> {
  let summary = "Repeats each request's value over its tokens";
  let description = [{
    The result's length is the number of tokens. If it is dynamic, the output buffer gives it.

    ```mlir
    %y = samp.expand %x, %offsets {replace_from = 0.0 : f32, replace_to = 1.0 : f32}
        : (tensor<?xf32>, tensor<?xi32>) -> tensor<?xf32>
    ```
  }];
  let arguments = (ins Samp_Vector<Samp_Number>:$x, Samp_Vector<Samp_Id>:$offsets,
                       OptionalAttr<TypedAttrInterface>:$replace_from,
                       OptionalAttr<TypedAttrInterface>:$replace_to);
  let results = (outs Samp_Vector<Samp_Number>:$y);
}

//===------------------------------------------------------------------------------------------===//
// Log-probabilities
//===------------------------------------------------------------------------------------------===//

def Samp_LogSumExpOp : Samp_Op<"logsumexp"> {
  let summary = "log(sum(exp(x))) of each row";
  let arguments = (ins Samp_Matrix<Samp_Float>:$x);
  let results = (outs Samp_Vector<F32>:$y);
}

def Samp_LogSoftmaxOp : Samp_Op<"log_softmax"> {
  let summary = "x - logsumexp(x); selection and counting on the result compare x itself";
  let arguments = (ins Samp_Matrix<Samp_Float>:$x);
  let results = (outs Samp_Matrix<F32>:$y);
}

def Samp_GatherOp : Samp_Op<"gather"> {
  let summary = "The entries of each row at the given ids; NaN for an id outside the row";
  let arguments = (ins Samp_Matrix<Samp_Float>:$x, Samp_Rows<Samp_Id>:$ids);
  let results = (outs Samp_Rows<Samp_Float>:$y);
}

def Samp_GatherLogprobsOp : Samp_Op<"gather_logprobs"> {
  let summary = "A token's log-probability and rank, beside the top k of its row";
  let description = [{
    ```mlir
    %ids, %logprobs, %ranks = samp.gather_logprobs %logits, %tokens k = 20
        : (tensor<?x151936xbf16>, tensor<?xi32>)
        -> (tensor<?x21xi64>, tensor<?x21xf32>, tensor<?xi64>)
    ```
  }];
  let arguments = (ins Samp_Matrix<Samp_Float>:$logits, Samp_Vector<Samp_Id>:$tokens, I64Attr:$k,
                       DefaultValuedAttr<BoolAttr, "true">:$normalize);
  let results = (outs Samp_Matrix<Samp_Id>:$ids, Samp_Matrix<F32>:$logprobs,
                      Samp_Vector<Samp_Id>:$ranks);
  let assemblyFormat = [{
    $logits `,` $tokens `k` `=` $k (`normalize` `=` $normalize^)?
    attr-dict `:` functional-type(operands, results)
  }];
}

//===------------------------------------------------------------------------------------------===//
// Sampling
//===------------------------------------------------------------------------------------------===//

def Samp_SampleOp : Samp_Op<"sample", [AttrSizedOperandSegments]> {
  let summary = "Draws a token from each row, after its mask, temperature and filters";
  let description = [{
    With `logprobs = k`, three more results are those of `gather_logprobs` for the drawn token.

    ```mlir
    %tokens, %valid = samp.sample %logits, %seed, %position temperature = %t top_p = %p
        : (tensor<?x151936xf32>, tensor<?xi64>, tensor<?xi64>, tensor<?xf32>, tensor<?xf32>)
        -> (tensor<?xi64>, tensor<?xi1>)
    ```
  }];
  let arguments = (ins Samp_Matrix<Samp_Float>:$logits, Samp_Vector<Samp_Id>:$seed,
                       Samp_Vector<Samp_Id>:$position,
                       Optional<Samp_Vector<Samp_Float>>:$temperature,
                       Optional<Samp_Vector<Samp_Id>>:$top_k,
                       Optional<Samp_Vector<Samp_Float>>:$top_p,
                       Optional<Samp_Vector<Samp_Float>>:$min_p,
                       Optional<Samp_Matrix<I32>>:$bitmask,
                       DefaultValuedAttr<BoolAttr, "false">:$joint,
                       OptionalAttr<I64Attr>:$logprobs);
  let results = (outs Samp_Vector<Samp_Id>:$tokens, Samp_Vector<I1>:$valid,
                      Variadic<Samp_Rows<Samp_Number>>:$gathered);
  let assemblyFormat = [{
    $logits `,` $seed `,` $position (`temperature` `=` $temperature^)? (`top_k` `=` $top_k^)?
    (`top_p` `=` $top_p^)? (`min_p` `=` $min_p^)? (`bitmask` `=` $bitmask^)?
    oilist(`joint` `=` $joint | `logprobs` `=` $logprobs)
    attr-dict `:` functional-type(operands, results)
  }];
}

//===------------------------------------------------------------------------------------------===//
// Building blocks
//===------------------------------------------------------------------------------------------===//

def Samp_SumOp : Samp_Op<"sum"> {
  let summary = "The sum of each row: f32 for floats, and the input's type for integers";
  let arguments = (ins Samp_Matrix<Samp_Number>:$x);
  let results = (outs Samp_Vector<Samp_Number>:$y);
}

def Samp_MaxOp : Samp_Op<"max"> {
  let summary = "The largest value of each row: NaN if it holds one, and +0 for either zero";
  let arguments = (ins Samp_Matrix<Samp_Float>:$x);
  let results = (outs Samp_Vector<Samp_Float>:$y);
}

def Samp_SoftmaxMeanOp : Samp_Op<"softmax_mean"> {
  let summary = "sum(softmax(x) * values) of each row, in one pass";
  let description = [{
    An entry whose x is -inf adds nothing, whatever its value. The entropy of a row is
    `logsumexp(x) - softmax_mean(x, x)`.
  }];
  let arguments = (ins Samp_Matrix<Samp_Float>:$x, Samp_Matrix<Samp_Float>:$values);
  let results = (outs Samp_Vector<F32>:$y);
}

def Samp_SplatOp : Samp_Op<"splat"> {
  let summary = "One scalar in every entry";
  let arguments = (ins Samp_Element:$value);
  let results = (outs Samp_Rows<Samp_Element>:$y);
}

def Samp_PerRowOp : Samp_Op<"per_row"> {
  let summary = "Repeats each row's value, [T] or [T, 1], over the columns";
  let arguments = (ins Samp_Rows<Samp_Element>:$values);
  let results = (outs Samp_Matrix<Samp_Element>:$y);
}

def Samp_PerColumnOp : Samp_Op<"per_column"> {
  let summary = "Repeats each column's value, [V], over the rows";
  let arguments = (ins Samp_Vector<Samp_Element>:$values);
  let results = (outs Samp_Matrix<Samp_Element>:$y);
}

def Samp_ColumnIndexOp : Samp_Op<"column_index"> {
  let summary = "Each entry's column";
  let results = (outs Samp_Matrix<Samp_Id>:$y);
  let assemblyFormat = "attr-dict `:` type($y)";
}

def Samp_ConcatOp : Samp_Op<"concat"> {
  let summary = "Joins the columns of its operands";
  let arguments = (ins Variadic<Samp_Matrix<Samp_Element>>:$parts);
  let results = (outs Samp_Matrix<Samp_Element>:$y);
}
