// samp-tblgen: writes the descriptions of SampOps.td as the structs of OpSpec.h.
#include "llvm/TableGen/Main.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/InitLLVM.h"
#include "llvm/TableGen/Error.h"
#include "llvm/TableGen/Record.h"
#include "llvm/TableGen/TableGenBackend.h"

using namespace llvm;

namespace {

std::string literalOf(StringRef text) {
  std::string escaped;
  raw_string_ostream(escaped).write_escaped(text);
  return "\"" + escaped + "\"";
}

std::string initialiserOf(const Init *value);

/// The fields of a `Struct`, each followed by a comma.
std::string fieldsOf(const Record *record) {
  std::string fields;
  for (const RecordVal &field : record->getValues())
    if (!field.getName().starts_with("_") && field.getValue()->isComplete())
      fields += formatv(".{0} = {1}, ", field.getName(), initialiserOf(field.getValue()));
  return fields;
}

std::string initialiserOf(const Init *value) {
  if (const auto *text = dyn_cast<StringInit>(value))
    return literalOf(text->getValue());
  if (const auto *bit = dyn_cast<BitInit>(value))
    return bit->getValue() ? "true" : "false";
  if (const auto *list = dyn_cast<ListInit>(value))
    return "{" + join(map_range(*list, initialiserOf), ", ") + "}";
  const auto *definition = dyn_cast<DefInit>(value);
  if (!definition)
    return value->getAsString();
  const Record *record = definition->getDef();
  if (record->isSubClassOf("Literal"))
    return record->getValueAsString("_literal").str();
  return formatv("{0}{{{1}}", record->getValueAsString("_struct"), fieldsOf(record));
}

/// `more` holds the fields that the op decides, which come last.
std::string specNamed(StringRef name, const Record *spec, const std::string &more = "") {
  return formatv("{{.name = {0}, {1}{2}}", literalOf(name), fieldsOf(spec), more);
}

/// The initialisers of one op's arrays.
struct Specs {
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  std::vector<std::string> attributes;
  /// The fields of `Op` that `OutsWith` gives.
  std::string optionalOutputs;

  explicit Specs(const Record *op) : op_(op) {
    if (const Record *rowCount = op->getValueAsOptionalDef("rowCount"))
      attributes.push_back(specNamed(rowCount->getValueAsString("_name"), rowCount));
    int operand = 0;
    for (const auto &[name, argument] : membersOf(op->getValueAsDag("arguments"))) {
      if (argument->isSubClassOf("Attribute"))
        attributes.push_back(specNamed(name, specOf(name, argument)));
      else
        addInputs(name, argument, operand++);
    }
    addOutputs(op->getValueAsDag("results"), "");
  }

private:
  std::vector<std::pair<StringRef, const Record *>> membersOf(const DagInit *list) const {
    std::vector<std::pair<StringRef, const Record *>> members;
    for (unsigned i = 0; i < list->getNumArgs(); ++i)
      members.emplace_back(list->getArgNameStr(i), cast<DefInit>(list->getArg(i))->getDef());
    return members;
  }

  const Record *specOf(StringRef name, const Record *member) const {
    if (!member->getValue("spec"))
      PrintFatalError(op_, "describe '" + name + "' with a class of SampBase.td");
    return member->getValueAsDef("spec");
  }

  void addInputs(StringRef name, const Record *argument, int operand) {
    const std::string place = formatv(".operand = {0}", operand);
    if (!argument->isSubClassOf("Either")) {
      inputs.push_back(specNamed(name, specOf(name, argument), place));
      return;
    }
    const auto add = [&](StringRef one, StringRef field, StringRef other) {
      inputs.push_back(specNamed(one, argument->getValueAsDef(field),
                                 place + ", .alternative = " + literalOf(other)));
    };
    const StringRef otherName = argument->getValueAsString("otherName");
    add(name, "spec", otherName);
    add(otherName, "otherSpec", name);
  }

  void addOutputs(const DagInit *results, StringRef onlyWith) {
    for (const auto &[name, result] : membersOf(results)) {
      if (!result->isSubClassOf("OutsWith")) {
        outputs.push_back(
            specNamed(name, specOf(name, result), ".onlyWith = " + literalOf(onlyWith)));
        continue;
      }
      optionalOutputs = ".longTupleName = " + literalOf(result->getValueAsString("tupleName"));
      addOutputs(result->getValueAsDag("members"), result->getValueAsString("onlyWith"));
    }
  }

  const Record *op_;
};

/// In the order of their definitions.
std::vector<const Record *> opsOf(const RecordKeeper &records) {
  std::vector<const Record *> ops = records.getAllDerivedDefinitions("Samp_Op").vec();
  sort(ops, LessRecordByID());
  return ops;
}

/// On one line.
std::string proseOf(const Record *op, StringRef field) {
  SmallVector<StringRef> words;
  SplitString(op->getValueAsString(field), words);
  return literalOf(join(words, " "));
}

void writeTable(const RecordKeeper &records, raw_ostream &out) {
  emitSourceFileHeader("The descriptions of the ops", out, records);
  std::string table;
  for (const Record *op : opsOf(records)) {
    const auto array = [&](StringRef type, StringRef role, ArrayRef<std::string> items) {
      const std::string name = formatv("k{0}{1}", op->getName(), role);
      out << formatv("constexpr std::array<{0}, {1}> {2}{{{{\n    {3}}};\n", type, items.size(),
                     name, join(items, ",\n    "));
      return name;
    };
    const Specs specs(op);
    std::vector<std::string> positional;
    for (const StringRef name : op->getValueAsListOfStrings("pythonPositional"))
      positional.push_back(literalOf(name));

    raw_string_ostream entry(table);
    entry << "    Op{.name = " << proseOf(op, "opName");
    for (const StringRef field : {"summary", "description", "section"})
      entry << ", ." << field << " = " << proseOf(op, field);
    entry << ", .callable = " << initialiserOf(op->getValueInit("callable"));
    entry << ", .inputs = " << array("InputSpec", "Inputs", specs.inputs);
    entry << ", .outputs = " << array("OutputSpec", "Outputs", specs.outputs);
    entry << ", .attributes = " << array("AttributeSpec", "Attributes", specs.attributes);
    entry << ", .pythonPositional = " << array("std::string_view", "Positional", positional);
    for (const StringRef field : {"trailingInputs", "trailingAttributes"})
      entry << ", ." << field << " = " << op->getValueAsInt(field);
    for (const StringRef field : {"cppInputs", "cppOptions", "tupleName"})
      entry << ", ." << field << " = " << proseOf(op, field);
    entry << ", " << specs.optionalOutputs << "},\n";
  }
  out << "constexpr std::array kOps{\n" << table << "};\n";
}

void writeLimits(const RecordKeeper &records, raw_ostream &out) {
  emitSourceFileHeader("The limits of the ops", out, records);
  for (const Record *limit : records.getAllDerivedDefinitions("Limit"))
    if (!limit->isAnonymous())
      out << formatv("inline constexpr int64_t k{0} = {1};\n", limit->getName(),
                     limit->getValueAsInt("value"));
  const auto most = [&](StringRef name, std::vector<std::string> Specs::*list) {
    size_t count = 0;
    for (const Record *op : opsOf(records))
      count = std::max(count, (Specs(op).*list).size());
    out << formatv("inline constexpr size_t {0} = {1};\n", name, count);
  };
  most("kMaxInputs", &Specs::inputs);
  most("kMaxOutputs", &Specs::outputs);
  most("kMaxAttributes", &Specs::attributes);
}

} // namespace

int main(int argc, char **argv) {
  const InitLLVM llvm(argc, argv);
  const TableGen::Emitter::Opt table("gen-op-table", writeTable, "The array kOps");
  const TableGen::Emitter::Opt limits("gen-op-limits", writeLimits, "The limits, as constants");
  cl::ParseCommandLineOptions(argc, argv);
  return TableGenMain(argv[0], TableGenMainFn());
}
