// Paints haloes. Small ones wait in queues by their width, and are then sampled one in each lane.
#pragma once

#include "cpu/buffer.hpp"
#include "cpu/simd.hpp"
#include "mocks/paint.hpp"

namespace wlpeaks::WLP_ISA {

class Painter {
 public:
  Painter(float* map, int side, const float* profiles)
      : map_(map),
        side_(side),
        profiles_(profiles),
        squares_(side + 3 * kLanes<float>),
        line_(side + 2 * kLanes<float> + kWidest),
        stamps_(kWidest * kWidest * kQueue),
        queues_(kWidest + 1) {
    clear<Queue>(queues_, kWidest + 1);
  }

  WLP_INLINE void paint(float x, float y, float radius, float amount, int profile) {
    if (radius >= kSmallRadius) return paint_large(x, y, radius, amount, profile);
    const int width = int(2 * radius) + 1;
    Queue& queue = queues_[width];
    const int i = queue.count++;
    queue.x[i] = x, queue.y[i] = y, queue.radius[i] = radius, queue.amount[i] = amount;
    queue.table[i] = profile * mocks::kProfileLength;
    if (queue.count == kQueue) paint_queue(width);
  }

  void finish() {
    for (int width = 1; width <= kWidest; ++width) paint_queue(width);
  }

 private:
  using Ints = Indices<float>;
  // Evaluating the cusp at r^2 + this stands in for averaging it over a pixel.
  static constexpr float kSoftening = 1.0f / 12;
  // Haloes under this radius are coarsely sampled, so they are rescaled to keep their mass.
  static constexpr int kSmallRadius = 10, kWidest = 2 * kSmallRadius;
  static constexpr int kQueue = 16;  // The same for every instruction set, and so is every sum.

  struct Queue {
    float x[kQueue], y[kQueue], radius[kQueue], amount[kQueue];
    int32_t table[kQueue];
    int count;
  };

  static WLP_INLINE Floats as_floats(Ints i) { return __builtin_convertvector(i, Floats); }

  // The first pixel whose centre is at or beyond x.
  static WLP_INLINE Ints first_pixel(Floats x) {
    const Ints truncated = __builtin_convertvector(x - 0.5f, Ints);
    return truncated - (as_floats(truncated) < x - 0.5f);
  }

  static WLP_INLINE Floats squared_distance(Ints pixel, Floats x) {
    const Floats distance = as_floats(pixel) + 0.5f - x;
    return distance * distance;
  }

  // What a row adds to (r / R)^2. It keeps the sum within the table.
  static WLP_INLINE Floats row_square(Ints row, Floats y, Floats scale) {
    const Floats square = (squared_distance(row, y) + kSoftening) * scale;
    return larger(square, broadcast(1.0f / (1 << mocks::kOctaves)));
  }

  // The profiles that start at `table`, at q = (r / R)^2.
  WLP_INLINE Floats sample(Ints table, Floats q) const {
    constexpr int first = (127 - mocks::kOctaves) << mocks::kStepBits;
    return gather(profiles_,
                  table - first + (Ints(smaller(q, broadcast(1.0f))) >> (23 - mocks::kStepBits)));
  }

  int wrapped(int i) const { return resolve_index(i, side_, true); }

  void add_row(const float* __restrict values, int y, int x0, int count) {
    float* __restrict row = map_ + int64_t(wrapped(y)) * side_;
    for (int done = 0; done < count;) {
      const int x = wrapped(x0 + done), run = lesser(count - done, side_ - x);
      for (int i = 0; i < run; ++i) row[x + i] += values[done + i];
      done += run;
    }
  }

  WLP_NOINLINE void paint_large(float x, float y, float radius, float amount, int profile) {
    const float reach = lesser(radius, 0.5f * side_), scale = 1 / (radius * radius);
    const Ints ends = first_pixel(Floats{x - reach, x + reach, y - reach, y + reach});
    const int nx = ends[1] - ends[0];
    Ints lanes;
    for (int i = 0; i < kLanes<float>; ++i) lanes[i] = i;
    for (int i = 0; i < nx + kLanes<float>; i += kLanes<float>) {
      store(squares_ + i, squared_distance(lanes + ends[0] + i, broadcast(x)) * scale);
    }
    const Ints table = Ints{} + profile * mocks::kProfileLength;
    for (int j = ends[2]; j < ends[3]; ++j) {
      const Floats square = row_square(Ints{} + j, broadcast(y), broadcast(scale));
      // Only the row's chord of the disc is sampled.
      const int skipped =
          int(greater(reach - radius * __builtin_sqrtf(greater(1 - square[0], 0.0f)) - 1, 0.0f));
      const int x0 = ends[0] + skipped, count = nx - 2 * skipped;
      const bool is_inside = x0 >= 0 && x0 + count + kLanes<float> <= side_;
      float* row = is_inside ? map_ + int64_t(wrapped(j)) * side_ + x0 : line_;
      for (int i = 0; i < count; i += kLanes<float>) {
        const Floats values =
            amount * scale * sample(table, load<float>(squares_ + skipped + i) + square);
        store(row + i, is_inside ? load(row + i) + (lanes + i < count ? values : 0) : values);
      }
      if (!is_inside) add_row(line_, j, x0, count);
    }
  }

  // stamps_ gets, for each row and each four columns, a piece for each halo.
  WLP_NOINLINE void sample_queue(const Queue& queue, int first, int width, int32_t* x0, int32_t* y0,
                                 float* totals) {
    const Floats x = load(queue.x + first), y = load(queue.y + first);
    const Floats radius = larger(load(queue.radius + first), broadcast(1e-9f)),
                 scale = 1 / (radius * radius);
    const Ints table = load(queue.table + first);
    const Ints left = first_pixel(x - radius), top = first_pixel(y - radius);
    Floats squares[kWidest], total{};
    for (int i = 0; i < width; ++i) squares[i] = squared_distance(left + i, x) * scale;
    float* out = stamps_ + 4 * first;
    for (int j = 0; j < width; ++j) {
      const Floats square = row_square(top + j, y, scale);
      for (int i = 0; i < width; i += 4, out += 4 * kQueue) {
        Floats values[4];
        WLP_UNROLL
        for (int k = 0; k < 4; ++k) {
          total += values[k] = i + k < width ? sample(table, squares[i + k] + square) : Floats{};
        }
        transpose_pieces(values);
        WLP_UNROLL
        for (int k = 0; k < 4; ++k) store(out + k * kLanes<float>, values[k]);
      }
    }
    store(x0 + first, left), store(y0 + first, top), store(totals + first, total);
  }

  WLP_NOINLINE void paint_queue(int width) {
    Queue& queue = queues_[width];
    int32_t x0[kQueue], y0[kQueue];
    float totals[kQueue];
    for (int first = 0; first < queue.count; first += kLanes<float>) {
      sample_queue(queue, first, width, x0, y0, totals);
    }
    const int64_t side = side_, pieces = ceil_div(width, 4);
    for (int h = 0; h < queue.count; ++h) {
      if (!(totals[h] > 0)) {
        map_[wrapped(int(queue.y[h])) * side + wrapped(int(queue.x[h]))] += queue.amount[h];
        continue;
      }
      const int lane = h % kLanes<float>;
      const float* from = stamps_ + 4 * (h - lane) + lane % 4 * kLanes<float> + lane / 4 * 4;
      const float weight = queue.amount[h] / totals[h];
      const bool is_inside =
          lesser(x0[h], y0[h]) >= 0 && greater(x0[h], y0[h]) + 4 * pieces <= side;
      if (is_inside) {
        float* row = map_ + y0[h] * side + x0[h];
        for (int j = 0; j < width; ++j, row += side) {
          for (int i = 0; i < width; i += 4, from += 4 * kQueue) {
            store(row + i, load<float, 16>(row + i) + weight * load<float, 16>(from));
          }
        }
        continue;
      }
      for (int j = 0; j < width; ++j) {
        for (int i = 0; i < width; i += 4, from += 4 * kQueue)
          store(line_ + i, weight * load<float, 16>(from));
        add_row(line_, y0[h] + j, x0[h], width);
      }
    }
    queue.count = 0;
  }

  float* const map_;
  const int side_;
  const float* const profiles_;
  Buffer<float> squares_, line_, stamps_;
  Buffer<Queue> queues_;
};

}  // namespace wlpeaks::WLP_ISA
