// The kernels that add a survey's noise to maps, and take away their means.
#include "core/random.hpp"
#include "cuda/device.cuh"

namespace wlpeaks::cuda {
namespace {

__device__ __forceinline__ Quad<float> normals_of(uint32_t group, const Draw& draw, uint64_t seed) {
  uint32_t word[4];
  Quad<float> normals;
  noise_words<OneLane<float>>(group, draw, seed, word);
  unit_normals<OneLane<float>>(word, normals.at);
  return normals;
}

// A warp takes a run. With `totals`, every invalid pixel becomes NaN and the others are summed.
template <class T>
__global__ void __launch_bounds__(kThreads, sizeof(T) == 4 ? 4 : 2)
    observe_kernel(const __grid_constant__ Centring job, T* out, RunTotal* totals) {
  const Maps& maps = job.maps;
  const Noise& noise = job.noise;
  for_each_part(job.results(), job.runs(), [&](int64_t result, int run) {
    const Draw draw = noise.draws ? noise.draws[result] : Draw{};
    const int64_t map = noise.draws ? draw.map : result;
    const uint8_t* mask = mask_of(maps, map);
    const T sigma = T(noise.sigma * draw.level);
    T sums[4] = {};
    int area = 0;
    for_each_quad_of_run(maps.pixels(), run, [&](int64_t first, int count) {
      Quad<T> pixels = read_quad(pixels_of<T>(maps, map) + first, count);
      if (maps.byte_swapped) {
        WLP_UNROLL
        for (T& pixel : pixels.at) pixel = swap_bytes(pixel);
      }
      if (noise.draws) {
        Quad<float> normals = normals_of(uint32_t(first / 4), draw, noise.seed);
        if (noise.scatter) {
          const Quad<float> scatter =
              read_quad(noise.scatter + draw.plane * maps.pixels() + first, count);
          WLP_UNROLL
          for (int i = 0; i < 4; ++i) normals.at[i] *= scatter.at[i];
        }
        WLP_UNROLL
        for (int i = 0; i < 4; ++i) pixels.at[i] += sigma * T(normals.at[i]);
      }
      if (mask || count < 4) {
        WLP_UNROLL
        for (int i = 0; i < 4; ++i) {
          if (i >= count || (mask && !mask[first + i])) pixels.at[i] = not_a_number<T>();
        }
      }
      if (totals) {
        WLP_UNROLL
        for (int i = 0; i < 4; ++i) {
          const bool is_valid = holds_data<T>(pixels.at[i]);
          sums[i] += is_valid ? pixels.at[i] : 0;
          area += is_valid;
          pixels.at[i] = is_valid ? pixels.at[i] : not_a_number<T>();
        }
      }
      write_quad(out + result * maps.pixels() + first, pixels, count);
    });
    if (!totals) return;
    const RunTotal total{sum_over_warp(sum_of_four(sums)), sum_over_warp(area)};
    if (lane_index() == 0) totals[result * job.runs() + run] = total;
  });
}

__global__ void totals_kernel(const RunTotal* of_runs, int64_t results, int runs, RunTotal* of_maps,
                              int64_t* areas) {
  for_each_item(results, [&](int64_t i) {
    of_maps[i] = map_total(of_runs + i * runs, runs);
    areas[i] = of_maps[i].area;
  });
}

template <class T>
__global__ void subtract_kernel(const __grid_constant__ Centring job, const RunTotal* of_maps,
                                T* out) {
  for_each_part(job.results(), job.runs(), [&](int64_t result, int run) {
    const T mean = mean_of<T>(of_maps[result]), fill = T(job.fill);
    T* map = out + result * job.maps.pixels();
    for_each_quad_of_run(job.maps.pixels(), run, [&](int64_t first, int count) {
      Quad<T> pixels = read_quad(map + first, count);
      WLP_UNROLL
      for (T& pixel : pixels.at) pixel = less_mean(pixel, mean, fill);
      write_quad(map + first, pixels, count);
    });
  });
}

template <class T>
__global__ void galaxies_kernel(Maps maps, Noise noise, Galaxies galaxies, T* out) {
  const int64_t pixels = maps.pixels() / 2;
  for_each_item(noise.count * pixels, [&](int64_t i) {
    const int64_t result = i / pixels, pixel = i - result * pixels;
    const Draw draw = noise.draws[result];
    double sum[2] = {};
    for (uint32_t g = galaxies.starts[pixel]; g < galaxies.starts[pixel + 1]; ++g) {
      const uint32_t number = galaxies.numbers[g];
      const Quad<float> normals = normals_of(number / 2, draw, noise.seed);
      const float x = number % 2 ? normals.at[2] : normals.at[0],
                  y = number % 2 ? normals.at[3] : normals.at[1];
      const float scale = galaxies.amplitudes[g] / greater(sqrtf(x * x + y * y), 1e-20f);
      sum[0] += x * scale;
      sum[1] += y * scale;
    }
    WLP_UNROLL
    for (int k = 0; k < 2; ++k) {
      out[2 * i + k] =
          T(float(sum[k])) * T(draw.level) + pixels_of<T>(maps, draw.map)[2 * pixel + k];
    }
  });
}

}  // namespace

void launch_noise(const Maps& maps, const Noise& noise, void* out, const Queue& queue) {
  const Centring job{maps, noise};
  with_precision(maps, [&](auto zero) {
    using T = decltype(zero);
    launch(observe_kernel<T>, warp_for_each(job.results() * job.runs()), queue, job,
           static_cast<T*>(out), static_cast<RunTotal*>(nullptr));
  });
}

void launch_centre(const Centring& job, RunTotal* totals, void* out, int64_t* areas,
                   const Queue& queue) {
  const Grid grid = warp_for_each(job.results() * job.runs());
  RunTotal* of_maps = totals + job.results() * job.runs();
  with_precision(job.maps, [&](auto zero) {
    using T = decltype(zero);
    launch(observe_kernel<T>, grid, queue, job, static_cast<T*>(out), totals);
    launch(totals_kernel, thread_for_each(job.results()), queue, totals, job.results(), job.runs(),
           of_maps, areas);
    launch(subtract_kernel<T>, grid, queue, job, of_maps, static_cast<T*>(out));
  });
}

void launch_galaxies(const Maps& maps, const Noise& noise, const Galaxies& galaxies, void* out,
                     const Queue& queue) {
  with_precision(maps, [&](auto zero) {
    using T = decltype(zero);
    launch(galaxies_kernel<T>, thread_for_each(noise.count * (maps.pixels() / 2)), queue, maps,
           noise, galaxies, static_cast<T*>(out));
  });
}

}  // namespace wlpeaks::cuda
