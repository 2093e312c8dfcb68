#include "dialect/Samp/Request.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/MathExtras.h"

#include <charconv>
#include <cmath>
#include <map>

namespace samp::ops {
namespace {

using Form = Columns::Form;

template <class... Values>
Status invalid(const char *format, const Values &...values) {
  return {ErrorCode::InvalidArgument, llvm::formatv(format, values...)};
}

std::string textOf(Scalar value) {
  std::array<char, 32> digits{};
  const auto write = [&](auto number) {
    return std::to_chars(digits.begin(), digits.end(), number);
  };
  return {digits.data(), std::visit(write, value).ptr};
}

template <class Spec>
Status unknownName(const Op &op, std::span<const Spec> specs, std::string_view kind,
                   std::string_view name) {
  llvm::SmallVector<llvm::StringRef> names;
  for (const Spec &spec : specs)
    names.push_back(spec.name);
  return invalid("{0} has no {1} '{2}'; it takes {3}", op.name, kind, name,
                 names.empty() ? "none" : llvm::join(names, ", "));
}

int64_t evaluate(const Columns &columns, int64_t size, int64_t other) {
  switch (columns.form) {
  case Form::One:
    break;
  case Form::Size:
    return size;
  case Form::Plus:
    return size + columns.addend;
  case Form::Times:
    return size * other;
  case Form::Words:
    return llvm::divideCeilSigned(size, kMaskBits);
  }
  return 1;
}

/// The columns of a list, such as one of ids, where nothing gives them.
constexpr int64_t kAssumedList = 256;

/// From an attribute, or else from a matrix that has this size.
std::optional<int64_t> statedSize(const Request &request, std::string_view name) {
  for (const auto &[spec, value] : llvm::zip(request.op->attributes, request.attributes))
    if (spec.name == name && value)
      return asInteger(*value, DType::I64);
  for (const auto &[spec, type] : llvm::zip(request.op->inputs, request.inputs))
    if (type && type->rank == 2 && spec.shape.columns.form == Form::Size &&
        spec.shape.columns.size == name)
      return type->cols;
  return std::nullopt;
}

class Rules {
public:
  explicit Rules(const Request &request) : op_(*request.op), checked_{request, {}} {}

  /// Each step may rely on those before it.
  Result<Checked> apply() && {
    for (const auto step :
         {&Rules::checkPresence, &Rules::checkTypes, &Rules::completeAttributes, &Rules::checkRows,
          &Rules::bindSizes, &Rules::checkAttributes, &Rules::checkColumns, &Rules::inferOutputs})
      if (Status status = (this->*step)(); !status.ok())
        return status;
    return std::move(checked_);
  }

private:
  /// A named size, and the input or attribute that gave it.
  struct Size {
    int64_t value = 0;
    int rank = 2;
    std::string_view source;
    bool isAttribute = false;
  };

  Request &request() { return checked_.request; }
  auto inputs() { return llvm::zip(op_.inputs, request().inputs); }
  auto attributes() { return llvm::zip(op_.attributes, request().attributes); }

  std::optional<RowType> input(std::string_view name) {
    const size_t index = indexOf(op_.inputs, name);
    return index < op_.inputs.size() ? request().inputs[index] : std::nullopt;
  }

  DType typeLike(std::string_view name) { return input(name).value_or(RowType{}).dtype; }

  Status checkPresence() {
    for (const auto &[spec, type] : inputs()) {
      if (!type && spec.isRequired())
        return invalid("missing the operand {0}", spec.name);
      if (!spec.alternative.empty() && type.has_value() == input(spec.alternative).has_value())
        return invalid("expected either {0} or {1}, got {2}", spec.name, spec.alternative,
                       type ? "both" : "neither");
      if (type && input(spec.excludes))
        return invalid("expected either {0} or {1}, got both", spec.excludes, spec.name);
    }
    return {};
  }

  static Status checkShape(std::string_view name, const Shape &shape, RowType type) {
    if (type.rank < shape.minRank || type.rank > shape.maxRank)
      return invalid("{0}: expected rank {1}, got rank {2}", name,
                     shape.minRank == shape.maxRank ? std::to_string(shape.minRank) : "1 or 2",
                     type.rank);
    if (((type.rank == 1 && shape.axis) || shape.columns.form == Form::One) && type.cols != 1)
      return invalid("{0}: expected 1 column, got {1}", name, type.cols);
    if (type.cols == kDynamicCols && shape.columns.mayBeDynamic)
      return {};
    if (type.cols >= 0 && type.cols < shape.minColumns)
      return invalid("{0}: expected at least {1} column{2}, got {3}", name, shape.minColumns,
                     shape.minColumns == 1 ? "" : "s", type.cols);
    if (type.cols < 0 || type.cols > shape.maxColumns) {
      const std::string power = llvm::formatv(" (2^{0})", llvm::Log2_64(shape.maxColumns));
      return invalid("{0}: expected {1} to {2}{3} columns, got {4}", name, shape.minColumns,
                     shape.maxColumns, llvm::isPowerOf2_64(shape.maxColumns) ? power : "",
                     type.cols);
    }
    return {};
  }

  Status checkTypes() {
    for (const auto &[spec, type] : inputs()) {
      if (!type)
        continue;
      const std::string_view like = spec.elements.like;
      if (like.empty() && !spec.elements.types.contains(type->dtype))
        return invalid("{0}: expected {1}, got {2}", spec.name, describe(spec.elements),
                       nameOf(type->dtype));
      if (!like.empty() && type->dtype != typeLike(like))
        return invalid("{0}: expected {1}, the type of {2}, got {3}", spec.name,
                       nameOf(typeLike(like)), like, nameOf(type->dtype));
      if (Status status = checkShape(spec.name, spec.shape, *type); !status.ok())
        return status;
    }
    return {};
  }

  Status completeAttributes() {
    for (auto [spec, value] : attributes()) {
      if (!value && spec.fallback)
        value = *spec.fallback;
      if (!value && spec.required)
        return invalid("missing the attribute {0}", spec.name);
      if (!value || spec.kind == AttributeKind::Number)
        continue;
      const auto *whole = std::get_if<int64_t>(&*value);
      if (!whole)
        return invalid("{0}: expected an integer, got a floating-point number", spec.name);
      if (spec.kind == AttributeKind::Flag && *whole != 0 && *whole != 1)
        return invalid("{0}: expected true or false, got {1}", spec.name, *whole);
      if (spec.rowsOf && *whole < 0)
        return invalid("{0}: expected 0 or more, got {1}", spec.name, *whole);
      if (spec.rowsOf && *whole > kMaxRows)
        return invalid("{0}: expected at most {1}, got {2}", spec.name, kMaxRows, *whole);
      if (spec.rowsOf)
        request().rows[static_cast<size_t>(*spec.rowsOf)] = *whole;
    }
    return {};
  }

  Status checkRows() {
    for (const std::optional<int64_t> &rows : request().rows) {
      if (rows && *rows < 0)
        return invalid("expected 0 or more rows, got {0}", *rows);
      if (rows && *rows > kMaxRows)
        return invalid("expected at most {0} rows, got {1}", kMaxRows, *rows);
    }
    return {};
  }

  Status bindSizes() {
    for (const auto &[spec, value] : attributes())
      if (spec.kind == AttributeKind::Integer)
        sizes_.try_emplace(
            spec.name, Size{value ? std::get<int64_t>(*value) : 1, value ? 2 : 1, spec.name, true});
    for (const auto &[spec, type] : inputs())
      if (type && spec.shape.columns.form == Form::Size)
        sizes_.try_emplace(spec.shape.columns.size, Size{type->cols, type->rank, spec.name});
    return {};
  }

  Status checkInteger(const AttributeSpec &spec, int64_t value) {
    if (const auto whole = sizes_.find(spec.divides);
        whole != sizes_.end() && (value <= 0 || whole->second.value % value != 0))
      return invalid("{0}: expected a divisor of the number of columns, {1}, got {2}", spec.name,
                     whole->second.value, value);
    const auto size = sizes_.find(spec.atMost);
    if (size == sizes_.end() || size->second.value == kDynamicCols || input(spec.unless))
      return value < 0 || value > spec.limit
                 ? invalid("{0}: expected 0 to {1}, got {2}", spec.name, spec.limit, value)
                 : Status();
    int64_t most = size->second.value;
    std::string part;
    if (!spec.after.empty()) {
      most -= sizes_.at(spec.after).value;
      part = llvm::formatv(" from {0} on", spec.after);
    } else if (!spec.inEachOf.empty()) {
      most /= sizes_.at(spec.inEachOf).value;
      part = " of a group";
    }
    if (value < 0 || value > most)
      return invalid("{0}: expected 0 to the number of columns{1}, {2}, got {3}", spec.name, part,
                     most, value);
    if (value > spec.limit)
      return invalid("{0}: expected at most {1}, got {2}", spec.name, spec.limit, value);
    return {};
  }

  Status checkNumber(const AttributeSpec &spec, Scalar value) {
    for (const auto &[other, otherValue] : attributes())
      if (!otherValue && !spec.group.empty() && other.group == spec.group)
        return invalid("expected both {0} and {1}, got only {2}", std::min(&spec, &other)->name,
                       std::max(&spec, &other)->name, spec.name);
    const DType type = typeLike(spec.like);
    if (kFloats.contains(type) || asInteger(value, type))
      return {};
    return invalid("{0}: expected an {1} value, as {2} holds, got {3}", spec.name, nameOf(type),
                   spec.like, textOf(value));
  }

  Status checkAttributes() {
    for (const auto &[spec, value] : attributes()) {
      if (!value || spec.kind == AttributeKind::Flag)
        continue;
      if (Status status = spec.kind == AttributeKind::Number
                              ? checkNumber(spec, *value)
                              : checkInteger(spec, std::get<int64_t>(*value));
          !status.ok())
        return status;
    }
    return {};
  }

  /// `name` is the tensor that has these columns.
  Result<int64_t> columnsOf(std::string_view name, const Columns &columns) {
    for (const std::string_view size : {columns.size, columns.other})
      if (!size.empty() && !sizes_.contains(size))
        return invalid("missing the number of columns of {0}", name);
    const auto valueOf = [&](std::string_view size) {
      return size.empty() ? 1 : sizes_.at(size).value;
    };
    return evaluate(columns, valueOf(columns.size), valueOf(columns.other));
  }

  std::string reasonFor(const Columns &columns) {
    const Size &size = sizes_.at(columns.size);
    if (columns.form == Form::Size && !size.isAttribute)
      return llvm::formatv("as {0} has", size.source);
    if (columns.form == Form::Words && !size.isAttribute)
      return llvm::formatv("a bit for each column of {0}", size.source);
    return "which is " + describe(columns);
  }

  Status checkColumns() {
    for (const auto &[spec, type] : inputs()) {
      if (!type)
        continue;
      const Result<int64_t> cols = columnsOf(spec.name, spec.shape.columns);
      if (!cols.ok())
        return cols.status();
      if (type->cols != *cols)
        return invalid("{0}: expected {1} column{2}, {3}, got {4}", spec.name, *cols,
                       *cols == 1 ? "" : "s", reasonFor(spec.shape.columns), type->cols);
      if (const auto widest = sizes_.find(spec.shape.noWiderThan);
          widest != sizes_.end() && type->cols > widest->second.value)
        return invalid("{0}: expected at most {1} columns, as {2} has, got {3}", spec.name,
                       widest->second.value, widest->second.source, type->cols);
    }
    return {};
  }

  DType elementOf(const Elements &elements) {
    if (elements.like.empty())
      return elements.first();
    const DType type = typeLike(elements.like);
    return elements.widensFloats && kFloats.contains(type) ? DType::F32 : type;
  }

  Status inferOutputs() {
    for (const auto &[spec, indexType] : llvm::zip(op_.outputs, request().indexTypes)) {
      if (!spec.onlyWith.empty() &&
          !request().attributes.at(indexOf(op_.attributes, spec.onlyWith)))
        break;
      const DType dtype =
          spec.indexType ? indexType.value_or(*spec.indexType) : elementOf(spec.elements);
      if (spec.indexType && !kIds.contains(dtype))
        return invalid("{0}: expected i32 or i64, got {1}", spec.name, nameOf(dtype));
      const Shape &shape = spec.shape;
      if (const auto &free = request().freeResult; free && shape.columns.form == Form::Size)
        sizes_.try_emplace(shape.columns.size, Size{free->cols, free->rank, spec.name});
      const Result<int64_t> cols = columnsOf(spec.name, shape.columns);
      if (!cols.ok())
        return cols.status();
      const bool followsItsSize = shape.minRank != shape.maxRank && shape.columns.form != Form::One;
      const RowType type{dtype, followsItsSize ? sizes_.at(shape.columns.size).rank : shape.minRank,
                         *cols};
      if (Status status = checkShape(spec.name, shape, type); !status.ok())
        return status;
      if (const auto groups = sizes_.find(shape.multipleOf); groups != sizes_.end())
        if (const Size &size = groups->second; size.value == 0 || type.cols % size.value != 0)
          return invalid("{0}: expected columns that divide the {1} of {2}, got {3}", size.source,
                         type.cols, spec.name, size.value);
      checked_.outputs.push_back(type);
    }
    return {};
  }

  const Op &op_;
  Checked checked_;
  std::map<std::string_view, Size> sizes_;
};

} // namespace

Status Request::setInput(std::string_view name, RowType type, std::optional<int64_t> rowCount) {
  const size_t index = indexOf(op->inputs, name);
  if (index == op->inputs.size())
    return unknownName(*op, op->inputs, "operand", name);
  inputs[index] = type;
  // A disagreement is left for the launch or the verifier to report, which name both operands.
  if (const Shape &shape = op->inputs[index].shape; shape.axis && !rows[shape.group()])
    rows[shape.group()] = rowCount;
  return {};
}

Status Request::addInput(std::string_view name, RowType type, std::optional<int64_t> rowCount) {
  const size_t index = indexOf(op->inputs, name);
  if (const std::optional<RowType> before =
          index < op->inputs.size() ? inputs[index] : std::nullopt) {
    if (!op->inputs[index].joinsMany)
      return invalid("the operand {0} is given twice", name);
    if (type.dtype != before->dtype)
      return invalid("{0}: expected {1}, the type of the first, got {2}", name,
                     nameOf(before->dtype), nameOf(type.dtype));
    // The lowest rank, so that the rules refuse a vector in any place.
    type = {type.dtype, std::min(type.rank, before->rank), before->cols + type.cols};
  }
  return setInput(name, type, rowCount);
}

Status Request::setAttribute(std::string_view name, Scalar value) {
  const size_t index = indexOf(op->attributes, name);
  if (index == op->attributes.size())
    return unknownName(*op, op->attributes, "attribute", name);
  attributes[index] = value;
  return {};
}

Status Request::setIndexType(std::string_view name, DType type) {
  const size_t index = indexOf(op->outputs, name);
  if (index == op->outputs.size())
    return unknownName(*op, op->outputs, "result", name);
  if (!op->outputs[index].indexType)
    return invalid("{0}: its type cannot be chosen", name);
  indexTypes[index] = type;
  return {};
}

Status Request::assumeInputs(DType dtype, std::optional<int64_t> cols) {
  for (auto [spec, given] : llvm::zip(op->inputs, inputs)) {
    // Of two alternatives, a column count chooses the logits.
    const bool chosen = !spec.alternative.empty() &&
                        !inputs.at(indexOf(op->inputs, spec.alternative)) &&
                        spec.shape.isLogits() == cols.has_value();
    if (!given && !spec.isRequired() && !chosen)
      continue;
    const Columns &columns = spec.shape.columns;
    const bool holdsValues = !spec.elements.like.empty() || spec.elements.first() == DType::F32;
    const bool hasFreeRank = !spec.shape.isMatrix() && columns.form != Form::One;
    RowType type =
        given.value_or(RowType{holdsValues ? dtype : spec.elements.first(), hasFreeRank ? 2 : 1});
    // A table stands where other ops have their logits.
    const bool isTable = hasFreeRank && &spec == op->inputs.data() && cols && type.cols == 1;
    if (isTable || (spec.shape.isMatrix() && type.rank == 1)) {
      std::optional<int64_t> size = statedSize(*this, columns.size);
      if (!size)
        size = spec.shape.maxColumns < kMaxColumns ? std::min(kAssumedList, spec.shape.maxColumns)
                                                   : cols;
      if (!size)
        return invalid("{0}: missing the number of columns of {1}", op->name, spec.name);
      type = {type.dtype, 2, evaluate(columns, *size, 1)};
    }
    given = type;
  }
  return {};
}

Result<Checked> check(const Request &request) { return Rules(request).apply(); }

std::optional<int64_t> asInteger(Scalar value, DType type) {
  if (const auto *real = std::get_if<double>(&value)) {
    if (*real != std::trunc(*real) || *real < -0x1p63 || *real >= 0x1p63)
      return std::nullopt;
    value = static_cast<int64_t>(*real);
  }
  const int64_t whole = std::get<int64_t>(value);
  const bool fits = type == DType::Bool ? whole == 0 || whole == 1
                                        : type == DType::I64 || std::in_range<int32_t>(whole);
  return fits ? std::optional(whole) : std::nullopt;
}

} // namespace samp::ops
