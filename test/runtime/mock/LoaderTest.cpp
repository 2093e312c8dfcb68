// What the loader asks of the CUDA driver.
#include "samp/loader.h"
#include "runtime/cuda/Driver.h"
#include "runtime/jit/Bundler.h"
#include "test/runtime/Support.h"
#include "test/runtime/mock/MockDriver.h"

namespace samp::test {
namespace {

using mock::lastLaunch;
using mock::state;

class MockLoaderTest : public testing::Test {
protected:
  ~MockLoaderTest() override { samp_program_unload(program); }

  samp_status load(const store::BundledProgram &bundled, int gpu) {
    samp_program_unload(program);
    const TemporaryFolder folder;
    writeFile(folder.path("b"), store::encodeBundle({bundled}));
    samp_bundle *bundle = nullptr;
    EXPECT_EQ(samp_bundle_open(folder.path("b").c_str(), &bundle), SAMP_OK);
    const samp_status status = samp_program_load(bundle, bundled.plan.name.c_str(), gpu, &program);
    samp_bundle_close(bundle);
    return status;
  }

  samp_status launch(int64_t rows) {
    x.rows = y.rows = rows;
    return samp_program_launch(program, &x, 1, &y, 1, nullptr, 0, this);
  }

  samp_program *program = nullptr;
  samp_tensor x{reinterpret_cast<void *>(0x10000000), SAMP_F32, 2, 0, 8, 12};
  samp_tensor y{reinterpret_cast<void *>(0x1000), SAMP_F32, 2, 0, 8, 8};
};

TEST_F(MockLoaderTest, PicksTheKernelByRowsAndAlignment) {
  ASSERT_EQ(load(handMadeProgram(90), mock::kSm90), SAMP_OK) << samp_last_error();
  ASSERT_EQ(launch(4), SAMP_OK) << samp_last_error();
  EXPECT_EQ(lastLaunch().symbol, "few");
  EXPECT_EQ(lastLaunch().blocks, 32U);
  EXPECT_EQ(lastLaunch().cluster, 16U);
  EXPECT_EQ(lastLaunch().stream, this);
  EXPECT_TRUE(lastLaunch().overlaps);
  EXPECT_EQ(lastLaunch().parameters, (std::array<uint64_t, 16>{0x10000000, 12, 0x1000, 8, 4}));
  x.row_stride = 9;
  ASSERT_EQ(launch(5), SAMP_OK);
  EXPECT_EQ(lastLaunch().symbol, "many_unaligned");
  EXPECT_EQ(lastLaunch().blocks, 3U);
}

TEST_F(MockLoaderTest, LaunchesNothingForNoRowsOrBadOperands) {
  ASSERT_EQ(load(handMadeProgram(90), mock::kSm90), SAMP_OK);
  const int64_t before = state().launches;
  EXPECT_EQ(launch(0), SAMP_OK);
  size_t bytes = 1;
  EXPECT_EQ(samp_program_scratch_bytes(program, &x, 1, &y, 1, &bytes), SAMP_OK);
  EXPECT_EQ(bytes, 0U);
  EXPECT_EQ(samp_program_launch(program, &x, SIZE_MAX / 64, &y, 1, nullptr, 0, nullptr),
            SAMP_INVALID_ARGUMENT);
  y.dtype = SAMP_I32;
  EXPECT_EQ(launch(1), SAMP_INVALID_ARGUMENT);
  EXPECT_STREQ(samp_last_error(), "copy: y: expected f32, got i32");
  EXPECT_EQ(state().launches, before);
}

TEST_F(MockLoaderTest, DescribesOperands) {
  store::BundledProgram bundled = handMadeProgram(90);
  bundled.plan.buffers[1].fill = -1;
  ASSERT_EQ(load(bundled, mock::kSm90), SAMP_OK);
  const samp_operand &input = *samp_program_input(program, 0),
                     &output = *samp_program_output(program, 0);
  EXPECT_STREQ(input.name, "x");
  EXPECT_EQ(std::tuple(input.rank, input.rows, input.cols, input.needs_fill),
            std::tuple(2, -1, 8, 0));
  EXPECT_EQ(std::tuple(output.row_group, output.needs_fill, output.fill),
            std::tuple(input.row_group, 1, -1));
  EXPECT_EQ(samp_program_input(program, 1), nullptr);
  EXPECT_EQ(samp_program_output(program, 1), nullptr);
}

TEST_F(MockLoaderTest, SkipsAScheduleWhoseClustersDoNotFit) {
  ASSERT_EQ(load(handMadeProgram(90), mock::kSm90WithSmallClusters), SAMP_OK);
  ASSERT_EQ(launch(1), SAMP_OK);
  EXPECT_EQ(lastLaunch().symbol, "many");
}

TEST_F(MockLoaderTest, TakesTheLatestBuildThatTheGpuRuns) {
  const store::BundledProgram bundled = bundleOf(argmaxProgram(8));
  y = {y.data, SAMP_I64, 1, 0, 1, 1};
  for (const auto &[gpu, arch] : {std::pair{mock::kSm80, 80}, {mock::kSm121, 90}}) {
    ASSERT_EQ(load(bundled, gpu), SAMP_OK) << samp_last_error();
    ASSERT_EQ(launch(3), SAMP_OK) << samp_last_error();
    EXPECT_EQ(lastLaunch().arch, arch);
    EXPECT_EQ(lastLaunch().device, gpu);
  }
  EXPECT_EQ(load(bundled, mock::kSm75), SAMP_NOT_COMPILED);
  EXPECT_STREQ(samp_last_error(), "argmax is bundled for sm_80, sm_90, but Mock GPU 3 is sm_75");
}

TEST_F(MockLoaderTest, CompilesPtxOnlyWhereNoCubinLoads) {
  store::BundledProgram bundled = handMadeProgram(90);
  for (store::BundledVariant &variant : bundled.builds[0].kernels[0]) {
    variant.aligned.cubin = std::string(mock::kCubinMark) + variant.aligned.ptx;
    variant.unaligned->cubin = "from a newer toolkit";
  }
  const int64_t compiled = state().ptxCompilations, loaded = state().loadedLibraries;
  ASSERT_EQ(load(bundled, mock::kSm90), SAMP_OK);
  EXPECT_EQ(state().ptxCompilations - compiled, 2);
  EXPECT_EQ(state().loadedLibraries - loaded, 4);
  samp_program_unload(std::exchange(program, nullptr));
  EXPECT_EQ(state().loadedLibraries, loaded);
}

TEST_F(MockLoaderTest, PassesOverACubinThatPtxasMayHaveMiscompiled) {
  store::BundledProgram bundled = handMadeProgram(90);
  for (store::BundledVariant &variant : bundled.builds[0].kernels[0])
    for (store::BundledCode *code : {&variant.aligned, &*variant.unaligned})
      code->cubin = std::string(mock::kCubinMark) + code->ptx;
  bundled.builds[0].kernels[0][0].aligned.ptx +=
      "\n\tnot.pred \t%p3, %p1;\n\tand.pred \t%p4, %p3, %p2;\n\tor.pred \t%p5, %p2, %p3;\n";
  const int64_t before = state().ptxCompilations;
  ASSERT_EQ(load(bundled, mock::kSm90), SAMP_OK) << samp_last_error();
  EXPECT_EQ(state().ptxCompilations - before, 1);
}

TEST_F(MockLoaderTest, ACubinServesTheLaterGpusOfItsMajorVersion) {
  store::BundledProgram bundled = handMadeProgram(80);
  for (store::BundledVariant &variant : bundled.builds[0].kernels[0])
    for (store::BundledCode *code : {&variant.aligned, &*variant.unaligned})
      code->cubin = std::string(mock::kCubinMark) + code->ptx;
  for (const auto &[gpu, compilations] :
       {std::pair{mock::kSm80, 0}, {mock::kSm86, 0}, {mock::kSm89, 0}, {mock::kSm90, 4}}) {
    const int64_t before = state().ptxCompilations;
    ASSERT_EQ(load(bundled, gpu), SAMP_OK) << samp_last_error();
    EXPECT_EQ(state().ptxCompilations - before, compilations) << gpu;
  }
}

TEST_F(MockLoaderTest, SkipsPtxThatIsTooNewForTheDriver) {
  const std::array targets{valueOf(compiler::targetNamed("sm_121")),
                           valueOf(compiler::targetNamed("sm_110")),
                           valueOf(compiler::targetNamed("sm_100"))};
  store::BundledProgram bundled =
      valueOf(jit::bundleProgram(*valueOf(compiler::Module::parse(argmaxProgram(8), {})), targets));
  y = {y.data, SAMP_I64, 1, 0, 1, 1};
  ASSERT_EQ(load(bundled, mock::kSm121), SAMP_OK) << samp_last_error();
  ASSERT_EQ(launch(3), SAMP_OK) << samp_last_error();
  EXPECT_EQ(lastLaunch().arch, 100);

  bundled.builds.resize(1);
  EXPECT_EQ(load(bundled, mock::kSm121), SAMP_NOT_COMPILED);
  EXPECT_THAT(samp_last_error(),
              testing::StartsWith("argmax: the code for sm_121 is PTX 8.8, but the driver of CUDA "
                                  "12.8 takes up to 8.7; update the driver"));
}

TEST(DriverTest, KnowsItsNewestPtx) {
  for (const auto &[version, ptx] : {std::pair{12010, 81},
                                     {12050, 85},
                                     {12060, 85},
                                     {12070, 86},
                                     {12080, 87},
                                     {12090, 88},
                                     {13000, 90},
                                     {13010, 91}}) {
    cuda::Driver driver;
    driver.version = version;
    EXPECT_EQ(driver.newestPtx(), ptx) << version;
  }
}

} // namespace
} // namespace samp::test
