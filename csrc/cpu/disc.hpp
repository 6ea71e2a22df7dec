// Means within a disc, a row at a time. The columns' sums grow as the disc is crossed from its rim
// to its middle, so a pixel costs four additions for each pixel of radius.
#pragma once

#include "core/disc.hpp"
#include "core/pixels.hpp"
#include "cpu/kernels.hpp"
#include "cpu/source.hpp"

namespace wlpeaks::WLP_ISA {

template <class T>
class DiscAverager {
 public:
  DiscAverager(const Maps& maps, const Disc& disc)
      : maps_(maps),
        disc_(disc),
        side_(2 * disc.radius + 1),
        width_(ceil_div(maps.nx + side_, kLanes<T>) * kLanes<T> + kLanes<T>),
        source_(maps, no_noise_),
        values_(side_ * width_),
        valid_(side_ * width_),
        columns_(width_),
        sums_(width_),
        counts_(width_) {
    clear<T>(values_, side_ * width_);
  }

  void write_rows(int64_t map, int first_row, int end_row, T* out) {
    const int radius = disc_.radius, nx = maps_.nx;
    source_.select(map);
    int whole_rows = 0;
    for (int y = first_row - radius; y < end_row + radius; ++y) {
      whole_rows = load_row(y) ? whole_rows + 1 : 0;
      const int middle = y - radius;
      if (middle < first_row) continue;
      sum_discs(values_, middle, sums_);
      // Where no row has a hole, the counts are those of the row before.
      if (whole_rows <= side_) sum_discs(valid_, middle, counts_);
      divide(row_of(values_, middle) + radius, row_of(valid_, middle) + radius);
      copy<T>(out + int64_t(middle) * nx, sums_, nx);
    }
  }

 private:
  using Bits = std::conditional_t<sizeof(T) == 4, Words, Longs>;

  // The rows are a ring, and each has a margin of the radius on both sides.
  T* row_of(T* plane, int y) const { return plane + (y + side_) % side_ * width_; }

  // Writes a row's values, with 0 for no data, and its indicator. Returns whether all have data.
  bool load_row(int i) {
    const int radius = disc_.radius, nx = maps_.nx;
    const int64_t y = resolve_index(i, maps_.ny, disc_.periodic);
    T* __restrict values = row_of(values_, i);
    T* __restrict valid = row_of(valid_, i);
    T* const own = values + radius;
    for (int x = y < 0 ? 0 : radius + nx; x < width_; ++x) values[x] = not_a_number<T>();
    if (y >= 0) {
      source_.read(y * nx, nx, own);
      if (source_.mask()) hide_masked(source_.mask() + y * nx, nx, own);
      for (int k = 0; k < radius; ++k) {
        own[-1 - k] = disc_.periodic ? own[nx - 1 - k] : not_a_number<T>();
        if (disc_.periodic) own[nx + k] = own[k];
      }
    }
    const Vector<T> zero{};
    Vector<T> count{};
    for (int x = 0; x < width_; x += kLanes<T>) {
      const Vector<T> pixel = load(values + x);
      const auto has_data = holds_data<T>(pixel);
      store(values + x, has_data ? pixel : zero);
      store(valid + x, has_data ? zero + 1 : zero);
      count += has_data ? zero + 1 : zero;
    }
    for (int lane = 1; lane < kLanes<T>; ++lane) count[0] += count[lane];
    return count[0] == nx + 2 * radius * disc_.periodic;
  }

  WLP_NOINLINE void sum_discs(T* plane, int y, T* __restrict sums) {
    const int radius = disc_.radius, nx = maps_.nx, width = int(width_);
    T* __restrict columns = columns_;
    copy<T>(columns, row_of(plane, y), width);
    clear<T>(sums, width);
    for (int dx = radius, height = 0; dx >= 0; --dx) {
      while (height < disc_.heights[dx]) {
        ++height;
        const T *above = row_of(plane, y - height), *below = row_of(plane, y + height);
        for (int x = 0; x < width; x += kLanes<T>) {
          store(columns + x, load(columns + x) + (load(above + x) + load(below + x)));
        }
      }
      const T *left = columns + radius - dx, *right = columns + radius + dx;
      for (int x = 0; x < nx; x += kLanes<T>) {
        store(sums + x, load(sums + x) + (dx ? load(left + x) + load(right + x) : load(left + x)));
      }
    }
  }

  void divide(const T* pixels, const T* valid) {
    const uint32_t steps = disc_.rounding_steps();
    T* __restrict sums = sums_;
    const T* counts = counts_;
    for (int x = 0, nx = maps_.nx; x < nx; x += kLanes<T>) {
      const Vector<T> mean =
          keep_plateau<Bits>(load(sums + x) / load(counts + x), load(pixels + x), steps);
      store(sums + x, load(valid + x) > 0 ? mean : broadcast(not_a_number<T>()));
    }
  }

  const Maps& maps_;
  const Disc& disc_;
  const int side_;
  const int64_t width_;
  const Noise no_noise_;
  Source<T> source_;
  Buffer<T> values_, valid_, columns_, sums_, counts_;
};

template <class T>
void disc_worker(const Maps& maps, const Disc& disc, const cpu::Partition& parts, cpu::Tasks& tasks,
                 T* out) {
  DiscAverager<T> averager(maps, disc);
  for (int64_t task; cpu::next_task(tasks, task);) {
    parts.each(task, [&](int64_t map, int first_row, int end_row) {
      averager.write_rows(map, first_row, end_row, out + map * maps.pixels());
    });
  }
}

}  // namespace wlpeaks::WLP_ISA
