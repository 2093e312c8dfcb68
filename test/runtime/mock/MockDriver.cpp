#include "test/runtime/mock/MockDriver.h"

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <string>
#include <utility>

using namespace samp::cuda;
using namespace samp::mock;

#define SAMP_EXPORT(name, symbol, ...)                                                             \
  extern "C" __attribute__((visibility("default"))) Outcome symbol(__VA_ARGS__);
SAMP_CUDA_FUNCTIONS(SAMP_EXPORT)

namespace {

constexpr Outcome kOk = Outcome::Success;
constexpr Outcome kInvalidValue{1}, kNoContext{201}, kInvalidPtx{218}, kPtxTooNew{222},
    kBreaksCapture{900};

struct Context {
  int device;
  int arch;
  unsigned maxCluster;
  unsigned claimedCluster = 0;
  unsigned long long id = 0;
};

/// The primary contexts.
std::array<Context, kGpuCount> gpus{
    {{0, 90, 16}, {1, 90, 8}, {2, 80, 1}, {3, 75, 1}, {4, 121, 8}, {5, 86, 1}, {6, 89, 1}}};
Context partition{};

struct Link {
  char *log;
  std::string cubin;
};

/// It has one kernel, whose handle is the same.
struct Library {
  std::string code;
  std::string symbol;
  int arch = 0;
  size_t parameters = 0;
  std::array<int, kGpuCount> sharedBytes{};
  std::array<bool, kGpuCount> largeClusters{};
};

thread_local std::array<Context *, 8> contexts;
thread_local size_t depth = 0;
thread_local CaptureMode captureMode = CaptureMode::Global;
thread_local RecordedLaunch recorded;
std::atomic<bool> capturing;
char anyHandle;

int currentDevice() { return depth == 0 ? -1 : contexts[depth - 1]->device; }
Context &contextOf(Handle stream) {
  return stream == &partition ? partition : *contexts.at(depth - 1);
}
Outcome needContext() { return depth == 0 ? kNoContext : kOk; }

/// For what the driver may refuse during a capture.
Outcome needContextAndNoCapture() {
  return capturing && captureMode != CaptureMode::Relaxed ? kBreaksCapture : needContext();
}

template <class T, class Value>
Outcome give(T *out, Value value, Outcome outcome = kOk) {
  *out = value;
  return outcome;
}

const LaunchAttribute *findAttribute(const LaunchConfig &config, LaunchAttributeId id) {
  for (unsigned i = 0; i < config.attributeCount; ++i)
    if (config.attributes[i].id == id)
      return &config.attributes[i];
  return nullptr;
}

unsigned clusterOf(const LaunchConfig &config) {
  const LaunchAttribute *attribute = findAttribute(config, LaunchAttributeId::ClusterDimension);
  return attribute ? attribute->value[0] * attribute->value[1] * attribute->value[2] : 1;
}

unsigned largestCluster(const Library &kernel, const LaunchConfig &config, bool claimed) {
  const Context &context = contextOf(config.stream);
  return std::min(std::max(context.maxCluster, claimed ? context.claimedCluster : 0),
                  kernel.largeClusters[context.device] ? 16U : 8U);
}

bool isWellFormed(const Library &kernel, const LaunchConfig &config) {
  const unsigned cluster = clusterOf(config);
  return cluster >= 1 && config.grid[0] > 0 && config.grid[0] % cluster == 0 &&
         std::cmp_less_equal(config.sharedBytes,
                             std::max(48 << 10, kernel.sharedBytes[currentDevice()]));
}

Outcome copy(DevicePointer to, DevicePointer from, size_t bytes) {
  std::memcpy(reinterpret_cast<void *>(to), reinterpret_cast<void *>(from), bytes);
  return needContext();
}

} // namespace

const RecordedLaunch &samp::mock::lastLaunch() { return recorded; }

Handle samp::mock::replacePartition(unsigned maxCluster, unsigned claimedCluster) {
  partition = {kSm90, 90, maxCluster, claimedCluster, partition.id + 1};
  return &partition;
}

State &samp::mock::state() {
  static State state;
  return state;
}

// Devices and contexts

Outcome cuInit(unsigned) { return kOk; }
Outcome cuDriverGetVersion(int *version) { return give(version, 12080); }
Outcome cuGetErrorName(Outcome, const char **name) { return give(name, "MOCK_ERROR"); }
Outcome cuGetErrorString(Outcome, const char **text) { return give(text, "the mock refuses"); }
Outcome cuDeviceGetCount(int *count) { return give(count, kGpuCount); }
Outcome cuDeviceGet(int *device, int index) { return give(device, index); }

Outcome cuDeviceGetName(char *name, int size, int device) {
  std::snprintf(name, size, "Mock GPU %d", device);
  return kOk;
}

Outcome cuDeviceGetAttribute(int *value, DeviceAttribute attribute, int device) {
  switch (attribute) {
  case DeviceAttribute::Multiprocessors:
    return give(value, 132);
  case DeviceAttribute::L2Bytes:
    return give(value, 50 << 20);
  case DeviceAttribute::ThreadsPerMultiprocessor:
    return give(value, 2048);
  case DeviceAttribute::Major:
    return give(value, gpus[device].arch / 10);
  case DeviceAttribute::Minor:
    return give(value, gpus[device].arch % 10);
  case DeviceAttribute::ClusterLaunch:
    return give(value, gpus[device].maxCluster > 1);
  }
  return kInvalidValue;
}

Outcome cuDevicePrimaryCtxRetain(Handle *context, int device) {
  return give(context, &gpus[device]);
}
Outcome cuCtxGetCurrent(Handle *context) {
  return give(context, depth > 0 ? contexts.at(depth - 1) : nullptr);
}
Outcome cuCtxGetDevice(int *device) { return give(device, currentDevice(), needContext()); }
Outcome cuCtxGetId(Handle context, unsigned long long *id) {
  return give(id, static_cast<Context *>(context)->id);
}
Outcome cuStreamGetCtx(Handle stream, Handle *context) {
  return depth == 0 ? kNoContext : give(context, &contextOf(stream));
}
Outcome cuCtxPushCurrent_v2(Handle context) {
  return give(&contexts.at(depth++), static_cast<Context *>(context));
}
Outcome cuCtxPopCurrent_v2(Handle *context) { return give(context, contexts.at(--depth)); }

// Compiling, loading and launching

Outcome cuLinkCreate_v2(unsigned count, JitOption *options, void **values, Handle *link) {
  if (const Outcome outcome = needContextAndNoCapture(); outcome != kOk)
    return outcome;
  const auto log = std::find(options, options + count, JitOption::ErrorLog) - options;
  return give(link, new Link{static_cast<char *>(values[log])});
}

Outcome cuLinkAddData_v2(Handle handle, JitInput, void *data, size_t size, const char *, unsigned,
                         JitOption *, void **) {
  auto &link = *static_cast<Link *>(handle);
  const auto *ptx = static_cast<const char *>(data);
  if (state().rejectPtx || ptx[size - 1] != '\0') {
    std::strcpy(link.log, "ptxas application ptx input, line 1; fatal");
    return kInvalidPtx;
  }
  if (const char *line = std::strstr(ptx, ".version ");
      line && std::strtod(line + std::strlen(".version "), nullptr) > 8.75)
    return kPtxTooNew;
  ++state().ptxCompilations;
  return give(&link.cubin, std::string(kCubinMark) + ptx);
}

Outcome cuLinkComplete(Handle handle, void **cubin, size_t *size) {
  *size = static_cast<Link *>(handle)->cubin.size();
  return give(cubin, static_cast<Link *>(handle)->cubin.data());
}

Outcome cuLinkDestroy(Handle link) {
  delete static_cast<Link *>(link);
  return kOk;
}

Outcome cuLibraryLoadData(Handle *library, const void *code, JitOption *, void **, unsigned, int *,
                          void **, unsigned) {
  if (const Outcome outcome = needContextAndNoCapture(); outcome != kOk)
    return outcome;
  const std::string_view text = static_cast<const char *>(code);
  if (!text.starts_with(kCubinMark))
    return kInvalidValue;
  ++state().loadedLibraries;
  return give(library, new Library{std::string(text)});
}

Outcome cuLibraryUnload(Handle library) {
  --state().loadedLibraries;
  delete static_cast<Library *>(library);
  return kOk;
}

Outcome cuLibraryGetKernel(Handle *kernel, Handle handle, const char *symbol) {
  auto &library = *static_cast<Library *>(handle);
  const std::string &code = library.code;
  size_t at = code.find(std::string(".entry ") + symbol + "(");
  if (at == std::string::npos)
    return kInvalidValue;
  for (const size_t end = code.find(')', at); (at = code.find(".param", at + 1)) < end;)
    ++library.parameters;
  library.symbol = symbol;
  library.arch = std::stoi(code.substr(code.find(".target sm_") + std::strlen(".target sm_")));
  return give(kernel, handle);
}

Outcome cuKernelGetFunction(Handle *function, Handle kernel) {
  return give(function, kernel, needContextAndNoCapture());
}

Outcome cuKernelSetAttribute(KernelAttribute attribute, int value, Handle handle, int device) {
  auto &kernel = *static_cast<Library *>(handle);
  if (attribute == KernelAttribute::MaxDynamicSharedBytes)
    return give(&kernel.sharedBytes[device], value);
  return give(&kernel.largeClusters[device], value != 0);
}

Outcome cuOccupancyMaxPotentialClusterSize(int *size, Handle kernel, const LaunchConfig *config) {
  if (const Outcome outcome = needContextAndNoCapture(); outcome != kOk)
    return outcome;
  ++state().clusterQueries;
  return give(size, largestCluster(*static_cast<Library *>(kernel), *config, /*claimed=*/true));
}

Outcome cuOccupancyMaxActiveClusters(int *clusters, Handle kernel, const LaunchConfig *config) {
  int largest = 0;
  const Outcome outcome = cuOccupancyMaxPotentialClusterSize(&largest, kernel, config);
  return give(clusters, std::cmp_less_equal(clusterOf(*config), largest), outcome);
}

Outcome cuLaunchKernelEx(const LaunchConfig *config, Handle handle, void **parameters, void **) {
  const auto &kernel = *static_cast<Library *>(handle);
  if (depth == 0)
    return kNoContext;
  if (!isWellFormed(kernel, *config) || kernel.arch > gpus[currentDevice()].arch)
    return kInvalidValue;
  if (clusterOf(*config) > largestCluster(kernel, *config, /*claimed=*/false))
    return Outcome::InvalidClusterSize;
  const auto *overlap = findAttribute(*config, LaunchAttributeId::ProgrammaticStreamSerialization);
  recorded = {kernel.symbol,   currentDevice(),    kernel.arch,
              config->grid[0], clusterOf(*config), overlap && overlap->value[0] == 1,
              config->stream};
  for (size_t i = 0; i < std::min(kernel.parameters, recorded.parameters.size()); ++i)
    recorded.parameters[i] = *static_cast<uint64_t *>(parameters[i]);
  ++state().launches;
  return kOk;
}

// Memory

Outcome cuMemAlloc_v2(DevicePointer *address, size_t bytes) {
  if (const Outcome outcome = needContextAndNoCapture(); outcome != kOk)
    return outcome;
  return give(address, reinterpret_cast<DevicePointer>(std::malloc(bytes)));
}

Outcome cuMemFree_v2(DevicePointer address) {
  std::free(reinterpret_cast<void *>(address));
  return needContextAndNoCapture();
}

Outcome cuMemGetInfo_v2(size_t *free, size_t *total) { return give(free, *total = 1 << 30); }
Outcome cuMemcpyHtoDAsync_v2(DevicePointer to, const void *from, size_t bytes, Handle) {
  return copy(to, reinterpret_cast<DevicePointer>(from), bytes);
}
Outcome cuMemcpyDtoHAsync_v2(void *to, DevicePointer from, size_t bytes, Handle) {
  return copy(reinterpret_cast<DevicePointer>(to), from, bytes);
}
Outcome cuMemcpyDtoDAsync_v2(DevicePointer to, DevicePointer from, size_t bytes, Handle) {
  return copy(to, from, bytes);
}

// Streams, graphs and events

Outcome cuStreamCreate(Handle *stream, unsigned) { return give(stream, &anyHandle, needContext()); }
Outcome cuStreamDestroy_v2(Handle) { return kOk; }
Outcome cuStreamSynchronize(Handle stream) {
  return capturing && !stream ? kBreaksCapture : needContextAndNoCapture();
}
Outcome cuThreadExchangeStreamCaptureMode(CaptureMode *mode) {
  return give(mode, std::exchange(captureMode, *mode));
}
Outcome cuStreamBeginCapture_v2(Handle, CaptureMode) { return give(&capturing, true); }
Outcome cuStreamEndCapture(Handle, Handle *graph) {
  return give(graph, &anyHandle, capturing.exchange(false) ? kOk : kInvalidValue);
}
Outcome cuGraphInstantiateWithFlags(Handle *runnable, Handle graph, unsigned long long) {
  return give(runnable, graph);
}
Outcome cuGraphLaunch(Handle, Handle) { return needContext(); }
Outcome cuGraphDestroy(Handle) { return kOk; }
Outcome cuGraphExecDestroy(Handle) { return kOk; }
Outcome cuEventCreate(Handle *event, unsigned) { return give(event, &anyHandle, needContext()); }
Outcome cuEventDestroy_v2(Handle) { return kOk; }
Outcome cuEventRecord(Handle, Handle) { return needContext(); }
Outcome cuEventElapsedTime(float *milliseconds, Handle, Handle) { return give(milliseconds, 2.F); }
