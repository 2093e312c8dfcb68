// The public C++ API on the emulator. test/execution checks what the ops compute.
#include "test/runtime/Support.h"

#include <latch>
#include <thread>

namespace samp::test {
namespace {

using testing::ElementsAre;

constexpr Device kHost = Device::emulator();

constexpr std::string_view kTiesForBest = R"(
func.func @ties(%x: tensor<?x4xf32> {samp.name = "x"}) -> (tensor<?xi32> {samp.name = "ties"}) {
  %best, %at = samp.topk %x k = 1 : (tensor<?x4xf32>) -> (tensor<?x1xf32>, tensor<?x1xi32>)
  %ties = samp.count_ge %x, %best : (tensor<?x4xf32>, tensor<?x1xf32>) -> tensor<?xi32>
  return %ties : tensor<?xi32>
})";

/// Each test has a column count of its own, since the ops' kernels last as long as the process.
using ApiTest = RuntimeTest;

TEST_F(ApiTest, CompilesAShapeOnce) {
  const TopkCase problem(kHost, 3, 101, 4);
  const Statistics before = statistics();
  ASSERT_OK(problem.run());
  ASSERT_OK(problem.run());
  EXPECT_TRUE(problem.isRight());
  const Statistics after = statistics();
  EXPECT_EQ(after.misses - before.misses, 1U);
  EXPECT_EQ(after.memoryHits - before.memoryHits, 1U);
  EXPECT_GT(after.compileSeconds, before.compileSeconds);
}

TEST_F(ApiTest, RefusesViewsWithoutADevice) {
  std::array<float, 3> logits{};
  int32_t best = -1;
  EXPECT_INVALID(argmax({.data = logits.data(), .rank = 2, .rows = 1, .cols = 3, .rowStride = 3},
                        {.data = &best, .dtype = DType::I32, .rows = 1}),
                 "the device is not set");
  EXPECT_EQ(best, -1);
}

static_assert(std::convertible_to<const Tensor &, TensorView>);
static_assert(!std::convertible_to<Tensor, TensorView> && !std::convertible_to<Tensor, PerRow>);

TEST_F(ApiTest, ThreadsThatNeedOneKernelCompileItOnce) {
  const uint64_t before = statistics().misses;
  std::latch start(8);
  std::vector<std::jthread> threads;
  for (int i = 0; i < 8; ++i) {
    threads.emplace_back([&, i] {
      TopkCase problem(kHost, 2, 102, 4);
      EXPECT_OK(problem.fill(i));
      start.arrive_and_wait();
      EXPECT_OK(problem.run());
      EXPECT_TRUE(problem.isRight());
    });
  }
  threads.clear();
  EXPECT_EQ(statistics().misses - before, 1U);
}

TEST_F(ApiTest, StrictModeServesOnlyWhatWasWarmedUp) {
  const TopkCase warm(kHost, 3, 103, 4), oneRow(kHost, 1, 103, 4), cold(kHost, 3, 103, 5);
  setStrict(true);
  const Statistics before = statistics();
  EXPECT_ERROR(warm.run(), NotCompiled, "topk: strict mode is on, and no warm-up covered x: f32");
  ASSERT_OK(warm.run(Launch::warmUp(1, 3)));
  for (const TopkCase *problem : {&warm, &oneRow}) {
    ASSERT_OK(problem->run());
    EXPECT_TRUE(problem->isRight());
  }
  EXPECT_ERROR(cold.run(), NotCompiled, "values: f32 [?, 5]");
  EXPECT_EQ(statistics().refusals - before.refusals, 2U);
  EXPECT_INVALID(warm.run(Launch::warmUp(5, 4)), "0 <= first <= last, got 5 to 4");
}

TEST_F(ApiTest, WarmUpTouchesNoData) {
  const auto x = TensorView::matrix(nullptr, DType::F32, kHost, 2, 104);
  const auto indices = TensorView::vector(nullptr, DType::I32, kHost, 2);
  EXPECT_OK(argmax(x, indices, Launch::warmUp(2, 2)));
  EXPECT_INVALID(argmax(x, indices), "argmax: x: expected data");
}

TEST_F(ApiTest, ZeroRowsCompileNothing) {
  const uint64_t before = statistics().misses;
  EXPECT_OK(TopkCase(kHost, 0, 105, 4).run());
  EXPECT_EQ(statistics().misses, before);
}

TEST_F(ApiTest, RefusesMismatchedOperands) {
  const TopkCase problem(kHost, 3, 106, 4), other(kHost, 2, 3, 1);
  EXPECT_INVALID(topk(problem.indices, problem.values, problem.indices),
                 "topk: x: expected f32, f16 or bf16, got i64");
  EXPECT_INVALID(topk(other.x, problem.values, problem.indices), "columns, 3, got 4");
  EXPECT_INVALID(topk(problem.x, problem.values, problem.values),
                 "topk: indices: expected i32 or i64, got f32");
  EXPECT_INVALID(topk(problem.x, problem.values, other.indices),
                 "topk: indices: expected 4 columns, got 1");
  EXPECT_INVALID(topk(problem.x, other.values, other.indices),
                 "topk: values: expected 3 rows, as x has, got 2");
  const auto ids = TensorView::vector(nullptr, DType::I32, kHost, 0);
  EXPECT_INVALID(reject_greedy({ids, {}, {}, ids, ids}, other.indices),
                 "expected either target or logits, got neither");
  EXPECT_INVALID(reject_greedy({ids, ids, {}, ids, ids}, ids), "tokens: expected rank 2");
}

TEST_F(ApiTest, ANumberStandsForATensorOfIt) {
  expectNumbersActAsTensors(kHost, nullptr, [](const auto &call) { return call(); });
  const TopkCase problem(kHost, 1, 107, 1);
  EXPECT_INVALID(
      sample({.logits = problem.x, .seed = 0.5, .position = 0}, problem.indices, problem.values),
      "sample: seed: expected an integer");
}

TEST_F(ApiTest, CountsUpToANumberInTheTypeOfX) {
  // 1, 1.0078125, 2 and -3 as bf16.
  const std::array<uint16_t, 4> halves{0x3F80, 0x3F81, 0x4000, 0xC040};
  const std::array<float, 4> floats{1, 1.0078125, 2, -3};
  const auto countOf = [](const void *data, DType dtype, auto y) {
    int32_t count = -1;
    EXPECT_OK(count_ge(TensorView::matrix(data, dtype, kHost, 1, 4), y,
                       TensorView::vector(&count, DType::I32, kHost, 1)));
    return count;
  };
  EXPECT_EQ(countOf(floats.data(), DType::F32, 1.001), 2);
  EXPECT_EQ(countOf(halves.data(), DType::BF16, 1.001), 3);
  EXPECT_EQ(countOf(halves.data(), DType::BF16, 2), 1);
  EXPECT_EQ(countOf(floats.data(), DType::F32, -3.0F), 4);
}

TEST_F(ApiTest, TakesColumnsAndUnsignedSeedsAsParameters) {
  const std::vector<float> logits(size_t{2} * 108);
  const auto tokensOf = [&](const PerRow &seed, const PerRow &topK) {
    std::array<int64_t, 2> tokens{};
    std::array<bool, 2> valid{};
    EXPECT_OK(sample({.logits = TensorView::matrix(logits.data(), DType::F32, kHost, 2, 108),
                      .seed = seed,
                      .position = 0,
                      .top_k = topK},
                     TensorView::vector(tokens.data(), DType::I64, kHost, 2),
                     TensorView::vector(valid.data(), DType::Bool, kHost, 2)));
    return tokens;
  };
  constexpr uint64_t kSeed = UINT64_MAX - 5;
  const std::array<uint64_t, 2> seeds{kSeed, kSeed};
  const std::array<int32_t, 4> table{100, 7, 1, 7};
  TensorView firstColumn = TensorView::matrix(table.data(), DType::I32, kHost, 2, 1);
  firstColumn.rowStride = 2;
  const int64_t drawn = tokensOf(kSeed, 100)[0];
  EXPECT_NE(drawn, 0);
  EXPECT_THAT(tokensOf(TensorView::matrix(seeds.data(), DType::I64, kHost, 2, 1), firstColumn),
              ElementsAre(drawn, 0));
}

TEST_F(ApiTest, RunsAProgramFusedAndThroughScratch) {
  const std::array<float, 8> logits{1, 5, 5, 2, 7, 7, 0, 7};
  for (const bool fuse : {true, false}) {
    const Program program = valueOf(Program::compile(kTiesForBest, {.fuse = fuse}));
    EXPECT_EQ(program.outputs().at(0).name, "ties");
    std::array<int32_t, 2> ties{};
    const std::array inputs{TensorView::matrix(logits.data(), DType::F32, kHost, 2, 4)};
    const std::array outputs{TensorView::vector(ties.data(), DType::I32, kHost, 2)};
    EXPECT_THAT(valueOf(program.outputRows(inputs)), ElementsAre(2));

    const size_t bytes = valueOf(program.scratchBytes(inputs, outputs));
    EXPECT_EQ(bytes == 0, fuse);
    const Tensor scratch = valueOf(Tensor::vector(DType::Bool, kHost, bytes));
    ASSERT_OK(program.run(inputs, outputs, {}, {scratch.view().data, bytes}));
    EXPECT_THAT(ties, ElementsAre(2, 3));
  }
}

TEST_F(ApiTest, ReportsMalformedTextWithItsPlace) {
  EXPECT_ERROR(Program::compile("\n  nonsense", {.sourceName = "mine.mlir"}), InvalidProgram,
               "mine.mlir:2:3: error:");
}

TEST_F(ApiTest, TensorsRefuseImpossibleSizesAndDevices) {
  EXPECT_INVALID(Tensor::matrix(DType::F32, kHost, -1, 2), "expected sizes of 0 or more");
  EXPECT_INVALID(Tensor::matrix(DType::F32, kHost, INT64_MAX, 2), "at most 2^52 bytes");
  EXPECT_INVALID(valueOf(Tensor::vector(DType::F32, kHost, 1)).copyToHost(nullptr), "null pointer");
  EXPECT_ERROR(Tensor::vector(DType::F32, Device::cuda(1000), 1), Unavailable, "");
  EXPECT_ERROR(synchronize({Device::Kind::Emulator, 1}), Unavailable, "there is no device");
}

TEST(ProgramTextTest, MayStartWithAByteOrderMark) {
  EXPECT_EQ(valueOf(Program::compile("\xEF\xBB\xBF" + argmaxProgram(8))).inputs().at(0).cols, 8);
  EXPECT_ERROR(Program::compile("\xEF\xBB\xBFnonsense"), InvalidProgram, "program.mlir:1:1: ");
}

} // namespace
} // namespace samp::test
