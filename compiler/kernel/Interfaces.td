include "mlir/IR/OpBase.td"

def DescribedAccumulator : OpInterface<"DescribedAccumulator"> {
  let cppNamespace = "::samp::compiler";
  let description = "What fusion, scheduling and reports need to know of an accumulator.";
  let methods = [
    InterfaceMethod<"", "::samp::compiler::AccumulatorTraits", "traits">,
    InterfaceMethod<"A few words for `--explain`", "std::string", "describe",
                    (ins "const ::samp::compiler::Plan &":$plan)>,
    InterfaceMethod<"The results of another of its sweep, if they follow from its own; else nothing",
                    "::samp::compiler::Vals", "answerFor",
                    (ins "::mlir::Operation *":$other, "const ::samp::compiler::Vals &":$own)>];
}
