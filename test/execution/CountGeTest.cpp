#include "test/execution/support/DeviceTest.h"

namespace samp::test {
namespace {

SAMP_DEVICE_SUITE(CountGe, 3);

TEST_P(CountGe, ComparesAsIeeeDoes) {
  const Array x = Array::table(
      floatType(), {{5, 5, 1}, {kNaN, 2, 1}, {kNaN, 2, 1}, {-0.0, 0.0, -1}, {kInf, kNaN, 3}});
  const Array y = Array::reals(floatType(), {5, 1, kNaN, 0.0, kInf});
  EXPECT_TRUE(sameBits(on.countGe(x, y), Array::ids(I64, {2, 2, 0, 2, 1})));
}

TEST_P(CountGe, MaskedLanesDoNotCount) {
  const Array y = Array::reals(floatType(), {-kInf, -kInf, -kInf});
  for (const int64_t cols : {13, 50257})
    EXPECT_TRUE(sameBits(on.countGe(logits(random, floatType(), 3, cols), y),
                         Array::ids(I64, {cols, cols, cols})));
}

TEST_P(CountGe, EveryPattern) {
  const Array x = everyPattern(random, floatType(), 9000);
  for (int trial = 0; trial < 3; ++trial)
    checkCountGe(on, x, entriesOf(random, x).asColumn(), I32);
}

SAMP_DEVICE_SUITE(CountGeRandom, 16);

TEST_P(CountGeRandom, MatchesTheReference) {
  const int64_t cols = random.sizeUpTo(60000);
  const int64_t rows = random.sizeUpTo(12);
  const Array x = mixedLogits(random, random.pick(kFloatTypes), rows, cols);
  const Array y = entriesOf(random, x);
  checkCountGe(on.shuffled(random), x, y, kIdTypes.at(number() % 2));
}

} // namespace
} // namespace samp::test
