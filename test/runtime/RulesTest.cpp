// The rules of Request.cpp that no real op uses, on the ops of TestOps.td.
#include "dialect/Samp/Request.h"
#include "test/runtime/Support.h"

namespace samp::ops {
namespace {

#include "test/runtime/TestOps.cpp.inc"

using enum DType;
using testing::ElementsAre;

Result<std::vector<RowType>>
outputsOf(std::string_view name, std::initializer_list<std::pair<const char *, RowType>> inputs,
          std::initializer_list<std::pair<const char *, int64_t>> attributes = {}) {
  Request request(kOps.at(indexOf<Op>(kOps, name)));
  for (const auto &[input, type] : inputs)
    EXPECT_OK(request.setInput(input, type));
  for (const auto &[attribute, value] : attributes)
    EXPECT_OK(request.setAttribute(attribute, value));
  const Result<Checked> checked = check(request);
  if (!checked.ok())
    return checked.status();
  return checked->outputs;
}

TEST(RulesTest, AResultFollowsATableOfAnyTypeAndRank) {
  for (const RowType table : {RowType{Bool}, RowType{I64, 2, 1}, RowType{BF16, 2, 7}})
    EXPECT_THAT(test::valueOf(outputsOf("take", {{"table", table}, {"slot", {I32}}})),
                ElementsAre(table));
}

TEST(RulesTest, SlotsAreAnAxisOfTheirOwn) {
  Request request(kOps.front());
  ASSERT_OK(request.setInput("table", {F32}, 9));
  ASSERT_OK(request.setInput("slot", {I32}, 4));
  EXPECT_THAT(request.rows, ElementsAre(4, std::nullopt, 9));
  EXPECT_EQ(describe(kOps.front().inputs.front().shape), "[R] or [R,n]");
}

TEST(RulesTest, AListHasItsOwnSizeAndLimit) {
  const auto with = [](int64_t ids, int64_t values) {
    return outputsOf("add_at",
                     {{"x", {F16, 2, 9}}, {"ids", {I32, 2, ids}}, {"values", {F32, 2, values}}});
  };
  EXPECT_THAT(test::valueOf(with(4096, 4096)), ElementsAre(RowType{F16, 2, 9}));
  EXPECT_INVALID(with(4097, 4097), "ids: expected 0 to 4096 (2^12) columns, got 4097");
  EXPECT_INVALID(with(3, 2), "values: expected 3 columns, as ids has, got 2");
}

TEST(RulesTest, AnAttributeGivesColumns) {
  const auto with = [](int64_t cols) {
    return outputsOf("unpack", {{"words", {I32, 2, 2}}}, {{"cols", cols}});
  };
  EXPECT_THAT(test::valueOf(with(33)), ElementsAre(RowType{Bool, 2, 33}));
  EXPECT_INVALID(with(32), "words: expected 1 column, which is ceil(cols/32), got 2");
  EXPECT_INVALID(with(INT64_MAX), "cols: expected 0 to 16777216");

  Request request(kOps.at(indexOf<Op>(kOps, "unpack")));
  ASSERT_OK(request.setAttribute("cols", 65));
  ASSERT_OK(request.assumeInputs(F32, {}));
  EXPECT_EQ(request.inputs.front(), (RowType{I32, 2, 3}));
}

TEST(RulesTest, AnOperandLiftsALimit) {
  EXPECT_INVALID(outputsOf("ranged", {{"x", {F32, 2, 5}}}, {{"k", 8}}),
                 "k: expected 0 to the number of columns, 5, got 8");
  EXPECT_OK(outputsOf("ranged", {{"x", {F32, 2, 5}}, {"lengths", {I32}}}, {{"k", 8}}));
}

TEST(RulesTest, OneOfTwoOperandsMayBeNarrower) {
  constexpr RowType kNarrow{F32, 2, 10}, kWide{F32, 2, 12};
  EXPECT_OK(outputsOf("drafted", {{"logits", kWide}, {"scores", kNarrow}}));
  EXPECT_INVALID(outputsOf("drafted", {{"logits", kNarrow}, {"probs", kWide}}),
                 "probs: expected at most 10 columns, as logits has, got 12");
  EXPECT_INVALID(outputsOf("drafted", {{"logits", kWide}, {"probs", kWide}, {"scores", kWide}}),
                 "expected either probs or scores, got both");
}

} // namespace
} // namespace samp::ops
