// Spreads the columns of scores.mlir's logits over all GPUs, and joins their stages with NCCL.
#include <samp/samp.h>

#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <nccl.h>
#include <sstream>
#include <vector>

namespace {

constexpr int64_t kColumns = 32000;
constexpr int32_t kToken = kColumns - 5;

[[noreturn]] void fail(const char *message) {
  std::fprintf(stderr, "error: %s\n", message);
  std::exit(1);
}

void check(ncclResult_t result) {
  if (result != ncclSuccess)
    fail(ncclGetErrorString(result));
}

void check(const samp::Status &status) {
  if (!status.ok())
    fail(status.message().c_str());
}

template <class T>
T check(const samp::Result<T> &result) {
  check(result.status());
  return *result;
}

/// One GPU's part of a batch of one row.
struct Rank {
  samp::Device device;
  std::vector<samp::Program> stages;
  std::vector<samp::Tensor> memory;
  std::vector<samp::TensorView> arguments, states, results;

  samp::TensorView allocate(const samp::Operand &like, int64_t rows = 1) {
    return memory.emplace_back(
        check(like.rank == 1 ? samp::Tensor::vector(like.dtype, device, rows)
                             : samp::Tensor::matrix(like.dtype, device, rows, like.cols)));
  }

  void addArgument(const void *data) {
    arguments.push_back(allocate(stages[0].inputs()[arguments.size()]));
    check(memory.back().copyFromHost(data));
  }

  void run(size_t stage) {
    std::vector<samp::TensorView> inputs = arguments;
    inputs.insert(inputs.end(), states.begin(), states.end());
    results.clear();
    for (const samp::Operand &each : stages[stage].outputs())
      results.push_back(allocate(each));
    check(stages[stage].run(inputs, results));
  }

  void gatherStates(size_t stage, int ranks, ncclComm_t communicator) {
    const samp::TensorView all = allocate(stages[stage].outputs()[0], ranks);
    check(ncclAllGather(results[0].data, all.data, all.cols, ncclInt32, communicator, nullptr));
    states.clear();
    for (int rank = 0; rank < ranks; ++rank)
      states.push_back(samp::TensorView::matrix(static_cast<int32_t *>(all.data) + rank * all.cols,
                                                all.dtype, device, 1, all.cols));
  }
};

} // namespace

int main(int argc, char **argv) {
  if (argc != 2)
    fail("expected the path of scores.mlir");
  std::ostringstream program;
  program << std::ifstream(argv[1]).rdbuf();
  int count = 0;
  if (cudaGetDeviceCount(&count) != cudaSuccess || count == 0)
    fail("there is no GPU");
  std::vector<ncclComm_t> communicators(count);
  check(ncclCommInitAll(communicators.data(), count, nullptr));

  // Equal shards, the last of them padded if need be.
  const int64_t width = (kColumns + count - 1) / count;
  std::vector<Rank> ranks(count);
  for (int index = 0; index < count; ++index) {
    Rank &rank = ranks[index];
    rank.device = samp::Device::cuda(index);
    rank.stages = check(samp::Program::compileStages(
        program.str(), {.widths = std::vector<int64_t>(count, width), .index = index}));
    std::vector<float> logits(width);
    for (int64_t column = 0; column < width; ++column)
      logits[column] = static_cast<float>(index * width + column);
    rank.addArgument(logits.data());
    rank.addArgument(&kToken);
  }

  for (size_t stage = 0; stage < ranks[0].stages.size(); ++stage) {
    if (stage > 0) {
      check(ncclGroupStart());
      for (int index = 0; index < count; ++index)
        ranks[index].gatherStates(stage - 1, count, communicators[index]);
      check(ncclGroupEnd());
    }
    for (Rank &rank : ranks)
      rank.run(stage);
  }

  for (int index = 0; index < count; ++index) {
    int32_t place = 0;
    check(ranks[index].memory.back().copyToHost(&place));
    std::printf("GPU %d: token %d has rank %d\n", index, kToken, place);
    check(ncclCommDestroy(communicators[index]));
  }
}
