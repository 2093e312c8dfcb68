#include "compiler/samp/KernelCost.h"

#include "compiler/kernel/KernelTraits.h"
#include "compiler/samp/HeldValues.h"
#include "compiler/samp/Interfaces.h"
#include "compiler/samp/RowEvaluator.h"
#include "compiler/samp/sampler/Steps.h"

using namespace mlir;

namespace samp::compiler {
namespace {

/// Every sweep inlines its producers, and every gather does so at one more place. So that code
/// cannot grow with the square of a program, or exponentially, a kernel has this many ops at most.
constexpr int64_t kMaxOps = 8192;
constexpr int64_t kOpsOfSweep = 64;
/// A look-up in a table has about eight copies of the code for its list, look-ups included.
constexpr int kMaxNestedLookUps = 2;

bool isMatrix(Type type) {
  auto tensor = dyn_cast<RankedTensorType>(type);
  return tensor && tensor.getRank() == 2;
}

bool givesMatrix(Operation *op) { return llvm::any_of(op->getResultTypes(), isMatrix); }

bool isReadFromList(Operation *op) {
  auto top = dyn_cast<ir::TopkOp>(op);
  return top && (top.getValues().use_empty() || holdsValues(top));
}

} // namespace

SmallVector<Operation *> KernelCost::inlinedProducers(Operation *op) const {
  auto ragged = dyn_cast<RaggedOp>(op);
  SmallVector<Operation *> producers;
  for (OpOperand &operand : op->getOpOperands())
    if (Operation *producer = operand.get().getDefiningOp())
      if (!inMemory_(producer) && (!ragged || ragged.inlines(operand)))
        producers.push_back(producer);
  return producers;
}

/// Builds the op's kernels alone, with all operands in memory, and asks their accumulators.
const KernelCost::Sweeps &KernelCost::sweepsOf(Operation *op) {
  const auto [known, isNew] = sweeps_.try_emplace(op);
  Sweeps &sweeps = known->second;
  if (!isNew)
    return sweeps;
  ProgramState trial{program_, extents_, {.extents = extents_.sizes()}};
  for (Value operand : op->getOperands())
    trial.stored[operand] = trial.addBuffer(operand, Role::Input, "");
  if (auto ragged = dyn_cast<RaggedOp>(op)) {
    ragged.build(trial, llvm::map_to_vector(op->getResults(), [&](Value result) {
                   return trial.addBuffer(result, Role::Output, "");
                 }));
  } else {
    KernelBuilder kernel(trial, op->getLoc(), extents_.of(op->getResult(0)), 1, "");
    RowEvaluator(kernel, kernel.index()).swept(op);
  }
  for (size_t left = trial.plan.kernels.size(); left > 0; --left) {
    auto kernel = cast<func::FuncOp>(program_->getPrevNode());
    expandSampler(kernel);
    const KernelTraits traits = KernelTraits::of(kernel);
    const int inWarp = traits.sharedBytes(frugalSchedule(/*shortRows=*/true));
    const int inBlock = traits.sharedBytes(frugalSchedule(/*shortRows=*/false)) - kScratchBytes;
    sweeps.bytesInWarp = std::max(sweeps.bytesInWarp, inWarp);
    sweeps.bytesInBlock = std::max(sweeps.bytesInBlock, inBlock);
    sweeps.areShort &= traits.hasShortRows();
    kernel.erase();
  }
  return sweeps;
}

/// For one entry of its result. Elementwise ops share the column, and so each other's results.
int64_t KernelCost::opsForEntry(Operation *op) {
  if (const auto known = entryOps_.find(op); known != entryOps_.end())
    return known->second;
  llvm::SetVector<Operation *> shared;
  shared.insert(op);
  int64_t ops = 0;
  for (size_t next = 0; next < shared.size(); ++next) {
    if (shared[next]->hasTrait<OpTrait::Elementwise>())
      shared.insert_range(llvm::make_filter_range(inlinedProducers(shared[next]), givesMatrix));
    else if (!isReadFromList(shared[next]))
      ops += opsForOperands(shared[next]);
  }
  return entryOps_[op] = std::min(ops + std::ssize(shared), kMaxOps + 1);
}

int64_t KernelCost::opsForOperands(Operation *op) {
  int64_t ops = 0;
  for (Operation *producer : inlinedProducers(op))
    ops += givesMatrix(producer) ? opsForEntry(producer) : 0;
  return ops;
}

int KernelCost::nestedLookUps(Operation *op) {
  if (const auto known = nestedLookUps_.find(op); known != nestedLookUps_.end())
    return known->second;
  const bool edits = isa<ir::AddAtOp, ir::MaxAtOp, ir::ScatterOp>(op);
  const int own = (edits || isa<ir::OccurrencesOp>(op)) && sweepsOf(op).bytesInWarp > 0 ? 1 : 0;
  int most = own;
  for (OpOperand &operand : op->getOpOperands()) {
    Operation *producer = operand.get().getDefiningOp();
    const bool isEdited = edits && operand.getOperandNumber() == 0;
    if (producer && !inMemory_(producer) && givesMatrix(producer))
      most = std::max(most, nestedLookUps(producer) + (isEdited ? 0 : own));
  }
  return nestedLookUps_[op] = most;
}

Excess KernelCost::excessOf(ArrayRef<Operation *> ops) {
  entryOps_.clear();
  nestedLookUps_.clear();
  if (llvm::any_of(ops, [&](Operation *op) { return nestedLookUps(op) > kMaxNestedLookUps; }))
    return Excess::Code;
  llvm::SetVector<Operation *> inlined(ops.begin(), ops.end());
  const size_t written = inlined.size();
  Sweeps total{.bytesInBlock = kScratchBytes};
  int64_t size = 0;
  for (size_t next = 0; next < inlined.size(); ++next) {
    Operation *op = inlined[next];
    inlined.insert_range(inlinedProducers(op));
    if (next < written && givesMatrix(op)) {
      size += opsForEntry(op);
      for (Value result : op->getResults())
        total.areShort &= ir::columnsOf(result) <= kMaxShortColumns;
    }
    if (isa<SweptOp, RaggedOp>(op)) {
      const Sweeps &sweeps = sweepsOf(op);
      total = {total.bytesInWarp + sweeps.bytesInWarp, total.bytesInBlock + sweeps.bytesInBlock,
               total.areShort && sweeps.areShort};
      size += kOpsOfSweep;
    }
    if (isa<SweptOp>(op) || !givesMatrix(op))
      size += opsForOperands(op);
  }
  if ((total.areShort ? total.bytesInWarp : total.bytesInBlock) > kMaxSharedBytes - reserve_)
    return Excess::SharedMemory;
  return size > kMaxOps ? Excess::Code : Excess::None;
}

} // namespace samp::compiler
