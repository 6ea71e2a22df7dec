// The kernels that turn maps into other maps.
#include "cuda/device.cuh"

namespace wlpeaks::cuda {
namespace {

template <class T>
__global__ void degrade_kernel(Maps maps, int factor, T* out) {
  for_each_pixel(maps.count, maps.ny / factor, maps.nx / factor,
                 [&](int64_t map, int y, int x, int64_t i) {
                   T sum = 0;
                   for (int dx = 0; dx < factor; ++dx) {
                     T column = 0;
                     for (int dy = 0; dy < factor; ++dy) {
                       const int64_t pixel = int64_t(y * factor + dy) * maps.nx + x * factor + dx;
                       column += read_pixel<T>(maps, map, pixel);
                     }
                     sum += column;
                   }
                   out[i] = sum / T(int64_t(factor) * factor);
                 });
}

template <class T>
struct Weighed {
  T sum, count;
  __device__ Weighed operator+(const Weighed& b) const { return {sum + b.sum, count + b.count}; }
};

template <class T>
__global__ void disc_kernel(Maps maps, Disc disc, T* out) {
  using Bits = std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>;
  for_each_pixel(maps.count, maps.ny, maps.nx, [&](int64_t map, int y, int x, int64_t i) {
    const auto at = [&](int dy, int col) {
      const int64_t row = resolve_index(y + dy, maps.ny, disc.periodic);
      const T pixel =
          row < 0 || col < 0 ? not_a_number<T>() : read_pixel<T>(maps, map, row * maps.nx + col);
      return pixel == pixel ? Weighed<T>{pixel, 1} : Weighed<T>{0, 0};
    };
    const auto column = [&](int dx, int height) {
      const int col = resolve_index(x + dx, maps.nx, disc.periodic);
      Weighed<T> sum = at(0, col);
      for (int dy = 1; dy <= height; ++dy) sum = sum + (at(-dy, col) + at(dy, col));
      return sum;
    };
    Weighed<T> total{0, 0};
    for (int dx = disc.radius; dx > 0; --dx) {
      total = total + (column(-dx, disc.heights[dx]) + column(dx, disc.heights[dx]));
    }
    total = total + column(0, disc.radius);
    const Weighed<T> own = at(0, x);
    out[i] = own.count ? keep_plateau<Bits>(total.sum / total.count, own.sum, disc.rounding_steps())
                       : not_a_number<T>();
  });
}

template <class T>
__global__ void mix_kernel(Mixture mixture, T* out) {
  const Maps& shape = mixture.shape;
  for_each_part(shape.count, runs_of(shape), [&](int64_t map, int run) {
    for_each_quad_of_run(shape.pixels(), run, [&](int64_t first, int count) {
      const auto term = [&](const Mixture::Term& term) {
        Quad<T> pixels =
            read_quad(static_cast<const T*>(term.data) + map * term.step + first, count);
        WLP_UNROLL
        for (T& pixel : pixels.at) pixel *= T(term.factor);
        return pixels;
      };
      Quad<T> sum = term(mixture.first);
      if (mixture.second.data) {
        const Quad<T> second = term(mixture.second);
        WLP_UNROLL
        for (int i = 0; i < 4; ++i) sum.at[i] += second.at[i];
      }
      if (mixture.weights) {
        const Quad<float> weights = read_quad(mixture.weights + first, count);
        WLP_UNROLL
        for (int i = 0; i < 4; ++i) sum.at[i] *= T(weights.at[i]);
      }
      write_quad(out + map * shape.pixels() + first, sum, count);
    });
  });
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

void launch_degrade(const Maps& maps, int factor, void* out, const Queue& queue) {
  const Grid grid = thread_for_each(maps.count * (maps.ny / factor) * (maps.nx / factor));
  with_precision(maps, [&](auto zero) {
    using T = decltype(zero);
    launch(degrade_kernel<T>, grid, queue, maps, factor, static_cast<T*>(out));
  });
}

void launch_disc_means(const Maps& maps, const Disc& disc, void* out, const Queue& queue) {
  with_precision(maps, [&](auto zero) {
    using T = decltype(zero);
    launch(disc_kernel<T>, thread_for_each(maps.count * maps.pixels()), queue, maps, disc,
           static_cast<T*>(out));
  });
}

void launch_mix(const Mixture& mixture, void* out, const Queue& queue) {
  const Grid grid = warp_for_each(mixture.shape.count * runs_of(mixture.shape));
  with_precision(mixture.shape, [&](auto zero) {
    using T = decltype(zero);
    launch(mix_kernel<T>, grid, queue, mixture, static_cast<T*>(out));
  });
}

void launch_densify(const Strided& array, int64_t size, int bytes, void* out, const Queue& queue) {
  launch(densify_kernel, thread_for_each(size), queue, array, size, bytes, out);
}

}  // namespace wlpeaks::cuda
