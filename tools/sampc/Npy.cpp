#include "tools/sampc/Npy.h"

#include "tools/sampc/Stored.h"
#include "tools/sampc/Support.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/Alignment.h"
#include "llvm/Support/Endian.h"

#include <algorithm>
#include <cstring>

namespace samp::cli {
namespace {

constexpr llvm::StringLiteral kMagic = "\x93NUMPY";
/// NumPy's own limit.
constexpr size_t kMaxRank = 64;
constexpr size_t kHeaderAlignment = 64;

struct Header {
  std::optional<llvm::StringRef> descr;
  std::optional<bool> fortranOrder;
  std::optional<Dims> shape;
};

/// Reads the Python dictionary that describes the array.
class HeaderParser {
public:
  explicit HeaderParser(llvm::StringRef text) : rest_(text) {}

  Result<Header> parse() {
    if (!consume("{"))
      return malformed();
    while (!consume("}")) {
      SAMP_TRY(parseEntry());
      if (!consume(",") && !isNext("}"))
        return malformed();
    }
    if (!rest_.ltrim().empty() || !header_.descr || !header_.fortranOrder || !header_.shape)
      return malformed();
    return header_;
  }

private:
  static Status malformed() { return invalid("the .npy header is malformed"); }

  bool isNext(llvm::StringRef token) { return rest_.ltrim().starts_with(token); }

  bool consume(llvm::StringRef token) {
    rest_ = rest_.ltrim();
    return rest_.consume_front(token);
  }

  std::optional<llvm::StringRef> parseString() {
    for (llvm::StringRef quote : {"'", "\""}) {
      if (!consume(quote))
        continue;
      if (!rest_.contains(quote))
        return std::nullopt;
      auto [text, rest] = rest_.split(quote);
      rest_ = rest;
      return text;
    }
    return std::nullopt;
  }

  Status parseEntry() {
    std::optional<llvm::StringRef> key = parseString();
    if (!key || !consume(":"))
      return malformed();
    if (*key == "shape")
      return parseShape();
    if (*key == "descr") {
      if (isNext("["))
        return invalid("holds a structured type, which sampc cannot take");
      header_.descr = parseString();
      return header_.descr ? Status() : malformed();
    }
    if (*key != "fortran_order")
      return malformed();
    header_.fortranOrder = consume("True");
    return *header_.fortranOrder || consume("False") ? Status() : malformed();
  }

  Status parseShape() {
    if (!consume("("))
      return malformed();
    Dims &shape = header_.shape.emplace();
    while (!consume(")")) {
      int64_t size = 0;
      if (rest_.consumeInteger(10, size) || size < 0)
        return invalid("the .npy header's shape has a size that is not from 0 to 2^63 - 1");
      if (shape.size() == kMaxRank)
        return invalid("the array has more than ", kMaxRank, " dimensions");
      shape.push_back(size);
      consume("L"); // Python 2 wrote its long integers so.
      if (!consume(",") && !isNext(")"))
        return malformed();
    }
    return {};
  }

  llvm::StringRef rest_;
  Header header_;
};

Result<StoredType> storedType(llvm::StringRef descr) {
  llvm::StringRef code = descr.ltrim("<>|=");
  for (const StoredType &type : kStoredTypes)
    if (!code.empty() && code == type.code)
      return type;
  return invalid("holds ", numpyName(code), " ('", printable(descr.take_front(32)),
                 "'), which sampc cannot take; save it as float32, float16, int32, int64 or bool");
}

/// Takes the magic string, the version and the header's text off the front of `file`.
Result<llvm::StringRef> takeHeaderText(llvm::StringRef &file) {
  const Status truncated = invalid("the file is truncated: it ends inside the .npy header");
  if (kMagic.starts_with(file))
    return truncated;
  if (!file.consume_front(kMagic))
    return invalid("not a .npy file");
  if (file.size() < 2)
    return truncated;
  const unsigned major = static_cast<uint8_t>(file[0]);
  const unsigned minor = static_cast<uint8_t>(file[1]);
  if (major < 1 || major > 3 || minor != 0)
    return invalid("the .npy version is ", major, ".", minor, "; sampc reads 1.0, 2.0 and 3.0");
  const size_t lengthBytes = major == 1 ? 2 : 4;
  file = file.drop_front(2);
  if (file.size() < lengthBytes)
    return truncated;
  uint32_t length = 0;
  std::memcpy(&length, file.data(), lengthBytes);
  file = file.drop_front(lengthBytes);
  if (file.size() < length)
    return truncated;
  llvm::StringRef text = file.take_front(length);
  file = file.drop_front(length);
  return text;
}

} // namespace

Result<Array> parseNpy(std::string_view file) {
  llvm::StringRef data = file;
  SAMP_ASSIGN(llvm::StringRef text, takeHeaderText(data));
  SAMP_ASSIGN(Header header, HeaderParser(text).parse());
  SAMP_ASSIGN(StoredType type, storedType(*header.descr));
  return Stored{type, *header.shape, header.descr->starts_with(">"), *header.fortranOrder}.read(
      data);
}

std::string npyHeader(const Array &array) {
  const StoredType *type = std::ranges::find(kStoredTypes, array.dtype, &StoredType::dtype);
  assert(!type->code.empty());
  std::string text = type->bytes == 1 ? "{'descr': '|" : "{'descr': '<";
  text += type->code.str() + "', 'fortran_order': False, 'shape': (";
  for (int64_t size : array.shape)
    text += std::to_string(size) + ", ";
  text += ")}";

  std::string header = kMagic.str() + std::string{1, 0, 0, 0};
  text.append(
      llvm::offsetToAlignment(header.size() + text.size() + 1, llvm::Align(kHeaderAlignment)), ' ');
  text += '\n';
  llvm::support::endian::write16le(&header[header.size() - 2], text.size());
  return header + text;
}

} // namespace samp::cli
