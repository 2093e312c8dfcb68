// Prints GPT-2's five most likely next tokens for each prompt, on a GPU or else on the emulator.
#include <samp/samp.h>

#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <string>
#include <vector>

namespace {

constexpr int64_t kTop = 5;

[[noreturn]] void fail(const std::string &message) {
  std::fprintf(stderr, "error: %s\n", message.c_str());
  std::exit(1);
}

void check(const samp::Status &status) {
  if (!status.ok())
    fail(status.message());
}

samp::Tensor check(const samp::Result<samp::Tensor> &tensor) {
  check(tensor.status());
  return *tensor;
}

std::vector<std::string> readLines(const std::filesystem::path &path) {
  std::ifstream file(path);
  std::vector<std::string> lines;
  for (std::string line; std::getline(file, line);)
    lines.push_back(line);
  if (lines.empty())
    fail("cannot read " + path.string());
  return lines;
}

/// The shape is known, and a .npy file ends with its data.
std::vector<float> readFloats(const std::filesystem::path &path, int64_t count) {
  std::vector<float> values(count);
  const std::streamsize bytes = count * std::streamsize{sizeof(float)};
  std::ifstream file(path, std::ios::binary);
  if (!file.seekg(-bytes, std::ios::end).read(reinterpret_cast<char *>(values.data()), bytes))
    fail("cannot read " + path.string());
  return values;
}

} // namespace

int main(int argc, char **argv) {
  const std::filesystem::path folder = argc > 1 ? argv[1] : "examples/gpt2";
  const std::vector<std::string> prompts = readLines(folder / "prompts.txt");
  const std::vector<std::string> tokens = readLines(folder / "tokens.txt");
  const int64_t rows = std::ssize(prompts);
  const int64_t cols = std::ssize(tokens);

  const samp::Device device = samp::defaultDevice();
  const auto logits = check(samp::Tensor::matrix(samp::DType::F32, device, rows, cols));
  const auto values = check(samp::Tensor::matrix(samp::DType::F32, device, rows, kTop));
  const auto indices = check(samp::Tensor::matrix(samp::DType::I64, device, rows, kTop));
  check(logits.copyFromHost(readFloats(folder / "logits.npy", rows * cols).data()));
  check(samp::topk(logits, values, indices));

  std::vector<float> best(rows * kTop);
  std::vector<int64_t> ids(rows * kTop);
  check(values.copyToHost(best.data()));
  check(indices.copyToHost(ids.data()));
  std::printf("GPT-2's next tokens and their logits, by a generated top-k kernel on the %s\n",
              device == samp::Device::emulator() ? "emulator" : "GPU");
  for (int64_t row = 0; row < rows; ++row) {
    std::printf("\n%s\n", prompts[row].c_str());
    for (int64_t i = row * kTop; i < (row + 1) * kTop; ++i)
      std::printf("  %-14s %8.2f\n", tokens[ids[i]].c_str(), best[i]);
  }
}
