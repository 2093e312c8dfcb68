// Decides which values go through memory, and so which kernels a program needs.

#include "compiler/Passes.h"
#include "compiler/kernel/PlanAttrs.h"
#include "compiler/kernel/Schedule.h"
#include "compiler/samp/Elementwise.h"
#include "compiler/samp/Interfaces.h"
#include "compiler/samp/RowEvaluator.h"
#include "compiler/samp/Sampler.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "llvm/ADT/MapVector.h"
#include "llvm/ADT/SetVector.h"
#include "llvm/ADT/StringSet.h"

using namespace mlir;

namespace samp::compiler {

#define GEN_PASS_DEF_SAMPTOROW
#include "compiler/Passes.h.inc"

namespace {

constexpr StringLiteral kOutOfSharedMemory =
    "one kernel has too little shared memory for this many selections and sums";

Indexing indexingOf(Operation *op) {
  auto evaluated = dyn_cast<EvaluatedOp>(op);
  return evaluated ? evaluated.indexing() : Indexing::Computed;
}

bool isView(Operation *op) {
  return indexingOf(op) != Indexing::Computed || !isa<TensorType>(op->getResult(0).getType());
}

bool isComposite(Operation *op) {
  auto top = dyn_cast<ir::TopkOp>(op);
  auto draw = dyn_cast<ir::SampleOp>(op);
  return isa<ir::LogSumExpOp, ir::LogSoftmaxOp, ir::GatherLogprobsOp>(op) ||
         (top && top.getLengths()) || (draw && draw.getLogprobs());
}

int sharedBytesOf(Operation *op) {
  if (auto top = dyn_cast<ir::TopkOp>(op))
    return sharedBytesOfSelection(top.getKAttr().getInt(), ir::columnsOf(top.getX()));
  if (isa<ir::SampleOp, ir::RejectRandomOp>(op))
    return Sampler::sharedBytes();
  if (isa<ir::ArgmaxOp, ir::RejectGreedyOp>(op) ||
      (isa<ir::SumOp>(op) && ir::elementType(op->getResult(0)).isInteger(64)))
    return sharedBytesOfReduction(8);
  return isa<SweptOp>(op) ? sharedBytesOfReduction(4) : 0;
}

/// Ops are inlined into the kernels that need them, except for *cuts*: ops whose results other
/// ops read from memory. A value's level is the longest chain of cuts before it, and the values of
/// one level and extent share a kernel.
class Splitter {
public:
  Splitter(func::FuncOp function, Extents extents, bool fuse)
      : program_{function, std::move(extents)}, fuse_(fuse) {
    program_.plan.name = function.getName();
    program_.plan.extents = program_.extents.sizes();
  }

  FailureOr<Plan> run() {
    if (failed(declareOperands()))
      return failure();
    findCuts();
    int last = 0;
    for (Operation &op : body()) {
      int level = 0;
      for (Value operand : op.getOperands())
        level = std::max(level, levels_.lookup(operand));
      for (Value result : op.getResults())
        levels_[result] = cuts_.contains(&op) ? level + 1 : level;
      last = std::max(last, level);
    }
    for (int level = 0; level <= last + 1; ++level)
      if (failed(buildLevel(level)))
        return failure();
    return program_.plan;
  }

private:
  struct Store {
    Value value;
    int buffer;
  };

  Block &body() { return program_.function.front(); }

  int addBuffer(Value tensor, Role role, std::string name) {
    program_.plan.buffers.push_back({.name = std::move(name),
                                     .role = role,
                                     .dtype = dtypeOf(ir::elementType(tensor)),
                                     .rank = static_cast<int>(ir::tensorType(tensor).getRank()),
                                     .extent = program_.extents.of(tensor),
                                     .cols = ir::columnsOf(tensor)});
    return static_cast<int>(program_.plan.buffers.size() - 1);
  }

  LogicalResult declareOperands() {
    func::FuncOp function = program_.function;
    auto nameOr = [](StringAttr name, const Twine &fallback) {
      return name ? name.str() : fallback.str();
    };
    for (auto [index, argument] : llvm::enumerate(function.getArguments()))
      program_.stored[argument] =
          addBuffer(argument, Role::Input,
                    nameOr(function.getArgAttrOfType<StringAttr>(index, ir::kNameAttr),
                           "arg" + Twine(index)));
    for (auto [index, result] : llvm::enumerate(body().getTerminator()->getOperands())) {
      auto name = function.getResultAttrOfType<StringAttr>(index, ir::kNameAttr);
      pending_.push_back(
          {result, addBuffer(result, Role::Output, nameOr(name, "result" + Twine(index)))});
    }
    llvm::StringSet<> inputs, outputs;
    for (const Buffer &buffer : program_.plan.buffers)
      if (!(buffer.role == Role::Input ? inputs : outputs).insert(buffer.name).second)
        return function.emitOpError("uses the name '") << buffer.name << "' twice";
    return success();
  }

  /// Makes sure that some kernel writes the tensor to a buffer.
  void require(Value tensor) {
    if (program_.stored.contains(tensor) ||
        llvm::any_of(pending_, [&](const Store &store) { return store.value == tensor; }))
      return;
    const std::string name = "scratch" + std::to_string(program_.plan.buffers.size());
    pending_.push_back({tensor, addBuffer(tensor, Role::Scratch, name)});
  }

  void cut(Operation *op, StringRef reason) {
    cuts_.try_emplace(op, reason);
    for (Value result : op->getResults())
      if (!result.use_empty() || isa<RaggedOp>(op))
        require(result);
  }

  /// A cut's kernel inlines the sweeps before it too, so they are cut if all would not fit.
  void makeRoomFor(Operation *op) {
    llvm::SetVector<Operation *> inlined;
    inlined.insert(op);
    int sharedBytes = kScratchBytes;
    for (size_t next = 0; next < inlined.size(); ++next) {
      sharedBytes += sharedBytesOf(inlined[next]);
      for (Value operand : inlined[next]->getOperands())
        if (Operation *producer = operand.getDefiningOp(); producer && !cuts_.contains(producer))
          inlined.insert(producer);
    }
    if (sharedBytes > kMaxSharedBytes)
      for (Operation *producer : llvm::drop_begin(inlined))
        if (isa<SweptOp>(producer))
          cut(producer, kOutOfSharedMemory);
  }

  void findCuts() {
    // Rank-1 values whose entries can be computed one by one, for any index.
    DenseSet<Value> indexable(body().args_begin(), body().args_end());
    int sharedBytes = kScratchBytes;
    for (Operation &op : body().without_terminator()) {
      const int needed = sharedBytesOf(&op);
      if (isa<RaggedOp>(&op)) {
        cut(&op, "");
        for (OpOperand &operand : op.getOpOperands())
          if (!cast<RaggedOp>(op).inlines(operand))
            require(operand.get());
      } else if (!fuse_ && !isView(&op)) {
        cut(&op, "fusion is off");
      } else if (sharedBytes + needed > kMaxSharedBytes) {
        cut(&op, kOutOfSharedMemory);
      } else {
        sharedBytes += needed;
      }
      if (cuts_.contains(&op))
        makeRoomFor(&op);
      auto isIndexable = [&](Value value) { return indexable.contains(value); };
      if (isView(&op) ||
          (isSupportedElementwise(&op) && llvm::all_of(op.getOperands(), isIndexable)))
        indexable.insert(op.getResult(0));
      if (indexingOf(&op) == Indexing::ViewAcrossRows && !isIndexable(op.getOperand(0)))
        cut(op.getOperand(0).getDefiningOp(), "per_column needs the results of all rows");
    }
  }

  LogicalResult buildLevel(int level) {
    for (auto [op, reason] : cuts_)
      if (levels_.lookup(op->getResult(0)) == level && failed(buildCut(op, reason)))
        return failure();
    llvm::MapVector<int, SmallVector<Store>> byExtent;
    for (const Store &store : take([&](Value value) { return levels_.lookup(value) == level; }))
      byExtent[program_.extents.of(store.value)].push_back(store);
    for (auto &[extent, stores] : byExtent) {
      const StringRef reason = level > 0 ? "needs the results of an earlier launch"
                               : byExtent.size() > 1
                                   ? "no op ties its rows to those of the other launches"
                                   : "";
      if (failed(buildKernel(stores, reason)))
        return failure();
    }
    return success();
  }

  LogicalResult buildCut(Operation *op, StringRef reason) {
    SmallVector<Store> stores = take([&](Value value) { return value.getDefiningOp() == op; });
    if (!isa<RaggedOp>(op))
      return buildKernel(stores, reason);
    SmallVector<int> buffers(op->getNumResults());
    for (const Store &store : stores) {
      // A result that is returned twice is copied from its first buffer.
      if (program_.stored.try_emplace(store.value, store.buffer).second)
        buffers[cast<OpResult>(store.value).getResultNumber()] = store.buffer;
      else
        pending_.push_back(store);
    }
    cast<RaggedOp>(op).build(program_, buffers);
    if (program_.exhausted)
      return op->emitOpError("has logits that are too large to inline");
    return success();
  }

  LogicalResult buildKernel(SmallVector<Store> stores, StringRef reason) {
    llvm::erase_if(stores, [](const Store &store) { return ir::columnsOf(store.value) == 0; });
    if (stores.empty())
      return success();
    Value first = stores.front().value;
    KernelBuilder kernel(program_, first.getLoc(), program_.extents.of(first), 1, reason);
    RowEvaluator row(kernel, kernel.index());
    for (const Store &store : stores) {
      kernel.emitter().setLoc(store.value.getLoc());
      row.store(store.value, store.buffer);
      if (row.exhausted())
        return emitError(store.value.getLoc(), "this value is too large to inline into one kernel; "
                                               "split the program, or turn fusion off");
    }
    for (const Store &store : stores)
      program_.stored.try_emplace(store.value, store.buffer);
    return success();
  }

  SmallVector<Store> take(function_ref<bool(Value)> wanted) {
    auto isWanted = [&](const Store &store) { return wanted(store.value); };
    SmallVector<Store> taken = llvm::filter_to_vector(pending_, isWanted);
    llvm::erase_if(pending_, isWanted);
    return taken;
  }

  ProgramState program_;
  bool fuse_;
  SmallVector<Store> pending_;
  llvm::MapVector<Operation *, StringRef> cuts_;
  DenseMap<Value, int> levels_;
};

struct SampToRow : impl::SampToRowBase<SampToRow> {
  using Base::Base;

  void runOnOperation() override {
    if (failed(lower(getOperation())))
      signalPassFailure();
  }

  LogicalResult lower(ModuleOp module) {
    if (!llvm::hasSingleElement(module.getOps<func::FuncOp>()))
      return module.emitOpError("expected one function");
    func::FuncOp function = *module.getOps<func::FuncOp>().begin();
    for (Operation &op : function.getOps())
      if (isComposite(&op))
        return op.emitOpError("must first go through samp-decompose");
    FailureOr<Extents> extents = Extents::infer(function);
    if (failed(extents))
      return failure();
    const FailureOr<Plan> plan = Splitter(function, std::move(*extents), fuse).run();
    if (failed(plan))
      return failure();
    function.erase();
    writePlan(module, *plan);
    return success();
  }
};

} // namespace
} // namespace samp::compiler
