// `sampc tune`: times each launch's candidate schedules, and stores those that beat the default.
#include "runtime/jit/Schedules.h"
#include "tools/sampc/BenchTiming.h"
#include "tools/sampc/Commands.h"
#include "tools/sampc/Devices.h"
#include "tools/sampc/Files.h"
#include "tools/sampc/Support.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/ThreadPool.h"

namespace samp::cli {
namespace {

/// A smaller gain may be noise, and may not hold for the other row counts of the range.
constexpr double kLeastGain = 1.02;
/// The fastest of many timings is partly lucky, so the leaders and the default are timed again.
constexpr size_t kFinalists = 4;
constexpr int kFinalRounds = 3;

struct Candidate {
  std::string schedule;
  std::optional<Program> program;
  /// Why it could not be compiled, if so.
  Status status;
  double microseconds = 0;
};

/// What the timing of one launch found.
struct Finding {
  int kernel = 0;
  int64_t rows = 0;
  /// The rows that the default schedule serves, and the winner would.
  RowRange range;
  /// The default is first, and the others follow by time.
  std::vector<Candidate> candidates;

  [[nodiscard]] const Candidate &winner() const {
    const bool beaten = candidates.size() > 1 &&
                        candidates[1].microseconds * kLeastGain < candidates[0].microseconds;
    return candidates[beaten ? 1 : 0];
  }
  [[nodiscard]] bool beatsDefault() const { return &winner() != candidates.data(); }
};

class Tuner {
public:
  Tuner(const Workload &workload, const BenchInputs &inputs)
      : workload_(workload), subject_(workload.subject), inputs_(inputs) {}

  /// Launch by launch, each beside the winners before it and the defaults after it.
  Result<std::vector<Finding>> tune(std::span<const std::string> given) {
    std::vector<Finding> findings;
    for (int kernel = 0; kernel < std::ssize(subject_.plan().kernels); ++kernel) {
      SAMP_ASSIGN(Finding finding, listCandidates(kernel, given));
      chosen_.push_back(finding.candidates.front().schedule);
      findings.push_back(std::move(finding));
    }
    for (Finding &finding : findings) {
      SAMP_TRY(compile(finding));
      SAMP_TRY(race(finding.candidates));
      chosen_[finding.kernel] = finding.winner().schedule;
    }
    return findings;
  }

private:
  Result<Finding> listCandidates(int kernel, std::span<const std::string> given) const {
    const compiler::Module &module = *subject_.module;
    const compiler::Target &target = workload_.info.target;
    Finding finding{kernel, *subject_.launchedRows(subject_.plan().kernels[kernel])};
    SAMP_ASSIGN(const auto defaults, module.variants(kernel, target));
    const compiler::Variant &current = variantFor(defaults, finding.rows);
    finding.range = {&current == defaults.data() ? 1 : (&current - 1)->maxRows + 1,
                     current.maxRows};
    finding.candidates.push_back({current.schedule});

    // A launch of no rows is skipped, so there is nothing to choose.
    if (finding.rows == 0)
      return finding;
    const auto texts = given.empty() ? module.candidateSchedules(kernel, target)
                                     : std::vector(given.begin(), given.end());
    for (const std::string &text : texts) {
      SAMP_ASSIGN(const auto variants, module.variants(kernel, target, text));
      const std::string &schedule = variantFor(variants, finding.rows).schedule;
      if (std::ranges::count(finding.candidates, schedule, &Candidate::schedule) == 0)
        finding.candidates.push_back({schedule});
    }
    return finding;
  }

  /// On all cores, since compiling takes far longer than timing.
  Status compile(Finding &finding) {
    std::fputs(concat("sampc: launch ", finding.kernel + 1, ": trying ", finding.candidates.size(),
                      " schedules\n")
                   .c_str(),
               stderr);
    for (Candidate &candidate : finding.candidates) {
      std::vector<std::string> schedules = chosen_;
      schedules[finding.kernel] = candidate.schedule;
      SAMP_ASSIGN(candidate.program,
                  bench::withSchedules(subject_.module, subject_.compileOptions.fuse, schedules));
    }
    SAMP_ASSIGN(const Outputs outputs, allocate(finding.candidates.front()));
    llvm::DefaultThreadPool pool;
    for (Candidate &candidate : finding.candidates)
      pool.async([&] {
        candidate.status = candidate.program->run(inputs_.copies.front().inputs, outputs.views,
                                                  Launch::warmUp(1, 1));
      });
    pool.wait();

    SAMP_TRY(finding.candidates.front().status);
    for (const Candidate &candidate : finding.candidates)
      if (!candidate.status.ok())
        std::fputs(
            concat("sampc: skipping ", candidate.schedule, ": ", candidate.status.message(), "\n")
                .c_str(),
            stderr);
    std::erase_if(finding.candidates, [](const Candidate &each) { return !each.status.ok(); });
    return {};
  }

  Status race(std::vector<Candidate> &candidates) const {
    SAMP_ASSIGN(const Outputs outputs, allocate(candidates.front()));
    for (Candidate &candidate : candidates) {
      SAMP_ASSIGN(candidate.microseconds, time(candidate, outputs));
    }
    const auto sortRivals = [](std::span<Candidate> some) {
      std::ranges::sort(some.subspan(1), {}, &Candidate::microseconds);
    };
    sortRivals(candidates);

    const std::span finalists(candidates.data(), std::min(candidates.size(), 1 + kFinalists));
    std::vector<std::array<double, kFinalRounds>> times(finalists.size());
    for (int round = 0; round < kFinalRounds; ++round) {
      for (auto [finalist, each] : llvm::zip(finalists, times)) {
        SAMP_ASSIGN(each[round], time(finalist, outputs));
      }
    }
    for (auto [finalist, each] : llvm::zip(finalists, times)) {
      std::ranges::sort(each);
      finalist.microseconds = each[kFinalRounds / 2];
    }
    sortRivals(finalists);
    return checkSameResults(finalists);
  }

  Status checkSameResults(std::span<const Candidate> candidates) const {
    SAMP_ASSIGN(const auto expected, resultsOf(candidates.front()));
    for (const Candidate &candidate : candidates.subspan(1)) {
      SAMP_ASSIGN(const auto results, resultsOf(candidate));
      if (results != expected)
        return failure(ErrorCode::Internal, "the results under ", candidate.schedule,
                       " differ from those under ", candidates.front().schedule,
                       ", which is a fault in the compiler; nothing was stored");
    }
    return {};
  }

  Result<std::vector<std::vector<char>>> resultsOf(const Candidate &candidate) const {
    SAMP_ASSIGN(const Outputs outputs, allocate(candidate));
    SAMP_TRY(
        candidate.program->run(inputs_.copies.front().inputs, outputs.views, {}, outputs.scratch));
    std::vector<std::vector<char>> results;
    for (const Tensor &tensor : outputs.tensors) {
      SAMP_ASSIGN(Array array, download(tensor));
      results.push_back(std::move(array.bytes));
    }
    return results;
  }

  Result<Outputs> allocate(const Candidate &candidate) const {
    return allocateOutputs(*candidate.program, inputs_.copies.front().inputs, subject_.outputRows(),
                           workload_.device);
  }

  Result<double> time(const Candidate &candidate, const Outputs &outputs) const {
    return medianMicroseconds(inputs_, workload_.device, [&](const auto &copy, Stream stream) {
      return candidate.program->run(copy.inputs, outputs.views, stream, outputs.scratch);
    });
  }

  const Workload &workload_;
  const Subject &subject_;
  const BenchInputs &inputs_;
  /// The schedule of each launch.
  std::vector<std::string> chosen_;
};

/// As "topk x=128256xbf16 -> values=8xbf16 indices=8xi64".
std::string noteFor(const compiler::Plan &plan) {
  std::string note = printable(plan.name);
  compiler::Role role = compiler::Role::Input;
  const auto width = [](const compiler::Buffer &buffer) {
    return buffer.hasDynamicWidth() ? "?x" : buffer.rank == 2 ? concat(buffer.cols, "x") : "";
  };
  for (const compiler::Buffer &buffer : plan.buffers)
    if (buffer.role != compiler::Role::Scratch)
      note += concat(std::exchange(role, buffer.role) == buffer.role ? " " : " -> ",
                     printable(buffer.name), "=", width(buffer), buffer.dtype);
  return note;
}

/// Also drops an earlier winner that the default has caught up with.
void record(store::Tunings &tunings, const Workload &workload, const Finding &finding) {
  const compiler::Target &target = workload.info.target;
  const store::Tuning found{jit::tuningKeyOf(*workload.subject.module),
                            finding.kernel,
                            workload.info.name,
                            target.arch,
                            target.multiprocessors,
                            finding.rows,
                            finding.winner().schedule,
                            noteFor(workload.subject.plan())};
  std::erase_if(tunings, [&](const store::Tuning &old) {
    return old.program == found.program && old.kernel == found.kernel &&
           old.device == found.device && old.multiprocessors == found.multiprocessors &&
           old.rows >= finding.range.first && old.rows <= finding.range.last;
  });
  if (finding.beatsDefault())
    tunings.push_back(found);
}

std::string report(const std::vector<Finding> &findings, const std::string &path, bool tsv) {
  std::string text = tsv ? "launch\trows\ttime_us\tover_default\tchosen\tschedule\n" : "";
  for (const Finding &finding : findings) {
    if (!tsv)
      text += concat("launch ", finding.kernel + 1, "\n   time us  over default  schedule\n");
    for (const Candidate &each : finding.candidates) {
      const double ratio = each.microseconds / finding.candidates.front().microseconds;
      if (tsv)
        text +=
            llvm::formatv("{0}\t{1}\t{2:f3}\t{3:f3}\t{4}\t{5}\n", finding.kernel + 1, finding.rows,
                          each.microseconds, ratio, int{&each == &finding.winner()}, each.schedule);
      else
        text +=
            llvm::formatv("{0,10:f2} {1,13:f2}  {2}{3}\n", each.microseconds, ratio, each.schedule,
                          &each == finding.candidates.data() ? " (default)" : "");
    }
    if (!tsv)
      text +=
          concat("rows ", finding.range.first,
                 finding.range.last == INT64_MAX ? " and up" : concat(" to ", finding.range.last),
                 finding.beatsDefault()
                     ? concat(" now take ", finding.winner().schedule, ", stored in ", path)
                     : " keep the default",
                 "\n");
  }
  return text;
}

} // namespace

Status tuneCommand(const Options &options) {
  const std::string path = options.output.value_or(store::tuningPath());
  if (path.empty() || path == "-")
    return invalid("tunings need a file; give -o FILE");
  // Finding a damaged file now saves the wait.
  SAMP_TRY(store::readTuningsIfAny(path));
  SAMP_ASSIGN(const Workload workload, workloadOf(options));
  SAMP_ASSIGN(const BenchInputs inputs,
              makeBenchInputs(workload.subject, options, workload.device));
  SAMP_ASSIGN(const auto findings, Tuner(workload, inputs).tune(options.schedules));
  SAMP_TRY(store::updateTunings(path, [&](store::Tunings &tunings) {
    for (const Finding &finding : findings)
      record(tunings, workload, finding);
  }));
  return writeStandardOutput(report(findings, path, options.tsv));
}

} // namespace samp::cli
