// A folder of compiled kernels, one file each, that any number of processes share without locks.
#pragma once

#include "compiler/Compiler.h"
#include "runtime/store/Envelope.h"

namespace samp::store {

inline constexpr Format kCacheFormat{"cache entry", "SAMPKERN", 1};

/// An entry repeats its key, so that a file under the wrong name is not taken for another kernel.
std::string encodeCacheEntry(const std::string &key, const compiler::Code &code);
std::optional<compiler::Code> decodeCacheEntry(const std::string &key, std::string_view file);

/// Keys are 64 hexadecimal digits.
class DiskCache {
public:
  DiskCache(std::string directory, uint64_t maxBytes)
      : directory_(std::move(directory)), maxBytes_(maxBytes) {}

  /// By SAMP_CACHE_DIR and SAMP_CACHE_MAX_MB. Empty if they turn it off, there is no home, or
  /// anyone can write to the folder.
  static std::optional<DiskCache> fromEnvironment();

  /// A damaged entry is a miss.
  [[nodiscard]] std::optional<compiler::Code> find(const std::string &key) const;

  /// Then removes the least recently used entries that exceed the size.
  Status insert(const std::string &key, const compiler::Code &code) const;

  /// Prints a failure of `insert` as a warning, once for each folder.
  void insertOrWarn(const std::string &key, const compiler::Code &code) const;

private:
  [[nodiscard]] std::string pathOf(const std::string &key) const;
  void trim() const;

  std::string directory_;
  uint64_t maxBytes_;
};

} // namespace samp::store
