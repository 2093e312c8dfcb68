// topk on rows that end early.
#include "test/execution/support/DeviceTest.h"

namespace samp::test {
namespace {

SAMP_DEVICE_SUITE(Lengths, 3);

TEST_P(Lengths, MissingResultsFollowARealNegativeInfinity) {
  const Array x = Array::table(floatType(), {3, {-kInf, 2, kNaN, 9}});
  const Array values = Array::matrix(floatType(), 3, 3);
  const auto got = on.runOp("topk", {{"", x}, {"lengths =", Array::ids(I32, {2, -1, 5})}}, "k = 3",
                            {values, values.like(I64)});
  EXPECT_TRUE(sameBits(
      got[0], Array::table(floatType(), {{2, -kInf, -kInf}, {-kInf, -kInf, -kInf}, {kNaN, 9, 2}})));
  EXPECT_TRUE(sameBits(got[1], Array::table(I64, {{1, 0, -1}, {-1, -1, -1}, {2, 3, 1}})));
}

TEST_P(Lengths, EveryEdgeInEveryAlgorithm) {
  for (const auto [cols, k] : {std::pair{200, 8}, {9001, 40}, {30000, 512}}) {
    const Array lengths = Array::ids(I64, {INT64_MIN, -1, 0, 1, 7, k - 1, k, k + 1, 3 * k, cols / 2,
                                           cols - 1, cols, cols + 1, int64_t{1} << 32, INT64_MAX});
    // Whatever lies past a row's end beats all before it.
    const Array x = logits(random, floatType(), lengths.rows(), cols, Pattern::Ascending);
    checkTopkWithLengths(on, x, lengths, k);
  }
}

SAMP_DEVICE_SUITE(LengthsRandom, 20);

TEST_P(LengthsRandom, MatchesTheReference) {
  const int64_t cols = random.sizeUpTo(number() % 2 == 0 ? 1100 : 40000) + (number() % 2 * 1000);
  const int64_t k = random.sizeUpTo(std::min<int64_t>(cols, random.pick({16, 64, 3000})));
  const Array x = mixedLogits(random, random.pick(kFloatTypes), 9, cols);
  const Array lengths =
      reference::tabulate(Array::vector(random.pick(kIdTypes), x.rows()), [&](int64_t, int64_t) {
        return random.between(0, random.pick({2 * k, cols}));
      });
  const TopkOptions options{.largest = random.chance(0.6), .sorted = random.chance(0.7)};
  const DType indexType = random.pick(kIdTypes);
  checkTopkWithLengths(on.shuffled(random), x, lengths, k, options, indexType);
}

} // namespace
} // namespace samp::test
