// What only a real GPU can show.
#include "runtime/bench/Timing.h"
#include "runtime/cuda/CudaKernel.h"
#include "runtime/cuda/Graph.h"
#include "runtime/ops/OpTable.h"
#include "samp/loader.h"
#include "test/runtime/Support.h"

#include <latch>
#include <malloc.h>
#include <thread>

namespace samp::test {
namespace {

constexpr Device kGpu = Device::cuda();

class GpuTest : public RuntimeTest {
protected:
  void SetUp() override {
    const Result<const cuda::Gpu *> found = cuda::Gpu::get(0);
    if (!found.ok())
      GTEST_SKIP() << found.status().message();
    gpu = *found;
    context.emplace(*gpu);
    ASSERT_OK(context->status());
    stream = valueOf(cuda::createStream(*gpu->driver));
  }

  /// In the driver's strictest mode, which is PyTorch's.
  cuda::Owned capture(const std::function<Status()> &work) const {
    return valueOf(cuda::capture(*gpu->driver, stream.get(), cuda::CaptureMode::Global, work));
  }

  [[nodiscard]] Status replay(const cuda::Owned &graph) const {
    return gpu->driver->check(gpu->driver->launchGraph(graph.get(), stream.get()), "replay");
  }

  const cuda::Gpu *gpu = nullptr;
  std::optional<cuda::ContextScope> context;
  cuda::Owned stream{nullptr, nullptr};
};

TEST_F(GpuTest, AGraphReplaysTenThousandTimesWithChangingInputs) {
  TopkCase problem(kGpu, 2, 32001, 8);
  // The shape is new, so this also compiles and loads during the capture.
  const uint64_t before = statistics().misses;
  const cuda::Owned graph = capture([&] { return problem.run(stream.get()); });
  ASSERT_GT(statistics().misses, before);
  for (int i = 0; i < 10000; ++i) {
    ASSERT_OK(problem.fill(i, stream.get()));
    ASSERT_OK(replay(graph));
    ASSERT_TRUE(problem.isRight(stream.get())) << "replay " << i;
  }
}

TEST_F(GpuTest, AGraphOutlivesItsProgramAndKeepsItsLaunchesInOrder) {
  TopkCase problem(kGpu, 5, 32002, 4);
  const Tensor best = valueOf(Tensor::vector(DType::I64, kGpu, 5));
  const cuda::Owned graph = capture([&] {
    SAMP_TRY(problem.run(stream.get()));
    return valueOf(Program::compile(argmaxProgram(4)))
        .run(std::array{problem.values.view()}, std::array{best.view()}, stream.get());
  });
  // If the second launch ran early, it would find its maximum in the last column.
  std::array<float, 20> ascending{};
  for (size_t i = 0; i < ascending.size(); ++i)
    ascending[i] = static_cast<float>(i);
  for (int i = 0; i < 100; ++i) {
    ASSERT_OK(problem.values.copyFromHost(ascending.data(), stream.get()));
    ASSERT_OK(replay(graph));
    std::array<int64_t, 5> found{};
    ASSERT_OK(best.copyToHost(found.data(), stream.get()));
    ASSERT_THAT(found, testing::Each(0));
  }
}

TEST_F(GpuTest, ANumberThatIsNewDuringACaptureStandsForATensorOfIt) {
  expectNumbersActAsTensors(kGpu, stream.get(), [&](const auto &call) {
    const cuda::Owned graph = capture(call);
    SAMP_TRY(replay(graph));
    return synchronize(kGpu, stream.get());
  });
}

TEST_F(GpuTest, EightThreadsOnEightStreamsGiveTheSerialResults) {
  std::latch start(8);
  std::vector<std::jthread> threads;
  for (int i = 0; i < 8; ++i) {
    threads.emplace_back([&, i, own = valueOf(cuda::createStream(*gpu->driver))] {
      // These threads have no context of their own.
      TopkCase problem(kGpu, 1 + i * 9, 32003, 8);
      start.arrive_and_wait();
      for (int round = 0; round < 50; ++round) {
        ASSERT_OK(problem.fill(i * 100 + round, own.get()));
        for (int repeat = 0; repeat < 20; ++repeat)
          ASSERT_OK(problem.run(own.get()));
        ASSERT_TRUE(problem.isRight(own.get()));
      }
    });
  }
}

TEST_F(GpuTest, OneWarmUpServesEveryBatchSize) {
  const uint64_t before = statistics().misses;
  ASSERT_OK(TopkCase(kGpu, 1, 50257, 8).run(Launch::warmUp(1, 16384)));
  EXPECT_LE(statistics().misses - before, 5U);
  setStrict(true);
  for (const int64_t rows : {1, 2, 9, 17, 40, 100, 300, 1500}) {
    const TopkCase problem(kGpu, rows, 50257, 8);
    ASSERT_OK(problem.run());
    EXPECT_TRUE(problem.isRight()) << rows << " rows";
  }
}

TEST_F(GpuTest, ClustersThatFitAreNotShrunk) {
  if (!gpu->hasClusters)
    GTEST_SKIP() << gpu->name << " has no clusters";
  const bool isWholeHopper = gpu->arch == 90 && gpu->multiprocessors >= 114;
  Launch launch;
  launch.schedule = isWholeHopper ? "cluster=16" : "cluster=8";
  const TopkCase problem(kGpu, 1, 262144, 8);
  const uint64_t before = statistics().misses;
  ASSERT_OK(problem.run(launch));
  EXPECT_TRUE(problem.isRight());
  // Shrinking would have compiled a second kernel.
  EXPECT_EQ(statistics().misses - before, 1U);
}

TEST_F(GpuTest, AMillionLaunchesDoNotGrowTheHeap) {
  const TopkCase problem(kGpu, 1, 64, 1);
  const auto heapAfter = [&](int launches) {
    for (int i = 0; i < launches && !HasFailure(); ++i)
      EXPECT_OK(problem.run(stream.get()));
    EXPECT_TRUE(problem.isRight(stream.get()));
    return mallinfo2().uordblks + mallinfo2().hblkhd;
  };
  const size_t before = heapAfter(50000);
  // Less than a byte a launch, which leaves the driver room for its own queues.
  EXPECT_LT(heapAfter(1000000), before + 1000000);
}

TEST_F(GpuTest, TheLoaderLaunchesFromABundle) {
  ops::Request request(*ops::findOp("topk"));
  request.inputs[0] = {DType::F32, 2, 32005};
  request.attributes[0] = int64_t{8};
  writeFile(cache.path("b"), store::encodeBundle({bundleOf(valueOf(ops::programText(request)))}));
  samp_bundle *bundle = nullptr;
  samp_program *program = nullptr;
  ASSERT_EQ(samp_bundle_open(cache.path("b").c_str(), &bundle), SAMP_OK) << samp_last_error();
  ASSERT_EQ(samp_program_load(bundle, "topk", 0, &program), SAMP_OK) << samp_last_error();
  samp_bundle_close(bundle);
  for (const int64_t rows : {1, 7, 500}) {
    const TopkCase problem(kGpu, rows, 32005, 8);
    const samp_tensor x{problem.x.view().data, SAMP_F32, 2, rows, 32005, 32005};
    const std::array<samp_tensor, 2> outputs{
        {{problem.values.view().data, SAMP_F32, 2, rows, 8, 8},
         {problem.indices.view().data, SAMP_I64, 2, rows, 8, 8}}};
    EXPECT_EQ(samp_program_launch(program, &x, 1, outputs.data(), 2, nullptr, 0, stream.get()),
              SAMP_OK)
        << samp_last_error();
    EXPECT_TRUE(problem.isRight(stream.get()));
  }
  samp_program_unload(program);
}

TEST_F(GpuTest, BadPtxGivesTheDriversLog) {
  EXPECT_ERROR(cuda::assemble(*gpu, ".version 7.0\n.target sm_80\n.address_size 64\nnonsense\n"),
               DeviceError, "line ");
}

TEST_F(GpuTest, TimesReplays) {
  const TopkCase problem(kGpu, 2, 32006, 8);
  const auto times = bench::timeReplays(kGpu, 3, [&](Stream own) { return problem.run(own); });
  ASSERT_OK(times);
  EXPECT_THAT(*times, testing::AllOf(testing::SizeIs(3), testing::Each(testing::Gt(0))));
  EXPECT_TRUE(problem.isRight());
}

} // namespace
} // namespace samp::test
