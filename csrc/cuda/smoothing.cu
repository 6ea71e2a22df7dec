// Smoothing. A block filters a tile in shared memory, down its columns and then along its rows, so
// a map is read and written once. A filter too wide for that takes two kernels and scratch memory.
#include "cuda/device.cuh"

namespace wlpeaks::cuda {
namespace {

constexpr int kRows = 32, kSpan = 128;   // The span includes the halo.
constexpr int kPitch = kSpan + 1;        // A column then has a pixel in every bank.
constexpr int kStep = kThreads / kSpan;  // So many threads share a column.
constexpr int kAtOnce = 8;               // Neighbouring sums share their loads.
constexpr int kMaxTiledRadius = 32;

// A valid pixel's value and weight, which are filtered together.
template <class T>
struct alignas(2 * sizeof(T)) Weighted {
  T value, weight;
  static __device__ Weighted of(T pixel) {
    return pixel == pixel ? Weighted{pixel, 1} : Weighted{0, 0};
  }
  WLP_INLINE Weighted operator+(Weighted b) const { return {value + b.value, weight + b.weight}; }
  WLP_INLINE friend Weighted operator*(T a, Weighted b) { return {a * b.value, a * b.weight}; }
};

template <class T>
__device__ __forceinline__ T smoothed(Weighted<T> sum, T own, uint32_t steps) {
  using Bits = std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>;
  return own == own ? keep_plateau<Bits>(sum.value / sum.weight, own, steps) : own;
}

struct Tiles {
  int width, down, across;  // A tile's own columns, and how many tiles a map has.
  int columns_at, bytes;    // In shared memory, the filtered columns follow the pixels.
  uint32_t steps;

  Tiles(const Maps& maps, const Smoothing& smoothing)
      : width(greater((kSpan - 2 * smoothing.radius) / kAtOnce, 1) * kAtOnce),
        down(ceil_div(maps.ny, kRows)),
        across(ceil_div(maps.nx, width)),
        columns_at((kRows + 2 * smoothing.radius) * kPitch * (maps.is_double ? 8 : 4)),
        bytes(columns_at + kRows * kPitch * (maps.is_double ? 16 : 8)),
        steps(rounding_steps(smoothing.radius)) {}
};

template <class T>
class Smoother {
 public:
  __device__ Smoother(const Maps& maps, const Smoothing& smoothing, const Tiles& tiles)
      : maps_(maps), smoothing_(smoothing), tiles_(tiles), radius_(smoothing.radius) {}

  __device__ __forceinline__ void smooth_tile(int64_t map, int top, int left, T* out) {
    top_ = top;
    left_ = left;
    __syncthreads();  // The last tile is no longer in use.
    if (__syncthreads_or(load(map))) {
      filter<Weighted<T>>([](T pixel) { return Weighted<T>::of(pixel); },
                          [](Weighted<T> sum) { return sum; });
    } else {
      const T weight = filtered_constant(filtered_constant(1));
      filter<T>([](T pixel) { return pixel; }, [=](T sum) { return Weighted<T>{sum, weight}; });
    }
    store(out);
  }

 private:
  // Row 0 and column 0 are the halo's first.
  static __device__ T* pixel(int y, int x) { return shared_array<T>(0) + y * kPitch + x; }
  __device__ int own_rows() const { return lesser(kRows, maps_.ny - top_); }
  __device__ int own_columns() const { return lesser(tiles_.width, maps_.nx - left_); }
  __device__ const T* taps() const { return static_cast<const T*>(smoothing_.taps); }

  // Invalid pixels, and those beyond the map, become NaN. Returns whether this thread met any.
  __device__ __forceinline__ bool load(int64_t map) const {
    const int x = threadIdx.x % kSpan, first = threadIdx.x / kSpan, rows = kRows + 2 * radius_;
    const int column = resolve_index(left_ - radius_ + x, maps_.nx, smoothing_.periodic),
              top = top_ - radius_;
    const T* pixels = pixels_of<T>(maps_, map);
    // Rows [inside, end) of this thread's lie in the map. They are read together, and seldom again.
    const int inside = first + ceil_div(greater(-top - first, 0), kStep) * kStep;
    const int end = column < 0 ? 0 : lesser(rows, maps_.ny - top);
    const T* from = pixels + (int64_t(top + inside) * maps_.nx + column);
    T squares = 0;
    WLP_UNROLL_ON_GPU
    for (int y = inside; y < end; y += kStep, from += kStep * maps_.nx) {
      *pixel(y, x) = *from;
      squares = fma(*pixel(y, x), *pixel(y, x), squares);
    }
    const bool is_plain = squares < T(1e30) && !maps_.byte_swapped && !maps_.mask;
    if (is_plain && inside == first && end == rows) return false;
    bool any_invalid = false;
    WLP_NO_UNROLL
    for (int y = first; y < rows; y += kStep) {
      const bool was_read = inside <= y && y < end;
      if (was_read && is_plain) continue;
      const int row = resolve_index(top + y, maps_.ny, smoothing_.periodic);
      const int64_t i = int64_t(row) * maps_.nx + column;
      const T value = (row | column) < 0
                          ? not_a_number<T>()
                          : checked(maps_, map, i, was_read ? *pixel(y, x) : pixels[i]);
      any_invalid |= (*pixel(y, x) = value) != value;
    }
    return any_invalid;
  }

  __device__ __forceinline__ T filtered_constant(T value) const {
    T sum[1];
    filter_symmetric(taps(), radius_, [=](int, int) { return value; }, sum);
    return sum[0];
  }

  // The results replace the tile's own pixels.
  template <class Value, class Widen, class WithWeight>
  __device__ __forceinline__ void filter(Widen widen, WithWeight with_weight) const {
    Value* columns = shared_array<Value>(tiles_.columns_at);
    Value sums[kAtOnce];
    WLP_NO_UNROLL
    for (int y = threadIdx.x / kSpan * kAtOnce; y < own_rows(); y += kStep * kAtOnce) {
      const int x = threadIdx.x % kSpan;
      if (x >= own_columns() + 2 * radius_) break;
      const T* first = pixel(radius_ + y, x);
      filter_symmetric(
          taps(), radius_, [&](int k, int n) { return widen(first[(k + n) * kPitch]); }, sums);
      WLP_UNROLL
      for (int n = 0; n < kAtOnce; ++n) columns[(y + n) * kPitch + x] = sums[n];
    }
    __syncthreads();
    WLP_NO_UNROLL
    for (int x = threadIdx.x / 32 * kAtOnce; x < own_columns(); x += kWarps * kAtOnce) {
      const Value* first = columns + lane_index() * kPitch + radius_ + x;
      filter_symmetric(taps(), radius_, [&](int k, int n) { return first[k + n]; }, sums);
      T* own = pixel(radius_ + lane_index(), radius_ + x);
      WLP_UNROLL
      for (int n = 0; n < kAtOnce; ++n)
        own[n] = smoothed(with_weight(sums[n]), own[n], tiles_.steps);
    }
    __syncthreads();
  }

  __device__ __forceinline__ void store(T* out) const {
    const int x = threadIdx.x % kSpan, first = threadIdx.x / kSpan;
    if (x >= own_columns()) return;
    out += int64_t(top_ + first) * maps_.nx + left_ + x;
    const T* end = pixel(radius_ + own_rows(), 0);
    const int64_t step = kStep * maps_.nx;
    WLP_NO_UNROLL
    for (const T* from = pixel(radius_ + first, radius_ + x); from < end;
         from += kStep * kPitch, out += step)
      *out = *from;
  }

  const Maps& maps_;
  const Smoothing& smoothing_;
  const Tiles& tiles_;
  const int radius_;
  int top_ = 0, left_ = 0;
};

template <class T>
__global__ void __launch_bounds__(kThreads, sizeof(T) == 4 ? 3 : 1)
    smooth_kernel(const __grid_constant__ Maps maps, const __grid_constant__ Smoothing smoothing,
                  const __grid_constant__ Tiles tiles, T* out) {
  Smoother<T> smoother(maps, smoothing, tiles);
  const int per_map = tiles.down * tiles.across;
  for (int64_t block = blockIdx.x; block < maps.count * per_map; block += gridDim.x) {
    const int64_t map = block / per_map;
    const int tile = int(block - map * per_map);
    smoother.smooth_tile(map, tile / tiles.across * kRows, tile % tiles.across * tiles.width,
                         out + map * maps.pixels());
  }
}

template <class T, class Read>
__device__ __forceinline__ Weighted<T> filter_along(const Smoothing& smoothing, int at, int size,
                                                    Read read) {
  Weighted<T> sum[1];
  filter_symmetric(
      static_cast<const T*>(smoothing.taps), smoothing.radius,
      [&](int k, int) {
        const int i = resolve_index(at + k, size, smoothing.periodic);
        return i < 0 ? Weighted<T>{0, 0} : read(i);
      },
      sum);
  return sum[0];
}

template <class T>
__global__ void smooth_columns_kernel(Maps maps, Smoothing smoothing, Weighted<T>* out) {
  for_each_pixel(maps.count, maps.ny, maps.nx, [&](int64_t map, int y, int x, int64_t i) {
    out[i] = filter_along<T>(smoothing, y, maps.ny, [&](int row) {
      return Weighted<T>::of(read_pixel<T>(maps, map, int64_t(row) * maps.nx + x));
    });
  });
}

template <class T>
__global__ void smooth_rows_kernel(Maps maps, Smoothing smoothing, uint32_t steps,
                                   const Weighted<T>* columns, T* out) {
  for_each_pixel(maps.count, maps.ny, maps.nx, [&](int64_t map, int y, int x, int64_t i) {
    const Weighted<T> sum =
        filter_along<T>(smoothing, x, maps.nx, [&](int column) { return columns[i - x + column]; });
    out[i] = smoothed(sum, read_pixel<T>(maps, map, int64_t(y) * maps.nx + x), steps);
  });
}

}  // namespace

int64_t smoothing_scratch(const Maps& maps, const Smoothing& smoothing, const Queue& queue) {
  const bool is_tiled =
      smoothing.radius <= kMaxTiledRadius && Tiles(maps, smoothing).bytes <= queue.shared_bytes;
  return is_tiled ? 0 : maps.pixels() * (maps.is_double ? 16 : 8);
}

void launch_smooth(const Maps& maps, const Smoothing& smoothing, void* scratch, void* out,
                   const Queue& queue) {
  const Tiles tiles(maps, smoothing);
  with_precision(maps, [&](auto zero) {
    using T = decltype(zero);
    if (!smoothing_scratch(maps, smoothing, queue)) {
      return launch(smooth_kernel<T>, {maps.count * tiles.down * tiles.across, tiles.bytes}, queue,
                    maps, smoothing, tiles, static_cast<T*>(out));
    }
    const Grid grid = thread_for_each(maps.count * maps.pixels());
    auto* columns = static_cast<Weighted<T>*>(scratch);
    launch(smooth_columns_kernel<T>, grid, queue, maps, smoothing, columns);
    launch(smooth_rows_kernel<T>, grid, queue, maps, smoothing, tiles.steps, columns,
           static_cast<T*>(out));
  });
}

}  // namespace wlpeaks::cuda
