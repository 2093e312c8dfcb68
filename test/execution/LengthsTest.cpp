// topk on a part of each row.
#include "test/execution/support/DeviceTest.h"
#include "test/execution/support/Edits.h"

namespace samp::test {
namespace {

SAMP_DEVICE_SUITE(Lengths, 3);

TEST_P(Lengths, MissingResultsFollowARealNegativeInfinity) {
  const Array x = Array::table(floatType(), {3, {-kInf, 2, kNaN, 9}});
  const Array values = Array::matrix(floatType(), 3, 3);
  const auto got = on.runOp("topk", {{"", x}, {"lengths =", Array::ids(I32, {2, -1, 5})}}, "k = 3",
                            {values, values.like(I64)});
  EXPECT_TRUE(sameBits(
      got[0], Array::table(floatType(), {{2, -kInf, -kInf}, {-kInf, -kInf, -kInf}, {kNaN, 9, 2}})));
  EXPECT_TRUE(sameBits(got[1], Array::table(I64, {{1, 0, -1}, {-1, -1, -1}, {2, 3, 1}})));
}

TEST_P(Lengths, EveryEdgeInEveryAlgorithm) {
  for (const auto [cols, k] : {std::pair{200, 8}, {9001, 40}, {30000, 512}}) {
    const Array lengths = Array::ids(I64, {INT64_MIN, -1, 0, 1, 7, k - 1, k, k + 1, 3 * k, cols / 2,
                                           cols - 1, cols, cols + 1, int64_t{1} << 32, INT64_MAX});
    // Whatever lies past a row's end beats all before it.
    const Array x = logits(random, floatType(), lengths.rows(), cols, Pattern::Ascending);
    checkTopkWithLengths(on, x, lengths, k);
  }
}

TEST_P(Lengths, AFewTiesBesideAnOutlier) {
  // They overfill a bucket, and may be too few to divide into segments.
  const Array lengths = Array::ids(I32, {49, 50, 56, 63, 64, 65});
  const Array x = reference::tabulate(Array::matrix(floatType(), lengths.rows(), 1000),
                                      [](int64_t, int64_t col) { return col == 0; });
  checkTopkWithLengths(on, x, lengths, 100);
}

TEST_P(Lengths, KMayExceedTheWidth) {
  const Array x = Array::table(floatType(), {{3, 1, 4, 1, 5}});
  const Array values = Array::matrix(floatType(), 1, 8);
  const auto got = on.runOp("topk", {{"", x}, {"lengths =", Array::ids(I32, {5})}}, "k = 8",
                            {values, values.like(I32)});
  EXPECT_TRUE(sameBits(got[1], Array::table(I32, {{4, 2, 0, 1, 3, -1, -1, -1}})));
  for (const int64_t cols : {0, 5, 1500})
    checkTopkInRange(on, logits(random, floatType(), 2, cols), {}, Array::ids(I32, {cols, 3}),
                     2048);
}

TEST_P(Lengths, StartsLeaveTheIndicesAsColumns) {
  const Array x = Array::table(floatType(), {{9, 9, 9, 1, -kInf, 3, 2, 9}});
  const Array values = Array::matrix(floatType(), 1, 5);
  const auto got = on.runOp(
      "topk", {{"", x}, {"lengths =", Array::ids(I32, {4})}, {"starts =", Array::ids(I32, {3})}},
      "k = 5", {values, values.like(I32)});
  EXPECT_TRUE(sameBits(got[1], Array::table(I32, {{5, 6, 3, 4, -1}})));
}

TEST_P(Lengths, AnUnsortedSelectionTakesTheLowestColumnsOfATie) {
  for (const int64_t cols : {100, 8192, 8193, 16384, 16385}) {
    const Array x = everyPattern(random, floatType(), cols);
    const TopkOptions options{.largest = cols != 100, .sorted = false};
    checkTopk(on, x, 65, options);
    EXPECT_TRUE(sameBits(on.shuffled(random).topk(x, 65, options).indices,
                         on.topk(x, 65, options).indices));
  }
}

TEST_P(Lengths, AnUnsortedSelectionAroundItsChangesOfAlgorithm) {
  const Array lengths = Array::ids(I32, {8184, 8192, 8193, 16376, 16384, 16385});
  const Array x = mixedLogits(random, floatType(), lengths.rows(), 16400);
  for (const int64_t start : {0, 5})
    checkTopkInRange(on, x, Array::ids(I32, {start}).repeated(lengths.rows()), lengths, 200,
                     {.sorted = false});
}

TEST_P(Lengths, ADynamicWidthMayBeZero) {
  for (const int k : {8, 32, 100}) {
    const std::string types =
        "tensor<?x" + std::to_string(k) + "xf32>, tensor<?x" + std::to_string(k) + "xi32>";
    const Program program =
        unwrap(Program::compile("func.func @f(%x: tensor<?x?xf32>) -> (" + types +
                                ") {\n%r:2 = samp.topk %x k = " + std::to_string(k) +
                                " sorted = false : (tensor<?x?xf32>) -> (" + types +
                                ")\nreturn %r#0, %r#1 : " + types + " }"));
    const Array none =
        reference::tabulate(Array::matrix(I32, 2, k), [](int64_t, int64_t) { return -1; });
    const auto results =
        on.run({}, {none.like(F32), none.like(I32)},
               [&](Runner::Views, Runner::Views out, const Launch &launch) {
                 return program.run(std::array{TensorView::matrix(nullptr, F32, on.device, 2, 0)},
                                    out, launch);
               });
    EXPECT_TRUE(sameBits(results[1], none));
  }
}

SAMP_DEVICE_SUITE(PickedBounds, 1);

TEST_P(PickedBounds, CountTheLogitsThatTheyStandFor) {
  const Program program = unwrap(Program::compile(R"(
    !x = tensor<?x4xf32>
    !i = tensor<?xi32>
    !one = tensor<?x1xf32>
    !two = tensor<?x2xf32>
    func.func @ranks(%x: !x, %n: !i, %second: !i) -> (!i, !i, !i, !i) {
      %all = samp.log_softmax %x : (!x) -> !x
      %best:2 = samp.topk %all lengths = %n k = 1 : (!x, !i) -> (!one, tensor<?x1xi32>)
      %a = samp.count_ge %all, %best#0 : (!x, !one) -> !i
      %top:2 = samp.topk %all lengths = %n k = 2 : (!x, !i) -> (!two, tensor<?x2xi32>)
      %picked = samp.gather %top#0, %second : (!two, !i) -> tensor<?xf32>
      %b = samp.count_ge %all, %picked : (!x, tensor<?xf32>) -> !i
      %last:2 = samp.topk %top#0 k = 1 largest = false : (!two) -> (!one, tensor<?x1xi32>)
      %c = samp.count_ge %all, %last#0 : (!x, !one) -> !i
      %r:3 = samp.gather_logprobs %x, %second k = 1 : (!x, !i) -> (tensor<?x2xi32>, !two, !i)
      %most = samp.max %r#1 : (!two) -> tensor<?xf32>
      %d = samp.count_ge %all, %most : (!x, tensor<?xf32>) -> !i
      return %a, %b, %c, %d : !i, !i, !i, !i
    })"));
  const Array lengths = Array::ids(I32, {4, 2, 0});
  const auto got = on.run(
      program, {Array::table(F32, {3, {0, 1e-8, 2e-8, 0}}), lengths, Array::ids(I32, {1, 1, 1})},
      {4, lengths.like(I32)});
  EXPECT_TRUE(sameBits(got[0], Array::ids(I32, {1, 2, 4})));
  EXPECT_TRUE(sameBits(got[1], Array::ids(I32, {2, 4, 4})));
  EXPECT_TRUE(sameBits(got[2], Array::ids(I32, {2, 4, 4})));
  EXPECT_TRUE(sameBits(got[3], Array::ids(I32, {1, 1, 1})));
}

SAMP_DEVICE_SUITE(LengthsRandom, 20);

TEST_P(LengthsRandom, MatchesTheReference) {
  const int64_t cols = random.sizeUpTo(number() % 2 == 0 ? 1100 : 40000) + (number() % 2 * 1000);
  const int64_t k = random.sizeUpTo(std::min<int64_t>(cols, random.pick({16, 64, 3000})));
  const Array x = mixedLogits(random, random.pick(kFloatTypes), 9, cols);
  const Array lengths =
      reference::tabulate(Array::vector(random.pick(kIdTypes), x.rows()), [&](int64_t, int64_t) {
        return random.between(0, random.pick({2 * k, cols}));
      });
  const TopkOptions options{.largest = random.chance(0.6), .sorted = random.chance(0.7)};
  const DType indexType = random.pick(kIdTypes);
  checkTopkWithLengths(on.shuffled(random), x, lengths, k, options, indexType);
}

TEST_P(LengthsRandom, AnyRangeOfAnyWidth) {
  const int64_t k = random.sizeUpTo(std::array{16, 64, 300, 3000}.at(number() / 2 % 4));
  const TopkOptions options{.largest = random.chance(0.7), .sorted = random.chance(0.4)};
  const Runner shuffled = on.shuffled(random);
  const DType type = random.pick(kFloatTypes), idType = random.pick(kIdTypes);
  for (int widths = 0; widths < 3; ++widths) {
    const int64_t cols = number() % 2 == 0 ? random.sizeUpTo(1024) : random.between(1025, 30000);
    const Array x = mixedLogits(random, type, 9, cols);
    checkTopkInRange(shuffled, x, placesIn(random, idType, 9, cols / 2),
                     placesIn(random, idType, 9, cols), k, options);
  }
}

} // namespace
} // namespace samp::test
