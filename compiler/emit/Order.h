// The one order of selection, as unsigned integers.
#pragma once

#include "compiler/emit/Emitter.h"

namespace samp::compiler {

/// Maps floats to i32 keys that are larger for values that come earlier. The key of a 16-bit
/// float is in the upper half, and the lower half is zero.
class Order {
public:
  explicit Order(mlir::Type element, bool smallest = false)
      : element_(element), smallest_(smallest) {}

  [[nodiscard]] mlir::Type element() const { return element_; }
  [[nodiscard]] bool isSmallest() const { return smallest_; }
  [[nodiscard]] int keyBits() const { return static_cast<int>(element_.getIntOrFloatBitWidth()); }

  [[nodiscard]] Val key(Val value) const;
  /// The same for an f32, in ops that a sweep's body may hold.
  [[nodiscard]] Val keyInSweep(Val value) const;
  [[nodiscard]] Vals keys(Val pack) const;
  /// The largest key among the lanes that `mask` allows, which must be one at least.
  [[nodiscard]] Val bestKey(Val pack, Val mask) const;
  /// The canonical value that has this key.
  [[nodiscard]] Val value(Val key) const;

private:
  [[nodiscard]] Val keyPair(Val pair) const;
  [[nodiscard]] Val keyOfWord(Val canonical) const;

  mlir::Type element_;
  bool smallest_;
};

/// Lanes `first` and `first + 1` of a pack.
Val pairAt(Val pack, int64_t first);
/// The largest lane of a pack, or NaN if one is.
Val largestLane(Val pack);

/// The first 32 bits of an entry of so many, which order entries roughly and cost half as much to
/// compare.
Val headOf(Val entry, int bits);

/// Joins a key and a position into an *entry*: one integer that is larger for a larger key, then
/// for a lower position. Entries are distinct and never zero, which therefore means "none".
class Ranking {
public:
  /// The cheapest layout to build: each part in a half of its own.
  Ranking(const Order &order, int64_t positions);
  /// No unused bits between the parts, for taking entries apart digit by digit.
  static Ranking compact(const Order &order, int64_t positions);

  [[nodiscard]] int bits() const { return keyBits_ + positionBits_; }
  [[nodiscard]] mlir::Type type(Emitter &e) const {
    return e.getIntegerType(bits() > 32 ? 64 : 32);
  }

  [[nodiscard]] Val entry(Val key, Val position) const;
  [[nodiscard]] Val key(Val entry) const;
  [[nodiscard]] Val position(Val entry) const;
  [[nodiscard]] Val head(Val entry) const { return headOf(entry, bits()); }

  /// An i32: 1 if the first entry is the larger, or else 0.
  [[nodiscard]] Val countIfLarger(Val entry, Val other) const;

private:
  [[nodiscard]] uint64_t positionMask() const { return (uint64_t{1} << positionBits_) - 1; }

  int keyBits_;
  int positionBits_;
};

} // namespace samp::compiler
