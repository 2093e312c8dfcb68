// The ops that the other tests write as MLIR give the same results through their C++ calls.
#include "test/execution/support/DeviceTest.h"
#include "test/execution/support/Sampler.h"

namespace samp::test {
namespace {

SAMP_DEVICE_SUITE(Calls, 1);

/// Each value is exact in f32, so that a number and a tensor of it agree.
constexpr Setting kSetting{.temperature = 0.75, .topK = 40, .topP = 0.625, .minP = 0.125};
constexpr size_t kRows = 16;

TEST_P(Calls, SampleWithTensorsOrNumbers) {
  Sampling in = samplingOf(random, flatLogits(random, F32, 300).repeated(kRows), {kRows, kSetting});
  in.bitmask = Array::table(I32, {std::vector<double>(10, 0x55555555)}).repeated(kRows);
  Parameters &p = in.parameters;
  p.position = Array::ids(I64, {9}).repeated(kRows);
  const Drawn expected = checkSample(on, in, 2);
  const Logprobs &logprobs = *expected.logprobs;

  const auto got = on.run(
      {in.logits, p.seed, p.position, *p.temperature, *p.topK, *p.topP, *p.minP, *in.bitmask},
      {expected.tokens.like(I64), expected.valid.like(Bool), logprobs.ids.like(I64),
       logprobs.ids.like(F32), logprobs.ranks.like(I64), expected.tokens.like(I64)},
      [](Runner::Views v, Runner::Views out, const Launch &launch) {
        require(samp::sample({v[0], v[1], v[2], v[3], v[4], v[5], v[6], v[7]}, out[0], out[1],
                             out[2], out[3], out[4], {}, launch));
        return samp::sample({v[0], v[1], int64_t{9}, kSetting.temperature, kSetting.topK,
                             kSetting.topP, kSetting.minP, v[7]},
                            out[5], out[1], {}, launch);
      });
  EXPECT_TRUE(sameBits(got[0], expected.tokens));
  EXPECT_TRUE(sameBits(got[1], expected.valid));
  EXPECT_TRUE(sameBits(got[2], logprobs.ids));
  EXPECT_TRUE(sameBits(got[3], logprobs.logprobs));
  EXPECT_TRUE(sameBits(got[4], logprobs.ranks));
  EXPECT_TRUE(sameBits(got[5], expected.tokens)) << "from numbers";
}

TEST_P(Calls, RejectRandom) {
  const Array offsets = offsetsFor(random, I32, kRows, 2);
  const Speculation in =
      speculationOf(random, flatLogits(random, F32, 300).repeated(tokenCount(offsets)), offsets,
                    {kRows, kSetting}, true);
  const Parameters &p = in.parameters;
  const Drawn expected = checkRejectRandom(on, in, 2);
  const auto got =
      on.run({in.draft, in.logits, in.bonus, offsets, p.seed, p.position, *in.draftProbs, *p.topP},
             {expected.tokens.like(I32), expected.valid.like(Bool)},
             [](Runner::Views v, Runner::Views out, const Launch &launch) {
               return reject_random({v[0], v[1], v[2], v[3], v[4], v[5], v[6], kSetting.temperature,
                                     kSetting.topK, v[7], kSetting.minP},
                                    out[0], out[1], {.joint = true}, launch);
             });
  EXPECT_TRUE(sameBits(got[0], expected.tokens));
  EXPECT_TRUE(sameBits(got[1], expected.valid));
}

TEST_P(Calls, RejectTreeGreedy) {
  const Trees in = treesOf(random, kRows, 12);
  const Walks expected = reference::rejectTreeGreedy(in, 4);
  const auto got =
      on.run({in.draft, in.target, in.firstChild, in.nextSibling}, {2, expected.tokens.like(I32)},
             [](Runner::Views v, Runner::Views out, const Launch &launch) {
               return reject_tree_greedy({v[0], v[1], v[2], v[3]}, out[0], out[1], launch);
             });
  EXPECT_TRUE(sameBits(got[0], expected.tokens));
  EXPECT_TRUE(sameBits(got[1], expected.nodes));
}

TEST_P(Calls, TopkWithLengths) {
  const Array x = logits(random, F16, 3, 300);
  const Array lengths = Array::ids(I32, {2, 300, 150});
  const Selection expected = reference::topk(x, 5, true, I64, lengths);
  const auto got = on.run({x, lengths}, {expected.values.like(F16), expected.indices.like(I64)},
                          [](Runner::Views v, Runner::Views out, const Launch &launch) {
                            return topk(v[0], out[0], out[1], {.lengths = v[1]}, launch);
                          });
  EXPECT_TRUE(sameBits(got[0], expected.values));
  EXPECT_TRUE(sameBits(got[1], expected.indices));
}

} // namespace
} // namespace samp::test
