// `sampc FILE.mlir` and `sampc OP`: prints a stage of the compiler, or explains the program.
#include "compiler/Split.h"
#include "runtime/launch/Limits.h"
#include "tools/sampc/Commands.h"
#include "tools/sampc/Files.h"
#include "tools/sampc/LaunchComment.h"
#include "tools/sampc/Ptx.h"
#include "tools/sampc/Subject.h"
#include "tools/sampc/Support.h"

#include <algorithm>
#include <unistd.h>

namespace samp::cli {
namespace {

using compiler::Stage;

struct NamedStage {
  std::string_view name;
  Stage stage;
  std::string_view commentMarker = "//";
};

constexpr NamedStage kStages[] = {{"samp", Stage::Samp},     {"row", Stage::Row},
                                  {"vector", Stage::Vector}, {"gpu", Stage::Gpu},
                                  {"nvvm", Stage::Nvvm},     {"llvm", Stage::Llvm, ";"},
                                  {"ptx", Stage::Ptx},       {"cubin", Stage::Ptx}};

Result<NamedStage> stageNamed(std::string_view name) {
  const NamedStage *found = std::ranges::find(kStages, name, &NamedStage::name);
  if (found != std::end(kStages))
    return *found;
  return invalid("--emit: expected one of ",
                 joined(kStages, ", ", [](const NamedStage &stage) { return stage.name; }),
                 ", got '", printable(name), "'");
}

Result<Subject> subjectToEmit(const Options &options, Stage stage) {
  if (!options.op) {
    SAMP_TRY(checkNoTypesGiven(options));
    return subjectOfFile(options);
  }
  SAMP_ASSIGN(const ops::Request request, assumedRequestOf(options));
  // Kernels take the row count as an argument, but the printed program should state it.
  return subjectOf(request, options,
                   stage == Stage::Samp ? ops::Rows::StaticWhereKnown : ops::Rows::Dynamic);
}

bool contiguousRowsAreAligned(const Subject &subject, const compiler::Kernel &kernel) {
  return std::ranges::all_of(kernel.wideBuffers, [&](int index) {
    const compiler::Buffer &buffer = subject.plan().buffers[index];
    return buffer.rank == 1 || subject.extents[buffer.extent] == 1 ||
           buffer.cols * sizeOf(buffer.dtype) % compiler::kPackBytes == 0;
  });
}

struct Emitted {
  compiler::Code code;
  std::string schedule;
  Serves serves;
};

/// With a known row count, the one entry that contiguous tensors launch; otherwise all of them.
Status emitKernel(const Subject &subject, int index, const compiler::Target &target,
                  const NamedStage &stage, std::string_view overrides,
                  std::vector<Listing> &listings) {
  const compiler::Kernel &kernel = subject.plan().kernels[index];
  const std::optional<int64_t> rows = subject.launchedRows(kernel);
  std::vector alignments{!rows || contiguousRowsAreAligned(subject, kernel)};
  if (!rows && !kernel.wideBuffers.empty())
    alignments.push_back(false);

  SAMP_ASSIGN(const auto variants, subject.module->variants(index, target, overrides));
  std::vector<Emitted> entries;
  for (size_t i = 0; i < variants.size(); ++i) {
    const compiler::Variant &variant = variants[i];
    if (rows && &variant != &variantFor(variants, *rows))
      continue;
    for (const bool aligned : alignments) {
      SAMP_ASSIGN(compiler::Code code,
                  subject.module->emit({index, target, variant.schedule, aligned}, stage.stage));
      // Schedules that differ for aligned rows may be one kernel for unaligned ones.
      auto entry = std::ranges::find_if(entries, [&](const Emitted &earlier) {
        return earlier.code.entry.symbol == code.entry.symbol;
      });
      if (entry == entries.end())
        entry = entries.insert(entry, {std::move(code), variant.schedule, {{}, aligned}});
      entry->serves.add({i == 0 ? 1 : variants[i - 1].maxRows + 1, variant.maxRows});
    }
  }
  for (auto &[code, schedule, serves] : entries)
    listings.push_back(
        {launchComment(stage.commentMarker, subject.plan(), index, code.entry, schedule, serves),
         std::move(code.image)});
  return {};
}

/// One shard's stages, or their exchanges and launches.
Result<std::string> stagesOf(const Subject &subject, const compiler::Target &target,
                             const Options &options) {
  Sharding sharding = options.sharding;
  const auto &buffers = subject.plan().buffers;
  const auto matrix = std::ranges::find(buffers, 2, &compiler::Buffer::rank);
  if (matrix == buffers.end() || matrix->role != compiler::Role::Input)
    return invalid("--shards: ", printable(subject.plan().name), " takes no logits");
  if (sharding.arguments.empty())
    sharding.arguments = {static_cast<int>(matrix - buffers.begin())};
  const std::string &name = subject.compileOptions.sourceName;
  SAMP_ASSIGN(const compiler::Split split,
              compiler::split(subject.text, {name, options.function}, sharding));
  if (!options.explain) {
    if (options.stage != "samp")
      return invalid("--shards: give --explain, or --emit=samp for a program of the stages");
    if (split.exchange != compiler::Split::Exchange::States)
      return invalid("the program has no stages: ", split.explanation);
    return split.text;
  }
  std::string text = split.explanation;
  if (!split.functions.empty())
    text += "lines are those of --emit=samp\n";
  for (const std::string &function : split.functions) {
    SAMP_ASSIGN(const auto stage,
                compiler::Module::parse(split.text, {"stages", function, options.fuse}));
    SAMP_ASSIGN(const std::string launches,
                stage->explain(target, options.rows, options.schedule()));
    text += launches;
  }
  return text;
}

Result<std::string> outputOf(const Options &options) {
  SAMP_ASSIGN(const NamedStage stage, stageNamed(options.stage));
  SAMP_ASSIGN(const compiler::Target target, compiler::targetNamed(options.arch));
  SAMP_ASSIGN(const Subject subject, subjectToEmit(options, stage.stage));
  const Sharding &given = options.sharding;
  if (!given.widths.empty())
    return stagesOf(subject, target, options);
  if (given.index != 0 || given.maxTopK != 0 || !given.arguments.empty())
    return invalid("--shard, --sharded and --max-top-k need --shards");
  if (options.explain) {
    SAMP_TRY(checkPlan(subject.plan()));
    return subject.module->explain(target, options.rows, options.schedule());
  }
  if (stage.stage == Stage::Samp)
    return subject.module->source();
  if (subject.plan().kernels.empty())
    return invalid("the program launches no kernel, so there is no ", stage.name, " to emit");

  std::vector<Listing> listings;
  for (int kernel = 0; kernel < std::ssize(subject.plan().kernels); ++kernel)
    SAMP_TRY(emitKernel(subject, kernel, target, stage, options.schedule(), listings));
  if (stage.name == "cubin")
    return assemblePtx(joinPtx(listings), options.arch);
  if (stage.name == "ptx")
    return joinPtx(listings);
  return joined(listings, concat("\n", stage.commentMarker, " -----\n\n"),
                [](const Listing &listing) { return listing.comment + listing.code; });
}

} // namespace

Status emitCommand(const Options &options) {
  const std::string path = options.output.value_or("-");
  if (options.stage == "cubin" && !options.explain && path == "-" && isatty(STDOUT_FILENO))
    return invalid("a cubin is not text; give -o FILE");
  SAMP_ASSIGN(const std::string output, outputOf(options));
  return writeOutput(path, output);
}

} // namespace samp::cli
