include "mlir/IR/OpBase.td"

def Row_AccumulatorOpInterface : OpInterface<"AccumulatorOpInterface"> {
  let cppNamespace = "::samp::row";
  let description = "An op of a sweep's body that consumes the values of each column.";
  let methods = [
    InterfaceMethod<"The results that it gives to the sweep",
                    "::llvm::SmallVector<::mlir::Type>", "getAccumulatedTypes">,
    InterfaceMethod<"The operands that have a value for each column",
                    "::llvm::MutableArrayRef<::mlir::OpOperand>", "getColumnOperands", (ins), "",
                    "return $_op->getOpOperands().take_front();">];
}
