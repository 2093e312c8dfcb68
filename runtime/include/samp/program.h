// Compiles and launches a function written in the samp dialect.
#pragma once

#include "samp/ops.h"
#include "samp/sharding.h"

#include <span>
#include <string>
#include <vector>

namespace samp {

struct CompileOptions {
  /// Shown in diagnostics, as in "name:line:column: error: ...".
  std::string sourceName = "program.mlir";
  /// The function to compile. May be empty if the text holds one.
  std::string function;
  /// If false, every op is a launch of its own. For checking and timing the fusion.
  bool fuse = true;
};

/// An argument or a result of a program.
struct Operand {
  /// Its `samp.name` attribute, or else "arg0", "result0" and so on.
  std::string name;
  DType dtype = DType::F32;
  int rank = 1;
  /// Empty if dynamic.
  std::optional<int64_t> rows;
  /// `kDynamicCols` for an argument whose width each launch decides.
  int64_t cols = 1;
  /// Set for a result that may be left partly untouched: the value to fill a new buffer with.
  std::optional<int> fill;
};

/// Device memory for the values that pass between a program's launches. It may be dirty.
struct Scratch {
  void *data = nullptr;
  size_t bytes = 0;
};

/// A handle: copies share their kernels. Safe to use from many threads.
class SAMP_API Program {
public:
  /// Parses, verifies and fuses. Kernels are compiled by the first launch that needs them.
  static Result<Program> compile(std::string_view mlir, const CompileOptions &options = {});

  /// The stages that one device runs, if the program's logits are sharded. Each takes the program's
  /// arguments and then, after the first, a state of each shard. The last gives the program's
  /// results, and the others one state to all-gather. Fails for a program that needs whole rows.
  static Result<std::vector<Program>> compileStages(std::string_view mlir, const Sharding &sharding,
                                                    const CompileOptions &options = {});

  [[nodiscard]] const std::vector<Operand> &inputs() const;
  [[nodiscard]] const std::vector<Operand> &outputs() const;

  /// The rows of each output for these inputs. Empty where the inputs do not decide it, as for
  /// the result of `expand`.
  Result<std::vector<std::optional<int64_t>>> outputRows(std::span<const TensorView> inputs) const;

  /// Zero for most programs.
  Result<size_t> scratchBytes(std::span<const TensorView> inputs,
                              std::span<const TensorView> outputs) const;

  Status run(std::span<const TensorView> inputs, std::span<const TensorView> outputs,
             const Launch &launch = {}, Scratch scratch = {}) const;

  /// How many launches and reads the program takes on a device, and what prevented any merge.
  Result<std::string> explain(Device device) const;

  struct Impl;

private:
  explicit Program(std::shared_ptr<Impl> impl);
  std::shared_ptr<Impl> impl_;
};

} // namespace samp
