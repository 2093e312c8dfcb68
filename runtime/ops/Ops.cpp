// The functions of samp/ops.h. Each lists its tensors and attributes in the op table's order.
#include "runtime/launch/Errors.h"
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

} // namespace

Status topk(const TensorView &x, const TensorView &values, const TensorView &indices,
            const TopkOptions &options, const Launch &launch) {
  static const ops::Op *const op = ops::findOp("topk");
  SAMP_TRY(checkGivesAttribute(op, "values", values, 0));
  return run(op, {&x}, {values, indices},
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

} // namespace samp
