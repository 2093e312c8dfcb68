#include "compiler/Architectures.h"

#include <array>

namespace samp::compiler {
namespace {

constexpr std::array<Architecture, 10> kArchitectures{{
    {{80, 108, 1, 2048}, 70},
    {{86, 84, 1, 1536}, 71},
    {{87, 16, 1, 1536}, 74},
    {{89, 142, 1, 1536}, 78},
    {{90, 132, 16, 2048}, 78},
    {{100, 148, 16, 2048}, 86},
    {{103, 148, 16, 2048}, 88},
    {{110, 20, 8, 1536}, 90},
    {{120, 170, 8, 1536}, 87},
    {{121, 48, 8, 1536}, 88},
}};

} // namespace

const Architecture &architectureFor(int arch) {
  const Architecture *newest = &kArchitectures.front();
  for (const Architecture &known : kArchitectures)
    if (known.target.arch <= arch)
      newest = &known;
  return *newest;
}

Result<Target> targetNamed(std::string_view arch) {
  std::string names;
  for (const Architecture &known : kArchitectures) {
    const std::string name = "sm_" + std::to_string(known.target.arch);
    if (name == arch)
      return known.target;
    names += (names.empty() ? "" : ", ") + name;
  }
  return Status(ErrorCode::InvalidArgument,
                "unknown architecture '" + std::string(arch) + "'; expected one of " + names);
}

} // namespace samp::compiler
