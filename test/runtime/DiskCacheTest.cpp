#include "runtime/store/DiskCache.h"
#include "test/runtime/Support.h"

#include <csignal>
#include <sys/resource.h>
#include <sys/wait.h>

namespace samp::test {
namespace {

namespace fs = std::filesystem;
using store::DiskCache;

std::string keyOf(int number) { return std::string(63, '0') + "0123456789abcdef"[number]; }

compiler::Code codeOf(int number, size_t bytes = 100000) {
  return {{"kernel", 32}, std::string(bytes, static_cast<char>(number))};
}

class DiskCacheTest : public RuntimeTest {
protected:
  [[nodiscard]] bool holds(int number) const {
    const auto found = disk.find(keyOf(number));
    return found && found->image == codeOf(number).image;
  }

  /// A new `Program` each time, as another process would have. Gives {disk hits, misses}.
  static std::pair<int, int> runArgmax(int64_t cols = 40) {
    const Statistics before = statistics();
    std::vector<float> logits(cols);
    logits[7] = 1;
    int64_t index = -1;
    const Tensor x = valueOf(Tensor::matrix(DType::F32, Device::emulator(), 1, cols));
    EXPECT_OK(x.copyFromHost(logits.data()));
    EXPECT_OK(valueOf(Program::compile(argmaxProgram(cols)))
                  .run(std::array{x.view()},
                       std::array{TensorView::vector(&index, DType::I64, Device::emulator(), 1)}));
    EXPECT_EQ(index, 7);
    return {statistics().diskHits - before.diskHits, statistics().misses - before.misses};
  }

  static constexpr std::pair kHit{1, 0}, kMiss{0, 1};
  DiskCache disk{cache.path(), 1 << 30};
};

TEST_F(DiskCacheTest, ServesAKernelThatAnotherProgramCompiled) {
  EXPECT_EQ(runArgmax(), kMiss);
  EXPECT_EQ(runArgmax(), kHit);
  EXPECT_EQ(runArgmax(44), kMiss);
}

TEST_F(DiskCacheTest, ReplacesAnEntryThatIsDamagedOrWillNotLoad) {
  ASSERT_EQ(runArgmax(), kMiss);
  const fs::path entry = cache.files().at(0);
  fs::resize_file(entry, fs::file_size(entry) / 2);
  EXPECT_EQ(runArgmax(), kMiss);
  ASSERT_OK(disk.insert(entry.stem(), codeOf(1)));
  EXPECT_EQ(runArgmax(), kMiss);
  EXPECT_EQ(runArgmax(), kHit);
}

TEST_F(DiskCacheTest, WarnsOnceAboutAFolderThatItCannotWrite) {
  writeFile(cache.path("file"), "");
  const ScopedVariable folder("SAMP_CACHE_DIR", cache.path("file/below").c_str());
  testing::internal::CaptureStderr();
  EXPECT_EQ(runArgmax(), kMiss);
  EXPECT_EQ(runArgmax(), kMiss);
  EXPECT_THAT(testing::internal::GetCapturedStderr(),
              testing::MatchesRegex("samp: warning: [^\n]*file/below: Not a directory\n"));
}

TEST_F(DiskCacheTest, LoadsNothingThatAnyoneCouldHaveWritten) {
  EXPECT_EQ(runArgmax(), kMiss);
  for (const fs::directory_entry &entry : fs::directory_iterator(cache.path()))
    fs::permissions(entry, fs::perms::others_write, fs::perm_options::add);
  EXPECT_EQ(runArgmax(), kMiss);
  EXPECT_NE(runArgmax(), kMiss);

  fs::permissions(cache.path(), fs::perms::all | fs::perms::sticky_bit);
  testing::internal::CaptureStderr();
  EXPECT_EQ(runArgmax(), kMiss);
  EXPECT_EQ(runArgmax(), kMiss);
  EXPECT_THAT(testing::internal::GetCapturedStderr(),
              testing::MatchesRegex("samp: warning: [^\n]*anyone can write[^\n]*\n"));
}

TEST_F(DiskCacheTest, ASizeOfZeroTurnsItOff) {
  const ScopedVariable size("SAMP_CACHE_MAX_MB", "0");
  EXPECT_EQ(runArgmax(), kMiss);
  EXPECT_THAT(cache.files(), testing::IsEmpty());
}

TEST_F(DiskCacheTest, AnyChangedOrMissingByteIsAMiss) {
  const std::string file = store::encodeCacheEntry(keyOf(1), codeOf(1, 50));
  ASSERT_TRUE(store::decodeCacheEntry(keyOf(1), file));
  EXPECT_FALSE(store::decodeCacheEntry(keyOf(2), file));
  for (size_t i = 0; i < file.size(); ++i) {
    std::string changed = file;
    changed[i] ^= 0x10;
    EXPECT_FALSE(store::decodeCacheEntry(keyOf(1), changed)) << i;
    EXPECT_FALSE(store::decodeCacheEntry(keyOf(1), file.substr(0, i))) << i;
  }
}

TEST_F(DiskCacheTest, RemovesTheLeastRecentlyUsedAndOnlyItsOwnFiles) {
  writeFile(cache.path("notes.txt"), std::string(1000000, 'x'));
  const auto now = fs::file_time_type::clock::now();
  for (int i = 0; i < 3; ++i) {
    ASSERT_OK(disk.insert(keyOf(i), codeOf(i)));
    fs::last_write_time(cache.path(keyOf(i) + ".kernel"), now - std::chrono::hours(9 - i));
  }
  ASSERT_TRUE(holds(0));
  ASSERT_OK(DiskCache(cache.path(), 350000).insert(keyOf(3), codeOf(3)));
  EXPECT_THAT((std::array{holds(0), holds(1), holds(2), holds(3)}),
              testing::ElementsAre(true, false, true, true));
  EXPECT_TRUE(fs::exists(cache.path("notes.txt")));
}

TEST_F(DiskCacheTest, EightRacingProcessesOnlyEverSeeWholeEntries) {
  const DiskCache fresh(cache.path("not/yet/made"), 1 << 30);
  std::vector<pid_t> children;
  for (int i = 0; i < 8; ++i) {
    children.push_back(inChildProcess([&] {
      for (int round = 0; round < 64; ++round) {
        const int number = round % 4;
        if (!fresh.insert(keyOf(number), codeOf(number)).ok())
          return false;
        const auto found = fresh.find(keyOf(number));
        if (!found || found->image != codeOf(number).image)
          return false;
      }
      return true;
    }));
  }
  for (const pid_t child : children)
    EXPECT_EQ(waitFor(child), 0);
  EXPECT_EQ(std::distance(fs::directory_iterator(cache.path("not/yet/made")), {}), 4);
}

TEST_F(DiskCacheTest, AWriterThatIsKilledLeavesTheOldEntry) {
  ASSERT_OK(disk.insert(keyOf(1), codeOf(1)));
  // The limit on file sizes stops the child in the middle of its write, every time.
  const int status = waitFor(inChildProcess([&] {
    std::signal(SIGXFSZ, [](int) { std::raise(SIGKILL); });
    const rlimit limit{5000, 5000};
    setrlimit(RLIMIT_FSIZE, &limit);
    return disk.insert(keyOf(1), codeOf(2)).ok();
  }));
  ASSERT_TRUE(WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL);
  EXPECT_TRUE(holds(1));
  ASSERT_EQ(cache.files().size(), 2U);

  // Once it is old, a later writer removes what the child left.
  for (const fs::path &file : cache.files())
    fs::last_write_time(file, fs::file_time_type::clock::now() - std::chrono::hours(1));
  ASSERT_OK(disk.insert(keyOf(1), codeOf(1)));
  EXPECT_EQ(cache.files().size(), 1U);
}

} // namespace
} // namespace samp::test
