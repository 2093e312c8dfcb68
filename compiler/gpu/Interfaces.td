include "mlir/IR/OpBase.td"

def TeamMerge : OpInterface<"TeamMerge"> {
  let cppNamespace = "::samp::compiler";
  let description = "A team op that combines the threads' parts. Neighbours share an exchange.";
  let methods = [
    InterfaceMethod<"", "std::unique_ptr<::samp::compiler::Merge>", "begin",
                    (ins "::samp::compiler::Team &":$team)>];
}

def BlockStep : OpInterface<"BlockStep"> {
  let cppNamespace = "::samp::compiler";
  let description = "A team op that each block runs by itself, with barriers of its own.";
  let methods = [
    InterfaceMethod<"Gives its results", "::samp::compiler::Vals", "lower",
                    (ins "::samp::compiler::Team &":$team)>];
}
