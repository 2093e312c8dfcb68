// take_rows, add_at, occurrences and unpack_bits, each alone.
#include "test/execution/support/Edits.h"
#include "test/execution/support/DeviceTest.h"

namespace samp::test {
namespace {

constexpr int64_t kLongest = int64_t{1} << 20;

Array anyBits(Random &random, Array array) {
  for (int64_t row = 0; row < array.rows(); ++row)
    for (int64_t col = 0; col < array.cols(); ++col)
      array.setBits(row, col, random.chance(0.3) ? 0 : random.bits());
  return array;
}

Array filled(Array shape, double value) {
  return reference::tabulate(std::move(shape), [&](int64_t, int64_t) { return value; });
}

/// One instance for each element type.
SAMP_DEVICE_SUITE(TakeRows, 6);

TEST_P(TakeRows, CopiesBitsAndGivesZerosOutsideTheTable) {
  const auto type = static_cast<DType>(number());
  const Array slot = idsInto(random, 5, Array::vector(kIdTypes.at(number() % 2), 40));
  const int64_t cols = std::array{4096, 1, 1001, 7, 300, 64}.at(number());
  checkTakeRows(on.shuffled(random), anyBits(random, Array::matrix(type, 5, cols)), slot);
  checkTakeRows(on.reading({.gap = 2}), anyBits(random, Array::vector(type, 5)), slot);
}

SAMP_DEVICE_SUITE(Edits, 1);

TEST_P(Edits, AnEmptyTableIsNeverRead) {
  const Array slot = Array::ids(I32, {0, -1, 3});
  EXPECT_TRUE(sameBits(checkTakeRows(on, Array::matrix(F32, 0, 4096), slot),
                       filled(Array::matrix(F32, 3, 4096), 0)));
  checkTakeRows(on, Array::vector(F32, 0), slot);
  checkTakeRows(on, Array::matrix(F32, 2, 4096), Array::ids(I32, {}));
}

TEST_P(Edits, RepeatedIdsAddUpInTheOrderOfTheList) {
  const Array got =
      checkAddAt(on, Array::table(F32, {{0, 0, 1}}), Array::table(I32, {{0, 1, 0, 1, 0, 1, 2, 2}}),
                 Array::table(F32, {{1e8, 1e8, 1, -1e8, -1e8, 1, 1e8, -1e8}}));
  EXPECT_TRUE(sameBits(got, Array::table(F32, {{0, 1, 0}})));
}

TEST_P(Edits, ASumIsRoundedOnceToTheTypeOfX) {
  // The bf16 after 256 is 258.
  const Array got =
      checkAddAt(on, Array::table(BF16, {{256, -0.0}}), Array::table(I64, {{0, 0, 0}}),
                 Array::table(F32, {{0.75, 0.75, 0.75}}));
  EXPECT_TRUE(sameBits(got, Array::table(BF16, {{258, -0.0}})));
}

TEST_P(Edits, ANaNBiasSpoilsOnlyItsColumn) {
  const Array ids = Array::table(I32, {{1, 2, 2}, {1, 2, 9}, {0, 1, 2}});
  const Array values = Array::table(F32, {{kNaN, kInf, -kInf}, {-kInf, 2, kNaN}, {1, kNaN, kNaN}});
  const Array got =
      checkAddAt(on, filled(Array::matrix(F32, 3, 4), 1), ids, values, Array::ids(I32, {3, 3, 1}));
  EXPECT_TRUE(
      sameValues(got, Array::table(F32, {{1, kNaN, kNaN, 1}, {1, -kInf, 3, 1}, {2, 1, 1, 1}})));
}

TEST_P(Edits, TheLongestListOfBiases) {
  // All distinct; all equal; pairs; and columns that are a power of two apart.
  constexpr int64_t kLength = 4096, kCols = 140001;
  const Array ids = reference::tabulate(Array::matrix(I32, 4, kLength), [](int64_t row, int64_t j) {
    return std::array<int64_t, 4>{j * 7919 % kCols, kCols - 1, j % 2048 * 3, j % 35 * 4096}.at(row);
  });
  const Array values = logits(random, F32, 4, kLength);
  for (const char *schedule : {"", "team=64,cluster=4"})
    checkAddAt(on.scheduled(schedule), logits(random, F32, 4, kCols), ids, values);
}

TEST_P(Edits, EmptyListsAndRows) {
  const Array x = logits(random, F32, 2, 3000);
  checkAddAt(on, x, Array::matrix(I32, 2, 0), Array::matrix(F32, 2, 0));
  checkOccurrences(on, Array::matrix(I32, 2, 0), 3000);
  checkOccurrences(on, Array::matrix(I32, 0, 9), 3000);
  checkOccurrences(on, listsInto(random, I32, 0, 2, 9), 0);
  checkUnpackBits(on, Array::matrix(I32, 2, 0), 0);
}

TEST_P(Edits, OnlyTheRangeCounts) {
  const Array ids = Array::table(I32, {{0, 1, 2, 3, 4, 5, 6, 7}}).repeated(8);
  const Array starts = Array::ids(I64, {3, -2, 6, 8, 2, INT64_MAX, INT64_MIN, 1});
  const Array lengths = Array::ids(I64, {4, 5, 9, 1, -1, INT64_MAX, INT64_MAX, INT64_MAX});
  EXPECT_TRUE(sameBits(checkOccurrences(on, ids, 7, starts, lengths),
                       Array::table(I32, {{0, 0, 0, 1, 1, 1, 1},
                                          {1, 1, 1, 0, 0, 0, 0},
                                          {0, 0, 0, 0, 0, 0, 1},
                                          {0, 0, 0, 0, 0, 0, 0},
                                          {0, 0, 0, 0, 0, 0, 0},
                                          {0, 0, 0, 0, 0, 0, 0},
                                          {0, 0, 0, 0, 0, 0, 0},
                                          {0, 1, 1, 1, 1, 1, 1}})));
}

TEST_P(Edits, OneTokenAMillionTimes) {
  Array ids = filled(Array::matrix(I32, 2, kLongest), 2999);
  ids.setBits(1, kLongest / 2, 17);
  const Array counts = checkOccurrences(on, ids, 3000);
  EXPECT_EQ(counts.integer(0, 2999), kLongest);
  EXPECT_EQ(counts.integer(1, 2999), kLongest - 1);
}

TEST_P(Edits, ThousandsOfRepeatedTokensAreCountedExactly) {
  // Around the sizes at which a table of them fills up.
  for (const int64_t distinct : {1000, 1537, 2047, 2048, 2049, 4097})
    for (const char *schedule : {"team=256,cluster=1", "team=64,cluster=2"})
      checkOccurrences(on.scheduled(schedule), repeatedIds(random, 32000, 1, distinct), 32000);
}

TEST_P(Edits, CountersShrinkAsMoreTokensAreDistinct) {
  // Each pair has a width of counter to itself, and a token that overflows it.
  for (const auto [distinct, repeats] :
       {std::pair{12000, 70000}, {30000, 300}, {60000, 40}, {140000, 5}}) {
    const Array ids =
        reference::tabulate(Array::matrix(I32, 1, distinct + repeats),
                            [&](int64_t, int64_t j) { return j < distinct ? j : 77; });
    EXPECT_EQ(checkOccurrences(on.scheduled("team=256,cluster=1"), ids, 151936).integer(0, 77),
              repeats + 1);
  }
}

TEST_P(Edits, ShortAndLongHistoriesShareABatch) {
  // Only the long ones have counters. In the others, every token is repeated and so hashed.
  const Array lengths = Array::ids(I32, {2, 3000, 6000, 9000, 12000, 15000, 18000, 24000});
  const Array ids = reference::tabulate(Array::matrix(I32, lengths.rows(), 24000),
                                        [](int64_t, int64_t j) { return j / 2 * 7; });
  checkOccurrences(on.scheduled("team=256,cluster=1"), ids, 151936, filled(lengths, 0), lengths);
}

TEST_P(Edits, ColumnsThatAreAPowerOfTwoApartStayDistinct) {
  // They share a bit of any folded bitmap, and most hash functions put them together.
  const Array ids = reference::tabulate(Array::matrix(I32, 2, 600), [](int64_t row, int64_t j) {
    return row == 0 ? (j % 7 * (1 << 17)) + (j % 2) : (j * j % 251 * 4096) + 5;
  });
  checkOccurrences(on, ids, kLongest);
  checkAddAt(on, logits(random, BF16, 2, kLongest), ids, logits(random, F32, 2, 600));
}

TEST_P(Edits, TheWidestRow) {
  constexpr int64_t kCols = int64_t{1} << 24;
  Array ids = listsInto(random, I64, kCols, 1, 500);
  ids.setBits(0, 0, kCols - 1);
  Builder b;
  const Value list = b.input(ids);
  const Value counts = b.cast(b.occurrences(list, kCols), F32);
  const Value edited = b.addAt(counts, list, b.input(logits(random, F32, 1, 500)));
  b.checkFused(on, {b.topk(edited, 64).second, b.gather(edited, list)});
}

TEST_P(Edits, BitsComeLowestFirst) {
  const Array bits = checkUnpackBits(on, Array::ids(I32, {5}).asColumn(), 4);
  EXPECT_TRUE(sameBits(bits, Array::table(Bool, {{1, 0, 1, 0}})));
  for (const int64_t cols : {1, 32, 33, 4099, 50257})
    checkUnpackBits(on.shuffled(random), wordsFor(random, 3, cols), cols);
}

/// The instances' rows go from one column to a vocabulary.
SAMP_DEVICE_SUITE(RandomEdits, 10);

int64_t colsFor(Random &random, int number) {
  const int64_t least = std::array{1, 2, 17, 60, 200, 700, 2000, 5000, 20000, 100000}.at(number);
  return random.between(least, (2 * least) - 1);
}

TEST_P(RandomEdits, AddAt) {
  const int64_t cols = colsFor(random, number()), rows = cols < 2000 ? 37 : 5;
  const int64_t length = random.sizeUpTo(1000);
  const Array ids = listsInto(random, random.pick(kIdTypes), cols, rows, length);
  const Array values = mixedLogits(random, random.pick(kFloatTypes), rows, length);
  const Array x = mixedLogits(random, random.pick(kFloatTypes), rows, cols);
  MaybeArray lengths;
  if (number() % 3 != 0)
    lengths = placesIn(random, random.pick(kIdTypes), rows, length);
  checkAddAt(on.shuffled(random), x, ids, values, lengths);
}

TEST_P(RandomEdits, Occurrences) {
  const int64_t cols = colsFor(random, number()), rows = cols < 2000 ? 37 : 5;
  const Runner shuffled = on.shuffled(random);
  const DType idType = random.pick(kIdTypes), placeType = random.pick(kIdTypes);
  for (const int64_t length : {random.sizeUpTo(40), random.sizeUpTo(3000)}) {
    const auto places = [&](bool given) {
      return given ? std::optional(placesIn(random, placeType, rows, length)) : std::nullopt;
    };
    const MaybeArray starts = places(number() % 2 == 1), lengths = places(number() % 4 != 3);
    checkOccurrences(shuffled, listsInto(random, idType, cols, rows, length), cols, starts,
                     lengths);
  }
}

} // namespace
} // namespace samp::test
