// Runs step.mlir for one greedy request, whose frequency penalty and bias change its tokens.
#include <samp/samp.h>

#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <map>
#include <sstream>
#include <string>
#include <vector>

namespace {

constexpr int64_t kSlots = 2;
constexpr int32_t kSlot = 1;
constexpr int64_t kHistory = 16;

void check(const samp::Status &status) {
  if (status.ok())
    return;
  std::fprintf(stderr, "error: %s\n", status.message().c_str());
  std::exit(1);
}

template <class T>
T check(const samp::Result<T> &result) {
  check(result.status());
  return *result;
}

/// A tensor of zeros for each operand of a program, by name.
class Tensors {
public:
  std::vector<samp::TensorView> add(const std::vector<samp::Operand> &operands, size_t perToken) {
    std::vector<samp::TensorView> views;
    for (const samp::Operand &each : operands) {
      const int64_t rows = views.size() < perToken ? 1 : kSlots;
      const int64_t cols = each.name == "history" ? kHistory : each.cols;
      const samp::Tensor tensor =
          check(each.rank == 1 ? samp::Tensor::vector(each.dtype, device_, rows)
                               : samp::Tensor::matrix(each.dtype, device_, rows, cols));
      check(tensor.copyFromHost(std::vector<char>(tensor.bytes()).data()));
      views.push_back(tensors_.emplace(each.name, tensor).first->second.view());
    }
    return views;
  }

  template <class T>
  std::vector<T> read(const std::string &name) const {
    std::vector<T> values(tensors_.at(name).bytes() / sizeof(T));
    check(tensors_.at(name).copyToHost(values.data()));
    return values;
  }

  template <class T>
  void set(const std::string &name, int64_t row, int64_t column, T value) const {
    std::vector<T> values = read<T>(name);
    values.at(row * tensors_.at(name).view().cols + column) = value;
    check(tensors_.at(name).copyFromHost(values.data()));
  }

private:
  samp::Device device_ = samp::defaultDevice();
  std::map<std::string, samp::Tensor> tensors_;
};

} // namespace

int main(int argc, char **argv) {
  const std::string path = argc > 1 ? argv[1] : "examples/serving/step.mlir";
  std::stringstream text;
  if (!(text << std::ifstream(path).rdbuf()))
    check({samp::ErrorCode::InvalidArgument, "cannot read " + path});
  const samp::Program step = check(samp::Program::compile(text.str(), {.sourceName = path}));

  // The logits, the slots and the positions have a row for each token. The rest are tables.
  Tensors tensors;
  const std::vector<samp::TensorView> inputs = tensors.add(step.inputs(), 3);
  const std::vector<samp::TensorView> outputs = tensors.add(step.outputs(), step.outputs().size());
  tensors.set("logits", 0, 7, 5.0F);
  tensors.set("logits", 0, 8, 4.25F);
  tensors.set("slot", 0, 0, kSlot);
  tensors.set("repetition", kSlot, 0, 1.0F);
  tensors.set("frequency", kSlot, 0, 0.5F);
  tensors.set("bias_ids", kSlot, 0, int32_t{9});
  tensors.set("bias", kSlot, 0, 3.875F);
  tensors.set("bias_count", kSlot, 0, int32_t{1});

  std::printf("tokens:");
  for (int32_t length = 0; length < 6; ++length) {
    tensors.set("position", 0, 0, int64_t{length});
    check(step.run(inputs, outputs));
    const auto token = static_cast<int32_t>(tensors.read<int64_t>("tokens").front());
    tensors.set("history", kSlot, length, token);
    tensors.set("output_length", kSlot, 0, length + 1);
    std::printf(" %d", token);
  }
  std::printf("\n");
}
