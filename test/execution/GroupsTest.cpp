// Slices, groups within a row, and the selections that routers make from short rows.
#include "test/execution/support/Builder.h"
#include "test/execution/support/DeviceTest.h"

namespace samp::test {
namespace {

struct Shape {
  int64_t groups;
  int64_t size;
  int64_t k;
};

/// Every way to take a group, at its edges: on demand, by lanes, by a thread and by the team.
constexpr std::array kShapes{Shape{7, 1, 1},    Shape{9, 2, 2},     Shape{4099, 3, 1},
                             Shape{70, 60, 59}, Shape{3, 4, 3},     Shape{5, 4, 4},
                             Shape{8, 32, 2},   Shape{3, 128, 16},  Shape{75, 64, 5},
                             Shape{8, 20, 3},   Shape{257, 19, 14}, Shape{1, 7, 7},
                             Shape{3, 101, 5},  Shape{3, 1667, 20}, Shape{2, 2301, 100}};

SAMP_DEVICE_SUITE(GroupShapes, kShapes.size());

/// Rows with ties, NaNs and zeros of either sign, and one that is all negative.
Array hardRows(Random &random, DType type, int64_t cols) {
  std::vector<int64_t> rows;
  for (const Pattern pattern : {Pattern::FewDistinct, Pattern::Specials, Pattern::SignedZeros,
                                Pattern::AllNaN, Pattern::NearMinus100})
    rows.push_back(static_cast<int>(pattern));
  return everyPattern(random, type, cols).pickRows(rows);
}

TEST_P(GroupShapes, TopkKeepsTheOrderAndTheBits) {
  const auto [groups, size, k] = kShapes.at(number());
  for (const bool largest : {true, false}) {
    Builder b;
    const Value x = b.input(hardRows(random, random.pick(kFloatTypes), groups * size));
    const auto [values, indices] = b.groupTopk(x, groups, k, largest, random.pick(kIdTypes));
    const Runner runner = largest ? on : on.shuffled(random);
    SCOPED_TRACE(runner.describe() + "\n" + b.text({values, indices}));
    const std::vector<Array> got = b.run(runner, {values, indices});
    EXPECT_TRUE(sameBits(got[0], values->expected));
    EXPECT_TRUE(sameBits(got[1], indices->expected));
  }
}

TEST_P(GroupShapes, SumsHaveTheSameBitsUnderAnySchedule) {
  const auto [groups, size, k] = kShapes.at(number());
  Builder b;
  const Value x = b.input(logits(random, random.pick(kFloatTypes), 3, groups * size));
  const Value integers = b.input(idsInto(random, 1000, x->expected.like(random.pick(kIdTypes))));
  const std::vector<Value> sums{b.groupSum(x, groups), b.groupSum(integers, groups)};
  const std::vector<Array> got = b.run(on, sums);
  EXPECT_TRUE(near(got[0], sums[0]->expected, {2e-4, 1e-5}));
  EXPECT_TRUE(sameBits(got[1], sums[1]->expected));
  const Runner other = on.shuffled(random);
  const std::vector<Array> again = b.run(other, sums);
  EXPECT_TRUE(sameBits(again[0], got[0])) << other.describe();
  EXPECT_TRUE(sameBits(again[1], got[1])) << other.describe();
}

TEST_P(GroupShapes, FusesWithWhatIsBeforeAndAfter) {
  const auto [groups, size, k] = kShapes.at(number());
  Builder b;
  const Value in = b.input(logits(random, F32, 2, groups * size, Pattern::FewDistinct));
  const Value x = b.apply("arith.subf", in, b.perRow(b.max(in), in));
  const Value merits = b.groupSum(b.groupTopk(x, groups, std::min<int64_t>(k, 2)).first, groups);
  const Value shifted = b.apply("arith.addf", x, b.perRow(merits, x));
  const Value chosen = b.gather(merits, b.argmax(merits));
  const std::vector<Value> results{chosen, b.topk(shifted, 3).second};
  b.check(on.shuffled(random), results);
  const Program program = b.compile(results);
  EXPECT_EQ(launchesOf(program, on.device), 1);
}

SAMP_DEVICE_SUITE(Groups, 1);

TEST_P(Groups, AClusterSharesWideGroups) {
  Builder b;
  const Value x = b.input(hardRows(random, BF16, 3 * 4501));
  const Value positive = b.cast(b.compare("ogt", x, b.splat(0, x)), I32);
  b.check(on.scheduled("team=64,cluster=4"),
          {b.groupTopk(x, 3, 5).second, b.groupSum(positive, 3), b.argmax(x)});
}

TEST_P(Groups, MayBeEmpty) {
  Builder b;
  const Value x = b.input(logits(random, F32, 2, 12));
  b.check(on, {b.groupSum(b.slice(x, 12, 0), 3), b.groupTopk(x, 3, 0).first});
}

TEST_P(Groups, FeedTheSampler) {
  // Its sweeps take packs whatever they read, and there are too many sums to keep.
  const Array x = logits(random, F32, 2, 3 * 4101, Pattern::Normal);
  const Array seeds = Array::ids(I64, {1, 2});
  constexpr const char *kText = R"(
    !x = tensor<?x12303xf32>
    !sums = tensor<?x4101xf32>
    !ids = tensor<?xi64>
    func.func @draw(%x: !x, %seed: !ids) -> (!ids, tensor<?xi1>) {
      %sums = samp.group_sum %x groups = 4101 : (!x) -> !sums
      %drawn:2 = samp.sample %sums, %seed, %seed : (!sums, !ids, !ids) -> (!ids, tensor<?xi1>)
      return %drawn#0, %drawn#1 : !ids, tensor<?xi1>
    })";
  const auto draw = [&](bool fuse) {
    return on.run(unwrap(Program::compile(kText, {.fuse = fuse})), {x, seeds},
                  {seeds, seeds.like(Bool)})[0];
  };
  EXPECT_TRUE(sameBits(draw(true), draw(false)));
}

TEST_P(Groups, SlicesStartAnywhere) {
  for (const auto &[cols, start, width] :
       {std::array{256, 64, 128}, {301, 8, 293}, {300, 5, 100}, {40, 39, 1}, {9001, 16, 8003}}) {
    Builder b;
    const Value x = b.input(hardRows(random, random.pick(kFloatTypes), cols));
    const Value part = b.slice(x, start, width);
    const Value inner = b.slice(part, width / 16 * 8, width - width / 16 * 8);
    const Value flags =
        b.slice(b.input(reference::tabulate(x->expected.like(Bool),
                                            [&](int64_t, int64_t) { return random.chance(0.5); })),
                start, width);
    const std::vector<Value> results{part, flags, b.topk(part, std::min(width, 20)).second,
                                     b.argmax(inner)};
    b.check(on, results);
    b.check(on.shuffled(random), results);
  }
}

TEST_P(Groups, GatherTakesIntegersAndBools) {
  Builder b;
  const Value ids = b.input(Array::table(I32, {{2, -1, 3, 0}}));
  const Value numbers = b.gather(b.input(Array::table(I64, {{7, 8, 9}})), ids);
  const Value flags = b.gather(b.input(Array::table(Bool, {{0, 1, 1}})), ids);
  const std::vector<Array> got = b.run(on, {numbers, flags});
  EXPECT_TRUE(sameBits(got[0], Array::table(I64, {{9, -1, -1, 7}})));
  EXPECT_TRUE(sameBits(got[1], Array::table(Bool, {{1, 0, 0, 0}})));
}

TEST_P(Groups, LanesSelectFromARowThatTheyHold) {
  for (const auto &[cols, k, team] : {std::array{256, 8, 32},
                                      {256, 8, 8},
                                      {131, 5, 4},
                                      {127, 16, 16},
                                      {1000, 13, 32},
                                      {40, 4, 32},
                                      {8, 4, 8},
                                      {13, 13, 32}})
    checkTopk(on.scheduled("team=" + std::to_string(team)), everyPattern(random, F32, cols), k);
}

TEST_P(Groups, ReciprocalsAreRoundedCorrectly) {
  Array x = everyPattern(random, F32, 1024);
  // One Newton step is at its weakest where all bits of the significand are set.
  for (int64_t exponent = 0; exponent < 255; ++exponent)
    x.setBits(0, exponent, (exponent << 23) | 0x7fffff);
  Builder b;
  const Value in = b.input(x);
  b.check(on, {b.apply("arith.divf", b.splat(1, in), in)});
}

} // namespace
} // namespace samp::test
