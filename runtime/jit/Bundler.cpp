#include "runtime/jit/Bundler.h"

#include "runtime/launch/Errors.h"
#include "runtime/launch/Limits.h"

namespace samp::jit {
namespace {

Result<std::vector<store::BundledVariant>> bundleKernel(const compiler::Module &module, int kernel,
                                                        const compiler::Target &target,
                                                        std::string_view overrides) {
  const auto variants = module.variants(kernel, target, overrides);
  SAMP_TRY(variants);
  std::vector<store::BundledVariant> bundled;
  for (const compiler::Variant &variant : *variants) {
    store::BundledVariant &added = bundled.emplace_back();
    added.maxRows = variant.maxRows;
    for (const bool aligned : {true, false}) {
      if (!aligned && module.plan().kernels[kernel].wideBuffers.empty())
        continue;
      auto code = module.emit({kernel, target, variant.schedule, aligned}, compiler::Stage::Ptx);
      SAMP_TRY(code);
      (aligned ? added.aligned : added.unaligned.emplace()) = {code->entry, std::move(code->image)};
    }
  }
  return bundled;
}

} // namespace

Result<store::BundledProgram> bundleProgram(const compiler::Module &module,
                                            std::span<const compiler::Target> targets,
                                            std::string_view overrides) {
  SAMP_TRY(checkPlan(module.plan()));
  store::BundledProgram program{module.plan()};
  for (const compiler::Target &target : targets) {
    store::BundledBuild &build = program.builds.emplace_back();
    build.arch = target.arch;
    for (int kernel = 0; kernel < std::ssize(program.plan.kernels); ++kernel) {
      auto variants = bundleKernel(module, kernel, target, overrides);
      SAMP_TRY(variants);
      build.kernels.push_back(*std::move(variants));
    }
  }
  return program;
}

} // namespace samp::jit
