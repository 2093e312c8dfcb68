#include "runtime/cuda/CudaKernel.h"

#include "runtime/cuda/ContextAnswers.h"
#include "runtime/launch/Errors.h"

namespace samp::cuda {
namespace {

constexpr int kPortableCluster = 8;
constexpr size_t kLogBytes = 8192;

using LaunchAttributes = std::array<LaunchAttribute, 2>;

class CudaKernel final : public LoadedKernel {
public:
  CudaKernel(const Gpu &gpu, const compiler::Entry &entry)
      : LoadedKernel(entry), gpu_(gpu), driver_(*gpu.driver) {}
  CudaKernel(const CudaKernel &) = delete;
  CudaKernel &operator=(const CudaKernel &) = delete;

  ~CudaKernel() override {
    const RelaxedCaptureScope relaxed(driver_);
    if (library_)
      driver_.unloadLibrary(library_);
  }

  Status load(const std::string &cubin) {
    const ContextScope context(gpu_);
    SAMP_TRY(context.status());
    const RelaxedCaptureScope relaxed(driver_);
    const std::string action = concat("load the kernel ", entry().symbol);
    Handle library = nullptr;
    SAMP_TRY(driver_.check(
        driver_.loadLibrary(&library, cubin.data(), nullptr, nullptr, 0, nullptr, nullptr, 0),
        action));
    library_ = library;
    SAMP_TRY(
        driver_.check(driver_.libraryKernel(&kernel_, library_, entry().symbol.c_str()), action));

    // The default limit of 48 KiB counts static shared memory too, so it is always stated.
    if (entry().sharedBytes > 0)
      SAMP_TRY(driver_.check(
          set(KernelAttribute::MaxDynamicSharedBytes, entry().sharedBytes),
          concat("give ", entry().symbol, " ", entry().sharedBytes, " bytes of shared memory")));
    if (entry().cluster > kPortableCluster)
      clusterAllowed_ = set(KernelAttribute::NonPortableClusterAllowed, 1) == Outcome::Success;

    // The driver loads lazily. Asking for the function keeps that stall out of the first launch.
    Handle function = nullptr;
    return driver_.check(driver_.kernelFunction(&function, kernel_), action);
  }

  [[nodiscard]] bool fits(Stream stream) const override {
    if (entry().cluster == 1)
      return true;
    const ContextScope scope(gpu_);
    const std::optional<Context> context = Context::of(driver_, stream);
    if (!context || !clusterAllowed_)
      return false;
    if (const std::optional<bool> known = fitsIn_.find(*context)) [[likely]]
      return *known;
    const bool placed = canPlaceCluster(*context, stream);
    fitsIn_.set(*context, placed);
    return placed;
  }

  Status launch(const Call &call, const compiler::Kernel &kernel,
                std::span<const uint64_t> parameters, Stream stream) const override {
    const ContextScope context(gpu_);
    SAMP_TRY(context.status());
    std::array<void *, kMaxParameters> addresses;
    for (size_t i = 0; i < parameters.size(); ++i)
      addresses[i] = const_cast<uint64_t *>(&parameters[i]);

    LaunchAttributes attributes;
    LaunchConfig config = configFor(entry().blocks(call.launchedRows(kernel)), stream, attributes);
    if (entry().overlapsLaunch && driver_.version >= kDriverThatCapturesOverlap)
      attributes[config.attributeCount++] = {LaunchAttributeId::ProgrammaticStreamSerialization,
                                             {1}};
    const Outcome outcome = driver_.launch(&config, kernel_, addresses.data(), nullptr);
    if (outcome == Outcome::Success) [[likely]]
      return {};
    // The driver's answer about clusters is an estimate, and the launch has the last word.
    if (outcome == Outcome::InvalidClusterSize)
      if (const std::optional<Context> refusing = Context::of(driver_, stream))
        fitsIn_.set(*refusing, false);
    return driver_.check(outcome, concat("launch ", entry().symbol));
  }

private:
  [[nodiscard]] Outcome set(KernelAttribute attribute, int value) const {
    return driver_.setKernelAttribute(attribute, value, kernel_, gpu_.handle);
  }

  LaunchConfig configFor(int64_t blocks, Stream stream, LaunchAttributes &attributes) const {
    LaunchConfig config{{static_cast<unsigned>(blocks), 1, 1},
                        {static_cast<unsigned>(entry().threads), 1, 1},
                        static_cast<unsigned>(entry().sharedBytes),
                        stream,
                        attributes.data(),
                        0};
    if (entry().cluster > 1)
      attributes[config.attributeCount++] = {LaunchAttributeId::ClusterDimension,
                                             {static_cast<unsigned>(entry().cluster), 1, 1}};
    return config;
  }

  /// No device attribute gives the largest cluster: it depends on the kernel, and on the part of
  /// the GPU that a context has.
  bool canPlaceCluster(Context context, Stream stream) const {
    const RelaxedCaptureScope relaxed(driver_);
    // Every driver answers for a function of the current context. Another context must not be
    // made current, since a green one belongs to one thread at a time; its stream stands for it.
    Handle current = nullptr, subject = kernel_;
    if (driver_.currentContext(&current) == Outcome::Success && current == context.handle) {
      if (driver_.kernelFunction(&subject, kernel_) != Outcome::Success)
        return false;
      stream = nullptr;
    }
    LaunchAttributes attributes;
    const LaunchConfig config = configFor(entry().cluster, stream, attributes);
    int largest = 0, clusters = 0;
    return driver_.maxClusterSize(&largest, subject, &config) == Outcome::Success &&
           largest >= entry().cluster &&
           driver_.maxActiveClusters(&clusters, subject, &config) == Outcome::Success &&
           clusters > 0;
  }

  const Gpu &gpu_;
  const Driver &driver_;
  Handle library_ = nullptr;
  Handle kernel_ = nullptr;
  bool clusterAllowed_ = true;
  mutable ContextAnswers fitsIn_;
};

} // namespace

Result<std::string> assemble(const Gpu &gpu, const std::string &ptx) {
  const Driver &driver = *gpu.driver;
  const ContextScope context(gpu);
  SAMP_TRY(context.status());
  const RelaxedCaptureScope relaxed(driver);

  // The driver keeps these three until the link is destroyed.
  std::string log(kLogBytes, '\0');
  std::array options{JitOption::ErrorLog, JitOption::ErrorLogBytes};
  std::array<void *, 2> values{log.data(), reinterpret_cast<void *>(kLogBytes)};

  Handle link = nullptr;
  Outcome outcome = driver.createLink(options.size(), options.data(), values.data(), &link);
  SAMP_TRY(driver.check(outcome, "start the driver's PTX compiler"));
  const Owned owner(link, driver.destroyLink);
  outcome = driver.addToLink(link, JitInput::Ptx, const_cast<char *>(ptx.c_str()), ptx.size() + 1,
                             "kernel.ptx", 0, nullptr, nullptr);
  void *cubin = nullptr;
  size_t bytes = 0;
  if (outcome == Outcome::Success)
    outcome = driver.completeLink(link, &cubin, &bytes);
  if (const Status status = driver.check(outcome, "compile PTX"); !status.ok())
    return failure(status.code(), status.message(), log[0] == '\0' ? "" : "\n", log.c_str());
  return std::string(static_cast<const char *>(cubin), bytes);
}

Result<std::shared_ptr<const LoadedKernel>> load(const Gpu &gpu, const compiler::Entry &entry,
                                                 const std::string &cubin) {
  auto kernel = std::make_shared<CudaKernel>(gpu, entry);
  SAMP_TRY(kernel->load(cubin));
  return std::shared_ptr<const LoadedKernel>(std::move(kernel));
}

} // namespace samp::cuda
