// An entry's rank is the number of larger ones. For a short list, counting them beats sorting.
#pragma once

#include "compiler/gpu/Candidates.h"

namespace samp::compiler {

/// A bar that k or more of the first `count` entries reach, and on average count / 32 others. It is
/// the best of 32 pivots, or 1 if none will do. Every thread of the block must call it.
Val findBar(Team &team, const Ranking &ranking, Val entries, Val count, int k);

/// Places the best k of the first `count` entries at their ranks.
void rankByCounting(const SelectContext &context, Val entries, Val count,
                    SelectContext::Place place);

} // namespace samp::compiler
