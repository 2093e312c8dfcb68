#include "test/execution/support/Runner.h"

#include <algorithm>
#include <regex>

namespace samp::test {
namespace {

/// A copy of an array on a device.
class Placed {
public:
  Placed(const Array &array, Layout layout, Device device, Stream stream)
      : start_(kGuardBytes + (layout.offset * sizeOf(array.dtype()))),
        stride_(array.isRepeated()
                    ? 0
                    : array.cols() + (array.rank() == 2 ? layout.padding : layout.gap)),
        image_(rowStart(array, array.rows()) + array.rowBytes() + kGuardBytes, kGuard),
        memory_(unwrap(Tensor::vector(Bool, device, std::ssize(image_)))), stream_(stream) {
    for (int64_t row = 0; row < (array.isRepeated() ? 1 : array.rows()); ++row)
      std::copy_n(array.rowData(row), array.rowBytes(), &image_[rowStart(array, row)]);
    require(memory_.copyFromHost(image_.data(), stream_));
  }

  [[nodiscard]] TensorView view(const Array &array) const {
    return {static_cast<uint8_t *>(memory_.view().data) + start_,
            array.dtype(),
            memory_.view().device,
            array.rank(),
            array.rows(),
            array.cols(),
            stride_};
  }

  void expectUnchanged(const std::string &name) const { expectImage(download(), name); }

  /// Copies the rows back, and expects all else to be unchanged.
  void readInto(Array &array, const std::string &name) const {
    std::vector<uint8_t> now = download();
    for (int64_t row = 0; row < array.rows(); ++row) {
      const int64_t start = rowStart(array, row);
      std::copy_n(&now[start], array.rowBytes(), array.rowData(row));
      std::copy_n(&image_[start], array.rowBytes(), &now[start]);
    }
    expectImage(now, name);
  }

private:
  static constexpr int64_t kGuardBytes = 256;
  /// Huge or NaN in every float type, so that reading it spoils a result.
  static constexpr uint8_t kGuard = 0x7F;

  [[nodiscard]] int64_t rowStart(const Array &array, int64_t row) const {
    return start_ + (row * stride_ * sizeOf(array.dtype()));
  }

  [[nodiscard]] std::vector<uint8_t> download() const {
    std::vector<uint8_t> now(image_.size());
    require(memory_.copyToHost(now.data(), stream_));
    return now;
  }

  void expectImage(const std::vector<uint8_t> &now, const std::string &name) const {
    if (const auto change = std::ranges::mismatch(now, image_).in1; change != now.end())
      ADD_FAILURE() << "stray write at byte " << change - now.begin() - start_ << " of " << name;
  }

  int64_t start_;
  int64_t stride_;
  std::vector<uint8_t> image_;
  Tensor memory_;
  Stream stream_;
};

Layout randomLayout(Random &random) {
  if (random.chance(0.4))
    return {};
  return {.offset = random.between(0, 7), .padding = random.pick({0, 0, 1, 3, 8, 10})};
}

std::string randomSchedule(Random &random) {
  std::string text;
  const auto maybe = [&](double probability, const char *name, int64_t value) {
    if (random.chance(probability))
      text += (text.empty() ? "" : ",") + std::string(name) + "=" + std::to_string(value);
  };
  maybe(0.7, "team", int64_t{1} << random.between(0, 10));
  maybe(0.6, "cluster", int64_t{1} << random.between(0, 4));
  maybe(0.5, "depth", random.between(1, 4));
  maybe(0.2, "registers", random.between(32, 255));
  maybe(0.15, "radix", 1);
  maybe(0.3, "capacity", int64_t{64} << random.between(0, 4));
  maybe(0.3, "overlap", random.between(0, 1));
  return text;
}

} // namespace

void require(const Status &status) {
  if (status.ok())
    return;
  // Reported here, because the scoped traces are gone by the time the exception is caught.
  ADD_FAILURE() << status.message();
  throw std::runtime_error("a call failed");
}

Runner Runner::scheduled(std::string text) const {
  return {device, std::move(text), inputLayout, outputLayout, stream};
}

Runner Runner::reading(Layout layout) const {
  return {device, schedule, layout, outputLayout, stream};
}

Runner Runner::writing(Layout layout) const {
  return {device, schedule, inputLayout, layout, stream};
}

Runner Runner::shuffled(Random &random) const {
  return {device, randomSchedule(random), randomLayout(random), randomLayout(random), stream};
}

std::string Runner::describe() const {
  std::ostringstream text;
  text << "schedule '" << schedule << "'";
  for (const auto &[name, layout] : {std::pair{"inputs", inputLayout}, {"outputs", outputLayout}})
    text << "; " << name << ": offset " << layout.offset << ", padding " << layout.padding
         << ", gap " << layout.gap;
  return text.str();
}

std::vector<Array> Runner::run(const std::vector<Array> &inputs, std::vector<Array> outputs,
                               const Call &call) const {
  std::vector<Placed> placed;
  const auto place = [&](const std::vector<Array> &arrays, Layout layout) {
    std::vector<TensorView> views;
    for (const Array &array : arrays)
      views.push_back(placed.emplace_back(array, layout, device, stream).view(array));
    return views;
  };
  const std::vector<TensorView> inputViews = place(inputs, inputLayout);
  const std::vector<TensorView> outputViews = place(outputs, outputLayout);

  Launch launch(stream);
  launch.schedule = schedule;
  require(call(inputViews, outputViews, launch));
  require(synchronize(device, stream));

  for (size_t i = 0; i < inputs.size(); ++i)
    placed[i].expectUnchanged("input " + std::to_string(i));
  for (size_t i = 0; i < outputs.size(); ++i)
    placed[inputs.size() + i].readInto(outputs[i], "output " + std::to_string(i));
  return outputs;
}

std::vector<Array> Runner::run(const Program &program, const std::vector<Array> &inputs,
                               std::vector<Array> outputs) const {
  return run(inputs, std::move(outputs), [&](Views in, Views out, const Launch &launch) {
    const size_t bytes = unwrap(program.scratchBytes(in, out));
    Array dirt = Array::matrix(Bool, 1, static_cast<int64_t>(bytes));
    const Placed scratch(dirt, {}, device, stream);
    const Status status = program.run(in, out, launch, {scratch.view(dirt).data, bytes});
    scratch.readInto(dirt, "scratch");
    return status;
  });
}

std::vector<Array> Runner::runOp(const std::string &op, const std::vector<Operand> &operands,
                                 const std::string &clauses, std::vector<Array> outputs) const {
  const auto append = [](std::string &list, const std::string &item) {
    list += (list.empty() ? "" : ", ") + item;
  };
  std::vector<Array> inputs;
  std::string arguments, uses, types, results, resultTypes;
  for (const auto &[syntax, array] : operands) {
    const std::string name = "%in" + std::to_string(inputs.size());
    append(arguments, name + ": " + array.tensorType());
    append(types, array.tensorType());
    uses += syntax + " " + name + " ";
    inputs.push_back(array);
  }
  for (size_t i = 0; i < outputs.size(); ++i) {
    append(results, "%out" + std::to_string(i));
    append(resultTypes, outputs[i].tensorType());
  }
  const std::string text = "func.func @" + op + "(" + arguments + ") -> (" + resultTypes + ") {\n" +
                           results + " = samp." + op + uses + clauses + " : (" + types + ") -> (" +
                           resultTypes + ")\nreturn " + results + " : " + resultTypes + "\n}\n";
  SCOPED_TRACE(text);
  const Program program = unwrap(Program::compile(text));
  // Drafts are judged row by row, and a second launch walks each request.
  EXPECT_LE(launchesOf(program, device), op == "reject_random" ? 2 : 1);
  return run(program, inputs, std::move(outputs));
}

Selection Runner::topk(const Array &x, int64_t k, TopkOptions options, DType indexType) const {
  const Array values = Array::matrix(x.dtype(), x.rows(), k);
  const auto results =
      run({x}, {values, values.like(indexType)}, [&](Views in, Views out, const Launch &launch) {
        return samp::topk(in[0], out[0], out[1], options, launch);
      });
  return {results[0], results[1]};
}

Array Runner::argmax(const Array &x, DType indexType) const {
  return run({x}, {Array::vector(indexType, x.rows())},
             [](Views in, Views out, const Launch &launch) {
               return samp::argmax(in[0], out[0], launch);
             })[0];
}

Array Runner::countGe(const Array &x, const Array &y, DType countType) const {
  return run({x, y}, {Array::vector(countType, x.rows())},
             [](Views in, Views out, const Launch &launch) {
               return count_ge(in[0], in[1], out[0], launch);
             })[0];
}

Array Runner::rejectGreedy(const Drafts &drafts, int64_t maxDraft, DType tokenType) const {
  std::vector<Array> inputs = {drafts.draft, drafts.target, drafts.bonus, drafts.offsets};
  if (drafts.isGreedy)
    inputs.push_back(*drafts.isGreedy);
  return run(inputs, {Array::matrix(tokenType, drafts.offsets.rows(), maxDraft + 1)},
             [&](Views in, Views out, const Launch &launch) {
               RejectGreedyInputs views{.draft = in[0], .bonus = in[2], .offsets = in[3]};
               (in[1].rank == 2 ? views.logits : views.target) = in[1];
               if (drafts.isGreedy)
                 views.is_greedy = in[4];
               return reject_greedy(views, out[0], launch);
             })[0];
}

Walks Runner::rejectTreeGreedy(const Trees &trees, int64_t maxDraft, DType type) const {
  const Array tokens = Array::matrix(type, trees.draft.rows(), maxDraft + 1);
  const auto results = runOp(
      "reject_tree_greedy",
      {{"", trees.draft}, {",", trees.target}, {",", trees.firstChild}, {",", trees.nextSibling}},
      "max_draft = " + std::to_string(maxDraft), {tokens, tokens});
  return {results[0], results[1]};
}

Array Runner::expand(const Array &x, const Array &offsets, int64_t tokens,
                     const std::optional<Replacement> &replace) const {
  return run({x, offsets}, {Array::vector(x.dtype(), tokens)},
             [&](Views in, Views out, const Launch &launch) {
               return samp::expand(in[0], in[1], out[0], replace, launch);
             })[0];
}

Array Runner::logSumExp(const Array &x) const {
  return run({x}, {Array::vector(F32, x.rows())}, [](Views in, Views out, const Launch &launch) {
    return logsumexp(in[0], out[0], launch);
  })[0];
}

Array Runner::logSoftmax(const Array &x) const {
  return run({x}, {x.like(F32)}, [](Views in, Views out, const Launch &launch) {
    return log_softmax(in[0], out[0], launch);
  })[0];
}

Array Runner::gather(const Array &x, const Array &ids) const {
  return run({x, ids}, {ids.like(x.dtype())}, [](Views in, Views out, const Launch &launch) {
    return samp::gather(in[0], in[1], out[0], launch);
  })[0];
}

Logprobs Runner::gatherLogprobs(const Array &logits, const Array &tokens, int64_t k, bool normalize,
                                DType indexType) const {
  const Array ids = Array::matrix(indexType, logits.rows(), k + 1);
  const auto results =
      run({logits, tokens}, {ids, ids.like(F32), tokens.like(indexType)},
          [&](Views in, Views out, const Launch &launch) {
            return gather_logprobs(in[0], in[1], out[0], out[1], out[2], {normalize}, launch);
          });
  return {results[0], results[1], results[2]};
}

int launchesOf(const Program &program, Device device) {
  const std::string text = unwrap(program.explain(device));
  std::smatch match;
  if (!std::regex_search(text, match, std::regex("([0-9]+) launch")))
    throw std::runtime_error("no count of launches in: " + text);
  return std::stoi(match[1]);
}

} // namespace samp::test
