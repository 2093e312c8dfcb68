// Whatever the bundle reader accepts must encode to the same bytes, and be safe to launch from.
#include "runtime/launch/LoadedKernel.h"
#include "runtime/store/Bundle.h"
#include "test/fuzz/Sealed.h"

#include <cstdlib>

namespace samp::fuzz {
namespace {

class IdleKernel final : public LoadedKernel {
public:
  using LoadedKernel::LoadedKernel;

  Status launch(const Call &, const compiler::Kernel &, std::span<const uint64_t>,
                Stream) const override {
    return {};
  }
};

/// Goes through a call with operands that match the plan.
Status launch(const store::BundledProgram &program) {
  const compiler::Plan &plan = program.plan;
  std::vector<TensorView> inputs, outputs;
  uintptr_t address = 0;
  const auto allocate = [&] { return reinterpret_cast<void *>(address += uintptr_t{1} << 54); };
  for (const compiler::Buffer &buffer : plan.buffers)
    if (buffer.role != compiler::Role::Scratch)
      (buffer.role == compiler::Role::Input ? inputs : outputs)
          .push_back({allocate(), buffer.dtype, Device::cuda(), buffer.rank,
                      plan.extents[buffer.extent].value_or(3), buffer.cols, buffer.cols});
  Call call(plan);
  SAMP_TRY(call.bindInputs(inputs));
  SAMP_TRY(call.bindOutputs(outputs));
  SAMP_TRY(call.bindMemory(allocate(), call.scratchBytes()));
  std::vector<std::unique_ptr<IdleKernel>> kernels;
  return launchAll(call, nullptr, [&](size_t kernel, int64_t, bool aligned) {
    const store::BundledVariant &variant = program.builds.front().kernels[kernel].back();
    const store::BundledCode &code = aligned ? variant.aligned : variant.unaligned.value();
    return Result<const LoadedKernel *>(
        kernels.emplace_back(std::make_unique<IdleKernel>(code.entry)).get());
  });
}

} // namespace
} // namespace samp::fuzz

extern "C" int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  using namespace samp;
  for (const std::string &file : fuzz::filesFrom(store::kBundleFormat, data, size)) {
    const Result<store::Bundle> bundle = store::decodeBundle(file);
    if (!bundle.ok())
      continue;
    if (store::encodeBundle(*bundle) != file)
      std::abort();
    for (const store::BundledProgram &program : *bundle)
      (void)fuzz::launch(program);
  }
  return 0;
}
