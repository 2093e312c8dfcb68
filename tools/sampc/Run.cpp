// `sampc run`: .npy files in, and text or .npy files out.
#include "tools/sampc/Commands.h"
#include "tools/sampc/Devices.h"
#include "tools/sampc/Files.h"
#include "tools/sampc/Inputs.h"
#include "tools/sampc/Npy.h"
#include "tools/sampc/Subject.h"
#include "tools/sampc/Support.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/StringSet.h"
#include "llvm/Support/FileSystem.h"

namespace samp::cli {
namespace {

struct Job {
  Subject subject;
  Inputs inputs;
  /// The `Slot::group` of each output.
  std::vector<int> outputGroups;
};

struct NamedArray {
  std::string name;
  Array array;
};

Result<Job> jobForOp(const Options &options) {
  if (options.rows)
    return invalid("--rows: the operands give an OP's row count");
  Job job;
  SAMP_ASSIGN(job.inputs, loadInputs(slotsOf(*options.op), options));
  ops::Request request = requestOf(options);
  for (const auto &[input, array] : llvm::zip(options.op->inputs, job.inputs.arrays)) {
    if (!array)
      continue;
    const int rank = static_cast<int>(array->shape.size());
    SAMP_TRY(request.setInput(input.name, {array->dtype, rank, rank == 2 ? array->shape[1] : 1},
                              array->shape[0]));
  }
  SAMP_ASSIGN(job.subject, subjectOf(request, options));
  for (const ops::OutputSpec &output : options.op->outputs)
    job.outputGroups.push_back(output.shape.group());
  return job;
}

Result<Job> jobForFile(const Options &options) {
  Job job;
  SAMP_ASSIGN(job.subject, subjectOfFile(options));
  SAMP_ASSIGN(job.inputs, loadInputs(slotsOf(job.subject.plan()), options));
  for (const compiler::Buffer &buffer : job.subject.plan().buffers)
    if (buffer.role == compiler::Role::Output)
      job.outputGroups.push_back(buffer.extent);
  return job;
}

Result<std::vector<NamedArray>> execute(const Job &job, const Options &options) {
  SAMP_ASSIGN(const Program program,
              Program::compile(job.subject.text, job.subject.compileOptions));
  SAMP_ASSIGN(const Device device, chooseDevice(options.device));
  std::vector<Tensor> tensors;
  for (const std::optional<Array> &array : job.inputs.arrays) {
    if (!array)
      continue;
    SAMP_ASSIGN(const Tensor tensor, upload(*array, device));
    tensors.push_back(tensor);
  }
  const std::vector<TensorView> inputs(tensors.begin(), tensors.end());
  SAMP_ASSIGN(const Outputs outputs,
              allocateOutputs(program, inputs, job.subject.outputRows(), device));
  Launch launch;
  launch.schedule = options.schedule();
  SAMP_TRY(program.run(inputs, outputs.views, launch, outputs.scratch));

  std::vector<NamedArray> results;
  for (const auto &[output, tensor, group] :
       llvm::zip(program.outputs(), outputs.tensors, job.outputGroups)) {
    SAMP_ASSIGN(Array array, download(tensor));
    if (const auto &batch = job.inputs.batch; batch && batch->group == group) {
      array.shape.erase(array.shape.begin());
      array.shape.insert(array.shape.begin(), batch->dims.begin(), batch->dims.end());
    }
    results.push_back({output.name, std::move(array)});
  }
  return results;
}

Status print(const std::vector<NamedArray> &results) {
  for (const auto &[name, array] : results)
    SAMP_TRY(writeStandardOutput(concat(printable(name), ": ", array.dtype, describe(array.shape),
                                        "\n", array.printRows())));
  return {};
}

/// A program chooses these names, and they must neither leave the folder nor hide one another.
Status checkFileNames(const std::vector<NamedArray> &results) {
  llvm::StringSet<> seen;
  for (const auto &[name, array] : results) {
    if (name.find('/') != std::string::npos || name.find('\0') != std::string::npos)
      return invalid("the result '", printable(name), "' cannot name a file");
    if (!seen.insert(name).second)
      return invalid("two results are named '", printable(name), "'");
  }
  return {};
}

Status save(std::vector<NamedArray> results, const std::string &folder,
            const std::vector<std::string> &inputFiles) {
  SAMP_TRY(checkFileNames(results));
  if (const std::error_code error = llvm::sys::fs::create_directories(folder))
    return invalid("cannot create the folder ", folder, ": ", error.message());
  OutputFiles files;
  for (auto &[name, array] : results) {
    if (array.dtype == DType::BF16) {
      SAMP_ASSIGN(array, array.convertedTo(DType::F32));
    }
    const std::string path = concat(folder, "/", name, ".npy");
    SAMP_TRY(checkNotAnInput(path, inputFiles));
    SAMP_TRY(files.add(path, {npyHeader(array), {array.bytes.data(), array.bytes.size()}}));
  }
  return files.commit();
}

} // namespace

Status runCommand(const Options &options) {
  SAMP_ASSIGN(const Job job, options.op ? jobForOp(options) : jobForFile(options));
  SAMP_ASSIGN(std::vector<NamedArray> results, execute(job, options));
  if (!options.output)
    return print(results);
  std::vector<std::string> inputFiles = job.inputs.files;
  inputFiles.push_back(options.file);
  return save(std::move(results), *options.output, inputFiles);
}

} // namespace samp::cli
