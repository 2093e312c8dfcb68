// Raises a bar digit by digit. Entries are distinct, so at the last digit it is one of them.
#pragma once

#include "compiler/gpu/Visitor.h"

namespace samp::compiler {

/// The shared memory that a search takes beside the scratch.
inline constexpr int kRadixSearchBytes = 288;

/// The 2^`bits` integers from `lowest` on.
struct Span {
  Val lowest;
  Val bits;
  /// Whether they all fit their type. The distance of a lower entry from the bar then cannot wrap
  /// around into range.
  bool fits = false;

  static Span whole(Emitter &e, const Ranking &ranking) {
    return {e.constant(ranking.type(e), 0), e.i32(ranking.bits()), /*fits=*/true};
  }
};

/// A bar, and the weight of the entries that reach it.
struct Bar {
  Val entry;
  Val reaching;
};

/// Gives this thread's share of the entries to a consumer, once for each digit.
using RadixSource = std::function<void(EntryConsumer)>;
RadixSource sourceOf(const Vals &entries);

/// A search by one block for a bar that entries of weight `target` or more reach. None may lie
/// above the span. It stops raising the bar once they weigh `enough` or less, and ends in a
/// barrier.
Bar searchByRadix(Team &team, const RadixSource &source, Span span, Val target, Val enough);
/// The same among all entries of a row.
Bar searchByRadix(const Visitor &row, Val target, Val enough);

/// The same among entries of so many bits that threads hold in registers, with zero for none. The
/// bar is never zero, and its first 32 bits lie from the block's least `floor` to its largest
/// entry. What `meanwhile` does comes after a barrier and before another.
Val searchHeld(
    Team &team, const Vals &entries, int bits, Val floor, Val target, Val enough,
    llvm::function_ref<void()> meanwhile = [] {});

} // namespace samp::compiler
