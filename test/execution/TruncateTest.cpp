// truncate, alone and in front of the ops that read its result.
#include "test/execution/support/DeviceTest.h"
#include "test/execution/support/Edits.h"

#include <cmath>
#include <set>

namespace samp::test {
namespace {

Array logarithmsOf(const std::vector<double> &probabilities) {
  return reference::tabulate(Array::matrix(F32, 1, std::ssize(probabilities)),
                             [&](int64_t, int64_t col) { return std::log(probabilities[col]); });
}

std::vector<int64_t> keptOf(const Array &x) {
  std::vector<int64_t> kept;
  for (int64_t col = 0; col < x.cols(); ++col)
    if (x.real(0, col) != -kInf)
      kept.push_back(col);
  return kept;
}

class Truncate : public DeviceTest {
protected:
  Parameters only(const Setting &setting, size_t rows = 1, bool joint = false) {
    return parametersOf(random, {rows, setting}, joint).withoutUnused();
  }

  /// Every path of the sampler, and kept sets of 1 and 3 tokens.
  Parameters everySetting(bool joint = false) {
    std::vector<Setting> settings(kSettings.begin(), kSettings.end());
    settings.insert(settings.end(), {{.topP = 0}, {.topK = 3}});
    return parametersOf(random, settings, joint);
  }

  /// A row for each of `everySetting`. The first three pass unchanged.
  Array rowsOf(DType type, int64_t cols) {
    Array x = flatLogits(random, type, cols).pickRows(std::vector<int64_t>(kSettings.size() + 2));
    for (int64_t col = 0; col < cols; ++col)
      x.setReal(1, col, -kInf);
    x.setReal(2, cols / 2, kNaN);
    return x;
  }

  Builder b;
};
INSTANTIATE_TEST_SUITE_P(, Truncate, testing::ValuesIn(instances(1)),
                         testing::PrintToStringParamName());

TEST_P(Truncate, ProbabilitiesAfterTheFilter) {
  const Value kept = b.truncate(on, b.input(logarithmsOf({.5, .3, .15, .05})), only({.topP = 0.7}));
  const Value logprob = b.gather(b.logSoftmax(kept), b.input(Array::ids(I32, {1})));
  EXPECT_NEAR(std::exp(b.run(on, {logprob})[0].real(0)), 0.375, 1e-5);
}

TEST_P(Truncate, ARunningMassThatRoundsDownLeavesNoHole) {
  // The small masses add about an ulp each, so their sums may cross top_p more than once. Each of
  // the best 64 has a region to itself.
  constexpr size_t kRows = 200;
  const Array x = reference::tabulate(Array::matrix(F32, kRows, 8192), [&](int64_t, int64_t col) {
    if (col % 128 != 0)
      return -60.0;
    return random.normal() - (col < 768 ? 0 : 15);
  });
  checkTruncate(on, x, only({.topK = 64, .topP = 0.999999}, kRows));
}

TEST_P(Truncate, TopPAndThenTemperature) {
  constexpr size_t kDraws = 200;
  const Value x = b.input(Array::table(F32, {{2, 1, 0}}).repeated(kDraws));
  const Value kept = b.truncate(on, x, only({.topP = 0.8}, kDraws));
  const std::vector<Value> drawn = b.sample(on, kept, only({.temperature = 0.5}, kDraws));
  b.checkFused(on, drawn);
  const std::vector<int64_t> tokens = Drawn{drawn[0]->expected, drawn[1]->expected}.column();
  EXPECT_EQ(std::set(tokens.begin(), tokens.end()), (std::set<int64_t>{0, 1}));
}

TEST_P(Truncate, TopPAndThenMinP) {
  const Value x = b.input(logarithmsOf({.4, .3, .1, .05, .05, .05, .05}));
  const Value kept = b.truncate(on, b.truncate(on, x, only({.topP = 0.78})), only({.minP = 0.2}));
  EXPECT_EQ(keptOf(kept->expected), (std::vector<int64_t>{0, 1, 2}));
  b.checkFused(on, {kept});

  const Setting both{.topP = 0.78, .minP = 0.2};
  EXPECT_EQ(keptOf(checkTruncate(on, x->expected, only(both))), (std::vector<int64_t>{0, 1}));
  EXPECT_TRUE(sameBits(checkTruncate(on, x->expected, only(both, 1, true)), kept->expected));
}

TEST_P(Truncate, InvalidRowsAndThoseWithInfinityPassUnchanged) {
  const Array x =
      Array::table(F16, {{1, kNaN, 3, 2}, {1, kInf, 3, kInf}, {-kInf, -kInf, -kInf, -kInf}});
  EXPECT_TRUE(sameValues(checkTruncate(on, x, only({.topK = 1}, 3)), x));
  const Array ordinary = logits(random, F32, 2, 3000);
  EXPECT_TRUE(sameBits(checkTruncate(on, ordinary, only({}, 2)), ordinary));
}

TEST_P(Truncate, TheSameUnderAnyScheduleAndInAnyBatch) {
  const Array x = rowsOf(BF16, 5001);
  const Parameters parameters = everySetting();
  const Array expected = checkTruncate(on, x, parameters);
  for (const Runner &other : {on.scheduled("team=512,cluster=1").reading({.offset = 3}),
                              on.scheduled("team=64,cluster=4").writing({.offset = 1})})
    EXPECT_TRUE(sameValues(checkTruncate(other, x, parameters), expected));
  const std::vector<int64_t> few = {11, 7};
  EXPECT_TRUE(sameBits(checkTruncate(on, x.pickRows(few), parameters.pickRows(few)),
                       expected.pickRows(few)));
}

TEST_P(Truncate, AMillionColumns) {
  const Array x = flatLogits(random, BF16, 1 << 20).repeated(2);
  checkTruncate(on, x, parametersOf(random, {{.topK = 40, .topP = 0.9}, {.topP = 0.5}}));
}

TEST_P(Truncate, BeforeLogSoftmax) {
  const Value kept = b.truncate(on, b.input(rowsOf(F32, 4501)), everySetting());
  b.checkFused(on, {b.logSumExp(kept), b.logSoftmax(kept)});
}

TEST_P(Truncate, BeforeTopkOfMoreTokensThanItKeeps) {
  const Value kept = b.truncate(on, b.input(rowsOf(BF16, 5001)), everySetting());
  for (const int64_t k : {8, 130}) {
    const auto [values, indices] = b.topk(kept, k);
    b.checkFused(k == 8 ? on : on.scheduled("team=64,cluster=2"), {values, indices});
  }
  b.checkFused(on, {b.topk(kept, 4, /*largest=*/false).second, b.argmax(kept)});
}

TEST_P(Truncate, BeforeLogprobsOfKeptAndDroppedTokens) {
  for (const int64_t cols : {111, 4501}) {
    Builder own;
    const Array x = rowsOf(F32, cols);
    const Value kept = own.truncate(on, own.input(x), everySetting(/*joint=*/cols == 111));
    Array tokens = idsInto(random, cols, Array::vector(I32, x.rows()));
    const Array second = reference::topk(x, 2).indices;
    for (int64_t row = 1; row < x.rows(); row += 2)
      tokens.setBits(row, 0, second.integer(row, 1));
    own.checkFused(on, own.gatherLogprobs(kept, own.input(tokens), 5));
  }
}

TEST_P(Truncate, BeforeSampleWithFiltersOfItsOwn) {
  const Array x = rowsOf(F32, 4501);
  const Value kept = b.truncate(on, b.input(x), everySetting());
  b.checkFused(on, b.sample(on, kept, only({}, x.rows())));
  std::vector<Setting> later;
  for (int64_t row = 0; row < x.rows(); ++row)
    later.push_back(kSettings.at((row + 5) % kSettings.size()));
  b.checkFused(on, b.sample(on, kept, parametersOf(random, later)));
}

TEST_P(Truncate, AWholeServingStep) {
  Parameters parameters = everySetting();
  parameters.temperature.reset();
  const Value x = penalised(b, random, b.input(rowsOf(BF16, 5001)));
  const Value tokens = b.sample(on, x, parameters)[0];
  std::vector<Value> results = b.gatherLogprobs(b.truncate(on, x, parameters), tokens, 5);
  results.push_back(tokens);
  b.checkFused(on, results);
}

/// The instances' rows go from one column to a vocabulary.
SAMP_DEVICE_SUITE(RandomTruncate, 6);

TEST_P(RandomTruncate, KeepsWhatSampleWould) {
  const int64_t cols = std::array{1, 9, 255, 1500, 4099, 32000}.at(number());
  const Array x = everyPattern(random, kFloatTypes.at(number() % 3), cols);
  const Runner shuffled = on.shuffled(random);
  for (int round = 0; round < (cols < 5000 ? 4 : 1); ++round) {
    std::vector<Setting> settings(x.rows());
    for (Setting &setting : settings)
      setting = anySetting(random, cols);
    checkTruncate(shuffled, x, parametersOf(random, settings, number() % 2 == 0));
  }
}

} // namespace
} // namespace samp::test
