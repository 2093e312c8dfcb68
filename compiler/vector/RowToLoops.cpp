#include "compiler/Passes.h"
#include "compiler/kernel/SweepShape.h"
#include "compiler/vector/Accumulator.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;

namespace samp::compiler {

#define GEN_PASS_DEF_ROWTOLOOPS
#include "compiler/Passes.h.inc"

namespace {

/// The schedule's depth is for packs of one 16-byte load. Larger ones take as many more registers.
int depthFor(row::SweepOp sweep, const Schedule &schedule) {
  int64_t bits = 0;
  for (row::LoadPackOp load : sweep.getOps<row::LoadPackOp>())
    bits += load.getType().getNumElements() * load.getType().getElementTypeBitWidth();
  return std::max(1, schedule.depth / std::max(1, ceilDiv(bits / 8, kPackBytes)));
}

/// Near branches, LLVM and ptxas move each load down to its use, which leaves one in flight. They
/// cannot if the uses are in a branch on this condition, which always holds. It is for whole warps.
Val pinLoads(Emitter &e) {
  simt::WarpBarrierOp::create(e);
  return e.make<simt::BallotOp>(e.getI32Type(), e.constant(e.getI1Type(), 1)).differs(0);
}

/// Edge packs, divisions and the filter of a large k all branch.
bool needsPinnedLoads(row::SweepOp sweep, const Schedule &schedule) {
  const bool filters = llvm::any_of(traitsOf(sweep), [&](const AccumulatorTraits &each) {
    return schedule.algorithmFor(each.k) == row::Algorithm::Estimate;
  });
  const bool inBranch = !isa<func::FuncOp>(sweep->getParentOp()) && hasFloatSum(sweep);
  return isWide(sweep) && schedule.team >= simt::kWarpSize && packWidth(sweep) > 1 &&
         (filters || inBranch || !schedule.aligned || !sweep.getOps<arith::DivFOp>().empty());
}

/// Out of a loop around a sweep, LLVM would hoist every column's index, and then spill them. It
/// cannot see that a shuffle from the thread's own lane changes nothing.
Val freshMember(Val member, row::SweepOp sweep, int threads) {
  if (!sweep->getParentOfType<scf::WhileOp>())
    return member;
  return member.emitter().shuffleXor(member, 0) % threads;
}

TileMap tileMapFor(row::SweepOp sweep, int threads, int depth) {
  TileMap map{static_cast<int>(sweep.getColumns()), packWidth(sweep), threads};
  if (keepsSlots(sweep))
    return TileMap::forSlots(map.columns, map.width, threads);
  if (hasFloatSum(sweep))
    return TileMap::forSums(map.columns, map.width, threads);
  // Any tile will do, so take as few rounds of loads as the depth allows, all equally full.
  const int packs = std::max(map.packs(), 1);
  const int rounds = ceilDiv(packs, int64_t{threads} * kTileUnroll * depth);
  map.unroll = ceilDiv(packs, int64_t{threads} * rounds);
  return map;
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
  SweepLowering(row::SweepOp sweep, const Schedule &schedule, const Crew &crew)
      : e_(sweep), op_(sweep), map_(tileMapFor(sweep, crew.threads, depthFor(sweep, schedule))),
        depth_(hasFloatSum(sweep) ? depthFor(sweep, schedule) : 1),
        pinsLoads_(needsPinnedLoads(sweep, schedule)), reader_(e_, sweep, map_, schedule.aligned),
        context_{e_, schedule, map_, reader_, freshMember(e_(crew.member), sweep, crew.threads)},
        repeated_(crew.repeated) {
    if (repeated_) {
      context_.stores = e_(crew.member) < crew.threads;
      context_.member = context_.member % crew.threads;
    }
    for (LoweredAccumulator op : sweep.getOps<LoweredAccumulator>())
      parts_.push_back({op.lower(context_)});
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
    const int rounds = ceilDiv(map_.steps(), depth_);
    int plain = rounds;
    while (plain > 0 && reachesEnd(plain - 1))
      --plain;
    state = loop(plain, rounds, loop(0, plain, state));

    for (Part &part : parts_)
      part.merged = part.accumulator->merge(part.stateIn(state));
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

  struct TileRequest {
    Val step;
    Val exists;
    std::vector<PackReader::Request> packs;
  };

  /// The positions within a stream that tile `tile` of the rounds [begin, end) may have.
  [[nodiscard]] PackReader::Range offsets(int begin, int end, int tile) const {
    return {(begin * depth_ + tile) * map_.threads,
            ((end - 1) * depth_ + tile + 1) * map_.threads - 1};
  }

  [[nodiscard]] bool reachesEnd(int round) const {
    const int last =
        (map_.unroll - 1) * map_.streamLength() + offsets(round, round + 1, depth_ - 1).last;
    return !reader_.isInterior({last, last});
  }

  Vals loop(int begin, int end, const Vals &state) {
    return e_.forRange(e_.i32(begin), end, 1, state, [&](Val round, const Vals &carried) {
      auto exists = [&](int tile) {
        const bool always = offsets(begin, end, tile).last < map_.streamLength();
        return always ? Val() : offsetOf(round, tile) < map_.streamLength();
      };
      return ifExists(exists(0), carried, [&] {
        SmallVector<TileRequest> tiles;
        for (int tile = 0; tile < depth_; ++tile)
          if (const auto range = offsets(begin, end, tile); range.first < map_.streamLength())
            tiles.push_back({round * depth_ + tile, tile == 0 ? Val() : exists(tile),
                             request(offsetOf(round, tile), range, tile > 0)});

        auto updateAll = [&] {
          Vals next = carried;
          for (TileRequest &tile : tiles)
            next = ifExists(tile.exists, next, [&] { return update(next, tile); });
          return next;
        };
        const bool branches = llvm::any_of(tiles, [](auto &tile) { return tile.exists.exists(); });
        const bool pins = pinsLoads_ || (branches && map_.threads >= simt::kWarpSize);
        return ifExists(pins ? pinLoads(e_) : Val(), carried, updateAll);
      });
    });
  }

  Val offsetOf(Val round, int tile) {
    return round * (depth_ * map_.threads) + context_.member + tile * map_.threads;
  }

  Vals ifExists(Val exists, const Vals &state, Emitter::Branch body) {
    return e_.ifElse(exists, body, [&] { return state; });
  }

  /// Loads a tile's packs. If the tile `mayNotExist`, its offset may lie past the streams' end.
  std::vector<PackReader::Request> request(Val offset, PackReader::Range range, bool mayNotExist) {
    if (!mayNotExist)
      range.last = std::min(range.last, map_.streamLength() - 1);
    std::vector<PackReader::Request> packs(
        std::min(map_.unroll, ceilDiv(map_.packs() - range.first, map_.streamLength())));
    for (auto [stream, pack] : llvm::enumerate(packs)) {
      const int start = static_cast<int>(stream) * map_.streamLength();
      pack = reader_.request(offset + start, {start + range.first, start + range.last});
    }
    return packs;
  }

  Vals update(const Vals &state, TileRequest &request) {
    Tile tile{request.step};
    for (PackReader::Request &pack : request.packs)
      tile.packs.push_back(reader_.evaluate(std::move(pack)));
    Vals next;
    for (Part &part : parts_)
      next.append(part.accumulator->update(part.stateIn(state), tile));
    return next;
  }

  Emitter e_;
  row::SweepOp op_;
  TileMap map_;
  int depth_;
  bool pinsLoads_;
  PackReader reader_;
  SweepContext context_;
  bool repeated_;
  std::vector<Part> parts_;
};

/// An input of one column may be a number: a null pointer, with the bits in place of the stride.
Val loadOrNumber(Emitter &e, Value buffer, Value row, Val column) {
  auto load = [&] {
    return Vals{e.make<memref::LoadOp>(buffer, ValueRange{row, column.toIndex()})};
  };
  auto type = cast<MemRefType>(buffer.getType());
  if (type.getDimSize(1) != 1 || simt::isShared(buffer))
    return load()[0];
  return e.ifElse(e.make<memref::ExtractAlignedPointerAsIndexOp>(buffer).differs(0), load, [&] {
    const Val stride = e(memref::ExtractStridedMetadataOp::create(e, buffer).getStrides().front());
    return Vals{
        stride.to(e.getIntegerType(type.getElementTypeBitWidth())).bitcast(type.getElementType())};
  })[0];
}

void lowerLoad(row::LoadOp op) {
  Emitter e(op);
  auto load = [&] { return Vals{loadOrNumber(e, op.getBuffer(), op.getRow(), e(op.getColumn()))}; };
  const Vals value =
      e.ifElse(e(op.getGuard()), load, [&] { return Vals{e.constant(op.getType(), 0)}; });
  op.replaceAllUsesWith(value.front().get());
  op.erase();
}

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
    if (failed(lower(getOperation())))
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
    Emitter e(&body.front());
    Value member = e.make<row::MemberOp>();
    const bool endsInSweep = isa_and_present<row::SweepOp>(last);
    if (last && !endsInSweep) {
      e.setInsertionPointAfter(last);
      row::KeepLeaderOp::create(e);
    }
    for (Operation *op : work) {
      const int threads = schedule->team * (clustered > 0 ? schedule->cluster : 1);
      if (auto sweep = dyn_cast<row::SweepOp>(op)) {
        const bool repeated = threads > schedule->team && !isSplit(sweep);
        SweepLowering(sweep, *schedule, {repeated ? schedule->team : threads, member, repeated})
            .run(/*thenKeepLeader=*/endsInSweep && clustered == 1);
      } else if (auto store = dyn_cast<row::StoreOp>(op)) {
        lowerStore(store, member);
      } else {
        lowerFill(cast<row::FillOp>(op), member, threads);
      }
      --clustered;
    }
    kernel.walk(lowerLoad);
    return success();
  }
};

} // namespace
} // namespace samp::compiler
