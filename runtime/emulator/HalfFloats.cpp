// LLVM's APFloat does the same, but too slowly to call for every logit.
#include "runtime/emulator/HalfFloats.h"

#include <algorithm>
#include <bit>

namespace samp::emulator {
namespace {

template <int FractionBits>
uint16_t narrow(double value) {
  constexpr int kWideFractionBits = 52;
  constexpr int kWideBias = 1023;
  constexpr int kBias = (1 << (14 - FractionBits)) - 1;
  constexpr uint64_t kInfinity = 0x7FFFU >> FractionBits << FractionBits;
  constexpr uint64_t kLeadingOne = uint64_t{1} << kWideFractionBits;

  const auto bits = std::bit_cast<uint64_t>(value);
  const uint64_t sign = bits >> 63 << 15;
  const auto exponent = static_cast<int>(bits << 1 >> (kWideFractionBits + 1)) - kWideBias;
  const uint64_t fraction = bits & (kLeadingOne - 1);
  if (exponent > kWideBias && fraction != 0) {
    const uint64_t payload = fraction >> (kWideFractionBits - FractionBits);
    return sign | kInfinity | payload | 1U << (FractionBits - 1);
  }

  // Below the smallest normal exponent, the significand loses one more bit for each step.
  const int normalExponent = std::max(exponent, 1 - kBias);
  const int dropped = std::min(kWideFractionBits - FractionBits + normalExponent - exponent, 63);
  const uint64_t significand = kLeadingOne | fraction;
  const uint64_t justUnderHalf = (uint64_t{1} << (dropped - 1)) - 1;
  const uint64_t rounded = (significand + justUnderHalf + (significand >> dropped & 1)) >> dropped;
  // The leading one, and any carry from rounding, add to the exponent field.
  const uint64_t field = static_cast<uint64_t>(normalExponent + kBias - 1) << FractionBits;
  return sign | std::min(field + rounded, kInfinity);
}

} // namespace

uint16_t roundToF16(double value) { return narrow<10>(value); }

uint16_t roundToBF16(double value) { return narrow<7>(value); }

float widenF16(uint16_t bits) {
  const uint32_t sign = (bits & 0x8000U) << 16;
  const uint32_t magnitude = bits & 0x7FFFU;
  if (magnitude < 0x0400)
    return std::bit_cast<float>(sign |
                                std::bit_cast<uint32_t>(static_cast<float>(magnitude) * 0x1p-24F));
  const uint32_t exponentShift = magnitude >= 0x7C00 ? 255 - 31 : 127 - 15;
  return std::bit_cast<float>(sign | ((magnitude << 13) + (exponentShift << 23)));
}

} // namespace samp::emulator
