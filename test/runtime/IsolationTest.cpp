#include "compiler/Isolation.h"

#include "llvm/Support/ErrorHandling.h"

#include <gmock/gmock.h>

namespace samp::compiler {
namespace {

using testing::HasSubstr;

TEST(Isolation, AFatalErrorBecomesAStatus) {
  const Status fatal = runIsolated([] { llvm::report_fatal_error("cannot select"); });
  EXPECT_EQ(fatal.code(), ErrorCode::Internal);
  EXPECT_THAT(fatal.message(), HasSubstr("cannot select"));
  EXPECT_THAT(runIsolated([] { llvm::report_bad_alloc_error("no room"); }).message(),
              HasSubstr("no room"));
  EXPECT_THAT(runIsolated([] { throw std::length_error("too long"); }).message(),
              HasSubstr("too long"));
  EXPECT_EQ(*isolated([] { return Result<int>(7); }), 7);
}

} // namespace
} // namespace samp::compiler
