#include "test/execution/support/DeviceTest.h"

#include <cstdlib>

namespace samp::test {
namespace {

/// Setting SAMP_TEST_SEED to any text gives every test other data.
uint64_t seedFor(int number) {
  const testing::TestInfo &test = *testing::UnitTest::GetInstance()->current_test_info();
  const std::string name = test.name();
  const char *salt = std::getenv("SAMP_TEST_SEED");
  const std::string text = test.test_suite_name() + name.substr(0, name.find('/')) +
                           std::to_string(number) + (salt != nullptr ? salt : "");
  std::seed_seq sequence(text.begin(), text.end());
  return std::mt19937_64(sequence)();
}

} // namespace

std::ostream &operator<<(std::ostream &out, const Instance &instance) {
  return out << (instance.device == Device::emulator() ? "emulator_" : "cuda_") << instance.number;
}

std::vector<Instance> instances(int count) {
  std::vector<Instance> all;
  for (const Device device : {Device::emulator(), Device::cuda()})
    for (int number = 0; number < count; ++number)
      all.push_back({device, number});
  return all;
}

DeviceTest::DeviceTest() : random(seedFor(number())) {}

void DeviceTest::SetUp() {
  if (on.device == Device::cuda() && defaultDevice() == Device::emulator())
    GTEST_SKIP() << "no GPU";
}

} // namespace samp::test
