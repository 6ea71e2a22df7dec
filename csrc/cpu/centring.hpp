// Maps less their means. A small map is summed and centred while it is in the
// cache.
#pragma once

#include "core/means.hpp"
#include "core/pixels.hpp"
#include "cpu/kernels.hpp"
#include "cpu/source.hpp"

namespace wlpeaks::WLP_ISA {

// Makes each invalid pixel of a run NaN, and sums the others.
template <class T>
RunTotal sum_run(T* __restrict pixels, int count) {
  alignas(64) T lanes[kMeanLanes] = {};
  Vector<T> areas{};
  int i = 0;
  for (; i + kLanes<T> <= count; i += kLanes<T>) {
    const Vector<T> pixel = load(pixels + i), zero{};
    const auto is_valid = holds_data<T>(pixel);
    store(pixels + i, is_valid ? pixel : broadcast(not_a_number<T>()));
    store(lanes + i % kMeanLanes, load(lanes + i % kMeanLanes) + (is_valid ? pixel : zero));
    areas += is_valid ? zero + 1 : zero;
  }
  for (; i < count; ++i) {
    if (holds_data<T>(pixels[i])) {
      lanes[i % kMeanLanes] += pixels[i];
      areas[0] += 1;
    } else {
      pixels[i] = not_a_number<T>();
    }
  }
  T sums[32];
  for (i = 0; i < 32; ++i) sums[i] = sum_of_four(lanes + 4 * i);
  for (int half = 16; half > 0; half /= 2) {
    for (i = 0; i < half; ++i) sums[i] += sums[i + half];
  }
  RunTotal total{sums[0], 0};
  for (i = 0; i < kLanes<T>; ++i) total.area += int(areas[i]);
  return total;
}

// The partition's rows are runs. If it cuts maps into bands, a second call does the subtraction.
template <class T>
void centring_worker(const Centring& job, const cpu::CentringPass& pass,
                     const cpu::Partition& parts, cpu::Tasks& tasks) {
  Source<T> source(job.maps, job.noise);
  const int64_t pixels = job.maps.pixels();
  const T fill = T(job.fill);
  for (int64_t task; cpu::next_task(tasks, task);) {
    parts.each(task, [&](int64_t result, int first_run, int end_run) {
      T* __restrict map = static_cast<T*>(pass.out) + result * pixels;
      RunTotal* totals = pass.totals + result * job.runs();
      source.select(result);
      for (int run = first_run; run < end_run && pass.sums; ++run) {
        const int64_t first = int64_t(run) * kMeanRun;
        const int count = int(lesser<int64_t>(kMeanRun, pixels - first));
        source.read(first, count, map + first);
        if (source.mask()) hide_masked(source.mask() + first, count, map + first);
        totals[run] = sum_run(map + first, count);
      }
      if (!pass.subtracts) return;
      const RunTotal total = map_total(totals, job.runs());
      if (first_run == 0) pass.areas[result] = total.area;
      const T mean = mean_of<T>(total);
      const int64_t end = lesser(int64_t(end_run) * kMeanRun, pixels);
      for (int64_t i = int64_t(first_run) * kMeanRun; i < end; ++i) {
        map[i] = less_mean(map[i], mean, fill);
      }
    });
  }
}

}  // namespace wlpeaks::WLP_ISA
