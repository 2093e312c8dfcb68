#include "compiler/Passes.h"
#include "compiler/emit/Emitter.h"
#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;

namespace samp::compiler {

#define GEN_PASS_DEF_SIMTEXPANDCOLLECTIVES
#include "compiler/Passes.h.inc"

namespace {

Val lowHalf(Val wide) { return wide.to(wide.emitter().getI32Type()); }
Val highHalf(Val wide) { return lowHalf(wide >> 32); }

Val join(Val high, Val low) {
  Type i64 = high.emitter().getI64Type();
  const Val shifted = high.to(i64) << 32;
  return shifted | low.to(i64);
}

Val expand(Emitter &e, simt::ReduceOp op) {
  Val value = e(op.getValue());
  const simt::Combiner combiner = op.getCombiner();
  if (op.getLanes() == simt::kWarpSize && !value.isFloat() && combiner != simt::Combiner::Or) {
    if (value.type().isInteger(32))
      return {};
    if (combiner != simt::Combiner::Add) {
      // The low halves of the lanes that lose on the high half stay out of the second round.
      const Val high = e.reduce(combiner, highHalf(value), simt::kWarpSize);
      const Val leads = highHalf(value).equals(high);
      const Val low = lowHalf(value);
      return join(high, e.reduce(combiner, select(leads, low, e.identity(combiner, low.type())),
                                 simt::kWarpSize));
    }
    // The sums of three parts cannot overflow their words, and do not wait for each other.
    constexpr int kPartBits = 22;
    Val sum = e.constant(value.type(), 0);
    for (int shift = 0; shift < 64; shift += kPartBits) {
      const Val part = lowHalf(value >> shift) & ((1 << kPartBits) - 1);
      sum = sum + (e.reduce(combiner, part, simt::kWarpSize).to(value.type()) << shift);
    }
    return sum;
  }
  for (int distance = static_cast<int>(op.getLanes()) / 2; distance > 0; distance /= 2)
    value = combine(combiner, value, e.shuffleXor(value, distance));
  return value;
}

Val expand(Emitter &e, simt::ShuffleOp op) {
  const Val value = e(op.getValue());
  auto shuffle = [&](Val word) {
    return e.make<simt::ShuffleOp>(word, op.getLane(), op.getButterfly());
  };
  if (value.isFloat())
    return shuffle(value.bitcast(e.getI32Type())).bitcast(value.type());
  if (value.type().isInteger(32))
    return {};
  const Val high = shuffle(highHalf(value));
  return join(high, shuffle(lowHalf(value)));
}

Val expand(Emitter &e, simt::PinLoadsOp) {
  simt::WarpBarrierOp::create(e);
  return e.make<simt::BallotOp>(e.getI32Type(), e.constant(e.getI1Type(), 1)).differs(0);
}

Val expand(Emitter &e, simt::RefreshOp op) { return e.shuffleXor(e(op.getValue()), 0); }

Val expand(Emitter &e, simt::HiddenZeroOp op) { return (e(op.getValue()) >> op.getBit()) & 1; }

struct SimtExpandCollectives : impl::SimtExpandCollectivesBase<SimtExpandCollectives> {
  void runOnOperation() override {
    expandAll<simt::PinLoadsOp>();
    expandAll<simt::RefreshOp>();
    expandAll<simt::HiddenZeroOp>();
    expandAll<simt::ReduceOp>();
    expandAll<simt::ShuffleOp>();
  }

  template <class Op>
  void expandAll() {
    getOperation()->walk([](Op op) {
      Emitter e(op);
      if (const Val result = expand(e, op); result.exists()) {
        op.replaceAllUsesWith(result.get());
        op.erase();
      }
    });
  }
};

} // namespace
} // namespace samp::compiler
