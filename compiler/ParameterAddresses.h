// ptxas miscompiles a choice between the addresses of a device function's parameters, which LLVM
// makes of a choice between their values. docs/architecture.md has the instructions.
#pragma once

#include <algorithm>
#include <charconv>
#include <set>
#include <string>

namespace samp::compiler {

/// The parameters whose address one function of LLVM's PTX takes.
class ParameterAddresses {
public:
  /// Appends the function, with the address of a local copy in place of each.
  static void replace(std::string_view function, std::string &result) {
    const size_t body = function.find("\n{\n");
    // A kernel's parameters are in constant memory, and have real addresses.
    if (body == Text::npos || function.find(".entry ") < body) {
      result += function;
      return;
    }
    const Text head = function.substr(0, body + 3);
    function.remove_prefix(head.size());
    std::set<Text> names;
    std::string lines;
    for (size_t end = 0; !function.empty(); function.remove_prefix(end)) {
      end = std::min(function.find('\n'), function.size() - 1) + 1;
      std::string line(function.substr(0, end));
      if (line.starts_with("\tmov.") && takesParameter(line)) {
        const size_t first = line.rfind(' ') + 1, last = line.rfind(';');
        names.insert(function.substr(first, last - first));
        line.insert(last, "_copy");
      } else if (line.starts_with("\tld.param.") && line.find("[%") != Text::npos) {
        line.replace(0, Text("\tld.param").size(), "\tld.local");
      }
      lines += line;
    }
    result += head;
    for (const Text name : names)
      result += copyOf(std::string(name), bytesOf(name, head));
    result += lines;
  }

private:
  using Text = std::string_view;

  /// Its last operand is `FUNCTION_param_N`. The function's name is the user's text.
  static bool takesParameter(Text line) {
    return line.ends_with(";\n") &&
           line.substr(0, line.find_last_not_of("0123456789;\n") + 1).ends_with("_param_");
  }

  /// A declaration is `.param .b32 NAME` or `.param .align 2 .b8 NAME[2]`.
  static int bytesOf(Text name, Text head) {
    // NAME_param_1 comes before NAME_param_10.
    const size_t at = head.find(name), type = head.rfind(".b", at);
    if (at == Text::npos || type == Text::npos)
      return 0;
    int bits = 0, count = 1;
    std::from_chars(&head[type + 2], &head[at], bits);
    if (const Text rest = head.substr(at + name.size()); rest.starts_with('['))
      std::from_chars(&rest[1], &rest.back(), count);
    return bits / 8 * count;
  }

  static std::string copyOf(const std::string &name, int bytes) {
    const int step = bytes % 4 == 0 ? 4 : 1;
    const std::string bits = std::to_string(8 * step);
    std::string text = "\t.local .align 8 .b8 " + name + "_copy[" + std::to_string(bytes) + "];\n";
    for (int at = 0; at < bytes; at += step) {
      const std::string offset = std::to_string(at);
      for (const Text part : std::initializer_list<Text>{
               "\t{ .reg .b32 word; ld.param.b", bits, " word, [", name, "+", offset,
               "]; st.local.b", bits, " [", name, "_copy+", offset, "], word; }\n"})
        text += part;
    }
    return text;
  }
};

} // namespace samp::compiler
