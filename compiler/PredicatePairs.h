// ptxas miscompiles an `and.pred` and an `or.pred` of the same two predicates; docs/architecture.md
// has the instructions.
#pragma once

#include <algorithm>
#include <map>
#include <set>
#include <string>
#include <vector>

namespace samp::compiler {

/// The pairs in one function of LLVM's PTX.
class PredicatePairs {
public:
  /// The same function, with each `or.pred` of a pair done by a comparison.
  static std::string separate(std::string_view function) {
    std::string result;
    PredicatePairs(function).appendSeparated(result);
    return result;
  }

private:
  using Text = std::string_view;

  struct Line {
    Text text;
    /// An instruction on predicates, and its operands. Empty for any other line.
    std::vector<Text> words;

    explicit Line(Text line) : text(line) {
      constexpr Text kSeparators = " \t,;\n";
      if (line.find(".pred") == Text::npos)
        return;
      for (size_t at = 0; (at = line.find_first_not_of(kSeparators, at)) != Text::npos;
           at += words.back().size())
        words.push_back(line.substr(at, line.find_first_of(kSeparators, at) - at));
    }

    [[nodiscard]] bool is(Text instruction, size_t operands) const {
      return words.size() == 1 + operands && words[0] == instruction;
    }
  };

  explicit PredicatePairs(Text function) {
    for (size_t end = 0; !function.empty(); function.remove_prefix(end)) {
      end = std::min(function.find('\n'), function.size() - 1) + 1;
      lines_.emplace_back(function.substr(0, end));
    }
    // ptxas looks through copies and negations, so these count as one predicate.
    for (const Line &line : lines_)
      if ((line.is("mov.pred", 2) || line.is("not.pred", 2)) && line.words[2].starts_with('%'))
        if (const Text copy = rootOf(line.words[1]); copy != rootOf(line.words[2]))
          sources_[copy] = rootOf(line.words[2]);
  }

  [[nodiscard]] Text rootOf(Text predicate) const {
    while (sources_.contains(predicate))
      predicate = sources_.at(predicate);
    return predicate;
  }

  [[nodiscard]] std::set<Text> operandsOf(const Line &line) const {
    return {rootOf(line.words[2]), rootOf(line.words[3])};
  }

  void appendSeparated(std::string &result) const {
    std::set<std::set<Text>> conjunctions;
    for (const Line &line : lines_)
      if (line.is("and.pred", 3))
        conjunctions.insert(operandsOf(line));
    for (const Line &line : lines_) {
      if (!line.is("or.pred", 3) || !conjunctions.contains(operandsOf(line))) {
        result += line.text;
        continue;
      }
      // ptxas would see through a comparison with zero.
      for (const Text part : {Text("\t{ .reg .b32 word; selp.b32 word, -1, 0, "), line.words[2],
                              Text("; setp.gt.or.u32 "), line.words[1], Text(", word, 1, "),
                              line.words[3], Text("; }\n")})
        result += part;
    }
  }

  std::vector<Line> lines_;
  std::map<Text, Text> sources_;
};

} // namespace samp::compiler
