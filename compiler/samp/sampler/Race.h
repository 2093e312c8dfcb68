// Draws by an exponential race: the largest of log(weight) - log(E), for independent exponential
// variables E, is each contender's with a chance in proportion to its weight. No cumulative sum is
// searched, so no rounding can pick a token without mass.
#pragma once

#include "compiler/samp/sampler/Filters.h"

namespace samp::compiler {

/// Draws that share a seed and a position are independent if their streams differ.
enum class Stream : uint8_t { Sample = 0, Accept = 1, Recover = 2, OfRow = 3, OfColumns = 4 };

/// Philox, keyed by the seed. Its counter is (contender, stream + 256 round, position).
class Random {
public:
  Random(Val seed, Val position, Stream stream, Val round = {});

  /// In (0, 1), with all 32 random bits near 0.
  [[nodiscard]] Val uniform(Val contender) const;
  /// The same for a fourth of the work: four neighbours take the words of one block.
  [[nodiscard]] Val uniformOfFour(Val column) const;
  /// A contender's score, given log2 of its weight. It is -inf for no weight.
  [[nodiscard]] Val score(Val logWeight, Val contender) const;

private:
  [[nodiscard]] Vals block(Val counter) const;

  Vals words_;
};

/// A row whose weights are exp(scale logit), and its sums.
class WeightedRow {
public:
  WeightedRow(Emitter &e, int64_t columns, Val scale);

  /// Adds the accumulator for a row's *masses* to the sweep that is being built. They are its shift
  /// and sum, and for a long row those of its slots.
  void accumulate(Val logit, Val guard = {}) const;
  /// The masses of a prefix, and then its count. The shift is the row's.
  [[nodiscard]] Vals weigh(const LazyRow &logit, const Prefix &prefix, Val shift) const;

  /// A column. In a long row the slots race first, and then the columns of the winner.
  [[nodiscard]] Val draw(const LazyRow &logit, const Vals &masses, const Random &random) const;

  /// The winner among `contenders`, by their scores.
  [[nodiscard]] Val race(int64_t contenders, llvm::function_ref<Val(Val)> score) const;
  /// log2 of a logit's weight relative to the shift's.
  [[nodiscard]] Val logWeight(Val logit, Val shift) const;
  [[nodiscard]] int columns() const { return columns_; }
  [[nodiscard]] Val rate() const { return rate_; }
  [[nodiscard]] Val slotOf(Val column) const;

private:
  [[nodiscard]] bool hasSlots() const;

  Emitter &e_;
  int columns_;
  Val scale_;
  Val rate_;
};

/// Some entries of a row that has slots, in any order. Its masses are their sum, and a buffer.
struct ListedRow {
  [[nodiscard]] Vals weigh(const Prefix &prefix) const;
  /// What the row's own draw gives, if the prefix is all listed, and then its value, which may not
  /// exist.
  [[nodiscard]] Vals draw(const Prefix &prefix, const Vals &masses, const Random &random) const;

  const WeightedRow &row;
  int64_t capacity;
  Val length;
  Val shift;
  /// A value and its column.
  std::function<Vals(Val index)> entry;
};

} // namespace samp::compiler
