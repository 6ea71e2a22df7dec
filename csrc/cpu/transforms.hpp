// The workers that turn maps into other maps.
#pragma once

#include "core/pixels.hpp"
#include "cpu/kernels.hpp"
#include "cpu/source.hpp"
#include "cpu/window.hpp"

namespace wlpeaks::WLP_ISA {

// Block means: summed down each column, then along the row, then divided by the block's area.
template <class T>
class Degrader {
 public:
  Degrader(const Maps& maps, int factor)
      : nx_(maps.nx),
        factor_(factor),
        out_nx_(maps.nx / factor),
        padded_(nx_ + kLanes<T> + 4),
        source_(maps, no_noise_),
        sums_(padded_),
        line_(padded_),
        offsets_(out_nx_ + kLanes<T>) {
    clear<T>(line_, padded_);
    clear<T>(sums_, padded_);
    for (int x = 0; x < out_nx_ + kLanes<T>; ++x) offsets_[x] = x < out_nx_ ? x * factor : 0;
  }

  void degrade_row(int64_t map, int out_row, T* out) {
    source_.select(map);
    for (int dy = 0; dy < factor_; ++dy) add_row((int64_t(out_row) * factor_ + dy) * nx_, dy == 0);
    if (factor_ == 1) return copy<T>(out, sums_, out_nx_);
    const T area = T(int64_t(factor_) * factor_);
    for (int x = 0; x < out_nx_; x += kLanes<T>) {
      const ScatteredWindow<T> window{sums_, 0, offsets_ + x};
      Vector<T> sum{};
      for (int dx = 0; dx < factor_; dx += 4) {
        const auto run = window.template row<4>(0, dx);
        WLP_UNROLL
        for (int i = 0; i < 4; ++i) {
          if (dx + i < factor_) sum += run[i];
        }
      }
      store(line_ + x, sum / area);
    }
    copy<T>(out, line_, out_nx_);
  }

 private:
  void add_row(int64_t first, bool is_first) {
    const T* row = source_.in_place(first, first + padded_);
    if (!row) {
      source_.read(first, nx_, line_);
      row = line_;
    }
    T* __restrict sums = sums_;
    const Vector<T> missing = broadcast(not_a_number<T>());
    for (int x = 0; x < nx_; x += kLanes<T>) {
      __builtin_prefetch(reinterpret_cast<const void*>(std::uintptr_t(row + x) + 4096));
      const Vector<T> pixel = load(row + x), value = holds_data<T>(pixel) ? pixel : missing;
      store(sums + x, is_first ? value : load(sums + x) + value);
    }
    if (source_.mask()) hide_masked(source_.mask() + first, nx_, sums);
  }

  const int nx_, factor_, out_nx_, padded_;
  const Noise no_noise_;
  Source<T> source_;
  Buffer<T> sums_, line_;
  Buffer<uint32_t> offsets_;
};

template <class T>
void degrade_worker(const Maps& maps, int factor, const cpu::Partition& parts, cpu::Tasks& tasks,
                    T* out) {
  Degrader<T> degrader(maps, factor);
  for (int64_t task; cpu::next_task(tasks, task);) {
    parts.each(task, [&](int64_t map, int first_row, int end_row) {
      for (int y = first_row; y < end_row; ++y) {
        degrader.degrade_row(map, y, out + (map * parts.rows + y) * (maps.nx / factor));
      }
    });
  }
}

template <class T>
void noise_worker(const Maps& maps, const Noise& noise, const cpu::Partition& parts,
                  cpu::Tasks& tasks, T* out) {
  Source<T> source(maps, noise);
  for (int64_t task; cpu::next_task(tasks, task);) {
    parts.each(task, [&](int64_t result, int first_row, int end_row) {
      const int64_t first = int64_t(first_row) * maps.nx, end = int64_t(end_row) * maps.nx;
      source.select(result);
      source.read(first, end - first, out + result * maps.pixels() + first);
    });
  }
}

}  // namespace wlpeaks::WLP_ISA
