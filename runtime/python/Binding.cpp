// The functions that the Python package calls through TVM FFI. samp/_native.py loads them.
#include "compiler/Compiler.h"
#include "runtime/launch/Errors.h"
#include "runtime/ops/Numbers.h"
#include "runtime/ops/OpTable.h"
#include "runtime/python/Operands.h"
#include "samp/serving.h"

#include <tvm/ffi/container/array.h>
#include <tvm/ffi/container/tensor.h>
#include <tvm/ffi/string.h>

namespace samp::python {
namespace {

using List = ffi::Array<ffi::Any>;

/// Set while this thread is inside `samp.warm_up`.
thread_local std::optional<RowRange> warmUpRows;

ffi::String text(std::string_view view) { return {view.data(), view.size()}; }

template <class Number>
ffi::Any orNone(const std::optional<Number> &number) {
  return number ? ffi::Any(int64_t{*number}) : ffi::Any();
}

DType dtypeNamed(const std::string &name) {
  for (DType type : {DType::F32, DType::F16, DType::BF16, DType::I32, DType::I64, DType::Bool})
    if (name == nameOf(type))
      return type;
  return check(Result<DType>(invalid("the type ", name, " is not supported")));
}

const ops::Op &opNamed(const std::string &name) {
  const ops::Op *op = ops::findOp(name);
  if (!op)
    check(invalid("there is no op '", name, "'"));
  return *op;
}

/// The fields of `Slot` in _layout.py.
List describe(const std::vector<Slot> &slots) {
  List list;
  for (const Slot &slot : slots)
    list.push_back(List{text(slot.name), slot.group, slot.isLogits,
                        slot.numberType ? ffi::Any(text(nameOf(*slot.numberType))) : ffi::Any()});
  return list;
}

/// The fields of `Operand` in _layout.py.
List describe(const std::vector<Operand> &operands) {
  List list;
  for (const Operand &operand : operands)
    list.push_back(List{text(operand.name), text(nameOf(operand.dtype)), operand.rank,
                        orNone(operand.rows), operand.cols, orNone(operand.fill)});
  return list;
}

Status checkOutputCount(std::string_view owner, size_t expected, int64_t given) {
  if (static_cast<int64_t>(expected) == given)
    return {};
  return invalid(owner, ": out: expected ", expected, " tensors, got ", given);
}

// Ops

Scalar numberOf(const ops::Op &op, std::string_view name, std::string_view expected,
                const ffi::AnyView &value) {
  if (const auto integer = value.try_cast<int64_t>())
    return *integer;
  if (const auto real = value.try_cast<double>())
    return *real;
  throw ffi::Error("TypeError",
                   concat(op.name, ": ", name, ": expected ", expected, " of at most 64 bits, got ",
                          value.GetTypeKey()),
                   std::string());
}

ops::Attributes attributesOf(const ops::Op &op, const ffi::AnyView *values) {
  ops::Attributes attributes;
  for (size_t i = 0; i < op.attributes.size(); ++i)
    if (values[i] != nullptr)
      attributes[i] = numberOf(op, op.attributes[i].name, "a number", values[i]);
  return attributes;
}

/// Takes the op's inputs, attributes and outputs, with None for what is absent.
struct OpLauncher {
  const ops::Op *op;
  std::vector<Slot> inputs;
  std::vector<Slot> outputs;

  void operator()(const ffi::AnyView *arguments, int32_t count, ffi::Any *) const {
    const ffi::AnyView *results = arguments + inputs.size() + op->attributes.size();
    // The last outputs may be optional, so the op checks all but these bounds.
    const int64_t outputCount = arguments + count - results;
    if (outputCount < 1 || outputCount > std::ssize(outputs))
      check(checkOutputCount(op->name, outputs.size(), outputCount));
    const Operands operands(op->name, inputs, arguments);
    std::array<TensorView, ops::kMaxInputs> inputViews;
    std::array<const TensorView *, ops::kMaxInputs> given{};

    // A number stands for as many rows as the tensors before it in its group have.
    std::array<TensorView, 2> models;
    for (size_t i = 0; i < inputs.size(); ++i) {
      const Slot &slot = inputs[i];
      if (arguments[i] == nullptr)
        continue;
      if (slot.numberType && !arguments[i].try_cast<DLTensor *>()) {
        const Scalar number = numberOf(*op, slot.name, "a tensor or a number", arguments[i]);
        inputViews[i] = check(ops::repeatNumber(*op, op->inputs[i], number, models[slot.group]));
      } else {
        inputViews[i] = models[slot.group] = operands.view(slot, arguments[i]);
      }
      given[i] = &inputViews[i];
    }
    std::array<TensorView, ops::kMaxOutputs> outputViews;
    for (int64_t i = 0; i < outputCount; ++i)
      outputViews[i] = operands.view(outputs[i], results[i]);
    const ops::Attributes attributes = attributesOf(*op, arguments + inputs.size());

    const auto run = [&](const Launch &launch) {
      check(ops::run(*op, {given.data(), inputs.size()}, std::span(outputViews).first(outputCount),
                     attributes, launch));
    };
    if (warmUpRows)
      run(Launch::warmUp(warmUpRows->first, warmUpRows->last));
    run(currentStream(outputViews.front().device));
  }
};

/// Its launcher, its input and output slots, and each attribute's name, kind and row group.
List loadOp(const std::string &name) {
  OpLauncher launcher{&opNamed(name)};
  for (const ops::InputSpec &input : launcher.op->inputs)
    launcher.inputs.push_back({std::string(input.name), static_cast<int>(input.axis),
                               input.shape == ops::Shape::Vocabulary, ops::numberTypeOf(input)});
  for (const ops::OutputSpec &output : launcher.op->outputs)
    launcher.outputs.push_back({std::string(output.name), static_cast<int>(output.axis)});
  List attributes;
  for (const ops::AttributeSpec &spec : launcher.op->attributes) {
    const char *kind = spec.kind == ops::AttributeKind::Integer ? "integer"
                       : spec.kind == ops::AttributeKind::Flag  ? "flag"
                                                                : "number";
    attributes.push_back(List{text(spec.name), text(kind),
                              spec.rowsOf ? ffi::Any(static_cast<int>(*spec.rowsOf)) : ffi::Any()});
  }
  return {ffi::Function::FromPacked(launcher), describe(launcher.inputs),
          describe(launcher.outputs), attributes};
}

/// The outputs for these inputs, each None or (type, rank, columns).
List outputsOfOp(const std::string &name, const List &inputs, const List &attributes,
                 const ffi::Optional<ffi::String> &indexType) {
  ops::Request request(opNamed(name));
  for (size_t i = 0; i < request.op->inputs.size(); ++i) {
    if (inputs[i] == nullptr)
      continue;
    const auto type = inputs[i].cast<List>();
    request.inputs[i] = ops::RowType{dtypeNamed(type[0].cast<std::string>()), type[1].cast<int>(),
                                     type[2].cast<int64_t>()};
  }
  const std::vector<ffi::Any> owned(attributes.begin(), attributes.end());
  request.attributes =
      attributesOf(*request.op, std::vector<ffi::AnyView>(owned.begin(), owned.end()).data());
  if (indexType.has_value())
    request.setIndexType(dtypeNamed(indexType.value()));
  return describe(check(ops::programFor(request)).outputs());
}

// Programs

/// Takes the inputs, the scratch or None, and the outputs. If it needs scratch and has none, it
/// launches nothing and returns the bytes.
struct ProgramLauncher {
  Program program;
  std::string name;
  std::vector<Slot> inputs;
  std::vector<Slot> outputs;
  bool hasScratch = false;

  void operator()(const ffi::AnyView *arguments, int32_t count, ffi::Any *result) const {
    const ffi::AnyView &scratchArgument = arguments[inputs.size()];
    const ffi::AnyView *results = &scratchArgument + 1;
    check(checkOutputCount(name, outputs.size(), arguments + count - results));
    const Operands operands(name, inputs, arguments);
    std::vector<TensorView> views;
    views.reserve(inputs.size() + outputs.size());
    for (size_t i = 0; i < inputs.size(); ++i)
      views.push_back(operands.view(inputs[i], arguments[i]));
    for (size_t i = 0; i < outputs.size(); ++i)
      views.push_back(operands.view(outputs[i], results[i]));
    const auto inputViews = std::span(views).first(inputs.size());
    const auto outputViews = std::span(views).subspan(inputs.size());

    Scratch scratch;
    if (scratchArgument != nullptr) {
      const TensorView memory = operands.view({"scratch", -2}, scratchArgument);
      scratch = {memory.data, static_cast<size_t>(memory.rows * sizeOf(memory.dtype))};
    } else if (hasScratch) {
      if (const size_t bytes = check(program.scratchBytes(inputViews, outputViews)); bytes != 0) {
        *result = static_cast<int64_t>(bytes);
        return;
      }
    }
    if (warmUpRows)
      check(program.run(inputViews, outputViews,
                        Launch::warmUp(warmUpRows->first, warmUpRows->last)));
    check(program.run(inputViews, outputViews,
                      views.empty() ? nullptr : currentStream(views.back().device), scratch));
  }
};

/// Its name, launcher and explainer, its input and output slots, and its outputs.
List compileProgram(const std::string &mlir, const std::string &function, bool fuse) {
  const CompileOptions options{.function = function, .fuse = fuse};
  const Program program = check(Program::compile(mlir, options));
  // Only the plan says which row counts are equal, and tracing needs that with no tensors at hand.
  const auto module = check(compiler::Module::parse(mlir, {options.sourceName, function, fuse}));
  ProgramLauncher launcher{program, module->plan().name};
  for (const compiler::Buffer &buffer : module->plan().buffers) {
    if (buffer.role == compiler::Role::Input)
      launcher.inputs.push_back({buffer.name, buffer.extent, buffer.rank == 2});
    else if (buffer.role == compiler::Role::Output)
      launcher.outputs.push_back({buffer.name, buffer.extent});
    else
      launcher.hasScratch = true;
  }
  const auto explain = [program] { return text(check(program.explain(defaultDevice()))); };
  return {text(launcher.name),
          ffi::Function::FromPacked(launcher),
          ffi::Function::FromTyped(explain),
          describe(launcher.inputs),
          describe(launcher.outputs),
          describe(program.outputs())};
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

List readStatistics() {
  const Statistics totals = statistics();
  return {static_cast<int64_t>(totals.memoryHits),
          static_cast<int64_t>(totals.diskHits),
          static_cast<int64_t>(totals.misses),
          static_cast<int64_t>(totals.refusals),
          totals.compileSeconds,
          totals.diskSeconds};
}

void waitForGpu(int index) {
  check(synchronize(Device::cuda(index), currentStream(Device::cuda(index))));
}

ffi::String version() { return SAMP_VERSION; }

} // namespace

TVM_FFI_DLL_EXPORT_TYPED_FUNC(load_op, loadOp);
TVM_FFI_DLL_EXPORT_TYPED_FUNC(outputs_of_op, outputsOfOp);
TVM_FFI_DLL_EXPORT_TYPED_FUNC(compile_program, compileProgram);
TVM_FFI_DLL_EXPORT_TYPED_FUNC(swap_warm_up_rows, swapWarmUpRows);
TVM_FFI_DLL_EXPORT_TYPED_FUNC(set_strict, setStrict);
TVM_FFI_DLL_EXPORT_TYPED_FUNC(is_strict, isStrict);
TVM_FFI_DLL_EXPORT_TYPED_FUNC(statistics, readStatistics);
TVM_FFI_DLL_EXPORT_TYPED_FUNC(wait_for_gpu, waitForGpu);
TVM_FFI_DLL_EXPORT_TYPED_FUNC(version, version);

} // namespace samp::python
