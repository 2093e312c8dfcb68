// The fused programs in examples/.
#include "Examples.h"
#include "test/execution/support/DeviceTest.h"

#include <cmath>

namespace samp::test {
namespace {

constexpr int64_t kVocabulary = 151936;

/// Runs a program that must take one launch, with outputs shaped as it declares them.
std::vector<Array> runExample(const Runner &on, const char *text,
                              const std::vector<Array> &inputs) {
  const Program program = unwrap(Program::compile(text));
  EXPECT_EQ(launchesOf(program, on.device), 1);
  const int64_t rows = inputs.front().rows();
  std::vector<Array> outputs;
  for (const Operand &output : program.outputs())
    outputs.push_back(output.rank == 1 ? Array::vector(output.dtype, rows)
                                       : Array::matrix(output.dtype, rows, output.cols));
  return on.run(program, inputs, outputs);
}

SAMP_DEVICE_SUITE(Examples, 1);

TEST_P(Examples, Logprobs) {
  const Array x = everyPattern(random, F32, kVocabulary);
  const Array tokens = idsInto(random, kVocabulary, Array::vector(I32, x.rows()));
  const auto got = runExample(on, examples::kLogprobs, {x, tokens});

  const Array all = reference::logSoftmax(x);
  const Array topIds = reference::topk(x, 20).indices;
  EXPECT_TRUE(near(got[0], reference::gather(all, tokens), kLogTolerance));
  EXPECT_TRUE(sameBits(got[1], reference::countGe(x, reference::gather(x, tokens))));
  EXPECT_TRUE(near(got[2], reference::gather(all, topIds), kLogTolerance));
  EXPECT_TRUE(sameBits(got[3], topIds));
}

TEST_P(Examples, SoftcapTopk) {
  const Array x = logits(random, F32, 3, kVocabulary);
  const Array temperature = Array::reals(F32, {1, 0.6, 1.7});
  const auto got = runExample(on, examples::kSoftcapTopk, {x, temperature});

  const Array capped = reference::tabulate(x, [&](int64_t row, int64_t col) {
    return 30 * std::tanh(x.real(row, col) / 30) / temperature.real(row);
  });
  const Selection expected = reference::topk(capped, 8);
  EXPECT_TRUE(near(got[0], expected.values, {0, 3e-6}));
  EXPECT_TRUE(sameBits(got[1], expected.indices));
}

TEST_P(Examples, MoeRouter) {
  const Array scores = logits(random, BF16, 333, 256);
  const auto got = runExample(on, examples::kMoeRouter, {scores});

  const Selection best = reference::topk(scores, 8, true, I32);
  const Array logWeights = reference::logSoftmax(best.values);
  const Array weights = reference::tabulate(
      logWeights, [&](int64_t row, int64_t col) { return std::exp(logWeights.real(row, col)); });
  EXPECT_TRUE(near(got[0], weights, {0, 1e-5}));
  EXPECT_TRUE(sameBits(got[1], best.indices));
}

TEST_P(Examples, GroupedRouter) {
  const Array x = logits(random, BF16, 67, 256);
  const Array scores = reference::tabulate(
      x.like(F32), [&](int64_t row, int64_t col) { return 1 / (1 + std::exp(-x.real(row, col))); });
  // With a bias near -3, every biased score is below the 0 that a dropped group is often given.
  for (const double level : {0, -3}) {
    const Array bias = reference::tabulate(Array::vector(F32, 256), [&](int64_t, int64_t) {
      return level + random.uniform(-0.1, 0.1);
    });
    const Array biased = reference::tabulate(
        scores, [&](int64_t row, int64_t col) { return scores.real(row, col) + bias.real(col); });
    const Array merits = reference::byGroups(biased, 8, [](const Array &group) {
      return reference::sum(reference::topk(group, 2).values);
    });
    const Array kept = reference::topk(merits, 4).indices;
    const Array allowed = reference::tabulate(biased, [&](int64_t row, int64_t col) {
      for (int64_t rank = 0; rank < kept.cols(); ++rank)
        if (kept.integer(row, rank) == col / 32)
          return biased.real(row, col);
      return -kInf;
    });
    const Array experts = reference::topk(allowed, 8, true, I32).indices;
    const Array picked = reference::gather(scores, experts);
    const Array total = reference::sum(picked);
    const Array weights = reference::tabulate(picked, [&](int64_t row, int64_t col) {
      return 2.5 * picked.real(row, col) / total.real(row);
    });
    for (const char *schedule : {"", "team=8", "team=128"}) {
      const auto got = runExample(on.scheduled(schedule), examples::kGroupedRouter, {x, bias});
      EXPECT_TRUE(near(got[0], weights, {0, 1e-5})) << schedule;
      EXPECT_TRUE(sameBits(got[1], experts)) << schedule;
    }
  }
}

TEST_P(Examples, Entropy) {
  for (const Pattern pattern : {Pattern::Normal, Pattern::ThreeFinite, Pattern::NearMinus100}) {
    const Array x = logits(random, F32, 2, kVocabulary, pattern);
    const Array tokens = idsInto(random, kVocabulary, Array::vector(I32, x.rows()));
    const auto got = runExample(on, examples::kEntropy, {x, tokens});

    const Array all = reference::logSoftmax(x);
    const Array terms = reference::tabulate(all, [&](int64_t row, int64_t col) {
      const double logprob = all.real(row, col);
      return logprob == -kInf ? 0 : -logprob * std::exp(logprob);
    });
    // The one-pass formula subtracts two numbers as large as the logits.
    EXPECT_TRUE(near(got[0], reference::sum(terms), {1e-4, 0}));
    EXPECT_TRUE(near(got[1], reference::gather(all, tokens), kLogTolerance));
  }
}

} // namespace
} // namespace samp::test
