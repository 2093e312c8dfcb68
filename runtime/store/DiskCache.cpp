#include "runtime/store/DiskCache.h"

#include "runtime/launch/Errors.h"
#include "runtime/launch/Limits.h"
#include "runtime/store/Environment.h"
#include "runtime/store/Files.h"
#include "runtime/store/PlanFields.h"

#include <algorithm>
#include <charconv>
#include <chrono>
#include <fcntl.h>
#include <filesystem>
#include <sys/stat.h>

namespace samp::store {
namespace {

namespace fs = std::filesystem;

constexpr size_t kKeyDigits = 64;
constexpr std::string_view kSuffix = ".kernel";
constexpr uint32_t kDefaultMegabytes = 256;
constexpr size_t kMaxEntryBytes = size_t{256} << 20;
/// A temporary file of this age was left by a writer that died.
constexpr std::chrono::minutes kAbandonedAfter{10};

uint32_t megabytesFromEnvironment() {
  const std::string_view text = variable("SAMP_CACHE_MAX_MB");
  uint32_t megabytes = 0;
  const char *end = text.data() + text.size();
  if (const auto parsed = std::from_chars(text.data(), end, megabytes);
      parsed.ec == std::errc() && parsed.ptr == end)
    return megabytes;
  if (!text.empty())
    warnOnce("SAMP_CACHE_MAX_MB", concat("SAMP_CACHE_MAX_MB: expected a whole number, got '", text,
                                         "'; using ", kDefaultMegabytes));
  return kDefaultMegabytes;
}

/// What follows an entry's name in `name`. Nothing for a file that is not ours to remove.
std::optional<std::string_view> afterEntryName(std::string_view name) {
  if (name.find_first_not_of("0123456789abcdef") != kKeyDigits ||
      !name.substr(kKeyDigits).starts_with(kSuffix))
    return std::nullopt;
  return name.substr(kKeyDigits + kSuffix.size());
}

/// False for a path that does not exist.
bool allows(const std::string &path, fs::perms permission) {
  std::error_code error;
  const fs::perms given = fs::status(path, error).permissions();
  return !error && (given & permission) != fs::perms::none;
}

} // namespace

std::string encodeCacheEntry(const std::string &key, const compiler::Code &code) {
  Writer writer;
  writer(key, code.entry, code.image);
  return seal(kCacheFormat, writer.bytes());
}

std::optional<compiler::Code> decodeCacheEntry(const std::string &key, std::string_view file) {
  const Result<std::string_view> payload = unseal(kCacheFormat, file);
  if (!payload.ok())
    return std::nullopt;
  std::string storedKey;
  compiler::Code code;
  Reader reader(*payload);
  reader(storedKey, code.entry, code.image);
  if (!reader.succeeded() || storedKey != key || !checkEntry(code.entry).ok())
    return std::nullopt;
  return code;
}

std::optional<DiskCache> DiskCache::fromEnvironment() {
  const uint64_t maxBytes = uint64_t{megabytesFromEnvironment()} << 20;
  std::string folder = cacheFolder();
  if (maxBytes == 0 || folder.empty())
    return std::nullopt;
  if (allows(folder, fs::perms::others_write)) {
    warnOnce(folder, concat("not using the cache in ", folder, ": anyone can write to it, and its ",
                            "entries are run as code; run chmod o-w on it, or set SAMP_CACHE_DIR"));
    return std::nullopt;
  }
  return DiskCache(std::move(folder), maxBytes);
}

std::string DiskCache::pathOf(const std::string &key) const {
  return concat(directory_, "/", key, kSuffix);
}

std::optional<compiler::Code> DiskCache::find(const std::string &key) const {
  const std::string path = pathOf(key);
  const Result<std::string> file = readFile(path, kMaxEntryBytes);
  if (!file.ok() || allows(path, fs::perms::others_write))
    return std::nullopt;
  // Marks the entry as used. In a read-only folder that fails, and nothing is removed there either.
  ::utimensat(AT_FDCWD, path.c_str(), nullptr, 0);
  return decodeCacheEntry(key, *file);
}

Status DiskCache::insert(const std::string &key, const compiler::Code &code) const {
  SAMP_TRY(createPrivateFolder(directory_));
  SAMP_TRY(writeFileAtomically(pathOf(key), encodeCacheEntry(key, code)));
  // Whatever the umask, since `find` passes over an entry that anyone could have changed.
  std::error_code ignored;
  fs::permissions(pathOf(key), fs::perms::others_write, fs::perm_options::remove, ignored);
  trim();
  return {};
}

void DiskCache::insertOrWarn(const std::string &key, const compiler::Code &code) const {
  if (const Status status = insert(key, code); !status.ok())
    warnOnce(directory_, concat("compiled kernels are not being cached: ", status.message()));
}

void DiskCache::trim() const {
  struct File {
    fs::file_time_type used;
    uint64_t bytes;
    fs::path path;
  };
  std::vector<File> files;
  uint64_t total = 0;
  // Other processes add and remove files meanwhile, so an error on one file only skips it.
  std::error_code listing;
  std::error_code ignored;
  for (fs::directory_iterator it(directory_, listing), end; !listing && it != end;
       it.increment(listing)) {
    const std::string name = it->path().filename();
    const auto tail = afterEntryName(name);
    std::error_code noTime;
    std::error_code noSize;
    File file{it->last_write_time(noTime), it->file_size(noSize), it->path()};
    if (!tail || noTime || noSize)
      continue;
    if (tail->empty()) {
      total += file.bytes;
      files.push_back(std::move(file));
    } else if (tail->starts_with(kTemporaryMark) &&
               file.used < fs::file_time_type::clock::now() - kAbandonedAfter) {
      fs::remove(file.path, ignored);
    }
  }
  std::ranges::sort(files, {}, &File::used);
  for (auto file = files.begin(); file != files.end() && total > maxBytes_; ++file) {
    fs::remove(file->path, ignored);
    total -= file->bytes;
  }
}

} // namespace samp::store
