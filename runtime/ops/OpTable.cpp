// To add an op: write its specs and its `lower` function here, and list it in `kOps`.
#include "runtime/ops/OpTable.h"

#include "runtime/launch/Errors.h"
#include "runtime/ops/Lowering.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <limits>

namespace samp::ops {
namespace {

constexpr int64_t kMaxK = 4096;
constexpr int64_t kMaxDraft = 128;

constexpr RowType vectorOf(DType type) { return {type, 1, 1}; }
constexpr RowType matrixOf(DType type, int64_t cols) { return {type, 2, cols}; }

template <class Spec>
size_t indexOf(std::span<const Spec> specs, std::string_view name) {
  return std::ranges::find(specs, name, &Spec::name) - specs.begin();
}

const std::optional<RowType> &optionalInput(const Request &request, std::string_view name) {
  return request.inputs.at(indexOf(request.op->inputs, name));
}

RowType input(const Request &request, std::string_view name) {
  return optionalInput(request, name).value_or(RowType{});
}

const std::optional<Scalar> &attribute(const Request &request, std::string_view name) {
  return request.attributes.at(indexOf(request.op->attributes, name));
}

int64_t integer(const Request &request, std::string_view name) {
  return std::get<int64_t>(attribute(request, name).value_or(Scalar{}));
}

/// The syntax for a flag that is true unless stated.
std::string clauseIfFalse(const Request &request, std::string_view name) {
  return integer(request, name) != 0 ? "" : concat(" ", name, " = false");
}

/// The syntax for each of these optional inputs that is given.
std::string clausesOf(const Request &request, std::initializer_list<std::string_view> names) {
  std::string text;
  for (const std::string_view name : names)
    if (optionalInput(request, name))
      text += concat(" ", name, " = %", name);
  return text;
}

std::string jointClause(const Request &request) {
  return integer(request, "joint") != 0 ? " joint = true" : "";
}

/// Met by an input that is absent.
Status checkColumns(const Request &request, std::string_view name, int64_t cols,
                    std::string_view reason) {
  const auto &type = optionalInput(request, name);
  if (type && type->cols != cols)
    return invalid(name, ": expected ", cols, " columns, ", reason, ", got ", type->cols);
  return {};
}

Result<int64_t> maxDraftOf(const Request &request) {
  const int64_t maxDraft = integer(request, "max_draft");
  if (maxDraft < 0 || maxDraft > kMaxDraft)
    return invalid("max_draft: expected 0 to ", kMaxDraft, ", got ", maxDraft);
  return maxDraft;
}

Status checkK(int64_t k, int64_t cols, std::string_view name = "k") {
  if (k < 0 || k > cols)
    return invalid(name, ": expected 0 to the number of columns, ", cols, ", got ", k);
  if (k > kMaxK)
    return invalid(name, ": expected at most ", kMaxK, ", got ", k);
  return {};
}

/// MLIR has no decimal spelling for these, so they are written as bits.
std::string_view nonFiniteLiteral(double value, DType type) {
  const auto pick = [&](std::string_view f32, std::string_view f16, std::string_view bf16) {
    if (type == DType::F32)
      return f32;
    return type == DType::F16 ? f16 : bf16;
  };
  if (std::isnan(value))
    return pick("0x7FC00000", "0x7E00", "0x7FC0");
  return value > 0 ? pick("0x7F800000", "0x7C00", "0x7F80")
                   : pick("0xFF800000", "0xFC00", "0xFF80");
}

std::string decimalLiteral(double value) {
  std::array<char, 32> digits{};
  std::string text(digits.data(), std::to_chars(digits.begin(), digits.end(), value).ptr);
  if (text.find('.') == std::string::npos)
    text.insert(std::min(text.find('e'), text.size()), ".0");
  return text;
}

Result<std::string> typedLiteral(std::string_view name, Scalar value, DType type) {
  const double real = std::visit([](auto number) { return static_cast<double>(number); }, value);
  if (type != DType::I32 && type != DType::I64) {
    if (!std::isfinite(real))
      return concat(nonFiniteLiteral(real, type), " : ", type);
    return concat(decimalLiteral(real), " : ", type);
  }
  if (std::holds_alternative<double>(value)) {
    if (real != std::trunc(real) || real < -0x1p63 || real >= 0x1p63)
      return invalid(name, ": expected an ", type, " value, as x holds, got ",
                     std::isfinite(real) ? decimalLiteral(real) : "one that is not finite");
    value = static_cast<int64_t>(real);
  }
  const int64_t whole = std::get<int64_t>(value);
  if (type == DType::I32 && whole != static_cast<int32_t>(whole))
    return invalid(name, ": expected an i32 value, as x holds, got ", whole);
  return concat(whole, " : ", type);
}

constexpr std::array kOnlyX{InputSpec{"x", Elements::Float, Shape::Vocabulary}};
constexpr std::array kOnlyY{OutputSpec{"y"}};
constexpr AttributeSpec kMaxDraftAttribute{
    "max_draft", AttributeKind::Integer, true, {}, "The longest draft of a request"};
constexpr AttributeSpec kJointAttribute{"joint", AttributeKind::Flag, false, int64_t{0},
                                        "If true, top_p measures the mass before min_p and top_k"};

// topk, argmax and count_ge

constexpr std::array kTopkInputs{
    InputSpec{"x", Elements::Float, Shape::Vocabulary},
    InputSpec{"lengths", Elements::Id, Shape::Vector, Axis::Tokens, true}};
constexpr std::array kTopkOutputs{OutputSpec{"values"},
                                  OutputSpec{"indices", Axis::Tokens, DType::I64}};
constexpr std::array kTopkAttributes{
    AttributeSpec{"k", AttributeKind::Integer, true, {}, "How many entries to keep of each row"},
    AttributeSpec{"largest", AttributeKind::Flag, false, int64_t{1},
                  "If false, keep the smallest entries"},
    AttributeSpec{"sorted", AttributeKind::Flag, false, int64_t{1},
                  "If false, the entries may come in any repeatable order"}};

Result<Lowering> lowerTopk(const Request &request) {
  const RowType x = input(request, "x");
  const int64_t k = integer(request, "k");
  SAMP_TRY(checkK(k, x.cols));
  return Lowering{concat("%x", clausesOf(request, {"lengths"}), " k = ", k,
                         clauseIfFalse(request, "largest"), clauseIfFalse(request, "sorted")),
                  {matrixOf(x.dtype, k), matrixOf(DType::I64, k)}};
}

constexpr std::array kArgmaxOutputs{OutputSpec{"indices", Axis::Tokens, DType::I64}};

Result<Lowering> lowerArgmax(const Request &) { return Lowering{"%x", {vectorOf(DType::I64)}}; }

constexpr std::array kCountGeInputs{InputSpec{"x", Elements::Float, Shape::Vocabulary},
                                    InputSpec{"y", Elements::LikeFirst, Shape::Column}};
constexpr std::array kCountGeOutputs{OutputSpec{"counts", Axis::Tokens, DType::I64}};

Result<Lowering> lowerCountGe(const Request &) {
  return Lowering{"%x, %y", {vectorOf(DType::I64)}};
}

// Speculative decoding

constexpr std::array kRejectGreedyInputs{
    InputSpec{"draft", Elements::Id, Shape::Vector},
    InputSpec{"target", Elements::Id, Shape::Vector, Axis::Tokens, true, "logits"},
    InputSpec{"logits", Elements::Float, Shape::Vocabulary, Axis::Tokens, true, "target"},
    InputSpec{"bonus", Elements::Id, Shape::Column, Axis::Requests},
    InputSpec{"offsets", Elements::Id, Shape::Vector, Axis::Requests},
    InputSpec{"is_greedy", Elements::Bool, Shape::Vector, Axis::Requests, true}};
constexpr std::array kRejectGreedyOutputs{OutputSpec{"tokens", Axis::Requests, DType::I32}};
constexpr std::array kOnlyMaxDraft{kMaxDraftAttribute};

Result<Lowering> lowerRejectGreedy(const Request &request) {
  const bool fromLogits = optionalInput(request, "logits").has_value();
  if (fromLogits == optionalInput(request, "target").has_value())
    return invalid("expected either target or logits, got ", fromLogits ? "both" : "neither");
  const Result<int64_t> maxDraft = maxDraftOf(request);
  SAMP_TRY(maxDraft);
  return Lowering{concat("%draft, ", fromLogits ? "%logits" : "%target", ", %bonus, %offsets",
                         clausesOf(request, {"is_greedy"}), " max_draft = ", *maxDraft),
                  {matrixOf(DType::I32, *maxDraft + 1)}};
}

constexpr std::array kRejectTreeInputs{
    InputSpec{"draft", Elements::Id, Shape::Nodes, Axis::Requests},
    InputSpec{"target", Elements::Id, Shape::Nodes, Axis::Requests},
    InputSpec{"first_child", Elements::Id, Shape::Nodes, Axis::Requests},
    InputSpec{"next_sibling", Elements::Id, Shape::Nodes, Axis::Requests}};
constexpr std::array kRejectTreeOutputs{OutputSpec{"tokens", Axis::Requests, DType::I32},
                                        OutputSpec{"nodes", Axis::Requests, DType::I32}};

Result<Lowering> lowerRejectTree(const Request &request) {
  for (const InputSpec &spec : kRejectTreeInputs)
    SAMP_TRY(checkColumns(request, spec.name, input(request, "draft").cols, "as draft has"));
  const Result<int64_t> maxDraft = maxDraftOf(request);
  SAMP_TRY(maxDraft);
  const RowType path = matrixOf(DType::I32, *maxDraft + 1);
  return Lowering{concat("%draft, %target, %first_child, %next_sibling max_draft = ", *maxDraft),
                  {path, path}};
}

constexpr std::array kRejectRandomInputs{
    InputSpec{"draft", Elements::Id, Shape::Vector},
    InputSpec{"logits", Elements::Float, Shape::Vocabulary},
    InputSpec{"bonus", Elements::Id, Shape::Column, Axis::Requests},
    InputSpec{"offsets", Elements::Id, Shape::Vector, Axis::Requests},
    InputSpec{"seed", Elements::Id, Shape::Vector, Axis::Requests},
    InputSpec{"position", Elements::Id, Shape::Vector, Axis::Requests},
    InputSpec{"draft_probs", Elements::Float, Shape::Vocabulary, Axis::Tokens, true},
    InputSpec{"temperature", Elements::Float, Shape::Vector, Axis::Requests, true},
    InputSpec{"top_k", Elements::Id, Shape::Vector, Axis::Requests, true},
    InputSpec{"top_p", Elements::Float, Shape::Vector, Axis::Requests, true},
    InputSpec{"min_p", Elements::Float, Shape::Vector, Axis::Requests, true}};
constexpr std::array kRejectRandomOutputs{OutputSpec{"tokens", Axis::Requests, DType::I32},
                                          OutputSpec{"valid", Axis::Requests}};
constexpr std::array kRejectRandomAttributes{kMaxDraftAttribute, kJointAttribute};

Result<Lowering> lowerRejectRandom(const Request &request) {
  SAMP_TRY(checkColumns(request, "draft_probs", input(request, "logits").cols, "as logits has"));
  const Result<int64_t> maxDraft = maxDraftOf(request);
  SAMP_TRY(maxDraft);
  return Lowering{
      concat("%draft, %logits, %bonus, %offsets, %seed, %position",
             clausesOf(request, {"draft_probs", "temperature", "top_k", "top_p", "min_p"}),
             " max_draft = ", *maxDraft, jointClause(request)),
      {matrixOf(DType::I32, *maxDraft + 1), vectorOf(DType::Bool)}};
}

constexpr std::array kExpandInputs{
    InputSpec{"x", Elements::Number, Shape::Vector, Axis::Requests},
    InputSpec{"offsets", Elements::Id, Shape::Vector, Axis::Requests}};
constexpr std::array kExpandAttributes{
    AttributeSpec{"num_tokens", AttributeKind::Integer, false, {}, "The length of y", Axis::Tokens},
    AttributeSpec{"replace_from", AttributeKind::Number, false, {}, "A value to replace"},
    AttributeSpec{"replace_to", AttributeKind::Number, false, {}, "What replaces it"}};

Result<Lowering> lowerExpand(const Request &request) {
  const DType type = input(request, "x").dtype;
  const auto &from = attribute(request, "replace_from");
  const auto &to = attribute(request, "replace_to");
  Lowering lowering{"%x, %offsets", {vectorOf(type)}};
  if (!from && !to)
    return lowering;
  if (!from || !to)
    return invalid("expected both replace_from and replace_to, got only ",
                   from ? "replace_from" : "replace_to");
  const auto fromText = typedLiteral("replace_from", *from, type);
  const auto toText = typedLiteral("replace_to", *to, type);
  SAMP_TRY(fromText);
  SAMP_TRY(toText);
  lowering.syntax += concat(" {replace_from = ", *fromText, ", replace_to = ", *toText, "}");
  return lowering;
}

// Log-probabilities

Result<Lowering> lowerLogSumExp(const Request &) { return Lowering{"%x", {vectorOf(DType::F32)}}; }

Result<Lowering> lowerLogSoftmax(const Request &request) {
  return Lowering{"%x", {matrixOf(DType::F32, input(request, "x").cols)}};
}

constexpr std::array kGatherInputs{InputSpec{"x", Elements::Float, Shape::Vocabulary},
                                   InputSpec{"ids", Elements::Id, Shape::Rows}};

Result<Lowering> lowerGather(const Request &request) {
  RowType y = input(request, "ids");
  y.dtype = input(request, "x").dtype;
  return Lowering{"%x, %ids", {y}};
}

constexpr std::array kGatherLogprobsInputs{InputSpec{"logits", Elements::Float, Shape::Vocabulary},
                                           InputSpec{"tokens", Elements::Id, Shape::Vector}};
constexpr std::array kGatherLogprobsOutputs{OutputSpec{"ids", Axis::Tokens, DType::I64},
                                            OutputSpec{"logprobs"},
                                            OutputSpec{"ranks", Axis::Tokens, DType::I64}};
constexpr std::array kGatherLogprobsAttributes{
    AttributeSpec{
        "k", AttributeKind::Integer, true, {}, "How many top tokens follow the given one"},
    AttributeSpec{"normalize", AttributeKind::Flag, false, int64_t{1},
                  "If false, the input already holds log-probabilities"}};

Result<Lowering> lowerGatherLogprobs(const Request &request) {
  const int64_t k = integer(request, "k");
  SAMP_TRY(checkK(k, input(request, "logits").cols));
  return Lowering{concat("%logits, %tokens k = ", k, clauseIfFalse(request, "normalize")),
                  {matrixOf(DType::I64, k + 1), matrixOf(DType::F32, k + 1), vectorOf(DType::I64)}};
}

// Sampling

constexpr std::array kSampleInputs{
    InputSpec{"logits", Elements::Float, Shape::Vocabulary},
    InputSpec{"seed", Elements::Id, Shape::Vector},
    InputSpec{"position", Elements::Id, Shape::Vector},
    InputSpec{"temperature", Elements::Float, Shape::Vector, Axis::Tokens, true},
    InputSpec{"top_k", Elements::Id, Shape::Vector, Axis::Tokens, true},
    InputSpec{"top_p", Elements::Float, Shape::Vector, Axis::Tokens, true},
    InputSpec{"min_p", Elements::Float, Shape::Vector, Axis::Tokens, true},
    InputSpec{"bitmask", Elements::I32, Shape::Mask, Axis::Tokens, true}};
constexpr std::array kSampleOutputs{OutputSpec{"tokens", Axis::Tokens, DType::I64},
                                    OutputSpec{"valid"}, kGatherLogprobsOutputs[0],
                                    kGatherLogprobsOutputs[1], kGatherLogprobsOutputs[2]};
constexpr std::array kSampleAttributes{
    kJointAttribute, AttributeSpec{"logprobs",
                                   AttributeKind::Integer,
                                   false,
                                   {},
                                   "Adds ids, logprobs and ranks: gather_logprobs with this k"}};

Result<Lowering> lowerSample(const Request &request) {
  const int64_t cols = input(request, "logits").cols;
  SAMP_TRY(checkColumns(request, "bitmask", maskWords(cols), "a bit for each column of logits"));
  Lowering lowering{
      concat("%logits, %seed, %position",
             clausesOf(request, {"temperature", "top_k", "top_p", "min_p", "bitmask"}),
             jointClause(request)),
      {vectorOf(DType::I64), vectorOf(DType::Bool)}};
  if (!attribute(request, "logprobs"))
    return lowering;
  const int64_t k = integer(request, "logprobs");
  SAMP_TRY(checkK(k, cols, "logprobs"));
  lowering.syntax += concat(" logprobs = ", k);
  lowering.outputs.insert(
      lowering.outputs.end(),
      {matrixOf(DType::I64, k + 1), matrixOf(DType::F32, k + 1), vectorOf(DType::I64)});
  return lowering;
}

constexpr std::array kOps{
    Op{"topk", "The first k entries of each row", kTopkInputs, kTopkOutputs, kTopkAttributes,
       lowerTopk},
    Op{"argmax", "The index of each row's largest entry", kOnlyX, kArgmaxOutputs, {}, lowerArgmax},
    Op{"count_ge",
       "How many entries of each row are at least y",
       kCountGeInputs,
       kCountGeOutputs,
       {},
       lowerCountGe},
    Op{"reject_greedy", "Verifies drafts against the target's greedy choices", kRejectGreedyInputs,
       kRejectGreedyOutputs, kOnlyMaxDraft, lowerRejectGreedy},
    Op{"reject_tree_greedy", "Walks a tree of drafts along the target's greedy choices",
       kRejectTreeInputs, kRejectTreeOutputs, kOnlyMaxDraft, lowerRejectTree},
    Op{"reject_random", "Verifies drafts so that the tokens are distributed as sample's",
       kRejectRandomInputs, kRejectRandomOutputs, kRejectRandomAttributes, lowerRejectRandom},
    Op{"expand", "Repeats each request's value over its tokens", kExpandInputs, kOnlyY,
       kExpandAttributes, lowerExpand},
    Op{"logsumexp", "log(sum(exp(x))) of each row", kOnlyX, kOnlyY, {}, lowerLogSumExp},
    Op{"log_softmax", "x - logsumexp(x)", kOnlyX, kOnlyY, {}, lowerLogSoftmax},
    Op{"gather",
       "The entries of each row at the given ids",
       kGatherInputs,
       kOnlyY,
       {},
       lowerGather},
    Op{"gather_logprobs", "A token's log-probability and rank, beside the top k of its row",
       kGatherLogprobsInputs, kGatherLogprobsOutputs, kGatherLogprobsAttributes,
       lowerGatherLogprobs},
    Op{"sample", "Draws a token from each row, after its mask, temperature and filters",
       kSampleInputs, kSampleOutputs, kSampleAttributes, lowerSample}};

static_assert(std::ranges::all_of(kOps, [](const Op &op) {
  return op.inputs.size() <= kMaxInputs && op.outputs.size() <= kMaxOutputs &&
         op.attributes.size() <= kMaxAttributes;
}));

} // namespace

std::span<const Op> allOps() { return kOps; }

const Op *findOp(std::string_view name) {
  const size_t index = indexOf(allOps(), name);
  return index < kOps.size() ? &kOps[index] : nullptr;
}

} // namespace samp::ops
