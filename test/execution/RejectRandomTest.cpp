// What single calls of `reject_random` show. StatisticsTest.cpp has their distribution.
#include "test/execution/support/DeviceTest.h"
#include "test/execution/support/Sampler.h"

namespace samp::test {
namespace {

/// Instance 0 passes draft_probs, and instance 1 does not.
class RejectRandom : public DeviceTest {
protected:
  Speculation speculation(const Array &x, const Array &offsets,
                          const std::vector<Setting> &settings) {
    Speculation in = speculationOf(random, x, offsets, settings);
    if (number() == 1)
      in.draftProbs.reset();
    return in;
  }

  /// Rows that each allow one token only, or with -1 none.
  static Array certain(const std::vector<int64_t> &tokens) {
    return reference::tabulate(
        Array::matrix(F32, std::ssize(tokens), 8),
        [&](int64_t row, int64_t col) { return col == tokens[row] ? 1 : -kInf; });
  }
};
INSTANTIATE_TEST_SUITE_P(, RejectRandom, testing::ValuesIn(instances(2)),
                         testing::PrintToStringParamName());

TEST_P(RejectRandom, CertainOutcomes) {
  // Accepted in full; no draft; p = 0; padding; an invalid row reached, and one not reached;
  // overlong; past the end.
  Speculation in = speculation(certain({1, 2, 3, 4, 5, 6, 7, -1, 2, -1, 1, 1, 1}),
                               Array::ids(I32, {2, 2, 4, 6, 8, 10, 13, 14}), {8, Setting{}});
  in.draft = Array::ids(I32, {1, 2, 3, 0, -1, 6, 7, 3, 8, 0, 1, 1, 1});
  in.bonus = Array::ids(I32, {70, 71, 72, 73, 74, 75, 76, 77});
  if (in.draftProbs)
    in.draftProbs = reference::tabulate(*in.draftProbs, [](int64_t, int64_t) { return 0.125; });
  const Drawn got = rejectRandom(on, in, 2);
  EXPECT_TRUE(sameBits(got.tokens, Array::table(I32, {{1, 2, 70},
                                                      {71, -1, -1},
                                                      {3, 4, -1},
                                                      {5, -1, -1},
                                                      {7, 0, -1},
                                                      {2, -1, -1},
                                                      {-1, -1, -1},
                                                      {-1, -1, -1}})));
  EXPECT_TRUE(sameBits(got.valid, Array::ids(Bool, {1, 1, 1, 1, 0, 1, 0, 0})));
}

TEST_P(RejectRandom, GreedyRequestsAreVerifiedGreedily) {
  const Array offsets = offsetsFor(random, I32, 10, 3);
  const Array x = logits(random, BF16, tokenCount(offsets), 3000, Pattern::FewDistinct);
  std::vector<Setting> settings(10);
  const std::vector<int64_t> greedy = {0, 2, 3, 5, 6, 9};
  for (const int64_t request : greedy)
    settings[request].temperature = 0;
  const Speculation in = speculation(x, offsets, settings);
  const Array got = checkRejectRandom(on, in, 3).tokens;
  const Array expected = reference::rejectGreedy({in.draft, x, in.bonus, offsets}, got.like(I32));
  EXPECT_TRUE(sameBits(got.pickRows(greedy), expected.pickRows(greedy)));
}

TEST_P(RejectRandom, EachDraftUsesTheNextPosition) {
  constexpr int64_t kRequests = 40;
  // Even rows are certain of their draft, so a request of two always gets to its odd row.
  const Array x =
      reference::tabulate(Array::matrix(F32, 2 * kRequests, 50), [&](int64_t row, int64_t col) {
        return row % 2 == 1 || col == 3 ? random.normal() : -kInf;
      });
  const auto perRequest = [&](int64_t scale, int64_t shift) {
    return reference::tabulate(Array::vector(I32, kRequests),
                               [&](int64_t row, int64_t) { return (scale * row) + shift; });
  };
  Speculation two = speculation(x, perRequest(2, 2), {kRequests, Setting{}});
  two.parameters.position = perRequest(5, 0);
  std::vector<int64_t> odd;
  for (int64_t request = 0; request < kRequests; ++request) {
    two.draft.setBits(2 * request, 0, 3);
    if (two.draftProbs)
      two.draftProbs->setReal(2 * request, 3, 0.5);
    odd.push_back((2 * request) + 1);
  }
  Speculation one{two.draft.pickRows(odd), x.pickRows(odd), two.bonus, perRequest(1, 1),
                  two.parameters};
  one.parameters.position = perRequest(5, 1);
  if (two.draftProbs)
    one.draftProbs = two.draftProbs->pickRows(odd);
  EXPECT_EQ(rejectRandom(on, two, 2).column(1), rejectRandom(on, one, 2).column(0));
}

TEST_P(RejectRandom, TheSameTokensUnderAnyScheduleAndInAnyBatch) {
  const std::vector<Setting> settings(kSettings.begin(), kSettings.end());
  const Array offsets = offsetsFor(random, I32, std::ssize(settings), 3);
  const Array x = flatLogits(random, F16, 5001).pickRows(std::vector<int64_t>(tokenCount(offsets)));
  Speculation in = speculation(x, offsets, settings);
  const Array expected = checkRejectRandom(on, in, 3).tokens;
  for (const Runner &other : {on.scheduled("team=512,cluster=1").reading({.offset = 3}),
                              on.scheduled("team=64,cluster=4"), on.shuffled(random)})
    EXPECT_TRUE(sameBits(rejectRandom(other, in, 3).tokens, expected)) << other.describe();

  // Requests with no draft in front move each of these to another place in a larger batch.
  std::vector<int64_t> rows(300), moved;
  for (int64_t request = 0; request < offsets.rows(); ++request) {
    moved.push_back(std::ssize(rows));
    rows.push_back(request);
  }
  in.offsets = reference::tabulate(offsets.pickRows(rows), [&](int64_t row, int64_t) {
    return row < moved.front() ? 0 : offsets.real(rows[row]);
  });
  in.bonus = in.bonus.pickRows(rows);
  in.parameters = in.parameters.pickRows(rows);
  EXPECT_TRUE(sameBits(rejectRandom(on, in, 3).tokens.pickRows(moved), expected));
}

TEST_P(RejectRandom, TheLongestDraftAndNone) {
  Speculation in =
      speculation(certain(std::vector<int64_t>(128, 5)), Array::ids(I32, {128}), {Setting{}});
  in.draft = Array::ids(I32, {5}).repeated(128);
  EXPECT_EQ(checkRejectRandom(on, in, 128).tokens.integer(0, 128), in.bonus.integer(0));
  checkRejectRandom(on, speculation(certain({}), Array::ids(I32, {0, 0}), {2, Setting{}}), 0);
  checkRejectRandom(on, speculation(certain({}), Array::ids(I32, {}), {}), 2);
}

SAMP_DEVICE_SUITE(RejectRandomRandom, 16);

TEST_P(RejectRandomRandom, TakesOnlyAllowedSteps) {
  const int64_t cols = random.sizeUpTo(number() % 2 == 0 ? 2000 : 12000) + (number() % 2 * 2000);
  const int64_t maxDraft = random.sizeUpTo(6);
  const Array offsets = offsetsFor(random, random.pick(kIdTypes), 10, maxDraft);
  const Array x = mixedLogits(random, random.pick(kFloatTypes), tokenCount(offsets), cols);
  std::vector<Setting> settings(offsets.rows());
  for (Setting &setting : settings)
    setting = anySetting(random, cols);
  Speculation in = speculationOf(random, x, offsets, settings, random.chance(0.4));
  in.draft = reference::convert(in.draft, random.pick(kIdTypes));
  in.draftProbs = reference::convert(*in.draftProbs, random.pick({F32, F32, BF16}));
  if (random.chance(0.5))
    in.bonus = in.bonus.asColumn();
  Parameters &parameters = in.parameters;
  for (std::optional<Array> *operand : {&in.draftProbs, &parameters.temperature, &parameters.topK,
                                        &parameters.topP, &parameters.minP})
    if (random.chance(0.3))
      operand->reset();

  const Runner shuffled = on.shuffled(random);
  const DType tokenType = random.pick(kIdTypes);
  checkRejectRandom(shuffled, in, maxDraft, tokenType);
  corruptOffsets(random, in.offsets);
  checkRejectRandom(shuffled, in, maxDraft, tokenType);
}

} // namespace
} // namespace samp::test
