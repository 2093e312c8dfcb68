// Fusion changes no result, whatever the program.
#include "test/execution/support/Builder.h"
#include "test/execution/support/DeviceTest.h"

#include <algorithm>
#include <set>

namespace samp::test {
namespace {

/// Grows a program from a matrix of logits. Each step uses earlier values, most often recent ones.
class Generator {
public:
  Generator(Builder &builder, Random &random) : b_(builder), random_(random) {}

  /// Returns the values that no later step uses, and now and then one that is used.
  std::vector<Value> generate(int steps) {
    rows_ = random_.sizeUpTo(5);
    const int64_t cols = random_.chance(0.5) ? random_.sizeUpTo(300) : random_.between(900, 9000);
    matrices_.push_back(newLogits(cols));
    for (int step = 0; step < steps; ++step)
      (this->*random_.pick(kSteps))(pickMatrix());

    std::vector<Value> results;
    for (const Value value : made_)
      if (!used_.contains(value) || random_.chance(0.1))
        results.push_back(value);
    return results;
  }

private:
  static DType typeOf(Value value) { return value->expected.dtype(); }
  static int64_t colsOf(Value value) { return value->expected.cols(); }

  Value newLogits(int64_t cols) {
    const Pattern pattern = random_.pick({Pattern::Normal, Pattern::Normal, Pattern::FewDistinct,
                                          Pattern::Ascending, Pattern::Crowded, Pattern::Specials});
    return b_.input(logits(random_, random_.pick(kFloatTypes), rows_, cols, pattern));
  }

  Array noise(DType type, int64_t rows) {
    return reference::tabulate(Array::vector(type, rows),
                               [&](int64_t, int64_t) { return random_.uniform(0.5, 2); });
  }

  Value use(Value value) {
    used_.insert(value);
    return value;
  }

  void keep(Value value) {
    made_.push_back(value);
    if (!isFloat(typeOf(value)))
      ids_.push_back(value);
    else
      (value->expected.rank() == 2 ? matrices_ : vectors_).push_back(value);
  }

  Value pickMatrix() {
    return use(random_.chance(0.4) ? matrices_.back() : random_.pick(matrices_));
  }

  Value rowValue(DType type) {
    if (vectors_.empty() || random_.chance(0.2))
      return b_.input(noise(type, rows_));
    return b_.cast(use(random_.pick(vectors_)), type);
  }

  /// A second operand of the type and shape of `x`.
  Value partnerOf(Value x) {
    switch (random_.between(0, 4)) {
    case 0:
      return b_.splat(random_.uniform(-2, 2), x);
    case 1:
      return b_.perColumn(noise(typeOf(x), colsOf(x)), x);
    case 2: {
      const Value other = random_.pick(matrices_);
      return b_.cast(colsOf(other) == colsOf(x) ? use(other) : newLogits(colsOf(x)), typeOf(x));
    }
    default:
      return b_.perRow(rowValue(typeOf(x)), x);
    }
  }

  void unary(Value x) {
    if (random_.chance(0.3) && typeOf(x) != F32)
      keep(b_.cast(x, F32));
    else
      keep(b_.apply(random_.pick({"arith.negf", "math.absf", "math.floor", "math.tanh"}), x));
  }

  void binary(Value x) {
    const char *op =
        random_.pick({"arith.addf", "arith.subf", "arith.mulf", "arith.divf", "arith.maximumf"});
    keep(b_.apply(op, x, partnerOf(x)));
  }

  void mask(Value x) {
    Value kept = nullptr;
    if (random_.chance(0.5)) {
      kept = b_.compare("olt", x, partnerOf(x));
    } else {
      const Value length = b_.perRow(idsFor(x, 1), x);
      kept = b_.compare("slt", b_.columnIndex(typeOf(length), x), length);
    }
    keep(b_.select(kept, x, b_.splat(-kInf, x)));
  }

  /// Ids of at most `widest` columns: earlier results if there are any.
  Value idsFor(Value x, int64_t widest) {
    if (!ids_.empty() && random_.chance(0.7))
      if (const Value ids = random_.pick(ids_); colsOf(ids) <= widest)
        return use(ids);
    const DType type = random_.pick(kIdTypes);
    const int64_t count = random_.sizeUpTo(widest);
    return b_.input(
        idsInto(random_, colsOf(x),
                count == 1 ? Array::vector(type, rows_) : Array::matrix(type, rows_, count)));
  }

  void reduce(Value x) {
    switch (random_.between(0, 4)) {
    case 0:
      return keep(b_.sum(x));
    case 1:
      return keep(b_.max(x));
    case 2:
      return keep(b_.logSumExp(x));
    case 3:
      return keep(b_.softmaxMean(x, partnerOf(x)));
    default:
      return keep(b_.argmax(x, random_.pick(kIdTypes)));
    }
  }

  void count(Value x) {
    const Value bound = random_.chance(0.5) ? b_.gather(x, idsFor(x, 1)) : rowValue(typeOf(x));
    keep(b_.countGe(x, bound, random_.pick(kIdTypes)));
  }

  void select(Value x) {
    const int64_t k = random_.sizeUpTo(std::min<int64_t>(colsOf(x), 150));
    const bool largest = random_.chance(0.8);
    const auto [values, indices] = b_.topk(x, k, largest, random_.pick(kIdTypes));
    keep(values);
    keep(indices);
  }

  void normalize(Value x) { keep(b_.logSoftmax(x)); }

  void gather(Value x) { keep(b_.gather(x, idsFor(x, 40))); }

  void concat(Value x) { keep(b_.concat(x, b_.cast(pickMatrix(), typeOf(x)))); }

  static constexpr std::array kSteps = {
      &Generator::unary,  &Generator::binary,    &Generator::binary, &Generator::mask,
      &Generator::reduce, &Generator::reduce,    &Generator::count,  &Generator::select,
      &Generator::select, &Generator::normalize, &Generator::gather, &Generator::concat};

  Builder &b_;
  Random &random_;
  int64_t rows_ = 0;
  std::vector<Value> matrices_;
  std::vector<Value> vectors_;
  std::vector<Value> ids_;
  std::vector<Value> made_;
  std::set<Value> used_;
};

SAMP_DEVICE_SUITE(RandomProgram, 60);

TEST_P(RandomProgram, AgreesFusedAndUnfused) {
  Builder b;
  const std::vector<Value> results = Generator(b, random).generate(3 + (number() % 11));
  const Runner shuffled = number() % 2 == 0 ? on : on.shuffled(random);
  SCOPED_TRACE(shuffled.describe() + "\n" + b.text(results));

  const std::vector<Array> fused = b.run(shuffled, results);
  const std::vector<Array> unfused = b.run(on, results, false);
  for (size_t i = 0; i < results.size(); ++i) {
    SCOPED_TRACE(results[i]->name);
    EXPECT_TRUE(near(fused[i], unfused[i], {2e-5, 1e-5}));
    if (results[i]->exact) {
      EXPECT_TRUE(sameValues(fused[i], results[i]->expected));
    }
  }
}

} // namespace
} // namespace samp::test
