// Programs made of the building blocks and elementwise ops.
#include "test/execution/support/Builder.h"
#include "test/execution/support/DeviceTest.h"

namespace samp::test {
namespace {

Array uniform(Random &random, Array shape, double low, double high) {
  return reference::tabulate(std::move(shape),
                             [&](int64_t, int64_t) { return random.uniform(low, high); });
}

/// Each float type gets a width of its own: for a cluster, a block, and a few lanes.
int64_t widthFor(int number) { return std::array{30011, 1500, 45}.at(number); }

SAMP_DEVICE_SUITE(BuildingBlocks, 3);

TEST_P(BuildingBlocks, Max) {
  Builder b;
  b.check(on, {b.max(b.input(everyPattern(random, floatType(), widthFor(number()))))});
}

TEST_P(BuildingBlocks, Sums) {
  Builder b;
  const Array shape = Array::matrix(floatType(), 5, widthFor(number()));
  b.check(on, {b.sum(b.input(uniform(random, shape, 0, 100))),
               b.sum(b.input(uniform(random, shape.like(I32), -2e9, 2e9))),
               b.sum(b.input(uniform(random, shape.like(I64), -9e18, 9e18)))});
}

TEST_P(BuildingBlocks, ASelectionFeedsALaterSweep) {
  // Every block of a cluster then needs the selection, and only one may store it.
  Builder b;
  const Value x = b.input(everyPattern(random, floatType(), 9001));
  const auto [best, where] = b.topk(x, std::array{5, 40, 200}.at(number()));
  const Value last = b.topk(best, 1, /*largest=*/false).first;
  b.check(on.scheduled("team=128,cluster=4"), {where, b.countGe(x, last), best});
}

TEST_P(BuildingBlocks, SoftmaxMeanIgnoresMaskedEntries) {
  const int64_t cols = widthFor(number());
  for (const Pattern pattern : {Pattern::Normal, Pattern::ThreeFinite, Pattern::NearMinus100}) {
    Builder b;
    const Value x = b.input(logits(random, floatType(), 3, cols, pattern));
    const Value values = b.input(logits(random, F32, 3, cols));
    b.check(on, {b.softmaxMean(x, x), b.softmaxMean(x, values)});
  }
}

TEST_P(BuildingBlocks, BiasTemperatureAndMasks) {
  Builder b;
  const int64_t cols = widthFor(number());
  const Value x = b.cast(b.input(mixedLogits(random, floatType(), 4, cols)), F32);
  const Value bias = b.perColumn(uniform(random, Array::vector(F32, cols), -2, 2), x);
  const Value scale = b.perRow(b.input(Array::reals(F32, {1, 0.5, 1.3, 2})), x);
  const Value scaled = b.apply("arith.mulf", b.apply("arith.addf", x, bias), scale);
  const Value length = b.perRow(b.input(Array::ids(I32, {cols, 3, 0, cols / 2})), x);
  const Value inRange = b.compare("slt", b.columnIndex(I32, x), length);
  const Value allowed = b.input(uniform(random, x->expected.like(Bool), 0, 4));
  const Value masked = b.select(b.apply("arith.andi", inRange, allowed), scaled, b.splat(-kInf, x));
  const auto [values, indices] = b.topk(masked, 6);
  b.check(on, {values, indices, b.logSumExp(masked)});
  EXPECT_EQ(launchesOf(b.compile({values, indices}), on.device), 1);
}

TEST_P(BuildingBlocks, LaterPhasesUseEarlierResults) {
  Builder b;
  const Value x = b.input(logits(random, floatType(), 3, widthFor(number())));
  const Value shifted = b.apply("arith.subf", x, b.perRow(b.max(x), x));
  const Value weights = b.apply("math.exp", b.cast(shifted, F32));
  const Value softmax = b.apply("arith.divf", weights, b.perRow(b.sum(weights), x));
  const Value fifth = b.topk(b.topk(x, 5).first, 1, false).first;
  b.check(on, {softmax, b.countGe(x, fifth)}, {1e-12, 2e-5});
}

TEST_P(BuildingBlocks, SelectionOnLogSoftmaxComparesTheLogits) {
  Builder b;
  Array x = logits(random, floatType(), 2, widthFor(number()), Pattern::Denormals);
  x.setReal(0, 7, 20);
  const Value all = b.logSoftmax(b.input(x));
  const auto [values, indices] = b.topk(all, 4);
  const Value token = b.gather(all, b.input(Array::ids(I32, {3, 11})));
  const std::vector<Value> results = {values, indices, b.argmax(all), b.countGe(all, token),
                                      b.countGe(all, b.max(all))};
  b.check(on, results);
  const std::vector<Array> unfused = b.run(on, results, false);
  for (size_t i = 1; i < results.size(); ++i)
    EXPECT_TRUE(sameBits(unfused[i], results[i]->expected)) << "unfused result " << i;
}

TEST_P(BuildingBlocks, ConcatAndGatherOfResults) {
  Builder b;
  const int64_t cols = widthFor(number());
  const Value x = b.input(mixedLogits(random, floatType(), 5, cols));
  const Value other = b.input(mixedLogits(random, floatType(), 5, cols));
  const auto [best, bestIds] = b.topk(x, 3);
  const Value ids = b.concat(bestIds, b.topk(x, 2, false).second);
  const Value both = b.concat(x, other);
  b.check(on, {ids, b.concat(best, b.gather(other, ids)), b.argmax(both), both});
}

SAMP_DEVICE_SUITE(Elementwise, 3);

TEST_P(Elementwise, ExactFloatOps) {
  Builder b;
  const Value x = b.input(everyPattern(random, floatType(), 131));
  const Value y = b.input(mixedLogits(random, floatType(), kPatterns, 131));
  std::vector<Value> results;
  for (const char *op :
       {"arith.negf", "math.absf", "math.floor", "math.ceil", "math.trunc", "math.round",
        "math.roundeven", "math.isnan", "math.isinf", "math.isfinite"})
    results.push_back(b.apply(op, x));
  for (const char *op :
       {"arith.addf", "arith.subf", "arith.mulf", "arith.maximumf", "arith.minimumf"})
    results.push_back(b.apply(op, x, y));
  // What these give for a signalling NaN, or for two zeros, is not defined.
  const Value quiet = b.select(b.apply("math.isnan", x), b.splat(kNaN, x), x);
  const Value ordinary = b.input(uniform(random, x->expected, -3, 3));
  for (const char *op : {"math.copysign", "arith.maxnumf", "arith.minnumf"})
    results.push_back(b.apply(op, quiet, ordinary));
  for (const char *predicate : {"oeq", "une", "olt", "oge"})
    results.push_back(b.compare(predicate, x, y));
  for (const DType type : kFloatTypes)
    if (type != floatType())
      results.push_back(b.cast(x, type));
  b.check(on, results);
}

TEST_P(Elementwise, ApproximateFloatOps) {
  Builder b;
  Array values = uniform(random, Array::matrix(floatType(), 3, 500), -8, 8);
  int64_t col = 0;
  for (const double edge : {0.0, -0.0, 1.0, 1e-4, -1e-3, 200.0, -200.0, kInf, -kInf, kNaN})
    values.setReal(0, col++, edge);
  const Value x = b.input(values);
  std::vector<Value> results = {b.apply("arith.divf", x, b.input(uniform(random, values, 0.1, 3)))};
  for (const char *op : {"math.sqrt", "math.exp", "math.exp2", "math.log", "math.log2", "math.tanh",
                         "math.rsqrt", "math.expm1", "math.log10", "math.log1p", "math.erf"})
    results.push_back(b.apply(op, x));
  const Value moderate = b.input(uniform(random, values, -4, 4));
  results.insert(results.end(), {b.apply("math.powf", x, moderate),
                                 b.apply("math.powf", x, b.apply("math.floor", moderate))});
  // A 16-bit result may round to the neighbouring value.
  b.check(on, results, {5e-7, std::array{2e-6, 0x1p-10, 0x1p-7}.at(number())});
}

TEST_P(Elementwise, IntegerOps) {
  Builder b;
  const DType type = kIdTypes.at(number() % 2);
  const Array shape = number() == 2 ? Array::vector(type, 300) : Array::matrix(type, 3, 101);
  const Value x = b.input(uniform(random, shape, -2e9, 2e9));
  const Value y = b.input(uniform(random, shape, 1, 50000));
  std::vector<Value> results = {b.cast(x, type == I32 ? I64 : I32), b.cast(x, F32),
                                b.cast(b.cast(y, floatType()), I32),
                                b.cast(b.compare("sge", x, y), type)};
  for (const char *op : {"addi", "subi", "muli", "divsi", "remsi", "andi", "ori", "xori", "maxsi",
                         "minsi", "divui", "remui", "maxui", "minui"})
    results.push_back(b.apply(std::string("arith.") + op, x, y));
  const Value distance = b.apply("arith.andi", y, (8 * sizeOf(type)) - 1);
  for (const char *op : {"arith.shli", "arith.shrsi", "arith.shrui"})
    results.push_back(b.apply(op, x, distance));
  results.push_back(b.apply("math.absi", x));
  b.check(on, results);
}

SAMP_DEVICE_SUITE(Programs, 1);

TEST_P(Programs, DivisionByZeroSparesTheOtherEntries) {
  const Program program = unwrap(Program::compile(R"(
    func.func @divide(%a: tensor<?xi32>, %b: tensor<?xi32>) -> (tensor<?xi32>, tensor<?xi32>) {
      %quotient = arith.divsi %a, %b : tensor<?xi32>
      %remainder = arith.remsi %a, %b : tensor<?xi32>
      return %quotient, %remainder : tensor<?xi32>, tensor<?xi32>
    })"));
  const Array a = Array::ids(I32, {7, INT32_MIN, 7});
  const auto got = on.run(program, {a, Array::ids(I32, {0, -1, 2})}, {a.like(I32), a.like(I32)});
  EXPECT_EQ(got[0].integer(2), 3);
  EXPECT_EQ(got[1].integer(2), 1);
}

TEST_P(Programs, ConversionToAnIntegerSaturates) {
  const Program program = unwrap(Program::compile(R"(
    func.func @convert(%x: tensor<?xf32>) -> (tensor<?xi32>, tensor<?xi32>) {
      %signed = arith.fptosi %x : tensor<?xf32> to tensor<?xi32>
      %unsigned = arith.fptoui %x : tensor<?xf32> to tensor<?xi32>
      return %signed, %unsigned : tensor<?xi32>, tensor<?xi32>
    })"));
  const Array x = Array::reals(F32, {kInf, 1e10, -kInf, kNaN, -2.5});
  const auto got = on.run(program, {x}, {x.like(I32), x.like(I32)});
  EXPECT_TRUE(sameBits(got[0], Array::ids(I32, {INT32_MAX, INT32_MAX, INT32_MIN, 0, -2})));
  EXPECT_TRUE(sameBits(got[1], Array::ids(I32, {-1, -1, 0, 0, 0})));
}

TEST_P(Programs, DivisionByOneNumberIsCorrectlyRounded) {
  const Array divisors = Array::reals(F32, {3, 0.7, -30, 1.9999999, 1e-9, 1e-20, 1e35, 0, kInf});
  // Ordinary packs take the short route; the last columns' extremes take the other.
  const Array x =
      reference::tabulate(Array::matrix(F32, divisors.rows(), 5000), [&](int64_t, int64_t col) {
        const double normal = random.normal();
        return col < 4500 ? normal : std::ldexp(normal, static_cast<int>(col % 300) - 160);
      });
  Builder b;
  const Value dividend = b.input(x);
  const Value quotient = b.apply("arith.divf", dividend, b.perRow(b.input(divisors), dividend));
  EXPECT_TRUE(sameValues(
      b.run(on, {quotient})[0], reference::tabulate(x, [&](int64_t row, int64_t col) {
        return static_cast<float>(x.real(row, col)) / static_cast<float>(divisors.real(row));
      })));
}

TEST_P(Elementwise, EveryDivisionIsCorrectlyRounded) {
  // Single columns take other code than packs do.
  for (const int64_t cols : {1, 2000}) {
    const Array x = everyPattern(random, floatType(), cols);
    const Array y = mixedLogits(random, floatType(), x.rows(), cols);
    Builder b;
    const Value dividend = b.input(x), divisor = b.input(y);
    const auto got = b.run(on, {b.apply("arith.divf", dividend, divisor),
                                b.apply("arith.divf", b.splat(1, dividend), dividend)});
    EXPECT_TRUE(sameValues(got[0], reference::tabulate(x, [&](int64_t row, int64_t col) {
                             return static_cast<float>(x.real(row, col)) /
                                    static_cast<float>(y.real(row, col));
                           })));
    EXPECT_TRUE(sameValues(got[1], reference::tabulate(x, [&](int64_t row, int64_t col) {
                             return 1 / static_cast<float>(x.real(row, col));
                           })));
  }
}

TEST_P(Programs, OnlyTheIndicesOfATopkWithLengths) {
  const Program program = unwrap(Program::compile(R"(
    func.func @index(%x: tensor<?x4xf32>, %n: tensor<?xi32>) -> tensor<?x2xi32> {
      %values, %indices = samp.topk %x lengths = %n k = 2
          : (tensor<?x4xf32>, tensor<?xi32>) -> (tensor<?x2xf32>, tensor<?x2xi32>)
      return %indices : tensor<?x2xi32>
    })"));
  const Array expected = Array::table(I32, {{2, 1}, {0, -1}});
  const auto got =
      on.run(program, {Array::table(F32, {{1, 2, 3, 4}, {1, 2, 3, 4}}), Array::ids(I32, {3, 1})},
             {expected.like(I32)});
  EXPECT_TRUE(sameBits(got[0], expected));
}

TEST_P(Programs, ReturnsAnArgumentAndAResultTwice) {
  Builder b;
  const Value x = b.input(mixedLogits(random, F16, 3, 70));
  const Value best = b.argmax(x);
  b.check(on, {x, best, best});
}

TEST_P(Programs, StaticRows) {
  const Program program = unwrap(Program::compile(R"(
    func.func @best(%x: tensor<3x2000xf32>) -> tensor<3xi64> {
      %best = samp.argmax %x : (tensor<3x2000xf32>) -> tensor<3xi64>
      return %best : tensor<3xi64>
    })"));
  const Array x = mixedLogits(random, F32, 3, 2000);
  EXPECT_TRUE(sameBits(on.run(program, {x}, {Array::vector(I64, 3)})[0], reference::argmax(x)));
}

TEST_P(Programs, RowResultsFeedRejectGreedy) {
  Builder b;
  const Array offsets = offsetsFor(random, I32, 6, 3);
  const Array x = mixedLogits(random, BF16, tokenCount(offsets), 1300);
  const Drafts drafts = draftsFor(random, offsets, x);
  const Value draft = b.input(drafts.draft);
  const Value target = b.argmax(b.apply("arith.mulf", b.input(x), 1));
  const Value bonus = b.argmax(b.input(logits(random, BF16, 6, 1300)), I32);
  const Value tokens = b.rejectGreedy(draft, target, bonus, b.input(offsets), 3);
  b.check(on, {tokens});
  EXPECT_GT(launchesOf(b.compile({tokens}), on.device), 1);
}

TEST_P(Programs, RejectGreedyFeedsARowSum) {
  Builder b;
  const Drafts drafts = draftsFor(random, offsetsFor(random, I64, 50, 4));
  const Value draft = b.input(drafts.draft);
  const Value target = b.input(drafts.target);
  const Value bonus = b.input(drafts.bonus);
  const Value offsets = b.input(drafts.offsets);
  // Rows that the op leaves untouched must read as -1, however dirty the scratch is.
  const Value isGreedy = b.input(uniform(random, Array::vector(Bool, 50), 0, 3));
  const Value tokens = b.rejectGreedy(draft, target, bonus, offsets, 4, isGreedy);
  b.check(on, {b.sum(b.cast(b.compare("sge", tokens, b.splat(0, tokens)), I32))});
}

TEST_P(Programs, ExpandFeedsRowsAndIsFedByThem) {
  Builder b;
  const Array offsets = offsetsFor(random, I32, 5, 4);
  // The last two tokens have no owner, and must read as 0.
  const int64_t tokens = tokenCount(offsets) + 2;
  const Value perRequest = b.max(b.input(logits(random, F32, 5, 600)));
  const Value scale = b.expand(perRequest, b.input(offsets), tokens);
  const Value x = b.input(logits(random, F32, tokens, 2100));
  const auto [values, indices] = b.topk(b.apply("arith.mulf", x, b.perRow(scale, x)), 4);
  b.check(on, {values, indices});
}

TEST_P(Programs, ManySelections) {
  Builder b;
  const Value x = b.input(mixedLogits(random, F32, 3, 5000));
  std::vector<Value> results;
  for (const int64_t k : {1, 7, 40, 64, 100, 1000, 4096, 4000})
    results.push_back(b.topk(x, k, k % 8 != 0).second);
  b.check(on, results);
}

TEST_P(Programs, AChainThatOutgrowsSharedMemory) {
  Builder b;
  const Value first = b.topk(b.input(mixedLogits(random, F32, 2, 9000)), 4096).first;
  b.check(on, {b.topk(first, 1024).second});
}

TEST_P(Programs, AChainOfSelections) {
  Builder b;
  Value x = b.input(mixedLogits(random, F16, 3, 9000));
  std::vector<Value> results;
  for (const int64_t k : {2000, 60, 9, 2}) {
    const auto [values, indices] = b.topk(b.apply("arith.negf", x), k);
    results.push_back(indices);
    x = values;
  }
  b.check(on, results);
}

} // namespace
} // namespace samp::test
