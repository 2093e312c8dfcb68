#pragma once

#include "compiler/emit/Emitter.h"

namespace samp::compiler {

class Decomposer;
class RowEvaluator;
class ShardBuilder;
class States;
struct ProgramState;

/// How the entries of an `EvaluatedOp` relate to those of its operands.
enum class Indexing : uint8_t {
  /// They take some work.
  Computed,
  /// It only says where to look, and so never deserves a buffer.
  View,
  /// The same, and it looks at other rows than its own.
  ViewAcrossRows,
};

} // namespace samp::compiler

#include "compiler/samp/Interfaces.h.inc"
