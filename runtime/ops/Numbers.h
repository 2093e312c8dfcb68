// Numbers that stand for a tensor with the same value in every row, in C++ and in Python.
#pragma once

#include "dialect/Samp/Request.h"
#include "runtime/launch/Call.h"
#include "runtime/launch/Errors.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <utility>

namespace samp::ops {

/// The bits of the nearest f16 or bf16.
inline int64_t halfBits(float value, DType type) {
  const int fractionBits = type == DType::F16 ? 10 : 7;
  const int bias = type == DType::F16 ? 15 : 127;
  const int64_t infinity = (2 * bias + 1) << fractionBits;
  const int64_t sign = std::signbit(value) ? 0x8000 : 0;
  if (!std::isfinite(value))
    return sign | infinity | (std::isnan(value) ? 1 << (fractionBits - 1) : 0);
  const int exponent = std::max(std::ilogb(value), 1 - bias);
  // Its leading bit adds one to the exponent's field, as does rounding up to a power of two.
  const int64_t significand = std::lrint(std::ldexp(std::abs(value), fractionBits - exponent));
  return sign | std::min(((exponent + bias - 1) << fractionBits) + significand, infinity);
}

/// The bits of a number as an element of the input `name`, which `owner` has.
inline Result<int64_t> elementBits(std::string_view owner, std::string_view name, Scalar number,
                                   DType type) {
  const float real = std::visit([](auto value) { return static_cast<float>(value); }, number);
  if (type == DType::F32)
    return int64_t{std::bit_cast<uint32_t>(real)};
  if (type == DType::F16 || type == DType::BF16)
    return halfBits(real, type);
  const auto *integer = std::get_if<int64_t>(&number);
  if (!integer)
    return invalid(owner, ": ", name, ": expected ",
                   type == DType::Bool ? "true or false" : "an integer",
                   ", got a floating-point number");
  if (type == DType::Bool && *integer != 0 && *integer != 1)
    return invalid(owner, ": ", name, ": expected true or false, got ", *integer);
  if (type == DType::I32 && !std::in_range<int32_t>(*integer))
    return invalid(owner, ": ", name, ": expected an i32 value, got ", *integer);
  return *integer;
}

/// The view that stands for a number. `Input` is any struct with the `name`, `numbers` and
/// `numberType` of an `InputSpec`.
template <class Input>
Result<TensorView> repeatNumber(std::string_view owner, const Input &input, Scalar number,
                                DType firstType, Device device, int64_t rows) {
  if (auto *integer = std::get_if<int64_t>(&number); integer && input.numbers == Numbers::Clamped)
    *integer = std::clamp<int64_t>(*integer, 0, INT32_MAX);
  const DType dtype = input.numbers == Numbers::LikeFirst ? firstType : input.numberType;
  const Result<int64_t> bits = elementBits(owner, input.name, number, dtype);
  SAMP_TRY(bits);
  return numberView(*bits, dtype, device, rows);
}

} // namespace samp::ops
