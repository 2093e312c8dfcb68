// Checks the tensors of one call against a plan. Unless it fails, nothing here allocates.
#pragma once

#include "runtime/launch/Footprint.h"
#include "runtime/launch/Limits.h"
#include "samp/tensor.h"

#include <array>
#include <span>

namespace samp {

/// An input with one value for all rows, which a launch passes in its parameters. No tensor has
/// this address, so it tells the two apart.
inline TensorView numberView(int64_t bits, DType dtype, Device device, int64_t rows) {
  return {reinterpret_cast<void *>(UINTPTR_MAX), dtype, device, 1, rows, 1, bits};
}

/// "emulator" or "cuda:0".
std::string deviceName(Device device);

class Call {
public:
  /// `plan` has passed `checkPlan`. It and the views outlive the call.
  explicit Call(const compiler::Plan &plan);

  /// The three steps, in order. The first two check types, shapes, strides and devices.
  Status bindInputs(std::span<const TensorView> inputs);
  Status bindOutputs(std::span<const TensorView> outputs);
  /// Checks addresses and overlaps, and places the intermediates in `scratch`.
  Status bindMemory(void *scratch, size_t scratchSize);

  [[nodiscard]] const compiler::Plan &plan() const { return plan_; }

  /// Empty until some operand has given it.
  [[nodiscard]] std::optional<int64_t> extent(int index) const {
    return extents_[index] < 0 ? std::nullopt : std::optional(extents_[index]);
  }

  // After `bindOutputs`.
  [[nodiscard]] Device device() const { return device_; }
  [[nodiscard]] size_t scratchBytes() const { return scratchBytes_; }
  [[nodiscard]] int64_t launchedRows(const compiler::Kernel &kernel) const {
    return extents_[kernel.extent] * kernel.rowsPerUnit;
  }
  /// Whether code compiled as aligned may run. With `anyRows`, whether it still might if the
  /// dynamic row counts grew.
  [[nodiscard]] bool isAligned(const compiler::Kernel &kernel, bool anyRows = false) const;

  // After `bindMemory`.
  [[nodiscard]] const Footprint &footprint(int buffer) const { return footprints_[buffer]; }
  std::span<const uint64_t> parameters(const compiler::Kernel &kernel,
                                       std::array<uint64_t, kMaxParameters> &storage) const;

private:
  Status bindViews(std::span<const TensorView> views, compiler::Role role, size_t first);
  Status bindView(size_t index, const TensorView &view);
  Status bindRows(size_t index, int64_t rows);
  Status bindColumns(size_t index, int64_t cols);
  Status measure(size_t index, int64_t rowStride, uint64_t address);
  Status layOutScratch();
  Status checkAddress(size_t index) const;
  [[nodiscard]] bool isInPlace(size_t output, size_t input) const;
  Status checkOverlaps(const Footprint &scratch) const;

  template <class... Parts>
  Status reject(size_t index, const Parts &...parts) const;

  [[nodiscard]] size_t operandCount() const { return inputs_.size() + outputs_.size(); }
  [[nodiscard]] const TensorView &view(size_t index) const {
    return index < inputs_.size() ? inputs_[index] : outputs_[index - inputs_.size()];
  }

  const compiler::Plan &plan_;
  std::span<const TensorView> inputs_;
  std::span<const TensorView> outputs_;
  Device device_;
  size_t scratchBytes_ = 0;
  // Only the plan's entries are ever set: clearing the rest would cost more than all the checks.
  std::array<int64_t, kMaxExtents> extents_;
  std::array<Footprint, kMaxBuffers> footprints_;
};

} // namespace samp
