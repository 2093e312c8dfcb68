// The shared buffers that an accumulator fills by itself.
#pragma once

#include "compiler/emit/Emitter.h"
#include "dialect/Row/RowOps.h"

namespace samp::compiler {

inline Val newBuffer(Emitter &e, mlir::Type element, int64_t size) {
  return e.make<row::NewBufferOp>(simt::sharedArray(element, size));
}

inline Val published(Val buffer) {
  return buffer.emitter().make<row::TeamPublishOp>(buffer.type(), buffer);
}

} // namespace samp::compiler
