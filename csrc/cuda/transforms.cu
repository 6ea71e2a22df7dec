// The kernels that turn maps into other maps.
#include "cuda/device.cuh"

namespace wlpeaks::cuda {
namespace {

// Calls visit(map, y, x, index) for each pixel of `count` maps of this shape.
template <class Visit>
__device__ __forceinline__ void for_each_pixel(int64_t count, int ny, int nx, Visit visit) {
  for_each_item(count * ny * nx, [&](int64_t i) {
    const int64_t line = i / nx, map = line / ny;
    visit(map, int(line - map * ny), int(i - line * nx), i);
  });
}

template <class T>
__global__ void degrade_kernel(Maps maps, int factor, T* out) {
  for_each_pixel(maps.count, maps.ny / factor, maps.nx / factor,
                 [&](int64_t map, int y, int x, int64_t i) {
                   T sum = 0;
                   for (int dx = 0; dx < factor; ++dx) {
                     T column = 0;
                     for (int dy = 0; dy < factor; ++dy) {
                       const int64_t pixel = int64_t(y * factor + dy) * maps.nx + x * factor + dx;
                       const T value = read_pixel<T>(maps, map, pixel);
                       column += is_valid(maps, map, pixel, value) ? value : not_a_number<T>();
                     }
                     sum += column;
                   }
                   out[i] = sum / T(int64_t(factor) * factor);
                 });
}

template <class T>
__global__ void noise_kernel(Maps maps, Noise noise, T* out) {
  const int64_t pixels = maps.pixels(), groups = ceil_div<int64_t>(pixels, 4);
  for_each_item(noise.count * groups, [&](int64_t i) {
    const int64_t result = i / groups, first = 4 * (i - result * groups);
    const Draw draw = noise.draws[result];
    uint32_t word[4];
    float normal[4];
    noise_words<OneLane<float>>(uint32_t(first / 4), draw, noise.seed, word);
    unit_normals<OneLane<float>>(word, normal);
    WLP_UNROLL
    for (int j = 0; j < 4; ++j) {
      if (first + j >= pixels) break;
      out[result * pixels + first + j] =
          read_pixel<T>(maps, draw.map, first + j) + T(noise.sigma * draw.level) * T(normal[j]);
    }
  });
}

// A valid pixel's value and weight, which are filtered together.
template <class T>
struct alignas(2 * sizeof(T)) Weighted {
  T value, weight;
  WLP_INLINE Weighted operator+(Weighted b) const { return {value + b.value, weight + b.weight}; }
  WLP_INLINE friend Weighted operator*(T a, Weighted b) { return {a * b.value, a * b.weight}; }
};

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
      const int64_t pixel = int64_t(row) * maps.nx + x;
      const T value = read_pixel<T>(maps, map, pixel);
      return is_valid(maps, map, pixel, value) ? Weighted<T>{value, 1} : Weighted<T>{0, 0};
    });
  });
}

template <class T>
__global__ void smooth_rows_kernel(Maps maps, Smoothing smoothing, const Weighted<T>* columns,
                                   T* out) {
  using Bits = std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>;
  const uint32_t steps = rounding_steps(smoothing.radius);
  for_each_pixel(maps.count, maps.ny, maps.nx, [&](int64_t map, int y, int x, int64_t i) {
    const Weighted<T> sum =
        filter_along<T>(smoothing, x, maps.nx, [&](int column) { return columns[i - x + column]; });
    const int64_t pixel = int64_t(y) * maps.nx + x;
    const T own = read_pixel<T>(maps, map, pixel);
    const T mean = keep_plateau<Bits>(sum.value / sum.weight, own, steps);
    out[i] = is_valid(maps, map, pixel, own) ? mean : not_a_number<T>();
  });
}

template <class T>
void smooth_as(const Maps& maps, const Smoothing& smoothing, void* scratch, void* out,
               cudaStream_t stream) {
  const int64_t blocks = blocks_for(maps.count * maps.pixels());
  auto* columns = static_cast<Weighted<T>*>(scratch);
  launch(smooth_columns_kernel<T>, blocks, 0, stream, maps, smoothing, columns);
  launch(smooth_rows_kernel<T>, blocks, 0, stream, maps, smoothing, columns, static_cast<T*>(out));
}

__device__ __forceinline__ float widen_half(uint32_t bits) {
  const uint32_t sign = bits >> 15 << 31, rest = (bits & 0x7FFF) << 13;
  if (rest >= 0x7C00 << 13) return bit_cast<float>(sign | 0x7F800000u | rest);
  return bit_cast<float>(sign | rest) * 0x1p112f;  // The difference of the exponents' biases.
}

template <class Stored>
__device__ __forceinline__ Stored stored(const Strided& array, int64_t i) {
  return static_cast<const Stored*>(array.data)[i];
}

__device__ __forceinline__ double element(const Strided& array, int64_t i) {
  const uint64_t bits = array.bytes == 1   ? stored<uint8_t>(array, i)
                        : array.bytes == 2 ? stored<std::uint16_t>(array, i)
                        : array.bytes == 4 ? stored<uint32_t>(array, i)
                                           : stored<uint64_t>(array, i);
  const int spare = 64 - 8 * array.bytes;
  switch (array.type) {
    case Strided::kInt: return double(int64_t(bits << spare) >> spare);
    case Strided::kUnsigned: return double(bits);
    case Strided::kBrainFloat: return bit_cast<float>(uint32_t(bits) << 16);
    default:
      if (array.bytes == 8) return bit_cast<double>(bits);
      return array.bytes == 4 ? bit_cast<float>(uint32_t(bits)) : widen_half(uint32_t(bits));
  }
}

__global__ void densify_kernel(const __grid_constant__ Strided array, int64_t size, int bytes,
                               void* out) {
  for_each_item(size, [&](int64_t i) {
    int64_t from = 0, rest = i;
    for (int axis = array.dims - 1; axis >= 0; --axis) {
      from += rest % array.shape[axis] * array.strides[axis];
      rest /= array.shape[axis];
    }
    const double value = element(array, from);
    if (bytes == 1) static_cast<uint8_t*>(out)[i] = value != 0;
    if (bytes == 4) static_cast<float*>(out)[i] = float(value);
    if (bytes == 8) static_cast<double*>(out)[i] = value;
  });
}

}  // namespace

void launch_degrade(const Maps& maps, int factor, void* out, cudaStream_t stream) {
  const int64_t blocks = blocks_for(maps.count * (maps.ny / factor) * (maps.nx / factor));
  maps.is_double
      ? launch(degrade_kernel<double>, blocks, 0, stream, maps, factor, static_cast<double*>(out))
      : launch(degrade_kernel<float>, blocks, 0, stream, maps, factor, static_cast<float*>(out));
}

void launch_noise(const Maps& maps, const Noise& noise, void* out, cudaStream_t stream) {
  const int64_t blocks = blocks_for(noise.count * ceil_div<int64_t>(maps.pixels(), 4));
  maps.is_double
      ? launch(noise_kernel<double>, blocks, 0, stream, maps, noise, static_cast<double*>(out))
      : launch(noise_kernel<float>, blocks, 0, stream, maps, noise, static_cast<float*>(out));
}

void launch_smooth(const Maps& maps, const Smoothing& smoothing, void* scratch, void* out,
                   cudaStream_t stream) {
  (maps.is_double ? smooth_as<double> : smooth_as<float>)(maps, smoothing, scratch, out, stream);
}

void launch_densify(const Strided& array, int64_t size, int bytes, void* out, cudaStream_t stream) {
  launch(densify_kernel, blocks_for(size), 0, stream, array, size, bytes, out);
}

}  // namespace wlpeaks::cuda
