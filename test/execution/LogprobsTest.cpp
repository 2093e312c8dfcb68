// logsumexp, log_softmax, gather and gather_logprobs.
#include "test/execution/support/DeviceTest.h"

#include <cmath>

namespace samp::test {
namespace {

SAMP_DEVICE_SUITE(LogSumExp, 3);

TEST_P(LogSumExp, KnownRows) {
  const Array x = Array::table(
      floatType(),
      {{0, 0, 0}, {-100, -kInf, -100}, {-kInf, -kInf, -kInf}, {1, kInf, kInf}, {kInf, kNaN, 1}});
  EXPECT_TRUE(near(on.logSumExp(x),
                   Array::reals(F32, {std::log(3), std::log(2) - 100, -kInf, kInf, kNaN}),
                   kLogTolerance));
}

TEST_P(LogSumExp, EveryPattern) {
  for (const int64_t cols : {1, 250, 50257})
    checkLogSumExp(on, everyPattern(random, floatType(), cols));
}

TEST_P(LogSumExp, AThreadWithOnlyMaskedEntriesAddsNothing) {
  const Array x =
      reference::tabulate(Array::matrix(floatType(), 4, 20000),
                          [](int64_t row, int64_t col) { return col == row * 6666 ? 2.5 : -kInf; });
  for (const char *schedule : {"team=256,cluster=1", "team=64,cluster=4"})
    EXPECT_TRUE(near(on.scheduled(schedule).logSumExp(x), Array::reals(F32, {2.5, 2.5, 2.5, 2.5}),
                     kLogTolerance));
}

SAMP_DEVICE_SUITE(LogSoftmax, 3);

TEST_P(LogSoftmax, RowsWithNoDistributionAreNaN) {
  const Array x = Array::table(floatType(), {{1, kNaN}, {1, kInf}, {-kInf, -kInf}, {-kInf, 3}});
  EXPECT_TRUE(near(on.logSoftmax(x),
                   Array::table(F32, {{kNaN, kNaN}, {kNaN, kNaN}, {kNaN, kNaN}, {-kInf, 0}}),
                   kLogTolerance));
}

TEST_P(LogSoftmax, EveryPattern) {
  for (const int64_t cols : {96, 20011})
    checkLogSoftmax(on, everyPattern(random, floatType(), cols));
}

SAMP_DEVICE_SUITE(Gather, 3);

TEST_P(Gather, AnIdOutsideTheRowGivesNaN) {
  const Array x = Array::table(floatType(), {{10, -0.0, 12}});
  EXPECT_TRUE(sameValues(on.gather(x, Array::table(I64, {{2, -1, 3, 0x1p32, 1, 2}})),
                         Array::table(floatType(), {{12, kNaN, kNaN, kNaN, -0.0, 12}})));
}

TEST_P(Gather, FewAndManyIds) {
  const Array x = everyPattern(random, floatType(), 777);
  checkGather(on, x, idsInto(random, 777, Array::vector(I32, x.rows())));
  checkGather(on, x, idsInto(random, 777, Array::matrix(I64, x.rows(), 5001)));
}

SAMP_DEVICE_SUITE(GatherLogprobs, 3);

TEST_P(GatherLogprobs, KnownRows) {
  const Array x = Array::table(floatType(), {{0, 0, -kInf}, {0, 0, -kInf}, {0, 0, -kInf}});
  const Logprobs got = on.gatherLogprobs(x, Array::ids(I32, {0, 2, 3}), 1);
  const double half = std::log(0.5);
  EXPECT_TRUE(sameBits(got.ids, Array::table(I64, {{0, 0}, {2, 0}, {3, 0}})));
  EXPECT_TRUE(near(got.logprobs, Array::table(F32, {{half, half}, {-kInf, half}, {kNaN, half}}),
                   kLogTolerance));
  EXPECT_TRUE(sameBits(got.ranks, Array::ids(I64, {2, 3, 0})));
}

TEST_P(GatherLogprobs, NeighboursThatRoundTogetherStayApart) {
  // Subtracting the log-sum, about 20, would make the first three equal in f32.
  const Array x = Array::table(floatType(), {{0, 0x1p-23, 0x1p-22, 20}});
  const Logprobs got = on.gatherLogprobs(x, Array::ids(I32, {1}), 3);
  EXPECT_TRUE(sameBits(got.ids, Array::table(I64, {{1, 3, 2, 1}})));
  EXPECT_TRUE(sameBits(got.ranks, Array::ids(I64, {3})));
}

TEST_P(GatherLogprobs, AVocabulary) {
  const int64_t cols = std::array{50257, 32000, 151936}.at(number());
  const Array tokens = idsInto(random, cols, Array::vector(I64, kPatterns));
  checkGatherLogprobs(on, everyPattern(random, floatType(), cols), tokens, 20);
}

TEST_P(GatherLogprobs, NoTopTokensOrMany) {
  const Array x = everyPattern(random, floatType(), 3001);
  const Array tokens = idsInto(random, x.cols(), Array::vector(I32, x.rows()));
  checkGatherLogprobs(on, x, tokens, 0);
  checkGatherLogprobs(on, x, tokens, 200, true, I32);
}

TEST_P(GatherLogprobs, AlreadyNormalized) {
  const Array x = everyPattern(random, floatType(), 2048);
  checkGatherLogprobs(on, x, idsInto(random, x.cols(), Array::vector(I32, x.rows())), 5, false);
}

class LogprobsRandom : public DeviceTest {
protected:
  const Runner shuffled = on.shuffled(random);
  const int64_t rows = random.sizeUpTo(10);
  const int64_t cols = random.sizeUpTo(number() % 2 == 0 ? 1500 : 40000) + (number() % 2 * 500);
  const Array x = mixedLogits(random, random.pick(kFloatTypes), rows, cols);
};
INSTANTIATE_TEST_SUITE_P(, LogprobsRandom, testing::ValuesIn(instances(16)),
                         testing::PrintToStringParamName());

TEST_P(LogprobsRandom, LogSumExp) { checkLogSumExp(shuffled, x); }

TEST_P(LogprobsRandom, LogSoftmax) { checkLogSoftmax(shuffled, x); }

TEST_P(LogprobsRandom, Gather) {
  const int64_t count = random.sizeUpTo(300);
  checkGather(shuffled, x,
              idsInto(random, cols, Array::matrix(random.pick(kIdTypes), rows, count)));
}

TEST_P(LogprobsRandom, GatherLogprobs) {
  const Array tokens = idsInto(random, cols, Array::vector(random.pick(kIdTypes), rows));
  const int64_t k = random.sizeUpTo(std::min<int64_t>(cols, 100));
  const bool normalize = random.chance(0.8);
  checkGatherLogprobs(shuffled, x, tokens, k, normalize, random.pick(kIdTypes));
}

} // namespace
} // namespace samp::test
