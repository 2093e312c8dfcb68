// The end of a prefix: from the entries that the sweep has listed, or else from the row.

#include "compiler/emit/MarkPath.h"
#include "compiler/emit/Weights.h"
#include "compiler/gpu/Bracket.h"
#include "compiler/gpu/Candidates.h"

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
  }

  void publish(Exchange &exchange) override {
    if (!candidates_)
      return;
    above_->publish(exchange);
    candidates_->gather(exchange);
  }

  Vals collect() override {
    if (!candidates_) {
      markPath(e_, "prefix: a search of a narrow row");
      return results(
          searchByRadix(team_, entriesOfRow({}), Span::whole(e_, row_.ranking), target_, target_));
    }
    const Val count = candidates_->count();
    const Val above = above_->collect()[0];
    // Only the search adds up the list's weights, so until then they count as enough.
    Guess guess{state_[Lowest], state_[Highest], count, above,
                weighing_.exists() ? target_ : above + count};
    const Val mustList = weighing_.exists() ? Val() : target_ <= list_.capacity() / kListPerCount;
    if (mustList.exists())
      guess = Guess::of(e_.ifElse(
          mustList | isRight(guess), [&] { return guess.values(); },
          [&] { return guessAgain(guess).values(); }));
    const Vals listed = e_.ifElse(
        isRight(guess),
        [&] {
          const Bar bar = searchList(guess);
          return Vals{bar.entry, bar.reaching};
        },
        [&] { return Vals{guess.lowest, guess.reaching}; });
    guess.reaching = listed[1];
    const Vals found = e_.ifElse(
        isRight(guess), [&] { return Vals{listed[0], listed[1], guess.count}; },
        [&] {
          const Bar bar = searchRow(guess);
          if (mustList.exists())
            e_.ifThen(mustList, [&] { candidates_->listFrom(bar.entry); });
          return Vals{bar.entry, bar.reaching, target_.to(e_.getI32Type())};
        });
    Vals all = results({found[0], found[1]});
    all.push_back(mustList.exists() ? select(mustList, found[2], 0) : e_.i32(0));
    return all;
  }

private:
  enum : uint8_t { Lowest, Highest, Entries, Length, Above };

  /// A bracket, the entries inside it, and the weight of those above it and from its lowest on.
  struct Guess {
    Val lowest, highest, count, above, reaching;

    static Guess of(const Vals &parts) {
      return {parts[0], parts[1], parts[2], parts[3], parts[4]};
    }
    [[nodiscard]] Vals values() const { return {lowest, highest, count, above, reaching}; }
  };

  Val isRight(const Guess &guess) {
    const Val isInside = both(guess.above < target_, guess.reaching >= target_);
    return both(isInside, guess.count <= list_.capacity());
  }

  /// A sample places a count of tens of thousands too roughly for the list. After a miss the exact
  /// count is known close by, and one more read nearly always lists the end.
  Guess guessAgain(const Guess &wrong) {
    markPath(e_, "prefix: a second bracket");
    const Val isHigher = wrong.above >= target_;
    const Bar known{select(isHigher, wrong.highest + 1, wrong.lowest),
                    select(isHigher, wrong.above, wrong.reaching)};
    const Vals bracket = guessBracketFrom(row_, known, target_, list_.capacity());
    team_.clear(list_.length);
    team_.blockBarrier();
    auto listInside = [&](ArrayRef<Column> columns, const Vals &carried) {
      Val higher = carried[0];
      for (const Column &column : columns)
        higher = higher + both(column.inRow, column.entry > bracket[1]).to(higher.type());
      candidates_->offer(columns, [&](const Column &column) {
        return both(column.entry >= bracket[0], column.entry <= bracket[1]);
      });
      return Vals{higher};
    };
    const Val own = row_.foldAll({e_.i32(0)}, listInside, row_.isBrief() ? 4 : 1)[0];
    const Val above = reduceInBlock(team_, simt::Combiner::Add, own);
    const Val count = e_.load(list_.length, 0);
    return {bracket[0], bracket[1], count, above, above + count};
  }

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
          /*inFlight=*/candidates_ && weighing_.exists() && row_.isBrief() ? 4 : 1);
    };
  }

  Bar search(const RadixSource &source, Val lowest, Val highest, Val above) {
    const Span span{lowest, max(bitWidth(highest - lowest), 1).to(e_.getI32Type())};
    const Val left = target_ - above;
    const Bar bar = searchByRadix(team_, source, span, left, left);
    return {bar.entry, bar.reaching + above};
  }

  Bar searchList(const Guess &guess) {
    markPath(e_, "prefix: a search of the bracket");
    constexpr int kInFlight = 4;
    const Val count = guess.count, lowest = guess.lowest;
    const int threads = team_.threads();
    // Past the list's end, these repeat its last entry.
    auto entriesFrom = [&](Val first) {
      SmallVector<Column> columns;
      for (int next = 0; next < kInFlight; ++next) {
        const Val nth = first + next * threads;
        const Val entry = e_.load(list_.entries, min(nth, count - 1));
        columns.push_back(weighed({row_.ranking.key(entry), entry, nth < count}));
      }
      return columns;
    };
    const Val own = e_.forRange(team_.thread(), count, kInFlight * threads, {lowest},
                                [&](Val first, Vals best) {
                                  for (const Column &column : entriesFrom(first))
                                    best[0] = max(best[0], column.entry);
                                  return best;
                                })[0];
    const RadixSource source = [&](EntryConsumer consume) {
      e_.forEach(team_.thread(), count, kInFlight * threads,
                 [&](Val first) { consume(entriesFrom(first)); });
    };
    return search(source, lowest, reduceInBlock(team_, simt::Combiner::Max, own), guess.above);
  }

  /// The guess was wrong, but it shows where to look. Below the bracket, a window next to it comes
  /// first: most of a row's entries would otherwise crowd into a few bins.
  Bar searchRow(const Guess &guess) {
    markPath(e_, "prefix: a search of a wide row");
    const Val lowest = guess.lowest, highest = guess.highest;
    const Val above = guess.above, reaching = guess.reaching;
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
  std::unique_ptr<Merge> above_;
};

} // namespace

void attachTeamPrefixes(MLIRContext &context) {
  attachBlockStep<row::TeamBracketOp, guessBracket>(context);
  attachMerge<row::TeamPrefixOp, PrefixMerge>(context);
}

} // namespace samp::compiler
