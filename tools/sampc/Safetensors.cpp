#include "tools/sampc/Safetensors.h"

#include "tools/sampc/Stored.h"
#include "tools/sampc/Support.h"

#include "llvm/Support/Endian.h"
#include "llvm/Support/JSON.h"

#include <algorithm>

namespace samp::cli {
namespace {

namespace json = llvm::json;

Status malformed() { return invalid("the safetensors header is malformed"); }

/// LLVM's parser recurses, and a header nests three deep.
bool isShallow(llvm::StringRef text) {
  constexpr int kMostDepth = 64;
  int depth = 0;
  bool isQuoted = false;
  for (size_t at = 0; at < text.size() && depth <= kMostDepth; ++at) {
    if (text[at] == '\\')
      ++at;
    else if (text[at] == '"')
      isQuoted = !isQuoted;
    else if (!isQuoted)
      depth += llvm::is_contained("[{", text[at]) - llvm::is_contained("]}", text[at]);
  }
  return depth <= kMostDepth;
}

/// Takes it off the front of `file`.
Result<json::Object> takeHeader(llvm::StringRef &file) {
  constexpr size_t kLengthBytes = 8;
  if (file.size() <= kLengthBytes || file[kLengthBytes] != '{')
    return invalid("not a safetensors file");
  const uint64_t length = llvm::support::endian::read64le(file.data());
  file = file.drop_front(kLengthBytes);
  if (length > file.size())
    return invalid("the file is truncated: it ends inside the safetensors header");
  const llvm::StringRef text = file.take_front(length);
  file = file.drop_front(length);
  auto header = isShallow(text) ? llvm::expectedToOptional(json::parse(text)) : std::nullopt;
  if (!header || !header->getAsObject())
    return malformed();
  header->getAsObject()->erase("__metadata__");
  return std::move(*header->getAsObject());
}

Status notFound(const json::Object &tensors, std::string_view name) {
  constexpr size_t kMostNamed = 8;
  std::vector<std::string> names;
  for (const auto &each : tensors)
    names.push_back(printable(each.first.str()));
  std::ranges::sort(names);
  if (names.size() > kMostNamed) {
    names.resize(kMostNamed);
    names.emplace_back("...");
  }
  return invalid("has no tensor '", printable(name), "'; give FILE.safetensors:NAME, with one of [",
                 joined(names, ", ", std::identity()), "]");
}

} // namespace

Result<Array> parseSafetensors(std::string_view file, std::string_view name, bool isChosen) {
  llvm::StringRef data = file;
  SAMP_ASSIGN(const json::Object tensors, takeHeader(data));
  const json::Value *tensor =
      !isChosen && tensors.size() == 1 ? &tensors.begin()->second : tensors.get(name);
  if (!tensor)
    return notFound(tensors, name);

  std::string typeName;
  Dims shape;
  std::vector<uint64_t> offsets;
  json::Path::Root root;
  json::ObjectMapper fields(*tensor, root);
  if (!fields || !fields.map("dtype", typeName) || !fields.map("shape", shape) ||
      !fields.map("data_offsets", offsets) || offsets.size() != 2 ||
      std::ranges::any_of(shape, [](int64_t size) { return size < 0; }))
    return malformed();
  const StoredType *type =
      std::ranges::find(kStoredTypes, llvm::StringRef(typeName), &StoredType::name);
  if (type == std::end(kStoredTypes))
    return invalid("holds ", printable(typeName.substr(0, 32)), ", which sampc cannot take");
  return Stored{*type, shape}.read(data.slice(offsets[0], offsets[1]));
}

} // namespace samp::cli
