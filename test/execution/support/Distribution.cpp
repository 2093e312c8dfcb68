#include "test/execution/support/Distribution.h"

#include <boost/math/special_functions/gamma.hpp>

#include <algorithm>
#include <cmath>
#include <numeric>

namespace samp::test {
namespace {

/// How far from float64's a cut by min_p or top_p may be.
constexpr double kCutTolerance = 1e-5;

double clampUnlessNaN(double value, double off) {
  return std::isnan(value) ? off : std::clamp(value, 0.0, 1.0);
}

/// How many of the descending `weights` the filters keep, with each cut loosened by `slack`.
int64_t keptCount(const std::vector<double> &weights, const Setting &setting, bool joint,
                  double slack) {
  const double minP = clampUnlessNaN(setting.minP, 0) * (1 - slack);
  int64_t kept = std::max<int64_t>(
      std::ranges::count_if(weights, [&](double weight) { return weight >= minP; }), 1);
  if (setting.topK > 0)
    kept = std::min(kept, setting.topK);

  const double topP = clampUnlessNaN(setting.topP, 1);
  if (topP == 1)
    return kept;
  const double total =
      std::accumulate(weights.begin(), joint ? weights.end() : weights.begin() + kept, 0.0);
  int64_t prefix = 1;
  for (double mass = weights.front(); prefix < kept && mass < topP * (1 + slack) * total; ++prefix)
    mass += weights[prefix];
  return prefix;
}

/// The chance of so uneven a fit, when tokens next to each other in `order` share a bin.
double chiSquareTail(const std::vector<int64_t> &order, const std::vector<double> &expected,
                     const std::vector<int64_t> &counts, double draws) {
  // Fewer, fuller bins are more sensitive to a broad bias, and keep the statistic's tail honest.
  const double smallest = std::max(25.0, draws / 500);
  std::vector<std::pair<double, double>> bins(1);
  for (const int64_t token : order) {
    if (bins.back().first >= smallest)
      bins.emplace_back();
    bins.back().first += expected[token];
    bins.back().second += static_cast<double>(counts[token]);
  }
  if (bins.size() > 1 && bins.back().first < smallest) {
    const auto [mean, count] = bins.back();
    bins.pop_back();
    bins.back().first += mean;
    bins.back().second += count;
  }
  if (bins.size() == 1)
    return 1;
  double statistic = 0;
  for (const auto &[mean, count] : bins)
    statistic += (count - mean) * (count - mean) / mean;
  return boost::math::gamma_q(static_cast<double>(bins.size() - 1) / 2, statistic / 2);
}

} // namespace

std::ostream &operator<<(std::ostream &out, const Setting &setting) {
  return out << "temperature " << setting.temperature << ", top_k " << setting.topK << ", top_p "
             << setting.topP << ", min_p " << setting.minP;
}

Distribution reference::distributionOf(const Array &logits, int64_t row, const Setting &setting,
                                       bool joint, const std::optional<Array> &bitmask) {
  std::vector<std::pair<double, int64_t>> ranked;
  for (int64_t col = 0; col < logits.cols(); ++col) {
    if (bitmask && (bitmask->bits(row, col / 32) >> col % 32 & 1) == 0)
      continue;
    const double logit = logits.real(row, col);
    if (std::isnan(logit))
      return {};
    if (logit > -kInf)
      ranked.emplace_back(logit, col);
  }
  if (ranked.empty())
    return {};
  std::ranges::sort(ranked, {},
                    [](const auto &entry) { return std::pair(-entry.first, entry.second); });

  const double best = ranked.front().first;
  const double temperature = std::isnan(setting.temperature) ? 1 : setting.temperature;
  Distribution result{std::vector<double>(logits.cols()), std::vector<bool>(logits.cols())};
  result.greedy = temperature < 1e-5 || best == kInf;
  std::vector<double> weights = {1};
  for (size_t place = 1; place < ranked.size() && !result.greedy; ++place)
    weights.push_back(std::exp((ranked[place].first - best) / temperature));

  const int64_t kept = keptCount(weights, setting, joint, 0);
  const int64_t most = keptCount(weights, setting, joint, kCutTolerance);
  const double total = std::accumulate(weights.begin(), weights.begin() + kept, 0.0);
  const int64_t least = keptCount(weights, setting, joint, -kCutTolerance);
  result.certain.resize(logits.cols());
  for (int64_t place = 0; place < most; ++place) {
    result.certain[ranked[place].second] = place < least;
    result.possible[ranked[place].second] = true;
    result.probabilities[ranked[place].second] = place < kept ? weights[place] / total : 0;
  }
  result.borderline = most != least;
  return result;
}

Distribution exactly(std::vector<double> probabilities) {
  std::vector<bool> possible;
  for (const double probability : probabilities)
    possible.push_back(probability > 0);
  return {std::move(probabilities), std::move(possible)};
}

testing::AssertionResult follow(const std::vector<int64_t> &draws,
                                const Distribution &distribution) {
  if (draws.empty())
    return testing::AssertionFailure() << "no draws";
  std::vector<int64_t> counts(distribution.probabilities.size());
  for (const int64_t token : draws) {
    if (!distribution.allows(token))
      return testing::AssertionFailure() << "drew token " << token << ", which is not kept";
    ++counts[token];
  }

  const auto total = static_cast<double>(draws.size());
  std::vector<double> expected;
  for (const double probability : distribution.probabilities) {
    const size_t token = expected.size();
    expected.push_back(probability * total);
    if (expected.back() > 30 && counts[token] == 0)
      return testing::AssertionFailure()
             << "never drew token " << token << "; expected " << expected.back() << " times";
  }

  // Each order shows a bias that the others average away.
  const std::array<std::pair<const char *, std::function<double(int64_t)>>, 3> orders = {{
      {"column", [](int64_t token) { return token; }},
      {"probability", [&](int64_t token) { return -expected[token]; }},
      {"place in a tile", [](int64_t token) { return token % 512; }},
  }};
  for (const auto &[name, key] : orders) {
    std::vector<int64_t> order(counts.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::sort(order, {}, [&](int64_t token) { return std::pair(key(token), token); });
    if (const double tail = chiSquareTail(order, expected, counts, total); tail < 1e-7)
      return testing::AssertionFailure()
             << draws.size() << " draws binned by " << name << " have a p-value of " << tail;
  }
  return testing::AssertionSuccess();
}

} // namespace samp::test
