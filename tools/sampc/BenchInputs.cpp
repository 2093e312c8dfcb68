#include "tools/sampc/BenchInputs.h"

#include "runtime/bench/Timing.h"
#include "tools/sampc/Devices.h"
#include "tools/sampc/Flags.h"
#include "tools/sampc/Support.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/StringRef.h"
#include "llvm/Support/MathExtras.h"

#include <algorithm>

namespace samp::cli {
namespace {

using compiler::Buffer;

/// Four times an H100's L2, so that every read comes from HBM. A larger L2 raises it.
constexpr int64_t kRotationBytes = int64_t{200} << 20;
constexpr int64_t kRotationPerL2 = 4;
constexpr int64_t kMaxCopies = 800;
constexpr int64_t kMinCalls = 4;
/// Only so many logits are drawn on the host. The device repeats them, which is far quicker.
constexpr int64_t kPoolElements = int64_t{4} << 20;
constexpr int64_t kTensorAlignment = 256;
/// Far past any device, and low enough that sums and products of sizes do not overflow.
constexpr int64_t kMaxElements = int64_t{1} << 40;

int64_t rowsOf(const Subject &subject, const Buffer &buffer) {
  return *subject.extents[buffer.extent];
}

int64_t bytesOf(const Subject &subject, const Buffer &buffer) {
  return rowsOf(subject, buffer) * buffer.cols * sizeOf(buffer.dtype);
}

/// With the widths that the command line gives in place of dynamic ones.
std::vector<Buffer> inputsOf(const Subject &subject) {
  std::vector<Buffer> inputs;
  for (Buffer buffer : subject.plan().buffers) {
    if (buffer.hasDynamicWidth())
      buffer.cols = *subject.extents[buffer.widthExtent];
    if (buffer.role == compiler::Role::Input)
      inputs.push_back(std::move(buffer));
  }
  return inputs;
}

Result<Scenario> scenarioOf(const Subject &subject, std::span<const Buffer> inputs,
                            const Options &options) {
  Scenario scenario;
  SAMP_ASSIGN(scenario.distribution, distributionNamed(options.data));
  for (const llvm::StringRef word : options.operands) {
    const auto [name, value] = word.split('=');
    if (const std::optional<Scalar> number = parseNumberFor(name, value))
      scenario.numbers[name.str()] = *number;
  }
  std::optional<int> requests;
  for (const Buffer &buffer : inputs) {
    scenario.longestRow = std::max(scenario.longestRow, buffer.cols);
    if (isLogits(buffer))
      scenario.vocabulary = std::max(scenario.vocabulary, buffer.cols);
    if (buffer.name == "draft_probs" || buffer.name == "draft_logits")
      scenario.draftVocabulary = buffer.cols;
    if (buffer.name == "offsets")
      requests = buffer.extent;
    scenario.hasDrafts |= buffer.name == "draft";
  }
  // An op that makes its rows from lists has the vocabulary in its result.
  if (options.op && llvm::any_of(options.op->attributes, [](const ops::AttributeSpec &attribute) {
        return attribute.name == "cols";
      }))
    scenario.vocabulary = subject.plan().buffers[inputs.size()].cols;
  // The tokens are the first row count that is not the requests'.
  if (requests)
    scenario.tokens = *subject.extents[*requests == 0 && subject.extents.size() > 1 ? 1 : 0];
  return scenario;
}

/// Repeats the first `filled` bytes until there are `total`.
Status tile(Device device, char *data, int64_t filled, int64_t total) {
  for (; filled < total; filled *= 2)
    SAMP_TRY(bench::copyOnDevice(device, data + filled, data, std::min(filled, total - filled)));
  return {};
}

/// Where the copies of the logits lie.
struct Rotation {
  char *data = nullptr;
  int64_t stride = 0;
  int64_t copies = 1;
  /// How many of them differ. The rest repeat those.
  int64_t distinct = 1;
};

Status fillLogits(const Buffer &input, int64_t rows, const Scenario &scenario,
                  const Rotation &rotation, int64_t offset, Device device) {
  const int64_t rowBytes = input.cols * sizeOf(input.dtype);
  const int64_t drawn = std::clamp<int64_t>(kPoolElements / input.cols, 1, rows);
  SAMP_ASSIGN(const Array values, makeLogits(input, drawn * rotation.distinct, scenario));
  SAMP_ASSIGN(const Tensor pool, upload(values, device));
  for (int64_t copy = 0; copy < rotation.distinct; ++copy) {
    char *data = rotation.data + copy * rotation.stride + offset;
    const char *source = static_cast<char *>(pool.view().data) + copy * drawn * rowBytes;
    SAMP_TRY(bench::copyOnDevice(device, data, source, drawn * rowBytes));
    SAMP_TRY(tile(device, data, drawn * rowBytes, rows * rowBytes));
  }
  return synchronize(device);
}

struct Sizes {
  int64_t logitElements = 0;
  int64_t logitBytes = 0;
  /// With each tensor's padding.
  int64_t logitSpan = 0;
  int64_t otherBytes = 0;
};

Result<Sizes> measure(const Subject &subject, std::span<const Buffer> inputs) {
  Sizes sizes;
  for (const Buffer &input : inputs) {
    if (rowsOf(subject, input) > kMaxElements / std::max<int64_t>(input.cols, 1))
      return invalid(input.name, ": ", rowsOf(subject, input), " rows of ", input.cols,
                     " are too many for any device's memory");
    (isLogits(input) ? sizes.logitBytes : sizes.otherBytes) += bytesOf(subject, input);
    if (isLogits(input)) {
      sizes.logitElements += rowsOf(subject, input) * input.cols;
      sizes.logitSpan += llvm::alignToPowerOf2(bytesOf(subject, input), kTensorAlignment);
    }
  }
  return sizes;
}

Result<Rotation> planRotation(const Sizes &sizes, Device device) {
  Rotation rotation;
  rotation.stride = sizes.logitBytes != 0
                        ? sizes.logitSpan
                        : llvm::alignToPowerOf2(sizes.otherBytes + 1, kTensorAlignment);
  if (device.kind == Device::Kind::Emulator) {
    if (!checkFitsInMemory(DType::Bool, {rotation.stride}).ok())
      return invalid("inputs of ", rotation.stride, " bytes are too large for this host's memory");
    return rotation;
  }
  if (sizes.logitBytes == 0)
    return rotation;
  SAMP_ASSIGN(const bench::DeviceInfo info, bench::describe(device));
  const int64_t wanted =
      std::max(kRotationBytes, kRotationPerL2 * static_cast<int64_t>(info.l2Bytes));
  rotation.copies = std::min(kMaxCopies, llvm::divideCeilSigned(wanted, sizes.logitBytes));
  rotation.distinct = std::clamp<int64_t>(kPoolElements / sizes.logitElements, 1, rotation.copies);
  return rotation;
}

} // namespace

Result<BenchInputs> makeBenchInputs(const Subject &subject, const Options &options, Device device) {
  const std::vector<Buffer> inputs = inputsOf(subject);
  SAMP_ASSIGN(const Scenario scenario, scenarioOf(subject, inputs, options));
  SAMP_ASSIGN(const Sizes sizes, measure(subject, inputs));
  SAMP_ASSIGN(Rotation rotation, planRotation(sizes, device));
  SAMP_ASSIGN(const Tensor arena,
              Tensor::vector(DType::Bool, device, rotation.copies * rotation.stride));
  rotation.data = static_cast<char *>(arena.view().data);

  BenchInputs made;
  made.memory.push_back(arena);
  made.bytes = sizes.logitBytes != 0 ? sizes.logitBytes : sizes.otherBytes;
  if (device.kind == Device::Kind::Cuda)
    made.calls = sizes.logitBytes != 0 ? std::max(rotation.copies, kMinCalls) : kMaxCopies;
  const int64_t packs = std::max<int64_t>(made.bytes / compiler::kPackBytes, 1);
  for (int64_t copy = 0; copy < rotation.copies; ++copy)
    made.copies.push_back(
        {{},
         TensorView::matrix(rotation.data + copy * rotation.stride, DType::I32, device, packs,
                            compiler::kPackBytes / sizeof(int32_t))});

  int64_t offset = 0;
  for (const Buffer &input : inputs) {
    const int64_t rows = rowsOf(subject, input);
    if (isLogits(input)) {
      SAMP_TRY(fillLogits(input, rows, scenario, rotation, offset, device));
      for (BenchInputs::Copy &copy : made.copies)
        copy.inputs.push_back(TensorView::matrix(static_cast<char *>(copy.packs.data) + offset,
                                                 input.dtype, device, rows, input.cols));
      offset += llvm::alignToPowerOf2(bytesOf(subject, input), kTensorAlignment);
      continue;
    }
    SAMP_ASSIGN(const Array values, makeSmallInput(input, rows, scenario));
    SAMP_ASSIGN(const Tensor tensor, upload(values, device));
    made.memory.push_back(tensor);
    for (BenchInputs::Copy &copy : made.copies)
      copy.inputs.push_back(tensor);
  }
  SAMP_TRY(tile(device, rotation.data, rotation.distinct * rotation.stride,
                rotation.copies * rotation.stride));
  SAMP_TRY(synchronize(device));
  return made;
}

} // namespace samp::cli
