// Launches in green contexts, which have a part of a real GPU.
#include "runtime/cuda/Gpu.h"
#include "runtime/cuda/Graph.h"
#include "runtime/launch/Errors.h"
#include "test/runtime/LoadedBundle.h"
#include "test/runtime/Support.h"

#include <dlfcn.h>

namespace samp::test {
namespace {

using cuda::Handle;

constexpr Device kGpu = Device::cuda();

/// For the driver's functions that the runtime has no use for.
template <class... Arguments>
Status callDriver(const char *name, Arguments... arguments) {
  void *function = dlsym(dlopen("libcuda.so.1", RTLD_NOW), name);
  if (!function)
    return failure(ErrorCode::Unavailable, "the driver has no ", name);
  return cuda::Driver::get()->check(
      reinterpret_cast<cuda::Outcome (*)(Arguments...)>(function)(arguments...), name);
}

/// By multiprocessors, and whether they are scheduled together.
class GreenContextTest : public RuntimeTest,
                         public testing::WithParamInterface<std::tuple<unsigned, bool>> {
protected:
  void SetUp() override {
    const Result<const cuda::Gpu *> gpu = cuda::Gpu::get(0);
    if (!gpu.ok())
      GTEST_SKIP() << gpu.status().message();
    driver = (*gpu)->driver;
    const auto [multiprocessors, coscheduled] = GetParam();
    if (driver->version < 12050 || std::cmp_less((*gpu)->multiprocessors, multiprocessors))
      GTEST_SKIP() << "this driver and GPU have no such green context";
    primary.emplace(**gpu);
    ASSERT_OK(primary->status());

    // The constants are cuda.h's. The arrays have room for any version of its CUdevResource.
    constexpr int kMultiprocessors = 1;
    constexpr unsigned kIgnoreCoscheduling = 1, kWithDefaultStream = 1;
    std::array<uint64_t, 128> whole{}, part{};
    unsigned parts = 1;
    Handle description = nullptr;
    ASSERT_OK(callDriver("cuDeviceGetDevResource", (*gpu)->handle, &whole, kMultiprocessors));
    ASSERT_OK(callDriver("cuDevSmResourceSplitByCount", &part, &parts, &whole, Handle{},
                         coscheduled ? 0 : kIgnoreCoscheduling, multiprocessors));
    ASSERT_OK(callDriver("cuDevResourceGenerateDesc", &description, &part, 1U));
    ASSERT_OK(
        callDriver("cuGreenCtxCreate", &green, description, (*gpu)->handle, kWithDefaultStream));
    ASSERT_OK(callDriver("cuGreenCtxStreamCreate", &stream, green, cuda::kNonBlockingStream, 0));
  }

  void TearDown() override {
    if (stream)
      driver->destroyStream(stream);
    if (green)
      EXPECT_OK(callDriver("cuGreenCtxDestroy", green));
  }

  /// Each round has other peaks, so a launch that did nothing fails.
  void expectRight(TopkCase &problem, Stream on, const std::function<Status()> &launch) {
    ASSERT_OK(problem.fill(++round, on));
    ASSERT_OK(launch());
    EXPECT_TRUE(problem.isRight(on)) << problem.rows << " rows";
  }

  const cuda::Driver *driver = nullptr;
  std::optional<cuda::ContextScope> primary;
  Handle green = nullptr;
  Stream stream = nullptr;
  inline static int round = 0;
};

constexpr std::array kRows{1, 8, 30, 60};

TEST_P(GreenContextTest, ItsStreamAndTheWholeGpuTakeTurns) {
  for (const int rows : kRows) {
    TopkCase problem(kGpu, rows, 128256, 8);
    for (Stream on : {Stream{}, stream, Stream{}, stream})
      expectRight(problem, on, [&] { return problem.run(on); });
  }
}

TEST_P(GreenContextTest, ItIsCurrentWithTheDefaultStream) {
  TopkCase problem(kGpu, 1, 128256, 8);
  Handle context = nullptr;
  ASSERT_OK(callDriver("cuCtxFromGreenCtx", &context, green));
  ASSERT_OK(driver->check(driver->pushContext(context), "enter it"));
  for (Stream on : {Stream{}, stream})
    expectRight(problem, on, [&] { return problem.run(on); });
  driver->popContext(&context);
}

TEST_P(GreenContextTest, AWarmUpOnTheWholeGpuServesItsGraphsInStrictMode) {
  TopkCase problem(kGpu, 1, 128260, 8);
  ASSERT_OK(problem.run(Launch::warmUp(1, 1)));
  setStrict(true);
  const auto graph = cuda::capture(*driver, stream, cuda::CaptureMode::Global,
                                   [&] { return problem.run(stream); });
  ASSERT_OK(graph);
  expectRight(problem, stream,
              [&] { return driver->check(driver->launchGraph(graph->get(), stream), "replay"); });
}

TEST_P(GreenContextTest, SumsHaveTheBitsOfTheWholeGpu) {
  constexpr int64_t kCols = 151936;
  std::vector<float> logits(kCols);
  for (int64_t i = 0; i < kCols; ++i)
    logits[i] = static_cast<float>(i * 7919 % 1009) / 97;
  const Tensor x = valueOf(Tensor::matrix(DType::F32, kGpu, 1, kCols));
  const Tensor y = valueOf(Tensor::vector(DType::F32, kGpu, 1));
  ASSERT_OK(x.copyFromHost(logits.data()));
  const auto sumOn = [&](Stream on) {
    float sum = 0;
    EXPECT_OK(y.copyFromHost(&sum, on));
    EXPECT_OK(logsumexp(x, y, on));
    EXPECT_OK(y.copyToHost(&sum, on));
    return sum;
  };
  EXPECT_EQ(sumOn(stream), sumOn(nullptr));
}

TEST_P(GreenContextTest, TheLoaderLaunchesTheReleasedBundle) {
  if (valueOf(cuda::Gpu::get(0))->arch < 90)
    GTEST_SKIP() << "the bundle is for sm_90";
  const LoadedBundle bundle(releasedBundle(), "greedy");
  for (const int rows : kRows) {
    TopkCase problem(kGpu, rows, 32768, 1);
    const samp_tensor x{problem.x.view().data, SAMP_F32, 2, rows, 32768, 32768};
    const samp_tensor best{problem.indices.view().data, SAMP_I64, 1, rows, 1, 1};
    expectRight(problem, stream, [&] { return bundle.launch({x}, {best}, stream); });
  }
}

INSTANTIATE_TEST_SUITE_P(Sizes, GreenContextTest,
                         testing::Combine(testing::Values(8U, 16U, 32U, 64U), testing::Bool()));

} // namespace
} // namespace samp::test
