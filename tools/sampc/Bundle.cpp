// `sampc bundle`: compiles a program ahead of time, into a file that libsamp_loader.so reads.
#include "runtime/jit/Bundler.h"
#include "runtime/store/Files.h"
#include "tools/sampc/Commands.h"
#include "tools/sampc/Files.h"
#include "tools/sampc/Ptx.h"
#include "tools/sampc/Subject.h"
#include "tools/sampc/Support.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FileSystem.h"

namespace samp::cli {
namespace {

Result<Subject> subjectToBundle(const Options &options) {
  if (!options.op) {
    SAMP_TRY(checkNoTypesGiven(options));
    return subjectOfFile(options);
  }
  SAMP_ASSIGN(const ops::Request request, assumedRequestOf(options));
  return subjectOf(request, options);
}

Result<std::vector<compiler::Target>> targetsNamed(llvm::StringRef list) {
  llvm::SmallVector<llvm::StringRef> names;
  list.split(names, ',');
  std::vector<compiler::Target> targets;
  for (const llvm::StringRef name : names) {
    SAMP_ASSIGN(const compiler::Target target, compiler::targetNamed(name));
    if (llvm::none_of(targets, [&](const auto &known) { return known.arch == target.arch; }))
      targets.push_back(target);
  }
  return targets;
}

Status addCubins(store::BundledBuild &build) {
  const std::string arch = concat("sm_", build.arch);
  for (std::vector<store::BundledVariant> &kernel : build.kernels) {
    for (store::BundledVariant &variant : kernel) {
      SAMP_ASSIGN(variant.aligned.cubin, assemblePtx(variant.aligned.ptx, arch));
      if (variant.unaligned) {
        SAMP_ASSIGN(variant.unaligned->cubin, assemblePtx(variant.unaligned->ptx, arch));
      }
    }
  }
  return {};
}

} // namespace

Status bundleCommand(const Options &options) {
  if (!options.output || *options.output == "-")
    return invalid("a bundle needs a file; give -o FILE");
  if (options.stage != "ptx" && options.stage != "cubin")
    return invalid("--emit: a bundle holds ptx or cubin, got '", printable(options.stage), "'");
  SAMP_ASSIGN(const auto targets, targetsNamed(options.arch));
  SAMP_ASSIGN(const Subject subject, subjectToBundle(options));
  store::Tunings tunings;
  if (!options.tuning.empty()) {
    SAMP_ASSIGN(tunings, store::readTunings(options.tuning));
  }

  SAMP_ASSIGN(store::BundledProgram program,
              jit::bundleProgram(*subject.module, targets, options.schedule(), tunings));
  if (!options.name.empty())
    program.plan.name = options.name;
  if (options.stage == "cubin")
    for (store::BundledBuild &build : program.builds)
      SAMP_TRY(addCubins(build));

  // A parallel build appends from several processes at once.
  const store::UpdateLock lock(*options.output);
  store::Bundle bundle;
  if (options.append && llvm::sys::fs::exists(*options.output)) {
    SAMP_ASSIGN(bundle, store::readBundle(*options.output));
  }
  std::erase_if(bundle, [&](const auto &old) { return old.plan.name == program.plan.name; });
  bundle.push_back(std::move(program));
  return writeOutput(*options.output, store::encodeBundle(bundle));
}

} // namespace samp::cli
