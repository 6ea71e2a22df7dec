// The worker that smooths maps, a band of rows at a time.
#pragma once

#include "core/pixels.hpp"
#include "core/smoothing.hpp"
#include "cpu/kernels.hpp"
#include "cpu/source.hpp"

namespace wlpeaks::WLP_ISA {

template <class T>
class Smoother {
 public:
  Smoother(const Maps& maps, const Smoothing& smoothing, int rows_per_task)
      : maps_(maps),
        taps_(static_cast<const T*>(smoothing.taps)),
        radius_(smoothing.radius),
        periodic_(smoothing.periodic),
        // An odd number of cache lines keeps a column out of a single cache set.
        stride_((ceil_div(maps.nx, kBlock) * kBlock * sizeof(T) / 64 | 1) * 64 / sizeof(T)),
        max_rows_(lesser(rows_per_task, greater(int(65536 / stride_), greater(4 * radius_, 8)))),
        source_(maps, no_noise_),
        values_(plane()),
        valid_(plane()),
        weights_(max_rows_ * stride_),
        line_(stride_ + 2 * radius_),
        result_(stride_),
        is_whole_(max_rows_ + 2 * radius_) {
    clear<bool>(is_whole_, max_rows_ + 2 * radius_);
    clear<T>(values_, plane());
    clear<T>(valid_, plane());
    clear<T>(line_, stride_ + 2 * radius_);
  }

  void smooth(int64_t map, int first, int end, T* out) {
    source_.select(map);
    const int nx = maps_.nx;
    for (int top = first; top < end; top += max_rows_) {
      const int rows = lesser(max_rows_, end - top);
      // Most bands have the same valid pixels as the last one, and so the same weights.
      if (load_band(top, rows)) weighted_rows_ = 0;
      for (; weighted_rows_ < rows; ++weighted_rows_) weigh_row(weighted_rows_);
      for (int y = 0; y < rows; ++y) {
        filter_row(values_, y, result_);
        divide(weights_ + y * stride_, out + int64_t(top + y) * nx);
      }
    }
  }

 private:
  static constexpr int kVectors = kVectorBytes == 64 ? 2 : 4, kBlock = kVectors * kLanes<T>;

  int64_t plane() const { return (max_rows_ + 2 * radius_) * stride_; }

  // The filtered indicator, and NaN at invalid pixels, which the division then passes on.
  void weigh_row(int y) {
    T* weights = weights_ + y * stride_;
    const T* valid = valid_ + (y + radius_) * stride_;
    filter_row(valid_, y, weights);
    for (int x = 0; x < maps_.nx; x += kLanes<T>) {
      store(weights + x, load(valid + x) > 0 ? load(weights + x) : broadcast(not_a_number<T>()));
    }
  }

  void divide(const T* weights, T* __restrict out) const {
    const T* sums = result_;
    const int last = maps_.nx - kLanes<T>;
    for (int x = 0; x < last; x += kLanes<T>) store(out + x, load(sums + x) / load(weights + x));
    if (last >= 0) return store(out + last, load(sums + last) / load(weights + last));
    for (int x = 0; x < maps_.nx; ++x) out[x] = sums[x] / weights[x];
  }

  // Copies a row that has only ordinary values, and says whether it has.
  bool copy_if_ordinary(const T* from, T* __restrict values) const {
    Vector<T> squares{};
    for (int x = 0, nx = maps_.nx; x < nx; x += kLanes<T>) {
      const Vector<T> pixel = load(from + x);
      squares += pixel * pixel;
      store(values + x, pixel);
    }
    return above(broadcast(T(1e30)), squares) == bits_below(kLanes<T>);
  }

  // Fills values_ and valid_, with 0 where there is no data. Returns whether valid_ changed.
  bool load_band(int top, int rows) {
    const int nx = maps_.nx;
    const Vector<T> zero{};
    Vector<T> changed{};
    for (int i = 0; i < rows + 2 * radius_; ++i) {
      T* __restrict values = values_ + i * stride_;
      T* __restrict valid = valid_ + i * stride_;
      const int y = periodic_ ? wrap(top + i - radius_, maps_.ny) : top + i - radius_;
      const int known = y >= 0 && y < maps_.ny ? nx : 0;
      const T* from = known && !source_.mask() && is_whole_[i]
                          ? source_.in_place(int64_t(y) * nx, int64_t(y + 1) * nx + kLanes<T>)
                          : nullptr;
      if (from && copy_if_ordinary(from, values)) continue;
      if (known) source_.read(int64_t(y) * nx, nx, values);
      clear(values + nx, kLanes<T> - 1 - (nx - 1) % kLanes<T>);
      Vector<T> least = zero + 1;
      if (known && source_.mask()) {
        const uint8_t* __restrict mask = source_.mask() + int64_t(y) * nx;
        for (int x = 0; x < nx; ++x) values[x] = mask[x] ? values[x] : not_a_number<T>();
      }
      for (int x = 0; x < nx; x += kLanes<T>) {
        const Vector<T> pixel = known ? load(values + x) : broadcast(not_a_number<T>());
        const auto has_data = holds_data<T>(pixel);
        const Vector<T> now = has_data ? zero + 1 : zero, difference = now - load(valid + x);
        changed = larger(changed, difference * difference);
        store(values + x, has_data ? pixel : zero);
        store(valid + x, now);
        least = now < least ? now : least;
      }
      is_whole_[i] = above(least, zero) == bits_below(kLanes<T>);
    }
    return above(changed, zero);
  }

  WLP_INLINE void filter_line(const T* from, int64_t step, T* __restrict to) const {
    const T* taps = taps_;
    for (int x = 0, nx = maps_.nx, radius = radius_; x < nx; x += kBlock) {
      Vector<T> sum[kVectors];
      filter_symmetric(
          taps, radius, [=](int k, int n) { return load(from + x + k * step + n * kLanes<T>); },
          sum);
      WLP_UNROLL
      for (int n = 0; n < kVectors; ++n) store(to + x + n * kLanes<T>, sum[n]);
    }
  }

  WLP_NOINLINE void filter_row(const T* plane, int y, T* out) {
    const int nx = maps_.nx;
    T* line = line_ + radius_;
    filter_line(plane + (y + radius_) * stride_, stride_, line);
    if (periodic_) {
      for (int k = 0; k < radius_; ++k) line[nx + k] = line[k], line[-1 - k] = line[nx - 1 - k];
    } else {
      clear(line + nx, radius_);
    }
    filter_line(line, 1, out);
  }

  const Maps& maps_;
  const T* taps_;
  const int radius_;
  const bool periodic_;
  const int64_t stride_;
  const int max_rows_;
  const Noise no_noise_;
  Source<T> source_;
  Buffer<T> values_, valid_, weights_, line_, result_;
  Buffer<bool> is_whole_;  // Whether a row of valid_ is all ones.
  int weighted_rows_ = 0;  // How many rows of weights_ belong to valid_ as it is.
};

template <class T>
void smooth_worker(const Maps& maps, const Smoothing& smoothing, const cpu::Partition& parts,
                   cpu::Tasks& tasks, T* out) {
  Smoother<T> smoother(maps, smoothing, parts.rows_per_band);
  for (int64_t task; cpu::next_task(tasks, task);) {
    parts.each(task, [&](int64_t map, int first_row, int end_row) {
      smoother.smooth(map, first_row, end_row, out + map * maps.pixels());
    });
  }
}

}  // namespace wlpeaks::WLP_ISA
