// Writes a program's MLIR and evaluates it with the reference, one op at a time.
#pragma once

#include "test/execution/support/Sampler.h"

#include <deque>

namespace samp::test {

struct Node {
  std::string name;
  Array expected;
  /// False once a sum or an approximate instruction has had a say in it.
  bool exact = true;
  /// For a log-softmax, and entries picked from one: its operand, and the same entries of that.
  const Node *logits = nullptr;
  std::optional<Array> pickedLogits;
  bool hasDynamicWidth = false;

  /// In MLIR.
  [[nodiscard]] std::string type() const;
};
using Value = const Node *;

/// Every tensor has dynamic rows, except the inputs of `perColumn`.
class Builder {
public:
  Value input(Array array);

  /// These take their shape from `like`.
  Value splat(double value, Value like);
  Value perRow(Value values, Value like);
  Value perColumn(Array values, Value like);
  Value columnIndex(DType type, Value like);

  /// `op` is a full name, such as "math.exp" or "arith.addi".
  Value apply(const std::string &op, Value x);
  Value apply(const std::string &op, Value a, Value b);
  Value apply(const std::string &op, Value a, double b) { return apply(op, a, splat(b, a)); }
  Value compare(const std::string &predicate, Value a, Value b);
  Value select(Value condition, Value a, Value b);
  Value cast(Value x, DType type);

  /// The values and the indices.
  std::pair<Value, Value> topk(Value x, int64_t k, bool largest = true, DType indexType = I64);
  Value argmax(Value x, DType indexType = I64);
  Value countGe(Value x, Value y, DType countType = I64);
  Value rejectGreedy(Value draft, Value target, Value bonus, Value offsets, int64_t maxDraft,
                     Value isGreedy = nullptr);
  Value expand(Value x, Value offsets, int64_t tokens);
  Value logSumExp(Value x);
  Value logSoftmax(Value x);
  Value gather(Value x, Value ids);
  Value sum(Value x);
  Value max(Value x);
  Value softmaxMean(Value x, Value values);
  Value concat(Value left, Value right);
  Value slice(Value x, int64_t start, int64_t cols);
  Value groupSum(Value x, int64_t groups);
  std::pair<Value, Value> groupTopk(Value x, int64_t groups, int64_t k, bool largest = true,
                                    DType indexType = I64);

  /// An argument of a dynamic width.
  Value list(Array ids);
  /// An argument of rank 1 as a list of a dynamic width, which each of `rows` rows sees.
  Value flatList(Value ids, int64_t rows);
  Value takeRows(Value table, Value slot);
  Value addAt(Value x, Value ids, Value values, Value lengths = nullptr);
  Value occurrences(Value ids, int64_t cols, Value starts = nullptr, Value lengths = nullptr);
  Value unpackBits(Value words, int64_t cols);
  /// The ids, the log-probabilities and the ranks.
  std::vector<Value> gatherLogprobs(Value logits, Value tokens, int64_t k);

  /// No reference has the bits of these, so they expect what the op alone gives on `on`.
  Value truncate(const Runner &on, Value x, const Parameters &parameters);
  /// The tokens, and whether they are valid.
  std::vector<Value> sample(const Runner &on, Value logits, const Parameters &parameters);
  /// `draft` and `logits` replace those of `in`.
  std::vector<Value> rejectRandom(const Runner &on, Value draft, Value logits, Speculation in,
                                  int64_t maxDraft);

  [[nodiscard]] std::string text(const std::vector<Value> &results) const;
  [[nodiscard]] Program compile(const std::vector<Value> &results, bool fuse = true) const;
  [[nodiscard]] std::vector<Array> run(const Runner &on, const std::vector<Value> &results,
                                       bool fuse = true) const;

  /// Holds exact results to the reference's values, and the others to `tolerance`.
  void check(const Runner &on, const std::vector<Value> &results,
             Tolerance tolerance = {2e-5, 1e-5}) const;
  /// The same, for a program that must take no scratch and at most so many launches.
  void checkFused(const Runner &on, const std::vector<Value> &results, int launches = 1) const;

private:
  /// An operand, after the syntax that introduces it. A null one is left out.
  using Operands = std::vector<std::pair<std::string, Value>>;
  std::vector<Value> emitNamed(const std::string &op, const Operands &operands,
                               const std::string &clauses, std::vector<Array> expected,
                               bool hasDynamicWidth = false);
  Value inputIfAny(const std::optional<Array> &array) { return array ? input(*array) : nullptr; }
  void addCuts(Operands &operands, const Parameters &parameters);

  Node &define(Array expected, const std::vector<Value> &operands);
  /// Adds "%n = op operands clauses : (types) -> type".
  Node &emit(const std::string &op, const std::vector<Value> &operands, Array expected,
             const std::string &clauses = "");
  /// Adds "%n = prefix operands : types".
  Node &emitElementwise(const std::string &prefix, const std::vector<Value> &operands,
                        Array expected, const std::string &types);
  std::string argument(Array array, const std::string &type);

  std::deque<Node> nodes_;
  std::vector<Array> inputs_;
  std::string arguments_;
  std::string body_;
};

} // namespace samp::test
