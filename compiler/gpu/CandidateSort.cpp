// An entry's rank is the number of larger ones. A few candidates are counted against each other.
// Many go into buckets first, and are counted within theirs.

#include "compiler/gpu/Candidates.h"
#include "mlir/Dialect/Math/IR/Math.h"

using namespace mlir;

namespace samp::compiler {
namespace {

using simt::Combiner;
using simt::kWarpSize;

constexpr int kBucketBits = 11;
constexpr int kBuckets = 1 << kBucketBits;
static_assert(kBuckets * 4 <= kHistogramBytes);
/// Counting is quadratic, so a fuller bucket makes a bitonic sort the faster one.
constexpr int kMaxBucket = 128;

class CandidateSort {
public:
  CandidateSort(const SelectContext &context, Val entries, Val count, SelectContext::Place place)
      : team_(context.team), e_(context.e), k_(context.k), entries_(entries), count_(count),
        place_(place) {}

  void byCounting() {
    // As many lanes for each candidate as still let one round take the usual number of them.
    const int lanes = std::clamp(team_.threads() / powerOfTwoFrom(2 * int64_t{k_}), 1, 16);
    const Val helper = team_.thread() % lanes;
    e_.forEach(team_.warp() * (kWarpSize / lanes), count_, team_.threads() / lanes, [&](Val first) {
      const Val index = first + team_.lane() / lanes;
      const Val mine = entry(min(index, count_ - 1));
      const Val ahead = countLarger(mine, helper, count_, lanes, [&](Val at) { return entry(at); });
      const Val rank = e_.reduce(Combiner::Add, ahead, lanes);
      const Val speaks = both(helper.equals(0), index < count_);
      e_.ifThen(speaks & (rank < k_), [&] { place_(mine, rank); });
    });
  }

  void byBuckets() {
    const Val buckets = team_.histogram();
    spread(kBuckets, [&](Val bucket) { e_.store(e_.i32(0), buckets, bucket); });
    const Vals range = findRange();
    // The buckets divide the candidates' own range evenly, the best first.
    const Val span = range[1] - range[0];
    const Val spanBits = e_.constant(span.type(), span.type().getIntOrFloatBitWidth()) -
                         e_.make<math::CountLeadingZerosOp>(span);
    const Val shift = max(spanBits, kBucketBits) - kBucketBits;
    auto bucketOf = [&](Val value) { return ((range[1] - value) >> shift).to(e_.getI32Type()); };
    spread(count_, [&](Val index) { e_.atomicAdd(e_.i32(1), buckets, bucketOf(entry(index))); });
    team_.blockBarrier();

    const Val fits = sizesToStarts(buckets) <= kMaxBucket;
    e_.ifThen(fits, [&] {
      const int64_t capacity = cast<MemRefType>(entries_.type()).getDimSize(1);
      const Val order = team_.allocate(e_.getI16Type(), capacity);
      // This moves each bucket's start to its end, which is the next one's start.
      spread(count_, [&](Val index) {
        const Val position = e_.atomicAdd(e_.i32(1), buckets, bucketOf(entry(index)));
        e_.store(index.to(e_.getI16Type()), order, position);
      });
      team_.blockBarrier();
      auto ordered = [&](Val position) { return entry(e_.load(order, position)); };
      spread(min(count_, k_ + kMaxBucket), [&](Val position) {
        const Val mine = ordered(position);
        const Val bucket = bucketOf(mine);
        const Val begin = select(bucket > 0, e_.load(buckets, max(bucket, 1) - 1), 0);
        const Val rank = begin + countLarger(mine, begin, e_.load(buckets, bucket), 1, ordered);
        e_.ifThen(rank < k_, [&] { place_(mine, rank); });
      });
    });
    e_.ifThen(~fits, [&] {
      sortBitonically();
      spread(k_, [&](Val rank) { place_(entry(rank), rank); });
    });
  }

private:
  Val entry(Val index) { return e_.load(entries_, index); }

  void spread(const Operand &size, function_ref<void(Val)> body) {
    e_.forEach(team_.thread(), size, team_.threads(), body);
  }

  Val countLarger(Val mine, Val begin, Val end, int step, function_ref<Val(Val)> at) {
    constexpr int kLoadsInFlight = 4;
    const Val last = end - 1;
    return e_.forRange(begin, end, step * kLoadsInFlight, {e_.i32(0)}, [&](Val from, Vals sum) {
      for (int load = 0; load < kLoadsInFlight; ++load) {
        const Val other = from + load * step;
        const Val larger = at(min(other, last)) > mine;
        sum[0] = sum[0] + (larger & (other < end)).to(e_.getI32Type());
      }
      return sum;
    })[0];
  }

  /// The least and the largest candidate, after a barrier.
  Vals findRange() {
    const Val any = entry(e_.i32(0));
    const Vals own = e_.forRange(team_.thread(), count_, team_.threads(), {any, any},
                                 [&](Val index, const Vals &range) {
                                   const Val value = entry(index);
                                   return Vals{min(range[0], value), max(range[1], value)};
                                 });
    const auto least = makeReduction(team_, Combiner::Min, own[0]);
    const auto largest = makeReduction(team_, Combiner::Max, own[1]);
    least->publish(/*toAll=*/false);
    largest->publish(/*toAll=*/false);
    team_.blockBarrier();
    return {least->collect()[0], largest->collect()[0]};
  }

  /// Replaces the buckets' sizes by their starts, and gives the largest size, after a barrier.
  Val sizesToStarts(Val buckets) {
    const int perThread = kBuckets / team_.threads();
    const int warps = team_.threads() / kWarpSize;
    const Val first = team_.thread() * perThread;
    const Val zero = e_.i32(0);
    const Vals own =
        e_.forRange(zero, perThread, 1, {zero, zero}, [&](Val step, const Vals &sofar) {
          const Val size = e_.load(buckets, first + step);
          return Vals{sofar[0] + size, max(sofar[1], size)};
        });
    const Val inWarp = e_.runningSum(own[0], team_.lane());
    const Val totals = team_.allocate(e_.getI32Type(), warps);
    e_.ifThen(team_.lane().equals(kWarpSize - 1), [&] { e_.store(inWarp, totals, team_.warp()); });
    const auto largest = makeReduction(team_, Combiner::Max, own[1]);
    largest->publish(/*toAll=*/false);
    team_.blockBarrier();

    const Val earlier =
        select(team_.lane() < team_.warp(), e_.load(totals, team_.lane() % warps), 0);
    const Val start = e_.reduce(Combiner::Add, earlier, kWarpSize) + inWarp - own[0];
    e_.forRange(zero, perThread, 1, {start}, [&](Val step, const Vals &next) {
      const Val size = e_.load(buckets, first + step);
      e_.store(next[0], buckets, first + step);
      return Vals{next[0] + size};
    });
    team_.blockBarrier();
    return largest->collect()[0];
  }

  /// Its merges start by mirroring, so that every exchange has one direction and entries past the
  /// count can simply be skipped.
  void sortBitonically() {
    const Val one = e_.i32(1);
    e_.whileLoop(
        {one, one}, [&](const Vals &state) { return state[0] < count_; },
        [&](const Vals &state) {
          const Val run = state[0], gap = state[1];
          exchangeAll(gap, select(gap.equals(run), run * 2 - 1, gap));
          const Val merged = gap.equals(1);
          const Val nextRun = select(merged, run * 2, run);
          return Vals{nextRun, select(merged, nextRun, gap / 2)};
        });
  }

  void exchangeAll(Val gap, Val partnerBits) {
    spread((count_ / 2 | (gap - 1)) + 1, [&](Val pair) {
      const Val low = pair + (pair & ~(gap - 1));
      const Val high = low ^ partnerBits;
      e_.ifThen(high < count_, [&] {
        const Val first = entry(low);
        const Val second = entry(high);
        e_.ifThen(first < second, [&] {
          e_.store(second, entries_, low);
          e_.store(first, entries_, high);
        });
      });
    });
    team_.blockBarrier();
  }

  Team &team_;
  Emitter &e_;
  int k_;
  Val entries_;
  Val count_;
  SelectContext::Place place_;
};

} // namespace

Vals sortCandidates(const SelectContext &context, Val entries, Val count) {
  return context.writeResults([&](SelectContext::Place place) {
    CandidateSort sort(context, entries, count, place);
    if (context.k <= kMaxThresholdK)
      sort.byCounting();
    else
      sort.byBuckets();
  });
}

} // namespace samp::compiler
