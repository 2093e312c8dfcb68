#include "tools/sampc/Devices.h"

#include "runtime/bench/Timing.h"
#include "tools/sampc/Support.h"

#include <cstdio>

namespace samp::cli {
namespace {

Result<Tensor> allocate(DType dtype, const Dims &shape, Device device) {
  return shape.size() == 1 ? Tensor::vector(dtype, device, shape[0])
                           : Tensor::matrix(dtype, device, shape[0], shape[1]);
}

Result<Tensor> allocateOutput(const Operand &output, int64_t rows, Device device) {
  const Dims shape = output.rank == 1 ? Dims{rows} : Dims{rows, output.cols};
  if (!output.fill && device.kind == Device::Kind::Cuda)
    return allocate(output.dtype, shape, device);
  SAMP_ASSIGN(Array array, Array::zeros(output.dtype, shape));
  if (const int fill = output.fill.value_or(0); fill != 0)
    array.fill(int64_t{fill});
  return upload(array, device);
}

} // namespace

Result<Device> chooseDevice(std::string_view name) {
  if (name == "emulator")
    return Device::emulator();
  if (name == "cuda") {
    SAMP_TRY(within("--device cuda", bench::describe(Device::cuda())));
    return Device::cuda();
  }
  if (name != "auto")
    return invalid("--device: expected auto, cuda or emulator, got '", printable(name), "'");
  const Device device = defaultDevice();
  if (device.kind == Device::Kind::Emulator)
    std::fputs("sampc: no CUDA device found; running on the emulator\n", stderr);
  return device;
}

Result<Tensor> upload(const Array &array, Device device) {
  SAMP_ASSIGN(const Tensor tensor, allocate(array.dtype, array.shape, device));
  SAMP_TRY(tensor.copyFromHost(array.bytes.data()));
  return tensor;
}

Result<Array> download(const Tensor &tensor) {
  const TensorView &view = tensor.view();
  SAMP_ASSIGN(Array array, Array::zeros(view.dtype, view.rank == 1 ? Dims{view.rows}
                                                                   : Dims{view.rows, view.cols}));
  SAMP_TRY(tensor.copyToHost(array.bytes.data()));
  return array;
}

Result<Outputs> allocateOutputs(const Program &program, std::span<const TensorView> inputs,
                                std::span<const std::optional<int64_t>> statedRows, Device device) {
  SAMP_ASSIGN(const auto decidedRows, program.outputRows(inputs));
  Outputs outputs;
  for (size_t i = 0; i < decidedRows.size(); ++i) {
    const Operand &output = program.outputs()[i];
    const std::optional<int64_t> rows = decidedRows[i] ? decidedRows[i] : statedRows[i];
    if (!rows)
      return invalid("the inputs do not decide the rows of ", output.name,
                     "; give --num-tokens for an OP, or --rows for a FILE.mlir");
    SAMP_ASSIGN(const Tensor tensor, within(output.name, allocateOutput(output, *rows, device)));
    outputs.tensors.push_back(tensor);
    outputs.views.push_back(tensor.view());
  }
  SAMP_ASSIGN(outputs.scratch.bytes, program.scratchBytes(inputs, outputs.views));
  if (outputs.scratch.bytes != 0) {
    SAMP_ASSIGN(outputs.scratchTensor,
                Tensor::vector(DType::Bool, device, static_cast<int64_t>(outputs.scratch.bytes)));
    outputs.scratch.data = outputs.scratchTensor->view().data;
  }
  return outputs;
}

} // namespace samp::cli
