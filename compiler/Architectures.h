#pragma once

#include "compiler/Compiler.h"

namespace samp::compiler {

struct Architecture {
  /// Its best-known device.
  Target target;
  /// The first PTX version that has it: 78 for 7.8.
  int ptxVersion;
};

/// The newest known architecture whose PTX runs on `arch`.
const Architecture &architectureFor(int arch);

} // namespace samp::compiler
