// What the runtime's tests share.
#pragma once

#include "runtime/store/Bundle.h"
#include "samp/samp.h"

#include <gmock/gmock.h>

#include <filesystem>
#include <functional>
#include <sys/types.h>

namespace samp::test {

inline const Status &errorOf(const Status &status) { return status; }
template <class T>
const Status &errorOf(const Result<T> &result) {
  return result.status();
}

testing::AssertionResult isOk(const Status &status);
testing::AssertionResult failsWith(const Status &status, ErrorCode code, std::string_view text);

#define ASSERT_OK(...) ASSERT_TRUE(::samp::test::isOk(::samp::test::errorOf(__VA_ARGS__)))
#define EXPECT_OK(...) EXPECT_TRUE(::samp::test::isOk(::samp::test::errorOf(__VA_ARGS__)))
/// The message must contain `text`.
#define EXPECT_ERROR(outcome, code, text)                                                          \
  EXPECT_TRUE(::samp::test::failsWith(::samp::test::errorOf(outcome), ErrorCode::code, text))
#define EXPECT_INVALID(outcome, text) EXPECT_ERROR(outcome, InvalidArgument, text)

/// For set-up steps. The exception fails the test.
template <class T>
T valueOf(Result<T> result) {
  if (!result.ok())
    throw std::runtime_error(result.status().message());
  return *std::move(result);
}

class TemporaryFolder {
public:
  TemporaryFolder();
  TemporaryFolder(const TemporaryFolder &) = delete;
  TemporaryFolder &operator=(const TemporaryFolder &) = delete;
  ~TemporaryFolder();

  [[nodiscard]] std::string path(std::string_view name = "") const { return path_ / name; }
  [[nodiscard]] std::vector<std::filesystem::path> files() const;

private:
  std::filesystem::path path_;
};

class ScopedVariable {
public:
  /// Null unsets it.
  ScopedVariable(const char *name, const char *value);
  ScopedVariable(const ScopedVariable &) = delete;
  ScopedVariable &operator=(const ScopedVariable &) = delete;
  ~ScopedVariable();

private:
  const char *name_;
  std::optional<std::string> previous_;
};

/// Gives a test an empty disk cache, and turns strict mode off after it.
class RuntimeTest : public testing::Test {
protected:
  ~RuntimeTest() override { setStrict(false); }

  TemporaryFolder cache;

private:
  ScopedVariable folder_{"SAMP_CACHE_DIR", cache.path().c_str()};
  ScopedVariable tuning_{"SAMP_TUNING_FILE", nullptr};
  ScopedVariable size_{"SAMP_CACHE_MAX_MB", nullptr};
};

/// The child exits with 0 if `body` returns true.
pid_t inChildProcess(const std::function<bool()> &body);
/// As `waitpid` gives it.
int waitFor(pid_t child);

void writeFile(const std::string &path, std::string_view bytes);

/// The program of `argmax` over f32 rows.
std::string argmaxProgram(int64_t cols);

/// Every kernel of `text`, for sm_80 and sm_90.
store::BundledProgram bundleOf(const std::string &text);

/// `copy(x[?,8] f32) -> y[?,8] f32`, with PTX that only has the right name and parameters. Up to 4
/// rows it takes clusters of 16.
store::BundledProgram handMadeProgram(int arch);

/// Operands of `topk` whose right answer is known: row r has its best values at `peak(r, 0)`,
/// `peak(r, 1)` and so on.
struct TopkCase {
  TopkCase(Device device, int64_t rows, int64_t cols, int64_t k);

  /// Moves the peaks, and uploads the logits.
  Status fill(int64_t newShift, Stream stream = nullptr);
  Status run(const Launch &launch = {}) const { return topk(x, values, indices, {}, launch); }
  [[nodiscard]] testing::AssertionResult isRight(Stream stream = nullptr) const;
  [[nodiscard]] int64_t peak(int64_t row, int64_t rank) const {
    return (shift * 31 + row * 17 + rank * 3) % cols;
  }

  int64_t rows, cols, k, shift = 0;
  Tensor x, values, indices;
};

/// Checks on `device` that numbers draw what tensors of them do. `wrap` runs each call.
void expectNumbersActAsTensors(Device device, Stream stream,
                               const std::function<Status(const std::function<Status()> &)> &wrap);

} // namespace samp::test
