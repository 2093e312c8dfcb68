// The builder's tables and edits, and the ops that they are fused into.
#include "test/execution/support/Edits.h"

namespace samp::test {
namespace {

MaybeArray expectedOf(Value value) {
  return value != nullptr ? std::optional(value->expected) : std::nullopt;
}

void append(std::string &list, const std::string &item) {
  list += (list.empty() ? "" : ", ") + item;
}

std::string jointOf(const Parameters &parameters) {
  return parameters.joint ? " joint = true" : "";
}

TensorView shapeOf(const Array &array, Device device) {
  return {nullptr, array.dtype(), device, array.rank(), array.rows(), array.cols(), array.cols()};
}

} // namespace

std::vector<Value> Builder::emitNamed(const std::string &op, const Operands &operands,
                                      const std::string &clauses, std::vector<Array> expected,
                                      bool hasDynamicWidth) {
  std::vector<Value> present, results;
  std::string uses, types, names, resultTypes;
  for (const auto &[syntax, value] : operands) {
    if (value == nullptr)
      continue;
    present.push_back(value);
    uses += syntax + " " + value->name + " ";
    append(types, value->type());
  }
  for (Array &array : expected) {
    Node &node = define(std::move(array), present);
    node.hasDynamicWidth = hasDynamicWidth;
    append(names, node.name);
    append(resultTypes, node.type());
    results.push_back(&node);
  }
  body_ += "  " + names + " = samp." + op + uses + clauses + " : (" + types + ") -> (" +
           resultTypes + ")\n";
  return results;
}

void Builder::addCuts(Operands &operands, const Parameters &parameters) {
  operands.insert(operands.end(), {{"top_k =", inputIfAny(parameters.topK)},
                                   {"top_p =", inputIfAny(parameters.topP)},
                                   {"min_p =", inputIfAny(parameters.minP)}});
}

Value Builder::list(Array ids) {
  Node &node = define(std::move(ids), {});
  node.hasDynamicWidth = true;
  node.name = argument(node.expected, node.type());
  return &node;
}

Value Builder::flatList(Value ids, int64_t rows) {
  const Array &flat = ids->expected;
  const Array each = reference::tabulate(Array::matrix(flat.dtype(), rows, flat.rows()),
                                         [&](int64_t, int64_t col) { return flat.integer(col); });
  return emitNamed("per_column", {{"", ids}}, "", {each}, /*hasDynamicWidth=*/true)[0];
}

Value Builder::takeRows(Value table, Value slot) {
  return emitNamed("take_rows", {{"", table}, {",", slot}}, "",
                   {reference::takeRows(table->expected, slot->expected)},
                   table->hasDynamicWidth)[0];
}

Value Builder::addAt(Value x, Value ids, Value values, Value lengths) {
  return emitNamed(
      "add_at", {{"", x}, {",", ids}, {",", values}, {"lengths =", lengths}}, "",
      {reference::addAt(x->expected, ids->expected, values->expected, expectedOf(lengths))})[0];
}

Value Builder::occurrences(Value ids, int64_t cols, Value starts, Value lengths) {
  return emitNamed(
      "occurrences", {{"", ids}, {"starts =", starts}, {"lengths =", lengths}},
      "cols = " + std::to_string(cols),
      {reference::occurrences(ids->expected, cols, expectedOf(starts), expectedOf(lengths))})[0];
}

Value Builder::unpackBits(Value words, int64_t cols) {
  return emitNamed("unpack_bits", {{"", words}}, "cols = " + std::to_string(cols),
                   {reference::unpackBits(words->expected, cols)})[0];
}

std::vector<Value> Builder::gatherLogprobs(Value logits, Value tokens, int64_t k) {
  const Logprobs expected = reference::gatherLogprobs(logits->expected, tokens->expected, k);
  std::vector<Value> results =
      emitNamed("gather_logprobs", {{"", logits}, {",", tokens}}, "k = " + std::to_string(k),
                {expected.ids, expected.logprobs, expected.ranks});
  nodes_[nodes_.size() - 2].exact = false;
  return results;
}

Value Builder::truncate(const Runner &on, Value x, const Parameters &parameters) {
  Operands operands = {{"", x}};
  addCuts(operands, parameters);
  return emitNamed("truncate", operands, jointOf(parameters),
                   {checkTruncate(on, x->expected, parameters)})[0];
}

std::vector<Value> Builder::sample(const Runner &on, Value logits, const Parameters &parameters) {
  const Drawn drawn = checkSample(on, {logits->expected, parameters});
  Operands operands = {{"", logits},
                       {",", input(parameters.seed)},
                       {",", input(parameters.position)},
                       {"temperature =", inputIfAny(parameters.temperature)}};
  addCuts(operands, parameters);
  return emitNamed("sample", operands, jointOf(parameters), {drawn.tokens, drawn.valid});
}

std::vector<Value> Builder::rejectRandom(const Runner &on, Value draft, Value logits,
                                         Speculation in, int64_t maxDraft) {
  in.draft = draft->expected;
  in.logits = logits->expected;
  const Drawn drawn = checkRejectRandom(on, in, maxDraft);
  Operands operands = {{"", draft},
                       {",", logits},
                       {",", input(in.bonus)},
                       {",", input(in.offsets)},
                       {",", input(in.parameters.seed)},
                       {",", input(in.parameters.position)},
                       {"draft_probs =", inputIfAny(in.draftProbs)},
                       {"temperature =", inputIfAny(in.parameters.temperature)}};
  addCuts(operands, in.parameters);
  operands.insert(operands.end(), {{"bitmask =", inputIfAny(in.bitmask)},
                                   {"draft_logits =", inputIfAny(in.draftLogits)}});
  return emitNamed("reject_random", operands,
                   "max_draft = " + std::to_string(maxDraft) + jointOf(in.parameters),
                   {drawn.tokens, drawn.valid});
}

void Builder::checkFused(const Runner &on, const std::vector<Value> &results, int launches) const {
  check(on, results);
  const Program program = compile(results);
  SCOPED_TRACE(text(results) + unwrap(program.explain(on.device)));
  EXPECT_LE(launchesOf(program, on.device), launches);
  std::vector<TensorView> inputs, outputs;
  for (const Array &input : inputs_)
    inputs.push_back(shapeOf(input, on.device));
  for (const Value result : results)
    outputs.push_back(shapeOf(result->expected, on.device));
  EXPECT_EQ(unwrap(program.scratchBytes(inputs, outputs)), 0U);
}

} // namespace samp::test
