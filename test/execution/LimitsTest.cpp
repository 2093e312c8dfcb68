// Programs as large as the limits allow.
#include "test/execution/support/Builder.h"
#include "test/execution/support/DeviceTest.h"

#include <pthread.h>

namespace samp::test {
namespace {

/// Exact ops, which never cancel.
Value chain(Builder &b, Value x, int ops) {
  const Value step = b.splat(0.125, x);
  const Value factor = b.splat(-1, x);
  for (int i = 0; i < ops; ++i)
    x = i % 3 == 2 ? b.apply("arith.mulf", x, factor) : b.apply("arith.addf", x, step);
  return x;
}

SAMP_DEVICE_SUITE(LongBodies, 3);

TEST_P(LongBodies, GiveWhatShortOnesWould) {
  Builder b;
  const Value x =
      b.input(mixedLogits(random, floatType(), 3, std::array{9001, 300, 7}.at(number())));
  const Value y = chain(b, x, 200);
  const Value masked = b.select(b.compare("olt", y, x), chain(b, y, 20), x);
  const std::vector<Value> results{b.topk(masked, 5).second, b.countGe(y, b.max(x)), masked};
  b.check(on.shuffled(random), results);
  EXPECT_EQ(launchesOf(b.compile(results), on.device), 1);
}

SAMP_DEVICE_SUITE(Limits, 1);

TEST_P(Limits, AThousandOpsBeforeAFilteredSample) {
  std::string text = R"(!x = tensor<?x5000xf32>
    !i = tensor<?xi32>
    func.func @long(%v0: !x, %seed: !i, %k: !i, %p: tensor<?xf32>) -> !i {
    )";
  for (int i = 0; i < 1001; ++i)
    text += "%v" + std::to_string(i + 1) + " = arith.negf %v" + std::to_string(i) + " : !x\n";
  text += R"(%tokens, %valid = samp.sample %v1001, %seed, %seed top_k = %k top_p = %p
        : (!x, !i, !i, !i, tensor<?xf32>) -> (!i, tensor<?xi1>)
    return %tokens : !i })";
  const Array x = logits(random, F32, 3, 5000);
  const Array negated =
      reference::tabulate(x, [&](int64_t row, int64_t col) { return -x.real(row, col); });
  const Array seed = Array::ids(I32, {1, 2, 3}), k = Array::ids(I32, {0, 20, 900});
  const Array p = Array::reals(F32, {0.99, 0.9, 0.99});
  const Array expected =
      on.runOp("sample", {{"", negated}, {",", seed}, {",", seed}, {"top_k =", k}, {"top_p =", p}},
               "", {seed.like(I32), seed.like(Bool)})[0];
  const Program program = unwrap(Program::compile(text));
  EXPECT_EQ(launchesOf(program, on.device), 1);
  EXPECT_TRUE(sameBits(on.run(program, {x, seed, k, p}, {seed.like(I32)})[0], expected));
}

TEST_P(Limits, NestedGathersGoThroughMemory) {
  Builder b;
  Value x = b.input(logits(random, F32, 2, 8));
  const Value ids = b.input(Array::table(I32, {2, {1, 2, 3, 4, 5, 6, 7, 0}}));
  for (int i = 0; i < 14; ++i)
    x = b.apply("arith.addf", x, b.gather(x, ids));
  b.check(on, {x});
  EXPECT_GT(launchesOf(b.compile({x}), on.device), 1);
}

TEST_P(Limits, ManyShortSelectionsAreOneLaunch) {
  Builder b;
  const Value x = b.input(mixedLogits(random, F32, 5, 256));
  std::vector<Value> results;
  results.reserve(8);
  for (int i = 0; i < 8; ++i)
    results.push_back(b.topk(b.apply("arith.mulf", x, 3.5 - i), 2).second);
  EXPECT_EQ(launchesOf(b.compile(results), on.device), 1);
  for (const char *schedule : {"", "team=1", "team=1024"})
    b.check(on.scheduled(schedule), results);
}

TEST_P(Limits, ALongChainCompilesOnASmallStack) {
  Builder b;
  const Value y = chain(b, b.input(logits(random, F32, 2, 40)), 1000);
  std::function<void()> work = [&] { b.check(on, {y}); };
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, size_t{256} << 10);
  pthread_t thread{};
  const auto run = [](void *function) -> void * {
    EXPECT_NO_THROW((*static_cast<std::function<void()> *>(function))());
    return nullptr;
  };
  ASSERT_EQ(pthread_create(&thread, &attributes, run, &work), 0);
  pthread_join(thread, nullptr);
  pthread_attr_destroy(&attributes);
}

} // namespace
} // namespace samp::test
