// The command line, parsed. docs/cli.md describes it.
#pragma once

#include "runtime/ops/OpTable.h"
#include "samp/sharding.h"

#include <optional>
#include <span>
#include <string>
#include <vector>

namespace samp::cli {

/// One bit each, so that a flag can list the commands that take it.
enum Command : unsigned { Emit = 1, Run = 2, Bench = 4, Bundle = 8, Tune = 16 };

struct Options {
  Command command = Emit;
  bool help = false;
  bool version = false;

  /// Null if the subject is `file`.
  const ops::Op *op = nullptr;
  std::string file;
  /// The words after the subject that are not flags.
  std::vector<std::string> operands;
  ops::Attributes attributes;

  std::optional<int64_t> rows;
  std::optional<int64_t> cols;
  std::optional<DType> dtype;
  std::optional<DType> indexType;
  std::string function;
  bool fuse = true;
  /// Without widths, the logits are whole. No arguments stand for the first matrix.
  Sharding sharding{.arguments = {}};
  /// Only `bench` and `tune` take more than one.
  std::vector<std::string> schedules;

  std::string arch = "sm_90";
  std::string stage = "ptx";
  bool explain = false;
  std::optional<std::string> output;
  std::string device = "auto";
  std::string data = "random";
  bool tsv = false;
  std::string name;
  std::string tuning;
  bool append = false;

  [[nodiscard]] std::string_view schedule() const {
    return schedules.empty() ? std::string_view() : schedules.front();
  }
};

/// `words` are the arguments after the program's name.
Result<Options> parseOptions(std::span<const std::string_view> words);

/// For the op that `options` names, or else for the whole tool.
std::string helpText(const Options &options);

} // namespace samp::cli
