// Holds the runtime's own declarations of the CUDA driver against the toolkit's. It only compiles.
#include "runtime/cuda/DriverApi.h"

#include <cuda.h>
#include <type_traits>

namespace samp::cuda {
namespace {

template <class Ours, class Theirs>
constexpr bool passedAlike() {
  if constexpr (std::is_pointer_v<Ours> != std::is_pointer_v<Theirs>)
    return false;
  else if constexpr (!std::is_pointer_v<Ours>)
    return sizeof(Ours) == sizeof(Theirs);
  else if constexpr (std::is_void_v<std::remove_pointer_t<Ours>>)
    return true;
  else
    return passedAlike<std::remove_pointer_t<Ours>, std::remove_pointer_t<Theirs>>();
}

template <class... Ours, class... Theirs>
constexpr bool calledAlike(Outcome (*)(Ours...), CUresult (*)(Theirs...)) {
  return (passedAlike<Ours, Theirs>() && ...);
}

#define SAMP_CHECK(name, symbol, ...)                                                              \
  static_assert(calledAlike(decltype(DriverApi::name)(), decltype (&symbol)()));
SAMP_CUDA_FUNCTIONS(SAMP_CHECK)

constexpr bool same(auto ours, auto theirs) {
  return static_cast<int>(ours) == static_cast<int>(theirs);
}

static_assert(same(Outcome::Success, CUDA_SUCCESS));
static_assert(same(Outcome::InvalidClusterSize, CUDA_ERROR_INVALID_CLUSTER_SIZE));
static_assert(same(DeviceAttribute::Multiprocessors, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT));
static_assert(same(DeviceAttribute::L2Bytes, CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE));
static_assert(same(DeviceAttribute::ThreadsPerMultiprocessor,
                   CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR));
static_assert(same(DeviceAttribute::Major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR));
static_assert(same(DeviceAttribute::Minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR));
static_assert(same(DeviceAttribute::ClusterLaunch, CU_DEVICE_ATTRIBUTE_CLUSTER_LAUNCH));
static_assert(same(KernelAttribute::MaxDynamicSharedBytes,
                   CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES));
static_assert(same(KernelAttribute::NonPortableClusterAllowed,
                   CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED));
static_assert(same(JitOption::ErrorLog, CU_JIT_ERROR_LOG_BUFFER));
static_assert(same(JitOption::ErrorLogBytes, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES));
static_assert(same(JitInput::Ptx, CU_JIT_INPUT_PTX));
static_assert(same(CaptureMode::Global, CU_STREAM_CAPTURE_MODE_GLOBAL));
static_assert(same(CaptureMode::ThreadLocal, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL));
static_assert(same(CaptureMode::Relaxed, CU_STREAM_CAPTURE_MODE_RELAXED));
static_assert(same(LaunchAttributeId::ClusterDimension, CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION));
static_assert(same(LaunchAttributeId::ProgrammaticStreamSerialization,
                   CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION));
static_assert(same(kNonBlockingStream, CU_STREAM_NON_BLOCKING));

static_assert(sizeof(LaunchAttribute) == sizeof(CUlaunchAttribute));
static_assert(offsetof(LaunchAttribute, value) == offsetof(CUlaunchAttribute, value));
static_assert(offsetof(LaunchConfig, block) == offsetof(CUlaunchConfig, blockDimX));
static_assert(offsetof(LaunchConfig, sharedBytes) == offsetof(CUlaunchConfig, sharedMemBytes));
static_assert(offsetof(LaunchConfig, stream) == offsetof(CUlaunchConfig, hStream));
static_assert(offsetof(LaunchConfig, attributes) == offsetof(CUlaunchConfig, attrs));
static_assert(offsetof(LaunchConfig, attributeCount) == offsetof(CUlaunchConfig, numAttrs));

} // namespace
} // namespace samp::cuda
