// Each of these runs an op and holds its results to the reference.
#pragma once

#include "test/execution/support/Runner.h"

namespace samp::test {

void checkTopk(const Runner &on, const Array &x, int64_t k, TopkOptions options = {},
               DType indexType = I64);
void checkTopkWithLengths(const Runner &on, const Array &x, const Array &lengths, int64_t k,
                          TopkOptions options = {}, DType indexType = I64);
/// Through the C++ API, whose kernels take any width. Either operand may be absent.
void checkTopkInRange(const Runner &on, const Array &x, const std::optional<Array> &starts,
                      const std::optional<Array> &lengths, int64_t k, TopkOptions options = {});
void checkArgmax(const Runner &on, const Array &x, DType indexType = I64);
void checkCountGe(const Runner &on, const Array &x, const Array &y, DType countType = I64);
void checkRejectGreedy(const Runner &on, const Drafts &drafts, int64_t maxDraft,
                       DType tokenType = I32);
void checkRejectTreeGreedy(const Runner &on, const Trees &trees, int64_t maxDraft,
                           DType type = I32);
void checkExpand(const Runner &on, const Array &x, const Array &offsets, int64_t tokens);
void checkLogSumExp(const Runner &on, const Array &x);
void checkLogSoftmax(const Runner &on, const Array &x);
void checkGather(const Runner &on, const Array &x, const Array &ids);
void checkGatherLogprobs(const Runner &on, const Array &logits, const Array &tokens, int64_t k,
                         bool normalize = true, DType indexType = I64);

/// A threshold for `count_ge` from each row: one of its entries, or now and then NaN.
Array entriesOf(Random &random, const Array &x);

/// Drafts for well-formed offsets, about half of them accepted in full, with ids of random
/// types. With `logits`, that is the target, and it must have a row for each token.
Drafts draftsFor(Random &random, const Array &offsets, const std::optional<Array> &logits = {});

/// Trees of random shapes over so few distinct tokens that walks get far and siblings tie.
Trees treesOf(Random &random, int64_t requests, int64_t nodes);

} // namespace samp::test
