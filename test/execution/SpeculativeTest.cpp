// reject_greedy and expand.
#include "test/execution/support/DeviceTest.h"

namespace samp::test {
namespace {

constexpr int64_t kBeyondI32 = int64_t{1} << 32;

/// One instance for each id type.
SAMP_DEVICE_SUITE(RejectGreedy, 2);

Drafts drafts(DType type, const std::vector<int64_t> &draft, const std::vector<int64_t> &target,
              const std::vector<int64_t> &bonus, const std::vector<int64_t> &offsets) {
  return {Array::ids(type, draft), Array::ids(type, target), Array::ids(type, bonus),
          Array::ids(type, offsets)};
}

TEST_P(RejectGreedy, StopsAtTheFirstMismatch) {
  const Drafts in = drafts(kIdTypes.at(number()), {4, 9, 7}, {4, 5, 7}, {10, 11, 12}, {2, 2, 3});
  EXPECT_TRUE(
      sameBits(on.rejectGreedy(in, 2), Array::table(I32, {{4, 5, -1}, {11, -1, -1}, {7, 12, -1}})));
}

TEST_P(RejectGreedy, ARequestWithNoDraftGetsItsBonus) {
  const DType type = kIdTypes.at(number());
  EXPECT_TRUE(sameBits(on.rejectGreedy(drafts(type, {4, 6}, {4, 5}, {10, 11, 12}, {1, 1, 2}), 1),
                       Array::table(I32, {{4, 10}, {11, -1}, {5, -1}})));
  const Drafts noTokens = drafts(type, {}, {}, {10, 11}, {0, 0});
  EXPECT_TRUE(sameBits(on.rejectGreedy(noTokens, 1), Array::table(I32, {{10, -1}, {11, -1}})));
  EXPECT_TRUE(sameBits(on.rejectGreedy(noTokens, 0), Array::table(I32, {{10}, {11}})));
}

TEST_P(RejectGreedy, ANegativeDraftNeverMatches) {
  const Drafts in = drafts(kIdTypes.at(number()), {-3, 8}, {-3, 8}, {10}, {2});
  EXPECT_TRUE(sameBits(on.rejectGreedy(in, 2), Array::table(I32, {{-3, -1, -1}})));
}

TEST_P(RejectGreedy, MalformedAndOverlongRequestsGetNothing) {
  // Overlong, decreasing, well-formed, past the end, from past the end, from a negative start.
  const Drafts in = drafts(kIdTypes.at(number()), {1, 2, 3, 4}, {1, 2, 3, 4}, {9, 9, 9, 9, 9, 9},
                           {3, 2, 4, 5, -1, 1});
  const std::vector<double> none = {-1, -1, -1};
  EXPECT_TRUE(sameBits(on.rejectGreedy(in, 2),
                       Array::table(I32, {none, none, {3, 4, 9}, none, none, none})));
}

TEST_P(RejectGreedy, ComparesAllTheBitsOfMixedTypes) {
  Drafts in = drafts(I64, {kBeyondI32 + 5, 6}, {}, {kBeyondI32, kBeyondI32 + 1}, {1, 2});
  in.target = Array::ids(kIdTypes.at(number()), {5, 6});
  EXPECT_TRUE(sameBits(on.rejectGreedy(in, 1, I64), Array::table(I64, {{5, -1}, {6, 0x1p32 + 1}})));
}

TEST_P(RejectGreedy, LeavesOtherRequestsUntouched) {
  Drafts in = drafts(kIdTypes.at(number()), {1, 2, 3}, {1, 2, 3}, {7, 8, 9, 9}, {1, 2, 3, -1});
  in.isGreedy = Array::ids(Bool, {1, 0, 0x80, 0});
  const double dirt = Array::vector(I32, 1).real(0);
  EXPECT_TRUE(sameBits(on.rejectGreedy(in, 1),
                       Array::table(I32, {{1, 7}, {dirt, dirt}, {3, 9}, {dirt, dirt}})));
}

TEST_P(RejectGreedy, AMismatchAtEveryPositionOfTheLongestDraft) {
  constexpr int64_t kLongest = 128;
  const Array offsets =
      reference::tabulate(Array::vector(kIdTypes.at(number()), kLongest + 1),
                          [](int64_t row, int64_t) { return (row + 1) * kLongest; });
  Drafts in = draftsFor(random, offsets);
  in.draft = in.target;
  for (int64_t request = 0; request < kLongest; ++request)
    in.draft.setBits((request * kLongest) + request, 0, -1);
  checkRejectGreedy(on, in, kLongest);
}

TEST_P(RejectGreedy, FromAVocabularyOfLogits) {
  const Array offsets = Array::ids(kIdTypes.at(number()), {3, 3, 4, 7});
  const Array x = mixedLogits(random, number() == 0 ? BF16 : F32, 7, 50257);
  checkRejectGreedy(on, draftsFor(random, offsets, x), 3);
}

TEST_P(RejectGreedy, FromLogitsWithNoTokens) {
  const Array offsets = Array::ids(kIdTypes.at(number()), {0, 0, 1});
  Drafts in = drafts(I32, {}, {}, {10, 11, 12}, {});
  in.offsets = offsets;
  in.target = Array::matrix(F16, 0, 2000);
  EXPECT_TRUE(sameBits(on.rejectGreedy(in, 1), Array::table(I32, {{10, -1}, {11, -1}, {-1, -1}})));
}

SAMP_DEVICE_SUITE(RejectGreedyRandom, 20);

/// Varies all that the two forms share, and checks well-formed and then malformed offsets.
void checkVariations(const Runner &device, Random &random, Drafts in, int64_t maxDraft) {
  Runner on = device.shuffled(random);
  on.inputLayout.gap = random.pick({0, 0, 2});
  if (random.chance(0.5))
    in.bonus = in.bonus.asColumn();
  if (random.chance(0.5))
    in.isGreedy = reference::tabulate(in.offsets.like(Bool),
                                      [&](int64_t, int64_t) { return random.between(0, 3); });
  const DType tokenType = random.pick(kIdTypes);
  checkRejectGreedy(on, in, maxDraft, tokenType);
  corruptOffsets(random, in.offsets);
  checkRejectGreedy(on, in, maxDraft, tokenType);
}

TEST_P(RejectGreedyRandom, FromIds) {
  const int64_t maxDraft = std::array{1, 2, 3, 4, 7, 8, 31, 32, 33, 100}.at(number() % 10);
  const int64_t requests = random.sizeUpTo(600) + 5;
  const Array offsets = offsetsFor(random, random.pick(kIdTypes), requests, maxDraft);
  checkVariations(on, random, draftsFor(random, offsets), maxDraft);
}

TEST_P(RejectGreedyRandom, FromLogits) {
  const int64_t maxDraft = random.sizeUpTo(number() % 4 == 0 ? 40 : 5);
  const Array offsets = offsetsFor(random, random.pick(kIdTypes), 5, maxDraft);
  const int64_t cols = random.sizeUpTo(9000);
  const Array x = mixedLogits(random, random.pick(kFloatTypes), tokenCount(offsets), cols);
  checkVariations(on, random, draftsFor(random, offsets, x), maxDraft);
}

/// One instance for each of these.
constexpr std::array kValueTypes = {F32, I32, I64};
SAMP_DEVICE_SUITE(Expand, 3);

TEST_P(Expand, RepeatsEachValue) {
  const DType type = kValueTypes.at(number());
  EXPECT_TRUE(sameBits(on.expand(Array::reals(type, {7, 8, 9}), Array::ids(I32, {2, 2, 5}), 5),
                       Array::reals(type, {7, 7, 9, 9, 9})));
}

TEST_P(Expand, OneRequestWithALongSegment) {
  const DType type = kValueTypes.at(number());
  for (const int64_t tokens : {1, 129, 5000})
    EXPECT_TRUE(sameBits(on.expand(Array::reals(type, {3}), Array::ids(I32, {tokens}), tokens),
                         Array::reals(type, std::vector<double>(tokens, 3))));
}

TEST_P(Expand, LeavesUnownedTokensUntouched) {
  const Array x = Array::reals(kValueTypes.at(number()), {7, 8, 9, 10});
  Array expected = Array::vector(x.dtype(), 6);
  expected.setReal(0, 0, 7);
  EXPECT_TRUE(sameBits(on.expand(x, Array::ids(I32, {1, 7, -1, 4}), 6), expected));
  checkExpand(on, x, Array::ids(I32, {0, 0, 1, 0}), 0);
}

TEST_P(Expand, ATokenWithTwoOwnersGetsEither) {
  checkExpand(on, Array::reals(kValueTypes.at(number()), {7, 8, 9}),
              Array::ids(I32, {200, 50, 300}), 300);
}

TEST_P(Expand, Replaces) {
  const DType type = kValueTypes.at(number());
  EXPECT_TRUE(sameBits(on.expand(Array::reals(type, {0.0, 5, -0.0}), Array::ids(I64, {2, 3, 4}), 4,
                                 Replacement{0.0, -1.0}),
                       Array::reals(type, {-1, -1, 5, -1})));
}

SAMP_DEVICE_SUITE(ExpandWide, 1);

TEST_P(ExpandWide, ReplacesByAllTheBits) {
  constexpr int64_t kOdd = (int64_t{1} << 60) + 1;
  EXPECT_TRUE(sameBits(on.expand(Array::ids(I64, {kOdd, kOdd - 1, 1}), Array::ids(I32, {1, 2, 3}),
                                 3, Replacement{kOdd, -kOdd}),
                       Array::ids(I64, {-kOdd, kOdd - 1, 1})));
}

SAMP_DEVICE_SUITE(ExpandRandom, 12);

TEST_P(ExpandRandom, MatchesTheReference) {
  Runner shuffled = on.shuffled(random);
  shuffled.inputLayout.gap = random.pick({0, 0, 1});
  shuffled.outputLayout.gap = random.pick({0, 0, 2});
  const DType offsetType = random.pick(kIdTypes);
  for (const int64_t longest : {1, 6, 300}) {
    Array x = Array::vector(kValueTypes.at(number() % 3), random.sizeUpTo(300));
    for (int64_t request = 0; request < x.rows(); ++request)
      x.setBits(request, 0, random.bits());
    Array offsets = offsetsFor(random, offsetType, x.rows(), longest);
    const int64_t tokens = tokenCount(offsets) + random.between(0, 2);
    checkExpand(shuffled, x, offsets, tokens);
    corruptOffsets(random, offsets);
    checkExpand(shuffled, x, offsets, tokens);
  }
}

} // namespace
} // namespace samp::test
