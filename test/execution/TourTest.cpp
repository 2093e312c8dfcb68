// One small launch of every algorithm: the subset to run under compute-sanitizer.
#include "test/execution/support/Builder.h"
#include "test/execution/support/DeviceTest.h"
#include "test/execution/support/Edits.h"

namespace samp::test {
namespace {

SAMP_DEVICE_SUITE(Tour, 1);

/// An ordinary row, one that overflows the candidates, and one of ties. An odd `cols` misaligns
/// the last two.
Array threeRows(Random &random, DType type, int64_t cols) {
  return everyPattern(random, type, cols)
      .pickRows({static_cast<int>(Pattern::Normal), static_cast<int>(Pattern::Crowded),
                 static_cast<int>(Pattern::AllEqual)});
}

TEST_P(Tour, Network) {
  checkTopk(on.scheduled("team=1"), threeRows(random, F32, 16), 4);
  checkTopk(on.scheduled("team=8"), threeRows(random, BF16, 255), 8);
}

TEST_P(Tour, Threshold) {
  checkTopk(on.scheduled("team=128,cluster=1,capacity=64"), threeRows(random, F32, 4096), 20);
  checkTopk(on.scheduled("team=64,cluster=4,capacity=64"), threeRows(random, BF16, 9001), 20);
}

TEST_P(Tour, Radix) {
  checkTopk(on.scheduled("team=128,cluster=1"), threeRows(random, F32, 2001), 100);
  checkTopk(on.scheduled("team=64,cluster=2"), threeRows(random, F16, 4096), 300);
}

TEST_P(Tour, Reductions) {
  const Array x = threeRows(random, BF16, 5001);
  for (const char *schedule : {"team=32", "team=128,cluster=1", "team=64,cluster=4"}) {
    checkArgmax(on.scheduled(schedule), x);
    checkGatherLogprobs(on.scheduled(schedule), x, Array::ids(I32, {17, -1, 5000}), 5);
  }
}

TEST_P(Tour, Phases) {
  const Array x = threeRows(random, F32, 3001);
  checkLogSoftmax(on.scheduled("team=64,cluster=2"), x);
  Builder b;
  const Value in = b.input(x);
  const Value best = b.topk(in, 30).first;
  b.check(on, {b.countGe(in, b.topk(best, 1, false).first), b.logSumExp(best)});
}

TEST_P(Tour, Groups) {
  for (const auto &[groups, size, k] : {std::array{8, 32, 2}, {8, 21, 2}, {3, 1667, 20}}) {
    Builder b;
    const Value x = b.input(threeRows(random, F32, int64_t{groups} * size));
    const auto [best, columns] = b.groupTopk(x, groups, k);
    const Value counts = b.groupSum(b.cast(b.compare("ogt", x, b.splat(0, x)), I32), groups);
    b.check(on, {best, columns, b.perRow(counts, x), b.topk(b.slice(x, 8, 150), 8).second});
  }
}

TEST_P(Tour, LargeKAndLengths) {
  const Array x =
      everyPattern(random, BF16, 20001)
          .pickRows({static_cast<int>(Pattern::Normal), static_cast<int>(Pattern::Crowded),
                     static_cast<int>(Pattern::ThreeFinite)});
  checkTopk(on, x, 300);
  checkTopkWithLengths(on, x, Array::ids(I32, {15000, 100, 0}), 300);
  checkTopkInRange(on, x, Array::ids(I32, {7, 9000, 3}), Array::ids(I32, {19000, 5000, 0}), 300,
                   {.sorted = false});
  checkTopkInRange(on, logits(random, F32, 2, 140000), {}, Array::ids(I32, {140000, 15000}), 300,
                   {.sorted = false});
}

TEST_P(Tour, Samplers) {
  const std::vector<Setting> settings(kSettings.begin(), kSettings.end());
  const Array x = flatLogits(random, F32, 4501).repeated(std::ssize(settings));
  checkSample(on.scheduled("team=128,cluster=1"), samplingOf(random, x, settings));
  checkSample(on.scheduled("team=64,cluster=2"),
              samplingOf(random, reference::convert(x, BF16), settings, true));
}

TEST_P(Tour, Verifiers) {
  const std::vector<Setting> settings(kSettings.begin(), kSettings.end());
  const Array offsets = offsetsFor(random, I32, std::ssize(settings), 2);
  const Array x = flatLogits(random, F32, 4501).repeated(tokenCount(offsets));
  Speculation speculation = speculationOf(random, x, offsets, settings);
  checkRejectRandom(on, speculation, 2);
  speculation.draftProbs.reset();
  checkRejectRandom(on, speculation, 2);
  checkRejectTreeGreedy(on, treesOf(random, 9, 40), 5);
}

TEST_P(Tour, Edits) {
  Builder b;
  const Value edited = penalised(b, random, b.input(threeRows(random, BF16, 5001)));
  const std::vector<Value> results = {b.topk(edited, 20).second, b.logSumExp(edited)};
  for (const char *schedule : {"team=128,cluster=1", "team=64,cluster=4"})
    b.checkFused(on.scheduled(schedule), results);

  Builder narrow;
  narrow.checkFused(on, {penalised(narrow, random, narrow.input(threeRows(random, F32, 21)))});
}

TEST_P(Tour, LongLists) {
  // So many repeated ids that no table holds them, in a row whose bitmap is folded.
  Builder b;
  const Array ids = repeatedIds(random, 1 << 20, 2, 5000);
  const Value counts = b.occurrences(b.list(ids), 1 << 20);
  b.checkFused(on, {b.sum(counts), b.gather(counts, b.input(idsAmong(random, ids, 9)))});
}

TEST_P(Tour, Truncation) {
  const std::vector<Setting> settings(kSettings.begin(), kSettings.end());
  const Array x = flatLogits(random, F32, 4501).repeated(std::ssize(settings));
  const Parameters parameters = parametersOf(random, settings);
  checkTruncate(on.scheduled("team=128,cluster=1"), x, parameters);
  Builder b;
  const Value kept = b.truncate(on, b.input(x), parameters);
  b.checkFused(on.scheduled("team=64,cluster=2"), {b.topk(kept, 5).second, b.logSumExp(kept)});
}

TEST_P(Tour, VerifiersWithAGrammar) {
  const std::vector<Setting> settings(kSettings.begin(), kSettings.end());
  const Array offsets = offsetsFor(random, I32, std::ssize(settings), 2);
  const Array x = flatLogits(random, F32, 4501).repeated(tokenCount(offsets));
  Speculation speculation = speculationOf(random, x, offsets, settings);
  speculation.draftProbs.reset();
  speculation.draftLogits = flatLogits(random, BF16, 4001).repeated(x.rows());
  speculation.bitmask = wordsFor(random, x.rows(), x.cols());
  checkRejectRandom(on, speculation, 2);
}

TEST_P(Tour, Ragged) {
  for (const int64_t maxDraft : {1, 5, 40}) {
    Drafts drafts = draftsFor(random, offsetsFor(random, I32, 9, maxDraft));
    corruptOffsets(random, drafts.offsets);
    checkRejectGreedy(on, drafts, maxDraft);
  }
  const Array offsets = Array::ids(I32, {2, 2, 3});
  checkRejectGreedy(on, draftsFor(random, offsets, threeRows(random, F16, 3001)), 2);
  checkExpand(on, Array::reals(F32, {1, 2, 3}), Array::ids(I32, {2, 200, 900}), 300);
}

} // namespace
} // namespace samp::test
