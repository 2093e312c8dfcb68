#include "compiler/emit/Emitter.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;

namespace samp::compiler {
namespace {

using FloatTest = arith::CmpFPredicate;
using IntegerTest = arith::CmpIPredicate;

template <class IntegerOp, class FloatOp = IntegerOp>
Val binary(Val left, const Operand &operand) {
  Emitter &e = left.emitter();
  const Val right = operand.as(e, left.type());
  return left.isFloat() ? e.make<FloatOp>(left, right) : e.make<IntegerOp>(left, right);
}

Val compare(Val left, const Operand &operand, IntegerTest integerTest, FloatTest floatTest) {
  Emitter &e = left.emitter();
  const Val right = operand.as(e, left.type());
  return left.isFloat() ? e.make<arith::CmpFOp>(floatTest, left, right)
                        : e.make<arith::CmpIOp>(integerTest, left, right);
}

Type withElement(Type type, Type element) {
  auto vector = dyn_cast<VectorType>(type);
  return vector ? vector.clone(element) : element;
}

template <class Extend, class Truncate, class IndexCast>
Val convert(Val value, Type element) {
  Emitter &e = value.emitter();
  Type from = value.elementType();
  Type type = withElement(value.type(), element);
  if (from == element)
    return value;
  if (from.isIndex() || element.isIndex())
    return e.make<IndexCast>(type, value);
  if (from.getIntOrFloatBitWidth() < element.getIntOrFloatBitWidth())
    return e.make<Extend>(type, value);
  return e.make<Truncate>(type, value);
}

} // namespace

Val Operand::as(Emitter &e, Type type) const {
  if (value_.exists())
    return value_;
  Type element = getElementTypeOrSelf(type);
  TypedAttr number;
  if (isa<FloatType>(element))
    number = e.getFloatAttr(element, real_.value_or(static_cast<double>(integer_)));
  else if (element.isIndex())
    number = e.getIndexAttr(integer_);
  else
    number =
        e.getIntegerAttr(element, APInt(64, integer_).zextOrTrunc(element.getIntOrFloatBitWidth()));
  if (auto vector = dyn_cast<VectorType>(type))
    number = DenseElementsAttr::get(vector, static_cast<Attribute>(number));
  return e(arith::ConstantOp::create(e, number).getResult());
}

Type Val::elementType() const { return getElementTypeOrSelf(type()); }
int Val::width() const { return static_cast<int>(cast<VectorType>(type()).getNumElements()); }

Val Val::operator+(const Operand &other) const {
  return binary<arith::AddIOp, arith::AddFOp>(*this, other);
}
Val Val::operator-(const Operand &other) const {
  return binary<arith::SubIOp, arith::SubFOp>(*this, other);
}
Val Val::operator*(const Operand &other) const {
  return binary<arith::MulIOp, arith::MulFOp>(*this, other);
}
Val Val::operator/(const Operand &other) const {
  return binary<arith::DivUIOp, arith::DivFOp>(*this, other);
}
Val Val::operator%(const Operand &other) const { return binary<arith::RemUIOp>(*this, other); }
Val Val::operator&(const Operand &other) const { return binary<arith::AndIOp>(*this, other); }
Val Val::operator|(const Operand &other) const { return binary<arith::OrIOp>(*this, other); }
Val Val::operator^(const Operand &other) const { return binary<arith::XOrIOp>(*this, other); }
Val Val::operator<<(const Operand &other) const { return binary<arith::ShLIOp>(*this, other); }
Val Val::operator>>(const Operand &other) const { return binary<arith::ShRUIOp>(*this, other); }
Val Val::operator~() const { return *this ^ -1; }

Val Val::operator<(const Operand &other) const {
  return compare(*this, other, IntegerTest::ult, FloatTest::OLT);
}
Val Val::operator<=(const Operand &other) const {
  return compare(*this, other, IntegerTest::ule, FloatTest::OLE);
}
Val Val::operator>(const Operand &other) const {
  return compare(*this, other, IntegerTest::ugt, FloatTest::OGT);
}
Val Val::operator>=(const Operand &other) const {
  return compare(*this, other, IntegerTest::uge, FloatTest::OGE);
}
Val Val::equals(const Operand &other) const {
  return compare(*this, other, IntegerTest::eq, FloatTest::OEQ);
}
Val Val::differs(const Operand &other) const {
  return compare(*this, other, IntegerTest::ne, FloatTest::UNE);
}
Val Val::isNegative() const { return compare(*this, 0, IntegerTest::slt, FloatTest::OLT); }

Val Val::to(Type element) const {
  if (isFloat())
    return convert<arith::ExtFOp, arith::TruncFOp, arith::IndexCastUIOp>(*this, element);
  return convert<arith::ExtUIOp, arith::TruncIOp, arith::IndexCastUIOp>(*this, element);
}
Val Val::signedTo(Type element) const {
  return convert<arith::ExtSIOp, arith::TruncIOp, arith::IndexCastOp>(*this, element);
}
Val Val::toIndex() const { return to(emitter_->getIndexType()); }

Val Val::bitcast(Type element) const {
  if (!isa<VectorType>(type()))
    return emitter_->make<arith::BitcastOp>(element, *this);
  const int64_t bits = int64_t{width()} * elementType().getIntOrFloatBitWidth();
  return emitter_->make<vector::BitCastOp>(
      VectorType::get(bits / element.getIntOrFloatBitWidth(), element), *this);
}

Val Val::lane(int index) const { return emitter_->make<vector::ExtractOp>(*this, int64_t{index}); }

Vals Val::lanes() const {
  return llvm::map_to_vector(llvm::seq(width()), [&](int index) { return lane(index); });
}

Val Val::splat(int width) const {
  return emitter_->make<vector::BroadcastOp>(VectorType::get(width, type()), *this);
}

Val min(Val left, const Operand &right) {
  return binary<arith::MinUIOp, arith::MinimumFOp>(left, right);
}
Val max(Val left, const Operand &right) {
  return binary<arith::MaxUIOp, arith::MaximumFOp>(left, right);
}

Val combine(simt::Combiner combiner, Val left, Val right) {
  if (combiner == simt::Combiner::Add)
    return left + right;
  if (combiner == simt::Combiner::Or)
    return left | right;
  return combiner == simt::Combiner::Min ? min(left, right) : max(left, right);
}

Val clamp(Val value, double low, double high) {
  return binary<arith::MinNumFOp>(binary<arith::MaxNumFOp>(value, low), high);
}

Val fma(Val left, const Operand &right, const Operand &addend) {
  Emitter &e = left.emitter();
  const Val factor = right.as(e, left.type());
  return e.make<math::FmaOp>(left, factor, addend.as(e, left.type()));
}

// Never folded: a constant must get the bits that the device would give it.
Val abs(Val value) { return {value.emitter(), math::AbsFOp::create(value.emitter(), value)}; }
Val exp2(Val value) { return {value.emitter(), math::Exp2Op::create(value.emitter(), value)}; }
Val log2(Val value) { return {value.emitter(), math::Log2Op::create(value.emitter(), value)}; }

Val select(Val condition, Val whenTrue, const Operand &whenFalse) {
  if (!condition.exists())
    return whenTrue;
  Emitter &e = whenTrue.emitter();
  return e.make<arith::SelectOp>(condition, whenTrue, whenFalse.as(e, whenTrue.type()));
}

Val bitWidth(Val value) {
  Emitter &e = value.emitter();
  const Val zeros = e.make<math::CountLeadingZerosOp>(value);
  return e.constant(value.type(), value.type().getIntOrFloatBitWidth()) - zeros;
}

Val combineAll(simt::Combiner combiner, const Vals &values) {
  Val all = values.front();
  for (const Val value : llvm::drop_begin(values))
    all = combine(combiner, all, value);
  return all;
}

Val countBits(Val value) { return value.emitter().make<math::CtPopOp>(value); }

int sizeOf(Val array) { return static_cast<int>(cast<MemRefType>(array.type()).getDimSize(1)); }

Val both(Val left, Val right) {
  if (left.exists() && right.exists())
    return left & right;
  return left.exists() ? left : right;
}

Vals Emitter::operator()(ValueRange values) {
  return llvm::map_to_vector(values, [&](Value value) { return Val(*this, value); });
}

Val Emitter::identity(simt::Combiner combiner, Type type) {
  if (combiner == simt::Combiner::Max && isa<FloatType>(getElementTypeOrSelf(type)))
    return constant(type, -std::numeric_limits<double>::infinity());
  return constant(type, combiner == simt::Combiner::Min ? -1 : 0);
}

Val Emitter::vector(ArrayRef<Val> lanes) {
  auto type = VectorType::get(static_cast<int64_t>(lanes.size()), lanes.front().type());
  return make<vector::FromElementsOp>(type, ValueRange(raw(lanes)));
}

Val Emitter::ascending(Val first, int width) {
  const Val steps = make<arith::ConstantOp>(getI32VectorAttr(llvm::to_vector(llvm::seq(width))));
  return first.splat(width) + steps;
}

Val Emitter::load(Val array, const Operand &position) {
  const Val column = position.as(*this, getI32Type()).toIndex();
  return make<memref::LoadOp>(array, ValueRange(raw({index(0), column})));
}

void Emitter::store(Val value, Val array, const Operand &position) {
  const Val column = position.as(*this, getI32Type()).toIndex();
  memref::StoreOp::create(*this, value, array, raw({index(0), column}));
}

Val Emitter::shuffle(Val value, const Operand &lane) {
  return make<simt::ShuffleOp>(value, lane.as(*this, getI32Type()), /*butterfly=*/false);
}

Val Emitter::shuffleXor(Val value, int distance) {
  return make<simt::ShuffleOp>(value, i32(distance), /*butterfly=*/true);
}

Val Emitter::reduce(simt::Combiner combiner, Val value, int lanes) {
  return lanes == 1 ? value : make<simt::ReduceOp>(combiner, value, lanes);
}

Val Emitter::runningSum(Val value, Val lane) {
  for (int distance = 1; distance < simt::kWarpSize; distance *= 2) {
    const Val earlier = shuffle(value, (lane - distance) % simt::kWarpSize);
    value = select(lane >= distance, value + earlier, value);
  }
  return value;
}

Val Emitter::atomic(simt::Update update, Val value, Val array, const Operand &position) {
  return make<simt::AtomicOp>(getI32Type(), update, value, array, position.as(*this, getI32Type()));
}

void Emitter::ifThen(Val condition, function_ref<void()> body) {
  if (!condition.exists()) {
    body();
    return;
  }
  auto branch = scf::IfOp::create(*this, condition, /*withElseRegion=*/false);
  const InsertionGuard guard(*this);
  setInsertionPointToStart(branch.thenBlock());
  body();
}

Vals Emitter::ifElse(Val condition, Branch whenTrue, Branch whenFalse) {
  if (!condition.exists())
    return whenTrue();
  auto branch = scf::IfOp::create(
      *this, condition,
      [&](OpBuilder &, Location) { scf::YieldOp::create(*this, raw(whenTrue())); },
      [&](OpBuilder &, Location) { scf::YieldOp::create(*this, raw(whenFalse())); });
  return (*this)(branch.getResults());
}

Vals Emitter::forRange(Val begin, const Operand &end, const Operand &step, const Vals &state,
                       Step body) {
  const Val limit = end.as(*this, begin.type());
  const Val stride = step.as(*this, begin.type());
  const auto first = getConstantIntValue(begin.get()), last = getConstantIntValue(limit.get()),
             distance = getConstantIntValue(stride.get());
  if (first && last && distance && *first + *distance >= *last)
    return *first < *last ? body(begin, state) : state;
  auto loop = scf::ForOp::create(*this, begin, limit, stride, raw(state),
                                 [&](OpBuilder &, Location, Value counter, ValueRange carried) {
                                   const Vals next = body((*this)(counter), (*this)(carried));
                                   scf::YieldOp::create(*this, raw(next));
                                 });
  return (*this)(loop.getResults());
}

void Emitter::forEach(Val begin, const Operand &end, const Operand &step,
                      function_ref<void(Val)> body) {
  forRange(begin, end, step, {}, [&](Val counter, const Vals &) {
    body(counter);
    return Vals();
  });
}

Vals Emitter::whileLoop(const Vals &state, function_ref<Val(const Vals &)> condition,
                        function_ref<Vals(const Vals &)> body) {
  const SmallVector<Value> initial = raw(state);
  auto loop = scf::WhileOp::create(
      *this, ValueRange(initial).getTypes(), initial,
      [&](OpBuilder &, Location, ValueRange carried) {
        scf::ConditionOp::create(*this, condition((*this)(carried)), carried);
      },
      [&](OpBuilder &, Location, ValueRange carried) {
        scf::YieldOp::create(*this, raw(body((*this)(carried))));
      });
  return (*this)(loop.getResults());
}

} // namespace samp::compiler
