#include "runtime/launch/Call.h"

#include "runtime/launch/Errors.h"

#include <algorithm>
#include <bit>
#include <utility>

namespace samp {
namespace {

using compiler::Buffer;
using compiler::kMaxDynamicWidth;
using compiler::kPackBytes;
using compiler::Role;

constexpr int64_t kUnknown = -1;
/// Keeps intermediates off each other's cache lines.
constexpr uint64_t kScratchSpacing = 256;

constexpr uint64_t roundUp(uint64_t value, uint64_t step) {
  return (value + step - 1) / step * step;
}

/// Element sizes are powers of two, and a division would be the slowest step of a check.
int shiftOf(DType type) { return std::countr_zero(static_cast<unsigned>(sizeOf(type))); }

bool isNumber(const TensorView &view) {
  return view.data == numberView(0, {}, {}, 0).data && view.rank == 1;
}

std::string namesOf(const compiler::Plan &plan, Role role) {
  std::string names;
  for (const Buffer &buffer : plan.buffers)
    if (buffer.role == role)
      names += concat(names.empty() ? "" : ", ", buffer.name);
  return names;
}

} // namespace

std::string deviceName(Device device) {
  if (device == Device::emulator())
    return "emulator";
  if (device.kind == Device::Kind::None)
    return "no device";
  return concat(device.kind == Device::Kind::Cuda ? "cuda:" : "unknown:", device.index);
}

template <class... Parts>
Status Call::reject(size_t index, const Parts &...parts) const {
  return invalid(plan_.name, ": ", plan_.buffers[index].name, ": ", parts...);
}

Call::Call(const compiler::Plan &plan) : plan_(plan) {
  for (size_t i = 0; i < plan.extents.size(); ++i)
    extents_[i] = plan.extents[i].value_or(kUnknown);
}

Status Call::bindInputs(std::span<const TensorView> inputs) {
  inputs_ = inputs;
  return bindViews(inputs, Role::Input, 0);
}

Status Call::bindOutputs(std::span<const TensorView> outputs) {
  outputs_ = outputs;
  SAMP_TRY(bindViews(outputs, Role::Output, inputs_.size()));
  for (size_t i = 0; i < plan_.extents.size(); ++i)
    if (extents_[i] == kUnknown) [[unlikely]]
      return failure(ErrorCode::InvalidProgram, plan_.name,
                     ": no argument or result gives the row count of an intermediate");
  for (const compiler::Kernel &kernel : plan_.kernels)
    if (!sizeProduct(extents_[kernel.extent], kernel.rowsPerUnit)) [[unlikely]]
      return invalid(plan_.name, ": ", extents_[kernel.extent], " rows are too many for a launch");
  return layOutScratch();
}

Status Call::bindViews(std::span<const TensorView> views, Role role, size_t first) {
  size_t count = 0;
  while (first + count < plan_.buffers.size() && plan_.buffers[first + count].role == role)
    ++count;
  if (views.size() != count) [[unlikely]]
    return invalid(plan_.name, ": expected ", count, role == Role::Input ? " input" : " output",
                   count == 1 ? " (" : "s (", namesOf(plan_, role), "), got ", views.size());
  for (size_t i = 0; i < count; ++i)
    SAMP_TRY(bindView(first + i, views[i]));
  return {};
}

Status Call::bindView(size_t index, const TensorView &view) {
  const Buffer &buffer = plan_.buffers[index];
  if (view.dtype != buffer.dtype) [[unlikely]]
    return reject(index, "expected ", buffer.dtype, ", got ", view.dtype);
  if (view.rank != buffer.rank) [[unlikely]]
    return reject(index, "expected rank ", buffer.rank, ", got rank ", view.rank);
  if (view.cols != buffer.cols || buffer.hasDynamicWidth())
    SAMP_TRY(bindColumns(index, view.cols));
  if (index == 0)
    device_ = view.device;
  if (view.device != device_) [[unlikely]]
    return reject(index, "expected the device of ", plan_.buffers[0].name, ", ",
                  deviceName(device_), ", got ", deviceName(view.device));
  SAMP_TRY(bindRows(index, view.rows));
  if (buffer.contiguous && view.rows > kMaxDynamicWidth && !plan_.extents[buffer.extent])
      [[unlikely]]
    return reject(index, "expected at most ", kMaxDynamicWidth,
                  " (2^20) rows, since it holds a value per column, got ", view.rows);
  if (buffer.role == Role::Input && !buffer.contiguous && isNumber(view)) {
    footprints_[index] = {};
    return {};
  }

  // One row has no stride to speak of, and frameworks report any number for it.
  const bool strided = view.rows > 1 && view.cols > 0;
  const int64_t least = buffer.role == Role::Output ? view.cols : 0;
  if (strided && buffer.contiguous && view.rowStride != 1) [[unlikely]]
    return reject(index, "expected a stride of 1, since it holds a value per column, got ",
                  view.rowStride);
  if (strided && view.rowStride < least) [[unlikely]]
    return reject(index, "expected a row stride of at least ", least, ", got ", view.rowStride);
  return measure(index, strided ? view.rowStride : 0, reinterpret_cast<uintptr_t>(view.data));
}

Status Call::bindRows(size_t index, int64_t rows) {
  const int extent = plan_.buffers[index].extent;
  if (rows < 0) [[unlikely]]
    return reject(index, "expected 0 or more rows, got ", rows);
  int64_t &expected = extents_[extent];
  if (expected == kUnknown)
    expected = rows;
  if (rows == expected) [[likely]]
    return {};
  const char *noun = expected == 1 ? " row" : " rows";
  if (plan_.extents[extent])
    return reject(index, "expected ", expected, noun, ", got ", rows);
  const Buffer &source = *std::ranges::find(plan_.buffers, extent, &Buffer::extent);
  return reject(index, "expected ", expected, noun, ", as ", source.name, " has, got ", rows);
}

Status Call::bindColumns(size_t index, int64_t cols) {
  const Buffer &buffer = plan_.buffers[index];
  if (!buffer.hasDynamicWidth())
    return reject(index, "expected ", buffer.cols, buffer.cols == 1 ? " column" : " columns",
                  ", got ", cols);
  if (cols < 0 || cols > buffer.maxCols) [[unlikely]]
    return reject(index, "expected 0 to ", buffer.maxCols,
                  buffer.maxCols == kMaxDynamicWidth ? " (2^20)" : "", " columns, got ", cols);
  extents_[buffer.widthExtent] = cols;
  return {};
}

Status Call::measure(size_t index, int64_t rowStride, uint64_t address) {
  const Buffer &buffer = plan_.buffers[index];
  const int64_t rows = extents_[buffer.extent];
  const int64_t cols = buffer.hasDynamicWidth() ? extents_[buffer.widthExtent] : buffer.cols;
  const uint64_t width = cols * sizeOf(buffer.dtype);
  const auto stride = sizeProduct(rowStride, sizeOf(buffer.dtype));
  const auto lastRow = sizeProduct(std::max<int64_t>(rows - 1, 0), stride.value_or(0));
  if (!stride || !lastRow) [[unlikely]]
    return reject(index, "expected at most 2^52 bytes, got ", rows, " rows with a stride of ",
                  rowStride);
  const uint64_t bytes = rows == 0 || width == 0 ? 0 : *lastRow + width;
  footprints_[index] = {address, address + bytes, width, static_cast<uint64_t>(*stride)};
  return {};
}

Status Call::layOutScratch() {
  for (size_t i = operandCount(); i < plan_.buffers.size(); ++i) {
    const Buffer &buffer = plan_.buffers[i];
    // Padded rows let the kernels that read them use aligned loads.
    const auto stride = static_cast<int64_t>(
        buffer.rank == 1 ? 1 : roundUp(buffer.cols, kPackBytes / sizeOf(buffer.dtype)));
    SAMP_TRY(measure(i, stride, roundUp(scratchBytes_, kScratchSpacing)));
    scratchBytes_ = footprints_[i].end;
  }
  return {};
}

Status Call::bindMemory(void *scratch, size_t scratchSize) {
  for (size_t i = 0; i < operandCount(); ++i)
    SAMP_TRY(checkAddress(i));

  const auto base = reinterpret_cast<uintptr_t>(scratch);
  if (scratchBytes_ > 0) {
    if (!scratch || scratchSize < scratchBytes_)
      return invalid(plan_.name, ": scratch: expected ", scratchBytes_, " bytes, got ",
                     scratch ? scratchSize : 0);
    if (base % kPackBytes != 0)
      return invalid(plan_.name, ": scratch: expected an address aligned to ", kPackBytes,
                     " bytes, got one ", base % kPackBytes, " past that");
    for (size_t i = operandCount(); i < plan_.buffers.size(); ++i) {
      footprints_[i].begin += base;
      footprints_[i].end += base;
    }
  }
  return checkOverlaps({base, base + scratchBytes_, scratchBytes_, 0});
}

Status Call::checkAddress(size_t index) const {
  const Footprint &footprint = footprints_[index];
  if (footprint.begin == footprint.end)
    return {};
  if (footprint.begin == 0) [[unlikely]]
    return reject(index, "expected data for ", view(index).rows, " x ", view(index).cols,
                  " elements, got a null pointer");
  if (footprint.end < footprint.begin) [[unlikely]]
    return reject(index, "its rows run past the end of the address space");
  const unsigned size = sizeOf(plan_.buffers[index].dtype);
  if (const uint64_t excess = footprint.begin & (size - 1); excess != 0) [[unlikely]]
    return reject(index, "expected an address aligned to ", size, " bytes, got one ", excess,
                  " past that");
  return {};
}

bool Call::isInPlace(size_t output, size_t input) const {
  const Footprint &a = footprints_[output], &b = footprints_[input];
  return plan_.buffers[output].overwrites == static_cast<int>(input) && a.begin == b.begin &&
         a.end == b.end && a.stride == b.stride;
}

Status Call::checkOverlaps(const Footprint &scratch) const {
  for (size_t output = inputs_.size(); output < operandCount(); ++output)
    for (size_t other = 0; other < output; ++other)
      if (shareBytes(footprints_[output], footprints_[other]) && !isInPlace(output, other))
          [[unlikely]]
        return reject(output, "expected memory of its own, but it overlaps ",
                      plan_.buffers[other].name);
  for (size_t i = 0; scratchBytes_ > 0 && i < operandCount(); ++i)
    if (shareBytes(scratch, footprints_[i]))
      return invalid(plan_.name, ": scratch: expected memory of its own, but it overlaps ",
                     plan_.buffers[i].name);
  return {};
}

bool Call::isAligned(const compiler::Kernel &kernel, bool anyRows) const {
  uint64_t bits = 0;
  for (const size_t index : kernel.wideBuffers) {
    const Buffer &buffer = plan_.buffers[index];
    // So that all widths share few kernels: short rows gain little, and the longest are rare.
    if (buffer.hasDynamicWidth() &&
        (buffer.maxCols <= compiler::kMaxShortColumns || buffer.maxCols > kMaxDynamicWidth))
      return false;
    bits |= footprints_[index].begin;
    if (buffer.contiguous)
      continue;
    bits |= footprints_[index].stride;
    if (anyRows && index < operandCount() && !plan_.extents[buffer.extent])
      bits |= static_cast<uint64_t>(view(index).rowStride) << shiftOf(buffer.dtype);
  }
  return bits % kPackBytes == 0;
}

std::span<const uint64_t> Call::parameters(const compiler::Kernel &kernel,
                                           std::array<uint64_t, kMaxParameters> &storage) const {
  size_t count = 0;
  for (const int index : kernel.buffers) {
    storage[count++] = footprints_[index].begin;
    const bool byValue = std::cmp_less(index, inputs_.size()) && isNumber(inputs_[index]);
    storage[count++] = byValue ? inputs_[index].rowStride
                               : footprints_[index].stride >> shiftOf(plan_.buffers[index].dtype);
  }
  for (size_t i = 0; i < plan_.extents.size(); ++i)
    storage[count++] = extents_[i];
  return {storage.data(), count};
}

} // namespace samp
