#include "runtime/launch/Limits.h"

#include "runtime/launch/Errors.h"

#include <algorithm>

namespace samp {
namespace {

using compiler::Role;

constexpr int kMaxThreads = 1024;
constexpr int kMaxCluster = 16;
constexpr int64_t kMaxColumns = int64_t{1} << 40;

bool isIndex(int index, size_t size) { return index >= 0 && static_cast<size_t>(index) < size; }

Status checkCount(const compiler::Plan &plan, size_t count, size_t limit, std::string_view what) {
  if (count <= limit)
    return {};
  return failure(ErrorCode::InvalidProgram, plan.name, " is too large: expected at most ", limit,
                 " ", what, ", got ", count);
}

/// Only an input has a dynamic width, and its extent serves nothing else.
bool hasSoundWidth(const compiler::Plan &plan, const compiler::Buffer &buffer) {
  if (!buffer.hasDynamicWidth())
    return buffer.cols >= 0 && buffer.cols <= kMaxColumns;
  const int extent = buffer.widthExtent;
  return buffer.role == Role::Input && buffer.maxCols > 0 && buffer.maxCols <= kMaxColumns &&
         isIndex(extent, plan.extents.size()) && !plan.extents[extent] &&
         std::ranges::none_of(plan.buffers, [&](const auto &other) {
           return other.extent == extent ||
                  (&other != &buffer && other.hasDynamicWidth() && other.widthExtent == extent);
         });
}

bool isSound(const compiler::Plan &plan, const compiler::Buffer &buffer) {
  const bool shaped = buffer.rank == 1
                          ? buffer.cols == 1
                          : buffer.rank == 2 && hasSoundWidth(plan, buffer) && !buffer.contiguous;
  return shaped && sizeOf(buffer.dtype) != 0 && isIndex(buffer.extent, plan.extents.size()) &&
         buffer.role >= Role::Input && buffer.role <= Role::Scratch;
}

bool isSound(const compiler::Plan &plan, const compiler::Kernel &kernel) {
  const auto isBuffer = [&](int index) { return isIndex(index, plan.buffers.size()); };
  return isIndex(kernel.extent, plan.extents.size()) && kernel.rowsPerUnit >= 0 &&
         std::ranges::all_of(kernel.buffers, isBuffer) &&
         std::ranges::all_of(kernel.wideBuffers, isBuffer);
}

} // namespace

Status checkPlan(const compiler::Plan &plan) {
  SAMP_TRY(checkCount(plan, plan.kernels.size(), kMaxKernels, "launches"));
  SAMP_TRY(checkCount(plan, plan.buffers.size(), kMaxBuffers, "tensors in memory"));
  SAMP_TRY(checkCount(plan, plan.extents.size(), kMaxExtents, "distinct row counts"));
  for (const compiler::Kernel &kernel : plan.kernels)
    SAMP_TRY(checkCount(plan, 2 * kernel.buffers.size() + plan.extents.size(), kMaxParameters,
                        "parameters to a kernel"));

  const auto sound = [&](const auto &part) { return isSound(plan, part); };
  if (!std::ranges::all_of(plan.extents, [](auto extent) { return extent.value_or(0) >= 0; }) ||
      !std::ranges::all_of(plan.buffers, sound) || !std::ranges::all_of(plan.kernels, sound) ||
      !std::ranges::is_sorted(plan.buffers, {}, &compiler::Buffer::role))
    return failure(ErrorCode::InvalidProgram, "the launch plan of ", plan.name, " is malformed");
  return {};
}

Status checkEntry(const compiler::Entry &entry) {
  if (entry.symbol.empty() || entry.threads < 1 || entry.threads > kMaxThreads ||
      entry.cluster < 1 || entry.cluster > kMaxCluster || entry.rowsPerBlock < 1 ||
      entry.sharedBytes < 0)
    return failure(ErrorCode::InvalidProgram, "the launch settings of the kernel '", entry.symbol,
                   "' are malformed");
  return {};
}

} // namespace samp
