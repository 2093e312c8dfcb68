#include "compiler/ProgramBuilder.h"
#include "compiler/Compiler.h"
#include "test/runtime/Support.h"

namespace samp::test {
namespace {

using compiler::ProgramBuilder;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;
using Type = ProgramBuilder::Type;
using Value = ProgramBuilder::Value;
using enum DType;

class ProgramBuilderTest : public RuntimeTest {
protected:
  Value one(const ProgramBuilder::Use &use) { return valueOf(b.apply(use)).front(); }

  ProgramBuilder b{"program"};
  const Value x = valueOf(b.argument("x", {F32, 2, {}, 4}));
};

TEST_F(ProgramBuilderTest, ItsProgramRuns) {
  const Value bias = valueOf(b.argument("bias", {I32, 1, 4}));
  const Value two = one({"splat", {{"value", valueOf(b.constant(2.0, {F32, 0}))}}, {}, {}, x.type});
  const Value biases = one({"per_column", {{"values", bias}}});
  const Value added = valueOf(b.elementwise(
      {"arith.addf", {x, valueOf(b.elementwise({"arith.sitofp", {biases}, "", F32}))}}));
  const Value isLarge = valueOf(b.elementwise({"arith.cmpf", {added, two}, "ogt"}));
  const Value capped = valueOf(b.elementwise({"arith.select", {isLarge, two, added}}));
  const Value both = one({"concat", {{"parts", capped}, {"parts", x}}});
  const auto top = valueOf(b.apply({"topk", {{"x", both}}, {{"k", 3}}, {{"indices", I32}}}));
  EXPECT_EQ(isLarge.type, (Type{Bool, 2, {}, 4}));
  EXPECT_EQ(both.type, (Type{F32, 2, {}, 8}));
  ASSERT_OK(b.addResult("at", top[1]));

  const std::array<float, 4> logits{0, 1, -3, 1.5};
  const std::array<int32_t, 4> offsets{-1, 9, 9, -9};
  std::array<int32_t, 3> at{};
  const std::array inputs{TensorView::matrix(logits.data(), F32, Device::emulator(), 1, 4),
                          TensorView::vector(offsets.data(), I32, Device::emulator(), 4)};
  const std::array outputs{TensorView::matrix(at.data(), I32, Device::emulator(), 1, 3)};
  ASSERT_OK(valueOf(Program::compile(b.text())).run(inputs, outputs));
  EXPECT_THAT(at, ElementsAre(1, 2, 7));
}

TEST_F(ProgramBuilderTest, InfersResultsOnEachAxis) {
  const Value tokens = valueOf(b.argument("tokens", {I32, 1, 6}));
  const Value requests = valueOf(b.argument("requests", {I64, 1, 2}));
  EXPECT_EQ(one({"reject_greedy",
                 {{"offsets", requests}, {"bonus", requests}, {"logits", x}, {"draft", tokens}},
                 {{"max_draft", 3}}})
                .type,
            (Type{I32, 2, 2, 4}));
  EXPECT_EQ(one({"expand", {{"x", requests}, {"offsets", requests}}, {{"num_tokens", 5}}}).type,
            (Type{I64, 1, 5}));
  EXPECT_EQ(one({"sum", {{"x", one({"column_index", {}, {}, {{"y", I32}}, x.type})}}}).type,
            Type{I32});
  EXPECT_EQ(one({"per_row", {{"values", tokens}}, {}, {}, x.type}).type, (Type{I32, 2, 6, 4}));
  EXPECT_EQ(valueOf(b.constant(1, {Bool, 2, 3, 4})).type, (Type{Bool, 2, 3, 4}));
}

TEST_F(ProgramBuilderTest, ReportsPointAtTheUsersLines) {
  b.setLocation("my \"model\".py", 71);
  ASSERT_OK(b.addResult("y", one({"logsumexp", {{"x", x}}})));
  EXPECT_THAT(valueOf(valueOf(compiler::Module::parse(b.text(), {}))->explain({}, 1)),
              HasSubstr("log-sum (line 71)"));
  EXPECT_THAT(b.text(ProgramBuilder::Locations::Omit), Not(HasSubstr("model")));

  b.setLocation("my \"model\".py", 72);
  EXPECT_INVALID(b.apply({"topk", {{"x", x}}, {{"k", 5}}}),
                 "my \"model\".py:72: topk: k: expected 0 to the number of columns, 4, got 5");
  const Value rowless = one({"column_index", {}, {}, {}, x.type});
  ASSERT_OK(b.addResult("z", one({"expand",
                                  {{"x", one({"sum", {{"x", rowless}}})},
                                   {"offsets", one({"sum", {{"x", rowless}}})}}})));
  EXPECT_ERROR(Program::compile(b.text()), InvalidProgram,
               "my \"model\".py:72:1: error: no argument");
}

TEST_F(ProgramBuilderTest, ARefusedCallChangesNothing) {
  const Value ids = valueOf(b.argument("ids", {I32, 1, 3}));
  const Value other = valueOf(b.argument("other", {F32, 2, 5, 4}));
  const Value each = valueOf(b.argument("each", {F32}));
  const Value list = valueOf(b.argument("list", {I32, 2, {}, kDynamicCols}));
  const std::string before = b.text();
  EXPECT_INVALID(b.argument("y", {F32, 3}), "y: expected rank 1 or 2, got rank 3");
  EXPECT_INVALID(b.argument("y", {F32, 2, -1, 2}), "y: expected 0 to 2147483647 rows, got -1");
  EXPECT_INVALID(b.argument("", {}), "expected a name");
  EXPECT_INVALID(b.constant(0.5, {I32, 0}), "not a value of i32");
  EXPECT_INVALID(b.constant(0.5, x.type), "expected static rows");
  EXPECT_INVALID(b.apply({"shuffle"}), "there is no op 'shuffle'");
  EXPECT_INVALID(b.apply({"argmax"}), "argmax: missing the operand x");
  EXPECT_INVALID(b.apply({"argmax", {{"y", x}}}), "argmax has no operand 'y'; it takes x");
  EXPECT_INVALID(b.apply({"argmax", {{"x", x}, {"x", x}}}), "the operand x is given twice");
  EXPECT_INVALID(b.apply({"argmax", {{"x", {99}}}}), "a value of another program");
  EXPECT_INVALID(b.apply({"max", {{"x", x}}, {}, {{"y", I32}}}), "y: its type cannot be chosen");
  EXPECT_INVALID(b.apply({"gather", {{"x", other}, {"ids", ids}}}),
                 "ids: expected 5 rows, as x has, got 3");
  EXPECT_INVALID(b.apply({"per_row", {{"values", ids}}}), "missing the number of columns of y");
  EXPECT_INVALID(b.apply({"argmax", {{"x", list}}}), "argmax: x: expected a static number of");
  EXPECT_INVALID(b.elementwise({"arith.addi", {list, list}}), "expected a static number of");
  EXPECT_INVALID(b.addResult("y", list), "y: expected a static number of columns");
  EXPECT_INVALID(b.apply({"concat", {{"parts", x}, {"parts", each}}}), "parts: expected rank 2");
  EXPECT_INVALID(b.elementwise({"math.atan", {x}}), "'math.atan' is not among the elementwise");
  EXPECT_INVALID(b.elementwise({"nonsense", {x}}), "'nonsense' is not among the elementwise");
  EXPECT_INVALID(b.elementwise({"arith.addf", {x}}), "expected 2 operands");
  EXPECT_INVALID(b.elementwise({"arith.addf", {x, other}}), "expected operands of one shape");
  EXPECT_INVALID(b.elementwise({"arith.addi", {x, x}}), "'arith.addi' op operand #0");
  EXPECT_INVALID(b.elementwise({"arith.cmpf", {x, x}, "slt"}), "'slt' is not one of its");
  EXPECT_INVALID(b.elementwise({"arith.truncf", {x}}), "expected a type to cast to");
  EXPECT_INVALID(b.elementwise({"arith.extf", {x}, "", F16}), "cast incompatible");
  EXPECT_INVALID(b.addResult("y", {99}), "a value of another program");
  EXPECT_EQ(b.text(), before);
}

} // namespace
} // namespace samp::test
