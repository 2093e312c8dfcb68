// What a GPU kernel says about its launch, beside its block size.
#pragma once

#include "llvm/ADT/StringRef.h"

namespace samp::compiler {

inline constexpr llvm::StringLiteral kClusterAttr = "simt.cluster";
inline constexpr llvm::StringLiteral kRegistersAttr = "simt.registers";
inline constexpr llvm::StringLiteral kRowsPerBlockAttr = "simt.rows_per_block";
inline constexpr llvm::StringLiteral kSharedBytesAttr = "simt.shared_bytes";

} // namespace samp::compiler
