// Reads and writes whole files. The loader uses this too, so it cannot rely on LLVM.
#pragma once

#include "samp/status.h"

#include <string_view>

namespace samp::store {

/// Only a regular file of at most `maxBytes`.
Result<std::string> readFile(const std::string &path, size_t maxBytes);

/// Cached kernels are run as code, so a folder that this makes is its owner's alone.
Status createPrivateFolder(const std::string &path);

/// The file that writing to `path` should replace or create, so that a symbolic link stays one.
Result<std::string> followLinks(const std::string &path);

std::string folderOf(const std::string &path);

/// Makes processes that read, change and replace a file take turns. Since the file is replaced, the
/// lock is on its folder, past any links. Where that cannot be locked this does nothing.
class UpdateLock {
public:
  explicit UpdateLock(const std::string &path);
  UpdateLock(const UpdateLock &) = delete;
  UpdateLock &operator=(const UpdateLock &) = delete;
  ~UpdateLock();

private:
  int folder_ = -1;
};

/// Follows `path` in the name of a file that is still being written.
inline constexpr std::string_view kTemporaryMark = ".tmp-";

/// Writes beside `path` and renames, so that a reader sees the old file or the whole new one.
/// A replaced file keeps its permissions.
Status writeFileAtomically(const std::string &path, std::string_view bytes);

} // namespace samp::store
