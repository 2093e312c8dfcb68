// Launches in which each team takes one chunk of a wide row, which fits its shared memory.
#pragma once

#include "compiler/kernel/SweepShape.h"
#include "compiler/samp/RowEvaluator.h"

namespace samp::compiler {

/// A row is so many `parts` of equal length, and no chunk spans two.
struct Chunks {
  int64_t length;
  int64_t parts = 1;
  int64_t columns = kMaxNarrowColumns;

  [[nodiscard]] int64_t ofPart() const { return ceilDiv(length, columns); }
  [[nodiscard]] int64_t count() const { return parts * ofPart(); }
};

class ChunkKernel {
public:
  ChunkKernel(ProgramState &program, mlir::Operation *op, const Chunks &chunks,
              llvm::StringRef reason)
      : kernel(program, op->getLoc(), program.extents.of(op->getResult(0)), chunks.count(), reason),
        e(kernel.emitter()), row(kernel, kernel.index() / chunks.count()),
        chunk((kernel.index() % chunks.count()).to(e.getI32Type())),
        inPart(chunk % chunks.ofPart()), columns_(chunks.columns) {
    const Val part = chunk / chunks.ofPart() * chunks.length;
    first_ = part + inPart * chunks.columns;
    last_ = part + (chunks.length - 1);
  }

  /// The body is given each place in the chunk.
  Vals sweep(llvm::function_ref<void(Val place)> body) { return emitSweep(e, columns_, body); }
  /// The last chunk of a part has places past its end. For those, `columnOf` gives the last column.
  [[nodiscard]] Val has(Val place) const { return first_ + place <= last_; }
  [[nodiscard]] Val columnOf(Val place) const { return min(first_ + place, last_); }

  KernelBuilder kernel;
  Emitter &e;
  RowEvaluator row;
  /// Which of the row's chunks this is, and which of its part's.
  const Val chunk;
  const Val inPart;

private:
  int64_t columns_;
  Val first_;
  Val last_;
};

} // namespace samp::compiler
