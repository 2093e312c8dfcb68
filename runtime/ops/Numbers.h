// Numbers that stand for a tensor with the same value in every row, in C++ and in Python.
#pragma once

#include "runtime/jit/Constants.h"
#include "runtime/jit/Counters.h"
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

/// A view with a stride of zero, and the rows and the device of `model`. The emulator reads the
/// number from `bits`, which must outlive the call.
inline Result<TensorView> repeatNumber(const Op &op, const InputSpec &spec, Scalar number,
                                       const TensorView &model, uint64_t &bits, bool warmingUp) {
  static_assert(std::endian::native == std::endian::little);
  const DType dtype = numberTypeOf(spec).value();
  const auto *integer = std::get_if<int64_t>(&number);
  if (dtype == DType::F32)
    bits = std::bit_cast<uint32_t>(
        std::visit([](auto value) { return static_cast<float>(value); }, number));
  else if (integer)
    bits = dtype == DType::I32 ? std::clamp<int64_t>(*integer, 0, INT32_MAX) : *integer;
  else
    return invalid(op.name, ": ", spec.name, ": expected an integer, got a floating-point number");

  void *data = &bits;
  if (model.device.kind == Device::Kind::Cuda) {
    const Result<void *> address =
        jit::constantOnGpu(model.device.index, bits, warmingUp || !isStrict());
    SAMP_TRY(address);
    if (!*address)
      return jit::refuse(op.name, concat("this number for ", spec.name, "; pass a tensor"));
    data = *address;
  }
  return TensorView{data, dtype, model.device, 1, model.rows, 1, 0};
}

} // namespace samp::ops
