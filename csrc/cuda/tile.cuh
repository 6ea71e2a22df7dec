// A block's tile of a map, in shared memory with its halo.
//
// Each thread owns a patch of 8 rows by 4 columns, and a warp's patches lie side by side. One word
// describes a patch, with bit 4 y + x for each pixel. Once a tile is loaded, no warp waits for
// another.
#pragma once

#include <cuda_pipeline.h>

#include "core/measures.hpp"
#include "cuda/device.cuh"

namespace wlpeaks::cuda {

constexpr int kTileWarps = 4, kTileThreads = 32 * kTileWarps, kPatchRows = 8;
constexpr uint32_t kFirstColumn = 0x11111111u;
constexpr int kMaxListed = 32 * 8;  // By one warp. No two peaks are adjacent.
constexpr int kMaxPrivateCounts = 1024;

// The tiling of a search, and the offsets of a block's arrays in shared memory.
struct Tiling {
  int patches_down = kTileWarps, patches_across = 32;
  int side, above, below;  // The halo, in patches.
  int pitch, halo_rows;    // In pixels.
  int tiles_down, tiles_across;
  int private_counts;  // 0 if the histograms are too long to keep in shared memory.
  int invalid_at, list_at, counts_at, bytes;

  Tiling(const Search& search, const Queue& queue) {
    // One patch down and eight across fit the largest kernel in float64 on every GPU.
    for (lay_out(search); bytes > queue.shared_bytes; lay_out(search)) {
      (patches_across > 8 ? patches_across : patches_down) /= 2;
    }
  }

  WLP_INLINE int rows() const { return kPatchRows * patches_down; }
  WLP_INLINE int columns() const { return 4 * patches_across; }

 private:
  void lay_out(const Search& search) {
    const Reach& halo = search.reach;
    side = ceil_div(greater(halo.left, halo.right), 4);
    above = ceil_div(halo.up, kPatchRows);
    below = halo.down / kPatchRows + 1;
    pitch = columns() + 8 * side;
    halo_rows = rows() + halo.up + halo.down;
    tiles_down = ceil_div(search.maps.ny, rows());
    tiles_across = ceil_div(search.maps.nx, columns());
    private_counts = search.row_length() <= kMaxPrivateCounts ? search.row_length() : 0;
    invalid_at = halo_rows * pitch * (search.maps.is_double ? 8 : 4);
    list_at = invalid_at + (above + patches_down + below) * pitch;
    counts_at = list_at + kTileWarps * kMaxListed * 2;
    bytes = counts_at + private_counts * 4;
  }
};

template <class T>
struct PixelWindow {
  const T* peak;
  int pitch;

  template <int N>
  WLP_INLINE const T* row(int dy, int dx) const {
    return peak + dy * pitch + dx;
  }
};

template <class T>
class Tile {
 public:
  __device__ Tile(const Search& search, const Tiling& tiling)
      : search_(search), tiling_(tiling), lane_(lane_index()), warp_(threadIdx.x / 32) {}

  // Loads the tile whose first pixel is (top, left). The whole block calls it.
  __device__ __forceinline__ void load(int64_t map, int top, int left) {
    top_ = top;
    left_ = left;
    __syncthreads();  // The last tile is no longer in use.
    copy_pixels(map);
    if (search_.maps.byte_swapped || search_.maps.mask || search_.weights.data) observe_pixels(map);
    any_invalid_ = __syncthreads_or(may_have_invalid());
    if (any_invalid_) mark_invalid();
  }

  __device__ int patch_top() const { return top_ + kPatchRows * warp_; }
  __device__ int patch_left() const { return left_ + 4 * lane_; }

  // The pixels of this thread's patch that are above their 8 neighbours, or below them all. Bits
  // beside an invalid pixel mean nothing.
  __device__ __forceinline__ uint32_t extrema(bool minima) const {
    if (!has_patch()) return 0;
    return minima ? mark_peaks<-1>() : mark_peaks<1>();
  }

  // The pixels of this thread's patch that have only valid pixels within reach.
  __device__ __forceinline__ uint32_t usable(const Reach& reach) const {
    if (!has_patch()) return 0;
    const Maps& maps = search_.maps;
    const Reach margin = search_.periodic ? Reach{0, 0, 0, 0} : reach;
    const int y = patch_top(), x = patch_left();
    const uint32_t rows =
        bits_below(4 * (maps.ny - margin.down - y)) & ~bits_below(4 * (margin.up - y));
    const uint32_t bits =
        rows & columns_between(margin.left - x, maps.nx - margin.right - x) * kFirstColumn;
    return any_invalid_ ? bits & ~near_invalid(reach) : bits;
  }

  // A measure at the pixel that has this bit of this lane's patch.
  template <Kind kind>
  __device__ __forceinline__ T evaluate(const Measure& measure, int lane, int bit) const {
    using L = OneLane<T>;
    const PixelWindow<T> window{place(kPatchRows * warp_ + bit / 4, 4 * lane + bit % 4),
                                tiling_.pitch};
    const T* table = static_cast<const T*>(search_.table);
    T value;
    if constexpr (reads_gradient(kind)) {
      value = wlpeaks::evaluate<L, kind>(GradientWindow<L, PixelWindow<T>>{window}, measure, table);
    } else {
      value = wlpeaks::evaluate<L, kind>(window, measure, table);
    }
    return changes_sign(measure) ? -value : value;
  }

  __device__ __forceinline__ T evaluate_any(const Measure& measure, int lane, int bit) const {
    return with_kind(measure.kind,
                     [&](auto tag) { return evaluate<decltype(tag)::value>(measure, lane, bit); });
  }

 private:
  __device__ bool has_patch() const {
    return lane_ < tiling_.patches_across && warp_ < tiling_.patches_down &&
           patch_top() < search_.maps.ny;
  }

  // The pixel so many rows and columns from the tile's first.
  __device__ T* place(int y, int x) const {
    return shared_array<T>(0) + (y + search_.reach.up) * tiling_.pitch + 4 * tiling_.side + x;
  }
  static __device__ Quad<T>& quad(T* first) { return *reinterpret_cast<Quad<T>*>(first); }

  // The word of invalid pixels of the patch so many patches from the tile's first.
  __device__ uint32_t& invalid(int down, int across) const {
    return shared_array<uint32_t>(
        tiling_.invalid_at)[(down + tiling_.above) * (tiling_.pitch / 4) + tiling_.side + across];
  }

  // Bits for those of a patch's four columns that are in [first, end).
  static __device__ uint32_t columns_between(int first, int end) {
    return bits_below(end) & ~bits_below(first) & 0xF;
  }

  // Calls visit(x, y, step) for this thread's share of the tile and its halo: the quads at column
  // x, from row y to end_row() in steps.
  template <class Visit>
  __device__ __forceinline__ void for_each_column(Visit visit) const {
    const int first = -search_.reach.up;
    if (lane_ < tiling_.patches_across) visit(4 * lane_, first + warp_, kTileWarps);
    if (int(threadIdx.x / 2) >= tiling_.halo_rows) return;
    WLP_NO_UNROLL
    for (int x = 0; x < 4 * tiling_.side; x += 4) {
      visit(threadIdx.x % 2 ? tiling_.columns() + x : -4 - x, first + threadIdx.x / 2,
            kTileThreads / 2);
    }
  }

  __device__ int end_row() const { return tiling_.rows() + search_.reach.down; }

  // How many of the four columns from x are in the map.
  __device__ int columns_inside(int x) const {
    return left_ + x < 0 ? 0 : lesser(search_.maps.nx - left_ - x, 4);
  }

  // Calls inside(y, end) once for the run of a column's rows that are in the map, if it has one,
  // and at_edge(y) for each of the others.
  template <class Inside, class AtEdge>
  __device__ __forceinline__ void split_column(bool has_run, int y, int step, Inside inside,
                                               AtEdge at_edge) const {
    const int end = has_run ? lesser(end_row(), search_.maps.ny - top_) : y;
    WLP_NO_UNROLL
    for (; y < end_row(); y += step) {
      if (y >= -top_ && y < end) {
        inside(y, end);
        y += (end - 1 - y) / step * step;
      } else {
        at_edge(y);
      }
    }
  }

  // The pixel of the map at a place that may be beyond its edge, or -1 if there is none.
  __device__ int64_t pixel_at(int y, int x) const {
    const int row = resolve_index(top_ + y, search_.maps.ny, search_.periodic);
    const int column = resolve_index(left_ + x, search_.maps.nx, search_.periodic);
    return (row | column) < 0 ? -1 : int64_t(row) * search_.maps.nx + column;
  }

  // Asynchronous copies put the whole tile in flight at once, without holding it in registers.
  __device__ __forceinline__ void copy_pixels(int64_t map) const {
    const int nx = search_.maps.nx;
    const T* pixels = pixels_of<T>(search_.maps, map);
    const bool is_wide = nx % (16 / sizeof(T)) == 0 && is_aligned(pixels);
    for_each_column([&](int x, int first, int step) {
      const int count = columns_inside(x);
      const auto inside = [&](int y, int end) {
        const T* from = pixels + (int64_t(top_ + y) * nx + left_ + x);
        is_wide ? copy_run<16>(place(y, x), place(end, x), from, step, count)
                : copy_run<sizeof(T)>(place(y, x), place(end, x), from, step, count);
      };
      split_column(count == 4 || !search_.periodic, first, step, inside,
                   [&](int y) { read_at_edge(pixels, y, x); });
    });
    __pipeline_commit();
    __pipeline_wait_prior(0);
  }

  // What lies beyond the map is 0. No usable peak reads it.
  template <int bytes>
  __device__ __forceinline__ void copy_run(T* to, const T* end, const T* from, int step,
                                           int count) const {
    WLP_NO_UNROLL
    for (; to < end; to += step * tiling_.pitch, from += step * search_.maps.nx) {
      WLP_UNROLL
      for (int i = 0; i < 4; i += bytes / sizeof(T)) {
        if (i < count) {
          __pipeline_memcpy_async(to + i, from + i, bytes);
        } else {
          WLP_UNROLL
          for (int j = 0; j < int(bytes / sizeof(T)); ++j) to[i + j] = 0;
        }
      }
    }
  }

  __device__ __forceinline__ void read_at_edge(const T* pixels, int y, int x) const {
    quad(place(y, x)) = {};
    for_each_at_edge(y, x, [&](T& own, int64_t pixel) { own = pixels[pixel]; });
  }

  template <class Visit>
  __device__ __forceinline__ void for_each_at_edge(int y, int x, Visit visit) const {
    const bool overlaps = unsigned(top_ + y) < unsigned(search_.maps.ny) &&
                          unsigned(left_ + x) < unsigned(search_.maps.nx);
    if (!overlaps && !search_.periodic) return;
    WLP_NO_UNROLL
    for (int i = x; i < x + 4; ++i) {
      if (const int64_t pixel = pixel_at(y, i); pixel >= 0) visit(*place(y, i), pixel);
    }
  }

  // Puts N consecutive pixels in native byte order, weights them, and makes the masked ones NaN.
  template <int N>
  __device__ __forceinline__ void observe(T* values, const uint8_t* mask, int64_t first) const {
    if (search_.maps.byte_swapped) {
      WLP_UNROLL
      for (int i = 0; i < N; ++i) values[i] = swap_bytes(values[i]);
    }
    if (search_.weights.data) {
      const Quad<float> weights = read_quad(search_.weights.data + first, N);
      WLP_UNROLL
      for (int i = 0; i < N; ++i) values[i] = weighted<T>(values[i], T(weights.at[i]));
    }
    if (mask) {
      WLP_UNROLL
      for (int i = 0; i < N; ++i) values[i] = mask[first + i] ? values[i] : not_a_number<T>();
    }
  }

  // Each thread works on the quads that it copied, so this and the next need no barrier.
  __device__ __forceinline__ void observe_pixels(int64_t map) const {
    const uint8_t* mask = mask_of(search_.maps, map);
    for_each_column([&](int x, int first, int step) {
      const auto inside = [&](int y, int end) {
        int64_t pixel = int64_t(top_ + y) * search_.maps.nx + left_ + x;
        WLP_NO_UNROLL
        for (T* at = place(y, x); at < place(end, x);
             at += step * tiling_.pitch, pixel += step * search_.maps.nx) {
          Quad<T> pixels = quad(at);
          observe<4>(pixels.at, mask, pixel);
          quad(at) = pixels;
        }
      };
      split_column(columns_inside(x) == 4, first, step, inside, [&](int y) {
        for_each_at_edge(y, x, [&](T& own, int64_t pixel) { observe<1>(&own, mask, pixel); });
      });
    });
  }

  // NaN, infinity and the blank all show in a sum of squares, at one operation a pixel.
  __device__ __forceinline__ bool may_have_invalid() const {
    T squares = 0;
    for_each_column([&](int x, int y, int step) {
      WLP_NO_UNROLL
      for (T* at = place(y, x); at < place(end_row(), x); at += step * tiling_.pitch) {
        const Quad<T> pixels = quad(at);
        WLP_UNROLL
        for (const T pixel : pixels.at) squares = fma(pixel, pixel, squares);
      }
    });
    return !(squares < T(1e30));
  }

  __device__ __forceinline__ void mark_invalid() const {
    const int wide = tiling_.pitch / 4, tall = tiling_.above + tiling_.patches_down + tiling_.below;
    for (int i = threadIdx.x; i < wide * tall; i += kTileThreads) {
      const int down = i / wide - tiling_.above, across = i % wide - tiling_.side;
      const int first = greater(kPatchRows * down, -search_.reach.up);
      const int end = lesser(kPatchRows * (down + 1), end_row());
      uint32_t bits = 0;
      WLP_NO_UNROLL
      for (int y = first; y < end; ++y) {
        const Quad<T> pixels = quad(place(y, 4 * across));
        uint32_t row = 0;
        WLP_UNROLL
        for (int x = 0; x < 4; ++x) row |= uint32_t(!holds_data<T>(pixels.at[x])) << x;
        bits |= row << 4 * (y & 7);
      }
      invalid(down, across) = bits;
    }
    __syncthreads();
  }

  __device__ __forceinline__ uint32_t near_invalid(const Reach& reach) const {
    uint32_t near = 0;
    for (int across = -ceil_div(reach.left, 4); across <= ceil_div(reach.right, 4); ++across) {
      uint32_t in_column = 0;  // Within reach above or below.
      for (int dy = -reach.up; dy <= reach.down; ++dy) {
        const int down = warp_ + (dy >> 3);
        in_column |= __funnelshift_r(invalid(down, lane_ + across),
                                     invalid(down + 1, lane_ + across), 4 * (dy & 7));
      }
      WLP_UNROLL
      for (int i = 0; i < 4; ++i) {
        const int x = 4 * across + i;
        near |=
            (in_column >> i & kFirstColumn) * columns_between(x - reach.right, x + reach.left + 1);
      }
    }
    return near;
  }

  // It walks down the patch, with the maxima of the rows above in registers.
  template <int sign>
  __device__ __forceinline__ uint32_t mark_peaks() const {
    T* at = place(kPatchRows * warp_ - 1, 4 * lane_);
    T centre[4], around[4], row_above[4];  // `around` lacks only the row below.
    uint32_t bits = 0;
    WLP_UNROLL
    for (int y = -1; y <= kPatchRows; ++y, at += tiling_.pitch) {
      const Quad<T> own = quad(at);
      const T row[6] = {at[-1], own.at[0], own.at[1], own.at[2], own.at[3], at[4]};
      WLP_UNROLL
      for (int x = 0; x < 4; ++x) {
        const auto pixel = [&](int i) { return sign > 0 ? row[x + i] : -row[x + i]; };
        const T beside = fmax(pixel(0), pixel(2)), highest = fmax(beside, pixel(1));
        if (y > 0 && centre[x] > around[x] && centre[x] > highest) bits |= 1u << (4 * (y - 1) + x);
        if (y >= 0) around[x] = fmax(row_above[x], beside);
        centre[x] = pixel(1);
        row_above[x] = highest;
      }
    }
    return bits;
  }

  const Search& search_;
  const Tiling& tiling_;
  const int lane_, warp_;
  int top_ = 0, left_ = 0;
  bool any_invalid_ = false;
};

}  // namespace wlpeaks::cuda
