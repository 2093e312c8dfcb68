// Runs any of the compiler's passes alone.

#include "compiler/Passes.h"
#include "compiler/Pipeline.h"
#include "mlir/Tools/mlir-opt/MlirOptMain.h"
#include "mlir/Transforms/Passes.h"

int main(int argc, char **argv) {
  mlir::DialectRegistry registry;
  samp::compiler::registerAllDialects(registry);
  samp::compiler::registerPasses();
  mlir::registerPass([] { return mlir::createCSEPass(); });
  return mlir::asMainReturnCode(mlir::MlirOptMain(argc, argv, "The passes of sampc\n", registry));
}
