#include "runtime/jit/Schedules.h"

#include "runtime/jit/Backend.h"
#include "runtime/store/Environment.h"
#include "runtime/store/PlanFields.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/SHA256.h"

#include <algorithm>
#include <limits>

namespace samp::jit {
namespace {

constexpr size_t kKeyBytes = 12;

compiler::Variant &variantFor(std::vector<compiler::Variant> &variants, int64_t rows) {
  return *std::ranges::lower_bound(variants, rows, {}, &compiler::Variant::maxRows);
}

/// `Module::variants`, checked to cover every row count.
Result<std::vector<compiler::Variant>> variantsOf(const compiler::Module &module, size_t kernel,
                                                  const compiler::Target &target,
                                                  std::string_view overrides) {
  auto variants = module.variants(static_cast<int>(kernel), target, overrides);
  if (variants.ok() &&
      (variants->empty() || variants->back().maxRows != std::numeric_limits<int64_t>::max()))
    return failure(ErrorCode::Internal, "the schedules of ", module.plan().name,
                   " do not cover every row count");
  return variants;
}

store::Tunings allTunings() {
  const std::string path = store::tuningPath();
  // Only a file that somebody named is missed.
  const bool isNamed = !store::variable("SAMP_TUNING_FILE").empty();
  Result<store::Tunings> tunings =
      isNamed ? store::readTunings(path) : store::readTuningsIfAny(path);
  if (!tunings.ok()) {
    store::warnOnce(path, "using the default schedules: " + tunings.status().message());
    return {};
  }
  return *std::move(tunings);
}

/// How many of a line's name, architecture and multiprocessors are not the backend's.
int mismatches(const store::Tuning &tuning, const Backend &backend) {
  return static_cast<int>(tuning.device != backend.name()) +
         static_cast<int>(tuning.arch != backend.target().arch) +
         static_cast<int>(tuning.multiprocessors != backend.target().multiprocessors);
}

/// A file may hold lines for any devices, so only one that nearly fits is worth a warning. The
/// emulator has the numbers of a real GPU.
bool looksMistyped(const store::Tuning &tuning, const Backend &backend) {
  const std::string emulator = deviceName(Device::emulator());
  const bool isOtherKind =
      backend.name() == emulator ? tuning.device.starts_with("NVIDIA ") : tuning.device == emulator;
  return mismatches(tuning, backend) == 1 && !isOtherKind;
}

store::Tunings tuningsOf(const compiler::Module &module, const Backend &backend) {
  store::Tunings fitting;
  std::optional<store::Tuning> mistyped;
  const store::Tunings all = allTunings();
  const std::string key = all.empty() ? "" : tuningKeyOf(module);
  for (const store::Tuning &tuning : all) {
    if (tuning.program == key && mismatches(tuning, backend) == 0)
      fitting.push_back(tuning);
    else if (tuning.program == key && looksMistyped(tuning, backend))
      mistyped = tuning;
  }
  if (mistyped && fitting.empty()) {
    const auto describe = [](const std::string &name, int arch, int multiprocessors) {
      return concat("'", name, "' (sm_", arch, ", ", multiprocessors, " multiprocessors)");
    };
    const std::string given = describe(mistyped->device, mistyped->arch, mistyped->multiprocessors);
    const compiler::Target &own = backend.target();
    store::warnOnce(given, concat(store::tuningPath(), ": ignoring the tunings for ", given,
                                  ", since this device is ",
                                  describe(backend.name(), own.arch, own.multiprocessors)));
  }
  return fitting;
}

} // namespace

std::string tuningKeyOf(const compiler::Module &module) {
  store::Writer writer;
  writer(module.source(), module.plan().name, module.plan().kernels.size());
  const auto hash = llvm::SHA256::hash(llvm::arrayRefFromStringRef(writer.bytes()));
  return llvm::toHex(llvm::ArrayRef(hash).take_front(kKeyBytes), /*LowerCase=*/true);
}

std::vector<std::string> tunedPrograms() {
  std::vector<std::string> programs;
  for (store::Tuning &tuning : allTunings())
    programs.push_back(std::move(tuning.program));
  return programs;
}

int clusterOf(std::string_view schedule) {
  int cluster = 1;
  for (llvm::StringRef field : llvm::split(schedule, ','))
    if (field.consume_front("cluster="))
      llvm::to_integer(field, cluster, 10);
  return cluster;
}

Result<std::vector<compiler::Variant>> fallbacksOf(const compiler::Module &module, size_t kernel,
                                                   compiler::Target target,
                                                   const compiler::Variant &last) {
  std::vector<compiler::Variant> fallbacks;
  for (int cluster = clusterOf(last.schedule) / 2; cluster >= 1; cluster /= 2) {
    target.maxCluster = cluster;
    const auto variants = variantsOf(module, kernel, target, last.schedule);
    SAMP_TRY(variants);
    fallbacks.push_back(variants->back());
  }
  return fallbacks;
}

Result<Schedules> schedulesFor(const compiler::Module &module, const compiler::Target &target,
                               std::string_view overrides, const store::Tunings &tunings) {
  Schedules schedules;
  for (size_t kernel = 0; kernel < module.plan().kernels.size(); ++kernel) {
    auto variants = variantsOf(module, kernel, target, overrides);
    SAMP_TRY(variants);
    schedules.push_back(*std::move(variants));
  }
  if (!overrides.empty() || tunings.empty())
    return schedules;

  const std::string key = tuningKeyOf(module);
  for (const store::Tuning &tuning : tunings) {
    if (tuning.program != key || tuning.kernel >= std::ssize(schedules))
      continue;
    // As an override, so that the compiler vets what a person or another version wrote.
    auto tuned = variantsOf(module, tuning.kernel, target, tuning.schedule);
    if (tuned.ok())
      variantFor(schedules[tuning.kernel], tuning.rows).schedule =
          variantFor(*tuned, tuning.rows).schedule;
    else
      store::warnOnce(key + tuning.schedule, concat("ignoring a tuning of ", module.plan().name,
                                                    ": ", tuned.status().message()));
  }
  return schedules;
}

Result<Schedules> schedulesOn(Device device, const compiler::Module &module,
                              std::string_view overrides) {
  const Result<const Backend *> backend = Backend::of(device);
  SAMP_TRY(backend);
  return schedulesFor(module, (*backend)->target(), overrides, tuningsOf(module, **backend));
}

} // namespace samp::jit
