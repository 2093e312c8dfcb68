#include "runtime/jit/BuildId.h"

#include <algorithm>
#include <cstring>
#include <link.h>
#include <span>
#include <string_view>

namespace samp::jit {
namespace {

using Segment = ElfW(Phdr);

std::string_view buildIdIn(std::string_view notes, size_t alignment) {
  const auto aligned = [&](size_t size) { return (size + alignment - 1) / alignment * alignment; };
  ElfW(Nhdr) header;
  while (notes.size() >= sizeof header) {
    std::memcpy(&header, notes.data(), sizeof header);
    const size_t start = aligned(sizeof header + header.n_namesz);
    if (start + header.n_descsz > notes.size())
      break;
    if (header.n_type == NT_GNU_BUILD_ID && notes.substr(sizeof header).starts_with("GNU"))
      return notes.substr(start, header.n_descsz);
    notes.remove_prefix(std::min(aligned(start + header.n_descsz), notes.size()));
  }
  return {};
}

int visitObject(dl_phdr_info *object, size_t, void *result) {
  const std::span<const Segment> segments(object->dlpi_phdr, object->dlpi_phnum);
  const auto holdsThisCode = [&](const Segment &segment) {
    const uintptr_t start = object->dlpi_addr + segment.p_vaddr;
    return segment.p_type == PT_LOAD &&
           reinterpret_cast<uintptr_t>(&visitObject) - start < segment.p_memsz;
  };
  if (std::ranges::none_of(segments, holdsThisCode))
    return 0;
  auto &id = *static_cast<std::string_view *>(result);
  for (const Segment &segment : segments) {
    const auto *start = reinterpret_cast<const char *>(object->dlpi_addr + segment.p_vaddr);
    if (segment.p_type == PT_NOTE && id.empty())
      id = buildIdIn({start, segment.p_memsz}, std::max<size_t>(segment.p_align, 4));
  }
  return 1;
}

} // namespace

const std::string &buildId() {
  static const std::string *const id = [] {
    std::string_view found;
    dl_iterate_phdr(visitObject, &found);
    return new std::string(found);
  }();
  return *id;
}

} // namespace samp::jit
