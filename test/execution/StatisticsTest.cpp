// Many draws from one row follow the float64 distribution: a million on a GPU, and on the emulator
// a few hundred.
#include "test/execution/support/DeviceTest.h"
#include "test/execution/support/Sampler.h"

#include <algorithm>
#include <cmath>

namespace samp::test {
namespace {

struct Scale {
  int64_t cols;
  size_t draws;
};

Scale shortRow(Device device) { return {111, device == Device::cuda() ? 1000000U : 600U}; }

Scale longRow(Device device) {
  return device == Device::cuda() ? Scale{151936, 1000000} : Scale{2500, 300};
}

/// No schedule changes a draw, and the emulator's time grows with the team.
Runner quickest(const Runner &on) {
  return on.device == Device::emulator() ? on.scheduled("team=64,cluster=1") : on;
}

Distribution expectedOf(const Array &row, const Parameters &parameters,
                        const std::optional<Array> &bitmask = {}) {
  return reference::distributionOf(row, 0, parameters.settingOf(0), parameters.joint, bitmask);
}

void checkDraws(const Runner &on, Random &random, const Array &row, size_t draws,
                const Setting &setting, bool joint = false,
                const std::optional<Array> &bitmask = {}) {
  SCOPED_TRACE(testing::Message() << row.describe() << "; " << setting << ", joint " << joint);
  Sampling in = samplingOf(random, row.repeated(draws), {draws, setting}, joint);
  if (bitmask)
    in.bitmask = bitmask->repeated(draws);
  EXPECT_TRUE(follow(sample(quickest(on), in).column(), expectedOf(row, in.parameters, bitmask)));
}

TEST(ChiSquare, TellsNearbyDistributionsApart) {
  Random random(1);
  const Array row = flatLogits(random, F32, 111);
  const Distribution p = reference::distributionOf(row, 0, {.topK = 100});
  std::discrete_distribution<int64_t> pick(p.probabilities.begin(), p.probabilities.end());
  std::mt19937_64 engine(random.bits());
  std::vector<int64_t> draws(1000000);
  for (int64_t &draw : draws)
    draw = pick(engine);

  EXPECT_TRUE(follow(draws, p));
  for (const Setting &other :
       {Setting{.topK = 99}, {.topK = 101}, {.temperature = 1.03, .topK = 100}})
    EXPECT_FALSE(follow(draws, reference::distributionOf(row, 0, other))) << other;
}

/// One instance for each of `kSettings`.
SAMP_DEVICE_SUITE(SampleStatistics, kSettings.size());

TEST_P(SampleStatistics, AShortRow) {
  const auto [cols, draws] = shortRow(on.device);
  checkDraws(on, random, flatLogits(random, F32, cols), draws, kSettings.at(number()));
}

TEST_P(SampleStatistics, AFlatVocabulary) {
  const auto [cols, draws] = longRow(on.device);
  checkDraws(on, random, flatLogits(random, F32, cols), draws, kSettings.at(number()));
}

TEST_P(SampleStatistics, APeakedVocabularyWithAGrammar) {
  const auto [cols, draws] = longRow(on.device);
  Array bitmask = Array::matrix(I32, 1, (cols + 31) / 32);
  for (int64_t word = 0; word < bitmask.cols(); ++word)
    bitmask.setBits(0, word, random.bits());
  checkDraws(on, random, peakedLogits(random, BF16, cols), draws, kSettings.at(number()), false,
             bitmask);
}

/// Instance 0 takes a short row, and instance 1 a long one.
SAMP_DEVICE_SUITE(SampleEdgeStatistics, 2);

Scale scaleFor(int number, Device device) {
  return number == 0 ? shortRow(device) : longRow(device);
}

TEST_P(SampleEdgeStatistics, JointFilters) {
  const auto [cols, draws] = scaleFor(number(), on.device);
  const Array row = flatLogits(random, F16, cols);
  checkDraws(on, random, row, draws, {.temperature = 0.2, .topK = 50, .topP = 0.7}, true);
  checkDraws(on, random, row, draws, {.topK = cols / 2, .topP = 0.7, .minP = 0.001}, true);
}

TEST_P(SampleEdgeStatistics, CutsWithinTies) {
  const auto [cols, draws] = scaleFor(number(), on.device);
  const Array row = logits(random, BF16, 1, cols, Pattern::FewDistinct);
  checkDraws(on, random, row, draws, {.topK = 70});
  checkDraws(on, random, row, draws, {.topK = cols / 2, .topP = 0.77});
}

TEST_P(SampleEdgeStatistics, TheLastTilesHaveNoMass) {
  const auto [cols, draws] = scaleFor(number(), on.device);
  // Large logits too, which lose their differences if they are scaled before they are shifted.
  Array row = logits(random, F32, 1, cols, Pattern::Near10000);
  for (int64_t col = cols / 3; col < cols; ++col)
    row.setReal(0, col, col % 2 == 0 ? -kInf : lowestOf(F32));
  checkDraws(on, random, row, draws, {.temperature = 1.7});
}

SAMP_DEVICE_SUITE(Independence, 1);

TEST_P(Independence, OfSeedsAndOfPositions) {
  const size_t draws = shortRow(on.device).draws;
  const Array row = Array::table(F32, {{0.5, 0, -0.5, 0.25}});
  const Sampling first = samplingOf(random, row.repeated(draws), {draws, Setting{}});
  const Distribution p = expectedOf(row, first.parameters);
  std::vector<double> product;
  for (const double a : p.probabilities)
    for (const double b : p.probabilities)
      product.push_back(a * b);

  const Drawn base = sample(quickest(on), first);
  for (Array Parameters::*operand : {&Parameters::seed, &Parameters::position})
    for (const double step : {0x1p21, 0x1p32, 0x1p45}) {
      Sampling second = first;
      second.parameters.*operand =
          reference::tabulate(first.parameters.*operand, [&](int64_t at, int64_t) {
            return (first.parameters.*operand).real(at) + step;
          });
      std::vector<int64_t> pairs = sample(quickest(on), second).column();
      for (int64_t at = 0; at < std::ssize(pairs); ++at)
        pairs[at] += row.cols() * base.tokens.integer(at);
      EXPECT_TRUE(follow(pairs, exactly(product))) << "a step of " << step;
    }

  // One request's successive tokens, and one step of neighbouring requests.
  for (Array Parameters::*counting : {&Parameters::seed, &Parameters::position}) {
    Sampling run = first;
    run.parameters.seed = run.parameters.position = Array::ids(I64, {0}).repeated(draws);
    run.parameters.*counting = first.parameters.seed;
    const std::vector<int64_t> tokens = sample(quickest(on), run).column();
    std::vector<int64_t> pairs;
    for (size_t at = 0; at + 1 < tokens.size(); at += 2)
      pairs.push_back((row.cols() * tokens[at]) + tokens[at + 1]);
    EXPECT_TRUE(follow(pairs, exactly(product)));
  }
}

/// The filters of the target: none, a small kept set, a large one, and one relative to a top-k.
constexpr std::array<Setting, 4> kTargets = {
    {{.temperature = 0.9}, {.topK = 30}, {.topP = 0.9}, {.topK = 100, .topP = 0.9}}};

/// Requests of two drafts, which `sample` drew from a noisy copy of the target with the seeds and
/// positions that verification then uses.
class RejectRandomStatistics : public DeviceTest {
protected:
  void SetUp() override {
    DeviceTest::SetUp();
    if (IsSkipped())
      return;
    const auto [cols, draws] = scaleFor(number() % 2, on.device);
    // Each request is two rows, drawn and then judged.
    const size_t requests = on.device == Device::cuda() ? draws : draws / 2;
    const Array target = flatLogits(random, F32, cols);
    const Array drafter = reference::tabulate(target, [&](int64_t, int64_t col) {
      return (1.5 * target.real(0, col)) + (0.5 * random.normal());
    });
    const Parameters parameters = parametersOf(random, {requests, kTargets.at(number() / 2)});
    p = expectedOf(target, parameters);
    q = expectedOf(drafter, parameters);

    std::vector<int64_t> owners(2 * requests);
    for (size_t token = 0; token < owners.size(); ++token)
      owners[token] = static_cast<int64_t>(token / 2);
    Parameters perToken = parameters.pickRows(owners);
    for (int64_t token = 1; token < std::ssize(owners); token += 2)
      perToken.position.setBits(token, 0, perToken.position.integer(token) + 1);
    const int64_t tokens = std::ssize(owners);
    in = {sample(quickest(on), {drafter.repeated(tokens), perToken}).tokens,
          target.repeated(tokens),
          Array::ids(I32, {0}).repeated(requests),
          reference::tabulate(Array::vector(I32, requests),
                              [](int64_t row, int64_t) { return 2 * (row + 1); }),
          parameters,
          reference::tabulate(target, [&](int64_t, int64_t col) {
            return q.probabilities[col];
          }).repeated(tokens)};
  }

  /// Returns the results, having checked how many drafts the requests had accepted.
  Drawn verify(double acceptance) {
    Drawn got = rejectRandom(quickest(on), *in, 2);
    std::vector<int64_t> accepted;
    for (int64_t row = 0; row < got.tokens.rows(); ++row)
      accepted.push_back((got.tokens.integer(row, 1) >= 0 ? 1 : 0) +
                         (got.tokens.integer(row, 2) >= 0 ? 1 : 0));
    EXPECT_TRUE(follow(accepted, exactly({1 - acceptance, acceptance * (1 - acceptance),
                                          acceptance * acceptance})))
        << "accepted drafts";
    return got;
  }

  Distribution p;
  Distribution q;
  std::optional<Speculation> in;
};
INSTANTIATE_TEST_SUITE_P(, RejectRandomStatistics,
                         testing::ValuesIn(instances(2 * kTargets.size())),
                         testing::PrintToStringParamName());

TEST_P(RejectRandomStatistics, WithDraftProbs) {
  double overlap = 0;
  for (size_t token = 0; token < p.probabilities.size(); ++token)
    overlap += std::min(p.probabilities[token], q.probabilities[token]);
  const Drawn got = verify(overlap);
  EXPECT_TRUE(follow(got.column(0), p));
  EXPECT_TRUE(follow(got.column(1), p));
}

TEST_P(RejectRandomStatistics, WithoutDraftProbs) {
  in->draftProbs.reset();
  double agreement = 0;
  for (size_t token = 0; token < p.probabilities.size(); ++token)
    agreement += p.probabilities[token] * q.probabilities[token];
  EXPECT_TRUE(follow(verify(agreement).column(0), p));
}

TEST_P(RejectRandomStatistics, PaddingDrawsFromTheTarget) {
  // With draft_probs, every other request has a draft in range that they rule out.
  const int64_t unlikely = std::ranges::min_element(q.probabilities) - q.probabilities.begin();
  const bool withProbs = number() / 2 % 2 == 1;
  in->draft = reference::tabulate(in->draft, [&](int64_t token, int64_t) {
    return withProbs && token % 4 == 0 ? unlikely : -1;
  });
  if (!withProbs)
    in->draftProbs.reset();
  EXPECT_TRUE(follow(verify(0).column(0), p));
}

} // namespace
} // namespace samp::test
