// Threads form groups, and the k-th best of the groups' leaders is a *bar* that the row's k-th best
// entry reaches. With 2k groups or more, few other entries do.

#include "compiler/gpu/Candidates.h"

using namespace mlir;

namespace samp::compiler {
namespace {

using simt::Combiner;
using simt::kWarpSize;

class ThresholdSelect {
public:
  ThresholdSelect(const SelectContext &context, const Candidates &candidates)
      : context_(context), team_(context.team), e_(context.e), candidates_(candidates),
        packs_(context.order, context.map.packs()), type_(packs_.type(e_)),
        groups_(std::clamp(2 * powerOfTwoFrom(context.k), kWarpSize, team_.threads())),
        helpers_(team_.threads() / groups_), group_(team_.thread() / helpers_),
        helper_(team_.thread() % helpers_) {}

  void run() {
    const Vals best = e_(context_.op.getState());
    const Val barCell = team_.allocate(type_, 1);

    // With fewer than k leaders, every entry is a candidate.
    e_.ifThen(team_.thread().equals(0), [&] { e_.store(e_.constant(type_, 1), barCell, 0); });
    findBar(leaderOfGroup(best.front()), barCell);
    collect(best, e_.load(barCell, 0));
    team_.barrier();
  }

private:
  /// The best entry of this thread's `group_`, across the team. Neighbouring threads belong to
  /// different groups, because real rows have their winners side by side.
  Val leaderOfGroup(Val best) {
    const int pitch = groups_ + 1; // The padding keeps the transposed reads on distinct banks.
    const Val bests = team_.allocate(type_, int64_t{helpers_} * pitch);
    e_.store(best, bests, team_.thread() + team_.thread() / groups_);
    team_.blockBarrier();
    Val leader = e_.reduce(Combiner::Max, e_.load(bests, helper_ * pitch + group_), helpers_);
    const int blocks = team_.blocks();
    if (blocks == 1)
      return leader;

    const Val leaders = team_.allocate(type_, int64_t{blocks} * groups_);
    const Val place = team_.block() * groups_ + group_;
    team_.awaitBlocks();
    e_.ifThen(helper_ < blocks, [&] {
      for (int first = 0; first < blocks; first += helpers_)
        e_.store(leader, team_.inBlock(leaders, helper_ + first), place);
    });
    team_.barrier();
    for (int first = 0; first < blocks; first += helpers_)
      leader = max(leader, e_.load(leaders, (helper_ + first) % blocks * groups_ + group_));
    return e_.reduce(Combiner::Max, leader, std::min(helpers_, blocks));
  }

  void findBar(Val leader, Val barCell) {
    const Val leaders = team_.allocate(type_, groups_);
    const Val speaks = helper_.equals(0);
    e_.ifThen(speaks, [&] { e_.store(leader, leaders, group_); });
    team_.blockBarrier();
    // In stages, so that a small team's many loads do not all wait in registers.
    constexpr int kLoadsInFlight = 8;
    const int stage = std::min(groups_, helpers_ * kLoadsInFlight);
    const Vals counted =
        e_.forRange(e_.i32(0), groups_, stage, {e_.i32(0)}, [&](Val from, Vals sum) {
          const Val own = from + helper_;
          for (int first = 0; first < stage; first += helpers_)
            sum[0] = sum[0] + (e_.load(leaders, own + first) > leader).to(e_.getI32Type());
          return sum;
        });
    const Val isKth = e_.reduce(Combiner::Add, counted[0], helpers_).equals(context_.k - 1);
    e_.ifThen(both(isKth & speaks, leader.differs(0)), [&] { e_.store(leader, barCell, 0); });
    team_.blockBarrier();
  }

  /// A thread's candidates are in the packs that it remembers, unless even the last of those
  /// reaches the bar. Then it is *crowded*, and its warp reads all of its packs again.
  void collect(const Vals &best, Val bar) {
    auto offer = [&](Val pack) {
      candidates_.offer(context_.visit(pack), [&](const Column &column) {
        return packs_.entry(column.key, pack) >= bar;
      });
    };
    const Val crowded = best.back() >= bar;
    for (const Val entry : llvm::drop_end(best))
      e_.ifThen(both(entry >= bar, ~crowded), [&] { offer(packs_.position(entry)); });

    const TileMap &map = context_.map;
    const Val firstOfWarp = team_.member() - team_.lane();
    e_.forEachBit(e_.make<simt::BallotOp>(e_.getI32Type(), crowded), [&](Val lane) {
      const Val member = firstOfWarp + lane;
      e_.forEach(team_.lane(), map.steps() * map.unroll, kWarpSize, [&](Val item) {
        const Val offset = item / map.unroll * map.threads + member;
        const Val pack = item % map.unroll * map.streamLength() + offset;
        e_.ifThen(both(offset < map.streamLength(), pack < map.packs()), [&] { offer(pack); });
      });
    });
  }

  const SelectContext &context_;
  Team &team_;
  Emitter &e_;
  const Candidates &candidates_;
  Ranking packs_;
  Type type_;
  int groups_;
  /// The threads that work on one group's leader, and this thread's part in that.
  int helpers_;
  Val group_;
  Val helper_;
};

} // namespace

void selectByThreshold(const SelectContext &context, const Candidates &candidates) {
  ThresholdSelect(context, candidates).run();
}

} // namespace samp::compiler
