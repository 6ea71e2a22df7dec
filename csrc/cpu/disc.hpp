// Means within a disc, a row at a time. Pixels share the sums of their columns, so each costs four
// additions for each pixel of radius.
#pragma once

#include <initializer_list>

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
        width_(ceil_div(maps.nx + side_, kStep) * kStep + kStep + kLanes<T>),
        source_(maps, no_noise_),
        values_(side_ * width_),
        valid_(side_ * width_),
        columns_((disc.radius + 1) * width_),
        sums_(width_),
        counts_(width_),
        rows_(side_) {
    clear<T>(sums_, width_);
    clear<T>(values_, side_ * width_);
    clear<T>(valid_, side_ * width_);
    clear<T>(columns_, (disc.radius + 1) * width_);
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
  static constexpr int kVectors = 4, kStep = kVectors * kLanes<T>;
  using Bits = std::conditional_t<sizeof(T) == 4, Words, Longs>;

  // The rows are a ring, and each has a margin of the radius on both sides.
  T* row_of(T* plane, int y) const { return plane + (y + side_) % side_ * width_; }

  // Writes a row's values, with 0 for no data, and its indicator. Returns whether all have data.
  bool load_row(int i) {
    const int radius = disc_.radius, nx = maps_.nx;
    const int64_t y = resolve_index(i, maps_.ny, disc_.periodic);
    T* values = row_of(values_, i);
    T* valid = row_of(valid_, i);
    T* const own = values + radius;
    if (y < 0) {
      clear(values, width_);
      clear(valid, width_);
      return false;
    }
    const T* from = source_.mask() ? nullptr : source_.in_place(y * nx, y * nx + nx + kLanes<T>);
    if (!from) source_.read(y * nx, nx, sums_);
    if (source_.mask()) hide_masked<T>(source_.mask() + y * nx, nx, sums_);
    from = from ? from : sums_;
    const Vector<T> zero{};
    Vector<T> least = zero + 1, place;
    for (int lane = 0; lane < kLanes<T>; ++lane) place[lane] = T(lane - nx);
    for (int x = 0; x < nx; x += kLanes<T>, place += kLanes<T>) {
      const Vector<T> pixel = place < 0 ? load(from + x) : zero;
      const Vector<T> has_data = holds_data<T>(pixel) ? zero + 1 : zero;
      least = smaller(least, has_data);
      store(own + x, has_data > 0 ? pixel : zero);
      store(valid + radius + x, place < 0 ? has_data : zero);
    }
    for (T* row : {own, valid + radius}) {
      for (int k = 0; k < radius && disc_.periodic; ++k)
        row[-1 - k] = row[nx - 1 - k], row[nx + k] = row[k];
    }
    return above(least, zero) == bits_below(kLanes<T>);
  }

  // columns_ gets the columns' sums for each height, and then a pixel adds up those of its disc.
  WLP_NOINLINE void sum_discs(T* plane, int y, T* __restrict sums) {
    const int radius = disc_.radius, nx = maps_.nx;
    const int64_t width = width_;
    const int32_t* heights = disc_.heights;
    T* __restrict columns = columns_;
    const T** rows = rows_ + radius;
    for (int dy = -radius, row = (y - radius + side_) % side_; dy <= radius; ++dy) {
      rows[dy] = plane + row * width;
      row = row + 1 < side_ ? row + 1 : 0;
    }
    for (int x = 0; x < nx + 2 * radius; x += kStep) {
      Vector<T> sum[kVectors];
      each_vector(x, [&](int v, int at) { store(columns + at, sum[v] = load(rows[0] + at)); });
      for (int dy = 1; dy <= radius; ++dy) {
        const T *above = rows[-dy], *below = rows[dy];
        each_vector(x, [&](int v, int at) {
          store(columns + dy * width + at, sum[v] += load(above + at) + load(below + at));
        });
      }
    }
    for (int x = 0; x < nx; x += kStep) {
      Vector<T> sum[kVectors] = {};
      for (int dx = radius; dx > 0; --dx) {
        const T* middle = columns + heights[dx] * width + radius;
        each_vector(
            x, [&](int v, int at) { sum[v] += load(middle + at - dx) + load(middle + at + dx); });
      }
      const T* middle = columns + radius * width + radius;
      each_vector(x, [&](int v, int at) { store(sums + at, sum[v] + load(middle + at)); });
    }
  }

  template <class Visit>
  static WLP_INLINE void each_vector(int x, Visit visit) {
    WLP_UNROLL
    for (int v = 0; v < kVectors; ++v) visit(v, x + v * kLanes<T>);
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
  Buffer<const T*> rows_;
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
