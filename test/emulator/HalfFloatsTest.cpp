#include "runtime/emulator/HalfFloats.h"

#include <gtest/gtest.h>

#include <bit>
#include <cmath>

namespace samp::emulator {
namespace {

/// The value of a non-negative pattern, with infinity read as the next power of two.
double valueOf(int bits, int fractionBits) {
  const int bias = (1 << (14 - fractionBits)) - 1;
  const int exponent = bits >> fractionBits;
  const int significand = (bits % (1 << fractionBits)) + (exponent > 0 ? 1 << fractionBits : 0);
  return std::ldexp(significand, std::max(exponent, 1) - bias - fractionBits);
}

void checkEveryBoundary(uint16_t (*round)(double), int fractionBits) {
  const int infinity = 0x7FFF >> fractionBits << fractionBits;
  for (int bits = 0; bits < infinity; ++bits) {
    const double value = valueOf(bits, fractionBits);
    const double tie = (value + valueOf(bits + 1, fractionBits)) / 2;
    ASSERT_EQ(round(value), bits);
    ASSERT_EQ(round(-value), bits | 0x8000);
    ASSERT_EQ(round(std::nextafter(tie, 0)), bits);
    ASSERT_EQ(round(tie), bits + (bits % 2));
    ASSERT_EQ(round(std::nextafter(tie, 2 * tie)), bits + 1);
  }
  EXPECT_EQ(round(1e-300), 0);
  EXPECT_EQ(round(1e300), infinity);
  EXPECT_EQ(round(HUGE_VAL), infinity);
  EXPECT_GT(round(std::bit_cast<double>(0x7FF0000000000001)), infinity);
}

TEST(HalfFloats, RoundsToF16) { checkEveryBoundary(roundToF16, 10); }

TEST(HalfFloats, RoundsToBF16) { checkEveryBoundary(roundToBF16, 7); }

TEST(HalfFloats, WidensF16) {
  for (int bits = 0; bits < 0x7C00; ++bits) {
    ASSERT_EQ(widenF16(bits), valueOf(bits, 10));
    ASSERT_EQ(roundToF16(widenF16(bits | 0x8000)), bits | 0x8000);
  }
  EXPECT_EQ(widenF16(0xFC00), -HUGE_VALF);
  EXPECT_TRUE(std::isnan(widenF16(0x7C01)));
}

} // namespace
} // namespace samp::emulator
