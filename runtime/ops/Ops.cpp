// The functions of samp/ops.h. Each lists its tensors and attributes in the op table's order.
#include "runtime/launch/Errors.h"
#include "runtime/ops/Numbers.h"
#include "runtime/ops/OpTable.h"

namespace samp {
namespace {

Status run(const ops::Op *op, std::initializer_list<const TensorView *> inputs,
           std::initializer_list<TensorView> outputs, const ops::Attributes &attributes,
           const Launch &launch) {
  return ops::run(*op, inputs, outputs, attributes, launch);
}

const TensorView *orNull(const std::optional<TensorView> &view) { return view ? &*view : nullptr; }

Scalar flag(bool value) { return int64_t{value}; }

/// For an output whose columns give an attribute: a bad one should be blamed on the tensor.
Status checkGivesAttribute(const ops::Op *op, std::string_view name, const TensorView &view,
                           int64_t leastCols) {
  if (view.rank == 2 && view.cols >= leastCols) [[likely]]
    return {};
  return guarded([&] {
    if (view.rank != 2)
      return invalid(op->name, ": ", name, ": expected rank 2, got rank ", view.rank);
    return invalid(op->name, ": ", name, ": expected ", leastCols, " or more columns, got ",
                   view.cols);
  });
}

/// The inputs of a call in the table's order, where numbers become views with a stride of zero.
class Inputs {
public:
  /// A number stands for as many rows as `model` has, on its device.
  Inputs(const ops::Op *op, const TensorView &model, const Launch &launch)
      : op_(*op), model_(model), launch_(launch) {}

  template <class... Operands>
  Status set(const Operands &...operands) {
    return guarded([&] {
      Status status;
      const auto addNext = [&](const auto &operand) {
        if (status.ok())
          status = add(operand);
        ++count_;
      };
      (addNext(operands), ...);
      return status;
    });
  }

  Status run(std::initializer_list<TensorView> outputs, const ops::Attributes &attributes) const {
    return ops::run(op_, {given_.data(), count_}, outputs, attributes, launch_);
  }

private:
  template <class T>
  Status add(const std::optional<T> &operand) {
    return operand ? add(*operand) : Status();
  }

  Status add(const TensorView &view) {
    given_[count_] = &view;
    return {};
  }

  Status add(const PerRow &operand) {
    if (const auto *view = std::get_if<TensorView>(&operand.value))
      return add(*view);
    const Result<TensorView> view =
        ops::repeatNumber(op_, op_.inputs[count_], std::get<Scalar>(operand.value), model_);
    SAMP_TRY(view);
    return add(views_[count_] = *view);
  }

  const ops::Op &op_;
  const TensorView &model_;
  const Launch &launch_;
  size_t count_ = 0;
  std::array<const TensorView *, ops::kMaxInputs> given_{};
  std::array<TensorView, ops::kMaxInputs> views_;
};

const ops::Op *sampleOp() {
  static const ops::Op *const op = ops::findOp("sample");
  return op;
}

Status runSample(const SampleInputs &given, std::initializer_list<TensorView> outputs,
                 const ops::Attributes &attributes, const Launch &launch) {
  Inputs inputs(sampleOp(), given.logits, launch);
  SAMP_TRY(inputs.set(given.logits, given.seed, given.position, given.temperature, given.top_k,
                      given.top_p, given.min_p, given.bitmask));
  return inputs.run(outputs, attributes);
}

} // namespace

Status topk(const TensorView &x, const TensorView &values, const TensorView &indices,
            const TopkOptions &options, const Launch &launch) {
  static const ops::Op *const op = ops::findOp("topk");
  SAMP_TRY(checkGivesAttribute(op, "values", values, 0));
  return run(op, {&x, orNull(options.lengths)}, {values, indices},
             {values.cols, flag(options.largest), flag(options.sorted)}, launch);
}

Status argmax(const TensorView &x, const TensorView &indices, const Launch &launch) {
  static const ops::Op *const op = ops::findOp("argmax");
  return run(op, {&x}, {indices}, {}, launch);
}

Status count_ge(const TensorView &x, const TensorView &y, const TensorView &counts,
                const Launch &launch) {
  static const ops::Op *const op = ops::findOp("count_ge");
  return run(op, {&x, &y}, {counts}, {}, launch);
}

Status reject_greedy(const RejectGreedyInputs &inputs, const TensorView &tokens,
                     const Launch &launch) {
  static const ops::Op *const op = ops::findOp("reject_greedy");
  SAMP_TRY(checkGivesAttribute(op, "tokens", tokens, 1));
  return run(op,
             {&inputs.draft, orNull(inputs.target), orNull(inputs.logits), &inputs.bonus,
              &inputs.offsets, orNull(inputs.is_greedy)},
             {tokens}, {tokens.cols - 1}, launch);
}

Status reject_tree_greedy(const RejectTreeGreedyInputs &inputs, const TensorView &tokens,
                          const TensorView &nodes, const Launch &launch) {
  static const ops::Op *const op = ops::findOp("reject_tree_greedy");
  SAMP_TRY(checkGivesAttribute(op, "tokens", tokens, 1));
  return run(op, {&inputs.draft, &inputs.target, &inputs.first_child, &inputs.next_sibling},
             {tokens, nodes}, {tokens.cols - 1}, launch);
}

Status reject_random(const RejectRandomInputs &inputs, const TensorView &tokens,
                     const TensorView &valid, const SampleOptions &options, const Launch &launch) {
  static const ops::Op *const op = ops::findOp("reject_random");
  SAMP_TRY(checkGivesAttribute(op, "tokens", tokens, 1));
  Inputs all(op, inputs.offsets, launch);
  SAMP_TRY(all.set(inputs.draft, inputs.logits, inputs.bonus, inputs.offsets, inputs.seed,
                   inputs.position, inputs.draft_probs, inputs.temperature, inputs.top_k,
                   inputs.top_p, inputs.min_p));
  return all.run({tokens, valid}, {tokens.cols - 1, flag(options.joint)});
}

Status expand(const TensorView &x, const TensorView &offsets, const TensorView &y,
              const std::optional<Replacement> &replace, const Launch &launch) {
  static const ops::Op *const op = ops::findOp("expand");
  return run(op, {&x, &offsets}, {y},
             replace ? ops::Attributes{std::nullopt, replace->from, replace->to}
                     : ops::Attributes{},
             launch);
}

Status logsumexp(const TensorView &x, const TensorView &y, const Launch &launch) {
  static const ops::Op *const op = ops::findOp("logsumexp");
  return run(op, {&x}, {y}, {}, launch);
}

Status log_softmax(const TensorView &x, const TensorView &y, const Launch &launch) {
  static const ops::Op *const op = ops::findOp("log_softmax");
  return run(op, {&x}, {y}, {}, launch);
}

Status gather(const TensorView &x, const TensorView &ids, const TensorView &y,
              const Launch &launch) {
  static const ops::Op *const op = ops::findOp("gather");
  return run(op, {&x, &ids}, {y}, {}, launch);
}

Status gather_logprobs(const TensorView &logits, const TensorView &tokens, const TensorView &ids,
                       const TensorView &logprobs, const TensorView &ranks,
                       const GatherLogprobsOptions &options, const Launch &launch) {
  static const ops::Op *const op = ops::findOp("gather_logprobs");
  SAMP_TRY(checkGivesAttribute(op, "ids", ids, 1));
  return run(op, {&logits, &tokens}, {ids, logprobs, ranks},
             {ids.cols - 1, flag(options.normalize)}, launch);
}

Status sample(const SampleInputs &inputs, const TensorView &tokens, const TensorView &valid,
              const SampleOptions &options, const Launch &launch) {
  return runSample(inputs, {tokens, valid}, {flag(options.joint)}, launch);
}

Status sample(const SampleInputs &inputs, const TensorView &tokens, const TensorView &valid,
              const TensorView &ids, const TensorView &logprobs, const TensorView &ranks,
              const SampleOptions &options, const Launch &launch) {
  SAMP_TRY(checkGivesAttribute(sampleOp(), "ids", ids, 1));
  return runSample(inputs, {tokens, valid, ids, logprobs, ranks},
                   {flag(options.joint), ids.cols - 1}, launch);
}

} // namespace samp
