// One compilation's MLIR context, with its diagnostics turned into errors.
#pragma once

#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/PassManager.h"
#include "samp/status.h"

namespace samp::compiler {

class Session {
public:
  /// A user's text may hold only the source dialects; an error in other text is our own fault.
  enum class Text { FromUser, FromCompiler };

  explicit Session(Text text);

  Status parse(std::string_view text, const std::string &sourceName);
  /// Parses a user's text, and keeps one function of it.
  Status parseProgram(std::string_view text, const std::string &sourceName,
                      const std::string &function);
  Status run(llvm::function_ref<void(mlir::OpPassManager &)> addPasses);
  [[nodiscard]] std::string print() const;
  /// The diagnostics so far.
  [[nodiscard]] Status error() const;

  [[nodiscard]] mlir::ModuleOp module() const { return module_.get(); }

private:
  void record(const mlir::Diagnostic &diagnostic);

  Text text_;
  std::string sourceName_;
  std::string messages_;
  mlir::MLIRContext context_;
  mlir::OwningOpRef<mlir::ModuleOp> module_;
};

} // namespace samp::compiler
