// reject_tree_greedy.
#include "test/execution/support/DeviceTest.h"

namespace samp::test {
namespace {

/// One instance for each id type.
SAMP_DEVICE_SUITE(Tree, 2);

/// One request.
Trees tree(DType type, const std::vector<double> &draft, const std::vector<double> &target,
           const std::vector<double> &firstChild, const std::vector<double> &nextSibling) {
  return {Array::table(type, {draft}), Array::table(type, {target}),
          Array::table(type, {firstChild}), Array::table(type, {nextSibling})};
}

void expectWalk(const Runner &on, const Trees &trees, const std::vector<double> &tokens,
                const std::vector<double> &nodes) {
  const Walks got = on.rejectTreeGreedy(trees, std::ssize(tokens) - 1);
  EXPECT_TRUE(sameBits(got.tokens, Array::table(I32, {tokens})));
  EXPECT_TRUE(sameBits(got.nodes, Array::table(I32, {nodes})));
}

TEST_P(Tree, FollowsTheFirstMatchingChild) {
  // The root's children are 1, 2 and 3, and node 4 is the child of node 2.
  const Trees in = tree(kIdTypes.at(number()), {0, 5, 6, 6, 7}, {6, 1, 7, 3, 9}, {1, -1, 4, -1, -1},
                        {-1, 2, 3, -1, -1});
  expectWalk(on, in, {6, 7, 9, -1}, {0, 2, 4, -1});
  expectWalk(on, in, {6, 7}, {0, 2});
  expectWalk(on, in, {6}, {0});
}

TEST_P(Tree, ALinkOutOfRangeEndsItsList) {
  const DType type = kIdTypes.at(number());
  for (const double link : {3.0, -2.0, type == I64 ? 0x1p32 + 2 : INT32_MAX}) {
    expectWalk(on, tree(type, {0, 5, 6}, {6, 1, 2}, {link, -1, -1}, {-1, 2, -1}), {6, -1}, {0, -1});
    expectWalk(on, tree(type, {0, 5, 6}, {6, 1, 2}, {1, -1, -1}, {-1, link, -1}), {6, -1}, {0, -1});
  }
}

TEST_P(Tree, CyclesEnd) {
  const DType type = kIdTypes.at(number());
  expectWalk(on, tree(type, {0, 5, 6}, {7, 1, 2}, {1, -1, -1}, {-1, 2, 1}), {7, -1, -1, -1},
             {0, -1, -1, -1});
  expectWalk(on, tree(type, {4, 5, 6}, {5, 4, 2}, {1, 0, -1}, {-1, -1, -1}), {5, 4, 5, 4},
             {0, 1, 0, 1});
}

TEST_P(Tree, TheLongestChainAndTheWidestFan) {
  constexpr int64_t kNodes = 200;
  // In row 0 each node is the child of the one before; in row 1 all are children of the root.
  const auto table = [&](auto chain, auto fan) {
    return reference::tabulate(
        Array::matrix(kIdTypes.at(number()), 2, kNodes),
        [&](int64_t row, int64_t node) { return row == 0 ? chain(node) : fan(node); });
  };
  const auto self = [](int64_t node) { return node; };
  const auto next = [](int64_t node) { return node + 1; };
  const Trees in{table(self, self), table(next, [](int64_t) { return kNodes - 1; }),
                 table(next, [](int64_t node) { return node == 0 ? 1 : -1; }),
                 table([](int64_t) { return -1; }, next)};
  checkRejectTreeGreedy(on, in, 128);
}

TEST_P(Tree, NoRequestsOrOnlyRoots) {
  checkRejectTreeGreedy(on, treesOf(random, 0, 4), 2);
  checkRejectTreeGreedy(on, treesOf(random, 3, 1), 2);
}

SAMP_DEVICE_SUITE(TreeRandom, 12);

TEST_P(TreeRandom, MatchesTheReference) {
  const int64_t nodes = random.sizeUpTo(150) + 1;
  const int64_t maxDraft = random.sizeUpTo(40);
  const Runner shuffled = on.shuffled(random);
  const DType type = random.pick(kIdTypes);
  Trees in = treesOf(random, random.between(1, 200), nodes);
  checkRejectTreeGreedy(shuffled, in, maxDraft, type);

  in.firstChild = idsInto(random, nodes, in.firstChild);
  in.nextSibling = idsInto(random, nodes, in.nextSibling);
  checkRejectTreeGreedy(shuffled, in, maxDraft, type);
}

} // namespace
} // namespace samp::test
