#include "compiler/Isolation.h"
#include "runtime/emulator/Emulator.h"
#include "runtime/jit/Backend.h"
#include "runtime/jit/ForkGuard.h"

#include "llvm/ADT/StringMap.h"
#include "llvm/TargetParser/Host.h"

#include <set>

namespace samp::jit {
namespace {

emulator::Region regionOf(const Call &call, int index) {
  const compiler::Buffer &buffer = call.plan().buffers[index];
  const Footprint &footprint = call.footprint(index);
  emulator::Region region{buffer.name,
                          reinterpret_cast<const void *>(footprint.begin),
                          call.extent(buffer.extent).value_or(0),
                          static_cast<int64_t>(footprint.width),
                          static_cast<int64_t>(footprint.stride),
                          buffer.role != compiler::Role::Input};
  if (buffer.contiguous) {
    region.rowBytes *= region.rows;
    region.strideBytes = region.rowBytes;
    region.rows = 1;
  }
  return region;
}

class EmulatedKernel final : public LoadedKernel {
public:
  explicit EmulatedKernel(std::shared_ptr<const emulator::Kernel> kernel)
      : LoadedKernel(kernel->entry()), kernel_(std::move(kernel)) {}
  EmulatedKernel(const EmulatedKernel &) = delete;
  EmulatedKernel &operator=(const EmulatedKernel &) = delete;

  ~EmulatedKernel() override {
    const ForkGuard guard;
    kernel_.reset();
  }

  Status launch(const Call &call, const compiler::Kernel &kernel,
                std::span<const uint64_t> parameters, Stream) const override {
    std::vector<emulator::Region> regions;
    regions.reserve(kernel.buffers.size());
    for (const int index : kernel.buffers)
      regions.push_back(regionOf(call, index));
    return kernel_->launch(entry().blocks(call.launchedRows(kernel)), parameters, regions);
  }

private:
  std::shared_ptr<const emulator::Kernel> kernel_;
};

class EmulatorBackend final : public Backend {
public:
  explicit EmulatorBackend(const compiler::Target &target) : Backend(target) {
    // Machines with different processors may share a cache folder.
    std::set<std::string> features;
    for (const auto &feature : llvm::sys::getHostCPUFeatures())
      if (feature.getValue())
        features.insert(feature.getKey().str());
    identity_ = "emulator " + llvm::sys::getHostCPUName().str();
    for (const std::string &feature : features)
      identity_ += " " + feature;
  }

  [[nodiscard]] std::string name() const override { return deviceName(Device::emulator()); }
  [[nodiscard]] std::string identity() const override { return identity_; }
  [[nodiscard]] bool keepsKernels() const override { return false; }

  Result<Compiled> compile(const compiler::Module &module,
                           const compiler::KernelRequest &request) const override {
    Result<compiler::Code> code = module.emitForEmulator(request);
    SAMP_TRY(code);
    return loaded(*std::move(code));
  }

  Result<KernelPointer> load(const compiler::Code &code) const override {
    auto kernel = compiler::isolated([&] { return emulator::Kernel::load(code); });
    SAMP_TRY(kernel);
    return KernelPointer(std::make_shared<EmulatedKernel>(*std::move(kernel)));
  }

private:
  std::string identity_;
};

} // namespace

Result<std::unique_ptr<Backend>> makeEmulatorBackend() {
  // The first architecture with clusters, so that every kind of schedule can be emulated.
  const Result<compiler::Target> target = compiler::targetNamed("sm_90");
  SAMP_TRY(target);
  return std::unique_ptr<Backend>(std::make_unique<EmulatorBackend>(*target));
}

} // namespace samp::jit
