#include "runtime/store/Environment.h"

#include "runtime/launch/Errors.h"

#include <cstdio>
#include <cstdlib>
#include <mutex>
#include <set>

namespace samp::store {

std::string_view variable(const char *name) {
  const char *value = std::getenv(name);
  return value ? value : "";
}

std::string cacheFolder() {
  if (const auto folder = variable("SAMP_CACHE_DIR"); !folder.empty())
    return std::string(folder);
  if (const auto caches = variable("XDG_CACHE_HOME"); caches.starts_with('/'))
    return concat(caches, "/samp");
  const auto home = variable("HOME");
  return home.empty() ? "" : concat(home, "/.cache/samp");
}

void warnOnce(const std::string &topic, const std::string &message) {
  static std::mutex mutex;
  static auto &warned = *new std::set<std::string>;
  const std::scoped_lock lock(mutex);
  if (warned.insert(topic).second)
    std::fprintf(stderr, "samp: warning: %s\n", message.c_str());
}

} // namespace samp::store
