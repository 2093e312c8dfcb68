#include "compiler/Architectures.h"
#include "runtime/cuda/CudaKernel.h"
#include "runtime/cuda/JitLink.h"
#include "runtime/jit/Backend.h"
#include "runtime/store/Environment.h"

namespace samp::jit {
namespace {

constexpr int kOldestArch = 80;

/// PTX runs on later GPUs too, so one that the compiler does not know, or whose PTX the driver
/// does not, gets the nearest before it.
Result<compiler::Target> targetOf(const cuda::Gpu &gpu) {
  for (int arch = gpu.arch; arch >= kOldestArch; --arch) {
    Result<compiler::Target> target = compiler::targetNamed(concat("sm_", arch));
    if (!target.ok() || compiler::architectureFor(arch).ptxVersion > gpu.driver->newestPtx())
      continue;
    target->multiprocessors = gpu.multiprocessors;
    target->threadsPerMultiprocessor = gpu.threadsPerMultiprocessor;
    if (!gpu.hasClusters)
      target->maxCluster = 1;
    return target;
  }
  return failure(ErrorCode::Unavailable, gpu.name, " is too old: expected sm_", kOldestArch,
                 " or later, got sm_", gpu.arch);
}

class CudaBackend final : public Backend {
public:
  CudaBackend(const cuda::Gpu &gpu, const compiler::Target &target)
      : Backend(target), gpu_(gpu), link_(cuda::JitLink::find(gpu.driver->version)) {}

  [[nodiscard]] std::string name() const override { return gpu_.name; }

  [[nodiscard]] std::string identity() const override {
    return concat("cuda sm_", gpu_.arch, " driver ", gpu_.driver->version, " nvJitLink ",
                  link_ ? link_->version() : 0);
  }

  [[nodiscard]] bool keepsKernels() const override { return true; }

  Result<Compiled> compile(const compiler::Module &module,
                           const compiler::KernelRequest &request) const override {
    const Result<compiler::Code> ptx = module.emit(request, compiler::Stage::Ptx);
    SAMP_TRY(ptx);
    if (auto cubin = link_ ? link_->assemble(gpu_.arch, ptx->image) : std::nullopt)
      if (Result<Compiled> compiled = loaded({ptx->entry, *std::move(cubin)}); compiled.ok())
        return compiled;
    Result<std::string> cubin = cuda::assemble(gpu_, ptx->image);
    SAMP_TRY(cubin);
    Result<Compiled> compiled = loaded({ptx->entry, *std::move(cubin)});
    if (link_ && compiled.ok())
      store::warnOnce("nvJitLink", concat("nvJitLink ", cuda::versionName(link_->version()),
                                          " gave no code that this driver loads, so the driver "
                                          "compiles, one kernel at a time"));
    return compiled;
  }

  Result<KernelPointer> load(const compiler::Code &code) const override {
    return cuda::load(gpu_, code.entry, code.image);
  }

private:
  const cuda::Gpu &gpu_;
  std::optional<cuda::JitLink> link_;
};

} // namespace

Result<std::unique_ptr<Backend>> makeCudaBackend(int index) {
  const Result<const cuda::Gpu *> gpu = cuda::Gpu::get(index);
  SAMP_TRY(gpu);
  const Result<compiler::Target> target = targetOf(**gpu);
  SAMP_TRY(target);
  return std::unique_ptr<Backend>(std::make_unique<CudaBackend>(**gpu, *target));
}

} // namespace samp::jit
