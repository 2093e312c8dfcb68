#include "runtime/loader/LoadedProgram.h"

#include "compiler/PtxasFaults.h"
#include "runtime/cuda/CudaKernel.h"

#include <algorithm>
#include <cstdio>

namespace samp::loader {
namespace {

using KernelPointer = std::shared_ptr<const LoadedKernel>;
using Variant = LoadedProgram::Variant;

/// Those that are not too new for the GPU, the latest first.
Result<std::vector<const store::BundledBuild *>> buildsFor(const store::BundledProgram &program,
                                                           const cuda::Gpu &gpu) {
  std::vector<const store::BundledBuild *> builds;
  std::string built;
  for (const store::BundledBuild &build : program.builds) {
    built += concat(built.empty() ? "sm_" : ", sm_", build.arch);
    if (build.arch <= gpu.arch)
      builds.push_back(&build);
  }
  if (builds.empty())
    return failure(ErrorCode::NotCompiled, program.plan.name, " is bundled for ", built, ", but ",
                   gpu.name, " is sm_", gpu.arch);
  std::ranges::sort(builds, std::greater(), &store::BundledBuild::arch);
  return builds;
}

/// 84 for ".version 8.4". Zero if there is no such line, which is for the driver to judge.
int ptxVersionOf(const std::string &ptx) {
  const size_t line = ptx.starts_with(".version") ? 0 : ptx.find("\n.version");
  int major = 0, minor = 0;
  if (line == std::string::npos ||
      std::sscanf(&ptx[line], " .version %2d.%1d", &major, &minor) != 2)
    return 0;
  return major * 10 + minor;
}

/// `NotCompiled` means that the code is too new for the driver.
Result<KernelPointer> loadCode(const cuda::Gpu &gpu, int arch, const store::BundledCode &code) {
  // A bundle from 0.2.0 may need this, and its cubin may then be wrong.
  const std::string ptx = compiler::avoidPtxasFaults(code.ptx);
  if (arch / 10 == gpu.arch / 10 && !code.cubin.empty() && ptx == code.ptx) {
    // A cubin from a toolkit that is newer than the driver does not load, but its PTX still may.
    if (Result<KernelPointer> kernel = cuda::load(gpu, code.entry, code.cubin); kernel.ok())
      return kernel;
  }
  const int version = ptxVersionOf(ptx), newest = gpu.driver->newestPtx();
  if (version > newest)
    return failure(ErrorCode::NotCompiled, "the code for sm_", arch, " is PTX ", version / 10, ".",
                   version % 10, ", but the driver of CUDA ",
                   cuda::versionName(gpu.driver->version), " takes up to ", newest / 10, ".",
                   newest % 10);
  const Result<std::string> cubin = cuda::assemble(gpu, ptx);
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

Result<std::vector<std::vector<Variant>>> loadBuild(const cuda::Gpu &gpu,
                                                    const store::BundledBuild &build) {
  std::vector<std::vector<Variant>> kernels;
  for (const auto &kernel : build.kernels) {
    Result<std::vector<Variant>> variants = loadVariants(gpu, build.arch, kernel);
    SAMP_TRY(variants);
    kernels.push_back(*std::move(variants));
  }
  return kernels;
}

} // namespace

Result<LoadedProgram> LoadedProgram::load(const store::BundledProgram &program, int device) {
  const Result<const cuda::Gpu *> gpu = cuda::Gpu::get(device);
  SAMP_TRY(gpu);
  const auto builds = buildsFor(program, **gpu);
  SAMP_TRY(builds);
  Status tooNew;
  for (const store::BundledBuild *build : *builds) {
    auto kernels = loadBuild(**gpu, *build);
    if (kernels.status().code() == ErrorCode::NotCompiled) {
      tooNew = kernels.status();
      continue;
    }
    SAMP_TRY(kernels);
    LoadedProgram loaded;
    loaded.plan_ = program.plan;
    loaded.device_ = Device::cuda(device);
    loaded.kernels_ = *std::move(kernels);
    return loaded;
  }
  return failure(ErrorCode::NotCompiled, program.plan.name, ": ", tooNew.message(),
                 "; update the driver, or bundle an earlier architecture too");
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
