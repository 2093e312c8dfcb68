// The reference, data and checks for tables, edits and truncation.
#pragma once

#include "test/execution/support/Builder.h"

namespace samp::test {

using MaybeArray = std::optional<Array>;

namespace reference {

Array takeRows(const Array &table, const Array &slot);
Array addAt(const Array &x, const Array &ids, const Array &values, const MaybeArray &lengths = {});
Array occurrences(const Array &ids, int64_t cols, const MaybeArray &starts = {},
                  const MaybeArray &lengths = {});
Array unpackBits(const Array &words, int64_t cols);

} // namespace reference

/// `rows` lists of `length` ids into `cols` columns. Many repeat, and some lie outside.
Array listsInto(Random &random, DType type, int64_t cols, int64_t rows, int64_t length);

/// `rows` lists in which `distinct` columns occur two or three times each, in random order.
Array repeatedIds(Random &random, int64_t cols, int64_t rows, int64_t distinct);

/// `count` of each row's ids.
Array idsAmong(Random &random, const Array &ids, int64_t count);

/// Starts or lengths for lists of `length` ids. Some are negative, too large or extreme.
Array placesIn(Random &random, DType type, int64_t rows, int64_t length);

/// A bitmask that allows about three columns in four.
Array wordsFor(Random &random, int64_t rows, int64_t cols);

/// An engine's edits of `x`, in f32: biases, a repetition and a frequency penalty, and a grammar.
/// All but the grammar come from tables, and some rows have no slot.
Value penalised(Builder &b, Random &random, Value x);

/// These call the op through the C++ API, hold it to the reference, and return its result.
Array checkTakeRows(const Runner &on, const Array &table, const Array &slot);
Array checkAddAt(const Runner &on, const Array &x, const Array &ids, const Array &values,
                 const MaybeArray &lengths = {});
Array checkOccurrences(const Runner &on, const Array &ids, int64_t cols,
                       const MaybeArray &starts = {}, const MaybeArray &lengths = {});
Array checkUnpackBits(const Runner &on, const Array &words, int64_t cols);
/// Takes top_k, top_p, min_p and joint from `parameters`.
Array checkTruncate(const Runner &on, const Array &x, const Parameters &parameters);

} // namespace samp::test
