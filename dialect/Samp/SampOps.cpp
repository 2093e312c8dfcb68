#include "dialect/Samp/SampOps.h"

#include "mlir/IR/Builders.h"

#include "dialect/Samp/SampDialect.cpp.inc"

#define GET_OP_CLASSES
#include "dialect/Samp/SampOps.cpp.inc"

using namespace mlir;

namespace samp::ir {
namespace {

/// One more than a count that may be absurd, for a check that runs after the count's own.
int64_t plusOne(uint64_t count) { return static_cast<int64_t>(count + 1); }

/// Checks one op's operands and results against each other, and reports the first mismatch.
class Checker {
public:
  struct Named {
    StringRef name;
    Value value;
  };

  explicit Checker(Operation *op) : op_(op) {
    for (Type type : llvm::concat<Type>(llvm::to_vector(op->getOperandTypes()),
                                        llvm::to_vector(op->getResultTypes())))
      if (ok_ && isa<TensorType>(type))
        ok_ = succeeded(verifyTensor(op, type, "a tensor"));
    // MLIR would keep a misspelt attribute without a word.
    for (const NamedAttribute attribute : op->getDiscardableAttrs())
      expect(attribute.getName().strref().contains('.'), "only its own attributes, but got ",
             attribute.getName());
  }

  /// A dynamic row count matches any other, and is checked at launch.
  Checker &sameRows(ArrayRef<Named> tensors) {
    const Named *known = nullptr;
    for (const Named &tensor : tensors) {
      if (!tensor.value || tensorType(tensor.value).isDynamicDim(0))
        continue;
      if (!known)
        known = &tensor;
      expect(rows(tensor) == rows(*known), "'", tensor.name, "' to have ", rows(*known),
             " rows like '", known->name, "', but got ", rows(tensor));
    }
    return *this;
  }

  Checker &columns(Named tensor, int64_t expected) {
    return expect(columnsOf(tensor.value) == expected, "'", tensor.name, "' to have ", expected,
                  expected == 1 ? " column" : " columns", ", but got ", columnsOf(tensor.value));
  }

  /// The results of `gather_logprobs`, wherever they appear.
  Checker &logprobs(Named logits, int64_t k, ValueRange results) {
    const Named ids{"ids", results[0]}, logprobs{"logprobs", results[1]},
        ranks{"ranks", results[2]};
    auto holdsIds = [](Named tensor, int64_t rank) {
      return tensorType(tensor.value).getRank() == rank && elementType(tensor.value).isInteger();
    };
    return selects(k, logits)
        .sameRows({logits, ids, logprobs, ranks})
        .expect(holdsIds(ids, 2) && holdsIds(ranks, 1) && tensorType(results[1]).getRank() == 2,
                "'ids' and 'logprobs' to be matrices and 'ids' and 'ranks' to hold i32 or i64")
        .columns(ids, plusOne(k))
        .columns(logprobs, plusOne(k))
        .element(logprobs, Float32Type::get(op_->getContext()));
  }

  Checker &notEmpty(Named tensor) {
    return expect(columnsOf(tensor.value) > 0, "'", tensor.name,
                  "' to have at least 1 column, but got 0");
  }

  Checker &element(Named tensor, Type expected) {
    return expect(elementType(tensor.value) == expected, "'", tensor.name, "' to hold ", expected,
                  ", but got ", elementType(tensor.value));
  }

  Checker &within(StringRef name, int64_t value, int64_t limit) {
    return expect(value >= 0 && value <= limit, name, " from 0 to the limit of ", limit,
                  ", but got ", value);
  }

  Checker &selects(int64_t k, Named from) {
    return within("k", k, kMaxK)
        .expect(k <= columnsOf(from.value), "k to be at most the ", columnsOf(from.value),
                " columns of '", from.name, "', but got ", k);
  }

  template <class... Parts>
  Checker &expect(bool condition, Parts &&...parts) {
    if (ok_ && !condition) {
      InFlightDiagnostic error = op_->emitOpError("expected ");
      (error.append(std::forward<Parts>(parts)), ...);
      ok_ = false;
    }
    return *this;
  }

  operator LogicalResult() const { return success(ok_); }

private:
  static int64_t rows(const Named &tensor) { return tensorType(tensor.value).getDimSize(0); }

  Operation *op_;
  bool ok_ = true;
};

LogicalResult verifyName(Operation *op, NamedAttribute attribute) {
  if (attribute.getName() != kNameAttr)
    return op->emitError("unknown attribute ") << attribute.getName();
  auto name = dyn_cast<StringAttr>(attribute.getValue());
  if (!name || name.empty())
    return op->emitError("expected samp.name to be a non-empty string, but got ")
           << attribute.getValue();
  return success();
}

} // namespace

LogicalResult verifyTensor(Operation *op, Type type, const Twine &what) {
  auto fail = [&](const Twine &expected) -> LogicalResult {
    return op->emitOpError("expected ") << what << " " << expected << ", but got " << type;
  };
  auto tensor = dyn_cast<RankedTensorType>(type);
  if (!tensor || tensor.getRank() < 1 || tensor.getRank() > 2 || tensor.getEncoding())
    return fail("of shape [rows] or [rows, columns]");
  Type element = tensor.getElementType();
  if (!isa<Float32Type, Float16Type, BFloat16Type>(element) && !element.isSignlessInteger(1) &&
      !element.isSignlessInteger(32) && !element.isSignlessInteger(64))
    return fail("of f32, f16, bf16, i32, i64 or i1");
  if (tensor.getRank() == 2 && tensor.isDynamicDim(1))
    return fail("with a static number of columns");
  if (tensor.getRank() == 2 && tensor.getDimSize(1) > kMaxColumns)
    return fail("within the limit of " + Twine(kMaxColumns) + " columns");
  constexpr int64_t kMaxRows = (int64_t{1} << 31) - 1;
  if (tensor.getDimSize(0) > kMaxRows)
    return fail("within the limit of " + Twine(kMaxRows) + " rows");
  return success();
}

void SampDialect::initialize() {
  addOperations<
#define GET_OP_LIST
#include "dialect/Samp/SampOps.cpp.inc"
      >();
}

LogicalResult SampDialect::verifyOperationAttribute(Operation *op, NamedAttribute attribute) {
  if (attribute.getName() != kVersionAttr)
    return op->emitError("unknown attribute ") << attribute.getName();
  auto version = dyn_cast<IntegerAttr>(attribute.getValue());
  if (!version || version.getValue().isZero() || version.getValue().ugt(kFormatVersion))
    return op->emitError("this build reads samp.version up to ")
           << kFormatVersion << ", but got " << attribute.getValue();
  return success();
}

LogicalResult SampDialect::verifyRegionArgAttribute(Operation *op, unsigned, unsigned,
                                                    NamedAttribute attribute) {
  return verifyName(op, attribute);
}

LogicalResult SampDialect::verifyRegionResultAttribute(Operation *op, unsigned, unsigned,
                                                       NamedAttribute attribute) {
  return verifyName(op, attribute);
}

LogicalResult TopkOp::verify() {
  const Checker::Named x{"x", getX()}, values{"values", getValues()},
      indices{"indices", getIndices()};
  const int64_t k = getKAttr().getInt();
  return Checker(*this)
      .selects(k, x)
      .sameRows({x, {"lengths", getLengths()}, values, indices})
      .columns(values, k)
      .columns(indices, k)
      .element(values, elementType(getX()));
}

LogicalResult ArgmaxOp::verify() {
  return Checker(*this)
      .notEmpty({"x", getX()})
      .sameRows({{"x", getX()}, {"indices", getIndices()}});
}

LogicalResult CountGeOp::verify() {
  const Checker::Named y{"y", getY()};
  return Checker(*this)
      .sameRows({{"x", getX()}, y, {"counts", getCounts()}})
      .columns(y, 1)
      .element(y, elementType(getX()));
}

LogicalResult RejectGreedyOp::verify() {
  const bool fromLogits = tensorType(getTarget()).getRank() == 2;
  const Checker::Named target{fromLogits ? "logits" : "target", getTarget()},
      bonus{"bonus", getBonus()}, tokens{"tokens", getTokens()};
  return Checker(*this)
      .within("max_draft", getMaxDraftAttr().getInt(), kMaxDraft)
      .notEmpty(target)
      .sameRows({{"draft", getDraft()}, target})
      .sameRows({{"offsets", getOffsets()}, bonus, {"is_greedy", getIsGreedy()}, tokens})
      .columns(bonus, 1)
      .columns(tokens, plusOne(getMaxDraft()));
}

LogicalResult RejectTreeGreedyOp::verify() {
  const Checker::Named draft{"draft", getDraft()}, target{"target", getTarget()},
      firstChild{"first_child", getFirstChild()}, nextSibling{"next_sibling", getNextSibling()},
      tokens{"tokens", getTokens()}, nodes{"nodes", getNodes()};
  const int64_t size = columnsOf(getDraft());
  return Checker(*this)
      .within("max_draft", getMaxDraftAttr().getInt(), kMaxDraft)
      .notEmpty(draft)
      .sameRows({draft, target, firstChild, nextSibling, tokens, nodes})
      .columns(target, size)
      .columns(firstChild, size)
      .columns(nextSibling, size)
      .columns(tokens, plusOne(getMaxDraft()))
      .columns(nodes, plusOne(getMaxDraft()));
}

LogicalResult RejectRandomOp::verify() {
  const Checker::Named logits{"logits", getLogits()}, probs{"draft_probs", getDraftProbs()},
      bonus{"bonus", getBonus()}, tokens{"tokens", getTokens()};
  Checker checker(*this);
  checker.within("max_draft", getMaxDraftAttr().getInt(), kMaxDraft)
      .notEmpty(logits)
      .sameRows({{"draft", getDraft()}, logits, probs})
      .sameRows({{"offsets", getOffsets()},
                 bonus,
                 {"seed", getSeed()},
                 {"position", getPosition()},
                 {"temperature", getTemperature()},
                 {"top_k", getTopK()},
                 {"top_p", getTopP()},
                 {"min_p", getMinP()},
                 tokens,
                 {"valid", getValid()}})
      .columns(bonus, 1)
      .columns(tokens, plusOne(getMaxDraft()));
  return getDraftProbs() ? checker.columns(probs, columnsOf(getLogits())) : checker;
}

LogicalResult ExpandOp::verify() {
  Type type = elementType(getX());
  Checker checker(*this);
  checker.sameRows({{"x", getX()}, {"offsets", getOffsets()}})
      .element({"y", getY()}, type)
      .expect(!getReplaceFromAttr() == !getReplaceToAttr(),
              "replace_from and replace_to together, but got only one");
  for (TypedAttr value : {getReplaceFromAttr(), getReplaceToAttr()})
    if (value)
      checker.expect(isa<IntegerAttr, FloatAttr>(value) && value.getType() == type,
                     "a replacement of type ", type, ", but got ", value);
  return checker;
}

LogicalResult LogSumExpOp::verify() {
  return Checker(*this).sameRows({{"x", getX()}, {"y", getY()}});
}

LogicalResult LogSoftmaxOp::verify() {
  const Checker::Named y{"y", getY()};
  return Checker(*this).sameRows({{"x", getX()}, y}).columns(y, columnsOf(getX()));
}

LogicalResult GatherOp::verify() {
  const Checker::Named y{"y", getY()};
  const int64_t rank = tensorType(getIds()).getRank();
  return Checker(*this)
      .sameRows({{"x", getX()}, {"ids", getIds()}, y})
      .expect(tensorType(getY()).getRank() == rank, "'y' to have rank ", rank,
              " like 'ids', but got ", tensorType(getY()).getRank())
      .columns(y, columnsOf(getIds()))
      .element(y, elementType(getX()));
}

LogicalResult GatherLogprobsOp::verify() {
  const Checker::Named logits{"logits", getLogits()};
  return Checker(*this)
      .logprobs(logits, getKAttr().getInt(), getResults())
      .sameRows({logits, {"tokens", getTokens()}, {"ranks", getRanks()}});
}

LogicalResult SampleOp::verify() {
  const Checker::Named logits{"logits", getLogits()}, bitmask{"bitmask", getBitmask()};
  const size_t gathered = getLogprobs() ? 3 : 0;
  Checker checker(*this);
  checker.notEmpty(logits)
      .sameRows({logits,
                 {"seed", getSeed()},
                 {"position", getPosition()},
                 {"temperature", getTemperature()},
                 {"top_k", getTopK()},
                 {"top_p", getTopP()},
                 {"min_p", getMinP()},
                 bitmask,
                 {"tokens", getTokens()},
                 {"valid", getValid()}})
      .expect(getGathered().size() == gathered, gathered + 2, " results ",
              gathered ? "with" : "without", " logprobs, but got ", getNumResults());
  if (succeeded(checker) && getBitmask())
    checker.columns(bitmask, llvm::divideCeilSigned(columnsOf(getLogits()), kMaskBits));
  if (succeeded(checker) && getLogprobs())
    checker.logprobs(logits, getLogprobsAttr().getInt(), getGathered());
  return checker;
}

LogicalResult SumOp::verify() {
  const Checker::Named y{"y", getY()};
  Type type = elementType(getX());
  return Checker(*this)
      .sameRows({{"x", getX()}, y})
      .element(y, isa<FloatType>(type) ? Float32Type::get(getContext()) : type);
}

LogicalResult MaxOp::verify() {
  const Checker::Named x{"x", getX()}, y{"y", getY()};
  return Checker(*this).notEmpty(x).sameRows({x, y}).element(y, elementType(getX()));
}

LogicalResult SoftmaxMeanOp::verify() {
  const Checker::Named values{"values", getValues()};
  return Checker(*this)
      .sameRows({{"x", getX()}, values, {"y", getY()}})
      .columns(values, columnsOf(getX()));
}

LogicalResult SplatOp::verify() {
  return Checker(*this).element({"y", getY()}, getValue().getType());
}

LogicalResult PerRowOp::verify() {
  const Checker::Named values{"values", getValues()}, y{"y", getY()};
  return Checker(*this)
      .sameRows({values, y})
      .columns(values, 1)
      .element(y, elementType(getValues()));
}

LogicalResult PerColumnOp::verify() {
  const Checker::Named y{"y", getY()};
  RankedTensorType values = tensorType(getValues());
  return Checker(*this)
      .expect(values.hasStaticShape(), "'values' to have a static length, but got ", values)
      .columns(y, values.getDimSize(0))
      .element(y, values.getElementType());
}

LogicalResult ColumnIndexOp::verify() { return Checker(*this); }

LogicalResult ConcatOp::verify() {
  Checker checker(*this);
  if (failed(checker))
    return failure();
  SmallVector<Checker::Named> tensors{{"y", getY()}};
  int64_t columns = 0;
  for (Value part : getParts()) {
    tensors.push_back({"parts", part});
    checker.element(tensors.back(), elementType(getY()));
    columns += columnsOf(part);
  }
  return checker.sameRows(tensors).columns(tensors.front(), columns);
}

} // namespace samp::ir
