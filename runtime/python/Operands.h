// Turns the DLPack tensors of one call into tensor views.
#pragma once

#include "samp/tensor.h"

#include <tvm/ffi/function.h>

#include <span>
#include <string>

namespace samp::python {

namespace ffi = tvm::ffi;

/// Throws the error that Python raises for this status, unless it is ok.
void check(const Status &status);

template <class T>
T check(Result<T> result) {
  check(result.status());
  return *std::move(result);
}

/// An input or an output of an op or a program.
struct Slot {
  std::string name;
  /// Slots of one group have one row count.
  int group = 0;
  /// Its last dimension is always columns. The others become rows, here and in its group.
  bool isLogits = false;
  /// Set if a number may stand for the tensor: the type that it then has.
  std::optional<DType> numberType;
};

class Operands {
public:
  /// `owner` starts each message. `inputs` is indexed like `slots`.
  Operands(std::string_view owner, std::span<const Slot> slots, const ffi::AnyView *inputs);

  [[nodiscard]] TensorView view(const Slot &slot, const ffi::AnyView &value) const;

private:
  [[nodiscard]] const DLTensor &tensorOf(const Slot &slot, const ffi::AnyView &value) const;
  [[nodiscard]] int rowDimensions(const Slot &slot, const DLTensor &tensor) const;

  template <class... Parts>
  [[noreturn]] void reject(const char *kind, const Slot &slot, const Parts &...parts) const;

  std::string_view owner_;
  /// The leading dimensions of the first logits, and their group.
  std::span<const int64_t> batch_;
  int batchGroup_ = -1;
};

/// The stream that the caller's framework has made current.
Stream currentStream(Device device);

} // namespace samp::python
