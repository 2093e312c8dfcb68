// List scheduling of sweeps: each phase is the merge of all like sweeps that are ready.

#include "compiler/Passes.h"
#include "compiler/kernel/SweepShape.h"
#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;

namespace samp::compiler {

#define GEN_PASS_DEF_ROWFUSE
#include "compiler/Passes.h.inc"

namespace {

using Sweeps = SmallVector<row::SweepOp>;

bool haveSameRange(row::SweepOp first, row::SweepOp second) {
  return first.getBegin() == second.getBegin() && first.getEnd() == second.getEnd();
}

bool mayTakeAll(row::SweepOp sweep) {
  return sweep.getOrAll() || !(sweep.getBegin() || sweep.getEnd());
}

/// Merging a packed sweep with one that is not would cost it its wide loads.
bool canMerge(row::SweepOp first, row::SweepOp second) {
  return first.getColumns() == second.getColumns() && first.getWidth() == second.getWidth() &&
         first.getBase() == second.getBase() && mayTakeAll(first) == mayTakeAll(second) &&
         (mayTakeAll(first) || haveSameRange(first, second)) &&
         (packWidth(first) == 1) == (packWidth(second) == 1);
}

/// Fuses the ops before `end`, a place that nothing may move across, from `begin` on.
class Fuser {
public:
  Fuser(Operation *begin, Operation *end) : end_(end) {
    for (Operation *op = begin; op != end; op = op->getNextNode()) {
      if (auto sweep = dyn_cast<row::SweepOp>(op)) {
        waiting_.push_back(sweep);
      } else {
        scalars_.push_back(op);
      }
      needs_[op] = sweepsNeededBy(op);
    }
  }

  void run() {
    placeReadyScalars();
    while (!waiting_.empty()) {
      row::SweepOp next = chooseNext();
      const Sweeps phase = llvm::filter_to_vector(
          waiting_, [&](row::SweepOp sweep) { return isReady(sweep) && canMerge(next, sweep); });
      llvm::erase_if(waiting_,
                     [&](row::SweepOp sweep) { return llvm::is_contained(phase, sweep); });
      merge(phase);
      placeReadyScalars();
    }
    for (row::SweepOp sweep : merged_)
      sweep.erase();
  }

private:
  bool isReady(Operation *op) {
    return llvm::none_of(needs_[op],
                         [&](row::SweepOp sweep) { return llvm::is_contained(waiting_, sweep); });
  }

  /// The longest sweeps matter most. What they wait for goes first, so that they all merge;
  /// other short sweeps go last, when one block of a cluster can do them.
  row::SweepOp chooseNext() {
    row::SweepOp longest = *llvm::max_element(waiting_, [](row::SweepOp left, row::SweepOp right) {
      return left.getColumns() < right.getColumns();
    });
    Sweeps wanted = llvm::filter_to_vector(
        waiting_, [&](row::SweepOp sweep) { return canMerge(longest, sweep); });
    for (size_t index = 0; index < wanted.size(); ++index)
      for (row::SweepOp needed : needs_[wanted[index]])
        if (llvm::is_contained(waiting_, needed) && !llvm::is_contained(wanted, needed))
          wanted.push_back(needed);
    return *llvm::find_if(llvm::reverse(wanted),
                          [&](row::SweepOp sweep) { return isReady(sweep); });
  }

  void placeReadyScalars() {
    llvm::erase_if(scalars_, [&](Operation *op) {
      const bool ready = isReady(op);
      if (ready)
        op->moveBefore(end_);
      return ready;
    });
  }

  void merge(const Sweeps &phase) {
    SmallVector<Type> types;
    for (row::SweepOp sweep : phase)
      llvm::append_range(types, sweep.getResultTypes());
    OpBuilder builder(end_);
    row::SweepOp first = phase.front();
    row::SweepOp fused = first.cloneEmpty(builder, types);
    if (!llvm::all_of(phase, std::bind_front(haveSameRange, first))) {
      fused.getBeginMutable().clear();
      fused.getEndMutable().clear();
      fused.setOrAll(false);
    }
    ResultRange results = fused.getResults();
    for (row::SweepOp sweep : phase) {
      sweep.getColumn().replaceAllUsesWith(fused.getColumn());
      fused.getBody()->getOperations().splice(fused.getBody()->end(),
                                              sweep.getBody()->getOperations());
      sweep->replaceAllUsesWith(results.take_front(sweep.getNumResults()));
      results = results.drop_front(sweep.getNumResults());
    }
    merged_.append(phase);
  }

  Operation *end_;
  Sweeps waiting_;
  Sweeps merged_;
  SmallVector<Operation *> scalars_;
  DenseMap<Operation *, Sweeps> needs_;
};

/// A sweep that has kept its range need not tell the other columns from its own.
void dropRangeTests(row::SweepOp sweep) {
  for (auto select : llvm::make_early_inc_range(sweep.getOps<arith::SelectOp>())) {
    auto test = select.getCondition().getDefiningOp<arith::CmpIOp>();
    if (test && test.getPredicate() == arith::CmpIPredicate::ult &&
        test.getLhs() == sweep.getColumn() && test.getRhs() == sweep.getEnd()) {
      select.replaceAllUsesWith(select.getTrueValue());
      select.erase();
    }
  }
}

struct RowFuse : impl::RowFuseBase<RowFuse> {
  void runOnOperation() override {
    if (getOperation().isExternal())
      return;
    Block &body = getOperation().front();
    SmallVector<Operation *> fences = llvm::to_vector_of<Operation *>(body.getOps<row::ExitIfOp>());
    fences.push_back(body.getTerminator());
    Operation *begin = &body.front();
    for (Operation *fence : fences) {
      Fuser(begin, fence).run();
      begin = fence->getNextNode();
    }
    llvm::for_each(body.getOps<row::SweepOp>(), dropRangeTests);
  }
};

} // namespace
} // namespace samp::compiler
