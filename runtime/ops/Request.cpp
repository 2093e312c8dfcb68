// Checks a request against the op table, and writes its program.
#include "runtime/launch/Errors.h"
#include "runtime/ops/Lowering.h"

#include <algorithm>

namespace samp::ops {
namespace {

constexpr int64_t kMaxColumns = int64_t{1} << 24;

bool isFloat(DType type) { return type == DType::F32 || type == DType::F16 || type == DType::BF16; }
bool isId(DType type) { return type == DType::I32 || type == DType::I64; }

template <class Items, class Print>
std::string commaList(const Items &items, Print print) {
  std::string text;
  for (const auto &item : items)
    text += (text.empty() ? "" : ", ") + print(item);
  return text;
}

template <class Spec>
Result<size_t> lookUp(const Op &op, std::span<const Spec> specs, std::string_view kind,
                      std::string_view name) {
  const auto found = std::ranges::find(specs, name, &Spec::name);
  if (found != specs.end())
    return static_cast<size_t>(found - specs.begin());
  const std::string names = commaList(specs, [](const Spec &spec) { return concat(spec.name); });
  return invalid(op.name, " has no ", kind, " '", name, "'; it takes ",
                 names.empty() ? "none" : names);
}

Status checkElements(const InputSpec &spec, DType type, const Request &request) {
  const auto expect = [&](bool met, std::string_view expected) {
    return met ? Status() : invalid(spec.name, ": expected ", expected, ", got ", type);
  };
  switch (spec.elements) {
  case Elements::Float:
    return expect(isFloat(type), "f32, f16 or bf16");
  case Elements::Id:
    return expect(isId(type), "i32 or i64");
  case Elements::I32:
    return expect(type == DType::I32, "i32");
  case Elements::Number:
    return expect(isFloat(type) || isId(type), "f32, f16, bf16, i32 or i64");
  case Elements::Bool:
    return expect(type == DType::Bool, "bool");
  case Elements::LikeFirst:
    const DType first = request.inputs[0].value_or(RowType{}).dtype;
    return expect(type == first, concat(first, ", the type of ", request.op->inputs[0].name));
  }
  return {};
}

Status checkShape(const InputSpec &spec, RowType type) {
  const int lowest = isMatrix(spec.shape) ? 2 : 1;
  const int highest = spec.shape == Shape::Vector ? 1 : 2;
  if (type.rank < lowest || type.rank > highest)
    return invalid(spec.name, ": expected rank ", lowest == highest ? concat(lowest) : "1 or 2",
                   ", got rank ", type.rank);
  if ((type.rank == 1 || spec.shape == Shape::Column) && type.cols != 1)
    return invalid(spec.name, ": expected 1 column, got ", type.cols);
  if (type.cols < 0 || type.cols > kMaxColumns)
    return invalid(spec.name, ": expected 0 to ", kMaxColumns, " (2^24) columns, got ", type.cols);
  return {};
}

Status checkInputs(const Request &request) {
  for (size_t i = 0; i < request.op->inputs.size(); ++i) {
    const InputSpec &spec = request.op->inputs[i];
    if (const auto &type = request.inputs[i]) {
      SAMP_TRY(checkElements(spec, type->dtype, request));
      SAMP_TRY(checkShape(spec, *type));
    } else if (!spec.optional) {
      return invalid("missing the operand ", spec.name);
    }
  }
  return {};
}

Status completeAttributes(Request &request) {
  for (size_t i = 0; i < request.op->attributes.size(); ++i) {
    const AttributeSpec &spec = request.op->attributes[i];
    auto &value = request.attributes[i];
    if (!value)
      value = spec.fallback;
    if (!value && spec.required)
      return invalid("missing the attribute ", spec.name);
    if (!value || spec.kind == AttributeKind::Number)
      continue;
    const auto *whole = std::get_if<int64_t>(&*value);
    if (!whole)
      return invalid(spec.name, ": expected an integer, got a floating-point number");
    if (spec.kind == AttributeKind::Flag && *whole != 0 && *whole != 1)
      return invalid(spec.name, ": expected true or false, got ", *whole);
    if (spec.rowsOf && *whole < 0)
      return invalid(spec.name, ": expected 0 or more, got ", *whole);
    if (spec.rowsOf)
      request.rows[static_cast<size_t>(*spec.rowsOf)] = *whole;
  }
  return {};
}

struct Checked {
  Signature signature;
  std::string syntax;
};

Result<Checked> check(Request request) {
  const Op &op = *request.op;
  SAMP_TRY(checkInputs(request));
  SAMP_TRY(completeAttributes(request));
  for (const auto &rows : request.rows)
    if (rows && *rows < 0)
      return invalid("expected 0 or more rows, got ", *rows);
  const Result<Lowering> lowering = op.lower(request);
  SAMP_TRY(lowering);

  const auto operand = [&](const auto &spec, RowType type) {
    return Operand{std::string(spec.name), type.dtype, type.rank,
                   request.rows[static_cast<size_t>(spec.axis)], type.cols};
  };
  Checked checked{{}, lowering->syntax};
  for (size_t i = 0; i < op.inputs.size(); ++i)
    if (const auto &type = request.inputs[i])
      checked.signature.inputs.push_back(operand(op.inputs[i], *type));
  for (size_t i = 0; i < lowering->outputs.size(); ++i) {
    const OutputSpec &spec = op.outputs[i];
    RowType type = lowering->outputs[i];
    if (spec.indexType) {
      type.dtype = request.indexTypes[i].value_or(*spec.indexType);
      if (!isId(type.dtype))
        return invalid(spec.name, ": expected i32 or i64, got ", type.dtype);
    }
    checked.signature.outputs.push_back(operand(spec, type));
  }
  return checked;
}

Result<Checked> checkNamingOp(const Request &request) {
  Result<Checked> checked = check(request);
  if (!checked.ok())
    return invalid(request.op->name, ": ", checked.status().message());
  return checked;
}

std::string print(std::string_view name, const Checked &checked, Rows rows) {
  const auto type = [&](const Operand &operand) {
    const bool isStatic = rows == Rows::StaticWhereKnown && operand.rows;
    return concat("tensor<", isStatic ? concat(*operand.rows) : "?", "x",
                  operand.rank == 2 ? concat(operand.cols, "x") : "", mlirName(operand.dtype), ">");
  };
  const auto value = [](const Operand &operand) { return "%" + operand.name; };
  const auto namedType = [&](const Operand &operand) {
    return concat(type(operand), " {samp.name = \"", operand.name, "\"}");
  };
  const auto argument = [&](const Operand &operand) {
    return concat(value(operand), ": ", namedType(operand));
  };
  const auto &[inputs, outputs] = checked.signature;
  const std::string results = commaList(outputs, value);
  const std::string resultTypes = commaList(outputs, type);
  return concat("func.func @", name, "(", commaList(inputs, argument), ")\n    -> (",
                commaList(outputs, namedType), ") {\n  ", results, " = samp.", name, " ",
                checked.syntax, "\n      : (", commaList(inputs, type), ") -> (", resultTypes,
                ")\n  return ", results, " : ", resultTypes, "\n}\n");
}

} // namespace

Status Request::setInput(std::string_view name, RowType type, std::optional<int64_t> rowCount) {
  const Result<size_t> index = lookUp(*op, op->inputs, "operand", name);
  SAMP_TRY(index);
  inputs[*index] = type;
  auto &known = rows[static_cast<size_t>(op->inputs[*index].axis)];
  // A disagreement is left for the launch to report, which names both operands.
  if (!known)
    known = rowCount;
  return {};
}

Status Request::setInput(std::string_view name, const TensorView &view) {
  return setInput(name, {view.dtype, view.rank, view.cols}, view.rows);
}

Status Request::setAttribute(std::string_view name, Scalar value) {
  const Result<size_t> index = lookUp(*op, op->attributes, "attribute", name);
  SAMP_TRY(index);
  attributes[*index] = value;
  return {};
}

Status Request::assumeInputs(DType dtype, std::optional<int64_t> cols) {
  for (size_t i = 0; i < op->inputs.size(); ++i) {
    const InputSpec &spec = op->inputs[i];
    const auto other = std::ranges::find(op->inputs, spec.alternative, &InputSpec::name);
    // Of two alternatives, a column count chooses the vocabulary.
    const bool chosen = other != op->inputs.end() && !inputs[other - op->inputs.begin()] &&
                        (spec.shape == Shape::Vocabulary) == cols.has_value();
    if (!inputs[i] && spec.optional && !chosen)
      continue;
    RowType type{dtype, spec.shape == Shape::Rows ? 2 : 1};
    if (spec.elements == Elements::Id)
      type.dtype = DType::I32;
    if (spec.elements == Elements::Bool)
      type.dtype = DType::Bool;
    type = inputs[i].value_or(type);
    if (isMatrix(spec.shape) && type.rank == 1) {
      if (!cols)
        return invalid(op->name, ": missing the number of columns of ", spec.name);
      type = {type.dtype, 2, spec.shape == Shape::Mask ? maskWords(*cols) : *cols};
    }
    inputs[i] = type;
  }
  return {};
}

Result<Signature> signatureOf(const Request &request) {
  const Result<Checked> checked = checkNamingOp(request);
  SAMP_TRY(checked);
  return checked->signature;
}

Result<std::string> programText(const Request &request, Rows rows) {
  const Result<Checked> checked = checkNamingOp(request);
  SAMP_TRY(checked);
  return print(request.op->name, *checked, rows);
}

} // namespace samp::ops
