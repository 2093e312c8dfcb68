// Reads packs of a row again, through the region of a team op.
#pragma once

#include "compiler/emit/Order.h"
#include "compiler/gpu/Team.h"
#include "compiler/kernel/Tiling.h"
#include "mlir/IR/IRMapping.h"

namespace samp::compiler {

struct Column {
  Val key;
  /// In the visitor's `ranking`.
  Val entry;
  /// It exists only if a pack may be partial.
  Val inRow;
  /// It exists only if the region yields masses.
  Val mass;
};

class Visitor {
public:
  /// A pack whose loads are issued and may still be in flight.
  struct Request {
    Val pack;
    mlir::IRMapping values;
  };

  template <class Op>
  Visitor(Team &team, Op op, mlir::Type element)
      : team(team), e(team.emitter()),
        map{static_cast<int>(op.getColumns()), static_cast<int>(op.getWidth()),
            team.threads() * team.blocks()},
        tiling{e, map, ColumnRange::of(e, op)}, order(element, op.getSmallest()),
        ranking(Ranking::compact(order, map.columns)), region_(op.getVisit()) {}

  template <class Op>
  Visitor(Team &team, Op op) : Visitor(team, op, visitedType(op.getVisit())) {}

  [[nodiscard]] Request request(Val pack) const;
  [[nodiscard]] Val valuesOf(Request request) const { return yielded(std::move(request))[0]; }
  [[nodiscard]] Val massAt(Val column) const;
  [[nodiscard]] llvm::SmallVector<Column> evaluate(Request request) const;
  /// Whether the region is short enough to be written out several times.
  [[nodiscard]] bool isBrief() const;

  Team &team;
  Emitter &e;
  TileMap map;
  Tiling tiling;
  Order order;
  Ranking ranking;

private:
  static mlir::Type visitedType(mlir::Region &region);
  /// The pack's values, and its masses if it has any.
  [[nodiscard]] Vals yielded(Request request) const;
  [[nodiscard]] mlir::Block::iterator endOfLoads() const;

  mlir::Region &region_;
};

} // namespace samp::compiler
