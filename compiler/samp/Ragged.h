// What the ops that walk the tokens of each request have in common.
#pragma once

#include "compiler/samp/KernelBuilder.h"

namespace samp::compiler {

/// The tokens that a request owns.
struct Segment {
  Val begin;
  Val end;
  Val wellFormed;

  Segment(KernelBuilder &kernel, mlir::Value offsets, Val request, Val tokens) {
    mlir::Type index = kernel.emitter().getIndexType();
    const Val previous = request - 1;
    begin = kernel.read(offsets, previous, request > 0).signedTo(index);
    end = kernel.read(offsets, request).signedTo(index);
    // As unsigned, a negative offset is too large.
    const Val ordered = begin <= end;
    wellFormed = ordered & (end <= tokens);
  }
};

} // namespace samp::compiler
