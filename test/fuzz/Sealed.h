// Gets fuzzed bytes past the checksum of a stored file.
#pragma once

#include "runtime/store/Envelope.h"

#include <array>

namespace samp::fuzz {

/// The bytes as a whole file, and all but a header's worth of them as the payload of a valid one.
/// Either way a real file is a good seed.
inline std::array<std::string, 2> filesFrom(const store::Format &format, const uint8_t *data,
                                            size_t size) {
  const std::string_view bytes(reinterpret_cast<const char *>(data), size);
  const size_t header = store::seal(format, "").size();
  return {std::string(bytes), store::seal(format, bytes.substr(std::min(header, size)))};
}

} // namespace samp::fuzz
