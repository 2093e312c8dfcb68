// How plans and entries are stored. A change here needs a new version of each stored format.
#pragma once

#include "compiler/Plan.h"
#include "runtime/store/Bytes.h"

namespace samp::store {

template <>
struct Fields<compiler::Buffer> {
  static void of(auto &archive, auto &buffer) {
    archive(buffer.name, buffer.role, buffer.dtype, buffer.rank, buffer.extent, buffer.cols,
            buffer.contiguous, buffer.fill);
    if (buffer.hasDynamicWidth())
      archive(buffer.widthExtent, buffer.maxCols);
  }
};

template <>
struct Fields<compiler::Kernel> {
  static void of(auto &archive, auto &kernel) {
    archive(kernel.name, kernel.extent, kernel.rowsPerUnit, kernel.buffers, kernel.wideBuffers);
  }
};

template <>
struct Fields<compiler::Plan> {
  static void of(auto &archive, auto &plan) {
    archive(plan.name, plan.extents, plan.buffers, plan.kernels);
  }
};

template <>
struct Fields<compiler::Entry> {
  static void of(auto &archive, auto &entry) {
    archive(entry.symbol, entry.threads, entry.cluster, entry.rowsPerBlock, entry.sharedBytes,
            entry.overlapsLaunch);
  }
};

} // namespace samp::store
