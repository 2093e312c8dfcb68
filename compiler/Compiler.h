// The compiler as the runtime and the tools see it. No MLIR type appears here.
#pragma once

#include "compiler/Plan.h"
#include "samp/status.h"

#include <memory>
#include <string_view>

namespace samp::compiler {

/// The properties of a device that schedules depend on.
struct Target {
  /// 90 for sm_90.
  int arch = 90;
  int multiprocessors = 132;
  int maxCluster = 16;
  int threadsPerMultiprocessor = 2048;
};

/// The typical device of an architecture such as "sm_90".
SAMP_API Result<Target> targetNamed(std::string_view arch);

enum class Stage { Samp, Row, Vector, Gpu, Nvvm, Llvm, Ptx };

/// A schedule and the calls it serves: those above the previous variant's `maxRows`.
struct Variant {
  /// In launched rows (see `Kernel::rowsPerUnit`). INT64_MAX for the last variant.
  int64_t maxRows = 0;
  /// Complete, as "team=256,cluster=8,...". Equal text means equal code.
  std::string schedule;
};

struct KernelRequest {
  /// Index into `Plan::kernels`.
  int kernel = 0;
  Target target;
  /// `Variant::schedule`.
  std::string schedule;
  /// Whether to assume what `Kernel::wideBuffers` describes.
  bool aligned = true;
};

struct Code {
  Entry entry;
  /// The text of the stage asked for, or a relocatable object file for the emulator.
  std::string image;
};

/// A program that is parsed, verified and split into kernels. Safe to use from many threads.
class SAMP_API Module {
public:
  struct Options {
    /// Shown in diagnostics, as in "name:line:column: error: ...".
    std::string sourceName = "program.mlir";
    /// The function to compile. May be empty if the text holds one.
    std::string function;
    /// If false, every op is a launch of its own and intermediates go through scratch.
    bool fuse = true;
  };

  static Result<std::shared_ptr<const Module>> parse(std::string_view text, const Options &options);

  /// Fused kernels of the row dialect with their plan, as `samp-opt` prints them. The text is
  /// trusted.
  static Result<std::shared_ptr<const Module>> fromKernels(std::string_view text);

  /// A kernel that reads `data`, [n, 4] i32 and contiguous, once and does nothing with it. The
  /// one output, [1] i32, only keeps the loads alive. Benchmarks compare against it.
  static Result<std::shared_ptr<const Module>> readFloor();

  ~Module();

  [[nodiscard]] const Plan &plan() const;

  /// The verified program, printed.
  [[nodiscard]] const std::string &source() const;

  /// At most five schedules that together serve every row count. `overrides`, such as
  /// "team=256,cluster=8", replaces the default choices; one that this kernel or target cannot
  /// take moves to the nearest that it can.
  Result<std::vector<Variant>> variants(int kernel, const Target &target,
                                        std::string_view overrides = {}) const;

  /// The schedules, each complete, that are worth timing for some row count. The defaults are
  /// first.
  [[nodiscard]] std::vector<std::string> candidateSchedules(int kernel, const Target &target) const;

  /// Lowers one variant as far as `stage`. For `Stage::Samp` that is the whole program.
  Result<Code> emit(const KernelRequest &request, Stage stage) const;

  /// Compiles one variant for this host, against the hooks in EmulatorAbi.h.
  Result<Code> emitForEmulator(const KernelRequest &request) const;

  /// The launches and reads that the program takes, their schedules, and what prevented merges.
  /// With `rows`, only the schedule for that value of the dynamic extents is shown.
  Result<std::string> explain(const Target &target, std::optional<int64_t> rows,
                              std::string_view overrides = {}) const;

private:
  struct State;
  explicit Module(std::unique_ptr<State> state);
  std::unique_ptr<State> state_;
};

} // namespace samp::compiler
