// Runs each test on both devices, as Suite.Name/emulator_N and Suite.Name/cuda_N.
#pragma once

#include "test/execution/support/Checks.h"

namespace samp::test {

struct Instance {
  Device device;
  int number = 0;
};
std::ostream &operator<<(std::ostream &out, const Instance &instance);

std::vector<Instance> instances(int count);

class DeviceTest : public testing::TestWithParam<Instance> {
protected:
  DeviceTest();
  void SetUp() override;

  /// Which of the suite's instances this is.
  static int number() { return GetParam().number; }
  /// For suites with one instance for each of `kFloatTypes`.
  static DType floatType() { return kFloatTypes.at(number()); }

  const Runner on{GetParam().device};
  /// Seeded by the test's name and number, so both devices see the same data.
  Random random;
};

} // namespace samp::test

/// Declares a suite whose tests each run `count` times on each device.
#define SAMP_DEVICE_SUITE(Suite, count)                                                            \
  class Suite : public DeviceTest {};                                                              \
  INSTANTIATE_TEST_SUITE_P(, Suite, testing::ValuesIn(instances(count)),                           \
                           testing::PrintToStringParamName())
