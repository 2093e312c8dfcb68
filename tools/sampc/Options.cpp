#include "tools/sampc/Options.h"

#include "tools/sampc/Flags.h"
#include "tools/sampc/Support.h"

#include "llvm/Support/FileSystem.h"

#include <algorithm>

namespace samp::cli {
namespace {

constexpr std::pair<std::string_view, Command> kCommands[] = {
    {"run", Run}, {"bench", Bench}, {"tune", Tune}, {"bundle", Bundle}};

struct GivenFlag {
  std::string name;
  std::string_view value;
};

struct Words {
  std::vector<std::string_view> positional;
  std::vector<GivenFlag> flags;
};

const Flag *findFlag(std::string_view name) {
  const auto found = std::ranges::find(allFlags(), name, &Flag::name);
  return found == allFlags().end() ? nullptr : &*found;
}

const ops::AttributeSpec *findAttribute(const ops::Op &op, std::string_view flag) {
  const auto found = std::ranges::find(op.attributes, flag, flagOf);
  return found == op.attributes.end() ? nullptr : &*found;
}

/// Flags may precede the op, so this looks at the attributes of all ops.
Result<bool> isSwitch(std::string_view name) {
  if (const Flag *flag = findFlag(name))
    return flag->placeholder.empty();
  for (const ops::Op &op : ops::allOps())
    if (const ops::AttributeSpec *attribute = findAttribute(op, name))
      return attribute->kind == ops::AttributeKind::Flag;
  return invalid("unknown flag ", printable(name), "; see 'sampc --help'");
}

Result<Words> splitWords(std::span<const std::string_view> words) {
  Words split;
  for (auto next = words.begin(); next != words.end();) {
    const std::string_view word = *next++;
    if (word == "--") {
      split.positional.insert(split.positional.end(), next, words.end());
      break;
    }
    if (word == "-" || !word.starts_with('-')) {
      split.positional.push_back(word);
      continue;
    }
    const size_t equals = word.find('=');
    std::string name(word == "-h" ? "--help" : word.substr(0, equals));
    std::ranges::replace(name, '_', '-');
    SAMP_ASSIGN(const bool needsNoValue, isSwitch(name));
    const bool truthFollows = next != words.end() && (*next == "true" || *next == "false");
    if (equals != std::string_view::npos)
      split.flags.push_back({name, word.substr(equals + 1)});
    else if (needsNoValue && !truthFollows)
      split.flags.push_back({name, "true"});
    else if (next != words.end())
      split.flags.push_back({name, *next++});
    else
      return invalid(name, " needs a value");
  }
  return split;
}

Status setSubject(Options &options, std::string_view word) {
  options.op = ops::findOp(word);
  if (options.op)
    return {};
  const bool looksLikePath = word == "-" || word.find_first_of("./") != std::string_view::npos;
  if (!looksLikePath && !llvm::sys::fs::exists(word))
    return invalid("'", printable(word), "' is neither a file nor an op; the ops are ",
                   joined(ops::allOps(), ", ", [](const ops::Op &op) { return op.name; }));
  options.file = word;
  return {};
}

Status applyAttribute(Options &options, const GivenFlag &given) {
  if (!options.op)
    return invalid("only an OP takes it; a program states its own attributes");
  const ops::AttributeSpec *attribute = findAttribute(*options.op, given.name);
  if (!attribute)
    return invalid(options.op->name, " has no such attribute; see 'sampc ", options.op->name,
                   " --help'");
  SAMP_ASSIGN(options.attributes[attribute - options.op->attributes.data()],
              parseAttribute(*attribute, given.value));
  return {};
}

Status applyFlag(Options &options, const GivenFlag &given) {
  const Flag *flag = findFlag(given.name);
  // An op's own attribute may have a common name, such as cols.
  if (!flag || (options.op && findAttribute(*options.op, given.name)))
    return applyAttribute(options, given);
  if ((flag->commands & options.command) == 0)
    return invalid("this command does not take it; see 'sampc --help'");
  if (flag->subjects == Subjects::OnlyOps && !options.file.empty())
    return invalid("only an OP takes it; a program states its own types");
  if (flag->subjects == Subjects::OnlyFiles && options.op)
    return invalid("only a FILE.mlir takes it");
  return flag->apply(options, given.value);
}

} // namespace

Result<Options> parseOptions(std::span<const std::string_view> words) {
  SAMP_ASSIGN(const Words split, splitWords(words));
  Options options;
  std::span positional = split.positional;
  for (const auto &[name, command] : kCommands) {
    if (!positional.empty() && positional.front() == name) {
      options.command = command;
      positional = positional.subspan(1);
      break;
    }
  }
  if (!positional.empty()) {
    SAMP_TRY(setSubject(options, positional.front()));
    options.operands.assign(positional.begin() + 1, positional.end());
  }
  for (const GivenFlag &given : split.flags)
    if (const Status status = applyFlag(options, given); !status.ok())
      return invalid(given.name, ": ", status.message());
  if (positional.empty() && !options.help && !options.version)
    return invalid("expected an OP or a FILE.mlir; see 'sampc --help'");
  return options;
}

} // namespace samp::cli
