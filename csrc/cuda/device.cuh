// What the kernels have in common.
#pragma once

#include "core/pixels.hpp"
#include "core/random.hpp"
#include "cuda/kernels.hpp"

namespace wlpeaks::cuda {

constexpr int kThreads = 256, kWarps = kThreads / 32;
constexpr unsigned kAllLanes = 0xFFFFFFFFu;
constexpr int kMaxSharedBytes = 64 << 10;  // Turing's limit, the lowest.

#ifdef __CUDACC__
__device__ inline char* block_memory() {
  extern __shared__ __align__(16) char memory[];
  return memory;
}
#endif

// Kernels loop over their work, so any number of blocks is enough.
template <class... Parameters, class... Arguments>
void launch(void (*kernel)(Parameters...), int64_t blocks, int shared_bytes, cudaStream_t stream,
            Arguments... arguments) {
  if (blocks == 0) return;
  if (shared_bytes > 48 << 10) {
    check(
        cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, kMaxSharedBytes));
  }
  cudaLaunchConfig_t config = {};
  config.gridDim = dim3(unsigned(lesser<int64_t>(blocks, 1 << 30)));
  config.blockDim = dim3(kThreads);
  config.dynamicSmemBytes = shared_bytes;
  config.stream = stream;
  check(cudaLaunchKernelEx(&config, kernel, arguments...));
}

inline int64_t blocks_for(int64_t items) { return ceil_div<int64_t>(items, kThreads); }

template <class Visit>
__device__ __forceinline__ void for_each_item(int64_t items, Visit visit) {
  const int64_t step = int64_t(gridDim.x) * kThreads;
  for (int64_t i = int64_t(blockIdx.x) * kThreads + threadIdx.x; i < items; i += step) visit(i);
}

__device__ __forceinline__ float swap_bytes(float x) {
  return bit_cast<float>(__byte_perm(bit_cast<uint32_t>(x), 0, 0x0123));
}

__device__ __forceinline__ double swap_bytes(double x) {
  const uint64_t bits = bit_cast<uint64_t>(x);
  return bit_cast<double>(uint64_t(__byte_perm(uint32_t(bits), 0, 0x0123)) << 32 |
                          __byte_perm(uint32_t(bits >> 32), 0, 0x0123));
}

template <class T>
__device__ __forceinline__ T read_pixel(const Maps& maps, int64_t map, int64_t pixel) {
  const T value = static_cast<const T*>(maps.data)[map * maps.pixels() + pixel];
  return maps.byte_swapped ? swap_bytes(value) : value;
}

template <class T>
__device__ __forceinline__ bool is_valid(const Maps& maps, int64_t map, int64_t pixel, T value) {
  return holds_data<T>(value) && (!maps.mask || maps.mask[map * maps.mask_stride + pixel]);
}

}  // namespace wlpeaks::cuda
