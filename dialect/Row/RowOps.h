#pragma once

#include "dialect/Simt/SimtOps.h"

#include "dialect/Row/RowDialect.h.inc"
#include "dialect/Row/RowInterfaces.h.inc"

#define GET_ATTRDEF_CLASSES
#include "dialect/Row/RowAttrs.h.inc"

#define GET_TYPEDEF_CLASSES
#include "dialect/Row/RowTypes.h.inc"

#define GET_OP_CLASSES
#include "dialect/Row/RowOps.h.inc"

namespace samp::row {

/// Float sums have this many partial sums, whatever the team, so that their bits never change.
inline constexpr int kSumSlots = 128;
/// What one warp holds in one tile.
inline constexpr int kMaxScanColumns = 128;
/// What one warp holds in packs of four columns.
inline constexpr int kMaxGroupSize = 128;
/// What one pass of a sort tells apart.
inline constexpr int kDigitBits = 8, kDigits = 1 << kDigitBits;

} // namespace samp::row
