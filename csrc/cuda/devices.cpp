#include "cuda/devices.hpp"

#include <unistd.h>

#include <cstdio>

namespace wlpeaks::cuda {
namespace {

constexpr char kAfterFork[] =
    "CUDA does not work in a process that was forked after it started; start workers with "
    "multiprocessing's \"spawn\" method";

int architecture_of(int device) {
  return 10 * attribute(cudaDevAttrComputeCapabilityMajor, device) +
         attribute(cudaDevAttrComputeCapabilityMinor, device);
}

std::string how_to_build_for(int device) {
  const std::string number = std::to_string(architecture_of(device));
  return "this build has no code for sm_" + number +
         "; reinstall wlpeaks with CUDAARCHS=" + number + " and an nvcc that supports it";
}

std::string fault_of(int device) {
  if (!attribute(cudaDevAttrMemoryPoolsSupported, device)) {
    return "it has no memory pools, as a fraction of a virtual GPU may not; use a whole GPU";
  }
  return architecture_of(device) < oldest_architecture() ? how_to_build_for(device) : "";
}

}  // namespace

void check(cudaError_t status) {
  if (status == cudaSuccess) return;
  cudaGetLastError();  // Clears it, so that a later call does not report it again.
  const std::string message = std::string("CUDA: ") + cudaGetErrorString(status);
  if (status == cudaErrorMemoryAllocation) throw OutOfMemory(message);
  if (status == cudaErrorDevicesUnavailable) {
    throw std::invalid_argument(message +
                                "; another process has it to itself, so choose another GPU");
  }
  if (int device;
      status == cudaErrorNoKernelImageForDevice && cudaGetDevice(&device) == cudaSuccess) {
    throw std::invalid_argument("cannot use cuda:" + std::to_string(device) + ": " +
                                how_to_build_for(device));
  }
  throw std::runtime_error(message);
}

// At exit the runtime may have gone already.
void report(cudaError_t status) {
  if (status != cudaSuccess && status != cudaErrorCudartUnloading) {
    std::fprintf(stderr, "wlpeaks: CUDA failed in clean-up: %s\n", cudaGetErrorString(status));
  }
}

bool is_forked() {
  static const pid_t first_user = getpid();
  return getpid() != first_user;
}

int attribute(cudaDeviceAttr which, int device) {
  int value = 0;
  check(cudaDeviceGetAttribute(&value, which, device));
  return value;
}

std::vector<Device> devices(std::string& reason) {
  int count = 0;
  const cudaError_t status =
      is_forked() ? cudaErrorInitializationError : cudaGetDeviceCount(&count);
  if (status != cudaSuccess) {
    cudaGetLastError();
    // Another library may have started CUDA in the parent.
    reason = status == cudaErrorInitializationError ? kAfterFork : cudaGetErrorString(status);
    return {};
  }
  std::vector<Device> found;
  for (int i = 0; i < count; ++i) {
    cudaDeviceProp properties;
    check(cudaGetDeviceProperties(&properties, i));
    found.push_back({properties.name, fault_of(i)});
  }
  return found;
}

// To put back a device by its number would make a context on GPU 0, which is every thread's
// default.
DeviceGuard::DeviceGuard(int device) {
  if (is_forked()) throw std::invalid_argument(kAfterFork);
  static const auto get = reinterpret_cast<int (*)(void**)>(driver_function("cuCtxGetCurrent"));
  if (!get) throw std::runtime_error("CUDA: the driver cannot be loaded");
  get(&previous_);
  check(cudaSetDevice(device));
}

DeviceGuard::~DeviceGuard() {
  static const auto set = reinterpret_cast<int (*)(void*)>(driver_function("cuCtxSetCurrent"));
  set(previous_);
}

}  // namespace wlpeaks::cuda
