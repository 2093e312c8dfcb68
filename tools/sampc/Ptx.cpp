#include "tools/sampc/Ptx.h"

#include "tools/sampc/Files.h"
#include "tools/sampc/Support.h"

#include "llvm/ADT/ScopeExit.h"
#include "llvm/ADT/SetVector.h"
#include "llvm/ADT/SmallString.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Program.h"
#include "llvm/Support/VersionTuple.h"

namespace samp::cli {

std::string joinPtx(std::span<const Listing> modules) {
  llvm::VersionTuple highest;
  llvm::SetVector<llvm::StringRef> declarations;
  std::string entries;
  for (const Listing &module : modules) {
    std::string body;
    for (llvm::StringRef line : llvm::split(module.code, '\n')) {
      llvm::VersionTuple version;
      if (line.consume_front(".version") && !version.tryParse(line.trim()))
        highest = std::max(highest, version);
      else if (line.starts_with(".target") || line.starts_with(".address_size") ||
               (line.starts_with(".extern") && line.ends_with(";")))
        declarations.insert(line);
      else if (!body.empty() || !(line.trim().empty() || line.trim().starts_with("//")))
        body += concat(line, "\n");
    }
    entries += concat("\n", module.comment, llvm::StringRef(body).rtrim(), "\n");
  }
  return concat(".version ", highest.getAsString(), "\n", llvm::join(declarations, "\n"), "\n",
                entries);
}

Result<std::string> assemblePtx(const std::string &ptx, const std::string &arch) {
  const llvm::ErrorOr<std::string> ptxas = llvm::sys::findProgramByName("ptxas");
  if (!ptxas)
    return invalid("--emit cubin needs ptxas, and there is none on PATH; it comes with the CUDA "
                   "toolkit and with the Python package nvidia-cuda-nvcc");
  llvm::SmallString<128> folder;
  if (const std::error_code error = llvm::sys::fs::createUniqueDirectory("sampc", folder))
    return invalid("cannot create a temporary folder: ", error.message());
  const llvm::scope_exit remover([&] { std::ignore = llvm::sys::fs::remove_directories(folder); });

  const std::string source = concat(folder.str(), "/kernels.ptx");
  const std::string cubin = concat(folder.str(), "/kernels.cubin");
  SAMP_TRY(writeOutput(source, ptx));
  // Its own messages go to our standard error.
  std::string why;
  const int status = llvm::sys::ExecuteAndWait(
      *ptxas, {*ptxas, "--gpu-name", arch, source, "-o", cubin}, std::nullopt, {}, 0, 0, &why);
  if (status != 0)
    return invalid(*ptxas, " failed: ", why.empty() ? concat("exit status ", status) : why);
  SAMP_ASSIGN(const auto file, readFile(cubin, UINT64_MAX));
  return file->getBuffer().str();
}

} // namespace samp::cli
