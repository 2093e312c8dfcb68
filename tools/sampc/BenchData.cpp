#include "tools/sampc/BenchData.h"

#include "tools/sampc/Support.h"

#include <algorithm>
#include <cmath>
#include <random>

namespace samp::cli {
namespace {

constexpr float kLogitDeviation = 3;
constexpr double kMatchRate = 0.8;
constexpr int kFiniteWhenMasked = 3;
/// Above every value of every distribution.
constexpr float kWinningLogit = 100;
/// The range of ids where no logits bound them.
constexpr int64_t kPlainVocabulary = 32000;

using NamedValue = std::pair<std::string_view, Scalar>;
/// What an input of that name holds, unless the command line says otherwise.
constexpr NamedValue kUsualValues[] = {
    {"temperature", 0.8},     {"top_k", int64_t{50}}, {"top_p", 0.9},        {"min_p", 0.05},
    {"bitmask", int64_t{-1}}, {"words", int64_t{-1}}, {"starts", int64_t{0}}};

using NamedDistribution = std::pair<std::string_view, Distribution>;
constexpr NamedDistribution kDistributions[] = {
    {"random", Distribution::Random},         {"ascending", Distribution::Ascending},
    {"descending", Distribution::Descending}, {"equal", Distribution::Equal},
    {"masked", Distribution::Masked},         {"peaked", Distribution::Peaked}};

std::mt19937_64 randomFor(const compiler::Buffer &input) {
  std::seed_seq seed(input.name.begin(), input.name.end());
  return std::mt19937_64(seed);
}

void drawRow(std::vector<float> &row, Distribution distribution, std::mt19937_64 &random) {
  std::normal_distribution<float> normal;
  const auto logit = [&] { return kLogitDeviation * normal(random); };
  switch (distribution) {
  case Distribution::Random:
    std::ranges::generate(row, logit);
    break;
  case Distribution::Ascending:
    std::ranges::generate(row, logit);
    std::ranges::sort(row);
    break;
  case Distribution::Descending:
    std::ranges::generate(row, logit);
    std::ranges::sort(row, std::greater());
    break;
  case Distribution::Equal:
    std::ranges::fill(row, 1.0F);
    break;
  case Distribution::Masked:
    std::ranges::fill(row, -INFINITY);
    for (int i = 0; i < kFiniteWhenMasked; ++i)
      row[random() % row.size()] = logit();
    break;
  case Distribution::Peaked:
    for (size_t i = 0; i < row.size(); ++i)
      row[i] = normal(random) - 2 * std::log(static_cast<float>(i + 1));
    break;
  }
}

int64_t draftAt(int64_t index, const Scenario &scenario) {
  return scenario.vocabulary != 0 ? scenario.draftVocabulary.value_or(scenario.vocabulary) / 2
                                  : index % kPlainVocabulary;
}

std::optional<Scalar> constantOf(const compiler::Buffer &input, const Scenario &scenario) {
  if (const auto given = scenario.numbers.find(input.name); given != scenario.numbers.end())
    return given->second;
  if (input.name == "lengths" && !isFloat(input.dtype))
    return scenario.longestRow;
  for (const auto &[name, value] : kUsualValues)
    if (name == input.name && isFloat(input.dtype) == std::holds_alternative<double>(value))
      return value;
  return std::nullopt;
}

/// A binary tree in heap order.
int64_t linkAt(const compiler::Buffer &input, int64_t node) {
  const int64_t sibling = node % 2 == 1 ? node + 1 : -1;
  const int64_t link = input.name == "first_child" ? 2 * node + 1 : sibling;
  return link < input.cols ? link : -1;
}

int64_t drawInteger(const compiler::Buffer &input, int64_t index, int64_t rows,
                    const Scenario &scenario, std::mt19937_64 &random) {
  if (input.dtype == DType::Bool)
    return 1;
  if (input.name == "offsets")
    return (index + 1) * (scenario.tokens / rows) + std::min(index + 1, scenario.tokens % rows);
  if (input.name == "slot")
    return index;
  if (input.name == "first_child" || input.name == "next_sibling")
    return linkAt(input, index % input.cols);
  // The nodes of a tree share one draft, so that a node's target can match its children.
  if (input.name == "draft")
    return draftAt(index / input.cols, scenario);
  if (input.name == "target")
    return draftAt(index / input.cols, scenario) + !std::bernoulli_distribution(kMatchRate)(random);
  const int64_t vocabulary = scenario.vocabulary != 0 ? scenario.vocabulary : kPlainVocabulary;
  return std::uniform_int_distribution<int64_t>(0, vocabulary - 1)(random);
}

} // namespace

Result<Distribution> distributionNamed(std::string_view name) {
  const auto *found = std::ranges::find(kDistributions, name, &NamedDistribution::first);
  if (found != std::end(kDistributions))
    return found->second;
  return invalid("--data: expected one of ",
                 joined(kDistributions, ", ", [](const auto &entry) { return entry.first; }),
                 ", got '", printable(name), "'");
}

bool isLogits(const compiler::Buffer &input) {
  return isFloat(input.dtype) && input.rank == 2 && input.cols > 1;
}

Result<Array> makeLogits(const compiler::Buffer &input, int64_t rows, const Scenario &scenario) {
  SAMP_ASSIGN(Array array, Array::zeros(input.dtype, {rows, input.cols}));
  std::mt19937_64 random = randomFor(input);
  std::vector<float> values(input.cols);
  for (int64_t row = 0; row < rows; ++row) {
    const bool isProbabilities = input.name == "draft_probs";
    if (isProbabilities)
      std::ranges::fill(values, 0.5F / static_cast<float>(input.cols - 1));
    else
      drawRow(values, scenario.distribution, random);
    if (scenario.hasDrafts &&
        (input.cols == scenario.vocabulary || input.cols == scenario.draftVocabulary))
      values[draftAt(row, scenario)] = isProbabilities ? 0.5F : kWinningLogit;
    for (int64_t col = 0; col < input.cols; ++col)
      array.setFloat(row * input.cols + col, values[col]);
  }
  return array;
}

Result<Array> makeSmallInput(const compiler::Buffer &input, int64_t rows,
                             const Scenario &scenario) {
  SAMP_ASSIGN(Array array,
              Array::zeros(input.dtype, input.rank == 1 ? Dims{rows} : Dims{rows, input.cols}));
  if (const std::optional<Scalar> constant = constantOf(input, scenario)) {
    array.fill(*constant);
    return array;
  }
  std::mt19937_64 random = randomFor(input);
  std::normal_distribution<float> normal(0, kLogitDeviation);
  for (int64_t i = 0, count = array.size(); i < count; ++i) {
    if (isFloat(input.dtype))
      array.setFloat(i, normal(random));
    else
      array.setBits(i, drawInteger(input, i, rows, scenario, random));
  }
  return array;
}

} // namespace samp::cli
