#include "test/execution/support/Edits.h"

#include <algorithm>
#include <set>

namespace samp::test {
namespace {

using Views = Runner::Views;

bool isWithin(int64_t index, int64_t size) { return index >= 0 && index < size; }

/// The operands of a call, of which the last may be absent.
class Arguments {
public:
  Arguments(std::vector<Array> required, std::initializer_list<MaybeArray> optional)
      : arrays(std::move(required)) {
    for (const MaybeArray &array : optional) {
      places_.push_back(array ? std::optional(arrays.size()) : std::nullopt);
      if (array)
        arrays.push_back(*array);
    }
  }

  [[nodiscard]] std::optional<TensorView> optional(Views views, size_t index) const {
    const std::optional<size_t> place = places_.at(index);
    return place ? std::optional(views[*place]) : std::nullopt;
  }

  std::vector<Array> arrays;

private:
  std::vector<std::optional<size_t>> places_;
};

Array normals(Random &random, Array shape) {
  return reference::tabulate(std::move(shape), [&](int64_t, int64_t) { return random.normal(); });
}

} // namespace

Array reference::takeRows(const Array &table, const Array &slot) {
  Array y = table.rank() == 1 ? slot.like(table.dtype())
                              : Array::matrix(table.dtype(), slot.rows(), table.cols());
  for (int64_t row = 0; row < y.rows(); ++row)
    for (int64_t col = 0; col < y.cols(); ++col) {
      const uint64_t bits =
          isWithin(slot.integer(row), table.rows()) ? table.bits(slot.integer(row), col) : 0;
      y.setBits(row, col, table.dtype() == Bool ? std::min<uint64_t>(bits, 1) : bits);
    }
  return y;
}

Array reference::addAt(const Array &x, const Array &ids, const Array &values,
                       const MaybeArray &lengths) {
  Array sums = convert(x, F32);
  for (int64_t row = 0; row < x.rows(); ++row)
    for (int64_t j = 0; j < ids.cols() && (!lengths || j < lengths->integer(row)); ++j)
      if (const int64_t col = ids.integer(row, j); isWithin(col, x.cols()))
        sums.setReal(row, col, sums.real(row, col) + values.real(row, j));
  return convert(sums, x.dtype());
}

Array reference::occurrences(const Array &ids, int64_t cols, const MaybeArray &starts,
                             const MaybeArray &lengths) {
  Array counts = tabulate(Array::matrix(I32, ids.rows(), cols), [](int64_t, int64_t) { return 0; });
  for (int64_t row = 0; row < ids.rows(); ++row) {
    const int64_t start = starts ? starts->integer(row) : 0;
    for (int64_t j = std::max<int64_t>(start, 0); j < ids.cols(); ++j) {
      // Unsigned, since a start may be the lowest integer.
      const uint64_t before = static_cast<uint64_t>(j) - static_cast<uint64_t>(start);
      const int64_t col = ids.integer(row, j);
      if (isWithin(col, cols) && (!lengths || std::cmp_less(before, lengths->integer(row))))
        counts.setBits(row, col, counts.integer(row, col) + 1);
    }
  }
  return counts;
}

Array reference::unpackBits(const Array &words, int64_t cols) {
  return tabulate(Array::matrix(Bool, words.rows(), cols), [&](int64_t row, int64_t col) {
    return words.bits(row, col / 32) >> col % 32 & 1;
  });
}

Array listsInto(Random &random, DType type, int64_t cols, int64_t rows, int64_t length) {
  Array ids = idsInto(random, cols, Array::matrix(type, rows, length));
  for (int64_t row = 0; row < rows; ++row)
    for (int64_t j = 1; j < length; ++j)
      if (random.chance(0.3))
        ids.setBits(row, j, ids.bits(row, random.between(0, j - 1)));
  return ids;
}

Array repeatedIds(Random &random, int64_t cols, int64_t rows, int64_t distinct) {
  Array ids = Array::matrix(I32, rows, (2 * distinct) + (distinct / 2));
  std::mt19937_64 engine(random.bits());
  for (int64_t row = 0; row < rows; ++row) {
    std::set<int64_t> chosen;
    while (std::ssize(chosen) < distinct)
      chosen.insert(random.between(0, cols - 1));
    const std::vector<int64_t> columns(chosen.begin(), chosen.end());
    std::vector<int64_t> list(ids.cols());
    for (int64_t j = 0; j < ids.cols(); ++j)
      list[j] = columns[j % distinct];
    std::ranges::shuffle(list, engine);
    for (int64_t j = 0; j < ids.cols(); ++j)
      ids.setBits(row, j, list[j]);
  }
  return ids;
}

Array idsAmong(Random &random, const Array &ids, int64_t count) {
  Array some = Array::matrix(ids.dtype(), ids.rows(), count);
  for (int64_t row = 0; row < ids.rows(); ++row)
    for (int64_t j = 0; j < count; ++j)
      some.setBits(row, j, ids.bits(row, random.between(0, ids.cols() - 1)));
  return some;
}

Array placesIn(Random &random, DType type, int64_t rows, int64_t length) {
  Array places = idsInto(random, length + 1, Array::vector(type, rows));
  for (int64_t row = 0; row < rows; ++row)
    if (random.chance(0.15))
      places.setBits(row, 0, type == I64 && random.chance(0.5) ? INT64_MAX : -length / 3);
  return places;
}

Array wordsFor(Random &random, int64_t rows, int64_t cols) {
  Array words = Array::matrix(I32, rows, (cols + 31) / 32);
  for (int64_t row = 0; row < rows; ++row)
    for (int64_t word = 0; word < words.cols(); ++word) {
      const uint64_t bits = random.bits();
      words.setBits(row, word, bits | bits >> 32);
    }
  return words;
}

Value penalised(Builder &b, Random &random, Value x) {
  constexpr int64_t kSlots = 4, kBiases = 24, kHistory = 300;
  const int64_t rows = x->expected.rows(), cols = x->expected.cols();
  const Value slot =
      b.input(reference::tabulate(Array::vector(I32, rows), [](int64_t row, int64_t) {
        return ((row + 1) % (kSlots + 2)) - 1;
      }));
  const auto ofSlot = [&](Array table) { return b.takeRows(b.input(std::move(table)), slot); };

  // Large enough that the edited columns decide every selection.
  const Array biases = reference::tabulate(Array::matrix(F32, kSlots, kBiases),
                                           [&](int64_t, int64_t) { return 4 * random.normal(); });
  const Array biased = listsInto(random, I32, cols, kSlots, kBiases);
  const Value ids = ofSlot(biased);
  x = b.addAt(b.cast(x, F32), ids, ofSlot(biases));

  Array history = listsInto(random, I32, cols, kSlots, kHistory);
  for (int64_t row = 0; row < kSlots; ++row)
    for (int64_t j = 0; j < kBiases; j += 2)
      history.setBits(row, j, biased.bits(row, j));
  const Value list = b.takeRows(b.list(history), slot);
  const Value counts =
      b.occurrences(list, cols, nullptr, ofSlot(Array::ids(I32, {kHistory, 40, 999, 7})));
  const Value penalty = b.perRow(ofSlot(Array::reals(F32, {1.5, 0.5, 1.25, 2})), x);
  x = b.select(b.compare("sgt", counts, b.splat(0, counts)), b.apply("arith.divf", x, penalty), x);
  const Value frequency = b.perRow(ofSlot(normals(random, Array::vector(F32, kSlots))), x);
  x = b.apply("arith.subf", x, b.apply("arith.mulf", b.cast(counts, F32), frequency));

  const Value allowed = b.unpackBits(b.input(wordsFor(random, rows, cols)), cols);
  return b.select(allowed, x, b.splat(-kInf, x));
}

Array checkTakeRows(const Runner &on, const Array &table, const Array &slot) {
  SCOPED_TRACE("take_rows of " + table.describe() + "; " + on.describe());
  const Array expected = reference::takeRows(table, slot);
  Array got = on.run({table, slot}, {expected.like(table.dtype())},
                     [](Views in, Views out, const Launch &launch) {
                       return take_rows(in[0], in[1], out[0], launch);
                     })[0];
  EXPECT_TRUE(sameBits(got, expected));
  return got;
}

Array checkAddAt(const Runner &on, const Array &x, const Array &ids, const Array &values,
                 const MaybeArray &lengths) {
  SCOPED_TRACE("add_at of " + x.describe() + ", ids " + ids.describe() + "; " + on.describe());
  const Arguments arguments({x, ids, values}, {lengths});
  Array got =
      on.run(arguments.arrays, {x.like(x.dtype())}, [&](Views in, Views out, const Launch &launch) {
        return add_at(in[0], in[1], in[2], out[0], {arguments.optional(in, 0)}, launch);
      })[0];
  EXPECT_TRUE(sameValues(got, reference::addAt(x, ids, values, lengths)));
  return got;
}

Array checkOccurrences(const Runner &on, const Array &ids, int64_t cols, const MaybeArray &starts,
                       const MaybeArray &lengths) {
  SCOPED_TRACE("occurrences of " + ids.describe() + "; " + on.describe());
  const Arguments arguments({ids}, {starts, lengths});
  Array got = on.run(arguments.arrays, {Array::matrix(I32, ids.rows(), cols)},
                     [&](Views in, Views out, const Launch &launch) {
                       return samp::occurrences(in[0], out[0],
                                                {.starts = arguments.optional(in, 0),
                                                 .lengths = arguments.optional(in, 1)},
                                                launch);
                     })[0];
  EXPECT_TRUE(sameBits(got, reference::occurrences(ids, cols, starts, lengths)));
  return got;
}

Array checkUnpackBits(const Runner &on, const Array &words, int64_t cols) {
  SCOPED_TRACE("unpack_bits of " + words.describe() + "; " + on.describe());
  Array got = on.run({words}, {Array::matrix(Bool, words.rows(), cols)},
                     [](Views in, Views out, const Launch &launch) {
                       return unpack_bits(in[0], out[0], launch);
                     })[0];
  EXPECT_TRUE(sameBits(got, reference::unpackBits(words, cols)));
  return got;
}

Array checkTruncate(const Runner &on, const Array &x, const Parameters &parameters) {
  SCOPED_TRACE("truncate of " + x.describe() + "; " + on.describe());
  const Arguments arguments({x}, {parameters.topK, parameters.topP, parameters.minP});
  Array got =
      on.run(arguments.arrays, {x.like(x.dtype())}, [&](Views in, Views out, const Launch &launch) {
        return samp::truncate(in[0], out[0],
                              {.joint = parameters.joint,
                               .top_k = arguments.optional(in, 0),
                               .top_p = arguments.optional(in, 1),
                               .min_p = arguments.optional(in, 2)},
                              launch);
      })[0];
  for (int64_t row = 0; row < x.rows(); ++row) {
    Setting setting = parameters.settingOf(row);
    setting.temperature = 1;
    const Distribution p = reference::distributionOf(x, row, setting, parameters.joint);
    Array expected = x.pickRows({row});
    for (int64_t col = 0; p.valid() && !p.greedy && col < x.cols(); ++col)
      if (!p.possible[col] || (!p.certain[col] && got.real(row, col) == -kInf))
        expected.setReal(0, col, -kInf);
    EXPECT_TRUE(sameValues(got.pickRows({row}), expected)) << "row " << row << "; " << setting;
    // Wherever rounding puts the end, all before it is kept.
    double leastKept = kInf, bestDropped = -kInf;
    for (int64_t col = 0; col < x.cols(); ++col)
      if (got.real(row, col) == -kInf)
        bestDropped = std::max(bestDropped, x.real(row, col));
      else
        leastKept = std::min(leastKept, x.real(row, col));
    EXPECT_GE(leastKept, bestDropped) << "row " << row << "; " << setting;
  }
  return got;
}

} // namespace samp::test
