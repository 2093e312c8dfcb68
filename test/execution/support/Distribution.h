// The reference for what `sample` draws from, and a test of draws against it.
#pragma once

#include "test/execution/support/Array.h"

#include <optional>

namespace samp::test {

/// One row's parameters. The defaults turn every step off.
struct Setting {
  double temperature = 1;
  int64_t topK = 0;
  double topP = 1;
  double minP = 0;
};
std::ostream &operator<<(std::ostream &out, const Setting &setting);

struct Distribution {
  /// Empty for a row that has no valid draw.
  std::vector<double> probabilities;
  /// The kept tokens, with those so close to a cut that a device may keep them too.
  std::vector<bool> possible;
  /// Whether there are any such, so that a device's probabilities may differ from these.
  bool borderline = false;
  bool greedy = false;
  /// The kept tokens, without those so close to a cut that a device may drop them.
  std::vector<bool> certain;

  [[nodiscard]] bool valid() const { return !probabilities.empty(); }
  [[nodiscard]] bool allows(int64_t token) const {
    return token >= 0 && token < std::ssize(possible) && possible[token];
  }
};

namespace reference {

Distribution distributionOf(const Array &logits, int64_t row, const Setting &setting,
                            bool joint = false, const std::optional<Array> &bitmask = {});

} // namespace reference

/// Whether every draw is possible, every likely token was drawn, and the counts pass Pearson's
/// chi-square test. Draws from the distribution fail about once in a million times.
testing::AssertionResult follow(const std::vector<int64_t> &draws,
                                const Distribution &distribution);

/// A distribution with these probabilities.
Distribution exactly(std::vector<double> probabilities);

} // namespace samp::test
