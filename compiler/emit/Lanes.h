// Registers cannot be indexed, so a lane that is known only at run time takes selects.
#pragma once

#include "compiler/emit/Emitter.h"

namespace samp::compiler {

/// One of several values of the same type.
Val oneOf(Vals values, Val index);
/// A lane of packs that are laid end to end.
Val laneAt(const Vals &packs, Val lane);
/// Those packs, with `value` in each lane whose bit is set.
Vals withLanes(const Vals &packs, Val bits, Val value);

/// An i32 with a bit for each of up to 32 values that passes. It is given each one's index too.
Val bitsWhere(const Vals &values, llvm::function_ref<Val(Val value, size_t index)> passes);

/// Loops over the set bits of an i32 from the lowest, and gives the body each one's position and
/// the bit itself.
Vals forEachLane(Val bits, const Vals &state,
                 llvm::function_ref<Vals(Val lane, Val bit, const Vals &)> body);

} // namespace samp::compiler
