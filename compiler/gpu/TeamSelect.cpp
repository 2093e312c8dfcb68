#include "compiler/emit/SortingNetwork.h"
#include "compiler/gpu/Candidates.h"

using namespace mlir;

namespace samp::compiler {
namespace {

/// Lanes merge their sorted lists in pairs, until each has the team's.
class NetworkMerge : public Merge {
public:
  NetworkMerge(Team &team, row::TeamSelectOp op) : context_(team, op) {}

  void publish(bool /*toAll*/) override {}
  [[nodiscard]] bool needsBarrier() const override { return false; }

  Vals collect() override {
    Emitter &e = context_.e;
    const int lanes = context_.team.threads();
    Vals best = e(context_.op.getBest());
    for (int distance = 1; distance < lanes; distance *= 2)
      best = mergeLargest(best, llvm::map_to_vector(best, [&](Val entry) {
                            return e.shuffleXor(entry, distance);
                          }));

    return context_.writeResults([&](SelectContext::Place place) {
      const Val lane = context_.team.thread();
      for (int first = 0; first < context_.k; first += lanes) {
        const int count = std::min(lanes, context_.k - first);
        Val entry = best[first];
        for (int other = 1; other < count; ++other)
          entry = select(lane.equals(other), best[first + other], entry);
        e.ifThen(count < lanes ? lane < count : Val(), [&] { place(entry, lane + first); });
      }
    });
  }

private:
  SelectContext context_;
};

/// Threshold selection, with radix selection if its candidates overflow; or the latter alone.
class CandidateMerge : public Merge {
public:
  CandidateMerge(Team &team, row::TeamSelectOp op)
      : context_(team, op), guesses_(op.getAlgorithm() == row::Algorithm::Threshold),
        candidates_(context_, guesses_ ? team.schedule().capacity : radixCapacity(context_.k)) {}

  void publish(bool /*toAll*/) override {
    if (guesses_)
      selectByThreshold(context_, candidates_);
  }
  [[nodiscard]] bool needsBarrier() const override { return false; }
  [[nodiscard]] bool endsInBarrier() const override { return guesses_; }

  Vals collect() override {
    auto exactly = [&] { return Vals{selectByRadix(context_, candidates_)}; };
    if (!guesses_)
      return candidates_.finish(exactly().front());
    const Val count = candidates_.count();
    const Vals fitted =
        context_.e.ifElse(count > candidates_.capacity(), exactly, [&] { return Vals{count}; });
    return candidates_.finish(fitted.front());
  }

private:
  SelectContext context_;
  bool guesses_;
  Candidates candidates_;
};

} // namespace

std::unique_ptr<Merge> makeMerge(Team &team, row::TeamSelectOp op) {
  if (op.getAlgorithm() == row::Algorithm::Network)
    return std::make_unique<NetworkMerge>(team, op);
  return std::make_unique<CandidateMerge>(team, op);
}

} // namespace samp::compiler
