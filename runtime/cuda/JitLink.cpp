#include "runtime/cuda/JitLink.h"

#include "runtime/launch/Errors.h"

#include <array>
#include <dlfcn.h>
#include <memory>

namespace samp::cuda {
namespace {

/// NVJITLINK_INPUT_PTX
constexpr int kPtxInput = 2;
constexpr int kFirstMajor = 12;

} // namespace

std::optional<JitLink> JitLink::find(int driverVersion) {
  for (int major = driverVersion / 1000; major >= kFirstMajor; --major) {
    void *library = dlopen(concat("libnvJitLink.so.", major).c_str(), RTLD_NOW | RTLD_NOLOAD);
    const auto has = [&]<class Function>(Function &function, const char *symbol) {
      function = reinterpret_cast<Function>(dlsym(library, symbol));
      return function != nullptr;
    };
    JitLink link;
    int (*version)(unsigned *, unsigned *) = nullptr;
    unsigned ownMajor = 0, ownMinor = 0;
    if (!library || !has(link.create_, "nvJitLinkCreate") ||
        !has(link.destroy_, "nvJitLinkDestroy") || !has(link.addData_, "nvJitLinkAddData") ||
        !has(link.complete_, "nvJitLinkComplete") ||
        !has(link.cubinSize_, "nvJitLinkGetLinkedCubinSize") ||
        !has(link.cubin_, "nvJitLinkGetLinkedCubin") || !has(version, "nvJitLinkVersion") ||
        version(&ownMajor, &ownMinor) != 0)
      continue;
    link.version_ = static_cast<int>(ownMajor * 1000 + ownMinor * 10);
    return link;
  }
  return std::nullopt;
}

std::optional<std::string> JitLink::assemble(int arch, const std::string &ptx) const {
  const std::string target = concat("-arch=sm_", arch);
  // Its cache is the driver's, and we have our own.
  std::array options{target.c_str(), "-no-cache"};
  void *handle = nullptr;
  const int created = create_(&handle, options.size(), options.data());
  const std::unique_ptr<void *, decltype(destroy_)> owner(handle ? &handle : nullptr, destroy_);
  size_t bytes = 0;
  if (created != 0 || addData_(handle, kPtxInput, ptx.c_str(), ptx.size() + 1, "kernel.ptx") != 0 ||
      complete_(handle) != 0 || cubinSize_(handle, &bytes) != 0)
    return std::nullopt;
  std::string cubin(bytes, '\0');
  return cubin_(handle, cubin.data()) == 0 ? std::optional(std::move(cubin)) : std::nullopt;
}

} // namespace samp::cuda
