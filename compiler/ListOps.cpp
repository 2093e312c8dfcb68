#include "compiler/ListOps.h"

#include "compiler/Isolation.h"
#include "compiler/Session.h"
#include "dialect/Samp/OpSpec.h"
#include "dialect/Samp/SampOps.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/TypeSwitch.h"
#include "llvm/Support/JSON.h"

#include <cmath>

using namespace mlir;

namespace samp::compiler {
namespace {

class Lister {
public:
  explicit Lister(llvm::raw_ostream &out) : json_(out) {}

  void list(Block &body) {
    json_.object([&] {
      define("arguments", body.getArguments());
      json_.attributeArray("ops", [&] {
        for (Operation &op : body.without_terminator())
          json_.object([&] { list(&op); });
      });
      use("results", body.getTerminator()->getOperands());
    });
  }

private:
  void list(Operation *op) {
    json_.attribute("name", op->getName().getStringRef());
    use("operands", op->getOperands());
    if (auto described = dyn_cast<ir::DescribedOp>(op))
      json_.attributeObject("inputs", [&] { nameInputs(described); });
    json_.attributeObject("attributes", [&] {
      for (const NamedAttribute each : op->getAttrDictionary()) {
        json_.attributeBegin(each.getName());
        write(op, each.getValue());
        json_.attributeEnd();
      }
    });
    define("results", op->getResults());
  }

  void nameInputs(ir::DescribedOp op) {
    for (const ops::InputSpec &spec : op.getSpec().inputs) {
      const ValueRange values = op.getOperandsAt(spec.operand);
      if (values.empty() || spec.joinsMany)
        continue;
      if (spec.alternative.empty() ||
          spec.shape.isMatrix() == (ir::tensorType(values.front()).getRank() == 2))
        json_.attribute(spec.name, ids_.at(values.front()));
    }
  }

  void write(Operation *op, Attribute attribute) {
    if (auto compare = dyn_cast<arith::CmpFOp>(op); compare && isa<IntegerAttr>(attribute))
      return json_.value(stringifyEnum(compare.getPredicate()));
    if (auto compare = dyn_cast<arith::CmpIOp>(op); compare && isa<IntegerAttr>(attribute))
      return json_.value(stringifyEnum(compare.getPredicate()));
    TypeSwitch<Attribute>(attribute)
        .Case([&](SplatElementsAttr all) { write(op, all.getSplatValue<Attribute>()); })
        .Case([&](BoolAttr flag) { json_.value(flag.getValue()); })
        .Case([&](IntegerAttr integer) { json_.value(integer.getValue().getSExtValue()); })
        .Case([&](FloatAttr real) { write(real.getValueAsDouble()); })
        .Default([&](Attribute) { json_.value(nullptr); });
  }

  void write(double number) {
    if (std::isnan(number))
      json_.rawValue("NaN");
    else if (std::isinf(number))
      json_.rawValue(number > 0 ? "Infinity" : "-Infinity");
    else
      json_.rawValue([&](llvm::raw_ostream &out) { out << llvm::format("%.17e", number); });
  }

  void define(StringRef key, ValueRange values) {
    json_.attributeArray(key, [&] {
      for (Value value : values) {
        llvm::json::Array shape;
        if (auto tensor = dyn_cast<RankedTensorType>(value.getType()))
          for (const int64_t size : tensor.getShape())
            shape.emplace_back(ShapedType::isDynamic(size) ? std::nullopt : std::optional(size));
        std::string type;
        llvm::raw_string_ostream(type) << getElementTypeOrSelf(value);
        const int64_t id = ids_.try_emplace(value, ids_.size()).first->second;
        json_.value(llvm::json::Object{{"id", id}, {"type", type}, {"shape", std::move(shape)}});
      }
    });
  }

  void use(StringRef key, ValueRange values) {
    json_.attributeArray(key, [&] {
      for (Value value : values)
        json_.value(ids_.at(value));
    });
  }

  llvm::json::OStream json_;
  DenseMap<Value, int64_t> ids_;
};

} // namespace

Result<std::string> listOps(std::string_view text, const Module::Options &options) {
  return isolated([&]() -> Result<std::string> {
    Session session(Session::Text::FromUser);
    if (Status status = session.parseProgram(text, options.sourceName, options.function);
        !status.ok())
      return status;
    std::string listing;
    llvm::raw_string_ostream out(listing);
    Lister(out).list((*session.module().getOps<func::FuncOp>().begin()).front());
    return listing;
  });
}

} // namespace samp::compiler
