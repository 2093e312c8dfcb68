// The lowering from GPU kernels to the LLVM dialect, less the instructions that targets differ in.
#pragma once

#include "compiler/emit/Emitter.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/IR/BuiltinOps.h"

namespace samp::compiler {

/// A kernel's launch attributes.
struct LaunchShape {
  int threads;
  int cluster;
  int registers;
};

class SimtLowering {
public:
  SimtLowering() = default;
  SimtLowering(const SimtLowering &) = delete;
  virtual ~SimtLowering() = default;

  /// Turns each `gpu.func` into an `llvm.func` that takes a pointer and a row stride for a buffer.
  mlir::LogicalResult run(mlir::ModuleOp module);

protected:
  /// The op in this target's terms: its result, if it has one. Shuffles and reductions are on i32.
  virtual Val instruction(Emitter &e, mlir::Operation *op) = 0;
  virtual Val sharedBase(Emitter &e) = 0;
  /// These three get pointers into this block's shared memory, and an integer to send.
  virtual void openMailbox(Emitter &e, Val mailbox) = 0;
  virtual void send(Emitter &e, Val value, Val place, Val block, Val mailbox) = 0;
  virtual void receive(Emitter &e, Val mailbox, Val bytes) = 0;
  /// Called when all else is in the LLVM dialect.
  virtual void finishKernel(mlir::LLVM::LLVMFuncOp kernel, const LaunchShape &shape) = 0;

  /// For a target without the instruction.
  static Val compareLanes(Emitter &e, simt::AtLeastOp op);

  static mlir::Type pointerType(Emitter &e, unsigned space) {
    return mlir::LLVM::LLVMPointerType::get(e.getContext(), space);
  }

private:
  class Rewriter;
};

} // namespace samp::compiler
