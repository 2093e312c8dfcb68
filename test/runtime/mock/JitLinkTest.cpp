// Who compiles PTX in a process that has loaded nvJitLink.
#include "test/runtime/Support.h"
#include "test/runtime/mock/MockDriver.h"

namespace samp::test {
namespace {

using mock::state;

/// How often the driver compiles for a new kernel.
int64_t driverCompilationsFor(int64_t cols) {
  const Device gpu = Device::cuda(mock::kSm90);
  const auto x = TensorView::matrix(reinterpret_cast<void *>(1ULL << 46), DType::F32, gpu, 1, cols);
  const auto indices = TensorView::vector(reinterpret_cast<void *>(4096), DType::I64, gpu, 1);
  const int64_t compiled = state().ptxCompilations, launched = state().launches;
  EXPECT_TRUE(argmax(x, indices).ok());
  EXPECT_EQ(state().launches, launched + 1);
  return state().ptxCompilations - compiled;
}

using MockJitLinkTest = RuntimeTest;

TEST_F(MockJitLinkTest, ALaterMinorVersionThanTheDriversCompiles) {
  EXPECT_EQ(driverCompilationsFor(100), 0);
}

TEST_F(MockJitLinkTest, TheDriverCompilesWhatItWouldNotLoad) {
  state().linksUnloadable = true;
  testing::internal::CaptureStderr();
  EXPECT_EQ(driverCompilationsFor(104), 1);
  EXPECT_THAT(testing::internal::GetCapturedStderr(), testing::HasSubstr("nvJitLink 12.9"));
  state().linksUnloadable = false;
}

} // namespace
} // namespace samp::test
