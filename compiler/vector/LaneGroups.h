// Accumulators with results for each group of a row. Neighbouring lanes have neighbouring packs, so
// a group is a part of one pack, or one pack of each of a few lanes.
#pragma once

#include "compiler/kernel/Interfaces.h"
#include "compiler/vector/Accumulator.h"
#include "compiler/vector/OwnBuffer.h"

namespace samp::compiler {

class LaneGroups : public Accumulator {
public:
  template <class Op>
  LaneGroups(const SweepContext &sweep, Op op)
      : Accumulator(sweep), size_(static_cast<int>(op.getSize())),
        run_(std::min(size_, sweep.map.width)), type_(op.getAccumulatedTypes().front()) {}

  template <class Op>
  static AccumulatorTraits traitsOf(Op op) {
    const auto size = static_cast<int>(op.getSize());
    return {.sharedBytes = sharedByResult(op),
            .takesPacks = size > simt::kWarpSize,
            .groupSize = size,
            .staysInBlock = true};
  }

  Vals start() override {
    buffer_ = e_.make<row::NewBufferOp>(type_);
    return {};
  }

  Vals update(const Vals &state, const Tile &tile) override {
    const int lanes = size_ / run_;
    const Val speaks = lanes > 1 ? (sweep_.member % lanes).equals(0) : Val();
    for (const Pack &pack : tile.packs) {
      const Vals terms = termsOf(pack);
      for (int first = 0; first < sweep_.map.width; first += run_) {
        const Vals results = combine(Vals(llvm::ArrayRef(terms).slice(first, run_)), lanes);
        const Val inRow = pack.lanesInRow.exists() ? pack.lanesInRow.lane(first) : pack.valid;
        e_.ifThen(both(speaks, inRow), [&] {
          const Val place = (pack.firstColumn + first) / size_ * results.size();
          for (auto [rank, result] : llvm::enumerate(results))
            e_.store(result, buffer_, place + rank);
        });
      }
    }
    return state;
  }

  Vals merge(const Vals &) override { return {published(buffer_)}; }

protected:
  /// One for each column.
  virtual Vals termsOf(const Pack &pack) = 0;
  /// A group's results, from this lane's terms of it and those of its neighbours.
  virtual Vals combine(Vals terms, int lanes) = 0;

  int size_;

private:
  /// The columns of a group that one pack has.
  int run_;
  mlir::Type type_;
  Val buffer_;
};

} // namespace samp::compiler
