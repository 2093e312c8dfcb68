#include "tools/sampc/Files.h"

#include "runtime/store/Files.h"
#include "tools/sampc/Support.h"

#include "llvm/ADT/ScopeExit.h"
#include "llvm/ADT/SmallString.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/SmallVectorMemoryBuffer.h"
#include "llvm/Support/raw_ostream.h"

#include <random>
#include <unistd.h>

namespace samp::cli {
namespace {

namespace fs = llvm::sys::fs;

constexpr uint64_t kMaxStreamBytes = uint64_t{1} << 30;
constexpr size_t kChunkBytes = size_t{1} << 16;

Status cannot(std::string_view verb, std::string_view path, std::error_code error) {
  return invalid("cannot ", verb, " ", path, ": ", error.message());
}

Status cannot(std::string_view verb, std::string_view path, llvm::Error error) {
  return cannot(verb, path, llvm::errorToErrorCode(std::move(error)));
}

Status tooLarge(std::string_view path, uint64_t maxBytes) {
  return invalid(path, " is too large: the limit is ", maxBytes >> 20, " MiB");
}

Result<std::unique_ptr<llvm::MemoryBuffer>> readStream(int descriptor, const std::string &path,
                                                       uint64_t maxBytes) {
  llvm::SmallVector<char, 0> bytes;
  while (bytes.size() <= maxBytes) {
    const size_t filled = bytes.size();
    bytes.resize_for_overwrite(filled + kChunkBytes);
    auto count = fs::readNativeFile(descriptor, {bytes.data() + filled, kChunkBytes});
    if (!count)
      return cannot("read", path, count.takeError());
    bytes.truncate(filled + *count);
    if (*count == 0)
      return {std::make_unique<llvm::SmallVectorMemoryBuffer>(std::move(bytes))};
  }
  return tooLarge(path, maxBytes);
}

Status writeParts(int descriptor, std::string_view path,
                  std::initializer_list<std::string_view> parts) {
  llvm::raw_fd_ostream stream(descriptor, /*shouldClose=*/false);
  for (const std::string_view part : parts)
    stream << part;
  stream.flush();
  const std::error_code error = stream.error();
  stream.clear_error(); // Or its destructor ends the process.
  return error ? cannot("write", path, error) : Status();
}

/// A network file system may report a full disk only on closing.
Status writeAndClose(int descriptor, std::string_view path,
                     std::initializer_list<std::string_view> parts) {
  const Status written = writeParts(descriptor, path, parts);
  if (close(descriptor) != 0 && written.ok())
    return cannot("write", path, llvm::errnoAsErrorCode());
  return written;
}

/// Renaming onto a device or a pipe would replace it.
Status writeInPlace(const std::string &path, std::initializer_list<std::string_view> parts) {
  int descriptor = -1;
  if (const std::error_code error = fs::openFileForWrite(path, descriptor, fs::CD_OpenExisting))
    return cannot("write", path, error);
  return writeAndClose(descriptor, path, parts);
}

} // namespace

Result<std::unique_ptr<llvm::MemoryBuffer>> readFile(const std::string &path, uint64_t maxBytes) {
  const uint64_t maxStreamBytes = std::min(maxBytes, kMaxStreamBytes);
  if (path == "-")
    return readStream(STDIN_FILENO, "standard input", maxStreamBytes);
  int descriptor = -1;
  if (const std::error_code error = fs::openFileForRead(path, descriptor))
    return cannot("read", path, error);
  const llvm::scope_exit closer([&] { close(descriptor); });
  fs::file_status status;
  if (fs::status(descriptor, status) || !fs::is_regular_file(status))
    return readStream(descriptor, path, maxStreamBytes);
  if (status.getSize() > maxBytes)
    return tooLarge(path, maxBytes);
  auto buffer = llvm::MemoryBuffer::getOpenFile(descriptor, path, status.getSize(),
                                                /*RequiresNullTerminator=*/false);
  if (!buffer)
    return cannot("read", path, buffer.getError());
  return std::move(*buffer);
}

Status checkNotAnInput(const std::string &output, const std::vector<std::string> &inputs) {
  fs::file_status written;
  if (output == "-" || fs::status(output, written) || !fs::is_regular_file(written))
    return {};
  for (const std::string &input : inputs) {
    fs::file_status read;
    const std::error_code error =
        input == "-" ? fs::status(STDIN_FILENO, read) : fs::status(input, read);
    if (!error && fs::equivalent(written, read))
      return invalid("the output ", output, " would replace ",
                     input == "-" ? "standard input" : "the input " + input, "; give another -o");
  }
  return {};
}

Status writeStandardOutput(std::string_view text) {
  return writeParts(STDOUT_FILENO, "to standard output", {text});
}

OutputFiles::~OutputFiles() {
  for (const Pending &pending : pending_)
    unlink(pending.temporary.c_str());
}

Status OutputFiles::add(const std::string &path, std::initializer_list<std::string_view> parts) {
  fs::file_status existing;
  const bool exists = !fs::status(path, existing);
  // As /dev/stdout names it. Replacing that file would lose what the shell has it append to.
  for (const int stream : {STDOUT_FILENO, STDERR_FILENO})
    if (fs::file_status status;
        exists && !fs::status(stream, status) && fs::equivalent(existing, status))
      return writeParts(stream, path, parts);
  if (exists && !fs::is_regular_file(existing))
    return writeInPlace(path, parts);
  // A link stays a link, and what it points to is replaced.
  SAMP_ASSIGN(const std::string target, store::followLinks(path));
  // Not fs::TempFile, which takes each '%' in the folder's name for a digit to fill in.
  llvm::SmallString<256> temporary = llvm::sys::path::parent_path(target);
  llvm::sys::path::append(temporary, concat(".sampc-", getpid(), "-", std::random_device()()));
  int descriptor = -1;
  if (const std::error_code error = fs::openFileForWrite(temporary, descriptor, fs::CD_CreateNew))
    return cannot("write", path, error);
  pending_.push_back({temporary.str().str(), target});
  if (exists)
    std::ignore = fs::setPermissions(descriptor, existing.permissions() & fs::all_all);
  return writeAndClose(descriptor, path, parts);
}

Status OutputFiles::commit() {
  for (; !pending_.empty(); pending_.pop_back())
    if (const std::error_code error = fs::rename(pending_.back().temporary, pending_.back().path))
      return cannot("write", pending_.back().path, error);
  return {};
}

Status writeOutput(const std::string &path, std::string_view contents) {
  if (path == "-")
    return writeStandardOutput(contents);
  OutputFiles files;
  SAMP_TRY(files.add(path, {contents}));
  return files.commit();
}

} // namespace samp::cli
