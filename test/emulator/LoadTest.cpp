#include "runtime/emulator/Emulator.h"

#include <gmock/gmock.h>

#include <array>
#include <bit>
#include <cmath>
#include <fstream>
#include <sstream>

namespace samp::emulator {
namespace {

using testing::HasSubstr;

compiler::Code powers() {
  std::ostringstream image;
  image << std::ifstream(SAMP_KERNEL_OBJECT, std::ios::binary).rdbuf();
  return {{.symbol = "powers", .threads = 32}, image.str()};
}

Status launchInto(const Kernel &kernel, std::span<float> results) {
  const std::array parameters = {std::bit_cast<uint64_t>(results.data())};
  const std::array regions = {Region{"results", results.data(), std::ssize(results), 4, 4, true}};
  return kernel.launch(1, parameters, regions);
}

TEST(Load, LinksHooksLibmAndConversions) {
  const auto kernel = Kernel::load(powers());
  ASSERT_EQ(kernel.status().message(), "");
  std::array<float, 32> results{};
  ASSERT_EQ(launchInto(**kernel, results).message(), "");
  EXPECT_EQ(results[31], 1.5F);
  EXPECT_EQ(results[20], 2048.0F);
  EXPECT_EQ(results[0], HUGE_VALF);
}

TEST(Load, AKernelStillRunsAfterAFault) {
  const auto kernel = Kernel::load(powers());
  ASSERT_EQ(kernel.status().message(), "");
  std::array<float, 32> results{};
  EXPECT_THAT(launchInto(**kernel, std::span(results).first(31)).message(),
              HasSubstr("thread 31: 4-byte write is out of bounds"));
  EXPECT_EQ(results[31], 0.0F);
  EXPECT_EQ(launchInto(**kernel, results).message(), "");
}

TEST(Load, NamesAMissingSymbol) {
  compiler::Code code = powers();
  code.entry.symbol = "absent";
  EXPECT_THAT(Kernel::load(code).status().message(), HasSubstr("not found: [ absent ]"));

  code = powers();
  code.image.replace(code.image.find("samp_emu_shuffle"), 4, "none");
  EXPECT_THAT(Kernel::load(code).status().message(), HasSubstr("none_emu_shuffle"));
}

TEST(Load, RefusesADamagedImage) {
  compiler::Code code = powers();
  for (const size_t size : {code.image.size() / 2, size_t{20}, size_t{0}}) {
    code.image.resize(size);
    EXPECT_EQ(Kernel::load(code).status().code(), ErrorCode::DeviceError);
  }
}

TEST(Load, RefusesAMalformedSeed) {
  const auto kernel = Kernel::load(powers());
  ASSERT_EQ(kernel.status().message(), "");
  std::array<float, 32> results{};
  setenv("SAMP_EMULATOR_SEED", "seven", 1);
  EXPECT_THAT(launchInto(**kernel, results).message(), HasSubstr("SAMP_EMULATOR_SEED"));
  setenv("SAMP_EMULATOR_SEED", "7", 1);
  EXPECT_EQ(launchInto(**kernel, results).message(), "");
  unsetenv("SAMP_EMULATOR_SEED");
}

} // namespace
} // namespace samp::emulator
