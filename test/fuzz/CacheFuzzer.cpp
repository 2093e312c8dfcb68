// Whatever the reader of cache entries accepts must encode to the same bytes.
#include "runtime/store/DiskCache.h"
#include "test/fuzz/Sealed.h"

#include <cstdlib>

extern "C" int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  using namespace samp;
  const std::string key(64, '0');
  for (const std::string &file : fuzz::filesFrom(store::kCacheFormat, data, size)) {
    const std::optional<compiler::Code> code = store::decodeCacheEntry(key, file);
    if (code && store::encodeCacheEntry(key, *code) != file)
      std::abort();
  }
  return 0;
}
