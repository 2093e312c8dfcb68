// `row.team_bracket`: guesses from a sample of a row between which two entries a prefix ends.

#include "compiler/emit/MarkPath.h"
#include "compiler/emit/Weights.h"
#include "compiler/kernel/Heuristics.h"
#include "compiler/select/RadixSelect.h"
#include "compiler/select/Steps.h"
#include "compiler/select/Visitor.h"

using namespace mlir;

namespace samp::compiler {
namespace {

class Bracket {
public:
  Bracket(const Visitor &row, Val target, const Weighing &weighing, int capacity)
      : row_(row), team_(row.team), e_(row.e), target_(target), weighing_(weighing),
        capacity_(capacity),
        packs_(std::min(std::min(kBracketColumns, kBracketColumnsOfThread * team_.threads()) /
                            row.map.width,
                        row.map.packs())),
        share_(static_cast<double>(packs_) / row.map.packs()) {}

  /// The lowest and the highest entry.
  Vals run() {
    markPath(e_, "guess: a bracket from a sample");
    readSample();
    const Val rank = weighing_.hasMasses() ? rankByOwnMasses()
                     : weighing_.exists()  ? rankByMass()
                                           : toFloat(target_) * share_;
    Val wanted = marginFor(rank);
    // Masses that the sample has missed may lie on either side.
    if (weighing_.hasMasses())
      wanted = max(wanted, room() / 3);
    Val fromTop = rank + wanted <= room();
    if (!weighing_.exists())
      fromTop = fromTop | (target_ <= capacity_ / kListPerCount);
    const Val margin = min(wanted, select(fromTop, e_.f32(room()) - rank, room() / 2));
    return between(select(~fromTop, rank - margin, 0), rank + margin, margin);
  }

private:
  Val toInteger(Val number) { return e_.make<arith::FPToUIOp>(e_.getI32Type(), number); }

  /// How many ranks of the sample a bracket may span.
  [[nodiscard]] double room() const { return kBracketFill * capacity_ * share_; }

  /// An exact square root would call a function, which slows the whole kernel.
  static Val marginFor(Val ranks) {
    return fma(exp2(log2(ranks) * 0.5), kDeviations, kLeastMargin);
  }

  /// Before the first rank, the bracket is open at the top.
  Vals between(Val firstRank, Val lastRank, Val margin) {
    const Val slack = toInteger(margin * 0.25);
    const Vals ranks{toInteger(lastRank) + 1, toInteger(max(firstRank, 0))};
    Type type = row_.ranking.type(e_);
    const Val searches = select(ranks[1] > 0, e_.i32(2), 1);
    const Vals whole{e_.constant(type, 0), e_.constant(type, -1)};
    return e_.forRange(e_.i32(0), searches, 1, whole, [&](Val nth, const Vals &found) {
      const Val isLow = nth.equals(0);
      const Val reaching = select(isLow, ranks[0], ranks[1]);
      const Val bound =
          selectHeld(team_, sample_, row_.ranking.bits(), reaching, reaching + slack).lowest;
      // The sweep's `Bound` treats a pack's equal values alike, so both ends move out to the edge
      // of their pack. An entry's lowest bits are its lane, inverted.
      const int lanes = row_.map.width - 1;
      return Vals{select(isLow, bound & ~lanes, found[0]),
                  select(isLow, found[1], max(bound, found[0]) | lanes)};
    });
  }

  void readSample() {
    const int spacing = row_.map.packs() / packs_, excess = row_.map.packs() % packs_;
    SmallVector<std::pair<Val, Visitor::Request>> requests;
    for (int first = 0; first < packs_; first += team_.threads()) {
      const Val index = team_.thread() + first;
      const Val nth = min(index, packs_ - 1);
      requests.emplace_back(first + team_.threads() > packs_ ? index < packs_ : Val(),
                            row_.request(nth * spacing + nth * excess / packs_ + spacing / 2));
    }
    simt::WarpBarrierOp::create(e_);
    for (auto &[exists, request] : requests)
      for (const Column &column : row_.evaluate(std::move(request))) {
        sample_.push_back(select(both(exists, column.inRow), column.entry, 0));
        masses_.push_back(column.mass);
      }
  }

  /// A prefix's mass is mostly in a few entries, which a sample misses. The rest is in many small
  /// ones. So this bisects for the weight below which the sample has its share of the rest.
  Val rankByMass() {
    constexpr int kSteps = 10, kUnit = 1 << 16;
    const Vals masses = llvm::map_to_vector(sample_, [&](Val entry) {
      return select(entry > 0, weighing_.mass(row_.order.value(row_.ranking.key(entry))), 0);
    });
    const Val scale = e_.f32(kUnit / share_) / max(weighing_.rest, 1 / kUnitWeight);
    const double widest = -std::log2(kUnitWeight);
    const Val exponent = e_.forRange(
        e_.i32(0), kSteps, 1, {e_.f32(widest), e_.f32(-widest / 2)}, [&](Val, const Vals &state) {
          const Val middle = state[0] + state[1];
          const Val pivot = exp2(middle);
          Val below = e_.f32(0);
          for (const Val mass : masses)
            below = below + select(mass < pivot, mass, 0);
          const Val isShort = reduceInBlock(team_, simt::Combiner::Add,
                                            toInteger(clamp(below * scale, 0, kUnit))) < kUnit;
          team_.blockBarrier();
          return Vals{select(isShort, middle, state[0]), state[1] * 0.5};
        })[0];
    const Val pivot = exp2(exponent);
    Val count = e_.i32(0);
    for (const Val mass : masses)
      count = count + (mass >= pivot).to(count.type());
    return toFloat(reduceInBlock(team_, simt::Combiner::Add, count));
  }

  /// The same where masses do not follow the order. This bisects for the key, and no one entry
  /// counts for much, since a large mass is in the sample by luck.
  Val rankByOwnMasses() {
    constexpr int kKeyBits = 20, kUnit = 1 << 16;
    const Val isLightFirst = weighing_.rest < 0;
    const Val scale = e_.f32(kUnit / share_) / max(abs(weighing_.rest), 1 / kUnitWeight);
    Vals heads, parts;
    for (auto [entry, mass] : llvm::zip_equal(sample_, masses_)) {
      heads.push_back(row_.ranking.head(entry));
      parts.push_back(select(entry > 0, clamp(mass * scale, 0, kUnit / 4.0), 0));
    }
    const Val pivot =
        e_.forRange(e_.i32(0), kKeyBits, 1, {e_.i32(0)}, [&](Val step, const Vals &state) {
          const Val raised = state[0] | e_.i32(1U << 31) >> step;
          Val light = e_.f32(0);
          for (auto [head, part] : llvm::zip_equal(heads, parts))
            light = light + select((head < raised) ^ isLightFirst, part, 0);
          const Val isShort = reduceInBlock(team_, simt::Combiner::Add, toInteger(light)) < kUnit;
          team_.blockBarrier();
          return Vals{select(isShort ^ isLightFirst, raised, state[0])};
        })[0];
    Val count = e_.i32(0);
    for (const Val head : heads)
      count = count + (head > pivot).to(count.type());
    return toFloat(reduceInBlock(team_, simt::Combiner::Add, count));
  }

  const Visitor &row_;
  Team &team_;
  Emitter &e_;
  Val target_;
  Weighing weighing_;
  int capacity_;
  int packs_;
  double share_;
  /// Zero stands for no entry.
  Vals sample_;
  Vals masses_;
};

} // namespace

Vals guessBracket(Team &team, row::TeamBracketOp op) {
  const Visitor row(team, op);
  Emitter &e = row.e;
  const auto capacity = static_cast<int>(op.getCapacity());
  return e.ifElse(
      e(op.getGuard()),
      [&] { return Bracket(row, e(op.getTarget()), Weighing::of(e, op), capacity).run(); },
      [&] { return Vals(2, e.constant(row.ranking.type(e), 0)); });
}

} // namespace samp::compiler
