#include "runtime/loader/LoadedProgram.h"

#include "runtime/cuda/CudaKernel.h"

#include <algorithm>

namespace samp::loader {
namespace {

using KernelPointer = std::shared_ptr<const LoadedKernel>;
using Variant = LoadedProgram::Variant;

/// PTX runs on later GPUs too, so this is the latest build that is not too new.
Result<const store::BundledBuild *> buildFor(const store::BundledProgram &program,
                                             const cuda::Gpu &gpu) {
  const store::BundledBuild *best = nullptr;
  std::string built;
  for (const store::BundledBuild &build : program.builds) {
    built += concat(built.empty() ? "sm_" : ", sm_", build.arch);
    if (build.arch <= gpu.arch && (!best || build.arch > best->arch))
      best = &build;
  }
  if (!best)
    return failure(ErrorCode::NotCompiled, program.plan.name, " is bundled for ", built, ", but ",
                   gpu.name, " is sm_", gpu.arch);
  return best;
}

Result<KernelPointer> loadCode(const cuda::Gpu &gpu, int arch, const store::BundledCode &code) {
  if (arch == gpu.arch && !code.cubin.empty()) {
    // A cubin from a toolkit that is newer than the driver does not load, but its PTX still may.
    if (Result<KernelPointer> kernel = cuda::load(gpu, code.entry, code.cubin); kernel.ok())
      return kernel;
  }
  const Result<std::string> cubin = cuda::assemble(gpu, code.ptx);
  SAMP_TRY(cubin);
  return cuda::load(gpu, code.entry, *cubin);
}

Result<std::vector<Variant>> loadVariants(const cuda::Gpu &gpu, int arch,
                                          const std::vector<store::BundledVariant> &bundled) {
  std::vector<Variant> variants;
  for (const store::BundledVariant &variant : bundled) {
    const Result<KernelPointer> aligned = loadCode(gpu, arch, variant.aligned);
    SAMP_TRY(aligned);
    const auto unaligned = variant.unaligned ? loadCode(gpu, arch, *variant.unaligned) : aligned;
    SAMP_TRY(unaligned);
    variants.push_back({variant.maxRows, {*unaligned, *aligned}});
  }
  return variants;
}

} // namespace

Result<LoadedProgram> LoadedProgram::load(const store::BundledProgram &program, int device) {
  const Result<const cuda::Gpu *> gpu = cuda::Gpu::get(device);
  SAMP_TRY(gpu);
  const Result<const store::BundledBuild *> build = buildFor(program, **gpu);
  SAMP_TRY(build);
  LoadedProgram loaded;
  loaded.plan_ = program.plan;
  loaded.device_ = Device::cuda(device);
  for (const auto &kernel : (*build)->kernels) {
    Result<std::vector<Variant>> variants = loadVariants(**gpu, (*build)->arch, kernel);
    SAMP_TRY(variants);
    loaded.kernels_.push_back(*std::move(variants));
  }
  return loaded;
}

Status LoadedProgram::launch(const Call &call, Stream stream) const {
  return launchAll(call, stream, [&](size_t kernel, int64_t rows, bool aligned) {
    return choose(kernel, rows, aligned, stream);
  });
}

Result<const LoadedKernel *> LoadedProgram::choose(size_t kernel, int64_t rows, bool aligned,
                                                   Stream stream) const {
  const std::vector<Variant> &variants = kernels_[kernel];
  const size_t best =
      std::ranges::lower_bound(variants, rows, {}, &Variant::maxRows) - variants.begin();
  // Any variant is right for any rows. Later ones have smaller clusters, unless they were tuned.
  for (size_t step = 0; step < variants.size(); ++step) {
    const LoadedKernel *code = variants[(best + step) % variants.size()].code[aligned].get();
    if (code->fits(stream)) [[likely]]
      return code;
  }
  return failure(ErrorCode::NotCompiled, plan_.name, ": the stream's context on ",
                 deviceName(device_),
                 " cannot place the clusters of any schedule in the bundle; bundle it again");
}

} // namespace samp::loader
