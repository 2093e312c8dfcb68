#include "compiler/row/Explain.h"
#include "compiler/kernel/Heuristics.h"

#include "compiler/kernel/Fallback.h"
#include "compiler/kernel/ListTable.h"
#include "compiler/kernel/PlanAttrs.h"
#include "compiler/kernel/SweepShape.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "llvm/ADT/MapVector.h"
#include "llvm/ADT/SetVector.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;

namespace samp::compiler {
namespace {

std::string withLine(const std::string &what, Operation *op) {
  auto place = op->getLoc()->findInstanceOf<FileLineColLoc>();
  return place ? llvm::formatv("{0} (line {1})", what, place.getLine()).str() : what;
}

/// The first few columns of a wide row are no read of it.
bool isGlance(row::SweepOp sweep, row::LoadOp load) {
  return sweep.getColumns() <= kMaxThresholdK &&
         load.getBuffer().getType().getDimSize(1) > kMaxNarrowColumns;
}

/// A sweep that every row takes, once or once for each of its groups.
struct Phase {
  row::SweepOp sweep;
  /// The sweep itself, or the loop over the groups.
  Operation *outermost;

  [[nodiscard]] bool isByGroup() const { return isa<scf::ForOp>(outermost); }
};

int64_t stepsOf(scf::ForOp loop) { return getConstantIntValue(loop.getUpperBound()).value_or(1); }

SmallVector<Phase> phasesOf(func::FuncOp kernel) {
  SmallVector<Phase> phases;
  for (Operation &op : kernel.getOps()) {
    if (auto sweep = dyn_cast<row::SweepOp>(op))
      phases.push_back({sweep, &op});
    if (auto loop = dyn_cast<scf::ForOp>(op))
      for (row::SweepOp sweep : loop.getOps<row::SweepOp>()) {
        auto first = sweep.getBegin() ? sweep.getBegin().getDefiningOp<arith::MulIOp>() : nullptr;
        if (first && first.getLhs() == loop.getInductionVar())
          phases.push_back({sweep, &op});
      }
  }
  return phases;
}

/// The buffers of which a sweep loads at least half, though not as streams.
SmallVector<Value> readByColumns(row::SweepOp sweep) {
  llvm::MapVector<Value, int64_t> loaded;
  sweep.walk([&](row::LoadOp load) {
    if (isStream(load) || isInFallback(load) || simt::isShared(load.getBuffer()) ||
        !sweep.getRegion().isAncestor(load.getColumn().getParentRegion()))
      return;
    int64_t count = sweep.getColumns();
    // Several teams may each take a chunk of the row.
    if (auto shared = load.getRow().getDefiningOp<arith::DivUIOp>())
      count *= getConstantIntValue(shared.getRhs()).value_or(1);
    for (Operation *around = load->getParentOp(); around != sweep; around = around->getParentOp())
      if (auto loop = dyn_cast<scf::ForOp>(around))
        count = std::min<int64_t>(count * stepsOf(loop), INT32_MAX);
      else if (isa<scf::WhileOp>(around))
        count = INT32_MAX;
    loaded[load.getBuffer()] += count;
  });
  SmallVector<Value> buffers;
  for (auto [buffer, count] : loaded) {
    const int64_t columns = cast<MemRefType>(buffer.getType()).getDimSize(1);
    if (columns > kMaxThresholdK && 2 * count >= columns)
      buffers.push_back(buffer);
  }
  return buffers;
}

/// Why the phase at `index` merged with none before it.
std::string obstacle(ArrayRef<Phase> phases, size_t index) {
  Phase phase = phases[index];
  llvm::SetVector<Operation *> needed;
  needed.insert(phase.outermost);
  for (size_t next = 0; next < needed.size(); ++next)
    needed[next]->walk([&](Operation *user) {
      for (Value operand : user->getOperands())
        if (operand.getDefiningOp() && operand.getParentBlock() == phase.outermost->getBlock())
          needed.insert(operand.getDefiningOp());
    });
  for (size_t earlier = index; earlier-- > 0;)
    if (needed.contains(phases[earlier].outermost))
      return llvm::formatv("it needs a result of phase {0}", earlier + 1);
  for (Phase earlier : phases.take_front(index))
    if (earlier.sweep.getColumns() == phase.sweep.getColumns())
      return phase.isByGroup() || earlier.isByGroup()
                 ? "a phase that goes group by group takes no other work"
                 : "only one of the phases of this length can use wide loads";
  return "no earlier phase has this many columns";
}

} // namespace

KernelReport reportOn(func::FuncOp kernel, const Plan &plan) {
  KernelReport report{.reads = std::vector<int>(plan.buffers.size())};
  if (auto reason = kernel->getAttrOfType<StringAttr>(kReasonAttr))
    report.text += llvm::formatv("  a launch of its own: {0}\n", reason.getValue());
  for (row::ListOp list : kernel.getOps<row::ListOp>())
    report.text += llvm::formatv("  {0} in {1} bytes of shared memory\n",
                                 withLine(list.hasValues()         ? "edits"
                                          : list.getPresenceOnly() ? "marks"
                                                                   : "counts",
                                          list),
                                 ListLayout::of(list).bytes());
  const SmallVector<Phase> phases = phasesOf(kernel);
  for (size_t index = 0; index < phases.size(); ++index) {
    row::SweepOp sweep = phases[index].sweep;
    llvm::SetVector<Value> sources;
    DenseSet<Value> whole;
    for (row::LoadOp load : sweep.getOps<row::LoadOp>()) {
      if (!isStream(load) || isGlance(sweep, load))
        continue;
      if (sources.insert(load.getBuffer()))
        ++report.reads[bufferOf(load.getBuffer()).value_or(0)];
      if (!load.getGuard() || load.getGuard().getParentBlock() != sweep.getBody())
        whole.insert(load.getBuffer());
    }
    for (const AccumulatorTraits &accumulator : traitsOf(sweep))
      if (accumulator.k > 0 && !phases[index].isByGroup()) {
        const bool isShort = accumulator.isUnsorted && sweep.getColumns() <= kMaxShortRange;
        const bool hasRange = sweep.getBegin() || sweep.getEnd();
        report.selections.push_back(
            {accumulator.k, accumulator.isUnsorted && hasRange, isShort, accumulator.isTiny});
      }

    SmallVector<std::string> work;
    for (Value source : sources)
      work.push_back((whole.contains(source) ? "read " : "read parts of ") +
                     printableName(source, plan));
    for (Value source : readByColumns(sweep))
      if (!sources.contains(source)) {
        ++report.reads[bufferOf(source).value_or(0)];
        work.push_back("read " + printableName(source, plan) + " column by column");
      }
    for (DescribedAccumulator op : sweep.getOps<DescribedAccumulator>())
      work.push_back(withLine(op.describe(plan), op));
    const bool isByGroup = phases[index].isByGroup();
    report.text += llvm::formatv("  phase {0}, over {1}{2} columns{3}: {4}\n", index + 1,
                                 !isByGroup && (sweep.getBegin() || sweep.getEnd()) ? "up to " : "",
                                 sweep.getColumns(), isByGroup ? ", group by group" : "",
                                 llvm::join(work, ", "));
    if (index > 0)
      report.text += "    not merged: " + obstacle(phases, index) + "\n";
  }
  bool rereads = false, fallsBack = false;
  kernel.walk([&](row::LoadOp load) {
    (isInFallback(load) ? fallsBack : rereads) |=
        isStream(load) &&
        llvm::none_of(phases, [&](Phase each) { return each.sweep == load->getParentOp(); });
  });
  if (fallsBack)
    report.text += "  a row for which a rewrite is in doubt is read again, as written\n";
  if (rereads)
    report.text +=
        "  more phases depend on the row's values and parameters, and may read it again\n";
  return report;
}

std::string reportRewrites(ModuleOp module) {
  std::string text;
  if (auto rewrites = module->getAttrOfType<ArrayAttr>(kRewritesAttr))
    for (Attribute each : rewrites)
      if (auto line = dyn_cast<StringAttr>(each))
        text += "rewrite: " + line.str() + "\n";
  return text;
}

} // namespace samp::compiler
