// What a thread remembers of its own packs for argmax and top-k.

#include "compiler/emit/Order.h"
#include "compiler/emit/SortingNetwork.h"
#include "compiler/vector/Accumulator.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;

namespace samp::compiler {
namespace {

/// With its runner-up known, a thread can nearly always tell that its best pack holds all its
/// candidates, and need not read the others again.
constexpr int kRememberedPacks = 2;

class Selection : public Accumulator {
public:
  Selection(const SweepContext &sweep, Value value, bool smallest)
      : Accumulator(sweep), value_(value), order_(getElementTypeOrSelf(value), smallest) {}

protected:
  [[nodiscard]] Ranking packRanking() const { return {order_, sweep_.map.packs()}; }
  [[nodiscard]] Ranking columnRanking() const { return {order_, sweep_.map.columns}; }

  Vals none(const Ranking &ranking, int count) {
    return Vals(count, e_.constant(ranking.type(e_), 0));
  }

  /// Inserts the tile's packs, each ranked by its best value, into a short sorted list.
  Vals keepBestPacks(Vals best, const Tile &tile) {
    for (const Pack &pack : tile.packs) {
      const Val key = order_.bestKey(pack.valueOf(value_), pack.lanesInRow);
      Val entry = select(pack.valid, packRanking().entry(key, pack.index), 0);
      for (Val &kept : best) {
        const Val better = max(kept, entry);
        entry = min(kept, entry);
        kept = better;
      }
    }
    return best;
  }

  Vals columnEntries(const Pack &pack) {
    Vals entries = order_.keys(pack.valueOf(value_));
    for (int lane = 0; lane < sweep_.map.width; ++lane) {
      const Val inRow = pack.lanesInRow.exists() ? pack.lanesInRow.lane(lane) : pack.valid;
      entries[lane] =
          select(inRow, columnRanking().entry(entries[lane], pack.firstColumn + lane), 0);
    }
    return entries;
  }

  /// Reads any pack of the row again.
  Pack revisit(Val index) {
    return sweep_.reader.evaluate(sweep_.reader.request(index, {0, sweep_.map.packs() - 1}));
  }

  Value value_;
  Order order_;
};

/// Finds the best pack, and then looks inside it. A team within a warp has too few packs for that
/// to pay, and ranks columns at once.
class Argmax : public Selection {
public:
  Argmax(const SweepContext &sweep, row::ArgmaxOp op) : Selection(sweep, op.getValue(), false) {}

  Vals initial() override { return none(ranksPacks() ? packRanking() : columnRanking(), 1); }

  Vals update(const Vals &state, const Tile &tile) override {
    if (ranksPacks())
      return keepBestPacks(state, tile);
    Val best = state[0];
    for (const Pack &pack : tile.packs)
      best = bestColumn(best, pack);
    return {best};
  }

  Vals merge(const Vals &state) override {
    return {e_.make<row::TeamReduceOp>(simt::Combiner::Max, state[0])};
  }

  Vals finish(const Vals &merged) override {
    if (!ranksPacks())
      return {columnRanking().position(merged[0])};
    const Pack pack = revisit(packRanking().position(merged[0]));
    return {columnRanking().position(bestColumn(none(columnRanking(), 1)[0], pack))};
  }

private:
  [[nodiscard]] bool ranksPacks() const { return !sweep_.schedule.fitsInWarp(); }

  Val bestColumn(Val best, const Pack &pack) {
    for (const Val entry : columnEntries(pack))
      best = max(best, entry);
    return best;
  }
};

class Topk : public Selection {
public:
  Topk(const SweepContext &sweep, row::SelectOp op)
      : Selection(sweep, op.getValue(), op.getSmallest()), op_(op),
        algorithm_(sweep.schedule.algorithmFor(op.getK())) {}

  Vals initial() override {
    if (algorithm_ == row::Algorithm::Network)
      return none(columnRanking(), powerOfTwoFrom(op_.getK()));
    return none(packRanking(), algorithm_ == row::Algorithm::Threshold ? kRememberedPacks : 0);
  }

  Vals update(const Vals &state, const Tile &tile) override {
    return algorithm_ == row::Algorithm::Network ? keepBestColumns(state, tile)
                                                 : keepBestPacks(state, tile);
  }

  Vals merge(const Vals &state) override {
    const TileMap &map = sweep_.map;
    const SmallVector<Type> types = row::accumulatedTypes(op_);
    auto select = row::TeamSelectOp::create(e_, types[0], types[1], algorithm_, Emitter::raw(state),
                                            map.columns, map.width, map.unroll, op_.getSmallest());
    if (algorithm_ != row::Algorithm::Network) {
      const OpBuilder::InsertionGuard guard(e_);
      Block *visit = e_.createBlock(&select.getVisit(), {}, e_.getI32Type(), e_.getLoc());
      row::YieldOp::create(e_, revisit(e_(visit->getArgument(0))).valueOf(value_));
    }
    return e_(select.getResults());
  }

private:
  Vals keepBestColumns(Vals best, const Tile &tile) {
    Vals entries;
    for (const Pack &pack : tile.packs)
      entries.append(columnEntries(pack));
    const size_t size = best.size();
    entries.resize(llvm::alignTo(entries.size(), size), none(columnRanking(), 1)[0]);
    for (size_t first = 0; first < entries.size(); first += size) {
      const Vals run = sortDescending(Vals(ArrayRef(entries).slice(first, size)));
      best = matchPattern(best.front().get(), m_Zero()) ? run : mergeLargest(best, run);
    }
    return best;
  }

  row::SelectOp op_;
  row::Algorithm algorithm_;
};

} // namespace

std::unique_ptr<Accumulator> makeSelection(const SweepContext &sweep, Operation *op) {
  if (auto argmax = dyn_cast<row::ArgmaxOp>(op))
    return std::make_unique<Argmax>(sweep, argmax);
  return std::make_unique<Topk>(sweep, cast<row::SelectOp>(op));
}

} // namespace samp::compiler
