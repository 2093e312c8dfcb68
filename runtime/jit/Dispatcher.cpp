#include "runtime/jit/Dispatcher.h"

#include "runtime/jit/Counters.h"
#include "runtime/jit/Schedules.h"

#include <algorithm>
#include <limits>

namespace samp::jit {
namespace {

constexpr int64_t kAnyRows = std::numeric_limits<int64_t>::max();

Result<Schedules> schedulesOf(const KernelSource &source, Device device,
                              std::string_view overrides) {
  if (source.pinned.empty())
    return schedulesOn(device, *source.module, overrides);
  Schedules schedules;
  for (const std::string &schedule : source.pinned)
    schedules.push_back({{kAnyRows, schedule}});
  return schedules;
}

} // namespace

Result<Dispatcher> Dispatcher::create(const KernelSource &source, Device device,
                                      std::string_view overrides) {
  const Result<const Backend *> backend = Backend::of(device);
  SAMP_TRY(backend);
  Dispatcher dispatcher(source, **backend, device, overrides);
  // Fixed from here on, so that a later change to the tuning file cannot undo a warm-up.
  const Result<Schedules> schedules = schedulesOf(source, device, overrides);
  SAMP_TRY(schedules);
  for (const std::vector<compiler::Variant> &variants : *schedules) {
    std::vector<Slot> &slots = dispatcher.slots_.emplace_back(variants.size());
    for (size_t i = 0; i < slots.size(); ++i)
      slots[i].variant = variants[i];
  }
  return dispatcher;
}

Status Dispatcher::launch(const Call &call, Stream stream) {
  return launchAll(call, stream, [&](size_t kernel, int64_t rows, bool aligned) {
    return choose(kernel, rows, aligned);
  });
}

Result<const LoadedKernel *> Dispatcher::choose(size_t kernel, int64_t rows, bool aligned) {
  Slot *slot = slots_[kernel].data();
  while (rows > slot->variant.maxRows)
    ++slot;
  if (const LoadedKernel *ready = slot->ready[aligned].load(std::memory_order_acquire)) [[likely]] {
    countMemoryHit();
    return ready;
  }
  if (isStrict())
    return refuse(source_->module->plan().name,
                  concat(rows, aligned ? " aligned" : " unaligned", rows == 1 ? " row" : " rows",
                         " on ", deviceName(device_)));
  return fill(kernel, *slot, aligned);
}

Status Dispatcher::warmUp(const Call &call, RowRange range) {
  const compiler::Plan &plan = call.plan();
  if (range.first < 0 || range.first > range.last)
    return invalid(plan.name, ": expected a warm-up range with 0 <= first <= last, got ",
                   range.first, " to ", range.last);
  for (size_t index = 0; index < plan.kernels.size(); ++index) {
    const compiler::Kernel &kernel = plan.kernels[index];
    const auto launched = [&](int64_t rows) {
      return sizeProduct(plan.extents[kernel.extent].value_or(rows), kernel.rowsPerUnit)
          .value_or(kAnyRows);
    };
    const bool aligned = call.isAligned(kernel, /*anyRows=*/true);
    int64_t covered = 0;
    for (Slot &slot : slots_[index]) {
      const bool needed =
          covered < launched(range.last) && slot.variant.maxRows >= launched(range.first);
      covered = slot.variant.maxRows;
      if (!needed)
        continue;
      const Result<const LoadedKernel *> loaded = fill(index, slot, aligned);
      SAMP_TRY(loaded);
      // Unaligned code runs anywhere, and such tensors do turn up aligned: a single row of an odd
      // vocabulary is. That must not cost a compilation.
      const LoadedKernel *none = nullptr;
      slot.ready[true].compare_exchange_strong(none, *loaded);
    }
  }
  return {};
}

Result<const LoadedKernel *> Dispatcher::fill(size_t kernel, Slot &slot, bool aligned) {
  const std::scoped_lock lock(slot.mutex);
  KernelPointer &owner = slot.owners[aligned];
  if (owner) {
    countMemoryHit();
    return owner.get();
  }
  Result<KernelPointer> fetched = fetchFitting(kernel, slot.variant, aligned);
  SAMP_TRY(fetched);
  owner = *std::move(fetched);
  slot.ready[aligned].store(owner.get(), std::memory_order_release);
  return owner.get();
}

Result<KernelPointer> Dispatcher::fetchFitting(size_t kernel, const compiler::Variant &variant,
                                               bool aligned) const {
  compiler::KernelRequest request{static_cast<int>(kernel), backend_->target(), variant.schedule,
                                  aligned};
  // Only a loaded kernel shows whether its cluster fits. If not, plan again with smaller ones.
  while (true) {
    Result<KernelPointer> fetched = source_->fetch(*backend_, request);
    if (!fetched.ok() || (*fetched)->fitsDevice())
      return fetched;
    const int cluster = (*fetched)->entry().cluster;
    if (cluster > request.target.maxCluster || !source_->pinned.empty())
      return failure(ErrorCode::DeviceError, deviceName(device_), " cannot place a cluster of ",
                     cluster, " blocks");
    request.target.maxCluster = cluster / 2;
    const auto variants = variantsOf(*source_->module, kernel, request.target, overrides_);
    SAMP_TRY(variants);
    request.schedule = std::ranges::find_if(*variants, [&](const compiler::Variant &candidate) {
                         return candidate.maxRows >= variant.maxRows;
                       })->schedule;
  }
}

} // namespace samp::jit
