#include "test/execution/support/Checks.h"

#include <algorithm>
#include <numeric>

namespace samp::test {
namespace {

testing::Message context(const Runner &on, const char *op, const Array &x) {
  return testing::Message() << op << " of " << x.describe() << "; " << on.describe();
}

Selection inColumnOrder(const Selection &selection) {
  const Array &indices = selection.indices;
  Array places = indices.like(I32);
  for (int64_t row = 0; row < indices.rows(); ++row) {
    std::vector<int> order(indices.cols());
    std::iota(order.begin(), order.end(), 0);
    // Padding comes last.
    std::ranges::sort(
        order, {}, [&](int place) { return static_cast<uint64_t>(indices.integer(row, place)); });
    for (int64_t col = 0; col < indices.cols(); ++col)
      places.setBits(row, col, order[col]);
  }
  return {reference::gather(selection.values, places), reference::gather(indices, places)};
}

/// Unsorted results of over 64 entries are in the order of their columns, and others in any.
void expectSame(Selection got, Selection expected, const Array &x, bool sorted) {
  if (!sorted)
    expected = inColumnOrder(expected);
  if (!sorted && std::min(x.cols(), got.indices.cols()) <= 64)
    got = inColumnOrder(got);
  EXPECT_TRUE(sameBits(got.indices, expected.indices));
  EXPECT_TRUE(sameBits(got.values, expected.values));
}

} // namespace

void checkTopk(const Runner &on, const Array &x, int64_t k, TopkOptions options, DType indexType) {
  SCOPED_TRACE(context(on, "topk", x)
               << "; k " << k << ", largest " << options.largest << ", sorted " << options.sorted);
  expectSame(on.topk(x, k, options, indexType), reference::topk(x, k, options.largest, indexType),
             x, options.sorted);
}

void checkTopkWithLengths(const Runner &on, const Array &x, const Array &lengths, int64_t k,
                          TopkOptions options, DType indexType) {
  SCOPED_TRACE(context(on, "topk", x));
  const std::string clauses = "k = " + std::to_string(k) +
                              (options.largest ? "" : " largest = false") +
                              (options.sorted ? "" : " sorted = false");
  const Array values = Array::matrix(x.dtype(), x.rows(), k);
  const auto got = on.runOp("topk", {{"", x}, {"lengths =", lengths}}, clauses,
                            {values, values.like(indexType)});
  expectSame({got[0], got[1]}, reference::topk(x, k, options.largest, indexType, lengths), x,
             options.sorted);
}

void checkTopkInRange(const Runner &on, const Array &x, const std::optional<Array> &starts,
                      const std::optional<Array> &lengths, int64_t k, TopkOptions options) {
  SCOPED_TRACE(context(on, "topk", x) << "; k " << k << ", sorted " << options.sorted);
  std::vector<Array> inputs{x};
  for (const std::optional<Array> &operand : {starts, lengths})
    if (operand)
      inputs.push_back(*operand);
  const Array values = Array::matrix(x.dtype(), x.rows(), k);
  const auto got = on.run(inputs, {values, values.like(I64)},
                          [&](Runner::Views in, Runner::Views out, const Launch &launch) {
                            options.starts = starts ? std::optional(in[1]) : std::nullopt;
                            options.lengths = lengths ? std::optional(in.back()) : std::nullopt;
                            return samp::topk(in[0], out[0], out[1], options, launch);
                          });
  expectSame({got[0], got[1]}, reference::topk(x, k, options.largest, I64, lengths, starts), x,
             options.sorted);
}

void checkArgmax(const Runner &on, const Array &x, DType indexType) {
  SCOPED_TRACE(context(on, "argmax", x));
  EXPECT_TRUE(sameBits(on.argmax(x, indexType), reference::argmax(x, indexType)));
}

void checkCountGe(const Runner &on, const Array &x, const Array &y, DType countType) {
  SCOPED_TRACE(context(on, "count_ge", x));
  EXPECT_TRUE(sameBits(on.countGe(x, y, countType), reference::countGe(x, y, countType)));
}

void checkRejectGreedy(const Runner &on, const Drafts &drafts, int64_t maxDraft, DType tokenType) {
  SCOPED_TRACE(context(on, "reject_greedy", drafts.target) << "; max_draft " << maxDraft);
  const Array got = on.rejectGreedy(drafts, maxDraft, tokenType);
  EXPECT_TRUE(sameBits(got, reference::rejectGreedy(drafts, got.like(tokenType))));
}

void checkRejectTreeGreedy(const Runner &on, const Trees &trees, int64_t maxDraft, DType type) {
  SCOPED_TRACE(context(on, "reject_tree_greedy", trees.draft));
  const Walks got = on.rejectTreeGreedy(trees, maxDraft, type);
  const Walks expected = reference::rejectTreeGreedy(trees, maxDraft, type);
  EXPECT_TRUE(sameBits(got.tokens, expected.tokens));
  EXPECT_TRUE(sameBits(got.nodes, expected.nodes));
}

void checkExpand(const Runner &on, const Array &x, const Array &offsets, int64_t tokens) {
  SCOPED_TRACE(context(on, "expand", x) << "; " << tokens << " tokens");
  const Array got = on.expand(x, offsets, tokens);
  Array expected = reference::expand(x, offsets, got.like(x.dtype()));
  const auto owners = reference::owners(offsets, tokens);
  // A token with several owners may take the value of any.
  for (int64_t token = 0; token < tokens; ++token)
    for (const int64_t request : owners[token])
      if (got.bits(token) == x.bits(request))
        expected.setBits(token, 0, x.bits(request));
  EXPECT_TRUE(sameBits(got, expected));
}

void checkLogSumExp(const Runner &on, const Array &x) {
  SCOPED_TRACE(context(on, "logsumexp", x));
  EXPECT_TRUE(near(on.logSumExp(x), reference::logSumExp(x), kLogTolerance));
}

void checkLogSoftmax(const Runner &on, const Array &x) {
  SCOPED_TRACE(context(on, "log_softmax", x));
  EXPECT_TRUE(near(on.logSoftmax(x), reference::logSoftmax(x), kLogTolerance));
}

void checkGather(const Runner &on, const Array &x, const Array &ids) {
  SCOPED_TRACE(context(on, "gather", x) << "; ids " << ids.describe());
  EXPECT_TRUE(sameValues(on.gather(x, ids), reference::gather(x, ids)));
}

void checkGatherLogprobs(const Runner &on, const Array &logits, const Array &tokens, int64_t k,
                         bool normalize, DType indexType) {
  SCOPED_TRACE(context(on, "gather_logprobs", logits)
               << "; k " << k << ", normalize " << normalize);
  const Logprobs got = on.gatherLogprobs(logits, tokens, k, normalize, indexType);
  const Logprobs expected = reference::gatherLogprobs(logits, tokens, k, normalize, indexType);
  EXPECT_TRUE(sameBits(got.ids, expected.ids));
  EXPECT_TRUE(near(got.logprobs, expected.logprobs, normalize ? kLogTolerance : Tolerance{}));
  EXPECT_TRUE(sameBits(got.ranks, expected.ranks));
}

Array entriesOf(Random &random, const Array &x) {
  return reference::gather(x, idsInto(random, x.cols(), Array::vector(I32, x.rows())));
}

Drafts draftsFor(Random &random, const Array &offsets, const std::optional<Array> &logits) {
  const auto anyIds = [&](int64_t count) {
    return reference::tabulate(Array::vector(random.pick(kIdTypes), count),
                               [&](int64_t, int64_t) { return random.between(0, 200000); });
  };
  const Array target = logits ? reference::argmax(*logits) : anyIds(tokenCount(offsets));
  Drafts drafts{reference::convert(target, random.pick(kIdTypes)), logits.value_or(target),
                anyIds(offsets.rows()), offsets};
  int64_t start = 0;
  for (int64_t request = 0; request < offsets.rows(); ++request) {
    const int64_t end = offsets.integer(request);
    while (end > start && random.chance(0.5)) {
      const int64_t token = random.between(start, end - 1);
      drafts.draft.setBits(token, 0, random.chance(0.2) ? -1 : target.integer(token) + 1);
    }
    start = end;
  }
  return drafts;
}

Trees treesOf(Random &random, int64_t requests, int64_t nodes) {
  const auto ids = [&](int64_t low, int64_t high) {
    return reference::tabulate(Array::matrix(random.pick(kIdTypes), requests, nodes),
                               [&](int64_t, int64_t) { return random.between(low, high); });
  };
  Trees trees{ids(70, 71), ids(70, 71), ids(-1, -1), ids(-1, -1)};
  for (int64_t row = 0; row < requests; ++row)
    for (int64_t node = 1; node < nodes; ++node) {
      const int64_t parent = node - random.sizeUpTo(node);
      trees.nextSibling.setBits(row, node, trees.firstChild.integer(row, parent));
      trees.firstChild.setBits(row, parent, node);
    }
  return trees;
}

} // namespace samp::test
