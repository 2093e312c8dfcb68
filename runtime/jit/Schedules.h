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

/// The `Tuning::program` of each line of the tuning file, as it is now.
std::vector<std::string> tunedPrograms();

/// The blocks in a cluster of a `Variant::schedule`.
int clusterOf(std::string_view schedule);

/// `last` with ever smaller clusters, down to none, for contexts that cannot place its own. Empty
/// if it has none.
Result<std::vector<compiler::Variant>> fallbacksOf(const compiler::Module &module, size_t kernel,
                                                   compiler::Target target,
                                                   const compiler::Variant &last);

/// A tuning replaces the schedule of one range of rows, so it adds no range. `tunings` are
/// all for this device; they do not apply if there are `overrides`.
Result<Schedules> schedulesFor(const compiler::Module &module, const compiler::Target &target,
                               std::string_view overrides, const store::Tunings &tunings);

/// What launches on `device` use, with the tuning file as it is now.
SAMP_API Result<Schedules> schedulesOn(Device device, const compiler::Module &module,
                                       std::string_view overrides);

} // namespace samp::jit
