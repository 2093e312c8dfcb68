#include "runtime/jit/OnDevice.h"

#include <cstdlib>
#include <cstring>

namespace samp {
namespace {

using Memory = std::shared_ptr<void>;

constexpr size_t kAlignment = 256;

Result<Memory> allocateOnGpu(const cuda::Gpu &gpu, size_t bytes) {
  const cuda::RelaxedCaptureScope relaxed(*gpu.driver);
  cuda::DevicePointer address = 0;
  SAMP_TRY(gpu.driver->check(gpu.driver->allocate(&address, bytes),
                             concat("allocate ", bytes, " bytes on ", gpu.name)));
  return Memory(reinterpret_cast<void *>(address), [&gpu](void *data) {
    const cuda::ContextScope context(gpu);
    const cuda::RelaxedCaptureScope relaxed(*gpu.driver);
    gpu.driver->release(cuda::devicePointer(data));
  });
}

Result<Memory> allocateOnHost(size_t bytes) {
  void *data = nullptr;
  if (posix_memalign(&data, kAlignment, bytes) != 0)
    return failure(ErrorCode::Internal, "could not allocate ", bytes, " bytes: out of memory");
  return Memory(data, std::free);
}

Result<Memory> allocate(const TensorView &view) {
  if (sizeOf(view.dtype) == 0)
    return invalid("there is no element type with the number ", static_cast<int>(view.dtype));
  if (view.rows < 0 || view.cols < 0)
    return invalid("expected sizes of 0 or more, got ", view.rows, " x ", view.cols);
  const auto elements = sizeProduct(view.rows, view.cols);
  const auto size = elements ? sizeProduct(*elements, sizeOf(view.dtype)) : std::nullopt;
  if (!size)
    return invalid("expected a tensor of at most 2^52 bytes, got ", view.rows, " x ", view.cols,
                   " of ", view.dtype);
  // The driver refuses to allocate nothing.
  const size_t bytes = std::max<int64_t>(*size, 1);
  return jit::onDevice(
      view.device, [&](const cuda::Gpu &gpu) { return allocateOnGpu(gpu, bytes); },
      [&] { return allocateOnHost(bytes); });
}

/// `enqueue(driver)` starts the same copy on a GPU.
template <class Enqueue>
Status copy(Device device, void *destination, const void *source, size_t bytes, Stream stream,
            const Enqueue &enqueue) {
  if (bytes == 0)
    return {};
  if (!destination || !source)
    return invalid("expected ", bytes, " bytes of host memory, got a null pointer");
  return jit::onDevice(
      device,
      [&](const cuda::Gpu &gpu) -> Status {
        SAMP_TRY(gpu.driver->check(enqueue(*gpu.driver), "copy a tensor"));
        return gpu.driver->check(gpu.driver->synchronizeStream(stream), "finish the stream's work");
      },
      [&] {
        std::memmove(destination, source, bytes);
        return Status();
      });
}

} // namespace

Device defaultDevice() {
  const bool hasGpu = guarded([] { return jit::Backend::of(Device::cuda()); }).ok();
  return hasGpu ? Device::cuda() : Device::emulator();
}

Status synchronize(Device device, Stream stream) {
  return jit::onDevice(
      device,
      [&](const cuda::Gpu &gpu) {
        return gpu.driver->check(gpu.driver->synchronizeStream(stream), "finish the stream's work");
      },
      [] { return Status(); });
}

Tensor::Tensor(TensorView view, std::shared_ptr<void> memory)
    : view_(view), memory_(std::move(memory)) {
  view_.data = memory_.get();
}

Result<Tensor> Tensor::vector(DType dtype, Device device, int64_t rows) {
  Result<Tensor> tensor = matrix(dtype, device, rows, 1);
  if (tensor.ok())
    tensor->view_.rank = 1;
  return tensor;
}

Result<Tensor> Tensor::matrix(DType dtype, Device device, int64_t rows, int64_t cols) {
  return guarded([&]() -> Result<Tensor> {
    const TensorView view = TensorView::matrix(nullptr, dtype, device, rows, cols);
    Result<Memory> memory = allocate(view);
    SAMP_TRY(memory);
    return Tensor(view, *std::move(memory));
  });
}

size_t Tensor::bytes() const { return view_.rows * view_.cols * sizeOf(view_.dtype); }

Status Tensor::copyFromHost(const void *source, Stream stream) const {
  return copy(view_.device, view_.data, source, bytes(), stream, [&](const cuda::Driver &driver) {
    return driver.copyToDevice(cuda::devicePointer(view_.data), source, bytes(), stream);
  });
}

Status Tensor::copyToHost(void *destination, Stream stream) const {
  return copy(
      view_.device, destination, view_.data, bytes(), stream, [&](const cuda::Driver &driver) {
        return driver.copyToHost(destination, cuda::devicePointer(view_.data), bytes(), stream);
      });
}

} // namespace samp
