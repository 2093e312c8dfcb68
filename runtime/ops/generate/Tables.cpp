// The reference tables of the docs.
#include "runtime/ops/generate/Generate.h"

namespace samp::ops::generate {
namespace {

/// As "`y[T]` or `[T,1]`".
std::string tensorCell(std::string_view name, const Shape &shape) {
  const std::string text = describe(shape);
  const auto [first, second] = llvm::StringRef(text).split(" or ");
  return formatv("`{0}{1}`", name, first).str() +
         (second.empty() ? "" : " or `" + second.str() + "`");
}

/// The page's rules for every op give the types of logits, parameters and ids.
std::string typeNote(const Elements &elements) {
  if (!elements.like.empty())
    return elements.widensFloats ? "" : formatv(" in the type of `{0}`", elements.like).str();
  return elements.types == TypeSet{elements.first()} ? " in " + describe(elements) : "";
}

std::string operandsCell(const Op &op) {
  Words words;
  for (const InputSpec &input : op.inputs) {
    const std::string text = tensorCell(input.name, input.shape);
    if (!input.alternative.empty() &&
        indexOf(op.inputs, input.alternative) < indexOf(op.inputs, input.name))
      words.back() += " or " + text;
    else if (input.joinsMany)
      words.push_back(
          formatv("Any number of `{0}`, together `{1}`", input.name, describe(input.shape)));
    else
      words.push_back((input.optional ? "*" + text + "*" : text) + typeNote(input.elements));
  }
  return commas(words);
}

std::string attributesCell(const Op &op) {
  Words words;
  std::string hostsOnly;
  for (const AttributeSpec &attribute : op.attributes) {
    if (attribute.rowsOf)
      hostsOnly = formatv("; outside MLIR also `{0}`", attribute.name);
    else if (attribute.kind == AttributeKind::Flag)
      words.push_back(formatv("`{0} = {1}`", attribute.name, attribute.fallback == 1));
    else
      words.push_back(formatv(attribute.required ? "`{0}`" : "*`{0}`*", attribute.name));
  }
  return commas(words) + hostsOnly;
}

std::string resultsCell(const Op &op) {
  std::string text;
  std::string_view onlyWith;
  for (const OutputSpec &output : op.outputs) {
    if (output.onlyWith != std::exchange(onlyWith, output.onlyWith))
      text += formatv("; with `{0}` also ", onlyWith);
    else if (!text.empty())
      text += ", ";
    text += tensorCell(output.name, output.shape) + typeNote(output.elements);
  }
  return text;
}

/// Empty if no op is in that section. The page has no paragraph on an op that is not callable.
std::string sectionTable(std::string_view section) {
  std::string text;
  for (const Op &op : dialectOps()) {
    if (op.section != section)
      continue;
    if (text.empty())
      text = op.callable ? tableHead({"Op", "Operands", "Attributes", "Results"})
                         : tableHead({"Op", "Operands and attributes", "Results", "Computes"});
    const std::string name = formatv("`{0}`", op.name);
    const std::string attributes = attributesCell(op);
    text += op.callable
                ? tableRow({name, operandsCell(op), attributes, resultsCell(op)})
                : tableRow({name, operandsCell(op) + (attributes.empty() ? "" : "; ") + attributes,
                            resultsCell(op), std::string(op.summary)});
  }
  return text;
}

std::string limitsTable() {
  // What is limited and how, with the ops that have this limit.
  std::vector<std::pair<Words, Words>> limits;
  const auto add = [&](const Op &op, const Words &limit) {
    auto found = std::ranges::find(limits, limit, &std::pair<Words, Words>::first);
    if (found == limits.end())
      found = limits.insert(found, {limit, {}});
    if (const std::string name = formatv("`{0}`", op.name);
        !llvm::is_contained(found->second, name))
      found->second.push_back(name);
  };
  for (const Op &op : dialectOps()) {
    for (const InputSpec &input : op.inputs) {
      const Shape &shape = input.shape;
      const std::string what = describe(shape.columns);
      if (shape.minColumns > 0)
        add(op, {what, formatv("At least {0}", shape.minColumns)});
      if (shape.maxColumns < kMaxColumns)
        add(op, {what, formatv("At most {0:N}", shape.maxColumns)});
      if (!shape.noWiderThan.empty())
        add(op, {what, formatv("At most {0}", shape.noWiderThan)});
    }
    for (const AttributeSpec &attribute : op.attributes) {
      if (attribute.kind != AttributeKind::Integer || attribute.rowsOf)
        continue;
      std::string range = formatv("0 to {0:N}", attribute.limit);
      if (!attribute.atMost.empty())
        range += formatv(", and at most {0}", attribute.atMost);
      if (!attribute.unless.empty())
        range += formatv(" unless `{0}` is given", attribute.unless);
      add(op, {formatv("`{0}`", attribute.name), range});
    }
  }
  std::string text =
      tableHead({"Size", "Limit", "In"}) +
      tableRow({"Rows", formatv("0 to {0:N}", kMaxRows), "Every op"}) +
      tableRow({"Columns", formatv("0 to {0:N}, and static", kMaxColumns), "Every op"});
  for (const auto &[limit, ops] : limits)
    text += tableRow({limit[0], limit[1], commas(ops)});
  return text;
}

std::string tableNamed(llvm::StringRef name) {
  if (name == "limits")
    return limitsTable();
  if (name == "cpp")
    return cppTable();
  return name == "python" ? pythonTable() : sectionTable(name);
}

} // namespace

Result<std::string> withTables(llvm::StringRef page) {
  std::string text;
  bool inOldTable = false;
  while (!page.empty()) {
    auto [line, rest] = page.split('\n');
    page = rest;
    inOldTable = inOldTable && line.starts_with("|");
    if (inOldTable)
      continue;
    text += line.str() + "\n";
    line = line.trim();
    if (!line.consume_front("<!-- table: ") || !line.consume_back(" -->"))
      continue;
    const std::string table = tableNamed(line);
    if (table.empty())
      return Status(ErrorCode::InvalidArgument, "no op is in the section '" + line.str() + "'");
    text += table;
    inOldTable = true;
  }
  return text;
}

} // namespace samp::ops::generate
