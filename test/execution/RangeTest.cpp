// Sweeps over a run-time range of columns, with a column base, written in the row dialect.
#include "runtime/bench/Timing.h"
#include "test/execution/support/DeviceTest.h"

#include <algorithm>
#include <regex>

namespace samp::test {
namespace {

constexpr int kBase = 1000000;

/// `bounds` has each row's begin and end. The body accumulates, and what follows writes results.
constexpr std::string_view kKernel = R"(
!x = memref<?xCOLSxTYPE, strided<[?, 1]>, 1>
!pair = memref<?x2xi32, strided<[?, 1]>, 1>
!ids = memref<?xKxi32, strided<[?, 1]>, 1>
!sum = memref<?x1xf32, strided<[?, 1]>, 1>
module attributes {row.program = "range", row.extents = array<i64: -1>, row.buffers = [
    {name = "x", role = "input", dtype = "TYPE", extent = 0, cols = COLS},
    {name = "bounds", role = "input", dtype = "i32", extent = 0, cols = 2},
    {name = "ids", role = "output", dtype = "i32", extent = 0, cols = K},
    {name = "found", role = "output", dtype = "i32", extent = 0, cols = 2},
    {name = "sum", role = "output", dtype = "f32", extent = 0},
    {name = "copy", role = "output", dtype = "TYPE", extent = 0, cols = COLS}]} {
  func.func @range(%x: !x {row.buffer = 0}, %bounds: !pair {row.buffer = 1},
                   %ids: !ids {row.buffer = 2}, %found: !pair {row.buffer = 3},
                   %sum: !sum {row.buffer = 4}, %copy: !x {row.buffer = 5}, %rows: index) {
    %row = row.index
    %own = arith.constant 0 : index
    %c0 = arith.constant 0 : i32
    %c1 = arith.constant 1 : i32
    %base = arith.constant BASE : i32
    %begin = row.load %bounds[%row, %c0] : !pair
    %end = row.load %bounds[%row, %c1] : !pair
    %r:6 = row.sweep COLS from %begin to %end base %base
        -> memref<1xKxTYPE, 3>, memref<1xKxi32, 3>, i32, i32, SUMS, SUMS {
    ^bb0(%column: i32):
      %value = row.load %x[%row, %column] : !x
      row.top_k K of %value : TYPE
      row.argmax %value : TYPE
      row.reduce add %c1 : i32
      ACCUMULATE
      row.store %value, %copy[%row, %column] : TYPE, !x
    }
    row.sweep K {
    ^bb0(%rank: i32):
      %id = row.load %r#1[%own, %rank] : memref<1xKxi32, 3>
      row.store %id, %ids[%row, %rank] : i32, !ids
    }
    row.store %r#2, %found[%row, %c0] : i32, !pair
    row.store %r#3, %found[%row, %c1] : i32, !pair
    FINISH
    row.store %total, %sum[%row, %c0] : f32, !sum
    return
  }
})";

/// A float sum changes how packs are dealt out, so there is a kernel with one and one without.
Program kernelFor(const Array &x, int64_t k, bool sums, const std::string &schedule) {
  std::string text(kKernel);
  const std::pair<const char *, std::string> words[] = {
      {"ACCUMULATE",
       sums ? "row.softmax %value : TYPE" : "row.reduce min %c1 : i32\nrow.reduce max %c1 : i32"},
      {"FINISH", sums ? "%log = math.log %r#5 : f32\n%total = arith.addf %r#4, %log : f32"
                      : "%total = arith.sitofp %r#5 : i32 to f32"},
      {"SUMS", sums ? "f32" : "i32"},
      {"COLS", std::to_string(x.cols())},
      {"TYPE", nameOf(x.dtype())},
      {"BASE", std::to_string(kBase)},
      {"K", std::to_string(k)}};
  for (const auto &[word, value] : words)
    text = std::regex_replace(text, std::regex(word), value);
  return unwrap(
      bench::withSchedules(unwrap(compiler::Module::fromKernels(text)), true, {schedule}));
}

SAMP_DEVICE_SUITE(Ranges, 24);

TEST_P(Ranges, EveryAccumulatorSeesItsColumnsAndNoOthers) {
  const auto [cols, k] =
      std::array{std::pair{random.between(20, 1000), random.between(1, 8)},
                 std::pair{random.between(3000, 40000), random.between(1, 64)},
                 std::pair{random.between(20000, 40000), random.between(65, 600)}}[number() % 3];
  const bool sums = number() % 2 == 0;
  const Array x = mixedLogits(random, random.pick(kFloatTypes), 6, cols);
  Array bounds = Array::matrix(I32, x.rows(), 2);
  std::vector<Array> expected{Array::matrix(I32, x.rows(), k), bounds.like(I32),
                              Array::vector(F32, x.rows()), x.like(x.dtype())};
  const std::vector<Array> dirty = expected;
  for (int64_t row = 0; row < x.rows(); ++row) {
    const int64_t length = row == 0 ? cols
                           : row == 1
                               ? k
                               : random.between(k, random.pick({std::min(cols, 3 * k), cols}));
    const int64_t begin = row == 2 ? cols - length : random.between(0, cols - length);
    bounds.setBits(row, 0, begin);
    bounds.setBits(row, 1, begin + length);
    Array part = Array::matrix(x.dtype(), 1, length);
    for (int64_t col = 0; col < length; ++col) {
      part.setBits(0, col, x.bits(row, begin + col));
      expected[3].setBits(row, begin + col, part.bits(0, col));
    }
    const Array ids = reference::topk(part, k).indices;
    for (int64_t rank = 0; rank < k; ++rank)
      expected[0].setBits(row, rank, kBase + begin + ids.integer(0, rank));
    expected[1].setBits(row, 0, expected[0].bits(row, 0));
    expected[1].setBits(row, 1, length);
    expected[2].setReal(row, 0, sums ? reference::logSumExp(part).real(0) : 1);
  }

  const Runner other = on.shuffled(random);
  SCOPED_TRACE(x.describe() + " " + other.describe());
  const std::vector<Array> got = on.run(kernelFor(x, k, sums, on.schedule), {x, bounds}, dirty);
  const std::vector<Array> again =
      other.run(kernelFor(x, k, sums, other.schedule), {x, bounds}, dirty);
  for (size_t i = 0; i < got.size(); ++i) {
    EXPECT_TRUE(near(got[i], expected[i], i == 2 ? kLogTolerance : Tolerance())) << "result " << i;
    EXPECT_TRUE(sameValues(again[i], got[i])) << "result " << i;
  }
}

} // namespace
} // namespace samp::test
