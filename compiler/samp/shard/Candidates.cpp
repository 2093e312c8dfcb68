// With a `top_k` of at most 64, a draw depends on the kept tokens alone. A row that holds just the
// best few in their own columns, and -inf elsewhere, therefore gives the same token. Such a row is
// computed from a list, and reads no memory. With a larger `top_k`, the first round of a draw is
// over the whole row.

#include "compiler/samp/shard/Candidates.h"

#include "compiler/kernel/Schedule.h"
#include "compiler/samp/sampler/Statistics.h"
#include "compiler/samp/shard/TensorBuilder.h"

using namespace mlir;

namespace samp::compiler {
namespace {

class Candidates {
public:
  Candidates(Operation *op, Value logits, Value bitmask, int64_t bound)
      : b_(op->getLoc(), op), columns_(ir::columnsOf(logits)), bound_(bound), allowed_(logits) {
    if (bitmask)
      allowed_ =
          b_.select(b_.make<ir::UnpackBitsOp>(
                        TensorBuilder::matrix(logits, columns_, b_.getI1Type()), bitmask, columns_),
                    logits, -kInfinity);
    best_ = b_.topk(allowed_, std::min(bound, columns_));
  }

  Value row() {
    Value counts = b_.make<ir::OccurrencesOp>(TensorBuilder::matrix(best_[1], columns_), best_[1],
                                              Value(), Value(), columns_);
    return b_.select(b_.atLeast(counts, 1), scattered(best_[1], best_[0]), -kInfinity);
  }

  /// A joint `top_p` is a share of the whole row's mass. This is the same of the candidates' mass.
  Value shareOfCandidates(Value topP, Value temperature) {
    Value p = b_.convert(topP, b_.getF32Type());
    Value mass = b_.sum(probabilities(allowed_, best_[0], temperature));
    return b_.select(b_.below(p, 1), b_.make<arith::DivFOp>(p, mass), 1);
  }

  /// A drafter's distribution, at the candidates and the draft. Elsewhere the target's is zero.
  Value draftRow(ir::RejectRandomOp op) {
    const int64_t count = ir::columnsOf(best_[1]);
    Value draft = op.getDraft();
    Value ids = b_.convert(best_[1], ir::elementType(draft));
    Value matches = b_.make<arith::CmpIOp>(arith::CmpIPredicate::eq, ids, b_.perRow(draft, count));
    Value isNew = b_.below(b_.sum(b_.convert(matches, b_.getI32Type())), 1);
    ids = b_.concat({ids, b_.perRow(b_.select(isNew, draft, -1), 1)});
    if (Value given = op.getDraftProbs())
      return scattered(ids, b_.gather(given, ids));
    Value temperature = op.getTemperature();
    if (temperature)
      temperature =
          b_.make<ir::ExpandOp>(TensorBuilder::vector(draft, ir::elementType(temperature)),
                                ValueRange{temperature, op.getOffsets()});
    Value logits = op.getDraftLogits();
    return scattered(ids, probabilities(logits, b_.gather(logits, ids), temperature));
  }

  /// Makes a row invalid if its settings may keep other tokens.
  template <class Op>
  void refuseOthers(Op op, double noToken) {
    if (columns_ <= bound_)
      return;
    Value k = op.getTopK();
    Value fits =
        b_.make<arith::AndIOp>(b_.atLeast(k, 1), b_.below(k, static_cast<double>(bound_ + 1)));
    if (Value given = op.getTemperature())
      fits = b_.make<arith::OrIOp>(
          fits, b_.below(b_.convert(given, b_.getF32Type()), kGreedyTemperature));
    b_.setInsertionPointAfter(op);
    Value tokens = op.getTokens(), valid = op.getValid();
    Value each =
        ir::tensorType(tokens).getRank() == 2 ? b_.perRow(fits, ir::columnsOf(tokens)) : fits;
    auto replace = [](Value old, Value with) {
      old.replaceAllUsesExcept(with, with.getDefiningOp());
    };
    replace(tokens, b_.select(each, tokens, noToken));
    replace(valid, b_.select(fits, valid, 0));
  }

private:
  Value scattered(Value ids, Value values) {
    Value zeros = b_.filled(TensorBuilder::matrix(values, columns_), 0);
    return b_.make<ir::AddAtOp>(zeros.getType(), zeros, ids, values, Value());
  }

  /// Of some entries of a row of logits, under a temperature that may be absent.
  Value probabilities(Value logits, Value entries, Value temperature) {
    Type f32 = b_.getF32Type();
    if (temperature) {
      Value given = b_.convert(temperature, f32);
      Value isOn = b_.make<arith::CmpFOp>(arith::CmpFPredicate::OGE, given,
                                          b_.filledLike(given, kGreedyTemperature));
      Value scale = b_.make<arith::DivFOp>(b_.filledLike(given, 1), b_.select(isOn, given, 1));
      // An infinite temperature leaves -inf as it is.
      scale =
          b_.make<arith::MaxNumFOp>(scale, b_.filledLike(scale, std::numeric_limits<float>::min()));
      for (Value *x : {&logits, &entries})
        *x = b_.make<arith::MulFOp>(b_.convert(*x, f32), b_.perRow(scale, ir::columnsOf(*x)));
    }
    Decomposer decomposer(b_.getLoc(), b_);
    return b_.make<math::ExpOp>(decomposer.normalize(entries, logits));
  }

  TensorBuilder b_;
  int64_t columns_;
  int64_t bound_;
  Value allowed_;
  /// The values and their columns.
  Values best_;
};

void rewrite(ir::SampleOp op, int64_t bound) {
  Candidates candidates(op, op.getLogits(), op.getBitmask(), bound);
  if (op.getJoint() && op.getTopP())
    op.getTopPMutable().assign(candidates.shareOfCandidates(op.getTopP(), op.getTemperature()));
  op.getLogitsMutable().assign(candidates.row());
  op.getBitmaskMutable().clear();
  candidates.refuseOthers(op, 0);
}

void rewrite(ir::RejectRandomOp op, const Layout &layout, int64_t bound) {
  // The candidates' share differs from draft to draft, but a request has one top_p.
  if (op.getJoint() && op.getTopP())
    return;
  Candidates candidates(op, op.getLogits(), op.getBitmask(), bound);
  if (layout.sharded.contains(op.getDraftProbs() ? op.getDraftProbs() : op.getDraftLogits())) {
    op.getDraftProbsMutable().assign(candidates.draftRow(op));
    op.getDraftLogitsMutable().clear();
  }
  op.getLogitsMutable().assign(candidates.row());
  op.getBitmaskMutable().clear();
  candidates.refuseOthers(op, -1);
}

} // namespace

void chooseFromCandidates(func::FuncOp function, const Layout &layout, int64_t maxTopK) {
  for (ir::RejectGreedyOp op : function.getOps<ir::RejectGreedyOp>()) {
    if (!layout.sharded.contains(op.getTarget()))
      continue;
    TensorBuilder b(op.getLoc(), op);
    op.getTargetMutable().assign(b.make<ir::ArgmaxOp>(
        TensorBuilder::vector(op.getTarget(), b.getI32Type()), op.getTarget()));
  }
  if (maxTopK == 0 || maxTopK > kMaxThresholdK)
    return;
  for (ir::SampleOp op : function.getOps<ir::SampleOp>())
    if (op.getTopK() && layout.sharded.contains(op.getLogits()))
      rewrite(op, maxTopK);
  for (ir::RejectRandomOp op : function.getOps<ir::RejectRandomOp>())
    if (op.getTopK() && layout.sharded.contains(op.getLogits()))
      rewrite(op, layout, maxTopK);
}

} // namespace samp::compiler
