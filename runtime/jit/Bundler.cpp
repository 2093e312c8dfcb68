#include "runtime/jit/Bundler.h"

#include "runtime/jit/Schedules.h"
#include "runtime/launch/Call.h"
#include "runtime/launch/Errors.h"
#include "runtime/launch/Limits.h"

namespace samp::jit {
namespace {

Result<std::vector<store::BundledVariant>> bundleKernel(const compiler::Module &module, int kernel,
                                                        const compiler::Target &target,
                                                        std::vector<compiler::Variant> variants) {
  // A context with a small part of the GPU may place no cluster at all.
  const auto fallbacks = fallbacksOf(module, kernel, target, variants.back());
  SAMP_TRY(fallbacks);
  if (!fallbacks->empty())
    variants.push_back(fallbacks->back());

  std::vector<store::BundledVariant> bundled;
  for (const compiler::Variant &variant : variants) {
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

/// Those of the GPU that last tuned the program on this architecture.
store::Tunings tuningsFor(const compiler::Module &module, int arch, store::Tunings tunings) {
  const std::string key = tuningKeyOf(module);
  std::erase_if(tunings, [&](const store::Tuning &each) {
    return each.program != key || each.arch != arch ||
           each.device == deviceName(Device::emulator());
  });
  if (!tunings.empty())
    std::erase_if(tunings, [last = tunings.back()](const store::Tuning &each) {
      return each.device != last.device || each.multiprocessors != last.multiprocessors;
    });
  return tunings;
}

} // namespace

Result<store::BundledProgram> bundleProgram(const compiler::Module &module,
                                            std::span<const compiler::Target> targets,
                                            std::string_view overrides,
                                            const store::Tunings &tunings) {
  SAMP_TRY(checkPlan(module.plan()));
  store::BundledProgram program{module.plan()};
  for (compiler::Target target : targets) {
    const store::Tunings tuned = tuningsFor(module, target.arch, tunings);
    if (!tuned.empty())
      target.multiprocessors = tuned.back().multiprocessors;
    const Result<Schedules> schedules = schedulesFor(module, target, overrides, tuned);
    SAMP_TRY(schedules);
    store::BundledBuild &build = program.builds.emplace_back();
    build.arch = target.arch;
    for (int kernel = 0; kernel < std::ssize(program.plan.kernels); ++kernel) {
      auto variants = bundleKernel(module, kernel, target, (*schedules)[kernel]);
      SAMP_TRY(variants);
      build.kernels.push_back(*std::move(variants));
    }
  }
  return program;
}

} // namespace samp::jit
