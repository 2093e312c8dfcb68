// Turns the operands of `sampc run` into arrays of rank 1 or 2.
#pragma once

#include "compiler/Plan.h"
#include "tools/sampc/Array.h"
#include "tools/sampc/Options.h"

namespace samp::cli {

/// An input of an op or of a program, as far as loading it is concerned.
struct Slot {
  std::string name;
  ops::Shape shape;
  ops::Elements elements;
  /// Slots of one group have one row count.
  int group = 0;
  bool optional = false;
  /// What a program states.
  std::optional<DType> dtype;
  std::optional<int64_t> rows;
  /// A parameter, such as a temperature, which --dtype does not round.
  bool isParameter = false;
};

std::vector<Slot> slotsOf(const ops::Op &op);
std::vector<Slot> slotsOf(const compiler::Plan &plan);

/// The dimensions of the logits before their columns, which become rows and shape the results.
struct Batch {
  int group = 0;
  Dims dims;
};

struct Inputs {
  /// Indexed like the slots.
  std::vector<std::optional<Array>> arrays;
  std::optional<Batch> batch;
  /// The paths that were read.
  std::vector<std::string> files;
};

Result<Inputs> loadInputs(const std::vector<Slot> &slots, const Options &options);

} // namespace samp::cli
