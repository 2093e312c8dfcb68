// Programs and calls of the built-in ops, for the C++ API, sampc and Python.
#pragma once

#include "dialect/Samp/Request.h"
#include "samp/program.h"

namespace samp::ops {

/// The inputs that a request gives, in the order that its program takes them, and its outputs.
/// `Operand::rows` is set where the request says it. `Operand::fill` is not: a `Program` has it.
struct Signature {
  std::vector<Operand> inputs;
  std::vector<Operand> outputs;
};

/// These check the request. Their errors name the operand or attribute at fault.
SAMP_API Result<Signature> signatureOf(const Request &request);

/// With `AnyCall`, the program also serves the other widths that calls of the op share it with.
enum class Rows { Dynamic, StaticWhereKnown, AnyCall };

/// The most columns of an input that such a program takes, if it does not need this very number.
std::optional<int64_t> widthBound(const Request &request, size_t input);

/// One function, named after the op.
SAMP_API Result<std::string> programText(const Request &request, Rows rows = Rows::Dynamic);

/// The program with dynamic rows, shared with every other call of this op and shape.
SAMP_API Result<Program> programFor(const Request &request);

/// What the functions of samp/ops.h do. `inputs` is indexed like `Op::inputs`, with null for an
/// absent one, and takes `[rows, 1]` for `[rows]`. A call whose kernel is loaded allocates nothing
/// and takes no lock.
SAMP_API Status run(const Op &op, std::span<const TensorView *const> inputs,
                    std::span<const TensorView> outputs, const Attributes &attributes,
                    const Launch &launch);

} // namespace samp::ops
