#include "runtime/jit/Counters.h"

#include "runtime/launch/Errors.h"

#include <array>
#include <atomic>

namespace samp {
namespace {

using Counter = std::atomic<uint64_t>;

/// Every launch counts a hit. Threads spread over these, so as not to fight over one cache line.
struct alignas(64) Stripe {
  Counter hits;
};

std::array<Stripe, 32> stripes;
Counter nextStripe, diskHits, misses, refusals, compileNanoseconds, diskNanoseconds;
std::atomic<bool> strictMode;

uint64_t nanosecondsSince(jit::Clock::time_point start) {
  return std::chrono::nanoseconds(jit::Clock::now() - start).count();
}

} // namespace

void setStrict(bool strict) { strictMode = strict; }
bool isStrict() { return strictMode; }

Statistics statistics() {
  Statistics totals{0,
                    diskHits,
                    misses,
                    refusals,
                    static_cast<double>(compileNanoseconds) * 1e-9,
                    static_cast<double>(diskNanoseconds) * 1e-9};
  for (const Stripe &stripe : stripes)
    totals.memoryHits += stripe.hits;
  return totals;
}

void jit::countMemoryHit() {
  thread_local Stripe &stripe = stripes[nextStripe++ % stripes.size()];
  stripe.hits.fetch_add(1, std::memory_order_relaxed);
}

void jit::countDiskHit(Clock::time_point start) {
  ++diskHits;
  diskNanoseconds += nanosecondsSince(start);
}

void jit::countMiss(Clock::time_point start) {
  ++misses;
  compileNanoseconds += nanosecondsSince(start);
}

void jit::countParse(Clock::time_point start) { compileNanoseconds += nanosecondsSince(start); }

Status jit::refuse(std::string_view program, std::string_view call) {
  ++refusals;
  return failure(ErrorCode::NotCompiled, program, ": strict mode is on, and no warm-up covered ",
                 call);
}

} // namespace samp
