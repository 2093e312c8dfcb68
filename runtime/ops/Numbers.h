// Numbers that stand for a tensor with the same value in every row, in C++ and in Python.
#pragma once

#include "runtime/launch/Call.h"
#include "runtime/launch/Errors.h"
#include "runtime/ops/OpTable.h"

#include <algorithm>
#include <bit>

namespace samp::ops {

/// Empty for an input that takes tensors only. These are the types that engines' tensors have, so
/// that both forms of a call share their kernels.
constexpr std::optional<DType> numberTypeOf(const InputSpec &spec) {
  if (spec.name == "seed" || spec.name == "position")
    return DType::I64;
  if (spec.name == "top_k")
    return DType::I32;
  if (spec.isParameter() && spec.elements == Elements::Float && spec.shape == Shape::Vector)
    return DType::F32;
  return std::nullopt;
}

/// The view that stands for it, with the rows and the device of `model`.
inline Result<TensorView> repeatNumber(const Op &op, const InputSpec &spec, Scalar number,
                                       const TensorView &model) {
  int64_t bits = 0;
  const DType dtype = numberTypeOf(spec).value();
  const auto *integer = std::get_if<int64_t>(&number);
  if (dtype == DType::F32)
    bits = std::bit_cast<uint32_t>(
        std::visit([](auto value) { return static_cast<float>(value); }, number));
  else if (integer)
    bits = dtype == DType::I32 ? std::clamp<int64_t>(*integer, 0, INT32_MAX) : *integer;
  else
    return invalid(op.name, ": ", spec.name, ": expected an integer, got a floating-point number");

  return numberView(bits, dtype, model.device, model.rows);
}

} // namespace samp::ops
