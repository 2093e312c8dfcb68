#include "test/emulator/Harness.h"

namespace samp::emulator::test {
namespace {

using namespace hooks;

TEST(Collectives, ShuffleReadsTheNamedLane) {
  expectClean({.threads = 96}, [] {
    const int thread = threadId();
    for (int distance = 1; distance < 32; distance *= 2)
      EXPECT_EQ(shuffle(0, thread, (thread % 32) ^ distance), thread ^ distance);
    EXPECT_EQ(shuffle(1, thread, -1), thread | 31);
  });
}

TEST(Collectives, BallotSetsOneBitPerLane) {
  expectClean({.threads = 64},
              [] { EXPECT_EQ(ballot(0, threadId() % 4 == 1 ? 6 : 0), 0x22222222); });
}

TEST(Collectives, ReductionsAreUnsigned) {
  expectClean({}, [] {
    EXPECT_EQ(redux(0, threadId(), Redux::Add), 31 * 16);
    EXPECT_EQ(redux(1, threadId() - 3, Redux::Min), 0);
    EXPECT_EQ(redux(2, threadId() - 3, Redux::Max), -1);
  });
}

TEST(Collectives, ReturnedThreadsTakeNoPart) {
  int finished = 0;
  expectClean({.threads = 64, .cluster = 2}, [&] {
    if (threadId() >= 5)
      return;
    EXPECT_EQ(ballot(0, 1), 0b11111);
    EXPECT_EQ(redux(1, threadId() + 7, Redux::Min), 7);
    blockBarrier(2);
    if (blockId() == 1)
      return;
    clusterBarrier(3);
    ++finished;
  });
  EXPECT_EQ(finished, 5 * kSeeds);
}

TEST(Collectives, BarriersHoldEveryThread) {
  for (const int threads : {1, 33, 256}) {
    int arrivals = 0;
    const Status status = launch({.threads = threads}, [&] {
      for (int round = 1; round <= 3; ++round) {
        ++arrivals;
        blockBarrier(0);
        EXPECT_EQ(arrivals, round * threads);
        clusterBarrier(1);
      }
    });
    EXPECT_EQ(status.message(), "");
  }
}

TEST(Collectives, ArrivingDoesNotBlock) {
  expectClean({.threads = 64, .cluster = 2}, [] {
    if (threadId() < 32)
      clusterArrive(0);
    blockBarrier(1);
    if (threadId() >= 32)
      clusterArrive(0);
    clusterWait(2);
  });
}

TEST(Collectives, ReportsAShuffleFromAReturnedLane) {
  expectFault("shuffle #4 .* lane 9, which has returned", {}, [] {
    if (threadId() != 9)
      shuffle(4, 0, 9);
  });
  expectFault("lane 20, which .* does not exist", {.threads = 16}, [] { shuffle(0, 0, 20); });
}

TEST(Collectives, ReportsDivergence) {
  expectFault("divergent.*ballot #[01].*ballot #[01]", {}, [] { ballot(threadId() % 2, 1); });
  expectFault("divergent.*block barrier", {.threads = 64}, [] { blockBarrier(threadId() / 32); });
  expectFault("divergent", {}, [] { redux(0, 1, threadId() == 0 ? Redux::Min : Redux::Max); });
}

TEST(Collectives, ReportsDeadlocks) {
  expectFault("deadlock.*thread 0 waits at warp barrier #1.*thread 3 waits at block barrier #2", {},
              [] { threadId() < 3 ? warpBarrier(1) : blockBarrier(2); });
  expectFault("deadlock.*cluster wait #1.*block barrier #2", {.threads = 64, .cluster = 2},
              [] { threadId() < 32 ? clusterBarrier(1) : blockBarrier(2); });
}

TEST(Collectives, ReportsUnpairedClusterBarriers) {
  expectFault("without arriving", {.cluster = 2}, [] { clusterWait(0); });
  expectFault("no cluster wait since", {.cluster = 2}, [] {
    clusterArrive(0);
    clusterArrive(1);
  });
}

} // namespace
} // namespace samp::emulator::test
