include "mlir/IR/OpBase.td"

def LoweredAccumulator : OpInterface<"LoweredAccumulator"> {
  let cppNamespace = "::samp::compiler";
  let description = "An accumulator that can write the code of one thread.";
  let methods = [
    InterfaceMethod<"", "std::unique_ptr<::samp::compiler::Accumulator>", "lower",
                    (ins "const ::samp::compiler::SweepContext &":$sweep)>];
}
