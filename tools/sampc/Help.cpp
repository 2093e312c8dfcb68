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

std::string helpFor(const ops::Op &op) {
  const bool hasSlots = op.inputs.front().shape.axis == ops::Axis::Slots;
  std::string text = concat(op.name, ": ", op.summary, "\n\nOperands (T tokens, B requests, ",
                            hasSlots ? "R slots, " : "", "V columns):\n");
  for (const ops::InputSpec &input : op.inputs)
    text += line(input.name, describe(input));
  text += "\nResults:\n";
  for (const ops::OutputSpec &output : op.outputs)
    text += line(output.name, describe(output));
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
