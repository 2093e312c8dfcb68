// What each op must give, written as plainly as possible. Arithmetic is in double.
#pragma once

#include "test/execution/support/Array.h"

#include <functional>
#include <optional>

namespace samp::test {

struct Selection {
  Array values;
  Array indices;
};

struct Drafts {
  Array draft;
  /// Ids, or logits.
  Array target;
  Array bonus;
  Array offsets;
  std::optional<Array> isGreedy;
};

struct Trees {
  Array draft;
  Array target;
  Array firstChild;
  Array nextSibling;
};

struct Walks {
  Array tokens;
  Array nodes;
};

struct Logprobs {
  Array ids;
  Array logprobs;
  Array ranks;
};

namespace reference {

Selection topk(const Array &x, int64_t k, bool largest = true, DType indexType = I64,
               const std::optional<Array> &lengths = {}, const std::optional<Array> &starts = {});
Array argmax(const Array &x, DType indexType = I64);
Array countGe(const Array &x, const Array &y, DType countType = I64);

/// `tokens` holds what the output held before.
Array rejectGreedy(const Drafts &drafts, Array tokens);

Walks rejectTreeGreedy(const Trees &trees, int64_t maxDraft, DType type = I32);

/// The tokens from `start` up to `end`.
struct Segment {
  int64_t start;
  int64_t end;
};

/// Empty for a malformed request.
std::optional<Segment> segmentOf(const Array &offsets, int64_t request, int64_t tokens);

/// For each token, the well-formed requests that own it.
std::vector<std::vector<int64_t>> owners(const Array &offsets, int64_t tokens);

/// `y` holds what the output held before. A token with several owners takes the first.
Array expand(const Array &x, const Array &offsets, Array y);

Array logSumExp(const Array &x);
Array logSoftmax(const Array &x);
Array gather(const Array &x, const Array &ids);
Logprobs gatherLogprobs(const Array &logits, const Array &tokens, int64_t k, bool normalize = true,
                        DType indexType = I64);

Array sum(const Array &x);
Array max(const Array &x);
Array softmaxMean(const Array &x, const Array &values);
Array concat(const Array &left, const Array &right);
Array slice(const Array &x, int64_t start, int64_t cols);
/// Applies `each` to every group, and puts the results side by side.
Array byGroups(const Array &x, int64_t groups, const std::function<Array(const Array &)> &each);

/// Fills `shape` with a function of the row and the column, rounded to its type.
Array tabulate(Array shape, const std::function<double(int64_t, int64_t)> &entry);

/// Keeps the low bits of integers, and rounds everything else.
Array convert(const Array &x, DType type);

} // namespace reference
} // namespace samp::test
