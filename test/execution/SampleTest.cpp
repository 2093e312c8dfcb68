// What single draws of `sample` show. StatisticsTest.cpp has their distribution.
#include "test/execution/support/DeviceTest.h"
#include "test/execution/support/Sampler.h"

#include <cmath>
#include <set>

namespace samp::test {
namespace {

SAMP_DEVICE_SUITE(Sample, 3);

/// Each float type gets a width of its own.
int64_t widthFor(int number) { return std::array{20011, 3000, 111}.at(number); }

std::vector<Setting> everySetting() { return {kSettings.begin(), kSettings.end()}; }

Array bitmaskFor(Random &random, const Array &x) {
  Array bitmask = Array::matrix(I32, x.rows(), (x.cols() + 31) / 32);
  for (int64_t row = 0; row < x.rows(); ++row) {
    const double density = random.pick({1.0, 0.5, 0.02});
    for (int64_t word = 0; word < bitmask.cols(); ++word)
      bitmask.setBits(row, word, random.chance(density) ? random.bits() : 0);
  }
  return bitmask;
}

std::set<int64_t> tokensSeen(const Runner &on, Random &random, const Array &row,
                             const Setting &setting, bool joint = false) {
  constexpr size_t kDraws = 150;
  const std::vector<int64_t> tokens =
      checkSample(on, samplingOf(random, row.repeated(kDraws), {kDraws, setting}, joint)).column();
  return {tokens.begin(), tokens.end()};
}

TEST_P(Sample, TheTwoConventionsOfTopP) {
  const Array x =
      Array::table(floatType(), {{std::log(0.4), std::log(0.3), std::log(0.2), std::log(0.1)}});
  const Setting setting{.topK = 2, .topP = 0.5};
  EXPECT_EQ(tokensSeen(on, random, x, setting), (std::set<int64_t>{0}));
  EXPECT_EQ(tokensSeen(on, random, x, setting, true), (std::set<int64_t>{0, 1}));
}

TEST_P(Sample, CutsAmongEqualLogits) {
  const Array x = Array::table(floatType(), {{1, 2, 2, 2}});
  EXPECT_EQ(tokensSeen(on, random, x, {.topK = 2}), (std::set<int64_t>{1, 2}));
  EXPECT_EQ(tokensSeen(on, random, x, {.topP = 0.5}), (std::set<int64_t>{1, 2}));
  EXPECT_EQ(tokensSeen(on, random, x, {.topP = 0}), (std::set<int64_t>{1}));
  EXPECT_EQ(tokensSeen(on, random, x, {.minP = 1}), (std::set<int64_t>{1, 2, 3}));
  EXPECT_EQ(tokensSeen(on, random, x, {.temperature = 0}), (std::set<int64_t>{1}));
}

TEST_P(Sample, InvalidRowsDisturbNoOther) {
  const Array x = Array::table(floatType(), {{1, kNaN, 3, 0},
                                             {-kInf, -kInf, -kInf, -kInf},
                                             {1, 2, 3, 4},
                                             {kNaN, -kInf, 3, 9},
                                             {1, kInf, 3, kInf}});
  Sampling in = samplingOf(random, x, {5, Setting{}});
  // The bits past the last column are set, and must not count.
  in.bitmask = Array::table(I32, {{-1}, {-1}, {-16}, {-10}, {-1}});
  const Drawn got = sample(on, in);
  EXPECT_TRUE(sameBits(got.tokens, Array::ids(I64, {0, 0, 0, 2, 1})));
  EXPECT_TRUE(sameBits(got.valid, Array::ids(Bool, {0, 0, 0, 1, 1})));
}

TEST_P(Sample, EverySettingOnEveryPattern) {
  const Array x = everyPattern(random, floatType(), widthFor(number()));
  for (const Setting &setting : kSettings)
    checkSample(on, samplingOf(random, x, {kPatterns, setting}));
}

TEST_P(Sample, OnlyTheEndsHaveMass) {
  const int64_t cols = widthFor(number());
  for (const int64_t alive : {int64_t{0}, cols - 1}) {
    const Array x =
        reference::tabulate(Array::matrix(floatType(), 1, cols),
                            [&](int64_t, int64_t col) { return col == alive ? -100 : -kInf; });
    checkSample(on, samplingOf(random, x.repeated(kSettings.size()), everySetting()));
  }
}

TEST_P(Sample, AUniformAtEitherEndPicksAKeptToken) {
  // Found by search: with seed 0, Philox gives column 1 the words 0 and 0xFFFFFF9E here.
  constexpr int64_t kZero = 3009158442;
  constexpr int64_t kRoundsToOne = 31673672;
  const Array x = Array::table(floatType(), {{0, -kInf}, {-kInf, 0}, {-kInf, 0}, {0, -18}, {0, 1}});
  const Parameters parameters{Array::ids(I64, {0}).repeated(x.rows()),
                              Array::ids(I64, {kZero, kZero, kRoundsToOne, kZero, kRoundsToOne})};
  // The last two rows give their unlikely token, which shows that the words are still extreme.
  EXPECT_TRUE(sameBits(sample(on, {x, parameters}).tokens, Array::ids(I64, {0, 1, 1, 1, 0})));
}

TEST_P(Sample, ParametersOutOfRangeActAsTheirClampedValues) {
  const int64_t cols = widthFor(number());
  const std::vector<std::pair<Setting, Setting>> alike = {
      {{kNaN, -5, kNaN, kNaN}, {}},
      {{.topK = cols, .topP = 2, .minP = -1}, {}},
      {{.topK = INT32_MAX, .topP = kInf, .minP = -kInf}, {}},
      {{.temperature = -kInf}, {.topK = 1}},
      {{.temperature = 9e-6}, {.topK = 1}},
      {{.topP = -3}, {.topK = 1}},
      {{.minP = 40}, {.minP = 1}},
  };
  std::vector<Setting> odd, plain;
  for (const auto &[left, right] : alike) {
    odd.insert(odd.end(), 3, left);
    plain.insert(plain.end(), 3, right);
  }
  Sampling in =
      samplingOf(random, flatLogits(random, floatType(), cols).repeated(std::ssize(odd)), odd);
  const Drawn got = checkSample(on, in);
  const Array seed = in.parameters.seed;
  in.parameters = parametersOf(random, plain);
  in.parameters.seed = seed;
  EXPECT_TRUE(sameBits(got.tokens, sample(on, in).tokens));
}

TEST_P(Sample, AnInfiniteTemperatureLeavesMaskedTokensOut) {
  const Array x = Array::table(floatType(), {{-kInf, 50, -kInf, -50}});
  EXPECT_EQ(tokensSeen(on, random, x, {.temperature = kInf}), (std::set<int64_t>{1, 3}));
}

TEST_P(Sample, AnAbsentOperandActsAsOneTurnedOff) {
  const Array x = flatLogits(random, floatType(), widthFor(number())).repeated(12);
  for (const Setting &setting : {Setting{}, {.topK = 20}, {.topP = 0.8}, {.minP = 0.05}}) {
    SCOPED_TRACE(setting);
    Sampling in = samplingOf(random, x, {12, setting});
    const Sampling bare{x, in.parameters.withoutUnused()};
    in.bitmask = reference::tabulate(bitmaskFor(random, x), [](int64_t, int64_t) { return -1; });
    EXPECT_TRUE(sameBits(checkSample(on, bare).tokens, sample(on, in).tokens));
  }
}

TEST_P(Sample, NarrowSeedsAreSignExtended) {
  Sampling wide =
      samplingOf(random, flatLogits(random, floatType(), 111).repeated(4), {4, Setting{}});
  wide.parameters.seed = Array::ids(I64, {-1, INT32_MIN, 7, INT32_MAX});
  wide.parameters.position = Array::ids(I64, {3, INT32_MAX, -9, 0});
  Sampling narrow = wide;
  narrow.parameters.seed = reference::convert(wide.parameters.seed, I32);
  narrow.parameters.position = reference::convert(wide.parameters.position, I32);
  EXPECT_TRUE(sameBits(sample(on, narrow).tokens, sample(on, wide).tokens));
}

TEST_P(Sample, TheLogSumBesideATemperaturesHasEveryTile) {
  // Half a warp of 16-bit packs fills a slot, so these widths fill more slots than they have tiles.
  for (const int64_t cols : {20000, 50257})
    checkSample(
        on, samplingOf(random, logits(random, floatType(), 1, cols), {{.temperature = 0.7}}), 1);
}

TEST_P(Sample, LogprobsComeFromTheRawLogits) {
  const Array x = mixedLogits(random, floatType(), kSettings.size(), widthFor(number()));
  Sampling in = samplingOf(random, x, everySetting());
  in.bitmask = bitmaskFor(random, x);
  const Drawn got = checkSample(on, in, std::array{20, 0, 100}.at(number()));
  EXPECT_TRUE(sameBits(got.tokens, sample(on, in).tokens));
}

TEST_P(Sample, TheSameTokenUnderAnyScheduleAndAddress) {
  const Array x = flatLogits(random, floatType(), widthFor(number()));
  const Sampling in = samplingOf(random, x.pickRows(std::vector<int64_t>(kSettings.size())),
                                 everySetting(), number() == 1);
  const Drawn expected = checkSample(on, in);
  for (const Runner &other :
       {on.scheduled("team=1024,cluster=1").reading({.offset = 1}),
        on.scheduled("team=64,cluster=8"),
        on.scheduled("team=4,capacity=64").reading({.padding = 3, .gap = 1}), on.shuffled(random)})
    EXPECT_TRUE(sameBits(sample(other, in).tokens, expected.tokens)) << other.describe();
}

TEST_P(Sample, TheSameTokenAloneAndAnywhereInABatch) {
  const int64_t cols = on.device == Device::cuda() ? std::array{151936, 50257, 111}.at(number())
                                                   : std::array{2100, 300, 111}.at(number());
  const Array x = flatLogits(random, floatType(), cols);
  const Parameters parameters = parametersOf(random, everySetting());
  std::vector<int64_t> alone;
  for (int64_t row = 0; row < std::ssize(kSettings); ++row)
    alone.push_back(sample(on, {x, parameters.pickRows({row})}).tokens.integer(0));

  std::vector<int64_t> rows(1024);
  for (int64_t &row : rows)
    row = random.between(0, std::ssize(alone) - 1);
  EXPECT_TRUE(sameBits(sample(on, {x.repeated(std::ssize(rows)), parameters.pickRows(rows)}).tokens,
                       Array::ids(I64, alone).pickRows(rows)));
}

TEST_P(Sample, TheSameTokenFromLogitsWidenedToF32) {
  // Fewer runs of columns than there are slots, and more.
  for (const int64_t cols : {2500, 70001}) {
    const Array x = logits(random, BF16, 3, cols);
    const Array wide = reference::tabulate(
        x.like(F32), [&](int64_t row, int64_t col) { return x.real(row, col); });
    const Parameters in = parametersOf(random, {{}, {}, {.topP = 0.99}}).withoutUnused();
    EXPECT_TRUE(sameBits(checkSample(on, {x, in}).tokens, checkSample(on, {wide, in}).tokens));
  }
}

TEST_P(Sample, NoRowsOrOneColumn) {
  checkSample(on, samplingOf(random, Array::matrix(floatType(), 0, 111), {}));
  checkSample(on, samplingOf(random, everyPattern(random, floatType(), 1), {kPatterns, Setting{}}));
}

SAMP_DEVICE_SUITE(SampleProgram, 1);

TEST_P(SampleProgram, APrologueAndAnEpilogueFuse) {
  const char *text = R"(
    !x = tensor<?x5003xf32>
    !ids = tensor<?xi64>
    func.func @biased(%x: tensor<?x5003xbf16>, %bias: tensor<5003xf32>, %seed: !ids,
                      %position: !ids, %p: tensor<?xf32>) -> (!ids, tensor<?xf32>) {
      %wide = arith.extf %x : tensor<?x5003xbf16> to !x
      %offset = samp.per_column %bias : (tensor<5003xf32>) -> !x
      %sum = arith.addf %wide, %offset : !x
      %tokens, %valid = samp.sample %sum, %seed, %position top_p = %p
          : (!x, !ids, !ids, tensor<?xf32>) -> (!ids, tensor<?xi1>)
      %logit = samp.gather %sum, %tokens : (!x, !ids) -> tensor<?xf32>
      return %tokens, %logit : !ids, tensor<?xf32>
    })";
  const Array x = logits(random, BF16, 4, 5003);
  const Array bias = reference::tabulate(Array::vector(F32, x.cols()), [&](int64_t col, int64_t) {
    return col % 3 == 0 ? -kInf : random.normal();
  });
  const Array sum = reference::tabulate(
      x.like(F32), [&](int64_t row, int64_t col) { return x.real(row, col) + bias.real(col); });
  const Parameters in =
      parametersOf(random, {{}, {.topP = 0.3}, {.topP = 0.9}, {.topP = 0.999}}).withoutUnused();
  const Array expected = checkSample(on, {sum, in}).tokens;

  for (const bool fuse : {true, false}) {
    const Program program = unwrap(Program::compile(text, {.fuse = fuse}));
    EXPECT_EQ(launchesOf(program, on.device) == 1, fuse);
    const auto got = on.run(program, {x, bias, in.seed, in.position, *in.topP},
                            {expected.like(I64), expected.like(F32)});
    EXPECT_TRUE(sameBits(got[0], expected));
    EXPECT_TRUE(sameBits(got[1], reference::gather(sum, expected)));
  }
}

SAMP_DEVICE_SUITE(SampleRandom, 20);

TEST_P(SampleRandom, DrawsAKeptToken) {
  const int64_t cols = random.sizeUpTo(number() % 2 == 0 ? 2000 : 30000) + (number() % 2 * 2000);
  const Array x = mixedLogits(random, random.pick(kFloatTypes), 12, cols);
  std::vector<Setting> settings(x.rows());
  for (Setting &setting : settings)
    setting = anySetting(random, cols);
  Sampling in = samplingOf(random, x, settings, random.chance(0.4));
  Parameters &parameters = in.parameters;
  for (std::optional<Array> *operand :
       {&parameters.temperature, &parameters.topP, &parameters.minP})
    *operand = reference::convert(**operand, random.pick({F32, F32, F16, BF16}));
  parameters.topK = reference::convert(*parameters.topK, random.pick(kIdTypes));
  for (std::optional<Array> *operand :
       {&parameters.temperature, &parameters.topK, &parameters.topP, &parameters.minP})
    if (random.chance(0.25))
      operand->reset();
  if (random.chance(0.5))
    in.bitmask = bitmaskFor(random, x);
  std::optional<int64_t> logprobs;
  if (random.chance(0.3))
    logprobs = random.between(0, std::min<int64_t>(cols, 30));
  checkSample(on.shuffled(random), in, logprobs, kIdTypes.at(number() / 2 % 2));
}

} // namespace
} // namespace samp::test
