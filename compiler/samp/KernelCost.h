// Whether some work fits one kernel.
#pragma once

#include "compiler/samp/Extents.h"
#include "llvm/ADT/SetVector.h"

namespace samp::compiler {

enum class Excess : uint8_t { None, SharedMemory, Code };

class KernelCost {
public:
  /// A kernel reads the results of an op that is `inMemory`, and inlines all other producers. It
  /// leaves `reserve` bytes of shared memory free.
  KernelCost(mlir::func::FuncOp program, const Extents &extents, int reserve,
             std::function<bool(mlir::Operation *)> inMemory)
      : program_(program), extents_(extents), reserve_(reserve), inMemory_(std::move(inMemory)) {}

  /// What a kernel that computes these ops has too much of.
  Excess excessOf(llvm::ArrayRef<mlir::Operation *> ops);
  /// The ops whose results `op` computes for itself.
  [[nodiscard]] llvm::SmallVector<mlir::Operation *> inlinedProducers(mlir::Operation *op) const;

private:
  /// What the sweeps of one op take, under the frugal schedules for short and for long rows.
  struct Sweeps {
    int bytesInWarp = 0;
    int bytesInBlock = 0;
    bool areShort = true;
  };

  const Sweeps &sweepsOf(mlir::Operation *op);
  int64_t opsForEntry(mlir::Operation *op);
  int64_t opsForOperands(mlir::Operation *op);
  int nestedLookUps(mlir::Operation *op);

  mlir::func::FuncOp program_;
  const Extents &extents_;
  int reserve_;
  std::function<bool(mlir::Operation *)> inMemory_;
  llvm::DenseMap<mlir::Operation *, Sweeps> sweeps_;
  /// Valid during one `excessOf`.
  llvm::DenseMap<mlir::Operation *, int64_t> entryOps_;
  llvm::DenseMap<mlir::Operation *, int> nestedLookUps_;
};

} // namespace samp::compiler
