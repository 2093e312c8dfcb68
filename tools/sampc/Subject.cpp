#include "tools/sampc/Subject.h"

#include "tools/sampc/Files.h"
#include "tools/sampc/Flags.h"
#include "tools/sampc/Support.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/MathExtras.h"

namespace samp::cli {
namespace {

constexpr uint64_t kMaxProgramBytes = uint64_t{16} << 20;

Result<Subject> parse(std::string text, std::string sourceName, const Options &options) {
  Subject subject{std::move(text), {sourceName, options.function, options.fuse}};
  SAMP_ASSIGN(subject.module,
              compiler::Module::parse(subject.text,
                                      {std::move(sourceName), options.function, options.fuse}));
  subject.extents = subject.plan().extents;
  return subject;
}

void fillDynamicExtents(Subject &subject, const Options &options) {
  for (auto [index, extent] : llvm::enumerate(subject.extents))
    if (!extent)
      extent = subject.plan().isWidth(static_cast<int>(index)) ? options.cols : options.rows;
}

/// NAME=NUMBER, which gives an input the type that engines use for it.
Status setNumberInput(ops::Request &request, std::string_view name, Scalar number) {
  SAMP_TRY(request.setInput(name, ops::RowType{}));
  const ops::InputSpec &spec = *std::ranges::find(request.op->inputs, name, &ops::InputSpec::name);
  const auto *integer = std::get_if<int64_t>(&number);
  const ops::TypeSet types = spec.elements.types;
  if (!spec.shape.isVector() || (types != ops::kFloats && types != ops::kIds))
    return invalid(name, ": expected a type, got a number");
  if (types == ops::kFloats)
    return {};
  if (!integer)
    return invalid(name, ": expected an integer, got a floating-point number");
  return request.setInput(name, {std::in_range<int32_t>(*integer) ? DType::I32 : DType::I64});
}

/// NAME=i64, or NAME=4xi32 for four columns. A command that makes up data also takes NAME=NUMBER.
Status setTypedInput(ops::Request &request, llvm::StringRef word, bool takesNumbers) {
  auto [name, type] = word.split('=');
  if (const std::optional<Scalar> number = parseNumberFor(name, type); number && takesNumbers)
    return setNumberInput(request, name, *number);
  ops::RowType row;
  if (!type.consumeInteger(10, row.cols))
    row.rank = type.consume_front("x") ? 2 : 0;
  const std::optional<DType> dtype = parseDType(type);
  if (!dtype || row.rank == 0)
    return invalid("expected NAME=TYPE, as in offsets=i64 or ids=4xi32, got '", printable(word),
                   "'; only 'sampc run' takes files");
  row.dtype = *dtype;
  return request.setInput(name, row);
}

} // namespace

std::optional<int64_t> Subject::launchedRows(const compiler::Kernel &kernel) const {
  const std::optional<int64_t> units = extents[kernel.extent];
  int64_t rows = 0;
  if (!units)
    return std::nullopt;
  return llvm::MulOverflow(*units, kernel.rowsPerUnit, rows) ? INT64_MAX : rows;
}

std::vector<std::optional<int64_t>> Subject::outputRows() const {
  std::vector<std::optional<int64_t>> rows;
  for (const compiler::Buffer &buffer : plan().buffers)
    if (buffer.role == compiler::Role::Output)
      rows.push_back(extents[buffer.extent]);
  return rows;
}

ops::Request requestOf(const Options &options) {
  ops::Request request(*options.op);
  request.attributes = options.attributes;
  if (options.indexType)
    request.setIndexType(*options.indexType);
  return request;
}

Result<ops::Request> assumedRequestOf(const Options &options) {
  const ops::Op &op = *options.op;
  ops::Request request = requestOf(options);
  for (const std::string &word : options.operands)
    SAMP_TRY(setTypedInput(request, word, (options.command & (Bench | Tune)) != 0));
  if (options.cols && llvm::all_of(op.inputs, [](const ops::InputSpec &input) {
        return input.shape.columns.form == ops::Columns::Form::One;
      }))
    return invalid("--cols: ", op.name, " takes no logits");
  if (const Status status = request.assumeInputs(options.dtype.value_or(DType::F32), options.cols);
      !status.ok())
    return invalid(status.message(), "; give --cols");
  const bool hasRequests = llvm::any_of(op.inputs, [](const ops::InputSpec &input) {
    return input.shape.axis == ops::Axis::Requests;
  });
  request.rows[static_cast<size_t>(hasRequests ? ops::Axis::Requests : ops::Axis::Tokens)] =
      options.rows;
  return request;
}

Result<Subject> subjectOf(const ops::Request &request, const Options &options, ops::Rows rows) {
  for (const auto &[attribute, value] : llvm::zip(request.op->attributes, request.attributes))
    if (attribute.required && !value)
      return invalid(request.op->name, " needs ", flagOf(attribute));
  SAMP_ASSIGN(const ops::Signature signature, ops::signatureOf(request));
  SAMP_ASSIGN(std::string text, ops::programText(request, rows));
  SAMP_ASSIGN(Subject subject, parse(std::move(text), std::string(request.op->name), options));
  for (const auto &[operand, buffer] :
       llvm::zip(llvm::concat<const Operand>(signature.inputs, signature.outputs),
                 subject.plan().buffers)) {
    if (!subject.extents[buffer.extent])
      subject.extents[buffer.extent] = operand.rows;
    if (buffer.hasDynamicWidth())
      subject.extents[buffer.widthExtent] = operand.cols;
  }
  fillDynamicExtents(subject, options);
  return subject;
}

Result<Subject> subjectOfFile(const Options &options) {
  SAMP_ASSIGN(const auto file, readFile(options.file, kMaxProgramBytes));
  SAMP_ASSIGN(Subject subject, parse(file->getBuffer().str(),
                                     options.file == "-" ? "<stdin>" : options.file, options));
  if (options.cols && llvm::none_of(subject.plan().buffers, [](const compiler::Buffer &buffer) {
        return buffer.hasDynamicWidth();
      }))
    return invalid("--cols: only an OP takes it, or a program with a dynamic width; this one "
                   "states its own types");
  fillDynamicExtents(subject, options);
  if (options.rows && !llvm::is_contained(subject.extents, options.rows))
    return invalid("--rows: the program's row counts are static, and none is ", *options.rows);
  return subject;
}

Status checkNoTypesGiven(const Options &options) {
  if (!options.operands.empty())
    return invalid("unexpected '", printable(options.operands.front()),
                   "' after the program; only 'sampc run' takes operands for one");
  if (options.dtype)
    return invalid("--dtype: only an OP takes it; a program states its own types");
  return {};
}

const compiler::Variant &variantFor(const std::vector<compiler::Variant> &variants, int64_t rows) {
  return *std::ranges::lower_bound(variants, rows, {}, &compiler::Variant::maxRows);
}

} // namespace samp::cli
