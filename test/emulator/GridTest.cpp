#include "test/emulator/Harness.h"

#include <set>
#include <thread>

namespace samp::emulator::test {
namespace {

using namespace hooks;
using testing::Each;

TEST(Grid, RunsEveryThreadOnce) {
  std::vector<int> visits(size_t{6} * 2 * 70);
  expectClean({.threads = 70, .cluster = 2, .clusters = 6},
              [&] { ++visits[(blockId() * 70) + threadId()]; });
  EXPECT_THAT(visits, Each(kSeeds));
}

TEST(Grid, RunsNothingForNoBlocks) {
  expectClean({.clusters = 0}, [] { ADD_FAILURE() << "a thread ran"; });
}

TEST(Grid, TheSeedDecidesTheOrder) {
  const auto orderFor = [](uint64_t seed) {
    std::vector<int> order;
    EXPECT_TRUE(launch({.threads = 128, .seed = seed}, [&] { order.push_back(threadId()); }).ok());
    return order;
  };
  std::set<std::vector<int>> orders;
  for (uint64_t seed = 0; seed < kSeeds; ++seed) {
    EXPECT_EQ(orderFor(seed), orderFor(seed));
    orders.insert(orderFor(seed));
  }
  EXPECT_EQ(orders.size(), kSeeds);
}

TEST(Grid, KeepsTheLargestClusterAliveAtOnce) {
  int started = 0;
  int sawAll = 0;
  const Status status = launch({.threads = 1024, .cluster = 16}, [&] {
    ++started;
    clusterBarrier(0);
    sawAll += started == 16 * 1024 ? 1 : 0;
  });
  EXPECT_EQ(status.message(), "");
  EXPECT_EQ(sawAll, 16 * 1024);
}

/// Checks that both ends of a frame survive while the other threads use theirs.
template <size_t Bytes>
void useFrame() {
  std::array<char, Bytes> storage;
  // Escaping through a volatile stops the compiler from shrinking the frame.
  auto *volatile escaped = &storage;
  auto &frame = *escaped;
  const auto mark = static_cast<char>(threadId());
  frame.front() = mark;
  frame.back() = mark;
  blockBarrier(0);
  EXPECT_TRUE(frame.front() == mark && frame.back() == mark);
}

TEST(Grid, GivesThreadsLargeFrames) {
  expectClean({.threads = 64}, [] { useFrame<200 << 10>(); });
}

TEST(Grid, ReportsStackOverflow) {
  expectFault("stack overflow", {.threads = 64}, [] { useFrame<2 << 20>(); });
}

TEST(Grid, RefusesWhatAGpuWould) {
  expectFault("0 threads", {.threads = 0}, [] {});
  expectFault("1025 threads", {.threads = 1025}, [] {});
  expectFault("17 blocks per cluster", {.cluster = 17}, [] {});
  expectFault("bytes of shared memory", {.sharedBytes = 1 << 20}, [] {});
  expectFault("-1 blocks", {.clusters = -1}, [] {});
}

TEST(Grid, RunsOnManyHostThreadsBesideFaults) {
  std::vector<std::jthread> hosts;
  for (int host = 0; host < 4; ++host) {
    hosts.emplace_back([host] {
      expectClean({.threads = 256, .cluster = 2, .clusters = 4},
                  [&] { EXPECT_EQ(redux(0, host, Redux::Add), 32 * host); });
    });
    hosts.emplace_back([] { expectFault("divergent", {}, [] { warpBarrier(threadId()); }); });
  }
}

} // namespace
} // namespace samp::emulator::test
