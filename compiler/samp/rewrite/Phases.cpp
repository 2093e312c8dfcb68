#include "compiler/samp/rewrite/Phases.h"

#include "compiler/kernel/Fallback.h"
#include "compiler/kernel/SweepShape.h"
#include "compiler/samp/Interfaces.h"
#include "dialect/Row/RowOps.h"
#include "dialect/Samp/SampOps.h"
#include "llvm/ADT/SetVector.h"

using namespace mlir;

namespace samp::compiler {
namespace {

/// Writing so many takes little time, if nothing is loaded for them.
constexpr int64_t kMostCheapColumns = 2 * kMaxNarrowColumns;

bool isWideMatrix(Value value) {
  return isa<TensorType>(value.getType()) && ir::columnsOf(value) > kMaxNarrowColumns;
}

SmallVector<Value> neededBy(Operation *op) {
  if (isFallback(op))
    return {op->getOperand(0), op->getOperand(2)};
  return op->getOperands();
}

/// Whether an op usually makes do with the best entries, which a sampler or `truncate` has listed.
bool usesListed(Operation *op) {
  // An end that was guessed has left no list of the entries that it cuts.
  auto isSearched = [](Value end) { return !end || end.getDefiningOp<row::KeptEndOp>(); };
  if (auto top = dyn_cast<row::KeptTopKOp>(op))
    return isSearched(top.getValue());
  if (auto count = dyn_cast<row::ListedCountOp>(op))
    return isSearched(count.getValue());
  auto draw = dyn_cast<ir::SampleOp>(op);
  auto cut = draw ? draw.getLogits().getDefiningOp<row::UpToEndOp>() : nullptr;
  return cut && isSearched(cut.getValue()) && !draw.getTopK() && !draw.getTopP() &&
         !draw.getMinP() && !draw.getBitmask();
}

bool isWidePass(Operation *op) { return looksAtWideRow(op) && !usesListed(op); }

} // namespace

Value listedIdsOf(Operation *op) {
  if (isa_and_present<ir::AddAtOp, ir::MaxAtOp, ir::ScatterOp>(op))
    return op->getOperand(1);
  return isa_and_present<ir::OccurrencesOp>(op) ? op->getOperand(0) : Value();
}

bool looksAtWideRow(Operation *op) {
  return (isa<RaggedOp>(op) || (isa<SweptOp>(op) && !listedIdsOf(op))) &&
         llvm::any_of(op->getOperands(), isWideMatrix);
}

int Phases::before(Value value) {
  Operation *op = value.getDefiningOp();
  if (!op)
    return 0;
  if (const auto known = phases_.find(op); known != phases_.end())
    return known->second;
  int phases = 0;
  for (Value operand : neededBy(op))
    phases = std::max(phases, before(operand));
  return phases_[op] = phases + (isWidePass(op) ? 1 : 0);
}

uint64_t Phases::argumentsOf(Value value) {
  if (!isWideMatrix(value))
    return 0;
  if (auto argument = dyn_cast<BlockArgument>(value))
    return uint64_t{1} << argument.getArgNumber() % 64;
  if (const auto known = arguments_.find(value); known != arguments_.end())
    return known->second;
  uint64_t arguments = 0;
  for (Value operand : neededBy(value.getDefiningOp()))
    arguments |= argumentsOf(operand);
  return arguments_[value] = arguments;
}

Phases::Cost Phases::costOf(func::FuncOp program) {
  Phases phases;
  DenseMap<int, uint64_t> read;
  Operation *end = program.front().getTerminator();
  for (Value result : end->getOperands())
    if (phases.argumentsOf(result) != 0 || ir::columnsOf(result) > kMostCheapColumns)
      read[phases.before(result) + 1] |= phases.argumentsOf(result);
  llvm::SetVector<Operation *> live;
  live.insert(end);
  for (size_t next = 0; next < live.size(); ++next) {
    Operation *op = live[next];
    for (Value operand : neededBy(op)) {
      if (Operation *producer = operand.getDefiningOp())
        live.insert(producer);
      if (isWidePass(op))
        read[phases.before(op->getResult(0))] |= phases.argumentsOf(operand);
    }
  }
  int64_t reads = 0, late = 0;
  // Selecting from the logits as they are costs less than from a formula of them.
  for (Operation *op : live)
    late +=
        isa<ir::TopkOp, ir::ArgmaxOp>(op) && isWidePass(op) && phases.before(op->getResult(0)) > 1;
  // A pass that loads nothing takes about as long.
  for (const uint64_t arguments : read.values())
    reads += std::max(llvm::popcount(arguments), 1);
  return {reads, late};
}

} // namespace samp::compiler
