// The enumerations of the row and simt dialects.

include "mlir/IR/EnumAttr.td"

def Simt_Combiner : I32EnumAttr<"Combiner", "how two values combine; integers are unsigned", [
  I32EnumAttrCase<"Add", 0, "add">,
  I32EnumAttrCase<"Min", 1, "min">,
  I32EnumAttrCase<"Max", 2, "max">,
  I32EnumAttrCase<"Or", 3, "or">]> {
  let cppNamespace = "::samp::simt";
}

def Simt_Update : I32EnumAttr<"Update", "what an atomic does; claim writes only over a zero", [
  I32EnumAttrCase<"Add", 0, "add">,
  I32EnumAttrCase<"Or", 1, "or">,
  I32EnumAttrCase<"Xor", 2, "xor">,
  I32EnumAttrCase<"Max", 3, "max">,
  I32EnumAttrCase<"Claim", 4, "claim">]> {
  let cppNamespace = "::samp::simt";
}

def Row_ListRule : I32EnumAttr<"ListRule", "what a column's values in a list do to it", [
  I32EnumAttrCase<"Add", 0, "add">,
  I32EnumAttrCase<"Largest", 1, "largest">,
  I32EnumAttrCase<"Last", 2, "last">]> {
  let cppNamespace = "::samp::row";
}
