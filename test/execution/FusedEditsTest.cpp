// Tables and edits in front of other ops: one launch, and the results of the stored tensors.
#include "test/execution/support/DeviceTest.h"
#include "test/execution/support/Edits.h"

namespace samp::test {
namespace {

class FusedEdits : public DeviceTest {
protected:
  /// Six rows have every slot, and one on each side of the tables.
  Value edited(DType type, int64_t cols, int64_t rows = 6) {
    return penalised(b, random, b.input(logits(random, type, rows, cols)));
  }

  Builder b;
};
INSTANTIATE_TEST_SUITE_P(, FusedEdits, testing::ValuesIn(instances(1)),
                         testing::PrintToStringParamName());

TEST_P(FusedEdits, BeforeEveryAlgorithmOfTopk) {
  const auto [values, indices] = b.topk(edited(BF16, 1001), 13);
  for (const char *schedule :
       {"team=8", "team=256", "team=128,capacity=64", "radix=1", "radix=1,team=128,cluster=2"})
    b.checkFused(on.scheduled(schedule), {values, indices});
}

TEST_P(FusedEdits, BeforeALargeK) {
  const auto [values, indices] = b.topk(edited(F16, 40001), 300);
  b.checkFused(on, {values, indices});
}

TEST_P(FusedEdits, BeforeASelectionWhoseCandidatesOverflow) {
  const Value x = penalised(b, random, b.input(everyPattern(random, F32, 5003)));
  b.checkFused(on.scheduled("team=64,cluster=2,capacity=64"), {b.topk(x, 64).second});
}

TEST_P(FusedEdits, BeforeLogprobs) {
  const Value x = edited(BF16, 32000);
  const std::vector<Value> results = b.gatherLogprobs(x, b.argmax(x), 5);
  b.checkFused(on, results);
  b.checkFused(on.scheduled("team=64,cluster=8").reading({.offset = 3, .padding = 1}), results);
}

TEST_P(FusedEdits, BeforeEveryPathOfSample) {
  const std::vector<Setting> settings(kSettings.begin(), kSettings.end());
  const Array x = flatLogits(random, F32, 4501).repeated(std::ssize(settings));
  const std::vector<Value> drawn =
      b.sample(on, penalised(b, random, b.input(x)), parametersOf(random, settings));
  b.checkFused(on, drawn);
  b.checkFused(on.scheduled("team=64,cluster=4"), drawn);
}

TEST_P(FusedEdits, BeforeSampleOnShortRowsOfALargeBatch) {
  std::vector<Setting> settings;
  for (size_t row = 0; row < 150; ++row)
    settings.push_back(kSettings.at(row % kSettings.size()));
  b.checkFused(on, b.sample(on, edited(F16, 111, 150), parametersOf(random, settings, true)));
}

TEST_P(FusedEdits, ANaNBiasMakesOnlyItsRowInvalid) {
  const Value ids = b.input(Array::table(I32, {{7}, {7}, {-1}}));
  const Value x = b.addAt(b.input(logits(random, F32, 3, 3000)), ids,
                          b.input(Array::table(F32, {{kNaN}, {100}, {kNaN}})));
  const std::vector<Value> drawn =
      b.sample(on, x, parametersOf(random, {3, Setting{}}).withoutUnused());
  EXPECT_TRUE(sameBits(drawn[1]->expected, Array::ids(Bool, {0, 1, 1})));
  EXPECT_EQ(drawn[0]->expected.integer(1), 7);
  b.checkFused(on, drawn);
}

TEST_P(FusedEdits, SeveralListsInOneKernel) {
  constexpr int64_t kCols = 50257, kRows = 3;
  const Array tokens = listsInto(random, I32, kCols, kRows, 2000);
  const Value history = b.list(tokens);
  const Value prompt = b.input(Array::ids(I32, {500, 0, 2000}));
  const Value before = b.occurrences(history, kCols, nullptr, prompt);
  const Value after = b.occurrences(history, kCols, prompt);
  const Value banned = b.occurrences(b.input(idsAmong(random, tokens, 16)), kCols);
  Value x = b.cast(b.apply("arith.subi", b.apply("arith.subi", after, before), banned), F32);
  for (const int64_t length : {300, 5}) {
    const Value ids = b.input(idsAmong(random, tokens, length));
    x = b.addAt(x, ids, b.input(logits(random, BF16, kRows, length)));
  }
  const std::vector<Value> results = {b.topk(x, 20).second, b.sum(before), b.sum(after), x};
  b.checkFused(on, results);
  b.check(on.shuffled(random), results);
}

TEST_P(FusedEdits, EveryRereadOfARowSeesAnOverflowingList) {
  constexpr int64_t kCols = 20001;
  const Value counts = b.occurrences(b.list(repeatedIds(random, kCols, 2, 3000)), kCols);
  const Value x =
      b.apply("arith.addf", b.input(logits(random, F32, 2, kCols)), b.cast(counts, F32));
  const Value best = b.topk(x, 100).first;
  b.checkFused(on, {best, b.countGe(x, b.topk(best, 1, false).first), b.sum(counts)});
}

TEST_P(FusedEdits, ListsAndSlotsThatTheKernelComputes) {
  constexpr int64_t kCols = 3001;
  const Value x = b.input(logits(random, F32, 4, kCols));
  const auto [values, indices] = b.topk(x, 8);
  const Value again = b.addAt(x, indices, b.apply("arith.negf", values));
  const Value slot = b.apply("arith.remsi", b.argmax(x), 5);
  const Value bias = b.takeRows(b.input(logits(random, F32, 4, kCols)), slot);
  const Value seen = b.cast(b.occurrences(indices, kCols), F32);
  b.checkFused(on, {b.topk(b.apply("arith.addf", again, bias), 4).second, b.argmax(seen)});
}

TEST_P(FusedEdits, ATableThatTheProgramComputes) {
  const Value slot = b.input(Array::ids(I32, {2, -1, 0, 2, 3}));
  const Value table = b.input(logits(random, F32, 3, 700));
  const Value scaled = b.takeRows(b.apply("arith.mulf", table, 0.5), slot);
  const Value twice = b.takeRows(b.takeRows(table, slot), slot);
  b.check(on, {b.argmax(scaled), b.takeRows(b.max(table), slot), twice});
}

TEST_P(FusedEdits, GiveTheSameWithFusionOff) {
  const Value x = edited(BF16, 3001);
  const std::vector<Array> got = b.run(on, {x, b.argmax(x)}, /*fuse=*/false);
  EXPECT_TRUE(sameValues(got[0], x->expected));
  EXPECT_TRUE(sameBits(got[1], reference::argmax(x->expected)));
}

/// How often each token's request drafted each column before that token.
Value earlierDrafts(Builder &b, Value draft, const Array &offsets, int64_t cols) {
  std::vector<int64_t> starts, lengths;
  for (int64_t request = 0; request < offsets.rows(); ++request)
    for (const int64_t start = std::ssize(starts); std::ssize(starts) < offsets.integer(request);) {
      lengths.push_back(std::ssize(starts) - start);
      starts.push_back(start);
    }
  const Value first = b.input(Array::ids(I32, starts));
  const Value count = b.input(Array::ids(I32, lengths));
  return b.cast(b.occurrences(b.flatList(draft, std::ssize(starts)), cols, first, count), F32);
}

TEST_P(FusedEdits, APenaltyDemotesADraftAtItsThirdUse) {
  const Array offsets = Array::ids(I32, {3, 5});
  const Value draft = b.input(Array::ids(I32, {1, 1, 1, 1, 1}));
  const Value x = b.apply("arith.subf", b.input(Array::table(F32, {5, {0, 4.5, 3, 1}})),
                          earlierDrafts(b, draft, offsets, 4));
  const Array bonus = Array::ids(I32, {70, 71});
  const Array expected = Array::table(I32, {{1, 1, 2, -1}, {1, 1, 71, -1}});

  const Value greedy = b.rejectGreedy(draft, x, b.input(bonus), b.input(offsets), 3);
  EXPECT_TRUE(sameBits(greedy->expected, expected));
  b.checkFused(on, {greedy}, 2);

  const Parameters cold = parametersOf(random, {2, {.temperature = 0.01}}).withoutUnused();
  const std::vector<Value> drawn =
      b.rejectRandom(on, draft, x, {draft->expected, x->expected, bonus, offsets, cold}, 3);
  EXPECT_TRUE(sameBits(drawn[0]->expected, expected));
  b.checkFused(on, drawn, 2);
}

TEST_P(FusedEdits, BeforeVerificationOfAVocabulary) {
  constexpr int64_t kCols = 5001;
  const std::vector<Setting> settings(kSettings.begin(), kSettings.end());
  const Array offsets = offsetsFor(random, I32, std::ssize(settings), 3);
  const Array row = peakedLogits(random, BF16, kCols);
  const Value x = penalised(b, random, b.input(row.repeated(tokenCount(offsets))));
  const Speculation in = speculationOf(random, x->expected, offsets, settings);
  const Value draft = b.input(in.draft);
  const Value target = b.apply("arith.subf", x, earlierDrafts(b, draft, offsets, kCols));
  b.checkFused(on, {b.rejectGreedy(draft, target, b.input(in.bonus), b.input(offsets), 3)}, 2);
  b.checkFused(on, b.rejectRandom(on, draft, target, in, 3), 2);
}

/// The instances' rows go from one column to a million.
SAMP_DEVICE_SUITE(FusedEditSizes, 8);

TEST_P(FusedEditSizes, BeforeReductionsUnderAnySchedule) {
  const int64_t cols = std::array{1, 2, 31, 256, 1023, 9001, 151936, 1 << 20}.at(number());
  const int64_t rows = cols < 2000 ? 41 : cols < 200000 ? 6 : 2;
  Builder b;
  const Value x =
      penalised(b, random, b.input(logits(random, random.pick(kFloatTypes), rows, cols)));
  const Value ids = b.input(idsInto(random, cols, Array::matrix(I32, rows, 3)));
  b.checkFused(on.shuffled(random), {b.argmax(x), b.logSumExp(x), b.gather(x, ids),
                                     b.sum(b.cast(b.compare("ogt", x, b.splat(1, x)), I32))});
}

} // namespace
} // namespace samp::test
