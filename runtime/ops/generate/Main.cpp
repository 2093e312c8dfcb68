// samp-generate: writes the ops' functions in C++ and Python, and their tables in the docs.
#include "runtime/ops/generate/Generate.h"

#include "llvm/Support/Error.h"
#include "llvm/Support/MemoryBuffer.h"

namespace samp::ops::generate {
namespace {

constexpr const char *kUsage = "usage: samp-generate cpp-declarations|cpp-definitions|python FILE\n"
                               "       samp-generate tables PAGE.md FILE";

Result<std::string> textFor(llvm::ArrayRef<llvm::StringRef> words) {
  if (words.size() == 1 && words[0] == "cpp-declarations")
    return cppDeclarations();
  if (words.size() == 1 && words[0] == "cpp-definitions")
    return cppDefinitions();
  if (words.size() == 1 && words[0] == "python")
    return pythonModule();
  if (words.size() != 2 || words[0] != "tables")
    return Status(ErrorCode::InvalidArgument, kUsage);
  const auto page = llvm::MemoryBuffer::getFile(words[1]);
  if (!page)
    return Status(ErrorCode::InvalidArgument, words[1].str() + ": " + page.getError().message());
  return withTables((*page)->getBuffer());
}

llvm::Error run(llvm::ArrayRef<llvm::StringRef> words) {
  if (words.empty())
    return llvm::createStringError(kUsage);
  const Result<std::string> text = textFor(words.drop_back());
  if (!text.ok())
    return llvm::createStringError(text.status().message());
  // A file that is right keeps its time, so that the build does not compile its users again.
  if (words.back() != "-")
    if (const auto old = llvm::MemoryBuffer::getFile(words.back());
        old && (*old)->getBuffer() == *text)
      return llvm::Error::success();
  return llvm::writeToOutput(words.back(), [&](llvm::raw_ostream &out) {
    out << *text;
    return llvm::Error::success();
  });
}

} // namespace
} // namespace samp::ops::generate

int main(int argc, char **argv) {
  const std::vector<llvm::StringRef> words(argv + 1, argv + argc);
  llvm::ExitOnError("samp-generate: ")(samp::ops::generate::run(words));
}
