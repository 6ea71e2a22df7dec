// Sums over a map's pixels or modes, in float64. A warp takes each sum, so its order is fixed.
#include "cuda/device.cuh"

namespace wlpeaks::cuda {
namespace {

// Each lane sums about its own first valid pixel, and the warp then takes the highest as its
// origin.
template <class T>
__global__ void power_sums_kernel(Maps maps, PowerSums* out) {
  for_each_part(maps.count, runs_of(maps), [&](int64_t map, int run) {
    double origin = -DBL_MAX, sums[5] = {};
    for_each_quad_of_run(maps.pixels(), run, [&](int64_t first, int count) {
      const Quad<T> pixels = read_quad(pixels_of<T>(maps, map) + first, count);
      WLP_UNROLL
      for (int i = 0; i < 4; ++i) {
        const T pixel = i < count ? checked(maps, map, first + i, pixels.at[i]) : not_a_number<T>();
        if (pixel != pixel) continue;
        origin = sums[0] ? origin : pixel;
        const double x = pixel - origin, square = x * x;
        sums[0] += 1, sums[1] += x, sums[2] += square, sums[3] += square * x,
            sums[4] += square * square;
      }
    });
    double shared = origin;
    WLP_UNROLL
    for (int half = 16; half > 0; half /= 2)
      shared = greater(shared, __shfl_down_sync(kAllLanes, shared, half));
    shared = __shfl_sync(kAllLanes, shared, 0);
    // The binomial theorem, as repeated steps of Pascal's triangle.
    const double shift = sums[0] ? origin - shared : 0;
    WLP_UNROLL
    for (int first = 1; first < 5; ++first) {
      WLP_UNROLL
      for (int p = 4; p >= first; --p) sums[p] += shift * sums[p - 1];
    }
    PowerSums total{};
    WLP_UNROLL
    for (int p = 0; p < 5; ++p) total.sums[p] = sum_over_warp(sums[p]);
    total.origin = total.sums[0] ? shared : 0;
    if (lane_index() == 0) out[map * runs_of(maps) + run] = total;
  });
}

template <class T>
struct alignas(2 * sizeof(T)) Complex {
  T re, im;
};

// Mode (ky, kx) of the quarter plane stands for (+-ky, +-kx).
template <class T>
__global__ void band_sums_kernel(BandSums job, double* out) {
  const uint32_t ny = job.shape.ny, nx = job.shape.nx, columns = nx / 2 + 1;
  for_each_part(job.shape.count, job.bands, [&](int64_t map, int band) {
    const auto product = [&](uint32_t y, uint32_t x) {
      const int64_t i = (map * ny + y) * columns + x;
      const Complex<T> a = static_cast<const Complex<T>*>(job.first)[i],
                       b = static_cast<const Complex<T>*>(job.second)[i];
      return a.re * b.re + a.im * b.im;
    };
    double sum = 0;
    for (uint32_t i = (band ? job.ends[band - 1] : 0) + lane_index(); i < job.ends[band]; i += 32) {
      const uint32_t y = job.modes[i] / columns, x = job.modes[i] % columns;
      const T both_rows = product(y, x) + (y == 0 || 2 * y == ny ? 0 : product(ny - y, x));
      sum += x == 0 || 2 * x == nx ? both_rows : 2 * both_rows;
    }
    sum = sum_over_warp(sum);
    if (lane_index() == 0) out[map * job.bands + band] = sum;
  });
}

}  // namespace

void launch_power_sums(const Maps& maps, PowerSums* out, const Queue& queue) {
  launch(maps.is_double ? power_sums_kernel<double> : power_sums_kernel<float>,
         warp_for_each(maps.count * runs_of(maps)), queue, maps, out);
}

void launch_band_sums(const BandSums& job, double* out, const Queue& queue) {
  launch(job.shape.is_double ? band_sums_kernel<double> : band_sums_kernel<float>,
         warp_for_each(job.shape.count * job.bands), queue, job, out);
}

}  // namespace wlpeaks::cuda
