// Rows that take each fast path and each fallback. On the emulator, the bytes that a kernel reads
// show which it took.
#include "runtime/bench/Timing.h"
#include "test/execution/support/DeviceTest.h"
#include "test/execution/support/Edits.h"

namespace samp::test {
namespace {

constexpr int64_t kCols = 32768;

class Reads : public DeviceTest {
protected:
  /// Holds `work` to between `least` and `most` times the bytes of `x`.
  void expectReads(const Array &x, double least, double most, const std::function<void()> &work) {
    const uint64_t before = bench::emulatedBytesRead();
    work();
    if (on.device.kind != Device::Kind::Emulator)
      return;
    const double reads = static_cast<double>(bench::emulatedBytesRead() - before) /
                         static_cast<double>(x.rows() * x.cols() * sizeOf(x.dtype()));
    EXPECT_GE(reads, least);
    EXPECT_LE(reads, most);
  }

  /// The packs that a block samples for a guess are the fifth of every eight. These are moved.
  Array misleading(double offset) {
    const Array row = flatLogits(random, F32, kCols);
    return reference::tabulate(row, [&](int64_t, int64_t col) {
      return row.real(0, col) + (col / 4 % 8 == 4 ? offset : 0);
    });
  }

  /// A cluster must draw the same tokens.
  void expectDraws(const Array &row, const Setting &setting, double least, double most) {
    SCOPED_TRACE(setting);
    const Sampling in = samplingOf(random, row.repeated(4), {4, setting});
    Array tokens = in.parameters.seed;
    expectReads(in.logits, least, most, [&] { tokens = checkSample(block, in).tokens; });
    EXPECT_TRUE(sameBits(sample(on.scheduled("team=128,cluster=4"), in).tokens, tokens));
  }

  const Runner block = on.scheduled("team=256,cluster=1");
  Builder b;
};
INSTANTIATE_TEST_SUITE_P(, Reads, testing::ValuesIn(instances(1)),
                         testing::PrintToStringParamName());

TEST_P(Reads, MostSettingsTakeOne) {
  const Array row = flatLogits(random, F32, kCols);
  for (const Setting &setting : {Setting{}, {.temperature = 0}, {.topK = 20, .topP = 0.8}})
    expectDraws(row, setting, 1, 1.25);
  // The sample is an eighth of this row.
  for (const int64_t k : {65, 300, 1024})
    expectDraws(row, {.topK = k, .topP = 0.7}, 1, 1.25);
}

TEST_P(Reads, ATopKTooLargeToListIsWeighedInTheRow) {
  expectDraws(flatLogits(random, F32, kCols), {.topK = 5000, .topP = 0.999}, 3, 3.5);
}

TEST_P(Reads, ANearMissOfALargeTopKTakesOneMore) {
  for (const double offset : {0.2, -0.2})
    expectDraws(misleading(offset), {.topK = 3000, .topP = 0.999}, 4.2, 4.5);
}

TEST_P(Reads, AWrongGuessAtTopKTakesAFewMore) {
  // Too few entries reach the bound, and then too many.
  for (const double offset : {3, -3})
    expectDraws(misleading(offset), {.topK = 500, .topP = 0.7}, 2.1, 4.5);
  // The end is below the bracket, and then above it. At 3 it is past the next window too.
  for (const double offset : {1, -1, 3, -3})
    expectDraws(misleading(offset), {.topK = 3000, .topP = 0.999}, 4.2, 7.5);
}

TEST_P(Reads, TheEndOfALargeNucleusTakesOneMoreUnlessTheGuessIsWrong) {
  const Parameters topP = parametersOf(random, {{.topP = 0.5}}).withoutUnused();
  const Array flat = flatLogits(random, F32, kCols);
  // One of them is for writing the result.
  expectReads(flat, 3, 4, [&] { checkTruncate(block, flat, topP); });
  for (const double offset : {2, -2}) {
    const Array row = misleading(offset);
    expectReads(row, 4.2, 8, [&] { checkTruncate(block, row, topP); });
  }
}

TEST_P(Reads, ATruncationRereadsOnlyTheRegionsThatKeepSomething) {
  // A region has 512 columns. The winners are at both ends of the row, and around a border.
  Array x = flatLogits(random, F32, kCols);
  for (const int64_t col : {int64_t{0}, int64_t{5119}, int64_t{5120}, kCols - 1})
    x.setReal(0, col, 50);
  const Parameters topK = parametersOf(random, {{.topK = 4}}).withoutUnused();
  expectReads(x, 1.06, 1.15, [&] { checkTruncate(block, x, topK); });
}

TEST_P(Reads, LogprobsRideAlongUnlessTheTokenIsUnlikely) {
  const Array x = flatLogits(random, F32, kCols).repeated(4);
  expectReads(x, 1, 1.25, [&] {
    checkSample(block, samplingOf(random, x, {4, {.temperature = 0.7, .topK = 20}}), 5);
  });
  expectReads(x, 1.7, 2.3, [&] { checkSample(block, samplingOf(random, x, {4, Setting{}}), 5); });
}

TEST_P(Reads, ADrawFromATruncationNeedsNoOtherUnlessThatKeepsMany) {
  for (const auto &[k, least, most] : {std::tuple{40, 1.0, 1.25}, {200, 2.0, 4.0}}) {
    Builder program;
    const Array x = flatLogits(random, F32, kCols).repeated(4);
    const Value kept = program.truncate(on, program.input(x),
                                        parametersOf(random, {4, {.topK = k}}).withoutUnused());
    const std::vector<Setting> warm{{}, {.temperature = 0.5}, {.temperature = 0}, {}};
    const std::vector<Value> drawn =
        program.sample(on, kept, parametersOf(random, warm).withoutUnused());
    program.checkFused(block, drawn);
    expectReads(x, least, most, [&] { (void)program.run(block, drawn); });
  }
}

TEST_P(Reads, ARejectedDraftNeedsNoOtherUnlessManyAreKept) {
  constexpr int64_t kRequests = 24;
  const Array x = flatLogits(random, F32, kCols).repeated(kRequests);
  const Array offsets = reference::tabulate(Array::vector(I32, kRequests),
                                            [](int64_t row, int64_t) { return row + 1; });
  Speculation in = speculationOf(random, x, offsets, {kRequests, {.topK = 40}});
  in.draft.setBits(0, 0, -1);
  Array tokens = in.draft;
  expectReads(x, 1, 1.25, [&] { tokens = checkRejectRandom(block, in, 1).tokens; });

  // Without a filter, the same distributions take the way through the row.
  const Array kept = reference::topk(x, 40).values;
  in.logits = reference::tabulate(x, [&](int64_t row, int64_t col) {
    return x.real(row, col) >= kept.real(row, 39) ? x.real(row, col) : -kInf;
  });
  const Parameters unfiltered = parametersOf(random, {kRequests, Setting{}});
  in.parameters.topK = unfiltered.topK;
  expectReads(x, 1.5, 3.1,
              [&] { EXPECT_TRUE(sameBits(rejectRandom(block, in, 1).tokens, tokens)); });
}

TEST_P(Reads, TopkReadsOnlyItsRange) {
  const Array x = logits(random, F32, 2, 4 * kCols);
  const Array starts = Array::ids(I32, {70001, 3});
  // The first two are short. A load past the end of a range repeats its last pack.
  for (const int64_t length : {8000, 16000, 24000}) {
    const double share = static_cast<double>(length) / static_cast<double>(x.cols());
    expectReads(x, share, 1.5 * share, [&] {
      checkTopkInRange(block, x, starts, Array::ids(I32, {length, length}), 512, {.sorted = false});
    });
  }
}

TEST_P(Reads, TopkTakesOneUnlessItsSampleMisleads) {
  // The sample is each 33rd pack from the 16th on. Too few entries reach its bound, or too many.
  const Array flat = logits(random, F32, 1, kCols);
  for (const auto &[offset, least, most] : {std::tuple{0.0, 1.0, 1.1},
                                            {2.0, 2.0, 3.1},
                                            {-2.0, 2.0, 3.1},
                                            {9.0, 2.0, 4.1},
                                            {-9.0, 2.0, 3.1}}) {
    const Array x = reference::tabulate(flat, [&](int64_t, int64_t col) {
      return flat.real(0, col) + (col / 4 % 33 == 16 ? offset : 0);
    });
    for (const bool sorted : {true, false})
      expectReads(x, least, most, [&] { checkTopk(block, x, 512, {.sorted = sorted}); });
  }
}

TEST_P(Reads, TopkTakesOneWhereMostColumnsTie) {
  for (const double common : {-kInf, 0.0, kInf, kNaN})
    for (const bool largest : {true, false}) {
      const Array x = reference::tabulate(Array::matrix(F32, 1, kCols), [&](int64_t, int64_t col) {
        return col % 997 == 0 ? random.normal() : common;
      });
      expectReads(x, 1, 1.1, [&] { checkTopk(block, x, 512, {.largest = largest}); });
    }
}

TEST_P(Reads, ARowWithoutASlotReadsNothingOfTheTable) {
  const Array x = logits(random, F32, 4, kCols);
  const Value bias =
      b.takeRows(b.input(logits(random, F32, 2, kCols)), b.input(Array::ids(I32, {-1, 1, 2, -1})));
  const Value best = b.argmax(b.apply("arith.addf", b.input(x), bias));
  b.checkFused(block, {best});
  expectReads(x, 1.25, 1.4, [&] { (void)b.run(block, {best}); });
}

} // namespace
} // namespace samp::test
