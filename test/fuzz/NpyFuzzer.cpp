// Any bytes give an error or an array, and an array survives being written and read again.
#include "tools/sampc/Npy.h"

#include <cstdlib>

extern "C" int LLVMFuzzerTestOneInput(const char *data, size_t size) {
  using namespace samp::cli;
  const samp::Result<Array> array = parseNpy({data, size});
  if (!array.ok())
    return 0;
  const samp::Result<Array> again =
      parseNpy(npyHeader(*array) + std::string(array->bytes.begin(), array->bytes.end()));
  if (!again.ok() || again->dtype != array->dtype || again->shape != array->shape ||
      again->bytes != array->bytes)
    std::abort();
  return 0;
}
