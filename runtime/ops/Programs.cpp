// The signature and the program of one use of a built-in op.
#include "compiler/Plan.h"
#include "compiler/ProgramBuilder.h"
#include "runtime/launch/Errors.h"
#include "runtime/ops/OpTable.h"

namespace samp::ops {
namespace {

using compiler::ProgramBuilder;

Result<Checked> checkNamingOp(const Request &request) {
  Result<Checked> checked = check(request);
  if (!checked.ok())
    return invalid(request.op->name, ": ", checked.status().message());
  return checked;
}

Signature signatureOf(const Checked &checked) {
  const Request &request = checked.request;
  const auto operand = [&](const auto &spec, RowType type) {
    return Operand{std::string(spec.name), type.dtype, type.rank, request.rows[spec.shape.group()],
                   type.cols};
  };
  Signature signature;
  for (size_t i = 0; i < request.op->inputs.size(); ++i)
    if (const auto &type = request.inputs[i])
      signature.inputs.push_back(operand(request.op->inputs[i], *type));
  for (size_t i = 0; i < checked.outputs.size(); ++i)
    signature.outputs.push_back(operand(request.op->outputs[i], checked.outputs[i]));
  return signature;
}

} // namespace

Result<Signature> signatureOf(const Request &request) {
  const Result<Checked> checked = checkNamingOp(request);
  SAMP_TRY(checked);
  return signatureOf(*checked);
}

std::optional<int64_t> widthBound(const Request &request, size_t input) {
  const Op &op = *request.op;
  const std::string_view with = op.inputs[input].shape.columns.isRunTimeWith;
  const int64_t cols = request.inputs[input]->cols;
  if (with.empty() || !request.inputs[indexOf(op.inputs, with)] || cols < 1)
    return std::nullopt;
  for (const int64_t bound : {compiler::kMaxShortColumns, compiler::kMaxDynamicWidth, kMaxColumns})
    if (cols <= bound)
      return bound;
  return std::nullopt;
}

Result<std::string> programText(const Request &request, Rows rows) {
  const Result<Signature> signature = signatureOf(request);
  SAMP_TRY(signature);
  const Op &op = *request.op;
  const auto typeOf = [&](const Operand &operand) {
    return ProgramBuilder::Type{operand.dtype, operand.rank,
                                rows == Rows::StaticWhereKnown ? operand.rows : std::nullopt,
                                operand.cols};
  };
  ProgramBuilder builder(op.name);
  ProgramBuilder::Use use{.op = op.name, .like = typeOf(signature->outputs.front())};
  for (const Operand &input : signature->inputs) {
    ProgramBuilder::Type type = typeOf(input);
    const size_t index = indexOf(op.inputs, input.name);
    const std::optional<int64_t> bound =
        rows == Rows::AnyCall ? widthBound(request, index) : std::nullopt;
    if (bound || op.inputs[index].shape.columns.isRunTime)
      type.cols = kDynamicCols;
    const Result<ProgramBuilder::Value> argument = builder.argument(input.name, type, bound);
    SAMP_TRY(argument);
    use.operands.emplace_back(input.name, *argument);
  }
  for (size_t i = 0; i < op.attributes.size(); ++i)
    if (const auto &value = request.attributes[i]; value && !op.attributes[i].rowsOf)
      use.attributes.emplace_back(op.attributes[i].name, *value);
  for (size_t i = 0; i < signature->outputs.size(); ++i)
    if (op.outputs[i].indexType)
      use.indexTypes.emplace_back(op.outputs[i].name, signature->outputs[i].dtype);

  const Result<std::vector<ProgramBuilder::Value>> results = builder.apply(use);
  SAMP_TRY(results);
  for (size_t i = 0; i < results->size(); ++i)
    SAMP_TRY(builder.addResult(op.outputs[i].name, (*results)[i]));
  return builder.text();
}

} // namespace samp::ops
