// What a command works on: a program from a file, or the program of one op.
#pragma once

#include "compiler/Compiler.h"
#include "tools/sampc/Options.h"

namespace samp::cli {

struct Subject {
  std::string text;
  CompileOptions compileOptions;
  std::shared_ptr<const compiler::Module> module;
  /// `Plan::extents`, with those that the command line gives filled in.
  std::vector<std::optional<int64_t>> extents;

  [[nodiscard]] const compiler::Plan &plan() const { return module->plan(); }

  /// Empty if dynamic.
  [[nodiscard]] std::optional<int64_t> launchedRows(const compiler::Kernel &kernel) const;
  [[nodiscard]] std::vector<std::optional<int64_t>> outputRows() const;
};

/// The op's attributes and index type, with no inputs yet.
ops::Request requestOf(const Options &options);

/// The same for commands that have no tensors: the inputs come from --cols, --dtype and NAME=TYPE.
Result<ops::Request> assumedRequestOf(const Options &options);

Result<Subject> subjectOf(const ops::Request &request, const Options &options,
                          ops::Rows rows = ops::Rows::Dynamic);

Result<Subject> subjectOfFile(const Options &options);

/// Refuses what only describes an op, for commands that take no tensors.
Status checkNoTypesGiven(const Options &options);

/// The one of `variants` that serves `rows`.
const compiler::Variant &variantFor(const std::vector<compiler::Variant> &variants, int64_t rows);

} // namespace samp::cli
