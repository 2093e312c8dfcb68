#pragma once

namespace llvm {
class Function;
} // namespace llvm

namespace samp::compiler {

/// If a row's settings give many lasting conditions, keeps all that outlast a barrier in integer
/// registers.
///
/// A thread has seven predicate registers. Once ptxas runs out of them anywhere in a kernel, it
/// schedules all of it for the fewest registers, and each load then waits for the one before.
void storeLongConditions(llvm::Function &kernel);

} // namespace samp::compiler
