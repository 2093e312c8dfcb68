// The end of a prefix: from the entries that the sweep has listed, or else from the row.

#include "compiler/emit/Weights.h"
#include "compiler/gpu/Candidates.h"
#include "compiler/gpu/RadixSearch.h"

using namespace mlir;

namespace samp::compiler {
namespace {

class PrefixMerge : public Merge {
public:
  PrefixMerge(Team &team, row::TeamPrefixOp op)
      : row_(team, op), team_(team), e_(row_.e), target_(e_(op.getTarget())),
        weighing_(Weighing::of(e_, op)), state_(e_(op.getState())) {
    if (state_.empty())
      return;
    list_ = {state_[Entries], state_[Length]};
    candidates_.emplace(row_, list_);
    above_ = makeReduction(team, simt::Combiner::Add, state_[Above]);
    if (weighing_.exists())
      within_ = makeReduction(team, simt::Combiner::Add, state_[Within]);
  }

  void publish(Exchange &exchange) override {
    if (!candidates_)
      return;
    above_->publish(exchange);
    if (within_)
      within_->publish(exchange);
    candidates_->gather(exchange);
  }

  Vals collect() override {
    if (!candidates_)
      return results(
          searchByRadix(team_, entriesOfRow({}), Span::whole(e_, row_.ranking), target_, target_));
    const Val count = candidates_->count();
    const Val above = above_->collect()[0];
    const Val reaching = above + (within_ ? within_->collect()[0] : count);
    const Val mustList = weighing_.exists() ? Val() : target_ <= list_.capacity() / kListPerCount;
    const Val isInside = both(above < target_, reaching >= target_);
    const Vals found = e_.ifElse(
        both(isInside, count <= list_.capacity()),
        [&] {
          const Bar bar = searchList(count, above);
          return Vals{bar.entry, bar.reaching, count};
        },
        [&] {
          const Bar bar = searchRow(above, reaching);
          if (mustList.exists())
            e_.ifThen(mustList, [&] { candidates_->listFrom(bar.entry); });
          return Vals{bar.entry, bar.reaching, target_.to(e_.getI32Type())};
        });
    Vals all = results({found[0], found[1]});
    all.push_back(mustList.exists() ? select(mustList, found[2], 0) : e_.i32(0));
    return all;
  }

private:
  enum : uint8_t { Lowest, Highest, Entries, Length, Above, Within };

  Column weighed(Column column) {
    if (weighing_.exists())
      column.weight = weighing_.weight(row_.order.value(column.key));
    return column;
  }

  /// Those up to `highest`, if that exists.
  RadixSource entriesOfRow(Val highest) {
    return [this, highest](EntryConsumer consume) {
      row_.visitAll(
          [&](ArrayRef<Column> columns) {
            consume(llvm::map_to_vector(columns, [&](Column column) {
              column.inRow = both(column.inRow, highest.exists() ? column.entry <= highest : Val());
              return weighed(column);
            }));
          },
          /*inFlight=*/candidates_ && row_.isBrief() ? 4 : 1);
    };
  }

  Bar search(const RadixSource &source, Val lowest, Val highest, Val above) {
    const Span span{lowest, max(bitWidth(highest - lowest), 1).to(e_.getI32Type())};
    const Val left = target_ - above;
    const Bar bar = searchByRadix(team_, source, span, left, left);
    return {bar.entry, bar.reaching + above};
  }

  Bar searchList(Val count, Val above) {
    const Val lowest = state_[Lowest];
    const Val own = e_.forRange(team_.thread(), count, team_.threads(), {lowest},
                                [&](Val nth, const Vals &best) {
                                  return Vals{max(best[0], e_.load(list_.entries, nth))};
                                })[0];
    const RadixSource source = [&](EntryConsumer consume) {
      e_.forEach(team_.thread(), count, team_.threads(), [&](Val nth) {
        const Val entry = e_.load(list_.entries, nth);
        consume({weighed({row_.ranking.key(entry), entry})});
      });
    };
    return search(source, lowest, reduceInBlock(team_, simt::Combiner::Max, own), above);
  }

  /// The guess was wrong, but it shows where to look. Below the bracket, a window next to it comes
  /// first: most of a row's entries would otherwise crowd into a few bins.
  Bar searchRow(Val above, Val reaching) {
    const Val lowest = state_[Lowest], highest = state_[Highest];
    Type type = lowest.type();
    const Val top = e_.constant(type, llvm::maxUIntN(row_.ranking.bits()));
    const Val isHigher = above >= target_;
    const Val isLower = both(reaching < target_, lowest > 0);
    const Val step = min(min(highest, top) - lowest, lowest / 4) * 4;
    auto choose = [&](Val higher, Val within, Val lower) {
      return select(isHigher, higher, select(isLower, lower, within));
    };
    enum : uint8_t { Goes, From, To, Before, End };
    const Vals last = e_.whileLoop(
        {e_.i1(true), choose(highest + 1, lowest, lowest - max(step, 1)),
         choose(top, min(highest, top), lowest - 1),
         choose(e_.constant(above.type(), 0), above, reaching), lowest},
        [](const Vals &window) { return window[Goes]; },
        [&](const Vals &window) {
          const Bar bar =
              search(entriesOfRow(window[To]), window[From], window[To], window[Before]);
          return Vals{both(bar.reaching < target_, window[From] > 0), e_.constant(type, 0),
                      window[From] - 1, bar.reaching, bar.entry};
        });
    return {last[End], last[Before]};
  }

  /// A search may stop at a key that no entry can have: that of -0, or one below that of -inf.
  Vals results(const Bar &bar) {
    const Val key = row_.ranking.key(bar.entry);
    const Val value = row_.order.value(key);
    const Val wide = value.to(e_.getF32Type());
    const Val canTie = row_.order.key(value).equals(key);
    return {select(wide.equals(wide), wide, -std::numeric_limits<double>::infinity()),
            select(canTie, min(row_.ranking.position(bar.entry), row_.map.columns) + 1,
                   row_.map.columns),
            bar.reaching};
  }

  Visitor row_;
  Team &team_;
  Emitter &e_;
  Val target_;
  Weighing weighing_;
  Vals state_;
  CandidateList list_;
  std::optional<Candidates> candidates_;
  std::unique_ptr<Merge> above_, within_;
};

} // namespace

void attachTeamPrefixes(MLIRContext &context) {
  attachBlockStep<row::TeamBracketOp, guessBracket>(context);
  attachMerge<row::TeamPrefixOp, PrefixMerge>(context);
}

} // namespace samp::compiler
