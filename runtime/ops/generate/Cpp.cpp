// The C++ functions. Inputs come first, then outputs, then options, then the launch.
#include "runtime/ops/generate/Generate.h"

#include "llvm/ADT/StringSet.h"

namespace samp::ops::generate {
namespace {

constexpr const char *kNotice = "// Generated from SampOps.td.\n";

/// A parameter, or a field of a struct.
struct Variable {
  std::string type;
  std::string name;
  std::string fallback;
  std::string comment;
};

/// A parameter that is a struct of the op's own.
struct Struct {
  std::string type;
  std::string parameter;
  std::vector<Variable> fields;
  /// Whether its fields are given together or not at all.
  bool isOptional = false;

  /// Returns the expression that reads it.
  std::string add(const Variable &field) {
    fields.push_back(field);
    return parameter + (isOptional ? "->" : ".") + field.name;
  }

  [[nodiscard]] std::string definition() const {
    std::string text = "struct " + type + " {\n";
    for (const Variable &field : fields)
      text += formatv("{0}  {1} {2}{3}{4};\n", wrapped(field.comment + ".", "  /// ", "  /// "),
                      field.type, field.name, field.fallback.empty() ? "" : " = ", field.fallback);
    return text + "};\n\n";
  }

  /// As a call writes it.
  [[nodiscard]] std::string sketch() const {
    Words names;
    for (const Variable &field : fields)
      names.push_back((isOptional ? "" : ".") + field.name);
    return (isOptional ? type : "") + "{" + commas(names) + "}";
  }
};

/// One overload.
class Function {
public:
  /// With `takesNumbers`, the parameters that may be numbers are numbers.
  Function(const Op &op, std::span<const OutputSpec> outputs, bool takesNumbers)
      : inputs{std::string(op.cppInputs), "inputs"}, options{std::string(op.cppOptions), "options"},
        op_(op), outputs_(outputs) {
    if (options.type.empty())
      options.type = llvm::convertToCamelFromSnakeCase(op.name, true) + "Options";
    for (const AttributeSpec &attribute :
         op.attributes.first(op.attributes.size() - op.trailingAttributes))
      attributeValues_.push_back(addAttribute(attribute));
    for (const InputSpec &input : op.inputs)
      inputValues_.push_back(addInput(input, takesNumbers));
    for (const AttributeSpec &attribute : op.attributes.last(op.trailingAttributes))
      attributeValues_.push_back(addAttribute(attribute));
  }

  [[nodiscard]] std::string declaration() const {
    std::string comment = wrapped(proseOf(op_), "/// ", "/// ");
    for (const Variable &input : plainInputs_)
      comment += wrapped("- " + input.name + ": " + input.comment, "/// ", "///   ");
    for (const OutputSpec &output : outputs_)
      comment +=
          wrapped(formatv("- {0}: {1}", output.name, describe(output)).str(), "/// ", "///   ");
    for (const std::string &note : notes_)
      comment += "/// " + note + ".\n";
    return comment + "SAMP_API " + head(true) + ";\n\n";
  }

  [[nodiscard]] std::string definition() const {
    return formatv("{0} {{\n  static const ops::Op &op = *ops::findOp(\"{1}\");\n{2}"
                   "  return Inputs(op).run({{{3}}, {{{4}}, launch, {5});\n}\n\n",
                   head(false), op_.name, checks_, commas(namesOf(outputs_)),
                   commas(attributeValues_), commas(inputValues_));
  }

  [[nodiscard]] std::string row() const {
    Words words;
    if (!inputs.fields.empty())
      words.push_back(inputs.sketch());
    for (const Variable &input : plainInputs_)
      words.push_back(input.name);
    llvm::append_range(words, namesOf(outputs_));
    llvm::append_range(words, plainAttributes_);
    if (!options.fields.empty())
      words.push_back(options.sketch());
    return tableRow({formatv("`{0}({1})`", op_.name, commas(words)), llvm::join(notes_, "; ")});
  }

  Struct inputs;
  Struct options;

private:
  /// These two return the expression that gives it.
  std::string addInput(const InputSpec &spec, bool takesNumbers) {
    const std::string name(spec.name);
    if (op_.cppInputs.empty() && spec.isRequired()) {
      const bool isNumber = takesNumbers && spec.takesNumber();
      plainInputs_.push_back(
          {isNumber ? "Scalar " : "const TensorView &", name, "", describe(spec)});
      return name;
    }
    const std::string type = spec.takesNumber() ? "PerRow" : "TensorView";
    return (op_.cppInputs.empty() ? options : inputs)
        .add({spec.isRequired() ? type : "std::optional<" + type + ">", name, "", describe(spec)});
  }

  std::string addAttribute(const AttributeSpec &spec) {
    const std::string name(spec.name);
    const std::string summary(spec.summary);
    for (const OutputSpec &output : op_.outputs) {
      const Columns &columns = output.shape.columns;
      if (spec.rowsOf && output.shape.axis == spec.rowsOf) {
        notes_.push_back(formatv("`{0}` is the rows of `{1}`", name, output.name));
        return "std::nullopt";
      }
      if (columns.size != name ||
          (columns.form != Columns::Form::Size && columns.form != Columns::Form::Plus))
        continue;
      if (&output >= std::to_address(outputs_.end()))
        return "std::nullopt";
      notes_.push_back(formatv("`{0}` is the columns of `{1}`", name, output.name).str() +
                       (columns.addend == 0 ? "" : ", less " + std::to_string(columns.addend)));
      if (!output.shape.isMatrix())
        return formatv("{0}.rank == 2 ? std::optional<Scalar>({0}.cols) : std::nullopt",
                       output.name);
      checks_ += formatv("  SAMP_TRY(checkGivesAttribute(op, \"{0}\", {0}, {1}));\n", output.name,
                         columns.addend);
      return formatv("{0}.cols - {1}", output.name, columns.addend);
    }
    if (spec.required) {
      plainAttributes_.push_back(name);
      return name;
    }
    if (spec.kind == AttributeKind::Flag)
      return "int64_t{" +
             options.add({"bool", name, spec.fallback == 1 ? "true" : "false", summary}) + "}";
    const std::string type = spec.kind == AttributeKind::Number ? "Scalar" : "int64_t";
    if (spec.group.empty())
      return options.add({"std::optional<" + type + ">", name, "", summary});
    options.isOptional = true;
    options.parameter = spec.group;
    return formatv("{0} ? std::optional<Scalar>({1}) : std::nullopt", spec.group,
                   options.add({type, name.substr(spec.group.size() + 1), "", summary}));
  }

  [[nodiscard]] std::string head(bool withDefaults) const {
    const std::string fallback = withDefaults ? " = {}" : "";
    Words parameters;
    if (!inputs.fields.empty())
      parameters.push_back("const " + inputs.type + " &inputs");
    for (const Variable &input : plainInputs_)
      parameters.push_back(input.type + input.name);
    for (const std::string &output : namesOf(outputs_))
      parameters.push_back("const TensorView &" + output);
    for (const std::string &attribute : plainAttributes_)
      parameters.push_back("int64_t " + attribute);
    if (!options.fields.empty())
      parameters.push_back(
          formatv(options.isOptional ? "const std::optional<{0}> &{1}{2}" : "const {0} &{1}{2}",
                  options.type, options.parameter, fallback));
    parameters.push_back("const Launch &launch" + fallback);
    return formatv("Status {0}(\n    {1})", op_.name, llvm::join(parameters, ",\n    "));
  }

  const Op &op_;
  std::span<const OutputSpec> outputs_;
  std::vector<Variable> plainInputs_;
  Words plainAttributes_;
  Words inputValues_;
  Words attributeValues_;
  /// Which attributes the outputs give, and the statements that check those outputs.
  Words notes_;
  std::string checks_;
};

/// A number has an overload of its own, so that all that converts to a `TensorView` still does.
std::vector<Function> functions(bool withNumberOverloads = true) {
  std::vector<Function> all;
  for (const Op &op : allOps()) {
    const bool hasPlainNumbers =
        op.cppInputs.empty() && llvm::any_of(op.inputs, [](const InputSpec &input) {
          return input.takesNumber() && input.isRequired();
        });
    for (const std::span<const OutputSpec> outputs : outputForms(op)) {
      all.emplace_back(op, outputs, false);
      if (hasPlainNumbers && withNumberOverloads)
        all.emplace_back(op, outputs, true);
    }
  }
  return all;
}

} // namespace

std::string cppDeclarations() {
  std::string text = std::string(kNotice) + "\nnamespace samp {\n\n";
  // Ops may share a struct. If they disagree on its fields, the compiler sees it twice.
  llvm::StringSet<> defined;
  for (const Function &function : functions()) {
    for (const Struct *each : {&function.inputs, &function.options})
      if (!each->fields.empty() && defined.insert(each->definition()).second)
        text += each->definition();
    text += function.declaration();
  }
  return text + "} // namespace samp\n";
}

std::string cppDefinitions() {
  std::string text = std::string(kNotice) + "\n";
  for (const Function &function : functions())
    text += function.definition();
  return text;
}

std::string cppTable() {
  std::string text = tableHead({"Function", "Taken from the outputs"});
  for (const Function &function : functions(/*withNumberOverloads=*/false))
    text += function.row();
  return text;
}

} // namespace samp::ops::generate
