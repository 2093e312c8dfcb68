// reject_random with a bitmask, with draft logits, and with a drafter of a narrower vocabulary.
#include "test/execution/support/DeviceTest.h"
#include "test/execution/support/Edits.h"

namespace samp::test {
namespace {

/// Requests of one draft each, which the host has drawn from `q`.
Speculation draftedFrom(Random &random, const std::vector<double> &q, const Array &target,
                        size_t requests, const Setting &setting) {
  std::discrete_distribution<int64_t> pick(q.begin(), q.end());
  std::mt19937_64 engine(random.bits());
  const Array each = Array::vector(I32, static_cast<int64_t>(requests));
  return {reference::tabulate(each, [&](int64_t, int64_t) { return pick(engine); }),
          target.repeated(each.rows()), Array::ids(I32, {0}).repeated(each.rows()),
          reference::tabulate(each, [](int64_t row, int64_t) { return row + 1; }),
          parametersOf(random, {requests, setting})};
}

/// The tokens follow p, and drafts are accepted as often as p and q overlap.
void checkDistribution(const Runner &on, const Speculation &in, const std::vector<double> &q) {
  const Distribution p =
      reference::distributionOf(in.logits, 0, in.parameters.settingOf(0), false, in.bitmask);
  const bool isEmulated = on.device == Device::emulator();
  const Drawn got = rejectRandom(isEmulated ? on.scheduled("team=64,cluster=1") : on, in, 1);
  EXPECT_TRUE(follow(got.column(0), p));

  double overlap = 0;
  for (size_t token = 0; token < q.size(); ++token)
    overlap += std::min(p.probabilities[token], q[token]);
  std::vector<int64_t> accepted;
  for (int64_t row = 0; row < got.tokens.rows(); ++row)
    accepted.push_back(got.tokens.integer(row, 1) >= 0 ? 1 : 0);
  EXPECT_TRUE(follow(accepted, exactly({1 - overlap, overlap}))) << "accepted drafts";
}

Array rowOf(const std::vector<double> &values) { return Array::table(F32, {values}); }

size_t drawsOn(Device device) { return device == Device::cuda() ? 500000 : 600; }

SAMP_DEVICE_SUITE(DraftOperands, 1);

TEST_P(DraftOperands, AGrammarThatAllowsOneToken) {
  Speculation in = speculationOf(random, logits(random, F32, 4, 64), Array::ids(I32, {2, 3, 4}),
                                 {{}, {.temperature = 0}, {}});
  in.draft = Array::ids(I32, {35, 3, 34, 35});
  in.bitmask = Array::table(I32, {{0, 8}, {0, 8}, {0, 8}, {0, 0}});
  for (const bool withProbs : {true, false}) {
    if (!withProbs)
      in.draftProbs.reset();
    const Drawn got = checkRejectRandom(on, in, 2);
    EXPECT_TRUE(sameBits(got.tokens, Array::table(I32, {{35, 35, -1}, {35, -1, -1}, {0, -1, -1}})));
    EXPECT_TRUE(sameBits(got.valid, Array::ids(Bool, {1, 1, 0})));
  }
}

TEST_P(DraftOperands, TenColumnsOfDraftProbsAndATargetOfTwelve) {
  const std::vector<double> q(10, 0.1);
  Speculation in = draftedFrom(random, q, flatLogits(random, F32, 12), drawsOn(on.device), {});
  in.draftProbs = rowOf(q).repeated(in.draft.rows());
  checkDistribution(on, in, q);
}

TEST_P(DraftOperands, ADrafterThatSamplesWithTopP) {
  const Array drafter = checkTruncate(on, rowOf({2, 1, 0, -1}),
                                      parametersOf(random, {{.topP = 0.8}}).withoutUnused());
  const std::vector<double> q = reference::distributionOf(drafter, 0, {}).probabilities;
  EXPECT_EQ(q[2] + q[3], 0);
  Speculation in = draftedFrom(random, q, rowOf({0, 0, 0, 0}), drawsOn(on.device), {});
  in.draftLogits = drafter.repeated(in.draft.rows());
  checkDistribution(on, in, q);
}

TEST_P(DraftOperands, AMaskAndMissingColumnsActLikeTheirDenseForms) {
  constexpr int64_t kCols = 4501, kNarrow = 3001;
  const std::vector<Setting> settings(kSettings.begin(), kSettings.end());
  const Array offsets = offsetsFor(random, I32, std::ssize(settings), 3);
  const Array x = flatLogits(random, F32, kCols).repeated(tokenCount(offsets));
  Speculation in = speculationOf(random, x, offsets, settings);
  const Array probs = *in.draftProbs;
  const auto narrow = [&](int64_t row, int64_t col) {
    return col < kNarrow ? probs.real(row, col) : 0;
  };
  Speculation dense = in;
  in.bitmask = wordsFor(random, x.rows(), kCols);
  in.draftProbs = reference::tabulate(Array::matrix(F32, x.rows(), kNarrow), narrow);
  dense.draftProbs = reference::tabulate(probs, narrow);
  const Array allowed = reference::unpackBits(*in.bitmask, kCols);
  dense.logits = reference::tabulate(x.like(F32), [&](int64_t row, int64_t col) {
    return allowed.integer(row, col) != 0 ? x.real(row, col) : -kInf;
  });
  const Array expected = rejectRandom(on, dense, 3).tokens;
  for (const Runner &other : {on, on.scheduled("team=64,cluster=4").reading({.offset = 3})})
    EXPECT_TRUE(sameBits(checkRejectRandom(other, in, 3).tokens, expected));
}

TEST_P(DraftOperands, DraftLogitsWithNoDistributionRuleOutEveryDraft) {
  Speculation in = draftedFrom(random, {1}, rowOf({0, 0, -kInf}), 40, {});
  for (const double logit : {kNaN, -kInf}) {
    in.draftLogits = rowOf({logit, -kInf, -kInf}).repeated(40);
    EXPECT_TRUE(checkRejectRandom(on, in, 1).column(1).empty());
  }
}

/// Instance 0 takes a short row, and the others a long one with more and more filters.
class DraftOperandStatistics : public DeviceTest {
protected:
  /// A noisy copy of the first two thirds of the target.
  Array drafter() {
    return reference::tabulate(Array::matrix(BF16, 1, 2 * cols / 3), [&](int64_t, int64_t col) {
      return (1.5 * target.real(0, col)) + (0.5 * random.normal());
    });
  }

  Speculation speculation(const std::vector<double> &q) {
    Speculation in = draftedFrom(random, q, target, draws, setting);
    in.bitmask = wordsFor(random, 1, cols).repeated(in.draft.rows());
    return in;
  }

  const bool isShort = number() == 0;
  const int64_t cols = isShort ? 111 : on.device == Device::cuda() ? 151936 : 2500;
  const size_t draws = drawsOn(on.device) / (isShort ? 1 : 2);
  const Setting setting = std::array<Setting, 4>{
      {{.temperature = 0.6, .topP = 0.9},
       {.temperature = 1.4},
       {.temperature = 0.4, .topK = 30},
       {.temperature = 0.7,
        .topP = 0.9}}}.at(number());
  const Array target = flatLogits(random, F32, cols);
};
INSTANTIATE_TEST_SUITE_P(, DraftOperandStatistics, testing::ValuesIn(instances(4)),
                         testing::PrintToStringParamName());

TEST_P(DraftOperandStatistics, DraftLogitsUnderTheRequestsTemperature) {
  const Array row = drafter();
  const std::vector<double> q =
      reference::distributionOf(row, 0, {setting.temperature}).probabilities;
  Speculation in = speculation(q);
  in.draftLogits = row.repeated(in.draft.rows());
  checkDistribution(on, in, q);
}

TEST_P(DraftOperandStatistics, NarrowDraftProbs) {
  const std::vector<double> q = reference::distributionOf(drafter(), 0, {0.5}).probabilities;
  Speculation in = speculation(q);
  in.draftProbs = rowOf(q).repeated(in.draft.rows());
  checkDistribution(on, in, q);
}

SAMP_DEVICE_SUITE(RandomDraftOperands, 4);

TEST_P(RandomDraftOperands, TakeOnlyAllowedSteps) {
  const int64_t cols = std::array{1, 70, 1500, 9001}.at(number());
  const Array offsets = offsetsFor(random, I32, 12, 3);
  const Array x = mixedLogits(random, random.pick(kFloatTypes), tokenCount(offsets), cols);
  std::vector<Setting> settings(offsets.rows());
  for (Setting &setting : settings)
    setting = anySetting(random, cols);
  Speculation in = speculationOf(random, x, offsets, settings, random.chance(0.4));
  in.draftProbs.reset();
  // So narrow a spread that no temperature makes a q too small for an f32.
  in.draftLogits = reference::tabulate(
      Array::matrix(random.pick(kFloatTypes), x.rows(), random.between((cols + 1) / 2, cols)),
      [&](int64_t, int64_t) { return random.uniform(-5e-4, 5e-4); });
  in.bitmask = wordsFor(random, x.rows(), cols);
  const Runner shuffled = on.shuffled(random);
  checkRejectRandom(shuffled, in, 3);
  corruptOffsets(random, in.offsets);
  checkRejectRandom(shuffled, in, 3);
}

} // namespace
} // namespace samp::test
