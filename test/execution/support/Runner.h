// Calls the public API on host arrays, with every operand between guard bytes.
#pragma once

#include "samp/samp.h"
#include "test/execution/support/Data.h"
#include "test/execution/support/Reference.h"

#include <stdexcept>

namespace samp::test {

/// Where an operand lies, in elements.
struct Layout {
  /// Past a multiple of 16 bytes.
  int64_t offset = 0;
  /// After each row of a matrix.
  int64_t padding = 0;
  /// After each element of a vector.
  int64_t gap = 0;
};

/// Ends the test at a failed call.
void require(const Status &status);

template <class T>
T unwrap(Result<T> result) {
  require(result.status());
  return *std::move(result);
}

/// One way to make a call. None of it may change a result.
struct Runner {
  Device device;
  std::string schedule;
  Layout inputLayout;
  Layout outputLayout;
  Stream stream = nullptr;

  [[nodiscard]] Runner scheduled(std::string text) const;
  [[nodiscard]] Runner reading(Layout layout) const;
  [[nodiscard]] Runner writing(Layout layout) const;
  /// With a random schedule and random layouts.
  [[nodiscard]] Runner shuffled(Random &random) const;
  [[nodiscard]] std::string describe() const;

  using Views = std::span<const TensorView>;
  using Call = std::function<Status(Views inputs, Views outputs, const Launch &launch)>;

  /// Returns the outputs after the call. Fails the test if an input, padding or a guard changed.
  [[nodiscard]] std::vector<Array> run(const std::vector<Array> &inputs, std::vector<Array> outputs,
                                       const Call &call) const;

  /// Gives the program dirty scratch, with guards of its own.
  [[nodiscard]] std::vector<Array> run(const Program &program, const std::vector<Array> &inputs,
                                       std::vector<Array> outputs) const;

  /// An operand, after the syntax that introduces it, such as "," or "top_p =".
  using Operand = std::pair<std::string, Array>;

  /// Runs one op from its MLIR syntax. `clauses` follow the operands.
  [[nodiscard]] std::vector<Array> runOp(const std::string &op,
                                         const std::vector<Operand> &operands,
                                         const std::string &clauses,
                                         std::vector<Array> outputs) const;

  [[nodiscard]] Selection topk(const Array &x, int64_t k, TopkOptions options = {},
                               DType indexType = I64) const;
  [[nodiscard]] Array argmax(const Array &x, DType indexType = I64) const;
  [[nodiscard]] Array countGe(const Array &x, const Array &y, DType countType = I64) const;
  [[nodiscard]] Array rejectGreedy(const Drafts &drafts, int64_t maxDraft,
                                   DType tokenType = I32) const;
  [[nodiscard]] Walks rejectTreeGreedy(const Trees &trees, int64_t maxDraft,
                                       DType type = I32) const;
  [[nodiscard]] Array expand(const Array &x, const Array &offsets, int64_t tokens,
                             const std::optional<Replacement> &replace = {}) const;
  [[nodiscard]] Array logSumExp(const Array &x) const;
  [[nodiscard]] Array logSoftmax(const Array &x) const;
  [[nodiscard]] Array gather(const Array &x, const Array &ids) const;
  [[nodiscard]] Logprobs gatherLogprobs(const Array &logits, const Array &tokens, int64_t k,
                                        bool normalize = true, DType indexType = I64) const;
};

/// The launches that `Program::explain` reports.
int launchesOf(const Program &program, Device device);

} // namespace samp::test
