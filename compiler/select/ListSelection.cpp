#include "compiler/select/ListSelection.h"

using namespace mlir;

namespace samp::compiler {

CandidateList ListSelection::newList(int64_t capacity) {
  auto list = row::TeamCandidatesOp::create(e_, simt::sharedArray(ranking().type(e_), capacity),
                                            simt::sharedArray(e_.getI32Type(), 1));
  return {e_(list.getEntries()), e_(list.getLength())};
}

ListSelection::Guess ListSelection::noGuess(Val target, Val list) {
  Type entry = ranking().type(e_);
  return {.target = target,
          .list = list,
          .count = e_.i32(-1),
          .lowest = e_.constant(entry, 0),
          .highest = e_.constant(entry, -1),
          .above = e_.constant(target.type(), 0)};
}

SmallVector<PackRun> ListSelection::runsOf(const Tile &tile) {
  const int width = sweep_.map.width;
  SmallVector<PackRun> runs;
  for (auto [nth, pack] : llvm::enumerate(tile.packs)) {
    if (nth % kTileUnroll == 0)
      runs.push_back({pack.index, sweep_.tiling.streamLength(), {}, {}, e_.i32(0)});
    PackRun &run = runs.back();
    run.values.push_back(pack.valueOf(value_));
    run.firstColumns.push_back(pack.firstColumn);
    const Val lanes = pack.lanesInRow.exists() ? sweep_.tiling.lanesHeld(pack.firstColumn)
                                               : e_.i32(llvm::maxUIntN(width));
    run.inRow = run.inRow | select(pack.valid, lanes, 0) << nth % kTileUnroll * width;
  }
  return runs;
}

void ListSelection::list(const PackRun &run, Val bits, const CandidateList &list) {
  list.appendLanes(bits, [&](Val lane) { return run.entryAt(order_, ranking(), lane); });
}

Vals ListSelection::searched() {
  if (!found_.empty())
    return found_;
  SmallVector<ListSelection *> sharers;
  for (Accumulator *each : sweep_.accumulators)
    if (auto *other = dynamic_cast<ListSelection *>(each);
        other && other->guess_ && other->value_ == value_ && other->masses_ == masses_ &&
        other->guess_->goesToEntry == guess_->goesToEntry &&
        other->order_.isSmallest() == order_.isSmallest() &&
        Emitter::raw(other->guess_->weighing) == Emitter::raw(guess_->weighing))
      sharers.push_back(other);
  auto all = [&](Val Guess::*operand) {
    return llvm::map_to_vector(sharers, [&](auto *each) { return (*each->guess_.*operand).get(); });
  };
  SmallVector<Type> types;
  SmallVector<bool> exact;
  SmallVector<Value> guards;
  for (ListSelection *each : sharers) {
    guards.push_back(each->needsSearch());
    types.append({e_.getI32Type(), ranking().type(e_), guess_->target.type()});
    exact.push_back(each->guess_->isExact);
  }
  const Vals results = visiting<row::TeamSearchOp>(
      types, guards, all(&Guess::target), all(&Guess::list), all(&Guess::count),
      all(&Guess::lowest), all(&Guess::highest), all(&Guess::above), Emitter::raw(guess_->weighing),
      ArrayRef(exact), guess_->goesToEntry);
  for (auto [nth, each] : llvm::enumerate(sharers))
    each->found_ = Vals(ArrayRef(results).slice(3 * nth, 3));
  return found_;
}

} // namespace samp::compiler
