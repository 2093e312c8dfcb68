// Runs the stages of all shards in turn on one device, and holds them to the whole program.
#include "test/execution/support/DeviceTest.h"

#include <regex>

namespace samp::test {
namespace {

using Arrays = std::vector<Array>;

/// Columns past the matrix get a value that would win every selection.
Array columnsOf(const Array &x, int64_t first, int64_t width) {
  Array part = Array::matrix(x.dtype(), x.rows(), width);
  for (int64_t row = 0; row < x.rows(); ++row)
    for (int64_t col = 0; col < width; ++col)
      if (first + col < x.cols())
        part.setBits(row, col, x.bits(row, first + col));
      else
        part.setReal(row, col, kNaN);
  return part;
}

class Shards : public DeviceTest {
protected:
  /// In `function`, !x is the type of the first input, and !wide that in f32.
  void define(const std::string &function, Arrays given) {
    inputs = std::move(given);
    text = "!x = " + inputs[0].tensorType() + "\n!wide = " + inputs[0].like(F32).tensorType() +
           "\n!f = tensor<?xf32>\n!i = tensor<?xi64>\n!b = tensor<?xi1>\n" +
           std::regex_replace(function, std::regex("xT>"),
                              "x" + std::string(nameOf(inputs[0].dtype())) + ">");
  }

  [[nodiscard]] Arrays run(const Program &program, const Arrays &given, bool isLast) const {
    Arrays outputs;
    for (const Operand &each : program.outputs()) {
      const int64_t rows = isLast ? resultRows.value_or(inputs[0].rows()) : inputs[0].rows();
      outputs.push_back(each.rank == 1 ? Array::vector(each.dtype, rows)
                                       : Array::matrix(each.dtype, rows, each.cols));
    }
    return on.run(program, given, outputs);
  }

  /// The results of each shard.
  [[nodiscard]] std::vector<Arrays> runStages(Sharding sharding, size_t exchanges) const {
    std::vector<std::vector<Program>> stages;
    for (sharding.index = 0; sharding.index < std::ssize(sharding.widths); ++sharding.index)
      stages.push_back(unwrap(Program::compileStages(text, sharding)));
    EXPECT_EQ(stages[0].size(), exchanges + 1);
    std::vector<Arrays> results;
    for (size_t stage = 0; stage < stages[0].size(); ++stage) {
      const std::vector<Arrays> states = std::exchange(results, {});
      int64_t first = 0;
      for (size_t shard = 0; shard < stages.size(); first += sharding.widths[shard++]) {
        Arrays given = inputs;
        for (const int index : sharding.arguments)
          given[index] = columnsOf(inputs[index], first, sharding.widths[shard]);
        for (const Arrays &state : states)
          given.push_back(state[0]);
        results.push_back(run(stages[shard][stage], given, stage + 1 == stages[0].size()));
      }
    }
    return results;
  }

  void expectAsWhole(const Sharding &sharding, size_t exchanges, Tolerance tolerance = {}) const {
    const Arrays whole = run(unwrap(Program::compile(text)), inputs, true);
    const std::vector<Arrays> results = runStages(sharding, exchanges);
    for (size_t i = 0; i < whole.size(); ++i) {
      EXPECT_TRUE(near(results[0][i], whole[i], tolerance)) << "result " << i;
      for (const Arrays &other : results)
        EXPECT_TRUE(sameBits(other[i], results[0][i])) << "result " << i;
    }
  }

  Array each(DType type, int64_t rows, std::initializer_list<double> values) {
    return reference::tabulate(Array::vector(type, rows),
                               [&](int64_t, int64_t) { return random.pick(values); });
  }

  Array counters(int64_t rows) { return idsInto(random, 1 << 30, Array::vector(I64, rows)); }

  /// Rows with many likely tokens, and the odd ones.
  Array samplerLogits(int64_t rows, int64_t cols) {
    const Array odd = everyPattern(random, floatType(), cols);
    const Array plain = logits(random, floatType(), rows, cols);
    return reference::tabulate(plain, [&](int64_t row, int64_t col) {
      return row < kPatterns ? odd.real(row, col) : plain.real(row, col);
    });
  }

  /// Uneven, empty, narrower than k, and padded.
  const Sharding awkward{.widths = {4500, 0, 3, 600}};
  static constexpr int64_t kCols = 5000;

  std::string text;
  Arrays inputs;
  std::optional<int64_t> resultRows;
};
INSTANTIATE_TEST_SUITE_P(, Shards, testing::ValuesIn(instances(1)),
                         testing::PrintToStringParamName());

TEST_P(Shards, LogprobsAndRanksTakeTwoExchanges) {
  for (const DType type : {F32, BF16}) {
    define(
        R"(func.func @f(%x: !x, %tokens: !i) -> (tensor<?x21xi64>, tensor<?x21xf32>, !i, !f, !f) {
      %r:3 = samp.gather_logprobs %x, %tokens k = 20
          : (!x, !i) -> (tensor<?x21xi64>, tensor<?x21xf32>, !i)
      %l = samp.logsumexp %x : (!x) -> !f
      %h = samp.entropy %x : (!x) -> !f
      return %r#0, %r#1, %r#2, %l, %h : tensor<?x21xi64>, tensor<?x21xf32>, !i, !f, !f })",
        {everyPattern(random, type, kCols), idsInto(random, kCols, Array::vector(I64, kPatterns))});
    expectAsWhole(awkward, 2, {2e-5, 2e-5});
  }
}

TEST_P(Shards, SelectionsAreExact) {
  const Array x = everyPattern(random, F16, 300);
  define(R"(!v = tensor<?x70xT>
    !n = tensor<?x70xi64>
    func.func @f(%x: !x, %starts: !i, %lengths: !i, %ids: !n)
        -> (!v, !n, !v, !n, !i, tensor<?xT>, !v, tensor<?x0xi64>) {
      %a:2 = samp.topk %x lengths = %lengths starts = %starts k = 70 : (!x, !i, !i) -> (!v, !n)
      %b:2 = samp.topk %x lengths = %lengths k = 70 largest = false : (!x, !i) -> (!v, !n)
      %c = samp.argmax %x : (!x) -> !i
      %d = samp.max %x : (!x) -> tensor<?xT>
      %e = samp.gather %x, %ids : (!x, !n) -> !v
      %g:2 = samp.topk %x k = 0 : (!x) -> (tensor<?x0xT>, tensor<?x0xi64>)
      return %a#0, %a#1, %b#0, %b#1, %c, %d, %e, %g#1
          : !v, !n, !v, !n, !i, tensor<?xT>, !v, tensor<?x0xi64> })",
         {x, each(I64, kPatterns, {-9e18, -20, 0, 95, 101, 290}),
          each(I64, kPatterns, {-1, 0, 8, 69, 150, 9e18}),
          idsInto(random, 300, Array::matrix(I64, kPatterns, 70))});
  expectAsWhole({.widths = {0, 100, 2, 200, 8}}, 1);
}

TEST_P(Shards, EditsMoveWithTheColumns) {
  define(R"(!ids = tensor<?x40xi32>
    !counts = tensor<?x5000xi32>
    !long = tensor<?x5000xi64>
    func.func @f(%x: !x, %y: !x, %ids: !ids, %values: tensor<?x40xf32>, %bias: tensor<5000xf32>)
        -> (!i, !f, !i, tensor<?xi32>) {
      %added = samp.add_at %x, %ids, %values : (!x, !ids, tensor<?x40xf32>) -> !x
      %biases = samp.per_column %bias : (tensor<5000xf32>) -> !x
      %counts = samp.occurrences %ids cols = 5000 : (!ids) -> !counts
      %penalty = arith.sitofp %counts : !counts to !x
      %biased = arith.addf %added, %biases : !x
      %edited = arith.subf %biased, %penalty : !x
      %best = samp.argmax %edited : (!x) -> !i
      %mean = samp.softmax_mean %edited, %y : (!x, !x) -> !f
      %column = samp.column_index : !long
      %large = arith.fptosi %y : !x to !long
      %square = arith.muli %column, %column : !long
      %cube = arith.muli %square, %column : !long
      %product = arith.muli %cube, %large : !long
      %sum = samp.sum %product : (!long) -> !i
      %count = samp.count_ge %y, %mean : (!x, !f) -> tensor<?xi32>
      return %best, %mean, %sum, %count : !i, !f, !i, tensor<?xi32> })",
         {logits(random, F32, 6, kCols), logits(random, F32, 6, kCols),
          idsInto(random, kCols, Array::matrix(I32, 6, 40)), logits(random, F32, 6, 40),
          each(F32, kCols, {0, 1, -2})});
  expectAsWhole({.widths = {1001, 4000}, .arguments = {0, 1}}, 2, {1e-5, 1e-5});
}

TEST_P(Shards, WideResultsAreEachShardsOwnColumns) {
  define(R"(func.func @f(%x: !x) -> (!wide, !x) {
      %l = samp.log_softmax %x : (!x) -> !wide
      %n = arith.negf %x : !x
      return %l, %n : !wide, !x })",
         {everyPattern(random, BF16, kCols)});
  const Arrays whole = run(unwrap(Program::compile(text)), inputs, true);
  const Sharding sharding{.widths = {4500, 0, 600, 2}};
  int64_t first = 0;
  for (const Arrays &results : runStages(sharding, 1)) {
    for (const auto &[index, padding] : {std::pair{0, -kInf}, {1, 0.0}}) {
      const Array expected = reference::tabulate(results[index], [&](int64_t row, int64_t col) {
        return first + col < kCols ? whole[index].real(row, first + col) : padding;
      });
      EXPECT_TRUE(near(results[index], expected, kLogTolerance));
    }
    first += results[0].cols();
  }
  EXPECT_EQ(first, 5102);
}

constexpr const char *kSample = R"(!mask = tensor<?x157xi32>
    func.func @f(%x: !x, %seed: !i, %t: !f, %k: !i, %p: !f, %m: !f, %mask: !mask) -> (!i, !b) {
      %r:2 = samp.sample %x, %seed, %seed temperature = %t top_k = %k top_p = %p min_p = %m
          bitmask = %mask joint = JOINT : (!x, !i, !i, !f, !i, !f, !f, !mask) -> (!i, !b)
      return %r#0, %r#1 : !i, !b })";

TEST_P(Shards, CandidatesDrawTheSameTokens) {
  constexpr int64_t kRows = 60;
  for (const char *joint : {"false", "true"}) {
    const Array mask =
        reference::tabulate(Array::matrix(I32, kRows, 157), [&](int64_t row, int64_t) {
          return row % 3 == 0 ? static_cast<double>(random.between(INT32_MIN, INT32_MAX)) : -1;
        });
    define(std::regex_replace(kSample, std::regex("JOINT"), joint),
           {samplerLogits(kRows, kCols), counters(kRows), each(F32, kRows, {0, 0.7, 1, 3, kNaN}),
            each(I64, kRows, {1, 5, 50, 63, 64}), each(F32, kRows, {0.101, 0.503, 0.907, 1}),
            each(F32, kRows, {0, 0, 0.01}), mask});
    expectAsWhole({.widths = {4500, 3, 600}, .maxTopK = 64}, 1);
  }
}

TEST_P(Shards, ARowPastTheBoundIsInvalid) {
  const Array ones = Array::reals(F32, {1, 1, 1, 1});
  define(std::regex_replace(kSample, std::regex("JOINT"), "false"),
         {logits(random, F32, 4, kCols), counters(4), Array::reals(F32, {1, 1, 1, 0}),
          Array::ids(I64, {8, 9, 0, 0}), ones, ones,
          reference::tabulate(Array::matrix(I32, 4, 157), [](int64_t, int64_t) { return -1; })});
  const Arrays results = runStages({.widths = {kCols}, .maxTopK = 8}, 1)[0];
  const Array best = on.argmax(inputs[0]);
  EXPECT_TRUE(sameBits(results[0], Array::ids(I64, {best.integer(0), 0, 0, best.integer(3)})));
  EXPECT_TRUE(sameBits(results[1], Array::ids(Bool, {1, 0, 0, 1})));
}

TEST_P(Shards, DraftsAreVerifiedAlike) {
  constexpr int64_t kRequests = 24;
  const Array offsets = offsetsFor(random, I64, kRequests, 3);
  const Array x = logits(random, F32, tokenCount(offsets), kCols);
  const Array drafter = reference::tabulate(
      x, [&](int64_t row, int64_t col) { return x.real(row, col) + random.normal(); });
  const Array logprobs = on.logSoftmax(drafter);
  const Array probs = reference::tabulate(
      x, [&](int64_t row, int64_t col) { return std::exp(logprobs.real(row, col)); });
  resultRows = kRequests;
  for (const auto &[operands, q] :
       {std::pair{"draft_probs = %q temperature = %t top_k = %k", probs},
        {"temperature = %t top_k = %k draft_logits = %q", drafter}}) {
    const std::string types = operands[0] == 'd' ? "!x, !f, !i" : "!f, !i, !x";
    define(R"(!out = tensor<?x4xi32>
      func.func @f(%x: !x, %q: !x, %draft: !i, %offsets: !i, %seed: !i, %t: !f, %k: !i)
          -> (!out, !b, !out) {
        %r:2 = samp.reject_random %draft, %x, %k, %offsets, %seed, %seed )" +
               std::string(operands) + " max_draft = 3 : (!i, !x, !i, !i, !i, !i, " + types +
               R"() -> (!out, !b)
        %g = samp.reject_greedy %draft, %x, %k, %offsets max_draft = 3 : (!i, !x, !i, !i) -> !out
        return %r#0, %r#1, %g : !out, !b, !out })",
           {x, q, on.argmax(drafter), offsets, counters(kRequests),
            each(F32, kRequests, {0, 0.8, 1.5}), each(I64, kRequests, {1, 3, 20})});
    expectAsWhole({.widths = {2000, 3000}, .arguments = {0, 1}, .maxTopK = 20}, 2);
  }
}

TEST_P(Shards, RefusalsNameTheirCause) {
  define(std::regex_replace(kSample, std::regex("JOINT"), "false"),
         {logits(random, F32, 1, kCols)});
  for (const auto &[sharding, cause] : std::vector<std::pair<Sharding, std::string>>{
           {{.widths = {kCols}}, "sample needs whole rows"},
           {{.widths = {kCols}, .maxTopK = 65}, "sample needs whole rows"},
           {{.widths = {1, 2}}, "the shards have 3 columns, but the logits 5000"},
           {{.widths = {-1, kCols + 1}}, "but got -1"},
           {{}, "expected 1 to 32 shards"},
           {{.widths = {kCols}, .index = 1}, "the index of one of 1 shards"},
           {{.widths = {kCols}, .arguments = {9}}, "no argument 9"},
           {{.widths = {kCols}, .arguments = {0, 6}}, "argument 6 is"}})
    EXPECT_NE(Program::compileStages(text, sharding).status().message().find(cause),
              std::string::npos)
        << cause;
}

} // namespace
} // namespace samp::test
