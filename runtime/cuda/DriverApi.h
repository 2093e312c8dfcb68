// The part of the CUDA driver's interface that the runtime calls, so that it builds with no
// toolkit. test/runtime/DriverApiCheck.cpp holds these declarations against cuda.h.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace samp::cuda {

/// Any of the driver's opaque pointers: a context, stream, library, kernel, graph or event.
using Handle = void *;
using DevicePointer = uint64_t;

/// 12.0 brought kernels that are not tied to a context, and 12.1 the PTX that clusters use.
inline constexpr int kOldestDriver = 12010;
/// From 12.3 a launch with programmatic stream serialization can be captured in a graph.
inline constexpr int kDriverThatCapturesOverlap = 12030;

enum class Outcome : int { Success = 0, InvalidClusterSize = 912 };

enum class DeviceAttribute : int {
  Multiprocessors = 16,
  L2Bytes = 38,
  ThreadsPerMultiprocessor = 39,
  Major = 75,
  Minor = 76,
  ClusterLaunch = 120,
};

enum class KernelAttribute : int { MaxDynamicSharedBytes = 8, NonPortableClusterAllowed = 14 };
enum class JitOption : int { ErrorLog = 5, ErrorLogBytes = 6 };
enum class JitInput : int { Ptx = 1 };
enum class CaptureMode : int { Global = 0, ThreadLocal = 1, Relaxed = 2 };
enum class LaunchAttributeId : int { ClusterDimension = 4, ProgrammaticStreamSerialization = 6 };

inline constexpr unsigned kNonBlockingStream = 1;

struct LaunchAttribute {
  LaunchAttributeId id;
  alignas(8) std::array<unsigned, 16> value;
};

struct LaunchConfig {
  std::array<unsigned, 3> grid;
  std::array<unsigned, 3> block;
  unsigned sharedBytes;
  Handle stream;
  LaunchAttribute *attributes;
  unsigned attributeCount;
};

/// X(our name, the driver's symbol, parameters...). Each returns an `Outcome`.
// clang-format off
#define SAMP_CUDA_FUNCTIONS(X)                                                                     \
  X(init, cuInit, unsigned)                                                                        \
  X(driverVersion, cuDriverGetVersion, int *)                                                      \
  X(errorName, cuGetErrorName, Outcome, const char **)                                             \
  X(errorString, cuGetErrorString, Outcome, const char **)                                         \
  X(deviceCount, cuDeviceGetCount, int *)                                                          \
  X(device, cuDeviceGet, int *, int)                                                               \
  X(deviceName, cuDeviceGetName, char *, int, int)                                                 \
  X(deviceAttribute, cuDeviceGetAttribute, int *, DeviceAttribute, int)                            \
  X(retainPrimaryContext, cuDevicePrimaryCtxRetain, Handle *, int)                                 \
  X(currentContext, cuCtxGetCurrent, Handle *)                                                     \
  X(currentDevice, cuCtxGetDevice, int *)                                                          \
  X(contextId, cuCtxGetId, Handle, unsigned long long *)                                           \
  X(streamContext, cuStreamGetCtx, Handle, Handle *)                                               \
  X(pushContext, cuCtxPushCurrent_v2, Handle)                                                      \
  X(popContext, cuCtxPopCurrent_v2, Handle *)                                                      \
  X(createLink, cuLinkCreate_v2, unsigned, JitOption *, void **, Handle *)                         \
  X(addToLink, cuLinkAddData_v2, Handle, JitInput, void *, size_t, const char *, unsigned,         \
    JitOption *, void **)                                                                          \
  X(completeLink, cuLinkComplete, Handle, void **, size_t *)                                       \
  X(destroyLink, cuLinkDestroy, Handle)                                                            \
  X(loadLibrary, cuLibraryLoadData, Handle *, const void *, JitOption *, void **, unsigned, int *, \
    void **, unsigned)                                                                             \
  X(unloadLibrary, cuLibraryUnload, Handle)                                                        \
  X(libraryKernel, cuLibraryGetKernel, Handle *, Handle, const char *)                             \
  X(kernelFunction, cuKernelGetFunction, Handle *, Handle)                                         \
  X(setKernelAttribute, cuKernelSetAttribute, KernelAttribute, int, Handle, int)                   \
  X(maxActiveClusters, cuOccupancyMaxActiveClusters, int *, Handle, const LaunchConfig *)          \
  X(maxClusterSize, cuOccupancyMaxPotentialClusterSize, int *, Handle, const LaunchConfig *)       \
  X(launch, cuLaunchKernelEx, const LaunchConfig *, Handle, void **, void **)                      \
  X(allocate, cuMemAlloc_v2, DevicePointer *, size_t)                                              \
  X(release, cuMemFree_v2, DevicePointer)                                                          \
  X(memoryInfo, cuMemGetInfo_v2, size_t *, size_t *)                                               \
  X(copyToDevice, cuMemcpyHtoDAsync_v2, DevicePointer, const void *, size_t, Handle)               \
  X(copyToHost, cuMemcpyDtoHAsync_v2, void *, DevicePointer, size_t, Handle)                       \
  X(copyOnDevice, cuMemcpyDtoDAsync_v2, DevicePointer, DevicePointer, size_t, Handle)              \
  X(createStream, cuStreamCreate, Handle *, unsigned)                                              \
  X(destroyStream, cuStreamDestroy_v2, Handle)                                                     \
  X(synchronizeStream, cuStreamSynchronize, Handle)                                                \
  X(exchangeCaptureMode, cuThreadExchangeStreamCaptureMode, CaptureMode *)                         \
  X(beginCapture, cuStreamBeginCapture_v2, Handle, CaptureMode)                                    \
  X(endCapture, cuStreamEndCapture, Handle, Handle *)                                              \
  X(instantiateGraph, cuGraphInstantiateWithFlags, Handle *, Handle, unsigned long long)           \
  X(launchGraph, cuGraphLaunch, Handle, Handle)                                                    \
  X(destroyGraph, cuGraphDestroy, Handle)                                                          \
  X(destroyGraphExec, cuGraphExecDestroy, Handle)                                                  \
  X(createEvent, cuEventCreate, Handle *, unsigned)                                                \
  X(destroyEvent, cuEventDestroy_v2, Handle)                                                       \
  X(recordEvent, cuEventRecord, Handle, Handle)                                                    \
  X(elapsedTime, cuEventElapsedTime, float *, Handle, Handle)
// clang-format on

struct DriverApi {
#define SAMP_DECLARE(name, symbol, ...) Outcome (*name)(__VA_ARGS__) = nullptr;
  SAMP_CUDA_FUNCTIONS(SAMP_DECLARE)
#undef SAMP_DECLARE
};

} // namespace samp::cuda
