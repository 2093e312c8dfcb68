// Builds one kernel of the row dialect from the tensors of a program.
#pragma once

#include "compiler/Plan.h"
#include "compiler/kernel/Sweeps.h"
#include "compiler/samp/Extents.h"

namespace samp::compiler {

/// What the kernels of one program share.
struct ProgramState {
  mlir::func::FuncOp function;
  const Extents &extents;
  Plan plan;
  /// The tensors that are arguments, or that an earlier kernel has written, and their buffers.
  llvm::DenseMap<mlir::Value, int> stored = llvm::DenseMap<mlir::Value, int>();
  /// The buffer in which kernels mark their paths, if they do.
  std::optional<int> paths;

  int addBuffer(mlir::Value tensor, Role role, std::string name);
  /// A matrix with the rows of a tensor, for an op's launches to pass on.
  int addScratch(mlir::Value tensor, mlir::Type element, int64_t columns);
};

/// A function with the buffers that its body asks for as arguments.
class KernelBuilder {
public:
  KernelBuilder(ProgramState &program, mlir::Location location, int extent, int64_t rowsPerUnit,
                llvm::StringRef reason);

  Emitter &emitter() { return e_; }
  ProgramState &program() { return program_; }
  /// The launch's row that the team has.
  [[nodiscard]] Val index() const { return index_; }
  /// The rows of a tensor.
  Val rowsOf(mlir::Value tensor);
  /// The columns of a matrix, as an i32. A constant unless its width is dynamic.
  Val widthOf(mlir::Value matrix);

  /// One entry of a buffer. If a `guard` exists and is false, nothing is read and the result is 0.
  Val load(int buffer, Val row, Val column, Val guard = {});
  /// A row's value of a stored tensor of one column. Does not exist if the tensor does not.
  Val read(mlir::Value tensor, Val row, Val guard = {});
  /// The entry of a rank-1 buffer that belongs to a column.
  Val loadColumn(int buffer, Val column);
  void store(Val value, int buffer, Val row, Val column);
  /// In a sweep, a `row.put`: the column need not be the sweep's own.
  void put(Val value, int buffer, Val row, Val column, bool raises = false);
  /// Writes `value` to a range of a rank-1 buffer.
  void fill(Val value, int buffer, Val begin, Val end);

  /// A loop from 0 up to `count`, whose body may ask for any entry of any tensor.
  Vals loop(Val count, const Vals &state, Emitter::Step body);
  /// How many numbers from 0 on pass a test, `most` at most. It may ask for entries too.
  Val countWhile(int64_t most, const LazyRow &passes);
  /// Emits `code` before the sweeps, rows, lists and such loops that are being built.
  Vals outsideSweeps(llvm::function_ref<Vals()> code);

private:
  Val argument(int buffer, bool asColumns, bool written);
  Val decode(int buffer, Val stored);

  ProgramState &program_;
  Emitter e_;
  mlir::func::FuncOp kernel_;
  Val index_;
  llvm::SmallVector<mlir::Operation *> openLoops_;
  /// By buffer, and whether it is seen as one row of columns.
  llvm::DenseMap<std::pair<int, int>, mlir::BlockArgument> arguments_;
};

/// For a result that its kernel may leave partly untouched. An output is its owner's to fill.
void prefill(ProgramState &program, mlir::Value result, int buffer);

} // namespace samp::compiler
