#include "compiler/vector/PackReader.h"

#include "compiler/Plan.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/UB/IR/UBOps.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;

namespace samp::compiler {
namespace {

void replaceByBody(func::CallOp call, func::FuncOp callee) {
  OpBuilder b(call);
  IRMapping values;
  values.map(callee.getArguments(), call.getOperands());
  for (Operation &op : callee.front().without_terminator())
    b.clone(op, values);
  for (auto [result, returned] :
       llvm::zip_equal(call.getResults(), callee.front().back().getOperands()))
    result.replaceAllUsesWith(values.lookup(returned));
  call.erase();
}

} // namespace

unsigned wideAlignment(VectorType pack) {
  return std::min<unsigned>(kPackBytes, pack.getNumElements() * pack.getElementTypeBitWidth() / 8);
}

llvm::Align PackReader::alignmentOf(VectorType pack) const {
  return llvm::Align(realigns_ ? pack.getElementTypeBitWidth() / 8 : wideAlignment(pack));
}

Val PackReader::lanesBelow(Val column, Val firstColumn) {
  const Val count = (column - firstColumn).signedTo(e_.getIndexType());
  return e_.make<vector::CreateMaskOp>(VectorType::get(map_.width, e_.getI1Type()),
                                       ValueRange(count.get()));
}

Pack PackReader::request(Val index, Whereabouts where) {
  const ColumnRange &range = tiling_.range;
  const bool mayBeEdge = (where.mayBeLast && (realigns_ || map_.endsInPartialPack())) ||
                         (where.mayBeFirst && realigns_);
  const bool mayEndInside =
      where.mayBeLast && map_.width > 1 && (map_.endsInPartialPack() || range.end.exists());
  const Val firstColumn = index * map_.width;
  Val mask;
  if (mayBeEdge || mayEndInside || where.mayBePast)
    mask = lanesBelow(tiling_.endColumn(), firstColumn);

  Pack pack;
  if (where.mayBePast) {
    pack.valid = index < tiling_.endPack();
    // The body may index buffers by its column, and the last pack is in the cache.
    if (!mayBeEdge || range.exists())
      index = min(index, tiling_.lastPack());
  }
  if (where.mayBeFirst && range.begin.exists() && map_.width > 1)
    pack.lanesInRow = both(~lanesBelow(range.begin, firstColumn), mask);
  else if (mayEndInside)
    pack.lanesInRow = mask;
  pack.index = index;
  pack.firstColumn = index * map_.width;
  pack.values.map(sweep_.getColumn(), pack.firstColumn.get());

  for (Operation &op : *sweep_.getBody()) {
    if (auto load = dyn_cast<row::LoadPackOp>(op))
      pack.values.map(load.getResult(), read(load, index, mask).get());
    else if (early_.contains(&op))
      e_.clone(op, pack.values);
  }
  return pack;
}

Val PackReader::read(row::LoadPackOp load, Val index, Val mask) {
  const VectorType type = load.getType();
  const SmallVector<Value> place{load.getRow(),
                                 (index + load.getPacksAhead()).toIndex() * map_.width};
  auto loaded = [&] {
    if (!mask.exists())
      return Vals{e_.make<vector::LoadOp>(type, load.getBuffer(), place, /*nontemporal=*/false,
                                          alignmentOf(type))};
    return Vals{e_.make<vector::MaskedLoadOp>(type, load.getBuffer(), place, mask,
                                              e_.make<ub::PoisonOp>(type), alignmentOf(type))};
  };
  return e_.ifElse(e_(load.getGuard()), loaded, [&] { return Vals{e_.constant(type, 0)}; })[0];
}

Pack PackReader::evaluate(Pack pack, bool inlinesCalls) {
  for (Operation &op : *sweep_.getBody()) {
    if (isa<row::AccumulatorOpInterface>(op) || early_.contains(&op))
      continue;
    e_.clone(op, pack.values)->walk([&](func::CallOp call) {
      if (inlinesCalls && call->hasAttr(kInlineInFirstReadAttr))
        replaceByBody(
            call, SymbolTable::lookupNearestSymbolFrom<func::FuncOp>(sweep_, call.getCalleeAttr()));
    });
  }
  return pack;
}

Pack PackReader::revisit(Val index) {
  return evaluate(
      request(index, tiling_.range.exists() ? Whereabouts() : locate(0, map_.packs() - 1)));
}

} // namespace samp::compiler
