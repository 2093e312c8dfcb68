// What samp-generate writes from the ops' descriptions, and what its writers share.
#pragma once

#include "dialect/Samp/OpSpec.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"

#include <vector>

namespace samp::ops::generate {

using Words = std::vector<std::string>;
using llvm::formatv;

/// The structs and functions of samp/ops.h, and the bodies of those functions.
std::string cppDeclarations();
std::string cppDefinitions();
/// The module samp._ops.
std::string pythonModule();

/// The tables of calls in docs/cpp.md and docs/python.md.
std::string cppTable();
std::string pythonTable();
/// `page` with a new table after each `<!-- table: NAME -->`.
Result<std::string> withTables(llvm::StringRef page);

/// The outputs of each form of a call: those that always exist, and then all if there are more.
std::vector<std::span<const OutputSpec>> outputForms(const Op &op);

/// The summary and the description, as sentences.
std::string proseOf(const Op &op);

/// Lines of at most 100 columns. The first starts with `first`, and the others with `rest`.
std::string wrapped(llvm::StringRef text, llvm::StringRef first, llvm::StringRef rest);

inline std::string commas(const Words &words) { return llvm::join(words, ", "); }

/// A line of a Markdown table.
inline std::string tableRow(const Words &cells) {
  std::string row = "|";
  for (const std::string &cell : cells)
    row += cell.empty() ? " |" : " " + cell + " |";
  return row + "\n";
}

inline std::string tableHead(const Words &titles) {
  return tableRow(titles) + "|" + llvm::join(Words(titles.size(), "---"), "|") + "|\n";
}

template <class Spec>
Words namesOf(std::span<const Spec> specs) {
  Words names;
  for (const Spec &spec : specs)
    names.emplace_back(spec.name);
  return names;
}

} // namespace samp::ops::generate
