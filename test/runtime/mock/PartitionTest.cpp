// Launches in contexts that have a part of the GPU, and so place only small clusters.
#include "runtime/cuda/Gpu.h"
#include "runtime/cuda/Graph.h"
#include "runtime/jit/Bundler.h"
#include "runtime/launch/Errors.h"
#include "test/runtime/LoadedBundle.h"
#include "test/runtime/Support.h"
#include "test/runtime/mock/MockDriver.h"

namespace samp::test {
namespace {

using mock::replacePartition;
using mock::state;

/// Each test has a column count of its own, since kernels last as long as the process.
class MockPartitionTest : public RuntimeTest {
protected:
  /// The size of the cluster that `argmax` launched.
  static unsigned clusterOf(int64_t cols, const Launch &launch, int64_t rows = 1) {
    const Device gpu = Device::cuda(mock::kSm90);
    EXPECT_OK(argmax(TensorView::matrix(kInput, DType::F32, gpu, rows, cols),
                     TensorView::vector(kOutput, DType::I64, gpu, rows), launch));
    return mock::lastLaunch().cluster;
  }

  static Result<unsigned> clusterOf(const LoadedBundle &bundle, int64_t cols, Stream stream,
                                    int64_t rows = 1) {
    const samp_tensor x{kInput, SAMP_F32, 2, rows, cols, cols}, y{kOutput, SAMP_I64, 1, rows, 1, 1};
    SAMP_TRY(bundle.launch({x}, {y}, stream));
    return mock::lastLaunch().cluster;
  }

  inline static void *const kInput = reinterpret_cast<void *>(1ULL << 46);
  inline static void *const kOutput = reinterpret_cast<void *>(4096);
};

TEST_F(MockPartitionTest, EachStreamGetsTheLargestClusterThatFitsIt) {
  // The small partition is first, and must not decide for the others.
  EXPECT_EQ(clusterOf(262000, replacePartition(1)), 1U);
  for (const unsigned size : {16, 8, 2, 16, 1}) {
    EXPECT_EQ(clusterOf(262000, replacePartition(size)), size);
    EXPECT_EQ(clusterOf(262000, nullptr), 16U);
  }
}

TEST_F(MockPartitionTest, TheDefaultStreamIsInTheCurrentContext) {
  EXPECT_EQ(clusterOf(262004, nullptr), 16U);
  const cuda::Driver &driver = *cuda::Driver::get();
  cuda::Handle context = replacePartition(8);
  driver.pushContext(context);
  EXPECT_EQ(clusterOf(262004, nullptr), 8U);
  driver.popContext(&context);
}

TEST_F(MockPartitionTest, AContextIsAskedOnce) {
  Stream stream = replacePartition(8);
  clusterOf(262008, stream);
  clusterOf(262008, nullptr);
  const int64_t asked = state().clusterQueries;
  EXPECT_EQ(clusterOf(262008, stream), 8U);
  EXPECT_EQ(clusterOf(262008, nullptr), 16U);
  EXPECT_EQ(state().clusterQueries, asked);
}

TEST_F(MockPartitionTest, ARefusedLaunchOverrulesTheDriversEstimate) {
  const int64_t launched = state().launches;
  EXPECT_EQ(clusterOf(262012, replacePartition(2, 16)), 2U);
  EXPECT_EQ(state().launches - launched, 1);
}

TEST_F(MockPartitionTest, AWarmUpServesEveryContextForOneMoreKernel) {
  for (const auto &[cols, schedule] :
       {std::pair{262016, ""}, {262017, ""}, {262020, "cluster=8"}}) {
    Launch launch = Launch::warmUp(1, 1);
    launch.schedule = schedule;
    const int64_t compiled = state().ptxCompilations;
    clusterOf(cols, launch);
    EXPECT_EQ(state().ptxCompilations - compiled, 2);
    setStrict(true);
    launch.warmUpRows.reset();
    EXPECT_GE(clusterOf(cols, launch), 8U);
    launch.stream = replacePartition(4);
    EXPECT_EQ(clusterOf(cols, launch), 1U);
  }
}

TEST_F(MockPartitionTest, AWarmUpLoadsTheBestKernelForItsOwnStream) {
  Launch launch = Launch::warmUp(1, 1);
  launch.stream = replacePartition(8);
  clusterOf(262024, launch);
  setStrict(true);
  EXPECT_EQ(clusterOf(262024, launch.stream), 8U);
}

TEST_F(MockPartitionTest, ANewContextMayTurnUpDuringACapture) {
  const cuda::ContextScope context(*valueOf(cuda::Gpu::get(mock::kSm90)));
  Stream stream = replacePartition(8);
  EXPECT_OK(cuda::capture(*cuda::Driver::get(), stream, cuda::CaptureMode::Global, [&] {
    EXPECT_EQ(clusterOf(262028, stream), 8U);
    return Status();
  }));
}

TEST_F(MockPartitionTest, TheReleasedBundleLaunchesInEveryContext) {
  const LoadedBundle bundle(releasedBundle(), "greedy");
  const unsigned whole = valueOf(clusterOf(bundle, 32768, nullptr));
  ASSERT_GT(whole, 2U);
  for (const unsigned size : {1, 2, 4, 8})
    EXPECT_LE(valueOf(clusterOf(bundle, 32768, replacePartition(size, 2 * size))), size);
  EXPECT_EQ(valueOf(clusterOf(bundle, 32768, nullptr)), whole);
}

TEST_F(MockPartitionTest, ABundleAlwaysHasAScheduleWithoutClusters) {
  const std::array targets{valueOf(compiler::targetNamed("sm_90"))};
  store::BundledProgram program =
      valueOf(jit::bundleProgram(*valueOf(compiler::Module::parse(argmaxProgram(32768), {})),
                                 targets, "team=128,cluster=4,depth=1,registers=64"));
  const auto load = [&] {
    writeFile(cache.path("b"), store::encodeBundle({program}));
    return LoadedBundle(cache.path("b"), "argmax");
  };
  EXPECT_EQ(valueOf(clusterOf(load(), 32768, nullptr, 9000)), 4U);
  EXPECT_EQ(valueOf(clusterOf(load(), 32768, replacePartition(2), 9000)), 1U);

  // Release 0.1 did not add one.
  program.builds[0].kernels[0].pop_back();
  EXPECT_ERROR(clusterOf(load(), 32768, replacePartition(2)), NotCompiled, "bundle it again");
}

} // namespace
} // namespace samp::test
