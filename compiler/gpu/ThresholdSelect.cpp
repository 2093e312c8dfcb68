// Threads form groups. An entry that k of the groups' leaders reach is a *bar* that the row's k-th
// best entry reaches. With 2k groups or more, few other entries do.

#include "compiler/emit/MarkPath.h"
#include "compiler/gpu/CountingRank.h"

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
    // A cluster has time to spare for reading each thread's best pack again, just in case.
    std::optional<Visitor::Request> early;
    if (team_.blocks() > 1)
      early = context_.request(min(packs_.position(best.front()), context_.tiling.lastPack()));

    // Neighbouring threads belong to different groups, because real rows have their winners side by
    // side.
    const int pitch = groups_ + 1; // The padding keeps the transposed reads on distinct banks.
    const Val bests = team_.allocate(type_, int64_t{helpers_} * pitch);
    // By the time that any thread is crowded, none reads the bests.
    const CandidateList crowded = emptyList(team_, bests);
    if (best.size() > 2)
      wanted_ = emptyList(team_, team_.scratch(e_.getI32Type(), int64_t{2} * team_.threads()));
    e_.store(best.front(), bests, team_.thread() + team_.thread() / groups_);
    team_.blockBarrier();
    const Val inBlock =
        e_.reduce(Combiner::Max, e_.load(bests, helper_ * pitch + group_), helpers_);
    bar_ = findBar(team_, packs_, listLeaders(acrossBlocks(inBlock)), e_.i32(groups_), context_.k);
    offerOwn(best, std::move(early), crowded);
    team_.blockBarrier();
    offerListed(crowded);
  }

private:
  /// Offers or lists the thread's remembered packs that reach the bar. If others may reach it too,
  /// the thread is *crowded*, and lists itself.
  void offerOwn(const Vals &best, std::optional<Visitor::Request> early,
                const CandidateList &crowded) {
    const Val isCrowded = both(best[1] >= bar_, wanted_ ? best[2] >= packs_.head(bar_) : Val());
    markPath(e_, "selection: a crowded thread", isCrowded);
    auto wants = [&](int place) { return both(best[place] >= bar_, ~isCrowded); };
    crowded.append({team_.member().to(type_)}, {isCrowded});
    const bool offersBest = early || !wanted_;
    if (offersBest)
      e_.ifThen(wants(0), [&] {
        offer(early ? std::move(*early) : context_.request(packs_.position(best[0])));
      });
    if (!wanted_)
      return;
    Vals packs, passing;
    for (int place = offersBest ? 1 : 0; place < 2; ++place) {
      packs.push_back(packs_.position(best[place]));
      passing.push_back(wants(place));
    }
    wanted_->append(packs, passing);
  }

  /// The best of the blocks' leaders of this thread's group.
  Val acrossBlocks(Val leader) {
    const int blocks = team_.blocks();
    if (blocks == 1)
      return leader;
    const Val leaders = team_.allocate(type_, int64_t{blocks} * groups_);
    Exchange exchange(team_, /*toAll=*/true);
    exchange.expect(leaders, blocks * groups_);
    const Val place = team_.block() * groups_ + group_;
    e_.ifThen(helper_ < blocks, [&] {
      for (int first = 0; first < blocks; first += helpers_)
        exchange.send(leader, leaders, place, helper_ + first);
    });
    exchange.receive();
    for (int first = 0; first < blocks; first += helpers_)
      leader = max(leader, e_.load(leaders, (helper_ + first) % blocks * groups_ + group_));
    return e_.reduce(Combiner::Max, leader, std::min(helpers_, blocks));
  }

  Val listLeaders(Val leader) {
    const Val leaders = team_.allocate(type_, groups_);
    e_.ifThen(helper_.equals(0), [&] { e_.store(leader, leaders, group_); });
    team_.blockBarrier();
    return leaders;
  }

  void offer(Visitor::Request request) {
    const Val pack = request.pack;
    candidates_.offer(context_.evaluate(std::move(request)),
                      [&](const Column &column) { return packs_.entry(column.key, pack) >= bar_; });
  }

  /// The whole block shares the wanted packs and all those of the crowded threads, so that it waits
  /// for memory about once.
  void offerListed(const CandidateList &crowded) {
    const TileMap &map = context_.map;
    const Val length = context_.tiling.streamLength();
    const Val end = context_.tiling.endPack();
    const Val perMember = context_.tiling.steps() * map.unroll;
    const Val ofCrowded = e_.load(crowded.length, 0) * perMember;
    const Val items = wanted_ ? ofCrowded + e_.load(wanted_->length, 0) : ofCrowded;
    auto packOfCrowded = [&](Val item) {
      const Val member = e_.load(crowded.entries, item / perMember).to(e_.getI32Type());
      const Val nth = item % perMember;
      const Val offset = nth / map.unroll * map.threads + member;
      const Val pack = nth % map.unroll * length + offset;
      const Val exists = offset < length;
      return select(exists, pack + context_.tiling.firstPack(), end);
    };
    e_.forEach(team_.thread(), items, team_.threads(), [&](Val item) {
      const Val pack = e_.ifElse(
          wanted_ ? item < ofCrowded : Val(), [&] { return Vals{packOfCrowded(item)}; },
          [&] { return Vals{e_.load(wanted_->entries, item - ofCrowded)}; })[0];
      e_.ifThen(pack < end, [&] { offer(context_.request(pack)); });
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
  Val bar_;
  /// Single packs that reach the bar. Only threads that know their third best can vouch for two.
  std::optional<CandidateList> wanted_;
};

} // namespace

void selectByThreshold(const SelectContext &context, const Candidates &candidates) {
  ThresholdSelect(context, candidates).run();
}

} // namespace samp::compiler
