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

} // namespace samp::cli
