// The C functions of samp/loader.h.
#include "samp/loader.h"

#include "runtime/loader/LoadedProgram.h"

struct samp_bundle {
  samp::store::Bundle programs;
};

struct samp_program {
  explicit samp_program(samp::loader::LoadedProgram program) : loaded(std::move(program)) {
    using samp::compiler::Role;
    for (const samp::compiler::Buffer &buffer : loaded.plan().buffers)
      if (buffer.role != Role::Scratch)
        (buffer.role == Role::Input ? inputs : outputs)
            .push_back({buffer.name.c_str(), static_cast<int32_t>(buffer.dtype), buffer.rank,
                        loaded.plan().extents[buffer.extent].value_or(-1), buffer.cols,
                        buffer.extent, buffer.fill.has_value(), buffer.fill.value_or(0)});
  }

  samp::loader::LoadedProgram loaded;
  std::vector<samp_operand> inputs;
  std::vector<samp_operand> outputs;
};

namespace {

using namespace samp;

static_assert(SAMP_INTERNAL == static_cast<int>(ErrorCode::Internal));
static_assert(SAMP_BOOL == static_cast<int>(DType::Bool));

Status &lastError() {
  thread_local Status error;
  return error;
}

template <class Body>
samp_status reported(const Body &body) {
  Status status = guarded(body);
  if (status.ok()) [[likely]]
    return SAMP_OK;
  lastError() = std::move(status);
  return static_cast<samp_status>(lastError().code());
}

Status checkNotNull(const void *pointer, std::string_view name) {
  return pointer ? Status() : invalid(name, ": expected a pointer, got null");
}

/// The C tensors of a call as views, on the stack.
class Views {
public:
  // Not defaulted, since that would initialise every view.
  Views() {}

  Status bind(Call &call, Device device, std::span<const samp_tensor> inputs,
              std::span<const samp_tensor> outputs) {
    if (inputs.size() > kMaxBuffers || outputs.size() > kMaxBuffers - inputs.size())
      return invalid(call.plan().name, ": expected at most ", kMaxBuffers, " operands, got ",
                     inputs.size(), " inputs and ", outputs.size(), " outputs");
    SAMP_TRY(call.bindInputs(convert(inputs, device)));
    return call.bindOutputs(convert(outputs, device));
  }

private:
  std::span<const TensorView> convert(std::span<const samp_tensor> tensors, Device device) {
    const size_t first = count_;
    for (const samp_tensor &tensor : tensors)
      new (&views_[count_++]) TensorView{tensor.data,      static_cast<DType>(tensor.dtype),
                                         device,           tensor.rank,
                                         tensor.rows,      tensor.cols,
                                         tensor.row_stride};
    return {views_ + first, tensors.size()};
  }

  size_t count_ = 0;
  union {
    TensorView views_[kMaxBuffers];
  };
};

/// Checks the shapes, and gives the call to `use`.
template <class Use>
samp_status withCall(const samp_program *program, const samp_tensor *inputs, size_t inputCount,
                     const samp_tensor *outputs, size_t outputCount, const Use &use) {
  return reported([&]() -> Status {
    SAMP_TRY(checkNotNull(program, "program"));
    if (inputCount > 0)
      SAMP_TRY(checkNotNull(inputs, "inputs"));
    if (outputCount > 0)
      SAMP_TRY(checkNotNull(outputs, "outputs"));
    Views views;
    Call call(program->loaded.plan());
    SAMP_TRY(
        views.bind(call, program->loaded.device(), {inputs, inputCount}, {outputs, outputCount}));
    return use(call);
  });
}

Result<const store::BundledProgram *> findProgram(const store::Bundle &bundle,
                                                  std::string_view name) {
  std::string names;
  for (const store::BundledProgram &program : bundle) {
    if (program.plan.name == name)
      return &program;
    names += concat(names.empty() ? "" : ", ", program.plan.name);
  }
  return invalid("the bundle has no program '", name, "'; it has ", names.empty() ? "none" : names);
}

} // namespace

const char *samp_last_error() { return lastError().message().c_str(); }

samp_status samp_bundle_open(const char *path, samp_bundle **bundle) {
  return reported([&]() -> Status {
    SAMP_TRY(checkNotNull(bundle, "bundle"));
    *bundle = nullptr;
    SAMP_TRY(checkNotNull(path, "path"));
    Result<store::Bundle> programs = store::readBundle(path);
    SAMP_TRY(programs);
    *bundle = new samp_bundle{*std::move(programs)};
    return {};
  });
}

void samp_bundle_close(samp_bundle *bundle) { delete bundle; }

const char *samp_bundle_program_name(const samp_bundle *bundle, size_t index) {
  if (!bundle || index >= bundle->programs.size())
    return nullptr;
  return bundle->programs[index].plan.name.c_str();
}

samp_status samp_program_load(const samp_bundle *bundle, const char *name, int device,
                              samp_program **program) {
  return reported([&]() -> Status {
    SAMP_TRY(checkNotNull(program, "program"));
    *program = nullptr;
    SAMP_TRY(checkNotNull(bundle, "bundle"));
    SAMP_TRY(checkNotNull(name, "name"));
    const Result<const store::BundledProgram *> bundled = findProgram(bundle->programs, name);
    SAMP_TRY(bundled);
    Result<loader::LoadedProgram> loaded = loader::LoadedProgram::load(**bundled, device);
    SAMP_TRY(loaded);
    *program = new samp_program(*std::move(loaded));
    return {};
  });
}

void samp_program_unload(samp_program *program) { delete program; }

const samp_operand *samp_program_input(const samp_program *program, size_t index) {
  return program && index < program->inputs.size() ? &program->inputs[index] : nullptr;
}

const samp_operand *samp_program_output(const samp_program *program, size_t index) {
  return program && index < program->outputs.size() ? &program->outputs[index] : nullptr;
}

samp_status samp_program_scratch_bytes(const samp_program *program, const samp_tensor *inputs,
                                       size_t input_count, const samp_tensor *outputs,
                                       size_t output_count, size_t *bytes) {
  return withCall(program, inputs, input_count, outputs, output_count, [&](Call &call) -> Status {
    SAMP_TRY(checkNotNull(bytes, "bytes"));
    *bytes = call.scratchBytes();
    return {};
  });
}

samp_status samp_program_launch(const samp_program *program, const samp_tensor *inputs,
                                size_t input_count, const samp_tensor *outputs, size_t output_count,
                                void *scratch, size_t scratch_bytes, void *stream) {
  return withCall(program, inputs, input_count, outputs, output_count, [&](Call &call) -> Status {
    SAMP_TRY(call.bindMemory(scratch, scratch_bytes));
    return program->loaded.launch(call, stream);
  });
}
