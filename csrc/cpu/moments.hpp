// The PowerSums of each run. Pixel p is added to lane p % 16, whatever the instruction set.
#pragma once

#include "core/means.hpp"
#include "core/pixels.hpp"
#include "cpu/kernels.hpp"
#include "cpu/source.hpp"

namespace wlpeaks::WLP_ISA {

constexpr int kPowerLanes = 16;

// Makes each invalid pixel the origin, where it adds nothing. Returns how many are valid.
template <class T>
int blank_to_origin(T* pixels, int count, T origin) {
  Indices<T> valid{};
  for (int i = 0; i < count; i += kLanes<T>) {
    const auto has_data = holds_data<T>(load(pixels + i));
    store(pixels + i, has_data ? load(pixels + i) : broadcast(origin));
    valid -= has_data;
  }
  for (int lane = 1; lane < kLanes<T>; ++lane) valid[0] += valid[lane];
  return int(valid[0]);
}

template <class T>
WLP_NOINLINE void add_powers(const T* pixels, int count, PowerSums& out) {
  constexpr int lanes = kLanes<double>, vectors = kPowerLanes / lanes;
  Doubles sums[4][vectors] = {};
  for (int i = 0; i < count; i += kPowerLanes) {
    WLP_UNROLL
    for (int v = 0; v < vectors; ++v) {
      const Doubles x = widened(pixels + i + v * lanes) - out.origin, square = x * x;
      sums[0][v] += x, sums[1][v] += square, sums[2][v] += square * x,
          sums[3][v] += square * square;
    }
  }
  for (int p = 0; p < 4; ++p) {
    for (int i = 0; i < kPowerLanes; ++i) out.sums[p + 1] += sums[p][i / lanes][i % lanes];
  }
}

// The partition's rows are runs.
template <class T>
void power_sums_worker(const Maps& maps, const cpu::Partition& parts, cpu::Tasks& tasks,
                       PowerSums* out) {
  const Noise no_noise;
  Source<T> source(maps, no_noise);
  Buffer<T> copied(kMeanRun);
  for (int64_t task; cpu::next_task(tasks, task);) {
    parts.each(task, [&](int64_t map, int64_t first_run, int64_t end_run) {
      source.select(map);
      for (int64_t run = first_run; run < end_run; ++run) {
        const int64_t first = run * kMeanRun;
        const int count = int(lesser<int64_t>(kMeanRun, maps.pixels() - first));
        PowerSums& sums = out[map * parts.rows + run];
        // Most runs are whole, and a sum of fourth powers shows if they are not.
        const T* whole =
            count == kMeanRun && !source.mask() ? source.in_place(first, first + count) : nullptr;
        if (whole && holds_data<T>(whole[0])) {
          add_powers(whole, count, sums = {double(whole[0]), {double(count)}});
          if (sums.sums[4] < 1e100) continue;
        }
        const int padded = ceil_div(count, kPowerLanes) * kPowerLanes;
        source.read(first, count, copied);
        if (source.mask()) hide_masked<T>(source.mask() + first, count, copied);
        for (int i = count; i < padded; ++i) copied[i] = not_a_number<T>();
        int i = 0;
        while (i < count && !holds_data<T>(copied[i])) ++i;
        const T origin = i < count ? copied[i] : 0;
        sums = {double(origin), {double(blank_to_origin<T>(copied, padded, origin))}};
        add_powers<T>(copied, padded, sums);
      }
    });
  }
}

}  // namespace wlpeaks::WLP_ISA
