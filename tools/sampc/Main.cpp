#include "tools/sampc/Commands.h"
#include "tools/sampc/Files.h"
#include "tools/sampc/Support.h"

#include "llvm/Config/llvm-config.h"

#include <csignal>
#include <cstdio>

namespace samp::cli {
namespace {

Status execute(std::span<const std::string_view> words) {
  SAMP_ASSIGN(const Options options, parseOptions(words));
  if (options.help)
    return writeStandardOutput(helpText(options));
  if (options.version)
    return writeStandardOutput("sampc " SAMP_VERSION " (LLVM " LLVM_VERSION_STRING ")\n");
  // For run it is a folder, whose files the results name.
  if (options.output && options.command != Run)
    SAMP_TRY(checkNotAnInput(*options.output, {options.file, options.tuning}));
  switch (options.command) {
  case Emit:
    return emitCommand(options);
  case Run:
    return runCommand(options);
  case Bench:
    return benchCommand(options);
  case Tune:
    return tuneCommand(options);
  case Bundle:
    return bundleCommand(options);
  }
  return {};
}

void report(const Status &error) {
  // A diagnostic starts with its file:line:column, where editors look for it.
  const bool isDiagnostic = error.code() == ErrorCode::InvalidProgram &&
                            error.message().find("error: ") != std::string::npos;
  const std::string text = concat(isDiagnostic ? "" : "sampc: error: ", error.message(),
                                  error.message().ends_with('\n') ? "" : "\n");
  std::fwrite(text.data(), 1, text.size(), stderr);
}

} // namespace
} // namespace samp::cli

int main(int argc, char **argv) {
  // Past a limit on file sizes, a write then fails and its temporary file is removed.
  std::signal(SIGXFSZ, SIG_IGN);
  const std::vector<std::string_view> words(argv + 1, argv + argc);
  const samp::Status status = samp::guarded([&] { return samp::cli::execute(words); });
  if (!status.ok())
    samp::cli::report(status);
  return status.ok() ? 0 : 1;
}
