// Draws by an exponential race: the largest of log(weight) - log(E), for independent exponential
// variables E, is each contender's with a chance in proportion to its weight. No cumulative sum is
// searched, so no rounding can pick a token without mass.
#pragma once

#include "compiler/kernel/Sweeps.h"

namespace samp::compiler {

/// Draws that share a seed and a position are independent if their streams differ.
enum class Stream : uint8_t { Sample = 0, Accept = 1, Recover = 2 };

/// Philox, keyed by the seed. Its counter is (contender, stream + 256 round, position).
class Random {
public:
  Random(Val seed, Val position, Stream stream, Val round = {});

  /// In (0, 1), with all 32 random bits near 0.
  [[nodiscard]] Val uniform(Val contender) const;
  /// A contender's score, given log2 of its weight. It is -inf for no weight.
  [[nodiscard]] Val score(Val logWeight, Val contender) const;

private:
  Vals words_;
};

/// A row whose weights are exp(scale logit), and its sums.
class WeightedRow {
public:
  WeightedRow(Emitter &e, int64_t columns, Val scale);

  /// Adds the accumulator for a row's *masses* to the sweep that is being built. They are its shift
  /// and sum, and for a long row those of its slots.
  void accumulate(Val logit) const;
  [[nodiscard]] Vals weigh(const LazyRow &logit) const;

  /// A column. In a long row the slots race first, and then the columns of the winner.
  [[nodiscard]] Val draw(const LazyRow &logit, const Vals &masses, const Random &random) const;

  /// The winner among `contenders`, by their scores.
  [[nodiscard]] Val race(int64_t contenders, llvm::function_ref<Val(Val)> score) const;
  /// log2 of a logit's weight relative to the shift's.
  [[nodiscard]] Val logWeight(Val logit, Val shift) const;

private:
  [[nodiscard]] bool hasSlots() const;

  Emitter &e_;
  int columns_;
  Val scale_;
  Val rate_;
};

} // namespace samp::compiler
