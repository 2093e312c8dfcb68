// Ops are inlined into the kernels that need them, except for *boundaries*: ops whose results other
// ops read from memory. An op's *level* is the longest chain of boundaries before it. What one
// level writes is packed into as few launches as will hold it.

#include "compiler/Passes.h"
#include "compiler/samp/Elementwise.h"
#include "compiler/samp/Interfaces.h"
#include "compiler/samp/KernelCost.h"
#include "dialect/Row/RowOps.h"
#include "dialect/Samp/SampOps.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "llvm/Support/StringSaver.h"

#include <map>

using namespace mlir;

namespace samp::compiler {

#define GEN_PASS_DEF_SAMPPARTITION
#include "compiler/Passes.h.inc"

namespace {

Indexing indexingOf(Operation *op) {
  auto evaluated = dyn_cast<EvaluatedOp>(op);
  return evaluated ? evaluated.indexing() : Indexing::Computed;
}

/// No launch stores a matrix of a dynamic width.
bool isView(Operation *op) {
  return indexingOf(op) != Indexing::Computed || !isa<TensorType>(op->getResult(0).getType()) ||
         ir::hasDynamicWidth(op->getResult(0));
}

StringRef reasonFor(Excess excess) {
  return excess == Excess::SharedMemory
             ? "one kernel has too little shared memory for this many selections and sums"
             : "one kernel would have too much code";
}

class Partitioner {
public:
  Partitioner(func::FuncOp function, const Extents &extents, bool fuse, int reserve)
      : body_(function.front()), extents_(extents), fuse_(fuse),
        cost_(function, extents, reserve,
              [this](Operation *op) { return boundaries_.contains(op); }) {}

  void run() {
    findBoundaries();
    for (Operation &op : body_.without_terminator())
      for (Value operand : op.getOperands())
        if (Operation *producer = operand.getDefiningOp()) {
          const int after = levels_.lookup(producer) + (boundaries_.contains(producer) ? 1 : 0);
          levels_[&op] = std::max(levels_.lookup(&op), after);
        }

    auto builder = OpBuilder::atBlockTerminator(&body_);
    for (auto &[number, level] : findWrites())
      for (const Launch &launch : pack(level, number))
        row::LaunchOp::create(builder, launch.tensors.front().getLoc(), launch.tensors,
                              launch.reason.empty() ? nullptr
                                                    : builder.getStringAttr(launch.reason));
  }

private:
  struct Launch {
    SmallVector<Value> tensors;
    StringRef reason;
  };

  struct Level {
    SmallVector<Value> tensors;
    /// They run last, since they read their operands from memory.
    SmallVector<Operation *> ragged;
  };

  void findBoundaries() {
    // Values that can be computed for any row, with no sweep.
    DenseSet<Value> indexable(body_.args_begin(), body_.args_end());
    auto isIndexable = [&](Value value) {
      return indexable.contains(value) || boundaries_.contains(value.getDefiningOp());
    };
    for (Operation &op : body_.without_terminator()) {
      const bool crossesRows = indexingOf(&op) == Indexing::ViewAcrossRows;
      if (crossesRows && !isIndexable(op.getOperand(0)))
        boundaries_.try_emplace(op.getOperand(0).getDefiningOp(),
                                llvm::StringSaver(reasons_).save(op.getName().stripDialect() +
                                                                 " needs the results of all rows"));
      // The rows of a vector may become columns, which the row of a table cannot.
      const bool needsOwnRow = crossesRows && ir::tensorType(op.getResult(0)).getRank() == 1;
      if (!needsOwnRow && llvm::all_of(op.getOperands(), isIndexable) &&
          (isView(&op) || isSupportedElementwise(&op)))
        indexable.insert(op.getResult(0));
      if (auto ragged = dyn_cast<RaggedOp>(op)) {
        boundaries_.try_emplace(&op);
        if (ragged.splitsRows())
          endAt(&op, llvm::IsaPred<SweptOp>, "a later launch gives each row to several teams");
      } else if (!fuse_ && !isView(&op)) {
        boundaries_.try_emplace(&op, "fusion is off");
      }
      // The results of sweeps are small, so those are the first to go through memory.
      if (const Excess excess = cost_.excessOf(&op); excess != Excess::None) {
        endAt(&op, llvm::IsaPred<SweptOp>, reasonFor(excess));
        if (cost_.excessOf(&op) != Excess::None)
          endAt(&op, std::not_fn(isView), reasonFor(excess));
      }
    }
  }

  /// Makes boundaries of the nearest such ops before `op`. Each has been found to fit a kernel.
  void endAt(Operation *op, function_ref<bool(Operation *)> suits, StringRef reason) {
    llvm::SetVector<Operation *> reached;
    reached.insert_range(cost_.inlinedProducers(op));
    for (size_t next = 0; next < reached.size(); ++next) {
      if (suits(reached[next]))
        boundaries_.try_emplace(reached[next], reason);
      else
        reached.insert_range(cost_.inlinedProducers(reached[next]));
    }
  }

  [[nodiscard]] std::map<int, Level> findWrites() const {
    std::map<int, Level> levels;
    DenseSet<Value> written(body_.args_begin(), body_.args_end());
    auto write = [&](Value tensor) {
      Operation *op = tensor.getDefiningOp();
      const bool again = !written.insert(tensor).second;
      // A ragged op writes each result once, and a second copy is made from that.
      const bool isRagged = isa_and_present<RaggedOp>(op);
      if (ir::columnsOf(tensor) > 0 && (again || !isRagged))
        levels[levels_.lookup(op) + (isRagged ? 1 : 0)].tensors.push_back(tensor);
    };
    auto require = [&](Value tensor) {
      if (!written.contains(tensor))
        write(tensor);
    };
    llvm::for_each(body_.getTerminator()->getOperands(), write);
    for (Operation &op : body_.without_terminator()) {
      if (auto ragged = dyn_cast<RaggedOp>(op)) {
        levels[levels_.lookup(&op)].ragged.push_back(&op);
        for (OpOperand &operand : op.getOpOperands())
          if (!ragged.inlines(operand))
            require(operand.get());
      } else if (boundaries_.contains(&op)) {
        for (Value result : op.getResults())
          if (!result.use_empty())
            require(result);
      }
    }
    return levels;
  }

  /// Each tensor joins the first launch that can take it.
  SmallVector<Launch> pack(const Level &level, int number) {
    SmallVector<Launch> launches;
    for (Value tensor : level.tensors) {
      StringRef reason = number > 0 ? "needs the results of an earlier launch" : "";
      auto *launch = llvm::find_if(launches, [&](const Launch &other) {
        const StringRef obstacle = obstacleTo(tensor, other);
        reason = obstacle.empty() ? reason : obstacle;
        return obstacle.empty();
      });
      if (launch == launches.end())
        launch = &launches.emplace_back(Launch{.reason = reason});
      launch->tensors.push_back(tensor);
      if (const StringRef own = boundaries_.lookup(tensor.getDefiningOp()); !own.empty())
        launch->reason = own;
    }
    for (Operation *op : level.ragged)
      launches.push_back({op->getResults()});
    return launches;
  }

  /// Empty if the tensor can join the launch.
  StringRef obstacleTo(Value tensor, const Launch &launch) {
    Value first = launch.tensors.front();
    if (extents_.of(tensor) != extents_.of(first))
      return "no op ties its rows to those of the other launches";
    if (!fuse_ && tensor.getDefiningOp() != first.getDefiningOp())
      return "fusion is off";
    SmallVector<Operation *> ops;
    for (Value each : llvm::concat<const Value>(launch.tensors, ArrayRef(tensor)))
      if (Operation *op = each.getDefiningOp(); op && !isa<RaggedOp>(op))
        ops.push_back(op);
    const Excess excess = cost_.excessOf(ops);
    return excess == Excess::None ? "" : reasonFor(excess);
  }

  Block &body_;
  const Extents &extents_;
  bool fuse_;
  /// With why each is one.
  DenseMap<Operation *, StringRef> boundaries_;
  llvm::BumpPtrAllocator reasons_;
  DenseMap<Operation *, int> levels_;
  KernelCost cost_;
};

bool isComposite(Operation &op) {
  if (!isa_and_present<ir::SampDialect>(op.getDialect()))
    return false;
  auto draw = dyn_cast<ir::SampleOp>(op);
  return !isa<EvaluatedOp, SweptOp, RaggedOp>(op) || (draw && draw.getLogprobs());
}

struct SampPartition : impl::SampPartitionBase<SampPartition> {
  using Base::Base;

  void runOnOperation() override {
    for (func::FuncOp function : getOperation().getOps<func::FuncOp>())
      if (!function.isExternal() && failed(partition(function)))
        signalPassFailure();
  }

  LogicalResult partition(func::FuncOp function) {
    for (Operation &op : function.getOps())
      if (isComposite(op))
        return op.emitOpError("must first go through samp-decompose");
    const FailureOr<Extents> extents = Extents::infer(function);
    if (failed(extents))
      return failure();
    Partitioner(function, *extents, fuse, reserve).run();
    return success();
  }
};

} // namespace
} // namespace samp::compiler
