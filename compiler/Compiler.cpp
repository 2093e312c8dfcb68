#include "compiler/Compiler.h"

#include "compiler/Isolation.h"
#include "compiler/Passes.h"
#include "compiler/Pipeline.h"
#include "compiler/ReadFloor.h"
#include "compiler/Session.h"
#include "compiler/gpu/LaunchAttrs.h"
#include "compiler/kernel/PlanAttrs.h"
#include "compiler/llvm/Codegen.h"
#include "compiler/row/ChooseSchedule.h"
#include "compiler/row/Explain.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;

namespace samp::compiler {
namespace {

/// A fused kernel. It is kept as text, so that each compilation has a context of its own.
struct StoredKernel {
  std::string text;
  /// Empty for a kernel that is written at the gpu stage, and has no schedule.
  std::optional<KernelTraits> traits;
  KernelReport report;
};

std::string symbolFor(StringRef kernel, const Schedule &s) {
  return llvm::formatv("{0}_t{1}c{2}d{3}r{4}o{5}{6}{7}", kernel, s.team, s.cluster, s.depth,
                       s.registers, s.overlap, s.radix ? "x" : "", s.aligned ? "" : "u");
}

/// The most by which a kernel exceeds the limit, under the schedule that takes the least.
int lackingSharedBytes(ModuleOp module) {
  int most = 0;
  for (func::FuncOp kernel : module.getOps<func::FuncOp>()) {
    const KernelTraits traits = KernelTraits::of(kernel);
    most = std::max(most, traits.sharedBytes(frugalSchedule(traits.hasShortRows())));
  }
  return most - kMaxSharedBytes;
}

/// Empty before the gpu stage.
Entry entryOf(ModuleOp module) {
  gpu::GPUFuncOp kernel;
  module.walk([&](gpu::GPUFuncOp found) { kernel = found; });
  if (!kernel)
    return {};
  auto number = [&](StringRef name, int fallback) {
    return static_cast<int>(intAttrOr(kernel, name, fallback));
  };
  return {.symbol = kernel.getName().str(),
          .threads = kernel.getKnownBlockSizeAttr()[0],
          .cluster = number(kClusterAttr, 1),
          .rowsPerBlock = number(kRowsPerBlockAttr, 1),
          .sharedBytes = number(kSharedBytesAttr, 0),
          .overlapsLaunch = !kernel.getOps<simt::AwaitPredecessorOp>().empty()};
}

std::string describe(const Schedule &schedule, const KernelReport::Selection &selection) {
  constexpr std::array kAlgorithms{"network", "threshold", "a bound from a sample of the row",
                                   "radix, which reads the row once for each digit it needs",
                                   "ranking every column"};
  if (selection.isShort)
    return "radix in registers";
  const std::string text =
      kAlgorithms.at(static_cast<size_t>(schedule.algorithmFor(selection.k, selection.isTiny)));
  return selection.mayBeShort ? text + ", or by radix in registers if the range is short" : text;
}

std::string describe(const Schedule &schedule, const KernelReport &report) {
  std::string text = schedule.text();
  for (const KernelReport::Selection &selection : report.selections)
    text += llvm::formatv("; top {0} by {1}", selection.k, describe(schedule, selection));
  return text;
}

} // namespace

struct Module::State {
  std::string source;
  Plan plan;
  std::vector<StoredKernel> kernels;
  std::string rewrites;

  static Result<std::shared_ptr<const Module>> parse(std::string_view text, const Options &options,
                                                     Rewrites rewrites, int reserve = 0);
  static std::shared_ptr<const Module> withKernels(std::unique_ptr<State> state,
                                                   const Session &session);

  Result<std::vector<RowRange>> schedules(int kernel, const Target &target,
                                          std::string_view overrides) const {
    if (kernel < 0 || std::cmp_greater_equal(kernel, kernels.size()))
      return Status(ErrorCode::InvalidArgument, "no kernel " + std::to_string(kernel));
    if (const std::optional<KernelTraits> &traits = kernels[kernel].traits)
      return chooseSchedules(*traits, target, overrides);
    return std::vector<RowRange>{{std::numeric_limits<int64_t>::max(), {}}};
  }

  /// Leaves the kernel in `session` at `stage`, or at the gpu stage if that is earlier.
  Status lower(Session &session, const KernelRequest &request, Stage stage) const {
    const auto ranges = schedules(request.kernel, request.target, request.schedule);
    if (!ranges.ok())
      return ranges.status();
    const StoredKernel &stored = kernels[request.kernel];
    if (Status status = session.parse(stored.text, plan.name); !status.ok() || !stored.traits)
      return status;
    const Schedule schedule = withAlignment(ranges->back().schedule, request.aligned);
    func::FuncOp kernel = *session.module().getOps<func::FuncOp>().begin();
    kernel.setName(symbolFor(kernel.getName(), schedule));
    schedule.attachTo(kernel);
    if (Status status = session.run([&](OpPassManager &passes) { addLowering(passes, stage); });
        !status.ok())
      return status;
    // Partitioning and schedules rely on what accumulators say, so they are held to it.
    if (const int promised = stored.traits->sharedBytes(schedule);
        entryOf(session.module()).sharedBytes > promised)
      return {ErrorCode::Internal, llvm::formatv("a kernel of {0} takes more shared memory than "
                                                 "the {1} bytes that its accumulators state",
                                                 plan.name, promised)};
    return {};
  }

  /// Lowers to the gpu stage, which decides the entry, and then lets `generate` go on.
  Result<Code> compile(const KernelRequest &request,
                       function_ref<Result<std::string>(Session &)> generate) const {
    return isolated([&]() -> Result<Code> {
      Session session(Session::Text::FromCompiler);
      if (Status status = lower(session, request, Stage::Gpu); !status.ok())
        return status;
      Entry entry = entryOf(session.module());
      Result<std::string> image = generate(session);
      if (!image.ok())
        return image.status();
      return Code{std::move(entry), *std::move(image)};
    });
  }
};

Module::Module(std::unique_ptr<State> state) : state_(std::move(state)) {}
Module::~Module() = default;

const Plan &Module::plan() const { return state_->plan; }
const std::string &Module::source() const { return state_->source; }

Result<std::shared_ptr<const Module>> Module::parse(std::string_view text, const Options &options) {
  return isolated([&] {
    auto module = State::parse(text, options, options.fuse ? Rewrites::All : Rewrites::None);
    // Lists and fallbacks take shared memory and code, which must not cost a launch.
    for (const Rewrites fewer : {Rewrites::WithShortLists, Rewrites::None}) {
      if (!module.ok() || (*module)->state_->rewrites.empty() ||
          (*module)->plan().kernels.size() == 1)
        break;
      auto other = State::parse(text, options, fewer);
      if (other.ok() && (*other)->plan().kernels.size() < (*module)->plan().kernels.size())
        module = other;
    }
    return module;
  });
}

Result<std::shared_ptr<const Module>> Module::State::parse(std::string_view text,
                                                           const Options &options,
                                                           Rewrites rewrites, int reserve) {
  Session session(Session::Text::FromUser);
  Status status = session.parseProgram(text, options.sourceName, options.function);
  if (!status.ok())
    return status;
  auto state = std::make_unique<State>();
  state->source = session.print();
  status = session.run(
      [&](OpPassManager &passes) { addFusion(passes, options.fuse, rewrites, reserve); });
  if (!status.ok())
    return status;
  // Partitioning prices each op alone, and among others an op may take more. With all of the memory
  // in reserve, each op is a launch.
  if (const int lacking = lackingSharedBytes(session.module());
      lacking > 0 && reserve < kMaxSharedBytes)
    return parse(text, options, rewrites, std::min(2 * reserve + lacking, kMaxSharedBytes));

  state->plan = readPlan(session.module());
  state->rewrites = reportRewrites(session.module());
  for (auto [kernel, planned] :
       llvm::zip_equal(session.module().getOps<func::FuncOp>(), state->plan.kernels))
    if (2 * planned.buffers.size() + state->plan.extents.size() > kMaxParameters) {
      emitError(kernel.getLoc(), "one kernel would take more than the limit of ")
          << kMaxParameters << " parameters";
      return session.error();
    }
  return withKernels(std::move(state), session);
}

Result<std::shared_ptr<const Module>> Module::fromKernels(std::string_view text) {
  return isolated([&]() -> Result<std::shared_ptr<const Module>> {
    Session session(Session::Text::FromCompiler);
    if (Status status = session.parse(text, "kernels.mlir"); !status.ok())
      return status;
    return State::withKernels(std::make_unique<State>(session.print(), readPlan(session.module())),
                              session);
  });
}

std::shared_ptr<const Module> Module::State::withKernels(std::unique_ptr<State> state,
                                                         const Session &session) {
  for (func::FuncOp kernel : session.module().getOps<func::FuncOp>()) {
    StoredKernel stored{"", KernelTraits::of(kernel), reportOn(kernel, state->plan)};
    llvm::raw_string_ostream out(stored.text);
    kernel.print(out, OpPrintingFlags().useLocalScope().assumeVerified());
    state->kernels.push_back(std::move(stored));
  }
  return std::shared_ptr<const Module>(new Module(std::move(state)));
}

Result<std::shared_ptr<const Module>> Module::readFloor() {
  auto state = std::make_unique<State>();
  state->source = kReadFloor;
  state->plan = {
      .name = "read_floor",
      .extents = {std::nullopt, 1},
      .buffers = {{.name = "data", .dtype = DType::I32, .rank = 2, .extent = 0, .cols = 4},
                  {.name = "sink", .role = Role::Output, .dtype = DType::I32, .extent = 1}},
      .kernels = {{.name = "samp_read_floor", .buffers = {0, 1}}}};
  state->kernels.push_back({.text = state->source, .report = {.reads = {1, 0}}});
  return std::shared_ptr<const Module>(new Module(std::move(state)));
}

Result<std::vector<Variant>> Module::variants(int kernel, const Target &target,
                                              std::string_view overrides) const {
  const auto ranges = state_->schedules(kernel, target, overrides);
  if (!ranges.ok())
    return ranges.status();
  std::vector<Variant> variants;
  for (const RowRange &range : *ranges)
    variants.push_back({range.maxRows, range.schedule.text()});
  return variants;
}

std::vector<std::string> Module::candidateSchedules(int kernel, const Target &target) const {
  std::vector<std::string> texts;
  if (const std::optional<KernelTraits> &traits = state_->kernels.at(kernel).traits)
    for (const Schedule &schedule : compiler::candidateSchedules(*traits, target))
      texts.push_back(schedule.text());
  return texts;
}

Result<Code> Module::emit(const KernelRequest &request, Stage stage) const {
  return state_->compile(request, [&](Session &session) -> Result<std::string> {
    if (stage == Stage::Samp)
      return state_->source;
    if (stage < Stage::Gpu) {
      Session earlier(Session::Text::FromCompiler);
      if (Status status = state_->lower(earlier, request, stage); !status.ok())
        return status;
      return earlier.print();
    }
    if (stage > Stage::Gpu)
      if (Status status = session.run(
              [&](auto &passes) { passes.addPass(createSimtToNvvm({request.target.arch})); });
          !status.ok())
        return status;
    if (stage <= Stage::Nvvm)
      return session.print();
    return generateForGpu(session.module(), request.target, stage);
  });
}

Result<Code> Module::emitForEmulator(const KernelRequest &request) const {
  return state_->compile(request, [](Session &session) -> Result<std::string> {
    if (Status status = session.run([](auto &passes) { passes.addPass(createSimtToHost()); });
        !status.ok())
      return status;
    return generateForHost(session.module());
  });
}

Result<std::string> Module::explain(const Target &target, std::optional<int64_t> rows,
                                    std::string_view overrides) const {
  const Plan &plan = state_->plan;
  const size_t launches = plan.kernels.size();
  std::string text;
  llvm::raw_string_ostream out(text);
  llvm::printEscapedString(plan.name, out);
  out << ": " << launches << (launches == 1 ? " launch" : " launches");
  for (auto [index, buffer] : llvm::enumerate(plan.buffers)) {
    int reads = 0;
    for (const StoredKernel &kernel : state_->kernels)
      reads += kernel.report.reads[index];
    if (reads > 0) {
      out << ", " << reads << (reads == 1 ? " read of " : " reads of ");
      llvm::printEscapedString(buffer.name, out);
    }
  }
  out << "\n" << state_->rewrites;

  for (auto [index, kernel, stored] : llvm::enumerate(plan.kernels, state_->kernels)) {
    out << "launch " << index + 1 << ": " << kernel.name << "\n" << stored.report.text;
    const auto ranges = state_->schedules(static_cast<int>(index), target, overrides);
    if (!ranges.ok())
      return ranges.status();
    const std::optional<int64_t> units =
        plan.extents[kernel.extent] ? plan.extents[kernel.extent] : rows;
    int64_t first = 1;
    for (const RowRange &range : *ranges) {
      const bool isLast = &range == &ranges->back();
      const int64_t last = range.maxRows / kernel.rowsPerUnit;
      if (units ? first <= std::max<int64_t>(*units, 1) && (*units <= last || isLast)
                : first <= last)
        out << "  rows " << first << (isLast ? " and up" : " to " + std::to_string(last)) << ": "
            << describe(range.schedule, stored.report) << "\n";
      first = isLast ? first : last + 1;
    }
  }
  return text;
}

} // namespace samp::compiler
