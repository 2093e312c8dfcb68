#include "compiler/Split.h"
#include "runtime/jit/Counters.h"
#include "runtime/jit/ForkGuard.h"
#include "runtime/jit/ProgramImpl.h"

namespace samp {

Result<Program> Program::Impl::wrap(jit::KernelSource source) {
  const compiler::Plan &plan = source.module->plan();
  SAMP_TRY(checkPlan(plan));
  auto impl = std::make_shared<Impl>();
  impl->source = std::move(source);
  impl->plan = &plan;
  for (const compiler::Buffer &buffer : plan.buffers) {
    if (buffer.role == compiler::Role::Scratch)
      continue;
    auto &operands = buffer.role == compiler::Role::Input ? impl->inputs : impl->outputs;
    operands.push_back({buffer.name, buffer.dtype, buffer.rank, plan.extents[buffer.extent],
                        buffer.cols, buffer.fill});
  }
  return Program(std::move(impl));
}

Result<jit::Dispatcher *> Program::Impl::dispatcherFor(Device device, std::string_view overrides) {
  const auto matches = [&](const jit::Dispatcher &known) {
    return known.serves(device, overrides);
  };
  if (jit::Dispatcher *known = dispatchers.find(matches)) [[likely]]
    return known;
  Result<jit::Dispatcher> created = jit::Dispatcher::create(source, device, overrides);
  SAMP_TRY(created);
  return &dispatchers.findOrAdd(matches, *std::move(created));
}

Program::Program(std::shared_ptr<Impl> impl) : impl_(std::move(impl)) {}

Result<Program> Program::compile(std::string_view mlir, const CompileOptions &options) {
  return guarded([&]() -> Result<Program> {
    const jit::ForkGuard guard;
    const jit::Clock::time_point start = jit::Clock::now();
    auto module =
        compiler::Module::parse(mlir, {options.sourceName, options.function, options.fuse});
    jit::countParse(start);
    SAMP_TRY(module);
    return Impl::wrap({*std::move(module), options.fuse});
  });
}

Result<std::vector<Program>> Program::compileStages(std::string_view mlir, const Sharding &sharding,
                                                    const CompileOptions &options) {
  return guarded([&]() -> Result<std::vector<Program>> {
    const Result<compiler::Split> split = [&] {
      const jit::ForkGuard guard;
      return compiler::split(mlir, {options.sourceName, options.function}, sharding);
    }();
    SAMP_TRY(split);
    if (split->exchange != compiler::Split::Exchange::States)
      return failure(ErrorCode::InvalidProgram, options.sourceName,
                     " has no stages: ", split->explanation);
    std::vector<Program> stages;
    for (const std::string &function : split->functions) {
      Result<Program> stage = compile(split->text, {options.sourceName, function, options.fuse});
      SAMP_TRY(stage);
      stages.push_back(*std::move(stage));
    }
    return stages;
  });
}

const std::vector<Operand> &Program::inputs() const { return impl_->inputs; }
const std::vector<Operand> &Program::outputs() const { return impl_->outputs; }

Result<std::vector<std::optional<int64_t>>>
Program::outputRows(std::span<const TensorView> inputs) const {
  return guarded([&]() -> Result<std::vector<std::optional<int64_t>>> {
    Call call(*impl_->plan);
    SAMP_TRY(call.bindInputs(inputs));
    std::vector<std::optional<int64_t>> rows;
    for (const compiler::Buffer &buffer : impl_->plan->buffers)
      if (buffer.role == compiler::Role::Output)
        rows.push_back(call.extent(buffer.extent));
    return rows;
  });
}

Result<size_t> Program::scratchBytes(std::span<const TensorView> inputs,
                                     std::span<const TensorView> outputs) const {
  return guarded([&]() -> Result<size_t> {
    Call call(*impl_->plan);
    SAMP_TRY(call.bindInputs(inputs));
    SAMP_TRY(call.bindOutputs(outputs));
    return call.scratchBytes();
  });
}

Status Program::run(std::span<const TensorView> inputs, std::span<const TensorView> outputs,
                    const Launch &launch, Scratch scratch) const {
  return guarded([&]() -> Status {
    Call call(*impl_->plan);
    SAMP_TRY(call.bindInputs(inputs));
    SAMP_TRY(call.bindOutputs(outputs));
    if (!launch.warmUpRows)
      SAMP_TRY(call.bindMemory(scratch.data, scratch.bytes));
    const Result<jit::Dispatcher *> dispatcher =
        impl_->dispatcherFor(call.device(), launch.schedule);
    SAMP_TRY(dispatcher);
    if (launch.warmUpRows)
      return (*dispatcher)->warmUp(call, *launch.warmUpRows, launch.stream);
    return (*dispatcher)->launch(call, launch.stream);
  });
}

Result<std::string> Program::explain(Device device) const {
  return guarded([&]() -> Result<std::string> {
    const Result<const jit::Backend *> backend = jit::Backend::of(device);
    SAMP_TRY(backend);
    const jit::ForkGuard guard;
    return impl_->source.module->explain((*backend)->target(), std::nullopt);
  });
}

} // namespace samp
