#pragma once

#include "compiler/Paths.h"
#include "compiler/emit/Emitter.h"

namespace samp::compiler {

/// One of `kPaths`. Any other name does not compile.
struct Path {
  consteval Path(const char *name) {
    while (kPaths.at(index) != name)
      ++index;
  }

  size_t index = 0;
};

/// Notes that a thread came here, and that the condition held if it exists.
inline void markPath(Emitter &e, Path path, Val condition = {}) {
  simt::PathOp::create(e, kPaths[path.index], condition);
}

} // namespace samp::compiler
