// The contents of a benchmark's inputs. docs/cli.md gives the distributions.
#pragma once

#include "compiler/Plan.h"
#include "tools/sampc/Array.h"

#include <map>
#include <string_view>

namespace samp::cli {

enum class Distribution { Random, Ascending, Descending, Equal, Masked, Peaked };

Result<Distribution> distributionNamed(std::string_view name);

/// What the inputs of one benchmark must agree on.
struct Scenario {
  Distribution distribution = Distribution::Random;
  /// The columns of the logits, or 0 if there are none.
  int64_t vocabulary = 0;
  /// The columns of the drafter's distribution, if that is an input.
  std::optional<int64_t> draftVocabulary;
  /// The most columns of any input, so that `lengths` cuts nothing off.
  int64_t longestRow = 0;
  /// What `offsets` ends with.
  int64_t tokens = 0;
  /// Whether there are drafts, which then all win their rows of logits.
  bool hasDrafts = false;
  /// The inputs that hold one given number in every row.
  std::map<std::string, Scalar> numbers;
};

/// Whether an input is rows of logits: those are rotated, and count toward the read floor.
bool isLogits(const compiler::Buffer &input);

Result<Array> makeLogits(const compiler::Buffer &input, int64_t rows, const Scenario &scenario);

/// Any other input. Its name says what it is.
Result<Array> makeSmallInput(const compiler::Buffer &input, int64_t rows, const Scenario &scenario);

} // namespace samp::cli
