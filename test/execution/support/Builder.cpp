#include "test/execution/support/Builder.h"

#include "test/execution/support/Elementwise.h"

#include <algorithm>

namespace samp::test {
namespace {

std::string elementName(DType type) { return type == Bool ? "i1" : nameOf(type); }

std::string namesOf(const std::vector<Value> &values) {
  std::string text;
  for (const Value value : values)
    text += (text.empty() ? "" : ", ") + value->name;
  return text;
}

std::string typesOf(const std::vector<Value> &values) {
  std::string text;
  for (const Value value : values)
    text += (text.empty() ? "" : ", ") + value->type();
  return text;
}

std::string literal(const Array &scalar) {
  std::ostringstream text;
  if (isFloat(scalar.dtype()))
    text << "0x" << std::hex << scalar.bits(0);
  else
    text << scalar.integer(0);
  return text.str() + " : " + elementName(scalar.dtype());
}

Array filled(Array shape, double value) {
  return reference::tabulate(std::move(shape), [&](int64_t, int64_t) { return value; });
}

const char *castOp(DType from, DType to) {
  if (from == Bool)
    return isFloat(to) ? "arith.uitofp" : "arith.extui";
  if (isFloat(from) != isFloat(to))
    return isFloat(to) ? "arith.sitofp" : "arith.fptosi";
  if (isFloat(to))
    return to == F32 ? "arith.extf" : "arith.truncf";
  return to == I64 ? "arith.extsi" : "arith.trunci";
}

bool isLogSoftmax(Value x) { return x->logits != nullptr && !x->pickedLogits; }

/// What selection on `x` compares.
Value keysOf(Value x) { return isLogSoftmax(x) ? x->logits : x; }

} // namespace

std::string Node::type() const {
  return hasDynamicWidth ? "tensor<?x?x" + elementName(expected.dtype()) + ">"
                         : expected.tensorType();
}

Node &Builder::define(Array expected, const std::vector<Value> &operands) {
  return nodes_.emplace_back(Node{"%v" + std::to_string(nodes_.size()), std::move(expected),
                                  std::ranges::all_of(operands, &Node::exact)});
}

Node &Builder::emit(const std::string &op, const std::vector<Value> &operands, Array expected,
                    const std::string &clauses) {
  Node &node = define(std::move(expected), operands);
  body_ += "  " + node.name + " = " + op + " " + namesOf(operands) + clauses + " : (" +
           typesOf(operands) + ") -> " + node.expected.tensorType() + "\n";
  return node;
}

Node &Builder::emitElementwise(const std::string &prefix, const std::vector<Value> &operands,
                               Array expected, const std::string &types) {
  Node &node = define(std::move(expected), operands);
  body_ += "  " + node.name + " = " + prefix + " " + namesOf(operands) + " : " + types + "\n";
  return node;
}

std::string Builder::argument(Array array, const std::string &type) {
  const std::string name = "%arg" + std::to_string(inputs_.size());
  arguments_ += (inputs_.empty() ? "" : ", ") + name + ": " + type;
  inputs_.push_back(std::move(array));
  return name;
}

Value Builder::input(Array array) {
  Node &node = define(std::move(array), {});
  node.name = argument(node.expected, node.expected.tensorType());
  return &node;
}

Value Builder::splat(double value, Value like) {
  const DType type = like->expected.dtype();
  const Node &node = define(filled(like->expected, value), {});
  body_ += "  " + node.name + "_scalar = arith.constant " + literal(Array::reals(type, {value})) +
           "\n  " + node.name + " = samp.splat " + node.name + "_scalar : (" + elementName(type) +
           ") -> " + node.expected.tensorType() + "\n";
  return &node;
}

Value Builder::perRow(Value values, Value like) {
  const Array groups = reference::tabulate(like->expected.like(I32), [&](int64_t, int64_t col) {
    return col / (like->expected.cols() / values->expected.cols());
  });
  return &emit("samp.per_row", {values}, reference::gather(values->expected, groups));
}

Value Builder::perColumn(Array values, Value like) {
  const Node &node =
      define(reference::tabulate(like->expected.like(values.dtype()),
                                 [&](int64_t, int64_t col) { return values.real(col); }),
             {});
  const std::string type =
      "tensor<" + std::to_string(values.rows()) + "x" + elementName(values.dtype()) + ">";
  body_ += "  " + node.name + " = samp.per_column " + argument(std::move(values), type) + " : (" +
           type + ") -> " + node.expected.tensorType() + "\n";
  return &node;
}

Value Builder::columnIndex(DType type, Value like) {
  const Array columns =
      reference::tabulate(like->expected.like(type), [](int64_t, int64_t col) { return col; });
  return &emitElementwise("samp.column_index", {}, columns, columns.tensorType());
}

Value Builder::apply(const std::string &op, Value x) {
  Node &node = emitElementwise(op, {x}, reference::apply(op, x->expected), typesOf({x}));
  node.exact &= !reference::isApproximate(op);
  return &node;
}

Value Builder::apply(const std::string &op, Value a, Value b) {
  Node &node =
      emitElementwise(op, {a, b}, reference::apply(op, a->expected, b->expected), typesOf({a}));
  node.exact &= !reference::isApproximate(op);
  return &node;
}

Value Builder::compare(const std::string &predicate, Value a, Value b) {
  const std::string op = isFloat(a->expected.dtype()) ? "arith.cmpf " : "arith.cmpi ";
  return &emitElementwise(op + predicate + ",", {a, b},
                          reference::compare(predicate, a->expected, b->expected), typesOf({a}));
}

Value Builder::select(Value condition, Value a, Value b) {
  return &emitElementwise("arith.select", {condition, a, b},
                          reference::select(condition->expected, a->expected, b->expected),
                          typesOf({condition, a}));
}

Value Builder::cast(Value x, DType type) {
  const DType from = x->expected.dtype();
  if (from == type)
    return x;
  // No one op converts between the two 16-bit types.
  if (sizeOf(from) == 2 && sizeOf(type) == 2)
    return cast(cast(x, F32), type);
  const Array converted = reference::convert(x->expected, type);
  return &emitElementwise(castOp(from, type), {x}, converted,
                          typesOf({x}) + " to " + converted.tensorType());
}

std::pair<Value, Value> Builder::topk(Value x, int64_t k, bool largest, DType indexType) {
  const Selection keys = reference::topk(keysOf(x)->expected, k, largest, indexType);
  Node &values = define(reference::gather(x->expected, keys.indices), {x});
  const Node &indices = define(keys.indices, {keysOf(x)});
  if (isLogSoftmax(x)) {
    values.logits = x->logits;
    values.pickedLogits = keys.values;
  }
  body_ += "  " + namesOf({&values, &indices}) + " = samp.topk " + x->name +
           " k = " + std::to_string(k) + (largest ? "" : " largest = false") + " : (" +
           typesOf({x}) + ") -> (" + typesOf({&values, &indices}) + ")\n";
  return {&values, &indices};
}

Value Builder::argmax(Value x, DType indexType) {
  Node &node = emit("samp.argmax", {x}, reference::argmax(keysOf(x)->expected, indexType));
  node.exact = keysOf(x)->exact;
  return &node;
}

Value Builder::countGe(Value x, Value y, DType countType) {
  if (!isLogSoftmax(x) || y->logits != x->logits || !y->pickedLogits)
    return &emit("samp.count_ge", {x, y}, reference::countGe(x->expected, y->expected, countType));
  Node &node = emit("samp.count_ge", {x, y},
                    reference::countGe(x->logits->expected, *y->pickedLogits, countType));
  node.exact = x->logits->exact;
  return &node;
}

Value Builder::rejectGreedy(Value draft, Value target, Value bonus, Value offsets, int64_t maxDraft,
                            Value isGreedy) {
  Drafts drafts{draft->expected, target->expected, bonus->expected, offsets->expected};
  std::vector<Value> operands = {draft, target, bonus, offsets};
  std::string names = namesOf(operands);
  if (isGreedy != nullptr) {
    drafts.isGreedy = isGreedy->expected;
    operands.push_back(isGreedy);
    names += " is_greedy = " + isGreedy->name;
  }
  const Array untouched = filled(Array::matrix(I32, offsets->expected.rows(), maxDraft + 1), -1);
  const Node &node = define(reference::rejectGreedy(drafts, untouched), operands);
  body_ += "  " + node.name + " = samp.reject_greedy " + names +
           " max_draft = " + std::to_string(maxDraft) + " : (" + typesOf(operands) + ") -> " +
           untouched.tensorType() + "\n";
  return &node;
}

Value Builder::expand(Value x, Value offsets, int64_t tokens) {
  const Array untouched = filled(Array::vector(x->expected.dtype(), tokens), 0);
  return &emit("samp.expand", {x, offsets},
               reference::expand(x->expected, offsets->expected, untouched));
}

Value Builder::logSumExp(Value x) {
  Node &node = emit("samp.logsumexp", {x}, reference::logSumExp(x->expected));
  node.exact = false;
  return &node;
}

Value Builder::logSoftmax(Value x) {
  Node &node = emit("samp.log_softmax", {x}, reference::logSoftmax(x->expected));
  node.exact = false;
  node.logits = x;
  return &node;
}

Value Builder::gather(Value x, Value ids) {
  Node &node = emit("samp.gather", {x, ids}, reference::gather(x->expected, ids->expected));
  if (isLogSoftmax(x) && ids->exact) {
    node.logits = x->logits;
    node.pickedLogits = reference::gather(x->logits->expected, ids->expected);
  }
  return &node;
}

Value Builder::sum(Value x) {
  Node &node = emit("samp.sum", {x}, reference::sum(x->expected));
  node.exact &= !isFloat(x->expected.dtype());
  return &node;
}

Value Builder::max(Value x) {
  Node &node = emit("samp.max", {x}, reference::max(x->expected));
  if (isLogSoftmax(x)) {
    node.logits = x->logits;
    node.pickedLogits = reference::max(x->logits->expected);
  }
  return &node;
}

Value Builder::softmaxMean(Value x, Value values) {
  Node &node =
      emit("samp.softmax_mean", {x, values}, reference::softmaxMean(x->expected, values->expected));
  node.exact = false;
  return &node;
}

Value Builder::concat(Value left, Value right) {
  return &emit("samp.concat", {left, right}, reference::concat(left->expected, right->expected));
}

Value Builder::slice(Value x, int64_t start, int64_t cols) {
  return &emit("samp.slice", {x}, reference::slice(x->expected, start, cols),
               " start = " + std::to_string(start) + " cols = " + std::to_string(cols));
}

Value Builder::groupSum(Value x, int64_t groups) {
  Node &node = emit("samp.group_sum", {x}, reference::byGroups(x->expected, groups, reference::sum),
                    " groups = " + std::to_string(groups));
  node.exact &= !isFloat(x->expected.dtype());
  return &node;
}

std::pair<Value, Value> Builder::groupTopk(Value x, int64_t groups, int64_t k, bool largest,
                                           DType indexType) {
  const auto part = [&](Array Selection::*which) -> const Node & {
    const auto each = [&](const Array &group) {
      return reference::topk(group, k, largest, indexType).*which;
    };
    return define(reference::byGroups(x->expected, groups, each), {x});
  };
  const std::vector<Value> results{&part(&Selection::values), &part(&Selection::indices)};
  body_ += "  " + namesOf(results) + " = samp.group_topk " + x->name +
           " groups = " + std::to_string(groups) + " k = " + std::to_string(k) +
           (largest ? "" : " largest = false") + " : (" + typesOf({x}) + ") -> (" +
           typesOf(results) + ")\n";
  return {results[0], results[1]};
}

std::string Builder::text(const std::vector<Value> &results) const {
  return "func.func @program(" + arguments_ + ") -> (" + typesOf(results) + ") {\n" + body_ +
         "  return " + namesOf(results) + " : " + typesOf(results) + "\n}\n";
}

Program Builder::compile(const std::vector<Value> &results, bool fuse) const {
  return unwrap(Program::compile(text(results), {.fuse = fuse}));
}

std::vector<Array> Builder::run(const Runner &on, const std::vector<Value> &results,
                                bool fuse) const {
  SCOPED_TRACE(fuse ? "fused" : "unfused");
  const Program program = compile(results, fuse);
  std::vector<Array> outputs;
  for (size_t i = 0; i < results.size(); ++i) {
    const Array dirty = results[i]->expected.like(results[i]->expected.dtype());
    const std::optional<int> fill = program.outputs().at(i).fill;
    outputs.push_back(fill ? filled(dirty, *fill) : dirty);
  }
  return on.run(program, inputs_, std::move(outputs));
}

void Builder::check(const Runner &on, const std::vector<Value> &results,
                    Tolerance tolerance) const {
  SCOPED_TRACE(on.describe() + "\n" + text(results));
  const std::vector<Array> got = run(on, results);
  for (size_t i = 0; i < results.size(); ++i) {
    const Node &result = *results[i];
    EXPECT_TRUE(result.exact ? sameValues(got[i], result.expected)
                             : near(got[i], result.expected, tolerance))
        << result.name;
  }
}

} // namespace samp::test
