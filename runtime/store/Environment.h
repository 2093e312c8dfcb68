// What the library takes from the process's environment, and says to it.
#pragma once

#include <string>
#include <string_view>

namespace samp::store {

/// Empty if it is not set.
std::string_view variable(const char *name);

/// SAMP_CACHE_DIR, or else the user's. Empty if there is no home.
std::string cacheFolder();

/// To standard error, unless there was a warning on that topic before.
void warnOnce(const std::string &topic, const std::string &message);

} // namespace samp::store
