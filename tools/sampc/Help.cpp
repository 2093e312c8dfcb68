#include "tools/sampc/Flags.h"
#include "tools/sampc/Support.h"

#include <algorithm>

namespace samp::cli {
namespace {

constexpr std::string_view kUsage = R"(sampc compiles LLM sampling programs to GPU kernels.

Usage:
  sampc FILE.mlir [flags]                    Compile a program, to PTX by default
  sampc OP [NAME=TYPE ...] [flags]           The same for one op, with no MLIR to write
  sampc run OP NAME=FILE.npy|NUMBER ...      Run it, and print or save the results
  sampc run FILE.mlir A.npy B.npy ...
  sampc bench OP|FILE.mlir --rows N [flags]  Time it beside a kernel that only reads the input
  sampc tune OP|FILE.mlir --rows N [flags]   Find and store its fastest schedule on this GPU
  sampc bundle OP|FILE.mlir -o FILE [flags]  Precompile it for the loader library

Examples:
  sampc topk --cols 128256 --dtype bf16 --k 8 --arch sm_90 -o topk.ptx
  sampc run topk x=logits.npy --k 8
  sampc bench topk --rows 64 --cols 128256 --dtype bf16 --k 8
  sampc program.mlir --explain
)";

std::string line(std::string_view term, std::string_view meaning) {
  constexpr size_t kTermWidth = 20;
  const std::string gap(kTermWidth - std::min(term.size(), kTermWidth - 1), ' ');
  return concat("  ", term, gap, meaning, "\n");
}

std::string describe(const ops::Op &op, const ops::InputSpec &input) {
  const std::string_view rows = input.axis == ops::Axis::Tokens ? "T" : "B";
  std::string text;
  switch (input.shape) {
  case ops::Shape::Vector:
    text = concat("[", rows, "]");
    break;
  case ops::Shape::Column:
    text = concat("[", rows, "] or [", rows, ", 1]");
    break;
  case ops::Shape::Rows:
    text = concat("[", rows, "] or [", rows, ", n]");
    break;
  case ops::Shape::Vocabulary:
    text = concat("[", rows, ", V]");
    break;
  case ops::Shape::Nodes:
    text = concat("[", rows, ", N]");
    break;
  case ops::Shape::Mask:
    text = concat("[", rows, ", ceil(V / 32)]");
    break;
  }
  switch (input.elements) {
  case ops::Elements::Float:
    text += " of f32, f16 or bf16";
    break;
  case ops::Elements::Id:
    text += " of i32 or i64";
    break;
  case ops::Elements::I32:
    text += " of i32";
    break;
  case ops::Elements::Number:
    text += " of floats or integers";
    break;
  case ops::Elements::Bool:
    text += " of bool";
    break;
  case ops::Elements::LikeFirst:
    text += concat(" of the type of ", op.inputs.front().name);
    break;
  }
  if (!input.alternative.empty())
    return concat(text, ", in place of ", input.alternative);
  return input.optional ? text + ", optional" : text;
}

std::string helpFor(const ops::Op &op) {
  std::string text =
      concat(op.name, ": ", op.summary, "\n\nOperands (T tokens, B requests, V columns):\n");
  for (const ops::InputSpec &input : op.inputs)
    text += line(input.name, describe(op, input));
  text += concat("\nResults: ",
                 joined(op.outputs, ", ", [](const auto &output) { return output.name; }), "\n");
  if (!op.attributes.empty())
    text += "\nFlags:\n";
  for (const ops::AttributeSpec &attribute : op.attributes) {
    const bool isSwitch = attribute.kind == ops::AttributeKind::Flag;
    text += line(flagOf(attribute) + (isSwitch ? "=BOOL" : " N"),
                 concat(attribute.summary, attribute.required ? " (required)" : ""));
  }
  return text + "\n'sampc --help' lists the commands and the other flags.\n";
}

} // namespace

std::string helpText(const Options &options) {
  if (options.op)
    return helpFor(*options.op);
  std::string text =
      concat(kUsage, "\nOps ('sampc OP --help' gives an op's operands and flags):\n");
  for (const ops::Op &op : ops::allOps())
    text += line(op.name, op.summary);
  text += "\nFlags:\n";
  for (const Flag &flag : allFlags())
    text += line(concat(flag.name, " ", flag.placeholder), flag.summary);
  return text + "\nEnvironment:\n" + line("SAMP_CACHE_DIR", "Where compiled kernels are kept") +
         line("SAMP_TUNING_FILE", "Where tuned schedules are kept");
}

} // namespace samp::cli
