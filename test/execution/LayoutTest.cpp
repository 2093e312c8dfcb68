// A row's results depend on that row alone.
#include "test/execution/support/Builder.h"
#include "test/execution/support/DeviceTest.h"

#include <thread>

namespace samp::test {
namespace {

SAMP_DEVICE_SUITE(Placement, 3);

void checkRowOps(const Runner &on, Random &random, const Array &x) {
  checkTopk(on, x, 8);
  checkCountGe(on, x, entriesOf(random, x));
  checkGatherLogprobs(on, x, idsInto(random, x.cols(), Array::vector(I32, x.rows())), 5);
}

TEST_P(Placement, APaddedVocabulary) {
  checkRowOps(on.reading({.padding = 10}), random, mixedLogits(random, floatType(), 3, 100278));
}

TEST_P(Placement, EveryMisalignment) {
  const Array x = logits(random, floatType(), 2, 50257, Pattern::PeaksAtEnds);
  for (int64_t offset = 0; offset < 16 / sizeOf(floatType()); ++offset)
    checkRowOps(on.reading({.offset = offset}), random, x);
}

TEST_P(Placement, MisalignedWideOutputs) {
  const Array x = logits(random, floatType(), 3, 4096);
  for (int64_t offset = 0; offset < 4; ++offset)
    checkLogSoftmax(on.writing({.offset = offset, .padding = offset}), x);
}

TEST_P(Placement, StridedAndRepeatedOperands) {
  const Array x = logits(random, floatType(), 1, 1500).repeated(4);
  const Array tokens = Array::ids(I64, {7}).repeated(4);
  checkGatherLogprobs(on.writing({.padding = 3, .gap = 2}), x, tokens, 3);
  checkGatherLogprobs(on.reading({.gap = 4}), x, Array::ids(I64, {1, 20, 300, 1499}), 3);
}

/// The instances take turns at the float types, and at these widths.
constexpr std::array kWidths = {50257, 200, 8192, 1023, 17, 33000, 2500};
SAMP_DEVICE_SUITE(SameBits, kWidths.size());

/// Every kind of float sum in one program.
std::vector<Array> sumsOf(const Runner &on, const Array &x) {
  Builder b;
  const Value in = b.input(x);
  return b.run(
      on, {b.logSumExp(in), b.sum(in), b.softmaxMean(in, in), b.topk(b.logSoftmax(in), 3).first});
}

Array summableRows(Random &random, DType type, int64_t cols) {
  std::vector<int64_t> rows;
  for (const Pattern pattern :
       {Pattern::Normal, Pattern::Ascending, Pattern::Narrow, Pattern::NearMinus100})
    rows.push_back(static_cast<int64_t>(pattern));
  return everyPattern(random, type, cols).pickRows(rows);
}

TEST_P(SameBits, UnderAnyScheduleAndAddress) {
  const Array x = summableRows(random, kFloatTypes.at(number() % 3), kWidths.at(number()));
  const std::vector<Array> expected = sumsOf(on, x);
  for (const Runner &other :
       {on.scheduled("team=1024,cluster=1").reading({.offset = 1}),
        on.scheduled("team=64,cluster=16,depth=1"), on.scheduled("team=4").reading({.padding = 3}),
        on.shuffled(random), on.shuffled(random)}) {
    SCOPED_TRACE(other.describe());
    const std::vector<Array> got = sumsOf(other, x);
    for (size_t i = 0; i < got.size(); ++i)
      EXPECT_TRUE(sameBits(got[i], expected[i])) << "result " << i;
  }
}

TEST_P(SameBits, AtAnyPlaceInAnyBatch) {
  const Array x = summableRows(random, kFloatTypes.at(number() % 3), kWidths.at(number()));
  const Array expected = on.logSumExp(x);
  for (const size_t batch : {1, 19, 70, 300}) {
    std::vector<int64_t> rows(batch);
    for (int64_t &row : rows)
      row = random.between(0, x.rows() - 1);
    EXPECT_TRUE(sameBits(on.logSumExp(x.pickRows(rows)), expected.pickRows(rows)));
  }
}

SAMP_DEVICE_SUITE(Streams, 1);

TEST_P(Streams, OneKernelOnSeveralAtOnce) {
  // CU_STREAM_PER_THREAD: the driver gives each host thread a stream of its own.
  Runner perThread = on;
  perThread.stream = reinterpret_cast<Stream>(2);
  std::vector<std::jthread> hosts;
  for (int host = 0; host < 3; ++host)
    hosts.emplace_back([&perThread, x = mixedLogits(random, BF16, 3, 20000)] {
      const Array tokens = Array::ids(I32, {5, 50, 500});
      for (int call = 0; call < 5; ++call)
        EXPECT_NO_THROW(checkGatherLogprobs(perThread, x, tokens, 20));
    });
  hosts.clear();
}

} // namespace
} // namespace samp::test
