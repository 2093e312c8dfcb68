// Runs GPU kernels on the host, one fiber per thread, and checks them as they run.
#pragma once

#include "compiler/Compiler.h"
#include "samp/status.h"

#include <cstdint>
#include <memory>
#include <span>
#include <string_view>

namespace samp::emulator {

/// Global memory that a launch may touch. The padding between rows is out of bounds.
struct Region {
  /// Shown in the message of a fault.
  std::string_view name;
  const void *base = nullptr;
  int64_t rows = 0;
  int64_t rowBytes = 0;
  /// From one row to the next. Zero makes every row the same memory.
  int64_t strideBytes = 0;
  bool writable = false;
};

/// A kernel loaded into this process. Safe to launch from many threads at once.
class Kernel {
public:
  /// Links the object file that `Module::emitForEmulator` made.
  static Result<std::shared_ptr<const Kernel>> load(const compiler::Code &code);

  Kernel(const Kernel &) = delete;
  Kernel &operator=(const Kernel &) = delete;
  ~Kernel();

  [[nodiscard]] const compiler::Entry &entry() const;

  /// Runs `blocks` blocks and returns when they are done. A fault ends the launch with
  /// `ErrorCode::DeviceError`. The variable SAMP_EMULATOR_SEED picks the order of the threads.
  Status launch(int64_t blocks, std::span<const uint64_t> parameters,
                std::span<const Region> regions) const;

private:
  struct State;
  explicit Kernel(std::unique_ptr<State> state);
  std::unique_ptr<State> state_;
};

/// The bytes of global memory that the calling thread's launches have read so far.
uint64_t bytesRead();

} // namespace samp::emulator
