// Measures what the runtime costs the host: a first call with an empty disk cache and with a full
// one, and a later call beside the driver's own launch of the same kernel. It needs a GPU.
#include "runtime/bench/Timing.h"
#include "runtime/cuda/CudaKernel.h"
#include "runtime/cuda/Graph.h"
#include "runtime/ops/OpTable.h"
#include "samp/samp.h"

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <sys/wait.h>
#include <unistd.h>

namespace samp {
namespace {

using Clock = std::chrono::steady_clock;

constexpr Device kGpu = Device::cuda();
constexpr int64_t kRows = 1, kCols = 128256, kK = 8;
/// Few enough that the driver's queue never fills, which would time the GPU instead.
constexpr int kLaunchesPerBatch = 200;
constexpr int kBatches = 201;

double microsecondsSince(Clock::time_point start) {
  return std::chrono::duration<double, std::micro>(Clock::now() - start).count();
}

struct Operands {
  static Result<Operands> create(int64_t cols) {
    const auto x = Tensor::matrix(DType::BF16, kGpu, kRows, cols);
    const auto values = Tensor::matrix(DType::BF16, kGpu, kRows, kK);
    const auto indices = Tensor::matrix(DType::I64, kGpu, kRows, kK);
    for (const auto *tensor : {&x, &values, &indices})
      SAMP_TRY(*tensor);
    SAMP_TRY(x->copyFromHost(std::vector<char>(x->bytes()).data()));
    return Operands{*x, *values, *indices};
  }

  Status run(Stream stream = nullptr) const { return topk(x, values, indices, {}, stream); }

  Tensor x, values, indices;
};

Status printFirstCalls(const char *cache) {
  for (const int64_t cols : {kCols, int64_t{151936}}) {
    const Result<Operands> operands = Operands::create(cols);
    SAMP_TRY(operands);
    const Clock::time_point start = Clock::now();
    SAMP_TRY(operands->run());
    std::printf("%s shape of a process, %s disk cache: %.1f ms\n",
                cols == kCols ? "first" : "second", cache, microsecondsSince(start) / 1e3);
    SAMP_TRY(synchronize(kGpu));
  }
  return {};
}

/// The kernel of `Operands::run`, with everything for `cuLaunchKernelEx` prepared.
class RawLaunch {
public:
  Status prepare(const cuda::Gpu &gpu, const Operands &operands, Stream stream) {
    ops::Request request(*ops::findOp("topk"));
    const TensorView &x = operands.x;
    SAMP_TRY(request.setInput("x", {x.dtype, x.rank, x.cols}, x.rows));
    SAMP_TRY(request.setAttribute("k", kK));
    const auto text = ops::programText(request);
    SAMP_TRY(text);
    const auto module = compiler::Module::parse(*text, {});
    SAMP_TRY(module);
    const auto device = bench::describe(kGpu);
    SAMP_TRY(device);
    const auto variants = (*module)->variants(0, device->target);
    SAMP_TRY(variants);
    const auto code =
        (*module)->emit({0, device->target, variants->front().schedule}, compiler::Stage::Ptx);
    SAMP_TRY(code);
    SAMP_TRY(load(gpu, *code));
    configure(code->entry, stream);

    const std::array views{operands.x.view(), operands.values.view(), operands.indices.view()};
    Call call((*module)->plan());
    SAMP_TRY(call.bindInputs(std::span(views).first(1)));
    SAMP_TRY(call.bindOutputs(std::span(views).last(2)));
    for (const uint64_t &parameter : call.parameters((*module)->plan().kernels[0], parameters_))
      addresses_.push_back(const_cast<uint64_t *>(&parameter));
    return {};
  }

  Status run(const cuda::Driver &driver) {
    return driver.check(driver.launch(&config_, function_, addresses_.data(), nullptr), "launch");
  }

private:
  Status load(const cuda::Gpu &gpu, const compiler::Code &code) {
    const cuda::Driver &driver = *gpu.driver;
    const auto check = [&](cuda::Outcome outcome) { return driver.check(outcome, "load"); };
    const auto cubin = cuda::assemble(gpu, code.image);
    SAMP_TRY(cubin);
    cuda::Handle library = nullptr, kernel = nullptr;
    SAMP_TRY(check(
        driver.loadLibrary(&library, cubin->data(), nullptr, nullptr, 0, nullptr, nullptr, 0)));
    library_ = {library, driver.unloadLibrary};
    SAMP_TRY(check(driver.libraryKernel(&kernel, library, code.entry.symbol.c_str())));
    SAMP_TRY(check(driver.setKernelAttribute(cuda::KernelAttribute::MaxDynamicSharedBytes,
                                             code.entry.sharedBytes, kernel, gpu.handle)));
    if (code.entry.cluster > 1)
      SAMP_TRY(check(driver.setKernelAttribute(cuda::KernelAttribute::NonPortableClusterAllowed, 1,
                                               kernel, gpu.handle)));
    return check(driver.kernelFunction(&function_, kernel));
  }

  void configure(const compiler::Entry &entry, Stream stream) {
    if (entry.cluster > 1)
      attributes_.push_back({cuda::LaunchAttributeId::ClusterDimension,
                             {static_cast<unsigned>(entry.cluster), 1, 1}});
    if (entry.overlapsLaunch)
      attributes_.push_back({cuda::LaunchAttributeId::ProgrammaticStreamSerialization, {1}});
    config_ = {{static_cast<unsigned>(entry.blocks(kRows)), 1, 1},
               {static_cast<unsigned>(entry.threads), 1, 1},
               static_cast<unsigned>(entry.sharedBytes),
               stream,
               attributes_.data(),
               static_cast<unsigned>(attributes_.size())};
  }

  cuda::Owned library_{nullptr, nullptr};
  cuda::Handle function_ = nullptr;
  std::vector<cuda::LaunchAttribute> attributes_;
  cuda::LaunchConfig config_{};
  std::array<uint64_t, kMaxParameters> parameters_{};
  std::vector<void *> addresses_;
};

Status printLaunchCost() {
  const auto gpu = cuda::Gpu::get(0);
  SAMP_TRY(gpu);
  const cuda::Driver &driver = *(*gpu)->driver;
  const cuda::ContextScope context(**gpu);
  SAMP_TRY(context.status());
  const auto stream = cuda::createStream(driver);
  SAMP_TRY(stream);
  const Result<Operands> operands = Operands::create(kCols);
  SAMP_TRY(operands);
  RawLaunch raw;
  SAMP_TRY(raw.prepare(**gpu, *operands, stream->get()));

  std::vector<double> ours, theirs;
  const auto timeBatch = [&](std::vector<double> &times, const auto &launch) -> Status {
    const Clock::time_point start = Clock::now();
    for (int i = 0; i < kLaunchesPerBatch; ++i)
      SAMP_TRY(launch());
    times.push_back(microsecondsSince(start) / kLaunchesPerBatch);
    return synchronize(kGpu, stream->get());
  };
  for (int batch = 0; batch < kBatches; ++batch) {
    SAMP_TRY(timeBatch(ours, [&] { return operands->run(stream->get()); }));
    SAMP_TRY(timeBatch(theirs, [&] { return raw.run(driver); }));
  }
  std::ranges::sort(ours);
  std::ranges::sort(theirs);
  const double call = ours[kBatches / 2], launch = theirs[kBatches / 2];
  std::printf("samp::topk: %.2f us; cuLaunchKernelEx: %.2f us; difference: %.2f us (medians, %s)\n",
              call, launch, call - launch, (*gpu)->name.c_str());
  return {};
}

int exitCodeOf(const Status &status) {
  if (!status.ok())
    std::fprintf(stderr, "error: %s\n", status.message().c_str());
  std::fflush(stdout);
  return status.ok() ? 0 : 1;
}

int measure() {
  // The child fills the cache. It starts before the driver does, which cannot be forked.
  const pid_t child = fork();
  if (child == 0)
    _exit(exitCodeOf(printFirstCalls("empty")));
  int status = 0;
  if (child < 0 || waitpid(child, &status, 0) != child || status != 0)
    return 1;
  return exitCodeOf(printFirstCalls("full")) != 0 ? 1 : exitCodeOf(printLaunchCost());
}

} // namespace
} // namespace samp

int main() {
  std::string cache = std::filesystem::temp_directory_path() / "samp-launch-cost-XXXXXX";
  if (!mkdtemp(cache.data()))
    return samp::exitCodeOf(samp::invalid("cannot create ", cache));
  setenv("SAMP_CACHE_DIR", cache.c_str(), 1);
  // The driver has a cache of its own, which would hide its share of a compilation.
  setenv("CUDA_CACHE_DISABLE", "1", 1);
  const int code = samp::measure();
  std::filesystem::remove_all(cache);
  return code;
}
