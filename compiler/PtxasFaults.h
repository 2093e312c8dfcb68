// Removes from PTX what ptxas miscompiles. LLVM makes it as late as instruction selection, so this
// works on the text. It needs no LLVM, since the loader applies it to the PTX of bundles too.
#pragma once

#include "compiler/ParameterAddresses.h"
#include "compiler/PredicatePairs.h"

namespace samp::compiler {

/// Takes LLVM's PTX, or its own result, which it leaves as it is.
inline std::string avoidPtxasFaults(std::string_view ptx) {
  std::string result;
  // Registers are numbered anew in each function.
  for (size_t end = 0; !ptx.empty(); ptx.remove_prefix(end)) {
    end = std::min(ptx.find("\n}"), ptx.size() - 1) + 1;
    ParameterAddresses::replace(PredicatePairs::separate(ptx.substr(0, end)), result);
  }
  return result;
}

} // namespace samp::compiler
