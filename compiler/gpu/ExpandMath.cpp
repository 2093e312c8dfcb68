// What remains is scalar f32 math with an instruction of its own. exp2 and log2 are the GPU's
// approximations: 2 ulp, and for log2 near 1 an absolute 2^-22, which series make up for.

#include "compiler/Passes.h"
#include "compiler/emit/Emitter.h"
#include "compiler/emit/Subnormal.h"
#include "compiler/gpu/Division.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Math/Transforms/Passes.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/TypeUtilities.h"
#include "mlir/Transforms/WalkPatternRewriteDriver.h"
#include "llvm/ADT/TypeSwitch.h"

#include <numbers>

using namespace mlir;

namespace samp::compiler {

#define GEN_PASS_DEF_SIMTEXPANDMATH
#include "compiler/Passes.h.inc"

namespace {

using std::numbers::ln2;
using std::numbers::log2e;

/// Within this distance of their zero, `expm1` and the logarithms are polynomials. The fitted
/// one, like that of tanh, has the least relative error for its degree: 1.4e-7 and 6e-8.
constexpr double kNear = 0.25;

/// The coefficients start with the highest power's.
Val polynomial(Val x, ArrayRef<double> coefficients) {
  Val sum = x.emitter().f32(coefficients.front());
  for (const double coefficient : coefficients.drop_front())
    sum = fma(sum, x, coefficient);
  return sum;
}

Val nearZero(Val x, Val series, Val elsewhere) { return select(abs(x) < kNear, series, elsewhere); }

Val exponential(Val x) { return exp2(x * log2e); }

Val exponentialLessOne(Val x) {
  const Val series = x * polynomial(x, {1.0 / 720, 1.0 / 120, 1.0 / 24, 1.0 / 6, 0.5, 1});
  return nearZero(x, series, exponential(x) - 1);
}

/// Whether it is a sum with a constant, whose last digit is far above the subnormal numbers.
bool isNeverSubnormal(Value x) {
  if (auto lane = x.getDefiningOp<vector::ExtractOp>())
    x = lane.getSource();
  return isa_and_present<arith::AddFOp, arith::SubFOp>(x.getDefiningOp()) &&
         llvm::any_of(x.getDefiningOp()->getOperands(), [](Value term) {
           if (auto repeated = term.getDefiningOp<vector::BroadcastOp>())
             term = repeated.getSource();
           APFloat number(0.0);
           return matchPattern(term, m_ConstantFloat(&number)) &&
                  std::abs(number.convertToDouble()) >= 0x1p-100;
         });
}

/// A program's own logarithms have `afn`, and take the shortest way. Those inside the library's ops
/// keep their Taylor series, since a seed's tokens depend on its last bits.
bool isQuick(Operation *op) {
  auto flags = op->getAttrOfType<arith::FastMathFlagsAttr>("fastmath");
  return flags && flags.getValue() == arith::FastMathFlags::afn;
}

/// Here `afn` lets it take subnormal numbers for 0, which saves three instructions.
Val binaryLogarithm(Val x, bool quick) {
  using enum arith::FastMathFlags;
  return x.emitter().make<math::Log2Op>(x.get(), quick && isNeverSubnormal(x.get()) ? afn : none);
}

/// log(x), given x - 1 exactly.
Val logarithm(Val x, Val excess, bool quick) {
  static constexpr std::array kFitted{0.15734785, -0.18119336, 0.19945255, -0.24954058,
                                      0.33333926, -0.50000354, 1.0};
  static constexpr std::array kTaylor{-0.1, 1.0 / 9, -0.125,  1.0 / 7, -1.0 / 6,
                                      0.2,  -0.25,   1.0 / 3, -0.5,    1.0};
  const Val series = excess * polynomial(excess, quick ? ArrayRef(kFitted) : ArrayRef(kTaylor));
  return nearZero(excess, series, binaryLogarithm(x, quick) * ln2);
}

/// For sizes up to 1, which are nearly all that a soft cap sees.
Val smallTangent(Val x) {
  return x * polynomial(x * x, {0.00105826501, -0.00625934156, 0.0203597628, -0.0534987097,
                                0.133264089, -0.333329868, 1});
}

Val hyperbolicTangent(Val x) {
  Emitter &e = x.emitter();
  const Val divisor = exp2(x * (2 * log2e)) + 1;
  const Val reciprocal = e.make<simt::ReciprocalOp>(e.getF32Type(), divisor);
  return select(abs(x) > 1, fma(reciprocal, -2, 1), smallTangent(x));
}

Val power(Val base, Val exponent) {
  Emitter &e = base.emitter();
  auto isWhole = [&](Val x) { return e.make<math::FloorOp>(x).equals(x); };
  const Val size = abs(base);
  const Val scale = logarithm(size, size - 1, /*quick=*/true) * log2e;
  const Val trivial = size.equals(1) & exponent.equals(exponent);
  const Val magnitude = select(~trivial, downToSubnormal<math::Exp2Op>(exponent * scale), 1);
  const Val whole = isWhole(exponent);
  const Val odd = whole & ~isWhole(exponent * 0.5);
  const Val negativeAndFinite = both(base.isNegative(), size < kInfinity);
  Val result = select(odd, e.make<math::CopySignOp>(magnitude, base), magnitude);
  result = select(~(negativeAndFinite & ~whole), result, std::numeric_limits<double>::quiet_NaN());
  const Val isOne = base.equals(1);
  return select(~(isOne | exponent.equals(0)), result, 1);
}

/// The op applied to f32 scalars.
Val apply(Emitter &e, Operation *op, const Vals &operands) {
  const Val x = operands.front();
  const bool quick = isQuick(op);
  return TypeSwitch<Operation *, Val>(op)
      .Case([&](math::ExpOp) { return exponential(x); })
      .Case([&](math::ExpM1Op) { return exponentialLessOne(x); })
      .Case([&](math::LogOp) { return logarithm(x, x - 1, quick); })
      .Case([&](math::Log2Op) {
        return nearZero(x - 1, logarithm(x, x - 1, quick) * log2e, binaryLogarithm(x, quick));
      })
      .Case([&](math::Log10Op) { return logarithm(x, x - 1, quick) * std::numbers::log10e; })
      .Case([&](math::Log1pOp) { return logarithm(x + 1, x, quick); })
      .Case([&](math::TanhOp) { return hyperbolicTangent(x); })
      .Case([&](math::PowFOp) { return power(x, operands[1]); })
      .Case([&](math::IsNaNOp) { return x.differs(x); })
      .Case([&](math::IsInfOp) { return abs(x).equals(kInfinity); })
      .Case([&](math::IsFiniteOp) { return abs(x) < kInfinity; })
      .Default([&](Operation *) {
        return e(e.OpBuilder::create(e.getLoc(), op->getName().getIdentifier(),
                                     Emitter::raw(operands), e.getF32Type())
                     ->getResult(0));
      });
}

/// Most packs need only one of a function's two forms, and skip the other: probabilities are seldom
/// near 1, and logits seldom past their cap.
void expandByPack(Operation *op) {
  Emitter e(op);
  const Val result = e(op->getResult(0));
  const Vals xs = e(op->getOperand(0)).to(e.getF32Type()).lanes();
  const bool isTangent = isa<math::TanhOp>(op);
  Val largest;
  for (const Val x : xs) {
    const Val size = isTangent ? abs(x) : x;
    largest = largest.exists() ? e.make<arith::MaxNumFOp>(largest, size) : size;
  }
  auto ofEach = [&](function_ref<Val(Val)> function) {
    return llvm::map_to_vector<4>(xs, function);
  };
  const Vals usual = ofEach([&](Val x) {
    if (isTangent)
      return smallTangent(x);
    return isa<math::LogOp>(op) ? binaryLogarithm(x, /*quick=*/true) * ln2
                                : binaryLogarithm(x, /*quick=*/true);
  });
  const Vals lanes = e.ifElse(
      largest > (isTangent ? 1 : 1 - kNear),
      [&] { return ofEach([&](Val x) { return apply(e, op, {x}); }); }, [&] { return usual; });
  result.get().replaceAllUsesWith(e.vector(lanes).to(result.elementType()));
  op->erase();
}

void expand(Operation *op) {
  if (auto pack = dyn_cast<VectorType>(op->getResult(0).getType());
      pack && pack.getNumElements() > 1 &&
      (isa<math::TanhOp>(op) || (isa<math::LogOp, math::Log2Op>(op) && isQuick(op))))
    return expandByPack(op);
  Emitter e(op);
  const Val result = e(op->getResult(0));
  const bool isVector = isa<VectorType>(result.type());
  Vals lanes;
  for (int lane = 0; lane < (isVector ? result.width() : 1); ++lane) {
    const Vals operands = llvm::map_to_vector(e(op->getOperands()), [&](Val operand) {
      return (isVector ? operand.lane(lane) : operand).to(e.getF32Type());
    });
    lanes.push_back(apply(e, op, operands).to(result.elementType()));
  }
  result.get().replaceAllUsesWith(isVector ? e.vector(lanes) : lanes.front());
  op->erase();
}

/// A sigmoid's negation would take an instruction of its own after a widening.
void foldNegation(math::ExpOp op) {
  auto negation = op.getOperand().getDefiningOp<arith::NegFOp>();
  if (!negation || !getElementTypeOrSelf(op.getType()).isF32())
    return;
  Emitter e(op);
  op.replaceAllUsesWith(exp2(e(negation.getOperand()) * -log2e).get());
  op.erase();
}

/// LLVM would take two instructions for each upper half of a word.
void expandWidening(arith::ExtFOp op) {
  Emitter e(op);
  const Val pack = e(op.getIn());
  if (!isa<VectorType>(pack.type()) || !pack.elementType().isBF16() || pack.width() % 2 != 0 ||
      !getElementTypeOrSelf(op.getType()).isF32())
    return;
  Vals lanes;
  for (const Val word : pack.bitcast(e.getI32Type()).lanes())
    lanes.append({word << 16, word & 0xffff0000});
  op.replaceAllUsesWith(e.vector(lanes).bitcast(e.getF32Type()).get());
  op.erase();
}

/// Salmon, Moraes, Dror and Shaw, "Parallel random numbers: as easy as 1, 2, 3", SC 2011.
void expandPhilox(simt::PhiloxOp op) {
  constexpr int kRounds = 10;
  constexpr std::array<uint32_t, 2> kMultipliers{0xd2511f53, 0xcd9e8d57},
      kKeySteps{0x9e3779b9, 0xbb67ae85};
  Emitter e(op);
  Vals words = e(op.getOperands().take_front(4));
  Vals key = e(op.getOperands().take_back(2));
  for (int round = 0; round < kRounds; ++round) {
    Vals next(4);
    for (int half = 0; half < 2; ++half) {
      // Each product lands in the other half of the block.
      const Val product = words[2 - 2 * half].to(e.getI64Type()) * kMultipliers.at(1 - half);
      next[2 * half] = (product >> 32).to(e.getI32Type()) ^ words[2 * half + 1] ^ key[half];
      next[2 * half + 1] = product.to(e.getI32Type());
      key[half] = key[half] + kKeySteps.at(half);
    }
    words = next;
  }
  op->replaceAllUsesWith(Emitter::raw(words));
  op.erase();
}

struct SimtExpandMath : impl::SimtExpandMathBase<SimtExpandMath> {
  void runOnOperation() override {
    getOperation()->walk(expandPhilox);
    getOperation()->walk(foldNegation);
    getOperation()->walk([](Operation *op) {
      if (isa<math::MathDialect>(op->getDialect()) &&
          isa<FloatType>(getElementTypeOrSelf(op->getOperand(0))))
        expand(op);
    });
    RewritePatternSet patterns(&getContext());
    populateMathPolynomialApproximationPatterns(
        patterns, [](StringRef name) { return name == math::ErfOp::getOperationName(); });
    walkAndApplyPatterns(getOperation(), std::move(patterns));
    getOperation()->walk(expandDivision);
    getOperation()->walk(expandWidening);
  }
};

} // namespace
} // namespace samp::compiler
