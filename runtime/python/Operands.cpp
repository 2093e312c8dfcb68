#include "runtime/python/Operands.h"

#include "runtime/launch/Errors.h"

#include <tvm/ffi/container/tensor.h>
#include <tvm/ffi/dtype.h>
#include <tvm/ffi/extra/c_env_api.h>

#include <algorithm>

namespace samp::python {
namespace {

std::optional<DType> dtypeOf(DLDataType type) {
  struct Known {
    DLDataTypeCode code;
    DType dtype;
  };
  constexpr Known kKnown[] = {{kDLFloat, DType::F32},   {kDLFloat, DType::F16},
                              {kDLBfloat, DType::BF16}, {kDLInt, DType::I32},
                              {kDLInt, DType::I64},     {kDLBool, DType::Bool}};
  for (const auto &[code, dtype] : kKnown)
    if (type.code == code && type.bits == 8 * sizeOf(dtype) && type.lanes == 1)
      return dtype;
  return std::nullopt;
}

std::optional<Device> deviceOf(DLDevice device) {
  if (device.device_type == kDLCUDA || device.device_type == kDLCUDAManaged)
    return Device::cuda(device.device_id);
  if (device.device_type == kDLCPU || device.device_type == kDLCUDAHost)
    return Device::emulator();
  return std::nullopt;
}

std::string describe(std::span<const int64_t> numbers) {
  std::string text;
  for (const int64_t number : numbers)
    text += concat(text.empty() ? "" : ", ", number);
  return "[" + text + "]";
}

std::span<const int64_t> shapeOf(const DLTensor &tensor) {
  return {tensor.shape, static_cast<size_t>(tensor.ndim)};
}

/// Sets the rows and their stride from the first `dimensions`, if one stride steps through them.
bool foldRows(const DLTensor &tensor, int dimensions, TensorView &view) {
  view.rows = 1;
  view.rowStride = view.cols;
  bool folds = true;
  for (int i = dimensions - 1; i >= 0; --i) {
    // The stride of a dimension of one is arbitrary.
    if (tensor.strides && tensor.shape[i] > 1) {
      if (view.rows == 1)
        view.rowStride = tensor.strides[i];
      folds &= tensor.strides[i] == view.rowStride * view.rows;
    }
    view.rows *= tensor.shape[i];
  }
  // A warm-up on one row should load the kernels that more rows of the same buffer will need.
  if (view.rows == 1 && tensor.strides && dimensions > 0)
    view.rowStride = std::max(tensor.strides[dimensions - 1], view.cols);
  if (view.rows != 0 && view.cols != 0)
    return folds;
  view.rowStride = view.cols;
  return true;
}

const char *exceptionFor(ErrorCode code) {
  switch (code) {
  case ErrorCode::InvalidArgument:
    return "ValueError";
  case ErrorCode::InvalidProgram:
    return "samp.ProgramError";
  case ErrorCode::NotCompiled:
    return "samp.NotCompiledError";
  default:
    return "RuntimeError";
  }
}

} // namespace

void check(const Status &status) {
  if (!status.ok()) [[unlikely]]
    throw ffi::Error(exceptionFor(status.code()), status.message(), std::string());
}

template <class... Parts>
void Operands::reject(const char *kind, const Slot &slot, const Parts &...parts) const {
  throw ffi::Error(kind, concat(owner_, ": ", slot.name, ": ", parts...), std::string());
}

Operands::Operands(std::string_view owner, std::span<const Slot> slots, const ffi::AnyView *inputs)
    : owner_(owner) {
  for (size_t i = 0; i < slots.size() && batchGroup_ < 0; ++i) {
    if (!slots[i].isLogits || inputs[i] == nullptr)
      continue;
    const DLTensor &logits = tensorOf(slots[i], inputs[i]);
    if (logits.ndim == 0)
      reject("ValueError", slots[i], "expected rank 1 or more, got rank 0");
    batch_ = shapeOf(logits).first(logits.ndim - 1);
    batchGroup_ = slots[i].group;
  }
}

const DLTensor &Operands::tensorOf(const Slot &slot, const ffi::AnyView &value) const {
  const std::optional<DLTensor *> tensor = value.try_cast<DLTensor *>();
  if (!tensor || !*tensor) [[unlikely]]
    reject("TypeError", slot, "expected a tensor, got ", value.GetTypeKey());
  return **tensor;
}

/// How many of the tensor's dimensions are rows. `_layout.py` follows the same rule.
int Operands::rowDimensions(const Slot &slot, const DLTensor &tensor) const {
  const std::span<const int64_t> shape = shapeOf(tensor);
  const size_t leading = batch_.size();
  if (slot.group == batchGroup_ && (shape.size() == leading || shape.size() == leading + 1) &&
      std::ranges::equal(shape.first(leading), batch_))
    return static_cast<int>(leading);
  if (shape.empty() || shape.size() > 2) [[unlikely]]
    reject("ValueError", slot, "expected ",
           slot.group == batchGroup_ ? "the leading dimensions " + describe(batch_) : "rank 1 or 2",
           ", got the shape ", describe(shape));
  return 1;
}

TensorView Operands::view(const Slot &slot, const ffi::AnyView &value) const {
  const DLTensor &tensor = tensorOf(slot, value);
  const std::optional<DType> dtype = dtypeOf(tensor.dtype);
  if (!dtype) [[unlikely]]
    reject("ValueError", slot, "the type ", std::string(ffi::DLDataTypeToString(tensor.dtype)),
           " is not supported");
  const std::optional<Device> device = deviceOf(tensor.device);
  if (!device) [[unlikely]]
    reject("ValueError", slot, "expected CUDA or host memory, got DLPack device type ",
           static_cast<int>(tensor.device.device_type));

  TensorView view{static_cast<char *>(tensor.data) + tensor.byte_offset, *dtype, *device};
  const int leading = rowDimensions(slot, tensor);
  if (leading < tensor.ndim) {
    view.rank = 2;
    view.cols = tensor.shape[leading];
  }
  const bool folds = foldRows(tensor, leading, view);
  const bool contiguous =
      !tensor.strides || view.cols <= 1 || view.rows == 0 || tensor.strides[leading] == 1;
  if (!folds || !contiguous) [[unlikely]]
    reject("ValueError", slot, "expected ",
           contiguous ? "one stride between rows" : "a contiguous last dimension",
           ", got the strides ", describe({tensor.strides, shapeOf(tensor).size()}));
  return view;
}

Stream currentStream(Device device) {
  return device.kind == Device::Kind::Cuda ? TVMFFIEnvGetStream(kDLCUDA, device.index) : nullptr;
}

} // namespace samp::python
