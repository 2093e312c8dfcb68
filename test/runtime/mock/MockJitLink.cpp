// A libnvJitLink of CUDA 12.9, which is newer than the mock driver.
#include "test/runtime/mock/MockDriver.h"

#include <string>

#pragma GCC visibility push(default)

// NOLINTBEGIN(readability-identifier-naming): NVIDIA's names.
extern "C" {

int nvJitLinkVersion(unsigned *major, unsigned *minor) {
  *major = 12;
  *minor = 9;
  return 0;
}

int nvJitLinkCreate(std::string **cubin, unsigned, const char **) {
  *cubin = new std::string(samp::mock::state().linksUnloadable ? "" : samp::mock::kCubinMark);
  return 0;
}

int nvJitLinkDestroy(std::string **cubin) {
  delete *cubin;
  return 0;
}

int nvJitLinkAddData(std::string *cubin, int, const char *ptx, size_t bytes, const char *) {
  cubin->append(ptx, bytes);
  return 0;
}

int nvJitLinkComplete(std::string *) { return 0; }

int nvJitLinkGetLinkedCubinSize(const std::string *cubin, size_t *bytes) {
  *bytes = cubin->size();
  return 0;
}

int nvJitLinkGetLinkedCubin(const std::string *cubin, char *destination) {
  cubin->copy(destination, cubin->size());
  return 0;
}
}
// NOLINTEND(readability-identifier-naming)

#pragma GCC visibility pop
