// Reading files, and writing them whole or not at all.
#pragma once

#include "samp/status.h"

#include "llvm/Support/MemoryBuffer.h"

#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace samp::cli {

/// "-" is standard input. A pipe or a device may never end, so it has a limit of its own.
Result<std::unique_ptr<llvm::MemoryBuffer>> readFile(const std::string &path, uint64_t maxBytes);

/// Under any of its names. An input of "-" is standard input.
Status checkNotAnInput(const std::string &output, const std::vector<std::string> &inputs);

Status writeStandardOutput(std::string_view text);

/// Files that appear under their names on `commit`, and otherwise leave nothing behind.
class OutputFiles {
public:
  OutputFiles() = default;
  OutputFiles(const OutputFiles &) = delete;
  OutputFiles &operator=(const OutputFiles &) = delete;
  ~OutputFiles();

  /// The file holds `parts`, one after another. A pipe or a device is written at once.
  Status add(const std::string &path, std::initializer_list<std::string_view> parts);
  Status commit();

private:
  struct Pending {
    std::string temporary;
    std::string path;
  };
  std::vector<Pending> pending_;
};

/// One file, or standard output if `path` is "-".
Status writeOutput(const std::string &path, std::string_view contents);

} // namespace samp::cli
