#include "test/execution/support/Sampler.h"

#include <algorithm>
#include <cmath>

namespace samp::test {
namespace {

using Operands = std::vector<Runner::Operand>;

void addIfPresent(Operands &operands, const std::string &name, const std::optional<Array> &array) {
  if (array)
    operands.emplace_back(name + " =", *array);
}

void addFilters(Operands &operands, const Parameters &parameters) {
  addIfPresent(operands, "temperature", parameters.temperature);
  addIfPresent(operands, "top_k", parameters.topK);
  addIfPresent(operands, "top_p", parameters.topP);
  addIfPresent(operands, "min_p", parameters.minP);
}

/// Room for a device's rounding when it compares p with q.
constexpr double kMargin = 1e-3;

/// q, for each column of the target.
std::vector<double> drafterOf(const Speculation &in, int64_t token, const Setting &setting) {
  std::vector<double> q;
  if (in.draftLogits)
    q = reference::distributionOf(*in.draftLogits, token, {setting.temperature}).probabilities;
  for (int64_t id = 0; in.draftProbs && id < in.draftProbs->cols(); ++id)
    q.push_back(in.draftProbs->real(token, id));
  for (int64_t id = 0; !in.draftProbs && !in.draftLogits && id < in.logits.cols(); ++id)
    q.push_back(id == in.draft.integer(token) ? 1 : 0);
  q.resize(in.logits.cols());
  return q;
}

/// Says what is wrong with emitting `emitted` for one draft, and then going on or not.
std::string faultOfStep(const Speculation &in, int64_t token, const Distribution &p,
                        const std::vector<double> &drafter, int64_t emitted, bool accepted) {
  const int64_t draft = in.draft.integer(token);
  const auto q = [&](int64_t id) { return id < 0 || id >= in.logits.cols() ? 0 : drafter[id]; };
  if (!p.allows(emitted))
    return "emitted a token that is not kept";
  if (accepted && emitted != draft)
    return "went on after a token other than the draft";
  if (p.greedy)
    return !accepted && emitted == draft ? "rejected the greedy choice" : "";
  if (q(draft) == 0)
    return accepted ? "accepted padding" : "";
  if (accepted || p.borderline)
    return "";
  if (p.probabilities[draft] >= q(draft) * (1 + kMargin))
    return "rejected a draft with p > q";

  double residual = 0;
  for (int64_t id = 0; id < in.logits.cols(); ++id)
    residual += std::max(p.probabilities[id] - q(id), 0.0);
  if (residual > kMargin && p.probabilities[emitted] * (1 + kMargin) < q(emitted))
    return "recovered a token with p < q";
  return "";
}

void checkRequest(const Speculation &in, const Drawn &got, int64_t request) {
  const Setting setting = in.parameters.settingOf(request);
  SCOPED_TRACE(testing::Message() << "request " << request << "; " << setting);
  const auto segment = reference::segmentOf(in.offsets, request, in.draft.rows());
  bool valid = segment && segment->end - segment->start < got.tokens.cols();
  bool going = valid;
  int64_t col = 0;
  for (; going && segment->start + col < segment->end; ++col) {
    const int64_t token = segment->start + col;
    const int64_t emitted = got.tokens.integer(request, col);
    const Distribution p =
        reference::distributionOf(in.logits, token, setting, in.parameters.joint, in.bitmask);
    valid = p.valid();
    going = valid && got.tokens.integer(request, col + 1) != -1;
    if (valid)
      EXPECT_EQ(faultOfStep(in, token, p, drafterOf(in, token, setting), emitted, going), "")
          << "column " << col << ": draft " << in.draft.integer(token) << ", emitted " << emitted;
    else
      EXPECT_EQ(emitted, 0) << "column " << col;
  }
  if (going) {
    EXPECT_EQ(got.tokens.integer(request, col++), in.bonus.integer(request));
  }
  for (; col < got.tokens.cols(); ++col)
    EXPECT_EQ(got.tokens.integer(request, col), -1) << "column " << col;
  EXPECT_EQ(got.valid.bits(request), valid ? 1U : 0U);
}

} // namespace

Array flatLogits(Random &random, DType type, int64_t cols) {
  return reference::tabulate(Array::matrix(type, 1, cols),
                             [&](int64_t, int64_t) { return random.normal(); });
}

Array peakedLogits(Random &random, DType type, int64_t cols) {
  // The step scatters the best tokens over the row.
  return reference::tabulate(Array::matrix(type, 1, cols), [&](int64_t, int64_t col) {
    return random.normal() - (2 * std::log(1 + ((col + 5) * 7919 % cols)));
  });
}

Setting anySetting(Random &random, int64_t cols) {
  Setting setting;
  if (random.chance(0.7))
    setting.temperature = random.chance(0.8) ? random.uniform(0.2, 3)
                                             : random.pick({0.0, -1.0, 5e-6, 2e-5, 1e4, kNaN});
  if (random.chance(0.5))
    setting.topK = random.chance(0.8) ? random.sizeUpTo(cols)
                                      : random.pick<int64_t>({-1, cols, cols + 1, INT32_MAX});
  const auto fraction = [&](double high) {
    return random.chance(0.8) ? random.uniform(0, high) : random.pick({0.0, 1.0, -0.5, 7.0, kNaN});
  };
  if (random.chance(0.5))
    setting.topP = fraction(1);
  if (random.chance(0.4))
    setting.minP = fraction(0.1);
  return setting;
}

Setting Parameters::settingOf(int64_t row) const {
  return {temperature ? temperature->real(row) : 1, topK ? topK->integer(row) : 0,
          topP ? topP->real(row) : 1, minP ? minP->real(row) : 0};
}

Parameters Parameters::pickRows(const std::vector<int64_t> &rows) const {
  const auto pick = [&](const std::optional<Array> &array) {
    return array ? std::optional(array->pickRows(rows)) : std::nullopt;
  };
  return {seed.pickRows(rows),
          position.pickRows(rows),
          pick(temperature),
          pick(topK),
          pick(topP),
          pick(minP),
          joint};
}

Parameters Parameters::withoutUnused() const {
  const auto unlessAll = [](const std::optional<Array> &array, double off) {
    for (int64_t row = 0; array && row < array->rows(); ++row)
      if (array->real(row) != off)
        return array;
    return std::optional<Array>();
  };
  return {seed,
          position,
          unlessAll(temperature, 1),
          unlessAll(topK, 0),
          unlessAll(topP, 1),
          unlessAll(minP, 0),
          joint};
}

Parameters parametersOf(Random &random, const std::vector<Setting> &settings, bool joint) {
  const auto column = [&](DType type, auto member) {
    return reference::tabulate(Array::vector(type, std::ssize(settings)),
                               [&](int64_t row, int64_t) { return settings[row].*member; });
  };
  const int64_t first = random.between(0, 1 << 30);
  const Array shape = Array::vector(I64, std::ssize(settings));
  return {reference::tabulate(shape, [&](int64_t row, int64_t) { return first + row; }),
          reference::tabulate(shape, [](int64_t row, int64_t) { return row % 3; }),
          column(F32, &Setting::temperature),
          column(I32, &Setting::topK),
          column(F32, &Setting::topP),
          column(F32, &Setting::minP),
          joint};
}

Sampling samplingOf(Random &random, Array logits, const std::vector<Setting> &settings,
                    bool joint) {
  return {std::move(logits), parametersOf(random, settings, joint)};
}

Speculation speculationOf(Random &random, Array logits, Array offsets,
                          const std::vector<Setting> &settings, bool joint) {
  const Array drafter = reference::tabulate(logits.like(F32), [&](int64_t row, int64_t col) {
    const double logit = logits.real(row, col);
    return (std::abs(logit) < 1e6 ? 2 * logit : 0) + random.normal();
  });
  const Array logProbs = reference::logSoftmax(drafter);
  Array probs = reference::tabulate(logProbs, [&](int64_t row, int64_t col) {
    return logProbs.real(row, col) < -60 ? 0 : std::exp(logProbs.real(row, col));
  });
  Array draft = idsInto(random, logits.cols(), Array::vector(I32, logits.rows()));
  const Array likely = reference::argmax(drafter);
  const Array best = reference::argmax(logits);
  for (int64_t token = 0; token < draft.rows(); ++token)
    if (random.chance(0.85))
      draft.setBits(token, 0, (random.chance(0.5) ? likely : best).integer(token));
  Array bonus = reference::tabulate(offsets.like(I32), [](int64_t row, int64_t) { return row; });
  return {std::move(draft),
          std::move(logits),
          std::move(bonus),
          std::move(offsets),
          parametersOf(random, settings, joint),
          std::move(probs)};
}

std::vector<int64_t> Drawn::column(int64_t col) const {
  std::vector<int64_t> entries;
  for (int64_t row = 0; row < tokens.rows(); ++row)
    if (tokens.integer(row, col) != -1)
      entries.push_back(tokens.integer(row, col));
  return entries;
}

Drawn sample(const Runner &on, const Sampling &in, std::optional<int64_t> logprobs,
             DType tokenType) {
  Operands operands = {{"", in.logits}, {",", in.parameters.seed}, {",", in.parameters.position}};
  addFilters(operands, in.parameters);
  addIfPresent(operands, "bitmask", in.bitmask);
  std::string clauses = in.parameters.joint ? "joint = true" : "";
  const Array tokens = Array::vector(tokenType, in.logits.rows());
  std::vector<Array> outputs = {tokens, tokens.like(Bool)};
  if (logprobs) {
    clauses += " logprobs = " + std::to_string(*logprobs);
    const Array ids = Array::matrix(tokenType, tokens.rows(), *logprobs + 1);
    outputs.insert(outputs.end(), {ids, ids.like(F32), tokens});
  }
  const std::vector<Array> got = on.runOp("sample", operands, clauses, outputs);
  return {got[0], got[1],
          logprobs ? std::optional(Logprobs{got[2], got[3], got[4]}) : std::nullopt};
}

Drawn rejectRandom(const Runner &on, const Speculation &in, int64_t maxDraft, DType tokenType) {
  Operands operands = {{"", in.draft},    {",", in.logits},          {",", in.bonus},
                       {",", in.offsets}, {",", in.parameters.seed}, {",", in.parameters.position}};
  addIfPresent(operands, "draft_probs", in.draftProbs);
  addFilters(operands, in.parameters);
  addIfPresent(operands, "bitmask", in.bitmask);
  addIfPresent(operands, "draft_logits", in.draftLogits);
  const std::string clauses =
      "max_draft = " + std::to_string(maxDraft) + (in.parameters.joint ? " joint = true" : "");
  const std::vector<Array> got =
      on.runOp("reject_random", operands, clauses,
               {Array::matrix(tokenType, in.offsets.rows(), maxDraft + 1), in.offsets.like(Bool)});
  return {got[0], got[1]};
}

Drawn checkSample(const Runner &on, const Sampling &in, std::optional<int64_t> logprobs,
                  DType tokenType) {
  SCOPED_TRACE("sample of " + in.logits.describe() + "; " + on.describe());
  Drawn got = sample(on, in, logprobs, tokenType);
  for (int64_t row = 0; row < in.logits.rows(); ++row) {
    const Setting setting = in.parameters.settingOf(row);
    const Distribution p =
        reference::distributionOf(in.logits, row, setting, in.parameters.joint, in.bitmask);
    const int64_t token = got.tokens.integer(row);
    EXPECT_EQ(got.valid.bits(row), p.valid() ? 1U : 0U) << "row " << row << "; " << setting;
    EXPECT_TRUE(p.valid() ? p.allows(token) : token == 0)
        << "row " << row << " drew " << token << "; " << setting;
  }
  if (logprobs) {
    const Logprobs expected =
        reference::gatherLogprobs(in.logits, got.tokens, *logprobs, true, tokenType);
    EXPECT_TRUE(sameBits(got.logprobs->ids, expected.ids));
    EXPECT_TRUE(near(got.logprobs->logprobs, expected.logprobs, kLogTolerance));
    EXPECT_TRUE(sameBits(got.logprobs->ranks, expected.ranks));
  }
  return got;
}

Drawn checkRejectRandom(const Runner &on, const Speculation &in, int64_t maxDraft,
                        DType tokenType) {
  SCOPED_TRACE("reject_random of " + in.logits.describe() + (in.draftProbs ? " with" : " without") +
               " draft_probs; " + on.describe());
  Drawn got = rejectRandom(on, in, maxDraft, tokenType);
  for (int64_t request = 0; request < in.offsets.rows(); ++request)
    checkRequest(in, got, request);
  return got;
}

} // namespace samp::test
