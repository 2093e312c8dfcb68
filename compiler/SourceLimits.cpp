#include "compiler/SourceLimits.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringMap.h"
#include "llvm/Support/FormatVariadic.h"

namespace samp::compiler {
namespace {

using llvm::StringRef;

constexpr size_t kMaxBytes = size_t{1} << 20;
constexpr size_t kMaxNesting = 64;
constexpr size_t kMaxWord = 1024;
/// Aliases may refer to each other, so a short text can stand for a huge one.
constexpr size_t kMaxExpandedBytes = 16 * kMaxBytes;

bool isWordPart(char letter) {
  return llvm::isAlnum(letter) || StringRef("_$.#!-").contains(letter);
}

class Scanner {
public:
  explicit Scanner(StringRef text) : text_(text) {}

  /// What is wrong at `position()`, if anything.
  std::string run() {
    for (; position_ < text_.size(); position_ += token_.size()) {
      token_ = nextToken(text_.drop_front(position_));
      if (std::string problem = visit(); !problem.empty())
        return problem;
    }
    return "";
  }

  [[nodiscard]] size_t position() const { return position_; }

private:
  struct Size {
    size_t bytes = 0;
    size_t nesting = 0;
  };

  static StringRef nextToken(StringRef rest) {
    if (rest.starts_with("//"))
      return rest.take_until([](char letter) { return letter == '\n' || letter == '\r'; });
    if (rest.starts_with("->"))
      return rest.take_front(2);
    size_t end = 1;
    if (rest.front() == '"') {
      while (end < rest.size() && rest[end] != '"')
        end += rest[end] == '\\' ? 2 : 1;
      return rest.take_front(end + 1);
    }
    if (isWordPart(rest.front()) && rest.front() != '-')
      while (end < rest.size() && isWordPart(rest[end]) && rest[end] != '#' && rest[end] != '!' &&
             (rest[end] != '-' || rest.front() == '#' || rest.front() == '!'))
        ++end;
    return rest.take_front(end);
  }

  std::string visit() {
    const char first = token_.front();
    Size size{token_.size(), 0};
    if (StringRef("([{<").contains(first)) {
      ++depth_;
    } else if (StringRef(")]}>").contains(first)) {
      depth_ -= depth_ > 0 ? 1 : 0;
    } else if (first == '#' || first == '!') {
      if (depth_ == 0 && text_.drop_front(position_ + token_.size()).ltrim().starts_with("="))
        defining_ = &(aliases_[token_] = {});
      else if (aliases_.contains(token_))
        size = aliases_.lookup(token_);
    } else if (depth_ == 0 && (token_ == "module" || token_ == "func.func")) {
      defining_ = nullptr;
    } else if (token_ == "affine_map" || token_ == "affine_set") {
      return token_.str() + " is not supported";
    }
    if (isWordPart(first) && token_.size() > kMaxWord)
      return llvm::formatv("a name or number is longer than the limit of {0} characters", kMaxWord);

    const size_t nesting = depth_ + size.nesting;
    expandedBytes_ += size.bytes;
    if (defining_)
      *defining_ = {defining_->bytes + size.bytes, std::max(defining_->nesting, nesting)};
    if (nesting > kMaxNesting)
      return llvm::formatv("nesting is deeper than the limit of {0} levels", kMaxNesting);
    if (expandedBytes_ > kMaxExpandedBytes)
      return llvm::formatv("aliases expand past the limit of {0} bytes", kMaxExpandedBytes);
    return "";
  }

  StringRef text_;
  StringRef token_;
  size_t position_ = 0;
  size_t depth_ = 0;
  size_t expandedBytes_ = 0;
  llvm::StringMap<Size> aliases_;
  Size *defining_ = nullptr;
};

} // namespace

Status checkSourceLimits(std::string_view text, const std::string &sourceName) {
  if (text.size() > kMaxBytes)
    return {ErrorCode::InvalidProgram,
            llvm::formatv("{0}:1:1: error: the text has {1} bytes; the limit is {2}", sourceName,
                          text.size(), kMaxBytes)};
  Scanner scanner(text);
  const std::string problem = scanner.run();
  if (problem.empty())
    return {};
  const StringRef before = StringRef(text).take_front(scanner.position());
  const size_t lineStart = before.rfind('\n') + 1;
  return {ErrorCode::InvalidProgram,
          llvm::formatv("{0}:{1}:{2}: error: {3}", sourceName, before.count('\n') + 1,
                        before.size() - lineStart + 1, problem)};
}

} // namespace samp::compiler
