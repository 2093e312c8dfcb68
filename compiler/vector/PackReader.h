// Loads the packs of a vectorised sweep, and runs its body on them.
#pragma once

#include "compiler/kernel/TileMap.h"
#include "dialect/Row/RowOps.h"
#include "mlir/IR/IRMapping.h"

namespace samp::compiler {

/// One pack of the row, and the values that the sweep's body has for it.
struct Pack {
  Val index;
  Val firstColumn;
  /// Whether the pack is in the row. Does not exist if it always is.
  Val valid;
  /// Which of its lanes are, if the last pack is partial and this may be it.
  Val lanesInRow;
  mlir::IRMapping values;

  [[nodiscard]] Val valueOf(mlir::Value inBody) const {
    return index.emitter()(values.lookupOrDefault(inBody));
  }
  /// The condition for selecting between a vector of this pack and a filler.
  [[nodiscard]] Val mask() const { return lanesInRow.exists() ? lanesInRow : valid; }
};

class PackReader {
public:
  /// What is known about a pack's index at compile time. `last` may lie past the row.
  struct Range {
    int first;
    int last;
  };

  /// A pack whose loads are issued and may still be in flight.
  struct Request {
    Pack pack;
    /// For each load of the body, the aligned pieces that cover the pack. If it may be an edge,
    /// their words, which for an edge hold its single elements.
    llvm::SmallVector<Vals> pieces;
    Val isEdge;
  };

  PackReader(Emitter &e, row::SweepOp sweep, const TileMap &map, bool aligned);

  /// Whether all these packs are in the row and take plain wide loads.
  [[nodiscard]] bool isInterior(Range range) const;

  Request request(Val index, Range range);
  /// Runs the body, but for its accumulators.
  Pack evaluate(Request request);

private:
  struct Source {
    row::LoadPackOp load;
    /// The elements of one aligned load.
    int pieceWidth;
    /// The elements from the last aligned place to the row's start. Does not exist if always 0.
    Val misalignment;

    [[nodiscard]] mlir::Type element() const {
      return row::LoadPackOp(load).getType().getElementType();
    }
  };

  [[nodiscard]] bool mayBeEdge(Range range) const;
  Vals loadPieces(const Source &source, Val index);
  Vals loadElements(const Source &source, const Pack &pack);
  [[nodiscard]] int wordsOfPieces(const Source &source) const;
  Val fromPieces(const Source &source, Vals words);
  Val fromElements(const Source &source, Vals words);
  Val assemble(const Source &source, const Vals &loaded, Val isEdge);

  Emitter &e_;
  row::SweepOp sweep_;
  TileMap map_;
  Range interior_;
  llvm::SmallVector<Source> sources_;
};

/// The alignment of a wide access to a pack of this type.
unsigned wideAlignment(mlir::VectorType pack);

} // namespace samp::compiler
