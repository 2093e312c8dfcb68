#include "compiler/ProgramBuilder.h"

#include "compiler/samp/Elementwise.h"
#include "dialect/Samp/SampOps.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/TypeUtilities.h"
#include "mlir/IR/Verifier.h"
#include "mlir/Interfaces/CastInterfaces.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;

namespace samp::compiler {

class ProgramBuilder::State {
public:
  explicit State(StringRef functionName) {
    context_
        .loadDialect<ir::SampDialect, arith::ArithDialect, func::FuncDialect, math::MathDialect>();
    context_.printOpOnDiagnostic(false);
    context_.getDiagEngine().registerHandler(
        [this](Diagnostic &diagnostic) { diagnostic_ = diagnostic.str(); });
    function_ = func::FuncOp::create(location_, functionName, b_.getFunctionType({}, {}));
    b_.setInsertionPointToStart(function_->addEntryBlock());
    return_ = func::ReturnOp::create(b_, location_);
    b_.setInsertionPoint(return_);
  }

  void setLocation(StringRef file, unsigned line) {
    location_ = FileLineColLoc::get(&context_, file, line, 1);
    // Errors about the whole program point at its first line.
    if (isa<UnknownLoc>(function_->getLoc()))
      function_.get()->setLoc(location_);
  }

  Result<Value> argument(StringRef name, Type type, std::optional<int64_t> maxCols) {
    if (Status status = checkTensor(name, type, /*mayHaveDynamicWidth=*/true); !status.ok())
      return status;
    if (name.empty())
      return invalid("expected a name for the argument");
    const unsigned index = function_->getNumArguments();
    (void)function_->insertArgument(index, mlirType(type), nameAttribute(name), location_);
    if (maxCols)
      function_->setArgAttr(index, ir::kMaxColumnsAttr,
                            Builder(&context_).getI64IntegerAttr(*maxCols));
    return add(function_->getArgument(index));
  }

  Result<Value> constant(ops::Scalar value, Type type) {
    if (Status status = checkTensor(
            "constant", {type.dtype, type.rank == 0 ? 1 : type.rank, type.rows, type.cols});
        !status.ok())
      return status;
    if (type.rank > 0 && !type.rows)
      return invalid("constant: expected static rows; use splat for dynamic ones");
    TypedAttr attribute = numberAttribute(value, type.dtype);
    if (!attribute)
      return invalid("constant: the number is not a value of {0}", nameOf(type.dtype));
    if (type.rank > 0)
      attribute = DenseElementsAttr::get(cast<ShapedType>(mlirType(type)), Attribute(attribute));
    return add(arith::ConstantOp::create(b_, location_, attribute));
  }

  Result<std::vector<Value>> apply(const Use &use) {
    const size_t index = ops::indexOf(ops::dialectOps(), use.op);
    if (index == ops::dialectOps().size())
      return invalid("there is no op '{0}'", use.op);
    ops::Request request(ops::dialectOps()[index]);
    if (Status status = checkWidths(use, *request.op); !status.ok())
      return status;
    if (Status status = describe(use, request); !status.ok())
      return invalid("{0}", status.message());
    const Result<ops::Checked> checked = ops::check(request);
    if (!checked.ok())
      return invalid("{0}: {1}", use.op, checked.status().message());

    OperationState state(location_, "samp." + std::string(use.op));
    addOperands(state, *request.op, use);
    addAttributes(state, checked->request);
    for (const auto &[spec, type] : llvm::zip(request.op->outputs, checked->outputs)) {
      std::optional<int64_t> rows = checked->request.rows[spec.shape.group()];
      if (!rows && use.like)
        rows = use.like->rows;
      const Type result{type.dtype, type.rank, rows, type.cols};
      if (Status status = checkTensor(spec.name, result, spec.shape.columns.mayBeDynamic);
          !status.ok())
        return status;
      state.addTypes(mlirType(result));
    }
    return insert(Operation::create(state));
  }

  Result<Value> elementwise(const Elementwise &use) {
    OperationState state(location_, use.op);
    if (use.operands.empty())
      return invalid("{0}: expected operands", use.op);
    for (const Value &operand : use.operands) {
      if (Status status = checkOurs(operand); !status.ok())
        return status;
      if (operand.type.cols == kDynamicCols)
        return checkTensor(use.op, operand.type);
      state.addOperands(values_[operand.index]);
    }
    const Type last = use.operands.back().type;
    // MLIR would take a static row count beside a dynamic one, and then print only one of them.
    for (const Value &operand : use.operands)
      if (operand.type != Type{operand.type.dtype, last.rank, last.rows, last.cols})
        return invalid("{0}: expected operands of one shape, got {1} and {2}", use.op,
                       mlirType(operand.type), mlirType(last));
    state.addTypes(mlirType(last));
    OwningOpRef<Operation *> op = Operation::create(state);
    if (!isSupportedElementwise(op.get()))
      return invalid("'{0}' is not among the elementwise ops that docs/ops.md lists", use.op);
    if (isa<CastOpInterface>(op.get()) != use.to.has_value())
      return invalid("{0}: expected {1} type to cast to", use.op, use.to ? "no" : "a");
    if (!setPredicate(op.get(), use.predicate))
      return invalid("{0}: '{1}' is not one of its predicates", use.op, use.predicate);
    const bool tests =
        isa<arith::CmpFOp, arith::CmpIOp, math::IsNaNOp, math::IsInfOp, math::IsFiniteOp>(op.get());
    op.get()->getResult(0).setType(mlirType(
        {tests ? DType::Bool : use.to.value_or(last.dtype), last.rank, last.rows, last.cols}));
    const Result<std::vector<Value>> results = insert(op.release());
    return results.ok() ? Result<Value>(results->front()) : results.status();
  }

  Status addResult(StringRef name, Value value, std::optional<int64_t> overwrites) {
    if (Status status = checkOurs(value); !status.ok())
      return status;
    if (Status status = checkTensor(name, value.type); !status.ok())
      return status;
    if (name.empty())
      return invalid("expected a name for the result");
    (void)function_->insertResult(function_->getNumResults(), mlirType(value.type),
                                  nameAttribute(name));
    if (overwrites)
      function_->setResultAttr(function_->getNumResults() - 1, ir::kOverwritesAttr,
                               b_.getI64IntegerAttr(*overwrites));
    return_.getOperandsMutable().append(values_[value.index]);
    return_->setLoc(location_);
    return {};
  }

  [[nodiscard]] std::string text(Locations locations) const {
    std::string text;
    llvm::raw_string_ostream out(text);
    function_.get().print(out, OpPrintingFlags().useLocalScope().assumeVerified().enableDebugInfo(
                                   locations == Locations::Keep));
    return text + "\n";
  }

private:
  template <class... Values>
  Status invalid(const char *format, const Values &...values) const {
    std::string place;
    if (const auto line = dyn_cast<FileLineColLoc>(location_))
      place = llvm::formatv("{0}:{1}: ", line.getFilename().getValue(), line.getLine());
    return {ErrorCode::InvalidArgument, place + llvm::formatv(format, values...).str()};
  }

  /// Before MLIR sees it, which asserts on some of these.
  [[nodiscard]] Status checkTensor(StringRef name, Type type,
                                   bool mayHaveDynamicWidth = false) const {
    if (type.rank != 1 && type.rank != 2)
      return invalid("{0}: expected rank 1 or 2, got rank {1}", name, type.rank);
    if (type.rows && (*type.rows < 0 || *type.rows > ops::kMaxRows))
      return invalid("{0}: expected 0 to {1} rows, got {2}", name, ops::kMaxRows, *type.rows);
    if (type.rank == 1 && type.cols != 1)
      return invalid("{0}: expected 1 column, got {1}", name, type.cols);
    if (type.cols == kDynamicCols)
      return mayHaveDynamicWidth ? Status()
                                 : invalid("{0}: expected a static number of columns; {1}", name,
                                           ir::kDynamicWidthRule);
    if (type.cols < 0 || type.cols > ops::kMaxColumns)
      return invalid("{0}: expected 0 to {1} columns, got {2}", name, ops::kMaxColumns, type.cols);
    return {};
  }

  [[nodiscard]] Status checkWidths(const Use &use, const ops::Op &op) const {
    for (const auto &[name, value] : use.operands)
      if (const size_t index = ops::indexOf(op.inputs, name);
          value.type.cols == kDynamicCols && index < op.inputs.size() &&
          !op.inputs[index].shape.columns.mayBeDynamic)
        return checkTensor(llvm::formatv("{0}: {1}", op.name, name).str(), value.type);
    return {};
  }

  [[nodiscard]] Status checkOurs(Value value) const {
    if (value.index < values_.size() && typeOf(values_[value.index]) == value.type)
      return {};
    return invalid("got a value of another program");
  }

  mlir::Type mlirType(Type type) {
    const mlir::Type element = ir::typeOf(type.dtype, &context_);
    const std::array shape{type.rows.value_or(ShapedType::kDynamic),
                           type.cols == kDynamicCols ? ShapedType::kDynamic : type.cols};
    return type.rank == 0 ? element
                          : RankedTensorType::get(ArrayRef(shape).take_front(type.rank), element);
  }

  static Type typeOf(mlir::Value value) {
    const DType dtype = ir::dtypeOf(getElementTypeOrSelf(value)).value_or(DType::F32);
    const auto tensor = dyn_cast<RankedTensorType>(value.getType());
    if (!tensor)
      return {dtype, 0};
    return {dtype, static_cast<int>(tensor.getRank()),
            tensor.isDynamicDim(0) ? std::nullopt : std::optional(tensor.getDimSize(0)),
            ir::columnsOrDynamic(value)};
  }

  DictionaryAttr nameAttribute(StringRef name) {
    return b_.getDictionaryAttr(b_.getNamedAttr(ir::kNameAttr, b_.getStringAttr(name)));
  }

  /// Null if an integer type cannot hold it.
  TypedAttr numberAttribute(ops::Scalar value, DType dtype) {
    const mlir::Type type = ir::typeOf(dtype, &context_);
    if (isa<FloatType>(type)) {
      const double real = std::visit([](auto each) { return static_cast<double>(each); }, value);
      // One NaN for all, so that equal programs have equal text.
      return b_.getFloatAttr(type, std::isnan(real) ? std::nan("") : real);
    }
    const std::optional<int64_t> whole = ops::asInteger(value, dtype);
    if (!whole)
      return {};
    return dtype == DType::Bool ? TypedAttr(b_.getBoolAttr(*whole != 0))
                                : b_.getIntegerAttr(type, *whole);
  }

  Status describe(const Use &use, ops::Request &request) const {
    const ops::Op &op = *request.op;
    for (const auto &[name, value] : use.operands) {
      if (!checkOurs(value).ok())
        return {ErrorCode::InvalidArgument, "got a value of another program"};
      const Type type = value.type;
      const size_t index = ops::indexOf(op.inputs, name);
      const bool isPerColumn = index < op.inputs.size() && !op.inputs[index].shape.axis;
      const int64_t cols =
          isPerColumn && type.rank == 1 ? type.rows.value_or(kDynamicCols) : type.cols;
      if (Status status = request.addInput(name, {type.dtype, type.rank, cols}, type.rows);
          !status.ok())
        return status;
    }
    for (const auto &[name, value] : use.attributes)
      if (Status status = request.setAttribute(name, value); !status.ok())
        return status;
    for (const auto &[name, type] : use.indexTypes)
      if (Status status = request.setIndexType(name, type); !status.ok())
        return status;
    if (use.like)
      request.freeResult = {use.like->dtype, use.like->rank, use.like->cols};
    return {};
  }

  void addOperands(OperationState &state, const ops::Op &op, const Use &use) {
    SmallVector<int32_t> segments;
    for (const ops::InputSpec &spec : op.inputs) {
      segments.resize(spec.operand + 1);
      for (const auto &[name, value] : use.operands) {
        if (name != spec.name)
          continue;
        state.addOperands(values_[value.index]);
        ++segments.back();
      }
    }
    if (state.name.hasTrait<OpTrait::AttrSizedOperandSegments>())
      state.addAttribute("operandSegmentSizes", b_.getDenseI32ArrayAttr(segments));
  }

  void addAttributes(OperationState &state, const ops::Request &request) {
    const ops::Op &op = *request.op;
    for (const auto &[spec, value] : llvm::zip(op.attributes, request.attributes)) {
      if (!value || spec.rowsOf || (spec.fallback && *value == ops::Scalar(*spec.fallback)))
        continue;
      DType type = spec.kind == ops::AttributeKind::Flag ? DType::Bool : DType::I64;
      if (!spec.like.empty())
        type = request.inputs.at(ops::indexOf(op.inputs, spec.like)).value_or(ops::RowType{}).dtype;
      state.addAttribute(spec.name, numberAttribute(*value, type));
    }
  }

  /// False if `op` has no such predicate, or needs one.
  static bool setPredicate(Operation *op, StringRef name) {
    const auto set = [](auto compare, auto predicate) {
      if (predicate)
        compare.setPredicate(*predicate);
      return predicate.has_value();
    };
    if (auto compare = dyn_cast<arith::CmpFOp>(op))
      return set(compare, arith::symbolizeCmpFPredicate(name));
    if (auto compare = dyn_cast<arith::CmpIOp>(op))
      return set(compare, arith::symbolizeCmpIPredicate(name));
    return name.empty();
  }

  Value add(mlir::Value value) {
    values_.push_back(value);
    return {values_.size() - 1, typeOf(value)};
  }

  Result<std::vector<Value>> insert(Operation *op) {
    b_.insert(op);
    if (failed(verify(op))) {
      op->erase();
      return invalid("{0}", diagnostic_);
    }
    std::vector<Value> results;
    for (const mlir::Value result : op->getResults())
      results.push_back(add(result));
    return results;
  }

  MLIRContext context_{MLIRContext::Threading::DISABLED};
  OpBuilder b_{&context_};
  Location location_ = b_.getUnknownLoc();
  OwningOpRef<func::FuncOp> function_;
  func::ReturnOp return_;
  std::vector<mlir::Value> values_;
  std::string diagnostic_;
};

ProgramBuilder::ProgramBuilder(std::string_view functionName)
    : state_(std::make_unique<State>(functionName)) {}

ProgramBuilder::~ProgramBuilder() = default;

void ProgramBuilder::setLocation(std::string_view file, unsigned line) {
  state_->setLocation(file, line);
}

Result<ProgramBuilder::Value> ProgramBuilder::argument(std::string_view name, Type type,
                                                       std::optional<int64_t> maxCols) {
  return state_->argument(name, type, maxCols);
}

Result<ProgramBuilder::Value> ProgramBuilder::constant(ops::Scalar value, Type type) {
  return state_->constant(value, type);
}

Result<std::vector<ProgramBuilder::Value>> ProgramBuilder::apply(const Use &use) {
  return state_->apply(use);
}

Result<ProgramBuilder::Value> ProgramBuilder::elementwise(const Elementwise &use) {
  return state_->elementwise(use);
}

Status ProgramBuilder::addResult(std::string_view name, Value value,
                                 std::optional<int64_t> overwrites) {
  return state_->addResult(name, value, overwrites);
}

std::string ProgramBuilder::text(Locations locations) const { return state_->text(locations); }

} // namespace samp::compiler
