// Which schedules a program runs with: the compiler's, or those that tuning found. Not installed.
#pragma once

#include "compiler/Compiler.h"
#include "runtime/store/TuningFile.h"
#include "samp/tensor.h"

namespace samp::jit {

/// Indexed like `Plan::kernels`.
using Schedules = std::vector<std::vector<compiler::Variant>>;

/// `Tuning::program`. It leaves out the library's build, so that tunings survive an upgrade.
SAMP_API std::string tuningKeyOf(const compiler::Module &module);

/// `Module::variants`, checked to cover every row count.
Result<std::vector<compiler::Variant>> variantsOf(const compiler::Module &module, size_t kernel,
                                                  const compiler::Target &target,
                                                  std::string_view overrides);

/// A tuning replaces the schedule of one range of rows, so it never adds a kernel. `tunings` are
/// all for this device; they do not apply if there are `overrides`.
Result<Schedules> schedulesFor(const compiler::Module &module, const compiler::Target &target,
                               std::string_view overrides, const store::Tunings &tunings);

/// What launches on `device` use, with the tuning file as it is now.
SAMP_API Result<Schedules> schedulesOn(Device device, const compiler::Module &module,
                                       std::string_view overrides);

} // namespace samp::jit
