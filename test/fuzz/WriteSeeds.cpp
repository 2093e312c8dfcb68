// Writes a valid bundle and a valid cache entry, for the fuzzers to start from.
#include "runtime/store/Bundle.h"
#include "runtime/store/DiskCache.h"
#include "runtime/store/Files.h"

#include <cstdio>

int main(int argc, char **argv) {
  using namespace samp;
  using compiler::Role;
  if (argc != 3) {
    std::fputs("usage: samp-fuzz-seeds BUNDLE CACHE_ENTRY\n", stderr);
    return 1;
  }
  const compiler::Entry entry{"k", 256, 8, 1, 1024, true};
  const store::BundledCode code{entry, "ptx", "cubin"};
  const compiler::Plan plan{"f",
                            {std::nullopt, 7},
                            {{"x", Role::Input, DType::BF16, 2, 0, 7},
                             {"bias", Role::Input, DType::F32, 1, 1, 1, true},
                             {"y", Role::Output, DType::I64, 1, 0, 1, false, -1},
                             {"t", Role::Scratch, DType::F32, 2, 0, 7}},
                            {{"k", 0, 2, {0, 1, 2, 3}, {0, 1}}}};
  const store::Bundle bundle{{plan, {{90, {{{8, code, code}, {INT64_MAX, code, code}}}}}}};
  const std::string cached = store::encodeCacheEntry(std::string(64, '0'), {entry, "cubin"});
  for (const Status &status : {store::writeFileAtomically(argv[1], store::encodeBundle(bundle)),
                               store::writeFileAtomically(argv[2], cached)}) {
    if (!status.ok()) {
      std::fprintf(stderr, "%s\n", status.message().c_str());
      return 1;
    }
  }
  return 0;
}
