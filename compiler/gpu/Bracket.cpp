// Guesses from a sample of a row between which two entries a prefix ends.

#include "compiler/emit/Weights.h"
#include "compiler/gpu/Candidates.h"
#include "compiler/gpu/RadixSearch.h"
#include "mlir/Dialect/Math/IR/Math.h"

using namespace mlir;

namespace samp::compiler {
namespace {

constexpr int kSampleColumns = 4096;
constexpr int kMostColumnsOfThread = 16;
/// A rank in the sample is about Poisson.
constexpr double kDeviations = 4.5, kLeastMargin = 6;
/// The share of the list that a bracket is meant to fill.
constexpr double kFill = 0.75;

class Bracket {
public:
  Bracket(const Visitor &row, row::TeamBracketOp op, int capacity)
      : row_(row), team_(row.team), e_(row.e), target_(e_(op.getTarget())),
        weighing_(Weighing::of(e_, op)), capacity_(capacity),
        packs_(std::min(std::min(kSampleColumns, kMostColumnsOfThread * team_.threads()) /
                            row.map.width,
                        row.map.packs())),
        share_(static_cast<double>(packs_) / row.map.packs()) {}

  /// The lowest and the highest entry.
  Vals run() {
    readSample();
    const Val rank = weighing_.exists() ? rankByMass() : toFloat(target_) * share_;
    const double room = kFill * capacity_ * share_;
    const Val wanted = fma(e_.make<math::SqrtOp>(rank), kDeviations, kLeastMargin);
    Val fromTop = rank + wanted <= room;
    if (!weighing_.exists())
      fromTop = fromTop | (target_ <= capacity_ / kListPerCount);
    const Val margin = min(wanted, select(fromTop, e_.f32(room) - rank, room / 2));
    const Val slack = toInteger(margin * 0.25);
    const Vals ranks{toInteger(rank + margin) + 1,
                     select(~fromTop, toInteger(max(rank - margin, 0)), 0)};

    Type type = row_.ranking.type(e_);
    const Val searches = select(ranks[1] > 0, e_.i32(2), 1);
    const Vals whole{e_.constant(type, 0), e_.constant(type, -1)};
    return e_.forRange(e_.i32(0), searches, 1, whole, [&](Val nth, const Vals &found) {
      const Val isLow = nth.equals(0);
      const Val reaching = select(isLow, ranks[0], ranks[1]);
      const Val bar = searchByRadix(
                          team_, [&](EntryConsumer consume) { consume(sample_); },
                          Span::whole(e_, row_.ranking), reaching, reaching + slack)
                          .entry;
      return Vals{select(isLow, bar, found[0]), select(isLow, found[1], max(bar, found[0]))};
    });
  }

private:
  Val toInteger(Val number) { return e_.make<arith::FPToUIOp>(e_.getI32Type(), number); }

  void readSample() {
    const int spacing = row_.map.packs() / packs_, excess = row_.map.packs() % packs_;
    SmallVector<std::pair<Val, Visitor::Request>> requests;
    for (int first = 0; first < packs_; first += team_.threads()) {
      const Val index = team_.thread() + first;
      const Val nth = min(index, packs_ - 1);
      requests.emplace_back(index < packs_,
                            row_.request(nth * spacing + nth * excess / packs_ + spacing / 2));
    }
    simt::WarpBarrierOp::create(e_);
    for (auto &[exists, request] : requests)
      for (Column column : row_.evaluate(std::move(request))) {
        column.inRow = both(exists, column.inRow);
        sample_.push_back(column);
      }
  }

  /// A prefix's mass is mostly in a few entries, which a sample misses. The rest is in many small
  /// ones. So this bisects for the weight below which the sample has its share of the rest.
  Val rankByMass() {
    constexpr int kSteps = 10, kUnit = 1 << 16;
    const Vals masses = llvm::map_to_vector(sample_, [&](const Column &column) {
      return select(column.inRow, weighing_.mass(row_.order.value(column.key)), 0);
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

  const Visitor &row_;
  Team &team_;
  Emitter &e_;
  Val target_;
  Weighing weighing_;
  int capacity_;
  int packs_;
  double share_;
  SmallVector<Column> sample_;
};

} // namespace

Vals guessBracket(Team &team, row::TeamBracketOp op) {
  const Visitor row(team, op);
  Type entry = row.ranking.type(row.e);
  const auto capacity = static_cast<int>(cast<MemRefType>(op.getType(2)).getDimSize(1));
  const CandidateList list = allocateList(team, entry, capacity);
  Vals results = row.e.ifElse(
      row.e(op.getGuard()), [&] { return Bracket(row, op, capacity).run(); },
      [&] { return Vals(2, row.e.constant(entry, 0)); });
  results.append({list.entries, list.length});
  return results;
}

} // namespace samp::compiler
