// The elements of an array, as a file holds them.
#pragma once

#include "tools/sampc/Array.h"

#include "llvm/ADT/StringRef.h"

namespace samp::cli {

struct StoredType {
  /// In .npy, which has no bf16, and in safetensors.
  llvm::StringLiteral code;
  llvm::StringLiteral name;
  DType dtype;
  int bytes;
  bool signExtends = false;
};

/// The first entry of each `DType` is the one that is written.
inline constexpr StoredType kStoredTypes[] = {
    {"f4", "F32", DType::F32, 4},       {"f2", "F16", DType::F16, 2},
    {"", "BF16", DType::BF16, 2},       {"i4", "I32", DType::I32, 4},
    {"i8", "I64", DType::I64, 8},       {"b1", "BOOL", DType::Bool, 1},
    {"f8", "F64", DType::F32, 8},       {"i1", "I8", DType::I32, 1, true},
    {"i2", "I16", DType::I32, 2, true}, {"u1", "U8", DType::I32, 1},
    {"u2", "U16", DType::I32, 2},       {"u4", "U32", DType::I64, 4},
    {"u8", "U64", DType::I64, 8}};

/// "float64" for "f8".
std::string numpyName(llvm::StringRef code);

struct Stored {
  StoredType type;
  Dims shape;
  bool bigEndian = false;
  bool fortranOrder = false;

  /// Integers that are narrower than a `DType` are widened, uint64 keeps its bits in an i64, and
  /// float64 is rounded to f32.
  [[nodiscard]] Result<Array> read(llvm::StringRef data) const;
};

} // namespace samp::cli
