#include "runtime/ops/generate/Generate.h"

namespace samp::ops::generate {

std::vector<std::span<const OutputSpec>> outputForms(const Op &op) {
  const size_t always = std::ranges::count(op.outputs, "", &OutputSpec::onlyWith);
  if (always == op.outputs.size())
    return {op.outputs};
  return {op.outputs.first(always), op.outputs};
}

std::string proseOf(const Op &op) { return formatv("{0}. {1}", op.summary, op.description); }

std::string wrapped(llvm::StringRef text, llvm::StringRef first, llvm::StringRef rest) {
  constexpr size_t kWidth = 100;
  llvm::SmallVector<llvm::StringRef> words;
  llvm::SplitString(text, words);
  std::string lines;
  std::string line = first.str();
  bool isEmpty = true;
  for (const llvm::StringRef word : words) {
    if (!isEmpty && line.size() + 1 + word.size() > kWidth) {
      lines += std::exchange(line, rest.str()) + "\n";
      isEmpty = true;
    }
    line += (std::exchange(isEmpty, false) ? "" : " ") + word.str();
  }
  return lines + line + "\n";
}

} // namespace samp::ops::generate
