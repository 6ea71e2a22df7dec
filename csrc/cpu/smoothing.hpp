// Smooths maps a few rows at a time: for the worker that stores them, and for tiles.
#pragma once

#include "core/pixels.hpp"
#include "core/smoothing.hpp"
#include "cpu/kernels.hpp"
#include "cpu/source.hpp"

namespace wlpeaks::WLP_ISA {

// It works on squares of as many rows and columns as there are lanes. The band of rows is stored by
// columns of vectors, and each square is transposed between the passes. Both passes then read
// consecutive, aligned vectors, and run near the limit of the arithmetic.
template <class T>
class Smoother {
 public:
  static constexpr int kRows = kLanes<T>;

  Smoother(const Maps& maps, const Noise& noise, const Smoothing& smoothing)
      : maps_(maps),
        taps_(static_cast<const T*>(smoothing.taps)),
        radius_(smoothing.radius),
        periodic_(smoothing.periodic),
        columns_(ceil_div(maps.nx, kRows)),
        blocks_(ceil_div(lesser(maps.ny, greater(65536 / maps.nx, 4 * radius_ + 1)), kRows)),
        height_(odd_lines(blocks_ * kRows + 2 * radius_)),
        mask_blocks_(keeps_mask_weights(maps) ? ceil_div(maps.ny, kRows) : 0),
        source_(maps, noise),
        values_(columns_ * height_),
        valid_(columns_ * height_),
        weights_(columns_ * slots() * kRows),
        line_(columns_ * kRows + 2 * radius_),
        row_(columns_ * kRows),
        rows_(height_),
        follows_mask_(height_),
        weighed_(slots()) {
    clear<int>(weighed_, slots());
    clear<Row>(rows_, height_);
    clear<V>(line_, columns_ * kRows + 2 * radius_);
    clear<T>(row_, columns_ * kRows);
  }

  void select(int64_t result) {
    source_.select(result);
    block_ = blocks_;
  }

  // Writes kRows rows from row y, and may overwrite up to a vector after them. It is fastest when
  // each call carries on from the last. Any `scale` multiplies the rows, and is read by whole
  // vectors.
  void write_rows(int y, T* out, int64_t out_stride, const Weights& scale = {}) {
    if (block_ == blocks_ || y != next_row_) {
      block_ = 0;
      load_rows(y - radius_, 0, 2 * radius_);
    }
    load_rows(y + radius_, block_ * kRows + 2 * radius_, kRows);
    next_row_ = y + kRows;
    const V* weights = weights_of_block(y);
    down_columns(values_, {source_.address(int64_t(next_row_ + radius_) * maps_.nx)});
    const float** scales = scales_;
    for (int i = 0; scale.data && i < kRows; ++i) {
      scales[i] = scale.row(greater(resolve_index(y + i, maps_.ny, periodic_), 0), maps_.nx);
    }
    const bool is_scaled = scale.data;
    const auto ahead = (is_scaled ? std::uintptr_t(scales[kRows - 1])
                                  : std::uintptr_t(out) + kRows * out_stride * sizeof(T));
    const V* pixels = values_ + block_ * kRows + radius_;
    const int64_t height = height_;
    const uint32_t steps = rounding_steps(radius_);
    along_rows({ahead}, [=](int64_t column, V(&sum)[kRows]) {
      WLP_UNROLL
      for (int i = 0; i < kRows; ++i) sum[i] /= weights[column * kRows + i];
      transpose(sum);
      WLP_UNROLL
      for (int i = 0; i < kRows; ++i) {
        sum[i] = keep_plateau<Bits>(sum[i], pixels[column * height + i], steps);
      }
      if (is_scaled) {
        WLP_UNROLL
        for (int i = 0; i < kRows; ++i) sum[i] *= load_as<T>(scales[i] + column * kRows);
      }
      T* to = out + column * kRows;
      WLP_UNROLL
      for (int i = 0; i < kRows; ++i, to += out_stride) store(to, sum[i]);
    });
    ++block_;
  }

 private:
  using V = Vector<T>;
  using Bits = std::conditional_t<sizeof(T) == 4, Words, Longs>;
  static constexpr int kSquareLines = ceil_div(kRows * kVectorBytes, 64);

  // What a row of the band holds. valid_ is not written for a whole row until it is needed.
  enum Row : uint8_t { kUnset, kWhole, kWholeAndWritten, kHoled, kOffMap };

  // An odd number of cache lines keeps a row out of a single cache set.
  static int64_t odd_lines(int vectors) {
    return (ceil_div(vectors * kVectorBytes, 64) | 1) * 64 / kVectorBytes;
  }

  // Maps that share a mask share their weights, wherever they have no holes of their own.
  static bool keeps_mask_weights(const Maps& maps) {
    return maps.mask && !maps.mask_stride && maps.count > 1 && maps.pixels() <= 1 << 22;
  }

  // weights_ has a slot for each block of the band, of the mask, and of distance from an edge.
  int slots() const { return blocks_ + mask_blocks_ + 2 * ceil_div(radius_, kRows) + 3; }

  // Where the weights of the current block belong, and a tag for the rows that they are of.
  struct Slot {
    int index, tag;
  };

  Slot slot_of_block(int y) const {
    bool has_holes = false, follows_mask = mask_blocks_ && 0 <= y && y < maps_.ny;
    for (int i = block_ * kRows, end = i + kRows + 2 * radius_; i < end; ++i) {
      has_holes |= rows_[i] == kHoled;
      follows_mask &= rows_[i] == kOffMap || follows_mask_[i];
    }
    if (has_holes) return follows_mask ? Slot{blocks_ + y / kRows, 1 + y} : Slot{block_, 1};
    // With no holes, weights depend on the distance to the edges alone.
    const int above = periodic_ ? 0 : greater(radius_ - y, 0);
    const int below = periodic_ ? 0 : greater(y + kRows + radius_ - maps_.ny, 0);
    const int edge = above ? 2 * ceil_div(above, kRows) - 1 : 2 * ceil_div(below, kRows);
    return {blocks_ + mask_blocks_ + edge, edge ? 1 + y : 1};
  }

  // The filtered indicator, transposed. It is NaN at invalid pixels, which the division passes on.
  const V* weights_of_block(int y) {
    const int first = block_ * kRows, end = first + kRows + 2 * radius_;
    const int64_t height = height_;
    const auto [slot, tag] = slot_of_block(y);
    V* weights = weights_ + slot * kRows * columns_;
    if (weighed_[slot] == tag) return weights;
    weighed_[slot] = tag;
    for (int i = first; i < end; ++i) {
      if (rows_[i] != kWhole) continue;
      for (int column = 0; column < columns_; ++column) valid_[column * height + i] = V{} + 1;
      rows_[i] = kWholeAndWritten;
    }
    const V* centre = valid_ + first + radius_;
    down_columns(valid_, {std::uintptr_t(weights)});
    along_rows({std::uintptr_t(weights)}, [=](int64_t column, V(&sum)[kRows]) {
      V valid[kRows];
      WLP_UNROLL
      for (int i = 0; i < kRows; ++i) valid[i] = centre[column * height + i];
      transpose(valid);
      WLP_UNROLL
      for (int i = 0; i < kRows; ++i) {
        weights[column * kRows + i] = valid[i] > 0 ? sum[i] : broadcast(not_a_number<T>());
      }
    });
    return weights;
  }

  // Puts the map's rows from `top` in values_ and valid_ from row `at`, with 0 for no data.
  WLP_NOINLINE void load_rows(int top, int at, int count) {
    bool changed = false;
    for (int i = at; i < at + count; ++i) {
      const int y = resolve_index(top + i - at, maps_.ny, periodic_);
      if (y < 0 && rows_[i] == kOffMap) continue;
      const T* from = y < 0 ? nullptr : masked_row(y, follows_mask_[i]);
      if (from && copy_if_ordinary(from, values_ + i)) {
        if (rows_[i] != kWhole && rows_[i] != kWholeAndWritten) {
          changed = true;
          rows_[i] = kWhole;
        }
      } else {
        changed |= mark_valid(i, y >= 0);
      }
    }
    // Most bands have the same valid pixels as the last one, and so the same weights.
    if (changed) clear<int>(weighed_ + block_, blocks_ - block_);
  }

  // The row, NaN where it is masked. Whole vectors of it may be read.
  const T* masked_row(int y, bool& follows_mask) const {
    const int nx = maps_.nx;
    const int64_t first = int64_t(y) * nx;
    T* __restrict row = row_;
    const T* from = source_.in_place(first, first + columns_ * kRows);
    follows_mask = false;
    if (from && !source_.mask()) return from;
    source_.read(first, nx, row);
    if (!source_.mask()) return row;
    const uint8_t* __restrict mask = source_.mask() + first;
    int own_holes = 0;
    for (int x = 0; x < nx; ++x) {
      const T pixel = row[x];
      own_holes |= (mask[x] != 0) & !(pixel * pixel < T(1e30));
      row[x] = mask[x] ? pixel : not_a_number<T>();
    }
    follows_mask = !own_holes;
    return row;
  }

  // Copies a row, and says whether it has only ordinary values.
  bool copy_if_ordinary(const T* from, V* __restrict values) const {
    const int64_t height = height_;
    Suspicion<T, true> suspicion;
    for (int64_t column = 0, end = columns_; column < end; ++column) {
      const V pixel = load(from + column * kRows);
      suspicion.add(pixel);
      values[column * height] = pixel;
    }
    return !suspicion.raised();
  }

  // Zeroes what is invalid in a row, writes its valid_, and returns whether that changed.
  bool mark_valid(int i, bool is_on_map) {
    V* __restrict values = values_ + i;
    V* __restrict valid = valid_ + i;
    const bool is_written = rows_[i] != kUnset && rows_[i] != kWhole;
    const V zero{}, one = zero + 1;
    V least = one, changed{};
    for (int64_t at = 0, height = height_, end = columns_ * height; at < end; at += height) {
      const V pixel = is_on_map ? values[at] : broadcast(not_a_number<T>());
      const auto has_data = holds_data<T>(pixel);
      const V now = has_data ? one : zero;
      changed = V(Words(changed) | (Words(now) ^ Words(is_written ? valid[at] : one)));
      least = V(Words(least) & Words(now));
      values[at] = has_data ? pixel : zero;
      valid[at] = now;
    }
    const bool was_unset = rows_[i] == kUnset;
    rows_[i] = above(least, zero) == bits_below(kRows) ? kWholeAndWritten
               : is_on_map                             ? kHoled
                                                       : kOffMap;
    return was_unset || above(changed, zero);
  }

  static WLP_INLINE void filter(const T* taps, int radius, const V* from, V (&sum)[kRows]) {
    filter_symmetric(taps, radius, [=](int64_t k, int n) { return (from + k)[n]; }, sum);
  }

  // Filters the current block of a plane into line_, which has a vector for each x.
  WLP_NOINLINE WLP_AS_WRITTEN void down_columns(const V* plane, Lookahead ahead) {
    const T* taps = taps_;
    const int nx = maps_.nx, radius = radius_;
    const int64_t height = height_;
    const V* from = plane + block_ * kRows + radius;
    V* line = line_ + radius;
    for (int x = 0; x < nx; x += kRows, from += height) {
      ahead.fetch<kSquareLines>();
      V sum[kRows];
      filter(taps, radius, from, sum);
      transpose(sum);
      WLP_UNROLL
      for (int i = 0; i < kRows; ++i) line[x + i] = sum[i];
    }
    for (int x = nx; x % kRows; ++x) line[x] = V{};
    for (int k = 0; periodic_ && k < radius; ++k) {
      line[nx + k] = line[k];
      line[-1 - k] = line[nx - 1 - k];
    }
  }

  // Calls emit(column, sums) on the filter of line_. The last column comes first, so that what it
  // writes past the end of a row can be replaced.
  template <class Emit>
  WLP_NOINLINE WLP_AS_WRITTEN void along_rows(Lookahead ahead, Emit emit) {
    const T* taps = taps_;
    const int radius = radius_;
    const V* line = line_ + radius;
    for (int64_t i = 0, columns = columns_; i < columns; ++i) {
      ahead.fetch<kSquareLines>();
      const int64_t column = i ? i - 1 : columns - 1;
      V sum[kRows];
      filter(taps, radius, line + column * kRows, sum);
      emit(column, sum);
    }
  }

  const Maps& maps_;
  const T* taps_;
  const int radius_;
  const bool periodic_;
  const int64_t columns_;  // Of vectors.
  const int blocks_;       // How many times kRows rows the band holds, between its halos.
  const int64_t height_;   // Of a column of the band.
  const int mask_blocks_;
  int block_ = 0, next_row_ = 0;
  const float* scales_[kRows];
  Source<T> source_;
  Buffer<V> values_, valid_, weights_;
  Buffer<V> line_;  // The result of the first pass, between margins.
  Buffer<T> row_;
  Buffer<Row> rows_;
  Buffer<bool> follows_mask_;  // For each row: whether only the mask makes pixels invalid.
  Buffer<int> weighed_;  // For each slot of weights_: which rows it is for, or 0 if it is stale.
};

template <class T>
void smooth_worker(const Maps& maps, const Smoothing& smoothing, const Weights& weights,
                   const cpu::Partition& parts, cpu::Tasks& tasks, T* out) {
  constexpr int rows = Smoother<T>::kRows;
  const int64_t nx = maps.nx;
  const Noise no_noise;
  Smoother<T> smoother(maps, no_noise, smoothing);
  Buffer<T> spare(rows * nx + kLanes<T>);
  for (int64_t task; cpu::next_task(tasks, task);) {
    parts.each(task, [&](int64_t map, int first_row, int end_row) {
      smoother.select(map);
      for (int y = first_row; y < end_row; y += rows) {
        T* to = out + map * maps.pixels() + y * nx;
        const bool fits = (end_row - y - rows) * nx >= kLanes<T>;
        smoother.write_rows(y, fits ? to : spare, nx, weights);
        if (!fits) copy<T>(to, spare, lesser(rows, end_row - y) * nx);
      }
    });
  }
}

}  // namespace wlpeaks::WLP_ISA
