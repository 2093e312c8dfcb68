// A forked child has only the thread that forked, and must find no lock of the others taken.
#include "test/runtime/Support.h"

#include <atomic>
#include <thread>
#include <unistd.h>

namespace samp::test {
namespace {

using ForkTest = RuntimeTest;

bool findsPeaks(int64_t cols) {
  const TopkCase problem(Device::emulator(), 1, cols, 1);
  return problem.run().ok() && problem.isRight();
}

TEST_F(ForkTest, AChildMakesTheCallsThatOtherThreadsWereCompiling) {
  // They never rest, so a fork that waited for a quiet moment would not return.
  std::array<std::atomic<int64_t>, 2> compiling{100, 600};
  std::vector<std::jthread> threads;
  for (std::atomic<int64_t> &cols : compiling)
    threads.emplace_back([&cols](const std::stop_token &stop) {
      while (!stop.stop_requested())
        EXPECT_TRUE(findsPeaks(++cols));
    });
  for (int round = 0; round < 6; ++round) {
    const pid_t child = inChildProcess([&] {
      // Ends a child that hangs.
      alarm(60);
      return findsPeaks(compiling[0]) && findsPeaks(compiling[1]) && findsPeaks(99) &&
             waitFor(inChildProcess([] { return findsPeaks(98); })) == 0;
    });
    ASSERT_EQ(waitFor(child), 0) << "round " << round;
  }
}

} // namespace
} // namespace samp::test
