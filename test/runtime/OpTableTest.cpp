#include "runtime/ops/OpTable.h"
#include "compiler/Compiler.h"
#include "test/runtime/Support.h"

#include <cmath>

namespace samp::test {
namespace {

using testing::AllOf;
using testing::Contains;
using testing::HasSubstr;
using testing::Not;

ops::Request assumed(std::string_view name, std::optional<int64_t> cols, DType dtype = DType::F32) {
  ops::Request request(*ops::findOp(name));
  for (size_t i = 0; i < request.op->attributes.size(); ++i)
    if (request.op->attributes[i].required)
      request.attributes[i] = int64_t{3};
  EXPECT_OK(request.assumeInputs(dtype, cols));
  return request;
}

void expectSameOperands(const std::vector<Operand> &table, const std::vector<Operand> &program) {
  ASSERT_EQ(table.size(), program.size());
  for (size_t i = 0; i < table.size(); ++i)
    EXPECT_EQ(std::tie(table[i].name, table[i].dtype, table[i].rank, table[i].cols),
              std::tie(program[i].name, program[i].dtype, program[i].rank, program[i].cols));
}

TEST(OpTableTest, TheCompilerAgreesWithEverySignature) {
  for (const ops::Op &op : ops::allOps()) {
    SCOPED_TRACE(op.name);
    ops::Request request = assumed(op.name, 50, DType::BF16);
    request.rows = {6, 2};
    ops::Signature signature = valueOf(ops::signatureOf(request));
    for (Operand &input : signature.inputs)
      if (op.inputs[ops::indexOf(op.inputs, input.name)].shape.columns.isRunTime)
        input.cols = kDynamicCols;
    for (const ops::Rows rows : {ops::Rows::Dynamic, ops::Rows::StaticWhereKnown}) {
      const auto program = Program::compile(valueOf(ops::programText(request, rows)));
      EXPECT_OK(program);
      if (!program.ok())
        continue;
      expectSameOperands(signature.inputs, program->inputs());
      expectSameOperands(signature.outputs, program->outputs());
    }
  }
}

// The functions of samp/ops.h have no way to pass scratch.
TEST(OpTableTest, NoOpNeedsScratchOrMoreThanFiveSchedulesALaunch) {
  for (const ops::Op &op : ops::allOps()) {
    for (const int64_t cols : {50, 151936}) {
      SCOPED_TRACE(std::string(op.name) + " " + std::to_string(cols));
      const std::string text = valueOf(ops::programText(assumed(op.name, cols)));
      const auto module = valueOf(compiler::Module::parse(text, {}));
      for (const compiler::Buffer &buffer : module->plan().buffers)
        EXPECT_NE(buffer.role, compiler::Role::Scratch) << buffer.name;
      for (int i = 0; i < std::ssize(module->plan().kernels); ++i)
        EXPECT_LE(valueOf(module->variants(i, {})).size(), 5U);
    }
  }
}

TEST(OpTableTest, ADescriptionNamesOnlyWhatItHas) {
  for (const ops::Op &op : ops::dialectOps()) {
    SCOPED_TRACE(op.name);
    std::vector<std::string_view> inputs{""}, sizes{""};
    for (const ops::InputSpec &input : op.inputs) {
      EXPECT_THAT(inputs, Contains(input.elements.like));
      inputs.push_back(input.name);
      sizes.push_back(input.shape.columns.size);
    }
    for (const ops::AttributeSpec &attribute : op.attributes) {
      EXPECT_THAT(inputs, AllOf(Contains(attribute.like), Contains(attribute.unless)));
      EXPECT_THAT(sizes, Contains(attribute.atMost));
      sizes.push_back(attribute.name);
    }
    for (const ops::InputSpec &input : op.inputs) {
      EXPECT_THAT(inputs, Contains(input.excludes));
      EXPECT_THAT(sizes, Contains(input.shape.noWiderThan));
    }
    for (const ops::OutputSpec &output : op.outputs) {
      EXPECT_THAT(inputs, Contains(output.elements.like));
      EXPECT_THAT(sizes, Contains(output.onlyWith));
    }
  }
}

// Either the rules refuse a request, in their own words, or the compiler takes it.
TEST(OpTableTest, NoMessagePointsIntoTheProgram) {
  for (const ops::Op &op : ops::allOps()) {
    for (const int64_t cols : {0, 1, 3}) {
      SCOPED_TRACE(std::string(op.name) + " " + std::to_string(cols));
      ops::Request request = assumed(op.name, cols);
      for (std::optional<Scalar> &value : request.attributes)
        if (value)
          value = cols;
      const Result<Program> program = ops::programFor(request);
      if (program.ok())
        EXPECT_THAT(valueOf(program->explain(Device::emulator())), Not(HasSubstr("(line")));
      else
        EXPECT_INVALID(program, std::string(op.name) + ": ");
      if (!program.ok())
        EXPECT_THAT(program.status().message(), Not(HasSubstr("error:")));
    }
  }
  EXPECT_INVALID(ops::programFor(assumed("argmax", 0)),
                 "argmax: x: expected at least 1 column, got 0");
  ops::Request expand = assumed("expand", {});
  ASSERT_OK(expand.setAttribute("num_tokens", int64_t{1} << 31));
  EXPECT_INVALID(ops::programText(expand, ops::Rows::StaticWhereKnown),
                 "expand: num_tokens: expected at most 2147483647");
}

TEST(OpTableTest, AColumnCountChoosesLogitsOverTarget) {
  EXPECT_EQ(valueOf(ops::signatureOf(assumed("reject_greedy", 50))).inputs[1].name, "logits");
  EXPECT_EQ(valueOf(ops::signatureOf(assumed("reject_greedy", {}))).inputs[1].name, "target");
}

TEST(OpTableTest, ListsWhatAnOpTakes) {
  ops::Request request = assumed("topk", 50);
  EXPECT_INVALID(request.setAttribute("n", int64_t{1}),
                 "topk has no attribute 'n'; it takes k, largest, sorted");
  EXPECT_INVALID(request.setInput("y", ops::RowType{}),
                 "topk has no operand 'y'; it takes x, lengths");
  EXPECT_EQ(ops::findOp("sort"), nullptr);
}

TEST(OpTableTest, NamesTheLimitThatWasPassed) {
  const auto with = [](ops::Request request, std::string_view name, Scalar value) {
    EXPECT_OK(request.setAttribute(name, value));
    return ops::signatureOf(request);
  };
  EXPECT_INVALID(with(assumed("topk", 50), "k", int64_t{51}),
                 "topk: k: expected 0 to the number of columns, 50, got 51");
  EXPECT_INVALID(with(assumed("topk", 5000), "k", int64_t{4097}), "at most 4096, got 4097");
  EXPECT_INVALID(with(assumed("topk", 50), "k", 2.5), "k: expected an integer");
  EXPECT_INVALID(with(assumed("topk", 50), "sorted", int64_t{2}), "expected true or false, got 2");
  EXPECT_INVALID(with(assumed("reject_greedy", {}), "max_draft", int64_t{129}),
                 "0 to 128, got 129");
  EXPECT_INVALID(with(assumed("expand", {}), "replace_to", 1.0), "got only replace_to");
  EXPECT_INVALID(ops::signatureOf(assumed("argmax", (1 << 24) + 1)),
                 "(2^24) columns, got 16777217");
}

TEST(OpTableTest, ChecksColumnsThatMustAgree) {
  const auto with = [](ops::Request request, std::string_view name, DType dtype, int64_t cols) {
    EXPECT_OK(request.setInput(name, {dtype, 2, cols}));
    return ops::signatureOf(request);
  };
  EXPECT_OK(with(assumed("sample", 65), "bitmask", DType::I32, 3));
  EXPECT_INVALID(with(assumed("sample", 65), "bitmask", DType::I32, 2),
                 "sample: bitmask: expected 3 columns");
  EXPECT_INVALID(with(assumed("sample", 65), "bitmask", DType::I64, 3),
                 "bitmask: expected i32, got i64");
  EXPECT_INVALID(with(assumed("reject_random", 65), "draft_probs", DType::F32, 66),
                 "draft_probs: expected at most 65 columns, as logits has, got 66");
  EXPECT_INVALID(with(assumed("reject_tree_greedy", 8), "next_sibling", DType::I32, 7),
                 "next_sibling: expected 8 columns, as draft has, got 7");
}

TEST(OpTableTest, TheCompilerTakesEveryOptionalOperandAndAttribute) {
  for (const ops::Op &op : ops::allOps()) {
    SCOPED_TRACE(op.name);
    ops::Request request(op);
    for (size_t i = 0; i < op.inputs.size(); ++i)
      if (op.inputs[i].optional && op.inputs[i].excludes.empty())
        request.inputs[i] = {op.inputs[i].elements.first()};
    for (size_t i = 0; i < op.attributes.size(); ++i)
      request.attributes[i] = int64_t{op.attributes[i].fallback != 1};
    ASSERT_OK(request.assumeInputs(DType::BF16, 5000));
    const std::string text = valueOf(ops::programText(request));
    const auto module = valueOf(compiler::Module::parse(text, {}));
    EXPECT_NE(module->plan().buffers.back().role, compiler::Role::Scratch);
    expectSameOperands(valueOf(ops::signatureOf(request)).outputs,
                       valueOf(Program::compile(text)).outputs());
  }
}

TEST(OpTableTest, AStatedRowCountMustMatchTheOutput) {
  const auto empty = TensorView::vector(nullptr, DType::I32, {}, 0);
  const std::array inputs{&empty, &empty};
  EXPECT_INVALID(ops::run(*ops::findOp("expand"), inputs, {&empty, 1}, {int64_t{9}}, {}),
                 "expand: num_tokens: expected 0, the rows of y, got 9");
}

TEST(OpTableTest, WritesReplacementsExactly) {
  const auto text = [](DType dtype, Scalar from, Scalar to) {
    ops::Request request = assumed("expand", {}, dtype);
    request.attributes = {std::nullopt, from, to};
    return ops::programText(request);
  };
  const std::string wide = valueOf(text(DType::I64, INT64_MIN, INT64_MAX));
  EXPECT_THAT(wide, HasSubstr("-9223372036854775808 : i64, replace_to = 9223372036854775807"));
  EXPECT_OK(Program::compile(wide));
  const std::string real = valueOf(text(DType::F32, -HUGE_VAL, 1e-30));
  EXPECT_THAT(real, HasSubstr("0xFF800000 : f32, replace_to = 1.000000e-30 : f32"));
  EXPECT_OK(Program::compile(real));
  EXPECT_INVALID(text(DType::I32, 0.5, 1.0), "replace_from: expected an i32 value");
  EXPECT_INVALID(text(DType::I32, 0.0, int64_t{1} << 31), "replace_to: expected an i32 value");
}

} // namespace
} // namespace samp::test
