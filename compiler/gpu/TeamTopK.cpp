#include "compiler/emit/MarkPath.h"
#include "compiler/emit/SortingNetwork.h"
#include "compiler/gpu/CountingRank.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;

namespace samp::compiler {
namespace {

/// Lanes merge their sorted lists in pairs, until each has the team's.
class NetworkMerge : public Merge {
public:
  NetworkMerge(Team &team, row::TeamTopKOp op) : context_(team, op) {}

  void publish(Exchange &) override {}

  Vals collect() override {
    Emitter &e = context_.e;
    markPath(e, "selection: network");
    // Further lanes hold nothing.
    const int lanes = std::min(context_.team.threads(), powerOfTwoFrom(context_.map.packs()));
    const Vals own = e(context_.op.getState());
    const Vals best = mergeLanes(own, own.size(), lanes);

    return context_.writeResults([&](SelectContext::Place place) {
      const Val lane = context_.team.thread();
      for (int first = 0; first < context_.k; first += lanes) {
        const int count = std::min(lanes, context_.k - first);
        Val entry = best[first];
        for (int other = 1; other < count; ++other)
          entry = select(lane.equals(other), best[first + other], entry);
        e.ifThen(count < context_.team.threads() ? lane < count : Val(),
                 [&] { place(entry, lane + first); });
      }
    });
  }

private:
  SelectContext context_;
};

/// A guess at the candidates with radix selection as its fallback, or the latter alone.
class CandidateMerge : public Merge {
public:
  CandidateMerge(Team &team, row::TeamTopKOp op)
      : context_(team, op), algorithm_(op.getAlgorithm()), guard_(context_.e(op.getGuard())),
        hasColumns_(hasColumns()), list_(findList()), candidates_(context_, list_) {}

  void publish(Exchange &exchange) override {
    if (algorithm_ != row::Algorithm::Radix && !isNever())
      candidates_.gather(exchange, both(guard_, hasColumns_), [&] {
        if (algorithm_ == row::Algorithm::Threshold)
          selectByThreshold(context_, candidates_);
      });
  }

  Vals collect() override {
    Emitter &e = context_.e;
    return context_.writeResults([&](SelectContext::Place place) {
      if (!isNever())
        e.ifThen(both(guard_, hasColumns_), [&] { rank(place); });
      if (context_.op.getUnsorted())
        e.ifThen(both(~guard_, hasColumns_), [&] { sift(context_, place); });
    });
  }

private:
  [[nodiscard]] bool isFew() const { return context_.k <= kMaxThresholdK; }
  [[nodiscard]] bool isNever() const {
    return guard_.exists() && matchPattern(guard_.get(), m_Zero());
  }

  /// Threshold selection and sifting load some pack in any case, which a row may not have.
  [[nodiscard]] Val hasColumns() const {
    const Val end = context_.tiling.range.end;
    return end.exists() && (isFew() || context_.op.getUnsorted()) ? end > 0 : Val();
  }

  /// Gives the length of a list that has the first k entries.
  Val completeList() {
    const Val k = context_.wanted();
    if (algorithm_ == row::Algorithm::Radix)
      return candidates_.selectByRadix(k);
    auto byRadix = [&](Path path) {
      markPath(context_.e, path);
      return candidates_.selectByRadix(k);
    };
    markPath(context_.e, isFew() ? Path("selection: threshold") : Path("selection: estimate"));
    return candidates_.orRedo(candidates_.count(), k, [&] {
      if (isFew())
        return byRadix("selection: radix after threshold");
      return candidates_.orRedo(listBySecondGuess(context_, list_), k,
                                [&] { return byRadix("selection: radix after a second guess"); });
    });
  }

  void rank(SelectContext::Place place) {
    const Val count = completeList();
    context_.e.ifThen(context_.tiling.range.exists() ? count > 0 : Val(), [&] {
      const auto byValue = isFew() ? rankByCounting : rankByBuckets;
      (context_.op.getUnsorted() ? placeByColumn : byValue)(context_, list_.entries, count, place);
    });
  }

  CandidateList findList() {
    if (algorithm_ == row::Algorithm::Estimate) {
      const Vals state = context_.e(context_.op.getState());
      return {state[0], state[1]};
    }
    const int capacity = isFew() ? context_.team.schedule().capacity
                                 : Estimate(context_.k, context_.map.columns).capacity;
    return allocateList(context_.team, context_.ranking.type(context_.e), capacity);
  }

  SelectContext context_;
  row::Algorithm algorithm_;
  Val guard_;
  Val hasColumns_;
  CandidateList list_;
  Candidates candidates_;
};

std::unique_ptr<Merge> mergeFor(Team &team, row::TeamTopKOp op) {
  if (op.getAlgorithm() == row::Algorithm::Network)
    return std::make_unique<NetworkMerge>(team, op);
  return std::make_unique<CandidateMerge>(team, op);
}

Vals startCandidates(Team &team, row::TeamCandidatesOp op) {
  const MemRefType entries = op.getEntries().getType();
  const CandidateList list =
      allocateList(team, entries.getElementType(), static_cast<int>(entries.getDimSize(1)));
  return {list.entries, list.length};
}

} // namespace

void attachTeamSelections(MLIRContext &context) {
  attachMerge<row::TeamTopKOp, mergeFor>(context);
  attachBlockStep<row::TeamCandidatesOp, startCandidates>(context);
  attachBlockStep<row::TeamEstimateOp, estimateBar>(context);
}

} // namespace samp::compiler
