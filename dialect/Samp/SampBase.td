// The words in which SampOps.td describes an op. samp-tblgen turns them into the structs of
// OpSpec.h, which documents their fields.

#ifndef SAMP_BASE_TD
#define SAMP_BASE_TD

include "mlir/IR/OpBase.td"
include "mlir/IR/BuiltinAttributeInterfaces.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def Samp_Dialect : Dialect {
  let name = "samp";
  let cppNamespace = "::samp::ir";
  let summary = "Picking tokens from rows of logits";
  let description = [{
    A program is a `func.func` over tensors of shape `[rows]` or `[rows, columns]`. The rows may be
    dynamic; the columns are static, but for what `occurrences` and `topk` read. Elementwise
    `arith` and `math` ops mix freely with these.

    `{samp.name = "x"}` names an argument or a result. `samp.version = 1` on the module states the
    version of the format; text without it is version 1.

    Every selection uses one order: larger value first, NaN above +inf, all NaNs equal, -0 equal
    to +0, and equal values by lower index.
  }];
  let hasOperationAttrVerify = 1;
  let hasRegionArgAttrVerify = 1;
  let hasRegionResultAttrVerify = 1;
}

// Becomes an initialiser of a C++ struct, which has the same fields in the same order. Fields that
// are `?` or start with an underscore are left out.
class Struct<string type> { string _struct = type; }

// Becomes this C++ expression.
class Literal<string text> { string _literal = text; }

def Nothing : Literal<"std::nullopt">;

//===------------------------------------------------------------------------------------------===//
// Limits
//===------------------------------------------------------------------------------------------===//

// Becomes a constant: MaxK is `kMaxK`.
class Limit<int number> { int value = number; }

def MaxColumns : Limit<!shl(1, 24)>;
def MaxRows : Limit<!sub(!shl(1, 31), 1)>;
def MaxK : Limit<4096>;
def MaxDraft : Limit<128>;
def MaxEdits : Limit<4096>;
def MaxHistory : Limit<!shl(1, 20)>;
// The columns that one word of a bitmask covers.
def MaskBits : Limit<32>;

//===------------------------------------------------------------------------------------------===//
// Element types
//===------------------------------------------------------------------------------------------===//

class DType<string name> : Literal<"DType::" # name>;

def f32 : DType<"F32">;
def f16 : DType<"F16">;
def bf16 : DType<"BF16">;
def i32 : DType<"I32">;
def i64 : DType<"I64">;
def i1 : DType<"Bool">;

class OneOf<list<DType> allowed> : Struct<"Elements"> {
  list<DType> types = allowed;
  string like = ?;
  bit widensFloats = ?;
}

def Floats : OneOf<[f32, f16, bf16]>;
def Ids : OneOf<[i32, i64]>;
def Numbers : OneOf<[f32, f16, bf16, i32, i64]>;
def AnyElements : OneOf<[f32, f16, bf16, i32, i64, i1]>;
class Only<DType type> : OneOf<[type]>;

// The type of an earlier input.
class Like<string input> : OneOf<[]> { let like = input; }
// The same, but f32 for every float.
class SumOf<string input> : Like<input> { let widensFloats = true; }

//===------------------------------------------------------------------------------------------===//
// Shapes
//===------------------------------------------------------------------------------------------===//

// Tensors of one op on one axis have equally many rows.
class Axis<string name> : Literal<"Axis::" # name>;

def T : Axis<"Tokens">;
def B : Axis<"Requests">;
def R : Axis<"Slots">;

class Columns<string kind> : Struct<"Columns"> {
  Literal form = Literal<"Columns::Form::" # kind>;
  string size = ?;
  string other = ?;
  int addend = ?;
  bit isVocabulary = ?;
  bit mayBeDynamic = ?;
  bit isRunTime = ?;
  string isRunTimeWith = ?;
}

def One : Columns<"One">;

// The value of the attribute of this name, or else the columns of the first input that has this
// size. If there is neither, whoever makes the op chooses.
class Size<string name> : Columns<"Size"> { let size = name; }
// The size of logits, which hosts may pass with any number of leading dimensions.
class Vocabulary<string name> : Size<name> { let isVocabulary = true; }

def V : Vocabulary<"V">;

// A size that a program may leave dynamic.
class OpenSize<string name> : Size<name> { let mayBeDynamic = true; }
// The same, and a call of the op alone does so: it compiles once for all widths.
class RunTimeSize<string name> : OpenSize<name> { let isRunTime = true; }

// V, which a call with `lengths` leaves dynamic up to one of a few bounds.
def OpenVocabulary : Vocabulary<"V"> { let mayBeDynamic = true; let isRunTimeWith = "lengths"; }

class Plus<Size a, int b> : Columns<"Plus"> { let size = a.size; let addend = b; }
class Times<Size a, Size b> : Columns<"Times"> { let size = a.size; let other = b.size; }
// The words of a bitmask over so many columns.
class Words<Size a> : Columns<"Words"> { let size = a.size; }

class TensorShape<Literal rows, int lowest, int highest, Columns cols> : Struct<"Shape"> {
  Literal axis = rows;
  int minRank = lowest;
  int maxRank = highest;
  Columns columns = cols;
  int minColumns = ?;
  int maxColumns = ?;
  string noWiderThan = ?;
  string multipleOf = ?;
}

// [rows]
class Vector<Axis rows> : TensorShape<rows, 1, 1, One>;
// [rows] or [rows, 1]
class Column<Axis rows> : TensorShape<rows, 1, 2, One>;
// [rows] or [rows, cols]. A result has the rank of the input that gives its size, or is a vector if
// the attribute that would give it is absent.
class VectorOrMatrix<Axis rows, Size cols> : TensorShape<rows, 1, 2, cols>;
// [rows, cols]. `within` names a size that the columns may not exceed.
class Matrix<Axis rows, Columns cols, int least = 0, int most = MaxColumns.value,
             string within = "">
    : TensorShape<rows, 2, 2, cols> {
  let minColumns = least;
  let maxColumns = most;
  let noWiderThan = within;
}
// [rows, cols], whose columns are equally many for each of the size `groups`.
class Grouped<Axis rows, Size cols, string groups> : Matrix<rows, cols> { let multipleOf = groups; }
// [cols], with no rows.
class PerColumn<Size cols> : TensorShape<Nothing, 1, 1, cols>;
// No tensor.
def Scalar : TensorShape<Nothing, 0, 0, One>;

//===------------------------------------------------------------------------------------------===//
// Operands
//===------------------------------------------------------------------------------------------===//

// What becomes of one number that a host passes for all rows.
class Number<string rule, DType given = f32> : Literal<"Numbers::" # rule> { DType type = given; }

def NoNumber : Number<"Refused">;
class NumberAs<DType type> : Number<"Typed", type>;
def NumberLikeFirst : Number<"LikeFirst">;
def NumberClamped : Number<"Clamped", i32>;

class InputSpec<OneOf types, TensorShape form, bit isOptional = false, Number asNumber = NoNumber,
                Literal unsigned = Nothing, string rival = "", bit isList = false>
    : Struct<"InputSpec"> {
  OneOf elements = types;
  TensorShape shape = form;
  bit optional = isOptional;
  Literal numbers = asNumber;
  Literal numberType = asNumber.type;
  Literal unsignedAs = unsigned;
  string excludes = rival;
  bit joinsMany = isList;
}

// ODS checks only that it is a tensor. The rules of Request.cpp check the rest, and name it.
class Operand<Constraint constraint, InputSpec described> : Arg<constraint> {
  InputSpec spec = described;
}

// `unsigned` is for an input of which only the bits count: the type that hosts may pass unsigned.
class In<OneOf types, TensorShape shape, Number number = NoNumber, Literal unsigned = Nothing>
    : Operand<AnyRankedTensor, InputSpec<types, shape, false, number, unsigned>>;

// `excludes` names an input that it cannot be given with.
class OptionalIn<OneOf types, TensorShape shape, Number number = NoNumber,
                 Literal unsigned = Nothing, string excludes = "">
    : Operand<Optional<AnyRankedTensor>, InputSpec<types, shape, true, number, unsigned, excludes>>;

// One operand in MLIR, where the rank tells the two apart, and two for hosts, which give one.
class Either<In first, string name, In second> : Operand<AnyType, first.spec> {
  string otherName = name;
  InputSpec otherSpec = second.spec;
}

class ScalarIn<OneOf types> : Operand<AnyType, InputSpec<types, Scalar>>;

// Any number of tensors of one type. The shape describes them side by side.
class Joined<OneOf types, TensorShape shape>
    : Operand<Variadic<AnyRankedTensor>, InputSpec<types, shape, isList = true>>;

//===------------------------------------------------------------------------------------------===//
// Attributes
//===------------------------------------------------------------------------------------------===//

class AttributeSpec<string form, string text> : Struct<"AttributeSpec"> {
  Literal kind = Literal<"AttributeKind::" # form>;
  string summary = text;
  bit required = ?;
  int fallback = ?;
  int limit = ?;
  string atMost = ?;
  string unless = ?;
  string like = ?;
  string group = ?;
  Axis rowsOf = ?;
  bit keywordOnly = ?;
  string divides = ?;
  string after = ?;
  string inEachOf = ?;
}

class Attribute<Attr constraint, AttributeSpec described> : Arg<constraint> {
  AttributeSpec spec = described;
}

class FlagSpec<string text, bit default> : AttributeSpec<"Flag", text> {
  let fallback = !if(default, 1, 0);
}
class Flag<bit default, string text>
    : Attribute<DefaultValuedAttr<BoolAttr, !if(default, "true", "false")>,
                FlagSpec<text, default>>;

class CountSpec<string text, bit needed, Limit most, string size, string exception, bit keyword>
    : AttributeSpec<"Integer", text> {
  let required = needed;
  let limit = most.value;
  let atMost = size;
  let unless = exception;
  let keywordOnly = keyword;
}
// From 0 to `limit`, and at most the size `atMost` unless the input `unless` is given.
class Count<string text, Limit limit, string atMost = "", string unless = "",
            bit keywordOnly = false>
    : Attribute<I64Attr, CountSpec<text, true, limit, atMost, unless, keywordOnly>>;
class OptionalCount<string text, Limit limit, string atMost = "">
    : Attribute<OptionalAttr<I64Attr>, CountSpec<text, false, limit, atMost, "", false>>;

class PartSpec<string text, Limit most, string size, string whole, string start, string groups>
    : CountSpec<text, true, most, size, "", false> {
  let divides = whole;
  let after = start;
  let inEachOf = groups;
}
// How many equal parts the size `whole` has.
class Divisor<string text, string whole>
    : Attribute<I64Attr, PartSpec<text, MaxColumns, "", whole, "", "">>;
// A count of the columns of a part of the size `atMost`: of those `after` so many, or of those
// `inEachOf` so many groups. Both name earlier attributes.
class PartCount<string text, Limit limit, string atMost, string after = "", string inEachOf = "">
    : Attribute<I64Attr, PartSpec<text, limit, atMost, "", after, inEachOf>>;

class ValueSpec<string text, string input, string prefix> : AttributeSpec<"Number", text> {
  let like = input;
  let group = prefix;
}
// A number of the type of the input `like`. Those of a `group` are given together or not at all,
// and their names start with the group's.
class OptionalValue<string text, string like, string group = "">
    : Attribute<OptionalAttr<TypedAttrInterface>, ValueSpec<text, like, group>>;

// For an axis that no input has. Hosts state its rows with this attribute, and MLIR with a type.
class RowCount<string name, Axis axis, string text> : AttributeSpec<"Integer", text> {
  let rowsOf = axis;
  string _name = name;
}

//===------------------------------------------------------------------------------------------===//
// Results
//===------------------------------------------------------------------------------------------===//

class OutputSpec<OneOf types, TensorShape form, Literal default, Literal untouched>
    : Struct<"OutputSpec"> {
  OneOf elements = types;
  TensorShape shape = form;
  Literal indexType = default;
  Literal fill = untouched;
}

class Output<OutputSpec described> : Res<AnyRankedTensor> { OutputSpec spec = described; }

// For a result that the op may leave partly untouched: what a new buffer holds there.
class Fill<int value> : Literal<!cast<string>(value)>;

class Out<OneOf types, TensorShape shape, Literal fill = Nothing>
    : Output<OutputSpec<types, shape, Nothing, fill>>;

// i32 or i64, as the caller chooses.
class IndexOut<DType default, TensorShape shape, Literal fill = Nothing>
    : Output<OutputSpec<Ids, shape, default, fill>>;

// The last results, which exist only with `attribute`. `tuple` names all results then.
class OutsWith<string attribute, string tuple, dag results> : Res<Variadic<AnyRankedTensor>> {
  string onlyWith = attribute;
  string tupleName = tuple;
  dag members = results;
}

//===------------------------------------------------------------------------------------------===//
// Ops
//===------------------------------------------------------------------------------------------===//

def Samp_DescribedOp : OpInterface<"DescribedOp"> {
  let cppNamespace = "::samp::ir";
  let description = "An op that is verified, and whose rows are grouped, by its description.";
  let methods = [
    InterfaceMethod<"The description.", "const ::samp::ops::Op &", "getSpec", (ins), [{
      static const ::samp::ops::Op &spec = ::samp::ir::specOf($_op);
      return spec;
    }]>,
    InterfaceMethod<"The values of one operand of the definition.", "::mlir::OperandRange",
                    "getOperandsAt", (ins "unsigned":$index),
                    "return $_op.getODSOperands(index);">];
  let extraClassDeclaration = [{
    /// For each axis, the operands and results that have its rows.
    ::llvm::SmallVector<::llvm::SmallVector<::mlir::Value>> getRowGroups();

    /// What a new buffer holds where the op may leave a result untouched.
    std::optional<int> getFill(unsigned result);
  }];
  let verify = "return ::samp::ir::verifyDescribed($_op);";
}

// `summary` and `description` become the op's help, comment and docstring in every language.
class Samp_Op<string mnemonic, list<Trait> traits = []>
    : Op<Samp_Dialect, mnemonic, !listconcat([Pure, Samp_DescribedOp], traits)> {
  let assemblyFormat = "operands attr-dict `:` functional-type(operands, results)";

  // The table of docs/ops.md that lists it.
  string section = ?;
  // If false, it exists only inside programs: sampc, C++ and Python cannot call it alone.
  bit callable = true;
  RowCount rowCount = ?;

  // Python's named tuple, for an op with several results.
  string tupleName = "";
  // By default the inputs and attributes that are required, and `rowCount`.
  list<string> pythonPositional = [];
  // How many of the last inputs PyTorch's operators take after all else, with a default. Saved
  // graphs pass arguments by position, so an input that an op gains counts here.
  int trailingInputs = 0;
  // The same for flags, which follow those inputs. In C++ they are the last of the options.
  int trailingAttributes = 0;
  // If set, C++ takes all inputs in a struct of this name.
  string cppInputs = "";
  // The struct for what is optional. By default the op's name and "Options".
  string cppOptions = "";
}

#endif // SAMP_BASE_TD
