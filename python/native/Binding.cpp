// The functions that the Python package calls through TVM FFI. samp/_native.py loads them.
#include "compiler/Compiler.h"
#include "compiler/ListOps.h"
#include "compiler/Paths.h"
#include "python/native/Callee.h"
#include "python/native/Interruptions.h"
#include "runtime/jit/ForkGuard.h"
#include "runtime/jit/ProgramImpl.h"
#include "runtime/jit/SchedulePin.h"
#include "runtime/ops/Numbers.h"
#include "runtime/ops/OpTable.h"
#include "samp/serving.h"

#include <tvm/ffi/container/tensor.h>
#include <tvm/ffi/extra/c_env_api.h>
#include <tvm/ffi/string.h>

namespace samp::python {
namespace {

// Ops

Form formOf(const ops::Shape &shape) {
  if (shape.isLogits())
    return Form::Logits;
  if (shape.isMatrix())
    return Form::Matrix;
  if (shape.isVector())
    return Form::Vector;
  return shape.columns.form == ops::Columns::Form::One ? Form::Column : Form::Either;
}

Slot slotOf(const ops::InputSpec &spec, bool isFirst) {
  return {.name = std::string(spec.name),
          .group = spec.shape.group(),
          .form = formOf(spec.shape),
          .mayBeAbsent = !isFirst,
          .repeats = !isFirst && !spec.shape.isMatrix(),
          .numbers = spec.numbers,
          .numberType = spec.numberType,
          .unsignedAs = spec.unsignedAs,
          .hasDynamicWidth = spec.shape.columns.isRunTime};
}

std::string_view kindOf(const ops::AttributeSpec &spec) {
  if (spec.rowsOf)
    return "rows";
  if (spec.kind == ops::AttributeKind::Integer)
    return "integer";
  return spec.kind == ops::AttributeKind::Flag ? "flag" : "number";
}

class OpCallee final : public Callee {
public:
  explicit OpCallee(const ops::Op &op) : op_(op), rowUses_(compiler::rowUsesOf(op)) {
    slots.owner = op.name;
    for (const ops::InputSpec &spec : op.inputs)
      slots.inputs.push_back(slotOf(spec, slots.inputs.empty()));
    for (const ops::OutputSpec &spec : op.outputs)
      slots.outputs.push_back({std::string(spec.name), spec.shape.group()});
    for (const ops::AttributeSpec &spec : op.attributes)
      attributes.push_back({std::string(spec.name), kindOf(spec)});
  }

private:
  [[nodiscard]] Program programFor(const Operands &operands, Values values,
                                   std::optional<DType> indexType) const override {
    ops::Request request = requestFor(operands, values);
    if (indexType)
      request.setIndexType(*indexType);
    return check(ops::programFor(request));
  }

  size_t runPiece(const Operands &operands, Values values, const Launch &launch,
                  Scratch /*scratch*/) const override {
    std::array<const TensorView *, ops::kMaxInputs> given{};
    for (size_t i = 0; i < op_.inputs.size(); ++i)
      if (operands.has(i))
        given[i] = &operands.inputs()[i];
    const Status status = ops::run(op_, {given.data(), op_.inputs.size()}, operands.outputs(),
                                   attributesOf(values), launch);
    if (!status.ok()) [[unlikely]]
      checkOutputRanks(operands, values);
    check(status);
    return 0;
  }

  [[nodiscard]] const compiler::RowUses &rowUses() const override { return rowUses_; }

  [[nodiscard]] ops::Attributes attributesOf(Values values) const {
    ops::Attributes numbers;
    for (size_t i = 0; i < values.size(); ++i) {
      if (values[i] == nullptr)
        continue;
      numbers[i] = numberOf(values[i]);
      if (!numbers[i])
        slots.reject("TypeError", attributes[i].name, "expected a number, got a tensor");
    }
    return numbers;
  }

  [[nodiscard]] ops::Request requestFor(const Operands &operands, Values values) const {
    ops::Request request(op_);
    for (size_t i = 0; i < op_.inputs.size(); ++i)
      if (const TensorView &view = operands.inputs()[i]; operands.has(i))
        request.inputs[i] = ops::RowType{view.dtype, view.rank, view.cols};
    request.attributes = attributesOf(values);
    return request;
  }

  /// The library's message would give the ranks of views, which the caller has never seen.
  void checkOutputRanks(const Operands &operands, Values values) const {
    const std::vector<Operand> expected =
        check(ops::signatureOf(requestFor(operands, values))).outputs;
    for (size_t i = 0; expected.size() == operands.outputs().size() && i < expected.size(); ++i)
      operands.checkRank(i, expected[i].rank, expected[i].cols);
  }

  const ops::Op &op_;
  compiler::RowUses rowUses_;
};

/// The callee, its `trailingInputs` and its `trailingAttributes`.
List loadOp(const std::string &name) {
  const ops::Op *op = ops::findOp(name);
  if (!op)
    check(invalid("there is no op '", name, "'"));
  return {describe(std::make_shared<OpCallee>(*op)), op->trailingInputs, op->trailingAttributes};
}

// Programs

Slot slotOf(const compiler::Buffer &buffer, const compiler::Plan &plan) {
  Slot slot{buffer.name, buffer.extent, buffer.rank == 2 ? Form::Logits : Form::Vector,
            plan.extents[buffer.extent]};
  if (buffer.role == compiler::Role::Output)
    return slot;
  slot.isUnread = std::ranges::none_of(plan.kernels, [&](const compiler::Kernel &kernel) {
    const auto isInGroup = [&](int each) { return plan.buffers[each].extent == buffer.extent; };
    return kernel.extent == buffer.extent || std::ranges::any_of(kernel.buffers, isInGroup);
  });
  slot.hasDynamicWidth = buffer.hasDynamicWidth();
  if (slot.hasDynamicWidth)
    slot.form = Form::Matrix;
  slot.repeats = buffer.rank == 1 && !buffer.contiguous;
  slot.numbers = slot.repeats ? Numbers::Typed : Numbers::Refused;
  slot.numberType = buffer.dtype;
  // MLIR's integers have no sign.
  if (buffer.dtype == DType::I32 || buffer.dtype == DType::I64)
    slot.unsignedAs = buffer.dtype;
  return slot;
}

class ProgramCallee final : public Callee {
public:
  explicit ProgramCallee(Program program) : program_(std::move(program)) {
    const compiler::Plan &plan = module().plan();
    slots.owner = plan.name;
    slots.isProgram = true;
    for (const compiler::Buffer &buffer : plan.buffers) {
      if (buffer.role == compiler::Role::Scratch)
        hasScratch_ = true;
      else if (buffer.role == compiler::Role::Input)
        slots.inputs.push_back(slotOf(buffer, plan));
      else
        slots.outputs.push_back(slotOf(buffer, plan));
    }
    attributes.push_back({"rows", "rows"});
  }

private:
  [[nodiscard]] const compiler::Module &module() const {
    return *Program::Impl::of(program_).source.module;
  }

  [[nodiscard]] Program programFor(const Operands & /*operands*/, Values /*attributes*/,
                                   std::optional<DType> /*indexType*/) const override {
    return program_;
  }

  size_t runPiece(const Operands &operands, Values /*attributes*/, const Launch &launch,
                  Scratch scratch) const override {
    if (hasScratch_ && !launch.warmUpRows) {
      const size_t bytes = check(program_.scratchBytes(operands.inputs(), operands.outputs()));
      if (bytes > scratch.bytes)
        return bytes;
    }
    check(program_.run(operands.inputs(), operands.outputs(), launch, scratch));
    return 0;
  }

  /// It takes a parse, and only slices ask.
  [[nodiscard]] const compiler::RowUses &rowUses() const override {
    const auto any = [](const compiler::RowUses &) { return true; };
    if (const compiler::RowUses *known = rowUses_.find(any))
      return *known;
    const jit::ForkGuard guard;
    return rowUses_.findOrAdd(any, check(compiler::rowUsesOf(module())));
  }

  Program program_;
  bool hasScratch_ = false;
  mutable jit::GrowingList<compiler::RowUses> rowUses_;
};

/// The callee, and a function that explains it.
List compileProgram(const std::string &mlir, const std::string &function, bool fuse) {
  const Visit visit;
  const Program program = check(Program::compile(mlir, {.function = function, .fuse = fuse}));
  const auto explain = [program] {
    const Visit visit;
    return ffi::String(check(program.explain(defaultDevice())));
  };
  return {describe(std::make_shared<ProgramCallee>(program)), ffi::Function::FromTyped(explain)};
}

ffi::String listOps(const std::string &mlir, const std::string &function) {
  const Visit visit;
  return check(compiler::listOps(mlir, {.function = function}));
}

List pathNames() {
  List names;
  for (const std::string_view name : compiler::kPaths)
    names.push_back(ffi::String(std::string(name)));
  return names;
}

// Serving

/// Takes (first, last) or None, and returns the previous setting.
ffi::Any swapWarmUpRows(const ffi::Optional<ffi::Array<int64_t>> &rows) {
  std::optional<RowRange> range;
  if (rows.has_value())
    range = RowRange{rows.value()[0], rows.value()[1]};
  std::swap(range, warmUpRows);
  return range ? ffi::Any(ffi::Array<int64_t>{range->first, range->last}) : ffi::Any();
}

void setSchedule(const std::string &text) { schedule = text; }

thread_local jit::SchedulePin pin;

void pinSchedules(int64_t choice) {
  pin = {.choice = static_cast<size_t>(choice)};
  jit::pinSchedules(&pin);
}

/// How many choices the calls since then had, and the schedules that they took.
List unpinSchedules() {
  jit::pinSchedules(nullptr);
  return {static_cast<int64_t>(pin.choices), ffi::String(pin.taken)};
}

List readStatistics() {
  const Statistics totals = statistics();
  return {static_cast<int64_t>(totals.memoryHits),
          static_cast<int64_t>(totals.diskHits),
          static_cast<int64_t>(totals.misses),
          static_cast<int64_t>(totals.refusals),
          totals.compileSeconds,
          totals.diskSeconds};
}

// Streams

/// For a tensor with DLPack's exchange API, whose stream TVM FFI makes current during a call.
int64_t streamOf(DLTensor *tensor) {
  const auto [kind, index] = tensor->device;
  return kind == kDLCPU ? 0 : std::bit_cast<int64_t>(TVMFFIEnvGetStream(kind, index));
}

void waitForStream(int gpu, int64_t stream) {
  check(synchronize(Device::cuda(gpu), std::bit_cast<Stream>(stream)));
}

ffi::String version() { return SAMP_VERSION; }

} // namespace

TVM_FFI_DLL_EXPORT_TYPED_FUNC(load_op, loadOp);
TVM_FFI_DLL_EXPORT_TYPED_FUNC(compile_program, compileProgram);
TVM_FFI_DLL_EXPORT_TYPED_FUNC(list_ops, listOps);
TVM_FFI_DLL_EXPORT_TYPED_FUNC(path_names, pathNames);
TVM_FFI_DLL_EXPORT_TYPED_FUNC(swap_warm_up_rows, swapWarmUpRows);
TVM_FFI_DLL_EXPORT_TYPED_FUNC(set_schedule, setSchedule);
TVM_FFI_DLL_EXPORT_TYPED_FUNC(pin_schedules, pinSchedules);
TVM_FFI_DLL_EXPORT_TYPED_FUNC(unpin_schedules, unpinSchedules);
TVM_FFI_DLL_EXPORT_TYPED_FUNC(set_strict, setStrict);
TVM_FFI_DLL_EXPORT_TYPED_FUNC(is_strict, isStrict);
TVM_FFI_DLL_EXPORT_TYPED_FUNC(statistics, readStatistics);
TVM_FFI_DLL_EXPORT_TYPED_FUNC(stream_of, streamOf);
TVM_FFI_DLL_EXPORT_TYPED_FUNC(wait_for_stream, waitForStream);
TVM_FFI_DLL_EXPORT_TYPED_FUNC(version, version);

} // namespace samp::python
