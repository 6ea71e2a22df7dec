// What the kernels have in common.
#pragma once

#include "core/pixels.hpp"
#include "cuda/kernels.hpp"

namespace wlpeaks::cuda {

constexpr int kThreads = 256, kWarps = kThreads / 32;
constexpr unsigned kAllLanes = 0xFFFFFFFFu;

#ifdef __CUDACC__
__device__ inline char* block_memory() {
  extern __shared__ __align__(16) char memory[];
  return memory;
}
#endif

template <class Item>
__device__ __forceinline__ Item* shared_array(int offset) {
  return reinterpret_cast<Item*>(block_memory() + offset);
}

// Kernels loop over their work, so any number of blocks is enough.
struct Grid {
  int64_t blocks;
  int shared_bytes = 0, threads = kThreads;
};

inline Grid thread_for_each(int64_t items) { return {ceil_div<int64_t>(items, kThreads)}; }
inline Grid warp_for_each(int64_t items) { return {ceil_div<int64_t>(items, kWarps)}; }

template <class... Parameters, class... Arguments>
void launch(void (*kernel)(Parameters...), const Grid& grid, const Queue& queue,
            Arguments... arguments) {
  if (grid.blocks == 0) return;
  if (grid.shared_bytes > 48 << 10) {
    check(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                               queue.shared_bytes));
  }
  cudaLaunchConfig_t config = {};
  config.gridDim = dim3(unsigned(lesser<int64_t>(grid.blocks, 1 << 30)));
  config.blockDim = dim3(grid.threads);
  config.dynamicSmemBytes = grid.shared_bytes;
  config.stream = queue.stream;
  check(cudaLaunchKernelEx(&config, kernel, arguments...));
}

// Calls visit(T{}) with the type of the maps' pixels.
template <class Visit>
void with_precision(const Maps& maps, Visit visit) {
  maps.is_double ? visit(double{}) : visit(float{});
}

template <class Visit>
__device__ __forceinline__ void for_each_item(int64_t items, Visit visit) {
  const int64_t step = int64_t(gridDim.x) * kThreads;
  for (int64_t i = int64_t(blockIdx.x) * kThreads + threadIdx.x; i < items; i += step) visit(i);
}

// Calls visit(map, y, x, index) for each pixel of `count` maps of this shape.
template <class Visit>
__device__ __forceinline__ void for_each_pixel(int64_t count, int ny, int nx, Visit visit) {
  for_each_item(count * ny * nx, [&](int64_t i) {
    const int64_t line = i / nx, map = line / ny;
    visit(map, int(line - map * ny), int(i - line * nx), i);
  });
}

// A whole warp calls visit(map, part) for each of the parts of each map.
template <class Visit>
__device__ __forceinline__ void for_each_part(int64_t count, int parts, Visit visit) {
  const int64_t step = int64_t(gridDim.x) * kWarps;
  for (int64_t i = int64_t(blockIdx.x) * kWarps + threadIdx.x / 32; i < count * parts; i += step) {
    const int64_t map = i / parts;
    visit(map, int(i - map * parts));
  }
}

__device__ __forceinline__ int lane_index() { return threadIdx.x % 32; }

// The first lane gets the sum, in the order of core/means.hpp.
template <class T>
__device__ __forceinline__ T sum_over_warp(T value) {
  WLP_UNROLL
  for (int half = 16; half > 0; half /= 2) value += __shfl_down_sync(kAllLanes, value, half);
  return value;
}

// Four pixels in a row, which move as 16 bytes at a time wherever they are so aligned.
template <class T>
struct alignas(16) Quad {
  T at[4];
};

__device__ __forceinline__ bool is_aligned(const void* address) {
  return reinterpret_cast<std::uintptr_t>(address) % 16 == 0;
}

// Only the first `count` are read, and the others are 0.
template <class T>
__device__ __forceinline__ Quad<T> read_quad(const T* from, int count = 4) {
  if (count >= 4 && is_aligned(from)) return *reinterpret_cast<const Quad<T>*>(from);
  Quad<T> quad;
  WLP_UNROLL
  for (int i = 0; i < 4; ++i) quad.at[i] = i < count ? from[i] : 0;
  return quad;
}

template <class T>
__device__ __forceinline__ void write_quad(T* to, const Quad<T>& quad, int count) {
  if (count >= 4 && is_aligned(to)) {
    *reinterpret_cast<Quad<T>*>(to) = quad;
    return;
  }
  WLP_UNROLL
  for (int i = 0; i < 4; ++i) {
    if (i < count) to[i] = quad.at[i];
  }
}

// Calls visit(first pixel, how many) for this lane's quads of one run of core/means.hpp.
template <class Visit>
__device__ __forceinline__ void for_each_quad_of_run(int64_t pixels, int run, Visit visit) {
  const int64_t first = int64_t(run) * kMeanRun;
  const int size = int(lesser<int64_t>(kMeanRun, pixels - first));
  for (int i = 4 * lane_index(); i < size; i += kMeanLanes) visit(first + i, size - i);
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
__device__ __forceinline__ const T* pixels_of(const Maps& maps, int64_t map) {
  return static_cast<const T*>(maps.data) + map * maps.pixels();
}

__device__ __forceinline__ const uint8_t* mask_of(const Maps& maps, int64_t map) {
  return maps.mask ? maps.mask + map * maps.mask_stride : nullptr;
}

// A stored pixel in native byte order, or NaN if it is invalid.
template <class T>
__device__ __forceinline__ T checked(const Maps& maps, int64_t map, int64_t pixel, T stored) {
  const T value = maps.byte_swapped ? swap_bytes(stored) : stored;
  const bool is_valid = holds_data<T>(value) && (!maps.mask || mask_of(maps, map)[pixel]);
  return is_valid ? value : not_a_number<T>();
}

template <class T>
__device__ __forceinline__ T read_pixel(const Maps& maps, int64_t map, int64_t pixel) {
  return checked(maps, map, pixel, pixels_of<T>(maps, map)[pixel]);
}

}  // namespace wlpeaks::cuda
