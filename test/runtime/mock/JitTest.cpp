// What the C++ API asks of the CUDA driver.
#include "runtime/bench/Timing.h"
#include "runtime/cuda/Gpu.h"
#include "runtime/cuda/Graph.h"
#include "test/runtime/Support.h"
#include "test/runtime/mock/MockDriver.h"

#include <cstdlib>
#include <malloc.h>

#ifndef SAMP_SANITIZE
static thread_local int64_t allocations = 0;

void *operator new(size_t bytes) {
  ++allocations;
  if (void *data = std::malloc(bytes))
    return data;
  throw std::bad_alloc();
}
void operator delete(void *data) noexcept { std::free(data); }
void operator delete(void *data, size_t) noexcept { std::free(data); }
#endif

namespace samp::test {
namespace {

using mock::lastLaunch;
using mock::state;

/// The mock never touches a kernel's operands, so these need no memory.
struct Argmax {
  Argmax(int gpu, int64_t rows, int64_t cols)
      : x(TensorView::matrix(reinterpret_cast<void *>(1ULL << 46), DType::F32, Device::cuda(gpu),
                             rows, cols)),
        indices(TensorView::vector(reinterpret_cast<void *>(4096), DType::I64, x.device, rows)) {}

  Status run(const Launch &launch = {}) const { return argmax(x, indices, launch); }
  Status run(const Program &program) const { return program.run({&x, 1}, {&indices, 1}); }

  TensorView x, indices;
};

const cuda::Driver &driver() { return *cuda::Driver::get(); }

int currentDevice() {
  int device = 0;
  return driver().currentDevice(&device) == cuda::Outcome::Success ? device : -1;
}

/// Each test has a column count of its own, since kernels last as long as the process.
using MockJitTest = RuntimeTest;

TEST_F(MockJitTest, LaunchesOnTheCallersStreamWithItsTensors) {
  EXPECT_EQ(defaultDevice(), Device::cuda());
  Argmax call(mock::kSm90, 3, 128000);
  call.x.rowStride = 128256;
  ASSERT_OK(call.run(&call));
  EXPECT_EQ(lastLaunch().stream, &call);
  EXPECT_THAT(lastLaunch().parameters,
              testing::IsSupersetOf<uint64_t>({1ULL << 46, 128256, 4096, 3}));
  EXPECT_GT(lastLaunch().cluster, 1U);
  EXPECT_EQ(lastLaunch().blocks, 3 * lastLaunch().cluster);
}

TEST_F(MockJitTest, UsesTheTensorsGpuAndRestoresTheCallersContext) {
  ASSERT_OK(Argmax(mock::kSm80, 1, 128004).run());
  EXPECT_EQ(currentDevice(), -1);
  const cuda::ContextScope context(*valueOf(cuda::Gpu::get(mock::kSm90)));
  ASSERT_OK(Argmax(mock::kSm80, 1, 128004).run());
  EXPECT_EQ(lastLaunch().device, mock::kSm80);
  EXPECT_EQ(lastLaunch().arch, 80);
  EXPECT_EQ(lastLaunch().cluster, 1U);
  EXPECT_FALSE(lastLaunch().overlaps);
  EXPECT_EQ(currentDevice(), mock::kSm90);
}

TEST_F(MockJitTest, ShrinksClustersThatTheGpuCannotPlace) {
  Launch launch;
  launch.schedule = "cluster=16";
  ASSERT_OK(Argmax(mock::kSm90, 1, 262144).run(launch));
  EXPECT_EQ(lastLaunch().cluster, 16U);
  ASSERT_OK(Argmax(mock::kSm90WithSmallClusters, 1, 262144).run(launch));
  EXPECT_EQ(lastLaunch().cluster, 8U);
}

TEST_F(MockJitTest, HandlesGpusThatAreTooNewOrTooOld) {
  ASSERT_OK(Argmax(mock::kSm121, 1, 128008).run());
  // The PTX of sm_121 is 8.8.
  EXPECT_EQ(lastLaunch().arch, 120);
  EXPECT_ERROR(Argmax(mock::kSm75, 1, 128008).run(), Unavailable,
               "Mock GPU 3 is too old: expected sm_80 or later, got sm_75");
  EXPECT_ERROR(Argmax(9, 1, 128008).run(), Unavailable, "no device cuda:9; the driver reports 7");
}

TEST_F(MockJitTest, GivesTheDriversLogAndRecovers) {
  const Argmax call(mock::kSm90, 1, 128012);
  state().rejectPtx = true;
  EXPECT_ERROR(call.run(), DeviceError, "(MOCK_ERROR)\nptxas application ptx input, line 1");
  state().rejectPtx = false;
  EXPECT_OK(call.run());
}

TEST_F(MockJitTest, CompilesAndLoadsDuringACapture) {
  const cuda::ContextScope context(*valueOf(cuda::Gpu::get(mock::kSm90)));
  EXPECT_OK(cuda::capture(driver(), nullptr, cuda::CaptureMode::Global,
                          [] { return Argmax(mock::kSm90, 1, 128016).run(); }));
  cuda::CaptureMode mode = cuda::CaptureMode::Global;
  driver().exchangeCaptureMode(&mode);
  EXPECT_EQ(mode, cuda::CaptureMode::Global);
}

TEST_F(MockJitTest, FiveKernelsServeEveryRowCount) {
  for (const int64_t cols : {50257, 128020, 256}) {
    const int64_t compiled = state().ptxCompilations, launched = state().launches;
    ASSERT_OK(Argmax(mock::kSm90, 1, cols).run(Launch::warmUp(1, 16384)));
    EXPECT_LE(state().ptxCompilations - compiled, 5);
    EXPECT_EQ(state().launches, launched);
    setStrict(true);
    for (int64_t rows = 1; rows <= 16384; ++rows)
      ASSERT_OK(Argmax(mock::kSm90, rows, cols).run());
  }
}

TEST_F(MockJitTest, StrictModeRefusesRowsAndAlignmentOutsideTheWarmUp) {
  Argmax call(mock::kSm90, 2, 128024);
  ASSERT_OK(call.run(Launch::warmUp(1, 2)));
  setStrict(true);
  EXPECT_ERROR(Argmax(mock::kSm90, 9000, 128024).run(), NotCompiled, "9000 aligned rows on cuda:0");
  call.x.rowStride += 1;
  EXPECT_ERROR(call.run(), NotCompiled, "2 unaligned rows on cuda:0");
}

TEST_F(MockJitTest, RefusesMoreRowsThanAGridHolds) {
  Argmax call(mock::kSm90, int64_t{1} << 40, 128028);
  call.x.rowStride = 0;
  EXPECT_INVALID(call.run(), "a launch has at most 2147483647");
}

TEST_F(MockJitTest, KernelsOutliveTheirProgramAndAreLoadedOnce) {
  const Argmax call(mock::kSm90, 1, 128032);
  const int64_t before = state().loadedLibraries;
  for (int i = 0; i < 3; ++i)
    ASSERT_OK(call.run(valueOf(Program::compile(argmaxProgram(128032)))));
  EXPECT_EQ(state().loadedLibraries - before, 1);
}

TEST_F(MockJitTest, RacingProcessesLeaveACubinThatNeedsNoCompiler) {
  const Argmax call(mock::kSm90, 1, 128036);
  std::vector<pid_t> children;
  for (int i = 0; i < 8; ++i)
    children.push_back(inChildProcess([&] { return call.run().ok(); }));
  for (const pid_t child : children)
    ASSERT_EQ(waitFor(child), 0);
  ASSERT_EQ(cache.files().size(), 1U);

  const int64_t compiled = state().ptxCompilations;
  const uint64_t hits = statistics().diskHits;
  ASSERT_OK(call.run());
  EXPECT_EQ(state().ptxCompilations, compiled);
  EXPECT_EQ(statistics().diskHits - hits, 1U);
  ASSERT_OK(Argmax(mock::kSm80, 1, 128036).run());
  EXPECT_EQ(state().ptxCompilations, compiled + 1);
}

TEST_F(MockJitTest, AMillionLaunchesAllocateNothing) {
#ifdef SAMP_SANITIZE
  GTEST_SKIP() << "ASan replaces the allocator";
#else
  const Argmax call(mock::kSm90, 4, 128040);
  const int64_t atStart = allocations;
  ASSERT_OK(call.run());
  ASSERT_GT(allocations, atStart) << "the library does not use this test's operator new";
  const int64_t before = allocations, launched = state().launches;
  const size_t heap = mallinfo2().uordblks;
  bool ok = true;
  for (int i = 0; i < 1000000; ++i)
    ok &= call.run().ok();
  EXPECT_EQ(mallinfo2().uordblks, heap);
  EXPECT_EQ(allocations, before);
  EXPECT_TRUE(ok);
  EXPECT_EQ(state().launches - launched, 1000000);
#endif
}

TEST_F(MockJitTest, NumbersTravelInTheParameters) {
  const Argmax call(mock::kSm90, 3, 128048);
  const auto valid =
      TensorView::vector(reinterpret_cast<void *>(8192), DType::Bool, call.x.device, 3);
  const auto passes = [&](int64_t seed) {
    EXPECT_OK(sample({call.x, seed, 5, 0.8}, call.indices, valid));
    // A null pointer, and then the bits.
    const std::array<uint64_t, 2> number{0, static_cast<uint64_t>(seed)};
    return !std::ranges::search(lastLaunch().parameters, number).empty();
  };
  EXPECT_TRUE(passes(-1));
  setStrict(true);
  for (const int64_t seed : {int64_t{7}, int64_t{1} << 40, INT64_MIN})
    EXPECT_TRUE(passes(seed)) << seed;
}

TEST_F(MockJitTest, TensorsCopyBothWays) {
  const Tensor tensor = valueOf(Tensor::vector(DType::I32, Device::cuda(mock::kSm80), 2));
  std::array<int32_t, 2> sent{4, 5}, received{};
  ASSERT_OK(tensor.copyFromHost(sent.data()));
  ASSERT_OK(tensor.copyToHost(received.data()));
  EXPECT_EQ(received, sent);
}

TEST_F(MockJitTest, TimingCapturesOnceAndEndsAFailedCapture) {
  EXPECT_INVALID(bench::timeReplays(Device::cuda(), 3,
                                    [](Stream) { return Argmax(mock::kSm90, -1, 128044).run(); }),
                 "got -1");
  const int64_t launched = state().launches;
  const auto times = bench::timeReplays(
      Device::cuda(), 3, [](Stream stream) { return Argmax(mock::kSm90, 1, 128044).run(stream); });
  EXPECT_THAT(valueOf(times), testing::ElementsAre(2000, 2000, 2000));
  EXPECT_EQ(state().launches - launched, 1);
}

} // namespace
} // namespace samp::test
