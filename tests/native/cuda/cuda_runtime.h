// A stand-in for the part of CUDA that wlpeaks uses, so that the same source runs on a CPU.
//
// It is as unhelpful as CUDA is allowed to be. A warp runs all the way to its next barrier before
// another starts. Queued work runs only when its stream is waited for. New memory holds rubbish,
// and comes from malloc at its exact size, where ASan watches it.
#pragma once

#include <math.h>

#include <cstdint>
#include <cstring>
#include <functional>
#include <string>

#define __global__
#define __device__
#define __forceinline__ inline
#define __grid_constant__
#define __launch_bounds__(...)
#define __CUDA_ARCH_LIST__ 750, 900

struct dim3 {
  dim3(unsigned x = 1) : x(x) {}
  unsigned x;
};
extern thread_local dim3 threadIdx, blockIdx, gridDim;

char* block_memory();
int __syncthreads_or(int predicate);
inline void __syncthreads() { __syncthreads_or(0); }

// Waits for the whole warp, and returns what each of its lanes gave.
const uint64_t* exchange_in_warp(unsigned mask, uint64_t value);
inline void __syncwarp() { exchange_in_warp(~0u, 0); }

// A lane that does not exist stands for the caller's own.
template <class T>
T __shfl_sync(unsigned mask, T value, unsigned lane) {
  uint64_t bits = 0;
  std::memcpy(&bits, &value, sizeof value);
  std::memcpy(&value, exchange_in_warp(mask, bits) + (lane < 32 ? lane : threadIdx.x % 32),
              sizeof value);
  return value;
}

template <class T>
T __shfl_up_sync(unsigned mask, T value, unsigned delta) {
  return __shfl_sync(mask, value, threadIdx.x % 32 - delta);
}

template <class T>
T __shfl_down_sync(unsigned mask, T value, unsigned delta) {
  return __shfl_sync(mask, value, threadIdx.x % 32 + delta);
}

inline int __popc(unsigned x) { return __builtin_popcount(x); }
inline int __ffs(int x) { return __builtin_ffs(x); }

inline unsigned __funnelshift_r(unsigned low, unsigned high, unsigned shift) {
  return unsigned((uint64_t(high) << 32 | low) >> shift % 32);
}

inline unsigned __byte_perm(unsigned x, unsigned y, unsigned selector) {
  const uint64_t bytes = uint64_t(y) << 32 | x;
  unsigned result = 0;
  for (int i = 0; i < 4; ++i) result |= (bytes >> 8 * (selector >> 4 * i & 7) & 0xFF) << 8 * i;
  return result;
}

template <class T>
T atomicAdd(T* address, T value) {
  return __atomic_fetch_add(address, value, __ATOMIC_RELAXED);
}

inline double atomicAdd(double* address, double value) {
  double old = 0, sum = value;
  while (
      !__atomic_compare_exchange(address, &old, &sum, true, __ATOMIC_RELAXED, __ATOMIC_RELAXED)) {
    sum = old + value;
  }
  return old;
}

enum cudaError_t {
  cudaSuccess,
  cudaErrorInvalidValue,
  cudaErrorMemoryAllocation,
  cudaErrorCudartUnloading,
  cudaErrorInitializationError,
  cudaErrorDevicesUnavailable,
  cudaErrorNoKernelImageForDevice,
};
enum cudaMemcpyKind { cudaMemcpyHostToDevice, cudaMemcpyDeviceToHost, cudaMemcpyDeviceToDevice };
enum cudaDeviceAttr {
  cudaDevAttrComputeCapabilityMajor,
  cudaDevAttrComputeCapabilityMinor,
  cudaDevAttrMaxSharedMemoryPerBlockOptin,
  cudaDevAttrMemoryPoolsSupported,
};
enum {
  cudaStreamNonBlocking,
  cudaMemAllocationTypePinned,
  cudaMemLocationTypeDevice,
  cudaMemPoolAttrReleaseThreshold,
  cudaFuncAttributeMaxDynamicSharedMemorySize,
};
using cudaStream_t = struct Stream*;
using cudaMemPool_t = struct Pool*;

struct cudaDeviceProp {
  const char* name = "emulated GPU";
};
struct cudaMemPoolProps {
  int allocType;
  struct {
    int type, id;
  } location;
};
struct cudaLaunchConfig_t {
  dim3 gridDim, blockDim;
  size_t dynamicSmemBytes;
  cudaStream_t stream;
};

const char* cudaGetErrorString(cudaError_t status);
inline cudaError_t cudaGetLastError() { return cudaSuccess; }
inline cudaError_t cudaGetDeviceProperties(cudaDeviceProp*, int) { return cudaSuccess; }
inline cudaError_t cudaMemPoolSetAttribute(cudaMemPool_t, int, void*) { return cudaSuccess; }

cudaError_t cudaGetDeviceCount(int* count);
cudaError_t cudaGetDevice(int* device);
cudaError_t cudaSetDevice(int device);
cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr which, int device);
cudaError_t cudaDeviceSynchronize();
cudaError_t cudaMemGetInfo(size_t* free, size_t* total);
cudaError_t cudaMemPoolCreate(cudaMemPool_t* pool, const cudaMemPoolProps* properties);
cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, int flags);
cudaError_t cudaStreamSynchronize(cudaStream_t stream);
cudaError_t cudaMalloc(void** memory, size_t bytes);
cudaError_t cudaFree(void* memory);
cudaError_t cudaMallocHost(void** memory, size_t bytes);
cudaError_t cudaMallocFromPoolAsync(void** memory, size_t bytes, cudaMemPool_t, cudaStream_t);
cudaError_t cudaFreeHost(void* memory);
cudaError_t cudaFreeAsync(void* memory, cudaStream_t stream);
cudaError_t cudaMemsetAsync(void* memory, int value, size_t bytes, cudaStream_t stream);
cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind, cudaStream_t);

cudaError_t allow_shared_memory(const void* kernel, int bytes);
cudaError_t queue_kernel(const cudaLaunchConfig_t& config, const void* kernel,
                         std::string parameters, std::function<void()> thread);

template <class Kernel>
cudaError_t cudaFuncSetAttribute(Kernel* kernel, int, int bytes) {
  return allow_shared_memory(reinterpret_cast<const void*>(kernel), bytes);
}

template <class Kernel, class... Arguments>
cudaError_t cudaLaunchKernelEx(const cudaLaunchConfig_t* config, Kernel* kernel,
                               Arguments... arguments) {
  std::string parameters;  // As a GPU has them in its constant memory.
  const auto append = [&](const auto& argument) {
    parameters.resize((parameters.size() + alignof(decltype(argument)) - 1) &
                      -alignof(decltype(argument)));
    parameters.append(reinterpret_cast<const char*>(&argument), sizeof argument);
  };
  (append(arguments), ...);
  return queue_kernel(*config, reinterpret_cast<const void*>(kernel), parameters,
                      [=] { kernel(arguments...); });
}
