// Guesses from a sample of a row between which two entries a prefix ends.
#pragma once

#include "compiler/gpu/RadixSearch.h"

namespace samp::compiler {

/// The results of a `row.team_bracket`.
Vals guessBracket(Team &team, row::TeamBracketOp op);

/// The lowest and the highest entry of a bracket around the `target`-th, for a list of `capacity`.
/// The nearer the `known` bar is to it, the surer the guess.
Vals guessBracketFrom(const Visitor &row, const Bar &known, Val target, int capacity);

} // namespace samp::compiler
