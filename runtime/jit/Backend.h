// What differs between the GPU and the emulator when a kernel is compiled and loaded.
#pragma once

#include "compiler/Compiler.h"
#include "runtime/launch/LoadedKernel.h"

namespace samp::jit {

using KernelPointer = std::shared_ptr<const LoadedKernel>;

class Backend {
public:
  /// Lives as long as the process.
  static Result<const Backend *> of(Device device);

  Backend(const Backend &) = delete;
  Backend &operator=(const Backend &) = delete;
  virtual ~Backend() = default;

  [[nodiscard]] const compiler::Target &target() const { return target_; }

  /// The GPU's name, or "emulator".
  [[nodiscard]] virtual std::string name() const = 0;

  /// Whatever machine code depends on, besides the request and this library.
  [[nodiscard]] virtual std::string identity() const = 0;

  /// Whether a kernel has to outlive its program, since queued work or a graph may still use it.
  [[nodiscard]] virtual bool keepsKernels() const = 0;

  /// A loaded kernel and its machine code, which `load` takes with no further compiling.
  struct Compiled {
    KernelPointer kernel;
    compiler::Code code;
  };

  virtual Result<Compiled> compile(const compiler::Module &module,
                                   const compiler::KernelRequest &request) const = 0;
  virtual Result<KernelPointer> load(const compiler::Code &code) const = 0;

protected:
  explicit Backend(const compiler::Target &target) : target_(target) {}

  [[nodiscard]] Result<Compiled> loaded(compiler::Code code) const;

private:
  compiler::Target target_;
};

Result<std::unique_ptr<Backend>> makeCudaBackend(int index);
Result<std::unique_ptr<Backend>> makeEmulatorBackend();

/// An error for anything but the emulator or a CUDA device.
Status checkDeviceKind(Device device);

} // namespace samp::jit
