// The ops, one call each. docs/ops.md says what they compute.
//
// Inputs come first, then outputs, whose shapes and types give k, S, the token count and the
// index type. A call checks its operands, compiles a kernel if this shape is new, and launches it
// on the caller's stream. It allocates no device memory and is safe from many threads.
#pragma once

#include "samp/tensor.h"

#include <optional>
#include <string_view>
#include <variant>

namespace samp {

struct TopkOptions {
  bool largest = true;
  bool sorted = true;
};

/// A number that keeps all the bits of an i64.
using Scalar = std::variant<int64_t, double>;

struct Replacement {
  Scalar from;
  Scalar to;
};

struct GatherLogprobsOptions {
  bool normalize = true;
};

/// Row counts from `first` to `last`, both included.
struct RowRange {
  int64_t first = 1;
  int64_t last = 1;
};

/// How to launch. Converts from a stream, so that most calls pass just that.
struct Launch {
  Launch(Stream stream = nullptr) : stream(stream) {}

  /// Makes a call launch nothing, and instead load every kernel that it would need with any number
  /// of rows in the range. Its tensors give the types, columns, strides, alignment and device;
  /// their data is not touched, and may be null.
  static Launch warmUp(int64_t firstRows, int64_t lastRows) {
    Launch launch;
    launch.warmUpRows = RowRange{firstRows, lastRows};
    return launch;
  }

  Stream stream;
  /// Overrides the compiler's choices, as in "team=256,cluster=8". Results never change with it.
  std::string_view schedule;
  std::optional<RowRange> warmUpRows;
};

SAMP_API Status topk(const TensorView &x, const TensorView &values, const TensorView &indices,
                     const TopkOptions &options = {}, const Launch &launch = {});

SAMP_API Status argmax(const TensorView &x, const TensorView &indices, const Launch &launch = {});

SAMP_API Status count_ge(const TensorView &x, const TensorView &y, const TensorView &counts,
                         const Launch &launch = {});

struct RejectGreedyInputs {
  TensorView draft;
  /// Give either `target` or `logits`.
  std::optional<TensorView> target;
  std::optional<TensorView> logits;
  TensorView bonus;
  TensorView offsets;
  std::optional<TensorView> is_greedy;
};

SAMP_API Status reject_greedy(const RejectGreedyInputs &inputs, const TensorView &tokens,
                              const Launch &launch = {});

SAMP_API Status expand(const TensorView &x, const TensorView &offsets, const TensorView &y,
                       const std::optional<Replacement> &replace = {}, const Launch &launch = {});

SAMP_API Status logsumexp(const TensorView &x, const TensorView &y, const Launch &launch = {});

SAMP_API Status log_softmax(const TensorView &x, const TensorView &y, const Launch &launch = {});

SAMP_API Status gather(const TensorView &x, const TensorView &ids, const TensorView &y,
                       const Launch &launch = {});

SAMP_API Status gather_logprobs(const TensorView &logits, const TensorView &tokens,
                                const TensorView &ids, const TensorView &logprobs,
                                const TensorView &ranks, const GatherLogprobsOptions &options = {},
                                const Launch &launch = {});

} // namespace samp
