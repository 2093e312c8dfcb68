// Reads a row again, pack by pack, through the region of a team op.
#pragma once

#include "compiler/emit/Order.h"
#include "compiler/gpu/Team.h"
#include "compiler/vector/TileMap.h"

namespace samp::compiler {

struct Column {
  Val key;
  /// In the visitor's `ranking`.
  Val entry;
  /// These two exist only if the last pack is partial, and if the region yields weights.
  Val inRow;
  Val weight;
};

class Visitor {
public:
  template <class Op>
  Visitor(Team &team, Op op, mlir::Type element)
      : team(team), e(team.emitter()),
        map{static_cast<int>(op.getColumns()), static_cast<int>(op.getWidth()),
            team.threads() * team.blocks()},
        order(element, op.getSmallest()), ranking(Ranking::compact(order, map.columns)),
        region_(op.getVisit()) {}

  template <class Op>
  Visitor(Team &team, Op op) : Visitor(team, op, visitedType(op.getVisit())) {}

  [[nodiscard]] llvm::SmallVector<Column> visit(Val pack) const;
  /// Spreads every `spacing`-th pack over this block's threads, and visits them.
  void visitAll(int spacing, llvm::function_ref<void(llvm::ArrayRef<Column>)> body) const;

  Team &team;
  Emitter &e;
  TileMap map;
  Order order;
  Ranking ranking;

private:
  static mlir::Type visitedType(mlir::Region &region);

  mlir::Region &region_;
};

/// A bar, and the weight of the entries that reach it.
struct Bar {
  Val entry;
  Val reaching;
};

/// Radix search by one block among every `spacing`-th pack: a bar that entries of weight `target`
/// or more reach. It stops raising the bar once they weigh `enough` or less. It ends in a barrier.
Bar searchByRadix(const Visitor &row, int spacing, Val target, Val enough);

} // namespace samp::compiler
