// Operands, calls and checks for `sample` and `reject_random`.
#pragma once

#include "test/execution/support/Distribution.h"
#include "test/execution/support/Runner.h"

namespace samp::test {

/// On `flatLogits` of a few thousand columns, these reach each of the sampler's paths.
inline constexpr std::array<Setting, 12> kSettings = {{
    {},
    {.temperature = 0},
    {.temperature = 0.7},
    // Kept sets among the 64 best.
    {.topK = 20},
    {.temperature = 0.8, .topK = 50, .topP = 0.9},
    {.temperature = 0.15, .topP = 0.8},
    {.minP = 0.4},
    // Larger ones.
    {.topP = 0.85},
    {.topK = 100},
    {.temperature = 1.3, .minP = 0.05},
    // A mass relative to a large top-k.
    {.topK = 90, .topP = 0.93},
    {.temperature = 1.5, .topK = 1500, .topP = 0.6, .minP = 0.02},
}};

/// One row with a deviation of 1, so that no token has much of the mass.
Array flatLogits(Random &random, DType type, int64_t cols);

/// One row whose few best tokens have most of the mass, as a model's do.
Array peakedLogits(Random &random, DType type, int64_t cols);

/// A setting that may be out of range, or NaN, in any parameter.
Setting anySetting(Random &random, int64_t cols);

/// The per-row operands that the two ops share.
struct Parameters {
  Array seed;
  Array position;
  std::optional<Array> temperature;
  std::optional<Array> topK;
  std::optional<Array> topP;
  std::optional<Array> minP;
  bool joint = false;

  [[nodiscard]] Setting settingOf(int64_t row) const;
  [[nodiscard]] Parameters pickRows(const std::vector<int64_t> &rows) const;
  /// Leaves out each operand that every row has turned off.
  [[nodiscard]] Parameters withoutUnused() const;
};

/// Consecutive seeds, as an engine gives them, and every operand present.
Parameters parametersOf(Random &random, const std::vector<Setting> &settings, bool joint = false);

struct Sampling {
  Array logits;
  Parameters parameters;
  std::optional<Array> bitmask;
};
Sampling samplingOf(Random &random, Array logits, const std::vector<Setting> &settings,
                    bool joint = false);

struct Speculation {
  Array draft;
  Array logits;
  Array bonus;
  Array offsets;
  Parameters parameters;
  /// This or `draftLogits`. Either may be narrower than `logits`.
  std::optional<Array> draftProbs;
  std::optional<Array> draftLogits;
  std::optional<Array> bitmask;
};
/// The drafter is a noisy copy of the target, and some drafts are padding.
Speculation speculationOf(Random &random, Array logits, Array offsets,
                          const std::vector<Setting> &settings, bool joint = false);

struct Drawn {
  Array tokens;
  Array valid;
  std::optional<Logprobs> logprobs;

  /// The entries of one column, apart from the padding.
  [[nodiscard]] std::vector<int64_t> column(int64_t col = 0) const;
};

Drawn sample(const Runner &on, const Sampling &in, std::optional<int64_t> logprobs = {},
             DType tokenType = I64);
Drawn rejectRandom(const Runner &on, const Speculation &in, int64_t maxDraft,
                   DType tokenType = I32);

/// Both hold each row to all that one draw can show, and return the results.
Drawn checkSample(const Runner &on, const Sampling &in, std::optional<int64_t> logprobs = {},
                  DType tokenType = I64);
Drawn checkRejectRandom(const Runner &on, const Speculation &in, int64_t maxDraft,
                        DType tokenType = I32);

} // namespace samp::test
