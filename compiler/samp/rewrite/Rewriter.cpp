#include "compiler/samp/rewrite/Rewriter.h"

#include "compiler/kernel/Fallback.h"
#include "compiler/samp/Elementwise.h"

using namespace mlir;

namespace samp::compiler {

using ir::columnsOf;
using ir::elementType;
using ir::tensorType;

Value unwidened(Value tensor) {
  auto widening = tensor.getDefiningOp<arith::ExtFOp>();
  return widening ? widening.getIn() : tensor;
}

void noteRewrite(Operation *op, StringRef law) {
  auto module = op->getParentOfType<ModuleOp>();
  SmallVector<Attribute> notes;
  if (auto earlier = module->getAttrOfType<ArrayAttr>(kRewritesAttr))
    notes.assign(earlier.begin(), earlier.end());
  Builder b(op);
  auto line = op->getLoc()->findInstanceOf<FileLineColLoc>();
  const Attribute note =
      b.getStringAttr(line ? law + " (line " + Twine(line.getLine()) + ")" : law);
  if (!llvm::is_contained(notes, note))
    notes.push_back(note);
  module->setAttr(kRewritesAttr, b.getArrayAttr(notes));
}

void eraseDeadOps(func::FuncOp program) {
  for (Operation &op : llvm::make_early_inc_range(llvm::reverse(program.front())))
    if (isOpTriviallyDead(&op))
      op.erase();
}

bool mayRewrite(func::FuncOp program) {
  return !program.isExternal() &&
         llvm::none_of(llvm::seq(program.getNumResults()), [&](unsigned result) {
           return program.getResultAttr(result, ir::kOverwritesAttr) != nullptr;
         });
}

Rewriter::Rewriter(Operation *op, int phases)
    : TensorBuilder(op->getLoc(), op->getContext()), op_(op), late_(phases),
      floats_(vector(op->getOperand(0), getF32Type())) {
  setInsertionPointAfter(op);
}

bool Rewriter::isRowValue(Value tensor) {
  if (!isa<TensorType>(tensor.getType()))
    return false;
  tensor = unshaped(tensor);
  Operation *op = tensor.getDefiningOp();
  if (columnsOf(tensor) == 1 || isa_and_present<ir::SplatOp, arith::ConstantOp>(op))
    return true;
  if (!op || !isSupportedElementwise(op))
    return false;
  if (const auto known = areRowValues_.find(tensor); known != areRowValues_.end())
    return known->second;
  const bool all = llvm::all_of(op->getOperands(), [&](Value each) { return isRowValue(each); });
  return areRowValues_[tensor] = all;
}

Value Rewriter::rowValue(Value tensor) {
  tensor = unshaped(tensor);
  if (Value known = rowValues_.lookup(tensor))
    return known;
  const TensorType type = floats_.clone(elementType(tensor));
  Value value = tensor;
  if (const std::optional<double> literal = literalOf(tensor);
      literal && isa<FloatType>(type.getElementType()))
    value = filled(type, *literal);
  else if (tensorType(tensor).getRank() == 2)
    value = column(tensor, 0);
  return rowValues_[tensor] = decomposer().cast(value, type);
}

OpOperand *Rewriter::maskedOperand(Value x) {
  auto choice = x.getDefiningOp<arith::SelectOp>();
  if (!choice || isLate(choice.getCondition()))
    return nullptr;
  if (literalOf(choice.getFalseValue()) == 0)
    return &choice.getTrueValueMutable();
  return literalOf(choice.getTrueValue()) == 0 ? &choice.getFalseValueMutable() : nullptr;
}

Operation *Rewriter::redo(Operation *op, ValueRange operands) {
  Operation *copy = clone(*op);
  copy->setOperands(operands);
  if (isSupportedElementwise(op))
    copy->getResult(0).setType(tensorType(operands.back()).clone(elementType(op->getResult(0))));
  return copy;
}

Value Rewriter::madeEarly(Value formula, function_ref<Value(Operation *)> replacement) {
  DenseMap<Value, Value> done;
  const std::function<Value(Value)> visit = [&](Value value) -> Value {
    if (!isLate(value))
      return value;
    if (const auto known = done.find(value); known != done.end())
      return known->second;
    Operation *op = value.getDefiningOp();
    Value result = replacement(op);
    if (!result && isSupportedElementwise(op))
      if (const Values operands = llvm::map_to_vector(op->getOperands(), visit);
          !llvm::is_contained(operands, Value()))
        result = redo(op, operands)->getResult(0);
    return done[value] = result;
  };
  return visit(formula);
}

Value Rewriter::spread(Value value, Value like) {
  value = decomposer().cast(value, vector(like, elementType(value)));
  return tensorType(like).getRank() == 2 ? perRow(value, columnsOf(like)) : value;
}

Value Rewriter::column(Value x, int64_t index) {
  return gather(x, filled(vector(x, getI32Type()), static_cast<double>(index)));
}

Value Rewriter::largest(Value x) {
  return decomposer().cast(convert(make<ir::MaxOp>(vector(x), x), getF32Type()), floats_);
}

Decomposer Rewriter::decomposer() { return {getLoc(), getInsertionBlock(), getInsertionPoint()}; }

Value Rewriter::add(Value left, Value right) {
  if (!left || !right)
    return left ? left : right;
  return make<arith::AddFOp>(left, right);
}

Value Rewriter::subtract(Value left, Value right) {
  if (!right)
    return left;
  return left ? make<arith::SubFOp>(left, right) : make<arith::NegFOp>(right);
}

Value Rewriter::multiply(Value left, Value right) {
  if (!left || !right)
    return left ? left : right;
  return make<arith::MulFOp>(left, right);
}

Value Rewriter::both(Value left, Value right) {
  if (!left || !right)
    return left ? left : right;
  return make<arith::AndIOp>(left, right);
}

Value Rewriter::either(Value left, Value right) {
  if (!left || !right)
    return left ? left : right;
  return make<arith::OrIOp>(left, right);
}

Value Rewriter::isWithin(Value x, double factor, Value y) {
  Value distance = size(x);
  Value most = size(y);
  return make<arith::CmpFOp>(Predicate::OLE, distance, multiply(most, number(factor)));
}

void Rewriter::require(Value condition) {
  if (tensorType(condition).getRank() == 2) {
    Value met = sum(convert(condition, getI32Type()));
    condition = atLeast(met, columnsOf(condition));
  }
  condition = decomposer().cast(condition, floats_.clone(getI1Type()));
  isSound_ = both(isSound_, condition);
}

void Rewriter::guess(ValueRange results) {
  Value inDoubt = negation(isSound_);
  for (auto [written, guessed] : llvm::zip_equal(op_->getResults(), results)) {
    if (written.use_empty())
      continue;
    const TensorType type = tensorType(written);
    Value condition = spread(inDoubt, written);
    auto choice =
        arith::SelectOp::create(*this, condition, written, decomposer().cast(guessed, type));
    choice->setAttr(kFallbackAttr, getUnitAttr());
    written.replaceAllUsesExcept(choice, choice);
  }
}

} // namespace samp::compiler
