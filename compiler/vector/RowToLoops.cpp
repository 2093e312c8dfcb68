#include "compiler/Passes.h"
#include "compiler/kernel/Fallback.h"
#include "compiler/kernel/Heuristics.h"
#include "compiler/kernel/PlanAttrs.h"
#include "compiler/kernel/SweepShape.h"
#include "compiler/vector/Accumulator.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/UB/IR/UBOps.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;

namespace samp::compiler {

#define GEN_PASS_DEF_ROWTOLOOPS
#include "compiler/Passes.h.inc"

namespace {

bool hasLongBody(row::SweepOp sweep) {
  int ops = 0;
  sweep.getBody()->walk([&](Operation *) { ++ops; });
  return ops > kMostUnmaskedOps;
}

/// The schedule's depth is for packs of one 16-byte load. Larger ones take as many more registers,
/// and a sweep that skips most packs has registers to spare.
int depthFor(row::SweepOp sweep, const Schedule &schedule) {
  // Each column of a race brings a copy of Philox.
  if (!sweep.getOps<simt::PhiloxOp>().empty())
    return 1;
  // After a chain of masks, each op has a fallback that repeats the whole chain.
  if (isInFallback(sweep) && hasLongBody(sweep))
    return 1;
  const bool skips = llvm::all_of(traitsOf(sweep), std::mem_fn(&AccumulatorTraits::skipsPacks)) &&
                     schedule.aligned && sweep.getBody()->getOperations().size() <= kMostLeanOps;
  return std::max(1, std::max(schedule.depth, skips ? 2 : 1) / loadsPerPack(sweep));
}

/// Edge packs and the filter of a large k branch too.
bool needsPinnedLoads(row::SweepOp sweep, const Schedule &schedule) {
  const bool filters = llvm::any_of(traitsOf(sweep), [&](const AccumulatorTraits &each) {
    return schedule.algorithmFor(each.k) == Algorithm::Sample || each.skipsPacks;
  });
  const bool inBranch = !isa<func::FuncOp>(sweep->getParentOp()) && hasFloatSum(sweep);
  return isWide(sweep) && schedule.team >= simt::kWarpSize && packWidth(sweep) > 1 &&
         (filters || inBranch || !schedule.aligned || hasBranches(sweep));
}

/// Out of a loop around a sweep, LLVM would hoist every column's index, and then spill them.
Val freshMember(Val member, row::SweepOp sweep, int threads) {
  if (!sweep->getParentOfType<scf::WhileOp>())
    return member;
  return member.emitter().make<simt::RefreshOp>(member) % threads;
}

/// Whether it runs over a list in shared memory, which is short and has no loads to keep in flight.
bool isOverList(row::SweepOp sweep) {
  return packWidth(sweep) == 1 && sweep.getEnd() &&
         llvm::all_of(sweep.getOps<row::LoadOp>(),
                      [](row::LoadOp load) { return simt::isShared(load.getBuffer()); });
}

/// Each is a loop over a hash table by now.
bool hasLookUps(row::SweepOp sweep) {
  return sweep.getBody()
      ->walk([](scf::WhileOp) { return WalkResult::interrupt(); })
      .wasInterrupted();
}

TileMap tileMapFor(row::SweepOp sweep, int threads, int depth) {
  TileMap map{static_cast<int>(sweep.getColumns()), packWidth(sweep), threads};
  if (keepsSlots(sweep))
    return TileMap::forSlots(map.columns, map.width, threads);
  if (hasFloatSum(sweep))
    return TileMap::forSums(map.columns, map.width, threads);
  if (isOverList(sweep)) {
    map.unroll = sweep.getOps<scf::IfOp>().empty() ? 2 : 1;
    return map;
  }
  // Look-ups of single columns are long, and wait for each other.
  if (map.width == 1 && (!isWide(sweep) || !hasStreams(sweep)) && hasLookUps(sweep))
    return map;
  // Any tile will do, so take as few rounds of loads as the depth allows, all equally full.
  const int packs = std::max(map.packs(), 1);
  int inFlight = isInFallback(sweep) && hasLongBody(sweep) ? 1 : kTileUnroll * depth;
  if (sweep->getParentOp()->hasAttr(kIsSpreadAttr) && isHeavy(sweep))
    inFlight = ceilDiv(inFlight, loadsPerPack(sweep));
  const int rounds = ceilDiv(packs, int64_t{threads} * inFlight);
  map.unroll = ceilDiv(packs, int64_t{threads} * rounds);
  // Short streams would leave a short range to a few threads.
  if (sweep.getBegin() || sweep.getEnd())
    map.tileMultiple = map.warps();
  return map;
}

/// Whether the masked loop takes the whole row. Few rows come to a sweep that is in a loop.
bool hasOneLoop(row::SweepOp sweep) {
  return isWorthSplitting(sweep) && (hasLongBody(sweep) || sweep->getParentOfType<scf::WhileOp>());
}

/// The threads that run a sweep.
struct Crew {
  int threads;
  Value member;
  /// Whether a cluster's blocks each run all of it.
  bool repeated = false;
};

/// A thread's work is a loop of *rounds*: it issues the loads of `depth` tiles, and then feeds them
/// to the accumulators. The rounds that reach the row's end are a second, masked loop.
class SweepLowering {
public:
  SweepLowering(row::SweepOp sweep, const Schedule &schedule, const Crew &crew, bool isFirstRead)
      : e_(sweep), op_(sweep), map_(tileMapFor(sweep, crew.threads, depthFor(sweep, schedule))),
        depth_(hasFloatSum(sweep) ? depthFor(sweep, schedule) : 1),
        pinsLoads_(needsPinnedLoads(sweep, schedule)),
        tiling_{e_, map_, ColumnRange::of(e_, sweep)}, reader_(tiling_, sweep, schedule.aligned),
        context_{e_,
                 schedule,
                 map_,
                 tiling_,
                 e_(sweep.getBase()),
                 reader_,
                 freshMember(e_(crew.member), sweep, crew.threads)},
        repeated_(crew.repeated), isFirstRead_(isFirstRead) {
    if (repeated_) {
      context_.stores = e_(crew.member) < crew.threads;
      context_.member = context_.member % crew.threads;
    }
    for (LoweredAccumulator op : sweep.getOps<LoweredAccumulator>())
      context_.accumulators.push_back(parts_.emplace_back(op.lower(context_)).accumulator.get());
  }

  void run(bool thenKeepLeader) {
    if (repeated_)
      row::SpanOp::create(e_, /*whole_cluster=*/false);
    Vals state;
    for (Part &part : parts_) {
      const Vals initial = part.accumulator->start();
      part.stateBegin = state.size();
      part.stateSize = initial.size();
      state.append(initial);
    }
    const Val isNeeded = parts_.size() == 1 ? parts_.front().accumulator->isActive() : Val();
    pinsLoads_ |= map_.threads >= simt::kWarpSize && llvm::any_of(parts_, [](Part &part) {
                    return part.accumulator->isActive().exists();
                  });
    state = ifExists(isNeeded, state, [&] { return sweepByPresence(prepare(state)); });

    for (Part &part : parts_)
      part.merged = part.accumulator->merge(part.stateIn(state));
    for (Part &part : parts_)
      part.merged = part.accumulator->mergeAlone(part.stateIn(state), part.merged);
    if (repeated_)
      row::SpanOp::create(e_, /*whole_cluster=*/true);
    if (thenKeepLeader)
      row::KeepLeaderOp::create(e_);
    Vals results;
    for (Part &part : parts_)
      results.append(part.accumulator->finish(part.merged));
    op_->replaceAllUsesWith(Emitter::raw(results));
    op_.erase();
  }

private:
  struct Part {
    std::unique_ptr<Accumulator> accumulator;
    size_t stateBegin = 0;
    size_t stateSize = 0;
    Vals merged;

    [[nodiscard]] Vals stateIn(const Vals &state) const {
      return Vals(ArrayRef(state).slice(stateBegin, stateSize));
    }
  };

  /// What holds for one of a round's tiles, in all rounds of a loop.
  struct TilePlan {
    /// Whether it may lie past the end of the streams.
    bool mayBeMissing;
    /// By stream. Those that have ended by then are left out.
    SmallVector<Whereabouts> packs;
  };
  using RoundPlan = SmallVector<TilePlan>;

  /// A round whose loads are issued. Each tile has the condition for it to exist, if it may not.
  struct Round {
    SmallVector<Tile> tiles;
    Vals exists;
  };

  /// An accumulator that is alone hides the loads of the first round behind its preparations.
  Vals prepare(const Vals &state) {
    // An unaligned pack is two loads, which would spill while they wait.
    const bool hasRoom =
        context_.schedule.aligned || context_.schedule.registers > Schedule().registers;
    if (parts_.size() > 1 || !tableGuardsOf(op_).empty() || !hasRoom)
      return eachActive(
          state, [](Part &part, const Vals &own) { return part.accumulator->prepare(own, [] {}); });
    std::optional<Round> early;
    const Vals prepared = parts_.front().accumulator->prepare(state, [&] {
      const RoundPlan plan =
          tiling_.range.exists() ? planRange(/*masked=*/true) : planRow(0, 1, /*loadsAlways=*/true);
      early = request(e_.i32(0), plan, existing(e_.i32(0), plan));
    });
    if (!early)
      return prepared;
    firstRound_ = 1;
    return consume(*early, prepared);
  }

  /// A row whose slot is outside a table sees zeros there, and a formula such as a penalty then
  /// mostly folds away. So in the first read, such rows get loops of their own.
  Vals sweepByPresence(const Vals &state) {
    auto sweep = [&] { return tiling_.range.exists() ? sweepRange(state) : sweepRow(state); };
    const SmallVector<Value> guards = tableGuardsOf(op_);
    if (guards.empty() || !isFirstRead_)
      return sweep();
    Val isPresent = e_.i1(false);
    for (const Value guard : guards)
      isPresent = isPresent | e_(guard);
    return e_.ifElse(isPresent, sweep, [&] {
      reader_.assumeFalse(guards);
      // In a batch, the registers of the tables' packs take a second tile.
      const bool deepens = hasFloatSum(op_) && loadsPerPack(op_) > 2 && context_.schedule.aligned &&
                           context_.schedule.cluster == 1;
      const llvm::SaveAndRestore depth(depth_, deepens ? std::max(depth_, 2) : depth_);
      const Vals absent = sweep();
      reader_.assumeFalse({});
      return absent;
    });
  }

  Vals sweepRow(const Vals &state) {
    const int rounds = ceilDiv(map_.steps(), depth_);
    const int room = reader_.plainPacks(map_.columns) - (map_.unroll - 1) * map_.streamLength();
    const int plain = hasOneLoop(op_) ? 0 : std::max(room, 0) / (depth_ * map_.threads);
    const int edge = std::max(plain, firstRound_);
    const Vals middle = loop(e_.i32(firstRound_), e_.i32(edge), planRow(firstRound_, edge), state);
    return loop(e_.i32(edge), e_.i32(rounds), planRow(edge, rounds), middle);
  }

  /// For the rounds from `begin` up to `end`.
  [[nodiscard]] RoundPlan planRow(int begin, int end, bool loadsAlways = false) const {
    const int length = map_.streamLength();
    RoundPlan plan;
    for (int tile = 0; tile < depth_ && (begin * depth_ + tile) * map_.threads < length; ++tile) {
      const int first = (begin * depth_ + tile) * map_.threads;
      int last = ((end - 1) * depth_ + tile + 1) * map_.threads - 1;
      plan.push_back({.mayBeMissing = last >= length});
      // Without its first tile a round loads nothing, but the others are loaded before the test.
      if (tile == 0 && !loadsAlways)
        last = std::min(last, length - 1);
      for (int start = 0; start < map_.unroll * length && start + first < map_.packs();
           start += length)
        plan.back().packs.push_back(reader_.locate(start + first, start + last));
    }
    return plan;
  }

  Vals sweepRange(const Vals &state) {
    const int perRound = depth_ * map_.threads;
    const Val length = tiling_.streamLength();
    const Val rounds = (length + (perRound - 1)) / perRound;
    const Val lastStream = length * (map_.unroll - 1);
    const Val room = reader_.plainPacks(tiling_.endColumn()) - lastStream - tiling_.firstPack();
    const Val edge = isOverList(op_)
                         ? e_.i32(firstRound_)
                         : max(select(~room.isNegative(), room, 0) / perRound, firstRound_);
    const Vals middle = loop(e_.i32(firstRound_), edge, planRange(/*masked=*/false), state);
    return loop(edge, rounds, planRange(/*masked=*/true), middle);
  }

  [[nodiscard]] RoundPlan planRange(bool masked) const {
    RoundPlan plan(depth_,
                   {masked, SmallVector<Whereabouts>(map_.unroll, {false, masked, masked})});
    plan.front().packs.front().mayBeFirst = firstRound_ == 0;
    return plan;
  }

  Vals loop(Val begin, Val end, const RoundPlan &plan, const Vals &state) {
    return e_.forRange(begin, end, 1, state, [&](Val index, const Vals &carried) {
      Vals exists = existing(index, plan);
      return ifExists(std::exchange(exists.front(), {}), carried, [&] {
        Round round = request(index, plan, exists);
        const bool branches = llvm::any_of(exists, std::mem_fn(&Val::exists));
        const bool pins = pinsLoads_ || (branches && map_.threads >= simt::kWarpSize);
        return ifExists(pins ? e_.make<simt::PinLoadsOp>() : Val(), carried,
                        [&] { return consume(round, carried); });
      });
    });
  }

  Vals existing(Val round, const RoundPlan &plan) {
    const Val length = tiling_.streamLength();
    Vals exists;
    for (auto [tile, each] : llvm::enumerate(plan))
      exists.push_back(each.mayBeMissing ? offsetOf(round, static_cast<int>(tile)) < length
                                         : Val());
    return exists;
  }

  Round request(Val index, const RoundPlan &plan, const Vals &exists) {
    const Val length = tiling_.streamLength();
    Round round{.exists = exists};
    for (int tile = 0; tile < std::ssize(plan); ++tile) {
      round.tiles.push_back({index * depth_ + tile});
      const Val offset = offsetOf(index, tile);
      const Val first = offset + tiling_.firstPack();
      for (auto [stream, where] : llvm::enumerate(plan[tile].packs))
        round.tiles.back().packs.push_back(reader_.request(first + length * stream, where));
    }
    return round;
  }

  Vals consume(Round &round, Vals state) {
    for (auto [tile, exists] : llvm::zip_equal(round.tiles, round.exists))
      state = ifExists(exists, state, [&] { return update(state, tile); });
    return state;
  }

  Val offsetOf(Val round, int tile) {
    return round * (depth_ * map_.threads) + context_.member + tile * map_.threads;
  }

  Vals ifExists(Val exists, const Vals &state, Emitter::Branch body) {
    return e_.ifElse(exists, body, [&] { return state; });
  }

  Vals update(const Vals &state, Tile &tile) {
    // Edits are computed for a whole tile at once.
    if (isHeavy(op_) && op_.getOps<row::RecomputeOp>().empty())
      for (Pack &pack : tile.packs) {
        reader_.evaluate(pack);
        for (Part &part : parts_)
          if (!part.accumulator->isActive().exists())
            part.accumulator->digest(pack);
      }
    else
      reader_.evaluate(tile.packs);
    return eachActive(
        state, [&](Part &part, const Vals &own) { return part.accumulator->update(own, tile); });
  }

  Vals eachActive(const Vals &state, function_ref<Vals(Part &, const Vals &)> step) {
    Vals next;
    for (Part &part : parts_) {
      const Vals own = part.stateIn(state);
      next.append(ifExists(part.accumulator->isActive(), own, [&] { return step(part, own); }));
    }
    return next;
  }

  Emitter e_;
  row::SweepOp op_;
  TileMap map_;
  int depth_;
  bool pinsLoads_;
  Tiling tiling_;
  PackReader reader_;
  SweepContext context_;
  bool repeated_;
  bool isFirstRead_;
  /// Where the loops start: at 1 once `prepare` has taken round 0.
  int firstRound_ = 0;
  std::vector<Part> parts_;
};

void lowerStore(row::StoreOp op, Value member) {
  Emitter e(op);
  e.ifThen(e(member).equals(0), [&] {
    const Val column = e(op.getColumn()).toIndex();
    memref::StoreOp::create(e, op.getValue(), op.getBuffer(), ValueRange{op.getRow(), column});
  });
  op.erase();
}

void lowerFill(row::FillOp op, Value member, int threads) {
  Emitter e(op);
  e.forEach(e(op.getBegin()) + e(member).toIndex(), e(op.getEnd()), threads, [&](Val row) {
    memref::StoreOp::create(e, op.getValue(), op.getBuffer(), ValueRange{row, e.index(0)});
  });
  op.erase();
}

struct RowToLoops : impl::RowToLoopsBase<RowToLoops> {
  void runOnOperation() override {
    if (getOperation().isPublic() && failed(lower(getOperation())))
      signalPassFailure();
  }

  static LogicalResult lower(func::FuncOp kernel) {
    const FailureOr<Schedule> schedule = Schedule::of(kernel);
    if (failed(schedule))
      return failure();
    SmallVector<Operation *> work;
    const WalkResult listed = kernel.walk<WalkOrder::PreOrder>([&](Operation *op) -> WalkResult {
      auto sweep = dyn_cast<row::SweepOp>(op);
      if (sweep && !sweep.getWidth())
        return sweep.emitOpError("must first go through row-vectorize");
      if (!isa<row::SweepOp, row::StoreOp, row::FillOp>(op))
        return WalkResult::advance();
      work.push_back(op);
      return WalkResult::skip();
    });
    if (listed.wasInterrupted())
      return failure();

    // All blocks of a cluster go through the kernel up to its last split sweep, or to the end of
    // the branch or loop that holds it. The first block does the rest.
    Block &body = kernel.front();
    Operation *last = nullptr;
    for (Operation *op : work)
      if (auto sweep = dyn_cast<row::SweepOp>(op); sweep && schedule->cluster > 1 && isSplit(sweep))
        last = body.findAncestorOpInBlock(*op);
    auto clustered = llvm::count_if(work, [&](Operation *op) {
      return last && !last->isBeforeInBlock(body.findAncestorOpInBlock(*op));
    });
    auto wide = llvm::make_filter_range(kernel.getOps<row::SweepOp>(), isWide);
    const Operation *firstRead = wide.empty() ? nullptr : *wide.begin();
    Emitter e(&body.front());
    Val member = e.make<row::MemberOp>();
    int teams = 1;
    if (kernel->hasAttr(kIsSpreadAttr)) {
      teams = static_cast<int>(intAttrOr(kernel, kRowsPerUnitAttr, 1));
      member = member + e.make<row::IndexOp>().to(e.getI32Type()) % teams * schedule->team;
    }
    const bool endsInSweep = isa_and_present<row::SweepOp>(last);
    if (last && !endsInSweep) {
      e.setInsertionPointAfter(last);
      row::KeepLeaderOp::create(e);
    }
    for (Operation *op : work) {
      const int threads = schedule->team * (clustered > 0 ? schedule->cluster : teams);
      if (auto sweep = dyn_cast<row::SweepOp>(op)) {
        const bool repeated = threads > schedule->team && !isSplit(sweep);
        SweepLowering(sweep, *schedule, {repeated ? schedule->team : threads, member, repeated},
                      op == firstRead)
            .run(/*thenKeepLeader=*/endsInSweep && clustered == 1);
      } else if (auto store = dyn_cast<row::StoreOp>(op)) {
        lowerStore(store, member);
      } else {
        lowerFill(cast<row::FillOp>(op), member, threads);
      }
      --clustered;
    }
    return success();
  }
};

} // namespace
} // namespace samp::compiler
