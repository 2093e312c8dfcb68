// Choosing a device, and moving arrays to and from it.
#pragma once

#include "samp/program.h"
#include "tools/sampc/Array.h"

#include <span>

namespace samp::cli {

/// Says on standard error when "auto" chooses the emulator.
Result<Device> chooseDevice(std::string_view name);

/// `array` has rank 1 or 2.
Result<Tensor> upload(const Array &array, Device device);
Result<Array> download(const Tensor &tensor);

/// The memory that one call of a program writes.
struct Outputs {
  /// Filled where the program may leave them untouched.
  std::vector<Tensor> tensors;
  std::vector<TensorView> views;
  std::optional<Tensor> scratchTensor;
  Scratch scratch;
};

/// `statedRows` gives, for each output, the row count to use if the inputs do not decide it.
Result<Outputs> allocateOutputs(const Program &program, std::span<const TensorView> inputs,
                                std::span<const std::optional<int64_t>> statedRows, Device device);

} // namespace samp::cli
