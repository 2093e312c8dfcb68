// The ops that users write. Each is described here and nowhere else: its verifier, its result
// types, its flags in sampc, its functions in C++ and Python and its lines in the docs' tables all
// come from its definition. SampBase.td has the words, and docs/ops.md says what the ops compute.
//
// The order of arguments is that of the fields of C++ structs, so a new one goes last of its kind.

include "dialect/Samp/SampBase.td"

def Logits : In<Floats, Matrix<T, V>>;
def NonEmptyLogits : In<Floats, Matrix<T, V, least = 1>>;

// Numbers get the types that engines' tensors have, so that both forms of a call share kernels.
// A u32 seed is refused: as an i32 it would be sign-extended, and draw another number's tokens.
class Counter<Axis rows> : In<Ids, Vector<rows>, NumberAs<i64>, unsigned = i64>;
class FloatParameter<Axis rows> : OptionalIn<Floats, Vector<rows>, NumberAs<f32>>;
class TopKParameter<Axis rows> : OptionalIn<Ids, Vector<rows>, NumberClamped>;
def Bitmask : OptionalIn<Only<i32>, Matrix<T, Words<V>>, unsigned = i32>;
def Joint : Flag<false, "If true, top_p measures the mass before min_p and top_k">;

//===------------------------------------------------------------------------------------------===//
// Selection and counting
//===------------------------------------------------------------------------------------------===//

let section = "selection" in {

def Samp_TopkOp : Samp_Op<"topk", [AttrSizedOperandSegments]> {
  let summary = "The first k entries of each row";
  let description = [{
    NaN is above +inf, ties go to the lower index, and values keep their exact bits. Only the columns
    from `starts` on count, `lengths` of them. Results that a row lacks are value -inf and index -1.
  }];
  let arguments = (ins
    In<Floats, Matrix<T, OpenVocabulary>>:$x,
    OptionalIn<Ids, Vector<T>>:$lengths,
    OptionalIn<Ids, Vector<T>>:$starts,
    Count<"How many entries to keep of each row", MaxK, atMost = "V", unless = "lengths">:$k,
    Flag<true, "If false, keep the smallest entries">:$largest,
    Flag<true, "If false, the entries may come in any repeatable order">:$sorted,
    Flag<false, "If true, NaN comes after every number, as it does among the smallest">:$nan_last);
  let results = (outs
    Out<Like<"x">, Matrix<T, Size<"k">>>:$values,
    IndexOut<i64, Matrix<T, Size<"k">>>:$indices);
  let tupleName = "TopK";
  let trailingInputs = 1;
  let trailingAttributes = 1;
  let assemblyFormat = [{
    $x (`lengths` `=` $lengths^)? (`starts` `=` $starts^)? `k` `=` $k
    oilist(`largest` `=` $largest | `sorted` `=` $sorted | `nan_last` `=` $nan_last)
    attr-dict `:` functional-type(operands, results)
  }];
}

def Samp_ArgmaxOp : Samp_Op<"argmax"> {
  let summary = "The index of each row's largest entry";
  let description = "NaN is above +inf, and ties go to the lower index.";
  let arguments = (ins NonEmptyLogits:$x);
  let results = (outs IndexOut<i64, Vector<T>>:$indices);
}

def Samp_CountGeOp : Samp_Op<"count_ge"> {
  let summary = "How many entries of each row are at least y";
  let description = "A NaN on either side does not count.";
  let arguments = (ins Logits:$x, In<Like<"x">, Column<T>, NumberLikeFirst>:$y);
  let results = (outs IndexOut<i64, Vector<T>>:$counts);
}

} // section

//===------------------------------------------------------------------------------------------===//
// Speculative decoding
//===------------------------------------------------------------------------------------------===//

def LongestDraft : Count<"The longest draft of a request", MaxDraft, keywordOnly = true>;
class Path<Literal fill = Nothing> : IndexOut<i32, Matrix<B, Plus<Size<"max_draft">, 1>>, fill>;
def DraftRows : Matrix<T, Vocabulary<"W">, least = 1, within = "V">;
def Nodes : In<Ids, Matrix<B, Size<"N">, least = 1>>;

let section = "speculative" in {

def Samp_RejectGreedyOp : Samp_Op<"reject_greedy"> {
  let summary = "Verifies drafts against the target's greedy choices";
  let description = [{
    Gives each request's accepted tokens and the one after them, padded with -1. `offsets` is the
    running total of draft tokens per request, and `logits` stand for their `argmax`. A row whose
    `is_greedy` is false stays untouched.
  }];
  let arguments = (ins
    In<Ids, Vector<T>>:$draft,
    Either<In<Ids, Vector<T>>, "logits", NonEmptyLogits>:$target,
    In<Ids, Column<B>>:$bonus,
    In<Ids, Vector<B>>:$offsets,
    OptionalIn<Only<i1>, Vector<B>>:$is_greedy,
    LongestDraft:$max_draft);
  let results = (outs Path<Fill<-1>>:$tokens);
  let pythonPositional = ["draft", "target", "bonus", "offsets", "is_greedy"];
  let cppInputs = "RejectGreedyInputs";
  let assemblyFormat = [{
    $draft `,` $target `,` $bonus `,` $offsets (`is_greedy` `=` $is_greedy^)?
    `max_draft` `=` $max_draft attr-dict `:` functional-type(operands, results)
  }];
}

def Samp_RejectTreeGreedyOp : Samp_Op<"reject_tree_greedy"> {
  let summary = "Walks a tree of drafts along the target's greedy choices";
  let description = "It goes from node 0 along the drafts that equal their parent's target.";
  let arguments = (ins
    Nodes:$draft, Nodes:$target, Nodes:$first_child, Nodes:$next_sibling, LongestDraft:$max_draft);
  let results = (outs Path<>:$tokens, Path<>:$nodes);
  let tupleName = "TreePath";
  let cppInputs = "RejectTreeGreedyInputs";
  let assemblyFormat = [{
    operands `max_draft` `=` $max_draft attr-dict `:` functional-type(operands, results)
  }];
}

def Samp_RejectRandomOp : Samp_Op<"reject_random", [AttrSizedOperandSegments]> {
  let summary = "Verifies drafts so that the tokens are distributed as sample's";
  let description = [{
    The layout is `reject_greedy`'s. The seed, position and filters have a value per request.
  }];
  let arguments = (ins
    In<Ids, Vector<T>>:$draft,
    NonEmptyLogits:$logits,
    In<Ids, Column<B>>:$bonus,
    In<Ids, Vector<B>>:$offsets,
    Counter<B>:$seed,
    Counter<B>:$position,
    OptionalIn<Floats, DraftRows>:$draft_probs,
    FloatParameter<B>:$temperature,
    TopKParameter<B>:$top_k,
    FloatParameter<B>:$top_p,
    FloatParameter<B>:$min_p,
    Bitmask:$bitmask,
    OptionalIn<Floats, DraftRows, excludes = "draft_probs">:$draft_logits,
    LongestDraft:$max_draft,
    Joint:$joint);
  let results = (outs Path<>:$tokens, Out<Only<i1>, Vector<B>>:$valid);
  let tupleName = "Tokens";
  let trailingInputs = 2;
  let cppInputs = "RejectRandomInputs";
  let cppOptions = "SampleOptions";
  let assemblyFormat = [{
    $draft `,` $logits `,` $bonus `,` $offsets `,` $seed `,` $position
    (`draft_probs` `=` $draft_probs^)? (`temperature` `=` $temperature^)? (`top_k` `=` $top_k^)?
    (`top_p` `=` $top_p^)? (`min_p` `=` $min_p^)? (`bitmask` `=` $bitmask^)?
    (`draft_logits` `=` $draft_logits^)? `max_draft` `=` $max_draft (`joint` `=` $joint^)?
    attr-dict `:` functional-type(operands, results)
  }];
}

def Samp_ExpandOp : Samp_Op<"expand"> {
  let summary = "Repeats each request's value over its tokens";
  let description = "`num_tokens` or the output buffer gives the number of tokens.";
  let arguments = (ins
    In<Numbers, Vector<B>>:$x,
    In<Ids, Vector<B>>:$offsets,
    OptionalValue<"A value to replace", like = "x", group = "replace">:$replace_from,
    OptionalValue<"What replaces it", like = "x", group = "replace">:$replace_to);
  let results = (outs Out<Like<"x">, Vector<T>, Fill<0>>:$y);
  let rowCount = RowCount<"num_tokens", T, "The length of y">;
  let cppOptions = "Replacement";
}

} // section

//===------------------------------------------------------------------------------------------===//
// Log-probabilities
//===------------------------------------------------------------------------------------------===//

class Logprobs<string k> {
  dag results = (outs
    IndexOut<i64, Matrix<T, Plus<Size<k>, 1>>>:$ids,
    Out<Only<f32>, Matrix<T, Plus<Size<k>, 1>>>:$logprobs,
    IndexOut<i64, Vector<T>>:$ranks);
}

let section = "logprobs" in {

def Samp_LogSumExpOp : Samp_Op<"logsumexp"> {
  let summary = "log(sum(exp(x))) of each row";
  let arguments = (ins Logits:$x);
  let results = (outs Out<Only<f32>, Vector<T>>:$y);
}

def Samp_LogSoftmaxOp : Samp_Op<"log_softmax"> {
  let summary = "x - logsumexp(x)";
  let description = "Inside a program, selection and counting on the result compare x itself.";
  let arguments = (ins Logits:$x);
  let results = (outs Out<Only<f32>, Matrix<T, V>>:$y);
}

def Samp_EntropyOp : Samp_Op<"entropy"> {
  let summary = "The entropy of each row's softmax, in nats";
  let description = "It is never negative, and NaN where `log_softmax` is.";
  let arguments = (ins Logits:$x);
  let results = (outs Out<Only<f32>, Vector<T>>:$y);
}

def Samp_GatherOp : Samp_Op<"gather"> {
  let summary = "The entries of each row at the given ids";
  let description = "An id outside the row gives NaN, or -1 for integers and false for bools.";
  let arguments = (ins In<AnyElements, Matrix<T, V>>:$x,
                       In<Ids, VectorOrMatrix<T, Size<"n">>>:$ids);
  let results = (outs Out<Like<"x">, VectorOrMatrix<T, Size<"n">>>:$y);
}

def Samp_GatherLogprobsOp : Samp_Op<"gather_logprobs"> {
  let summary = "A token's log-probability and rank, beside the top k of its row";
  let description = "The given token is in column 0, and its rank counts from 1.";
  let arguments = (ins
    Logits:$logits,
    In<Ids, Vector<T>>:$tokens,
    Count<"How many top tokens follow the given one", MaxK, atMost = "V">:$k,
    Flag<true, "If false, the input already holds log-probabilities">:$normalize);
  let results = Logprobs<"k">.results;
  let tupleName = "Logprobs";
  let assemblyFormat = [{
    $logits `,` $tokens `k` `=` $k (`normalize` `=` $normalize^)?
    attr-dict `:` functional-type(operands, results)
  }];
}

} // section

//===------------------------------------------------------------------------------------------===//
// Sampling
//===------------------------------------------------------------------------------------------===//

let section = "sampling" in {

def Samp_SampleOp : Samp_Op<"sample", [AttrSizedOperandSegments]> {
  let summary = "Draws a token from each row, after its mask, temperature and filters";
  let description = [{
    The token is a function of the row, its seed and its position only. A temperature of 0 is
    greedy.
  }];
  let arguments = (ins
    NonEmptyLogits:$logits,
    Counter<T>:$seed,
    Counter<T>:$position,
    FloatParameter<T>:$temperature,
    TopKParameter<T>:$top_k,
    FloatParameter<T>:$top_p,
    FloatParameter<T>:$min_p,
    Bitmask:$bitmask,
    Joint:$joint,
    OptionalCount<"Adds ids, logprobs and ranks: gather_logprobs with this k", MaxK,
                  atMost = "V">:$logprobs);
  let results = (outs
    IndexOut<i64, Vector<T>>:$tokens,
    Out<Only<i1>, Vector<T>>:$valid,
    OutsWith<"logprobs", "TokensWithLogprobs", Logprobs<"logprobs">.results>:$gathered);
  let tupleName = "Tokens";
  let cppInputs = "SampleInputs";
  let assemblyFormat = [{
    $logits `,` $seed `,` $position (`temperature` `=` $temperature^)? (`top_k` `=` $top_k^)?
    (`top_p` `=` $top_p^)? (`min_p` `=` $min_p^)? (`bitmask` `=` $bitmask^)?
    oilist(`joint` `=` $joint | `logprobs` `=` $logprobs)
    attr-dict `:` functional-type(operands, results)
  }];
}

def Samp_TruncateOp : Samp_Op<"truncate", [AttrSizedOperandSegments]> {
  let summary = "x, with -inf for every token that sample would drop at temperature 1";
  let description = "A row that is invalid for `sample`, or that holds +inf, passes unchanged.";
  let arguments = (ins
    NonEmptyLogits:$x,
    TopKParameter<T>:$top_k,
    FloatParameter<T>:$top_p,
    FloatParameter<T>:$min_p,
    Joint:$joint);
  let results = (outs Out<Like<"x">, Matrix<T, V>>:$y);
  let assemblyFormat = [{
    $x (`top_k` `=` $top_k^)? (`top_p` `=` $top_p^)? (`min_p` `=` $min_p^)? (`joint` `=` $joint^)?
    attr-dict `:` functional-type(operands, results)
  }];
}

def Samp_UniformOp : Samp_Op<"uniform"> {
  let summary = "A random number between 0 and 1 for each row, or for each of its columns";
  let description = [{
    It is never 0 or 1, and is a function of the seed, the position and the column only. It is
    independent of what `sample` draws with them.
  }];
  let arguments = (ins
    Counter<T>:$seed,
    Counter<T>:$position,
    OptionalCount<"The columns of the result, which is a vector without them", MaxColumns>:$cols);
  let results = (outs Out<Only<f32>, VectorOrMatrix<T, Size<"cols">>>:$y);
  let cppInputs = "UniformInputs";
  let assemblyFormat = [{
    $seed `,` $position (`cols` `=` $cols^)? attr-dict `:` functional-type(operands, results)
  }];
}

} // section

//===------------------------------------------------------------------------------------------===//
// Tables and edits
//===------------------------------------------------------------------------------------------===//

def Cols : Count<"The columns of the result", MaxColumns>;

let section = "edits" in {

def Samp_TakeRowsOp : Samp_Op<"take_rows"> {
  let summary = "The row of a table that each slot names";
  let description = "A slot outside the table, such as -1, gives zeros and reads nothing.";
  let arguments = (ins
    In<AnyElements, VectorOrMatrix<R, OpenSize<"n">>>:$table,
    In<Ids, Vector<T>>:$slot);
  let results = (outs Out<Like<"table">, VectorOrMatrix<T, OpenSize<"n">>>:$y);
}

def Samp_AddAtOp : Samp_Op<"add_at"> {
  let summary = "x, with each value added at the column that its id names";
  let description = "Repeated ids add up in the order of the list. Ids outside the row are skipped.";
  let arguments = (ins
    Logits:$x,
    In<Ids, Matrix<T, Size<"n">, most = MaxEdits.value>>:$ids,
    In<Floats, Matrix<T, Size<"n">>>:$values,
    OptionalIn<Ids, Vector<T>>:$lengths);
  let results = (outs Out<Like<"x">, Matrix<T, V>>:$y);
  let assemblyFormat = [{
    $x `,` $ids `,` $values (`lengths` `=` $lengths^)? attr-dict `:` functional-type(operands, results)
  }];
}

def Samp_OccurrencesOp : Samp_Op<"occurrences", [AttrSizedOperandSegments]> {
  let summary = "How often each column is among a row's ids";
  let description = [{
    Only the ids from `starts` on count, `lengths` of them. Ids outside the row are skipped.
  }];
  let arguments = (ins
    In<Ids, Matrix<T, RunTimeSize<"n">, most = MaxHistory.value>>:$ids,
    OptionalIn<Ids, Vector<T>>:$starts,
    OptionalIn<Ids, Vector<T>>:$lengths,
    Cols:$cols);
  let results = (outs Out<Only<i32>, Matrix<T, Size<"cols">>>:$counts);
  let assemblyFormat = [{
    $ids (`starts` `=` $starts^)? (`lengths` `=` $lengths^)? `cols` `=` $cols
    attr-dict `:` functional-type(operands, results)
  }];
}

def Samp_UnpackBitsOp : Samp_Op<"unpack_bits"> {
  let summary = "The bits of a mask, the lowest of each word first";
  let arguments = (ins
    In<Only<i32>, Matrix<T, Words<Size<"cols">>>, unsigned = i32>:$words,
    Cols:$cols);
  let results = (outs Out<Only<i1>, Matrix<T, Size<"cols">>>:$bits);
  let assemblyFormat = "$words `cols` `=` $cols attr-dict `:` functional-type(operands, results)";
}

} // section

//===------------------------------------------------------------------------------------------===//
// Building blocks
//===------------------------------------------------------------------------------------------===//

def Groups : Divisor<"How many equal groups of neighbouring columns a row has", "V">;
def KOfEachGroup : Matrix<T, Times<Size<"groups">, Size<"k">>>;

class Running {
  dag arguments = (ins In<Numbers, Matrix<T, V>>:$x);
  dag results = (outs Out<SumOf<"x">, Matrix<T, V>>:$y);
}

class RunningInGroups : Running {
  let arguments = (ins In<Numbers, Matrix<T, V>>:$x, Groups:$groups);
  string assemblyFormat = "$x `groups` `=` $groups attr-dict `:` functional-type(operands, results)";
}

let section = "blocks", callable = false in {

def Samp_SumOp : Samp_Op<"sum"> {
  let summary = "Each row's sum. Floats are added in f32; integers keep their type and wrap around";
  let arguments = (ins In<Numbers, Matrix<T, V>>:$x);
  let results = (outs Out<SumOf<"x">, Vector<T>>:$y);
}

def Samp_MaxOp : Samp_Op<"max"> {
  let summary = "Each row's largest float: NaN if there is one, and +0 for either zero";
  let arguments = (ins NonEmptyLogits:$x);
  let results = (outs Out<Like<"x">, Vector<T>>:$y);
}

def Samp_SoftmaxMeanOp : Samp_Op<"softmax_mean"> {
  let summary = "Each row's sum of `softmax(x) * values`, skipping the columns where `x` is -inf";
  let arguments = (ins Logits:$x, In<Floats, Matrix<T, V>>:$values);
  let results = (outs Out<Only<f32>, Vector<T>>:$y);
}

def Samp_SortOp : Samp_Op<"sort"> {
  let summary = "`topk` of all of a row's entries, for any number of columns";
  let arguments = (ins NonEmptyLogits:$x, Flag<true, "If false, the smallest come first">:$largest);
  let results = (outs Out<Like<"x">, Matrix<T, V>>:$values, IndexOut<i64, Matrix<T, V>>:$indices);
  let tupleName = "TopK";
  let assemblyFormat = [{
    $x (`largest` `=` $largest^)? attr-dict `:` functional-type(operands, results)
  }];
}

def Samp_CumsumOp : Samp_Op<"cumsum">, Running {
  let summary = "The `sum` of each entry and those before it";
}

def Samp_CumprodOp : Samp_Op<"cumprod">, Running {
  let summary = "The same for products";
}

def Samp_ScatterOp : Samp_Op<"scatter"> {
  let summary = "x, with each value in the column that its id names. The last of equal ids wins";
  let arguments = (ins
    In<AnyElements, Matrix<T, V>>:$x,
    In<Ids, Matrix<T, Size<"n">>>:$ids,
    In<Like<"x">, Matrix<T, Size<"n">>>:$values);
  let results = (outs Out<Like<"x">, Matrix<T, V>>:$y);
}

def Samp_MaxAtOp : Samp_Op<"max_at"> {
  let summary = "x, with each column raised to the largest of the values whose ids name it";
  let arguments = (ins
    In<OneOf<[f32, f16, bf16, i32]>, Matrix<T, V>>:$x,
    In<Ids, Matrix<T, Size<"n">>>:$ids,
    In<Like<"x">, Matrix<T, Size<"n">>>:$values);
  let results = (outs Out<Like<"x">, Matrix<T, V>>:$y);
}

def Samp_SplatOp : Samp_Op<"splat"> {
  let summary = "A scalar in every entry";
  let arguments = (ins ScalarIn<AnyElements>:$value);
  let results = (outs Out<Like<"value">, VectorOrMatrix<T, V>>:$y);
}

def Samp_PerRowOp : Samp_Op<"per_row"> {
  let summary = "Each row's value repeated along the row, or each of its G values over V/G columns";
  let arguments = (ins In<AnyElements, VectorOrMatrix<T, Size<"G">>>:$values);
  let results = (outs Out<Like<"values">, Grouped<T, V, "G">>:$y);
}

def Samp_PerColumnOp : Samp_Op<"per_column"> {
  let summary = "Each column's value, repeated in every row. The stride must be 1";
  let arguments = (ins In<AnyElements, PerColumn<OpenSize<"V">>>:$values);
  let results = (outs Out<Like<"values">, Matrix<T, OpenSize<"V">>>:$y);
}

def Samp_ColumnIndexOp : Samp_Op<"column_index"> {
  let summary = "The number of each entry's column";
  let results = (outs IndexOut<i64, Matrix<T, V>>:$y);
  let assemblyFormat = "attr-dict `:` type($y)";
}

def Samp_ConcatOp : Samp_Op<"concat"> {
  let summary = "Its operands' columns, side by side";
  let arguments = (ins Joined<AnyElements, Matrix<T, V>>:$parts);
  let results = (outs Out<Like<"parts">, Matrix<T, V>>:$y);
}

def Samp_SliceOp : Samp_Op<"slice"> {
  let summary = "`cols` neighbouring columns, from `start` on";
  let arguments = (ins
    In<AnyElements, Matrix<T, V>>:$x,
    Count<"The first column", MaxColumns, atMost = "V">:$start,
    PartCount<"The columns of the result", MaxColumns, "V", after = "start">:$cols);
  let results = (outs Out<Like<"x">, Matrix<T, Size<"cols">>>:$y);
  let assemblyFormat = [{
    $x `start` `=` $start `cols` `=` $cols attr-dict `:` functional-type(operands, results)
  }];
}

def Samp_GroupSumOp : Samp_Op<"group_sum"> {
  let summary = "`sum` of each of a row's equal groups of columns";
  let arguments = (ins In<Numbers, Matrix<T, V>>:$x, Groups:$groups);
  let results = (outs Out<SumOf<"x">, Matrix<T, Size<"groups">>>:$y);
  let assemblyFormat = "$x `groups` `=` $groups attr-dict `:` functional-type(operands, results)";
}

def Samp_GroupCumsumOp : Samp_Op<"group_cumsum">, RunningInGroups {
  let summary = "`cumsum` within each of a row's equal groups";
}

def Samp_GroupCumprodOp : Samp_Op<"group_cumprod">, RunningInGroups {
  let summary = "`cumprod` within each of a row's equal groups";
}

def Samp_GroupTopkOp : Samp_Op<"group_topk"> {
  let summary = "`topk` of each of a row's equal groups, side by side. Indices count within the group";
  let arguments = (ins
    Logits:$x,
    Groups:$groups,
    PartCount<"How many entries to keep of each group", MaxK, "V", inEachOf = "groups">:$k,
    Flag<true, "If false, keep the smallest entries">:$largest);
  let results = (outs Out<Like<"x">, KOfEachGroup>:$values, IndexOut<i64, KOfEachGroup>:$indices);
  let tupleName = "TopK";
  let assemblyFormat = [{
    $x `groups` `=` $groups `k` `=` $k (`largest` `=` $largest^)?
    attr-dict `:` functional-type(operands, results)
  }];
}

} // section
