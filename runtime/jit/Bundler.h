// Compiles a program ahead of time. Not installed.
#pragma once

#include "compiler/Compiler.h"
#include "runtime/store/Bundle.h"
#include "runtime/store/TuningFile.h"

#include <span>

namespace samp::jit {

/// PTX for every schedule and alignment that a call on one of `targets` could need. Where
/// `tunings` has this program on GPUs of an architecture, that build is for the last such GPU.
SAMP_API Result<store::BundledProgram> bundleProgram(const compiler::Module &module,
                                                     std::span<const compiler::Target> targets,
                                                     std::string_view overrides = {},
                                                     const store::Tunings &tunings = {});

} // namespace samp::jit
