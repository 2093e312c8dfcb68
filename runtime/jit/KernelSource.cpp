#include "runtime/jit/KernelSource.h"

#include "runtime/jit/BuildId.h"
#include "runtime/jit/Counters.h"
#include "runtime/store/DiskCache.h"
#include "runtime/store/PlanFields.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/SHA256.h"

#include <map>
#include <mutex>

namespace samp::jit {
namespace {

std::string keyOf(const KernelSource &source, const Backend &backend,
                  const compiler::KernelRequest &request) {
  const auto &[arch, multiprocessors, maxCluster, threadsPerMultiprocessor] = request.target;
  store::Writer writer;
  writer(buildId(), backend.identity(), source.module->source(), source.module->plan(),
         source.fused, request.kernel, request.schedule, request.aligned, arch, multiprocessors,
         maxCluster, threadsPerMultiprocessor);
  return llvm::toHex(llvm::SHA256::hash(llvm::arrayRefFromStringRef(writer.bytes())),
                     /*LowerCase=*/true);
}

Result<KernelPointer> loadOrCompile(const compiler::Module &module, const Backend &backend,
                                    const compiler::KernelRequest &request,
                                    const std::string &key) {
  const Clock::time_point start = Clock::now();
  // With no build id, another build's code could be taken for this one's.
  const auto disk = buildId().empty() ? std::nullopt : store::DiskCache::fromEnvironment();
  if (const auto cached = disk ? disk->find(key) : std::nullopt) {
    // An entry that will not load is a miss like any other.
    if (Result<KernelPointer> kernel = backend.load(*cached); kernel.ok()) {
      countDiskHit(start);
      return kernel;
    }
  }
  const Result<Backend::Compiled> compiled = backend.compile(module, request);
  SAMP_TRY(compiled);
  if (disk)
    disk->insertOrWarn(key, compiled->code);
  countMiss(start);
  return compiled->kernel;
}

struct KeptKernel {
  std::mutex mutex;
  KernelPointer kernel;
};

/// By key, so that compiling the same program again and again does not grow the process.
KeptKernel &keptKernel(const Backend &backend, const std::string &key) {
  static std::mutex mutex;
  static auto &kept = *new std::map<std::pair<const Backend *, std::string>, KeptKernel>;
  const std::scoped_lock lock(mutex);
  return kept[{&backend, key}];
}

} // namespace

Result<KernelPointer> KernelSource::fetch(const Backend &backend,
                                          const compiler::KernelRequest &request) const {
  const std::string key = keyOf(*this, backend, request);
  if (!backend.keepsKernels())
    return loadOrCompile(*module, backend, request, key);

  KeptKernel &kept = keptKernel(backend, key);
  const std::scoped_lock lock(kept.mutex);
  if (kept.kernel) {
    countMemoryHit();
    return kept.kernel;
  }
  Result<KernelPointer> kernel = loadOrCompile(*module, backend, request, key);
  if (kernel.ok())
    kept.kernel = *kernel;
  return kernel;
}

} // namespace samp::jit
