#include "runtime/store/Files.h"

#include "runtime/launch/Errors.h"

#include <cerrno>
#include <cstdio>
#include <fcntl.h>
#include <filesystem>
#include <random>
#include <sys/file.h>
#include <sys/stat.h>
#include <system_error>
#include <unistd.h>

namespace samp::store {
namespace {

class Descriptor {
public:
  explicit Descriptor(int number) : number_(number) {}
  Descriptor(const Descriptor &) = delete;
  Descriptor &operator=(const Descriptor &) = delete;
  ~Descriptor() { close(); }

  [[nodiscard]] int number() const { return number_; }
  bool close() { return number_ < 0 || ::close(std::exchange(number_, -1)) == 0; }

private:
  int number_;
};

Status systemError(std::string_view action, const std::string &path) {
  return invalid("cannot ", action, " ", path, ": ", std::generic_category().message(errno));
}

bool writeAll(const Descriptor &file, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t count = ::write(file.number(), bytes.data(), bytes.size());
    if (count >= 0)
      bytes.remove_prefix(count);
    else if (errno != EINTR)
      return false;
  }
  return true;
}

} // namespace

Result<std::string> readFile(const std::string &path, size_t maxBytes) {
  // Without O_NONBLOCK, opening a named pipe would wait for a writer.
  const Descriptor file(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  struct stat info{};
  if (file.number() < 0 || ::fstat(file.number(), &info) != 0)
    return systemError("read", path);
  if (!S_ISREG(info.st_mode))
    return invalid("cannot read ", path, ": not a regular file");
  if (static_cast<size_t>(info.st_size) > maxBytes)
    return invalid("cannot read ", path, ": expected at most ", maxBytes, " bytes, got ",
                   info.st_size);

  std::string bytes(info.st_size, '\0');
  for (size_t done = 0; done < bytes.size();) {
    const ssize_t count = ::read(file.number(), &bytes[done], bytes.size() - done);
    if (count > 0)
      done += count;
    else if (count == 0)
      bytes.resize(done);
    else if (errno != EINTR)
      return systemError("read", path);
  }
  return bytes;
}

Result<std::string> followLinks(const std::string &path) {
  // Linux gives up after as many.
  constexpr int kMaxLinks = 40;
  std::filesystem::path followed = path;
  for (int links = 0; links <= kMaxLinks; ++links) {
    std::error_code notALink;
    const std::filesystem::path target = std::filesystem::read_symlink(followed, notALink);
    if (notALink)
      return followed.string();
    followed = followed.parent_path() / target;
  }
  return invalid("cannot write ", path, ": ", std::generic_category().message(ELOOP));
}

std::string folderOf(const std::string &path) {
  const std::string folder = std::filesystem::path(path).parent_path();
  return folder.empty() ? "." : folder;
}

UpdateLock::UpdateLock(const std::string &path) {
  if (const Result<std::string> target = followLinks(path); target.ok())
    folder_ = ::open(folderOf(*target).c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  while (folder_ >= 0 && ::flock(folder_, LOCK_EX) != 0 && errno == EINTR)
    continue;
}

UpdateLock::~UpdateLock() {
  if (folder_ >= 0)
    ::close(folder_);
}

Status createPrivateFolder(const std::string &path) {
  std::error_code error;
  if (std::filesystem::create_directories(path, error))
    std::filesystem::permissions(path, std::filesystem::perms::owner_all, error);
  else if (error)
    return invalid("cannot create ", path, ": ", error.message());
  return {};
}

Status writeFileAtomically(const std::string &path, std::string_view bytes) {
  // Process ids alone repeat between containers that share a folder.
  const std::string temporary =
      concat(path, kTemporaryMark, ::getpid(), "-", std::random_device()());
  Descriptor file(::open(temporary.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666));
  if (file.number() < 0)
    return systemError("write", path);
  if (struct stat old{}; ::stat(path.c_str(), &old) == 0)
    ::fchmod(file.number(), old.st_mode & ACCESSPERMS);
  if (writeAll(file, bytes) && file.close() && std::rename(temporary.c_str(), path.c_str()) == 0)
    return {};
  Status status = systemError("write", path);
  ::unlink(temporary.c_str());
  return status;
}

} // namespace samp::store
