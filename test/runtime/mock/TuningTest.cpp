// Which launches a stored tuning reaches.
#include "runtime/jit/Bundler.h"
#include "runtime/jit/Schedules.h"
#include "test/runtime/Support.h"
#include "test/runtime/mock/MockDriver.h"

namespace samp::test {
namespace {

class MockTuningTest : public RuntimeTest {
protected:
  void save() const { writeFile(cache.path("tuning.tsv"), store::encodeTunings({tuning})); }

  [[nodiscard]] Program fresh() const { return valueOf(Program::compile(text)); }

  static unsigned clusterOf(const Program &program, int64_t rows, const Launch &launch = {},
                            int gpu = mock::kSm90) {
    const Device device = Device::cuda(gpu);
    const auto x =
        TensorView::matrix(reinterpret_cast<void *>(1ULL << 46), DType::F32, device, rows, kCols);
    const auto indices =
        TensorView::vector(reinterpret_cast<void *>(4096), DType::I64, device, rows);
    EXPECT_OK(program.run({&x, 1}, {&indices, 1}, launch));
    return mock::lastLaunch().cluster;
  }

  static constexpr int64_t kCols = 60000, kMany = 9000;
  const std::string text = argmaxProgram(kCols);
  const std::shared_ptr<const compiler::Module> module = valueOf(compiler::Module::parse(text, {}));
  /// By default so many rows take no clusters.
  store::Tuning tuning{jit::tuningKeyOf(*module), 0, "Mock GPU 0", 90, 132, kMany,
                       "team=256,cluster=4"};
};

TEST_F(MockTuningTest, ReplacesTheScheduleOfOneRangeOnOneKindOfGpu) {
  const unsigned oneRow = clusterOf(fresh(), 1);
  ASSERT_EQ(clusterOf(fresh(), kMany), 1U);
  save();
  EXPECT_EQ(clusterOf(fresh(), kMany), 4U);
  EXPECT_EQ(clusterOf(fresh(), 2 * kMany), 4U);
  EXPECT_EQ(clusterOf(fresh(), 1), oneRow);
  EXPECT_EQ(clusterOf(fresh(), kMany, {}, mock::kSm90WithSmallClusters), 1U);
  EXPECT_EQ(valueOf(jit::schedulesOn(Device::cuda(), *module, "")).at(0).size(),
            valueOf(module->variants(0, {})).size());

  Launch launch;
  launch.schedule = "cluster=2";
  EXPECT_EQ(clusterOf(fresh(), kMany, launch), 2U);
  tuning.program =
      jit::tuningKeyOf(*valueOf(compiler::Module::parse(argmaxProgram(kCols + 4), {})));
  save();
  EXPECT_EQ(clusterOf(fresh(), kMany), 1U);
}

TEST_F(MockTuningTest, ALaterChangeDoesNotUndoAWarmUp) {
  const Program program = fresh();
  clusterOf(program, 1, Launch::warmUp(kMany, kMany));
  save();
  setStrict(true);
  EXPECT_EQ(clusterOf(program, kMany), 1U);
}

TEST_F(MockTuningTest, WhatCannotBeReadIsAWarning) {
  testing::internal::CaptureStderr();
  tuning.schedule = "wings=2";
  save();
  EXPECT_EQ(clusterOf(fresh(), kMany), 1U);
  writeFile(cache.path("tuning.tsv"), "samp-tuning 9\n");
  EXPECT_EQ(clusterOf(fresh(), kMany), 1U);
  EXPECT_THAT(testing::internal::GetCapturedStderr(),
              testing::AllOf(testing::HasSubstr("ignoring a tuning of argmax"),
                             testing::HasSubstr("got version 9")));
}

TEST_F(MockTuningTest, ABadLineAndAMissingNamedFileAreWarnings) {
  testing::internal::CaptureStderr();
  EXPECT_EQ(clusterOf(fresh(), kMany), 1U);
  EXPECT_EQ(testing::internal::GetCapturedStderr(), "");

  testing::internal::CaptureStderr();
  const ScopedVariable named("SAMP_TUNING_FILE", cache.path("mine.tsv").c_str());
  EXPECT_EQ(clusterOf(fresh(), kMany), 1U);
  writeFile(cache.path("mine.tsv"), store::encodeTunings({tuning}) + "oops\n");
  EXPECT_EQ(clusterOf(fresh(), kMany), 4U);
  EXPECT_THAT(testing::internal::GetCapturedStderr(),
              testing::AllOf(testing::HasSubstr("mine.tsv: No such file"),
                             testing::HasSubstr("mine.tsv: skipping line 4: expected 8 fields")));
}

TEST_F(MockTuningTest, AMistypedDeviceIsNamedOnce) {
  const auto warningsWith = [&](const char *device, int arch, int multiprocessors) {
    std::tie(tuning.device, tuning.arch, tuning.multiprocessors) =
        std::tuple(device, arch, multiprocessors);
    save();
    testing::internal::CaptureStderr();
    EXPECT_EQ(clusterOf(fresh(), kMany), 1U);
    return testing::internal::GetCapturedStderr();
  };
  EXPECT_THAT(warningsWith("Mock GPU O", 90, 132),
              testing::ContainsRegex("'Mock GPU O' .*this device is 'Mock GPU 0'"));
  EXPECT_EQ(warningsWith("Mock GPU O", 90, 132), "");
  EXPECT_THAT(warningsWith("Mock GPU 0", 90, 123), testing::HasSubstr("123 multiprocessors"));
  EXPECT_EQ(warningsWith("Another GPU", 80, 108), "");
  EXPECT_EQ(warningsWith("emulator", 90, 132), "");
}

TEST_F(MockTuningTest, ABundleTakesThoseOfItsArchitecture) {
  const auto clusterInBundle = [&] {
    const std::array targets{valueOf(compiler::targetNamed("sm_90"))};
    const store::BundledProgram program =
        valueOf(jit::bundleProgram(*module, targets, "", {tuning}));
    return std::ranges::lower_bound(program.builds.at(0).kernels.at(0), kMany, {},
                                    &store::BundledVariant::maxRows)
        ->aligned.entry.cluster;
  };
  EXPECT_EQ(clusterInBundle(), 4);
  tuning.device = "emulator";
  EXPECT_EQ(clusterInBundle(), 1);
}

} // namespace
} // namespace samp::test
