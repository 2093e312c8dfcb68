// The flags as data, which both the parser and the help read.
#pragma once

#include "tools/sampc/Options.h"

namespace samp::cli {

enum class Subjects { Any, OnlyOps, OnlyFiles };

struct Flag {
  std::string_view name;
  /// What the help calls its value. Empty for a switch, which is true unless it says "=false".
  std::string_view placeholder;
  unsigned commands = 0;
  Subjects subjects = Subjects::Any;
  std::string_view summary;
  Status (*apply)(Options &, std::string_view value);
};

std::span<const Flag> allFlags();

/// "--max-draft" for max_draft.
std::string flagOf(const ops::AttributeSpec &attribute);

Result<Scalar> parseAttribute(const ops::AttributeSpec &attribute, std::string_view value);

/// Whether all 64 bits of an op's operand count and its sign does not, so that it may be unsigned.
bool isBitPattern(std::string_view operand);

/// `parseBitPattern` for such an operand, and `parseNumber` for any other.
std::optional<Scalar> parseNumberFor(std::string_view operand, std::string_view text);

} // namespace samp::cli
