#include "test/execution/support/DeviceTest.h"

#include <cmath>
#include <numbers>

namespace samp::test {
namespace {

constexpr Tolerance kTolerance{1e-5, 1e-5};

Array entropyOn(const Runner &on, const Array &x) {
  return on.run({x}, {Array::vector(F32, x.rows())},
                [](Runner::Views in, Runner::Views out, const Launch &launch) {
                  return entropy(in[0], out[0], launch);
                })[0];
}

Array expectedEntropy(const Array &x) {
  return reference::tabulate(Array::vector(F32, x.rows()), [&](int64_t row, int64_t) {
    double top = -kInf, mass = 0, depth = 0;
    for (int64_t col = 0; col < x.cols(); ++col)
      top = std::max(top, x.real(row, col));
    for (int64_t col = 0; col < x.cols(); ++col) {
      const double weight = std::exp(x.real(row, col) - top);
      mass += weight;
      depth += weight > 0 ? weight * (top - x.real(row, col)) : 0;
    }
    return std::log(mass) + depth / mass;
  });
}

SAMP_DEVICE_SUITE(Entropy, 3);

TEST_P(Entropy, KnownRows) {
  const Array x =
      Array::table(floatType(), {{60000, 60000}, {-kInf, 3}, {1, kNaN}, {1, kInf}, {-kInf, -kInf}});
  EXPECT_TRUE(
      near(entropyOn(on, x), Array::reals(F32, {std::numbers::ln2, 0, kNaN, kNaN, kNaN}), {1e-6}));
}

TEST_P(Entropy, EveryPatternUnderAnySchedule) {
  for (const int64_t cols : {1, 250, 900, 70001}) {
    const Array x = everyPattern(random, floatType(), cols);
    const Array got = entropyOn(on, x);
    EXPECT_TRUE(near(got, expectedEntropy(x), kTolerance)) << cols;
    EXPECT_TRUE(sameValues(entropyOn(on.shuffled(random), x), got)) << cols;
  }
}

TEST_P(Entropy, ConfidentRowsFarFromZeroAreNotNegative) {
  const Array x =
      reference::tabulate(Array::matrix(floatType(), 32, 5000), [&](int64_t row, int64_t col) {
        return random.normal() + (col == 150 * row ? -130.0 : -150.0 - static_cast<double>(row));
      });
  const Array got = entropyOn(on, x);
  EXPECT_TRUE(near(got, expectedEntropy(x), kTolerance));
  for (int64_t row = 0; row < x.rows(); ++row)
    EXPECT_GE(got.real(row), 0);
}

} // namespace
} // namespace samp::test
