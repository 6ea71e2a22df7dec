// A block's tile of a map, in shared memory with its halo, and the bits that mark its peaks and
// its invalid pixels. A warp handles a segment of 32 columns, which one word of bits describes.
#pragma once

#include <cuda_pipeline.h>

#include "core/measures.hpp"
#include "cuda/device.cuh"

namespace wlpeaks::cuda {

constexpr int kMaxRows = 32, kMaxSegments = 4;
constexpr int kWords = kMaxRows * kMaxSegments;  // Thread t < kWords owns word t of the peak bits.
constexpr int kHaloSegments = kMaxSegments + 2;
constexpr int kMaxListed = kWords * 16;
constexpr int kMaxPrivateCounts = 1024;

// The tiling of a search, and the offsets of a block's arrays in shared memory.
struct Tiling {
  int rows, segments, pitch, halo_rows;
  int tiles_down, tiles_across;
  int private_counts;  // 0 if the histograms are too long to keep in shared memory.
  int invalid_at, peaks_at, list_at, counts_at, bytes;

  explicit Tiling(const Search& search) {
    shape(search, kMaxRows, lesser(kMaxSegments, ceil_div(search.maps.nx, 32)));
    if (bytes > kMaxSharedBytes) shape(search, 8, 1);  // Fits the largest kernel in float64.
  }

 private:
  void shape(const Search& search, int new_rows, int new_segments) {
    const Reach& halo = search.reach;
    rows = new_rows;
    segments = greater(new_segments, 1);
    pitch = 32 * segments + halo.left + halo.right;
    halo_rows = rows + halo.up + halo.down;
    tiles_down = ceil_div(search.maps.ny, rows);
    tiles_across = ceil_div(search.maps.nx, 32 * segments);
    private_counts = search.row_length() <= kMaxPrivateCounts ? search.row_length() : 0;
    invalid_at = halo_rows * pitch * (search.maps.is_double ? 8 : 4);
    peaks_at = invalid_at + halo_rows * kHaloSegments * 4;
    list_at = peaks_at + (kWords + kWords / 32) * 4;
    counts_at = list_at + kMaxListed * 2;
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
      : search_(search), tiling_(tiling), lane_(threadIdx.x % 32), warp_(threadIdx.x / 32) {}

  // Loads the tile whose first pixel is (top, left) and marks its peaks. The whole block calls it.
  __device__ __forceinline__ void load(int64_t result, int top, int left) {
    top_ = top;
    left_ = left;
    const Draw* draw = search_.noise.draws ? search_.noise.draws + result : nullptr;
    const int64_t map = draw ? draw->map : result;
    __syncthreads();  // The last tile is no longer in use.
    copy_pixels(map);
    const bool plain =
        !draw && !search_.maps.byte_swapped && !search_.maps.mask && !search_.weights.data;
    any_invalid_ = __syncthreads_or(plain ? check_pixels() : observe_pixels(map, draw));
    mark(search_.measures[0].minima);
  }

  // Marks the peaks of the tile, or of minus the tile. The whole block calls it.
  __device__ __forceinline__ void mark(bool minima) const {
    minima ? mark_peaks<-1>() : mark_peaks<1>();
    __syncthreads();
  }

  // This thread's word of pixels that have only valid pixels within reach.
  __device__ __forceinline__ uint32_t usable(const Reach& reach) const {
    const Maps& maps = search_.maps;
    const Reach margin = search_.periodic ? Reach{0, 0, 0, 0} : reach;
    const int y = top_ + word_row(), x = left_ + 32 * word_segment();
    if (word_row() >= tiling_.rows || word_segment() >= tiling_.segments || y < margin.up ||
        y >= maps.ny - margin.down) {
      return 0;
    }
    uint32_t bits = bits_below(maps.nx - margin.right - x) & ~bits_below(margin.left - x);
    if (!any_invalid_) return bits;
    uint32_t before = 0, here = 0, after = 0;
    for (int dy = -reach.up; dy <= reach.down; ++dy) {
      const uint32_t* words = invalid(word_row() + dy) + word_segment();
      before |= words[0], here |= words[1], after |= words[2];
    }
    bits &= ~here;
    for (int dx = 1; dx <= reach.left; ++dx) bits &= ~(here << dx | before >> (32 - dx));
    for (int dx = 1; dx <= reach.right; ++dx) bits &= ~(here >> dx | after << (32 - dx));
    return bits;
  }

  __device__ int word_row() const { return threadIdx.x / kMaxSegments; }
  __device__ int word_segment() const { return threadIdx.x % kMaxSegments; }
  __device__ int word_offset() const { return word_row() * tiling_.pitch + 32 * word_segment(); }
  __device__ uint32_t* peak_bits() const { return array<uint32_t>(tiling_.peaks_at); }

  __device__ __forceinline__ T evaluate(const Measure& measure, int offset) const {
    const T *peak = row(0) + offset, *table = static_cast<const T*>(search_.table);
    const T value = with_kind(measure.kind, Evaluator{peak, table, tiling_.pitch, measure});
    return changes_sign(measure) ? -value : value;
  }

  template <class Item>
  static __device__ Item* array(int offset) {
    return reinterpret_cast<Item*>(block_memory() + offset);
  }

 private:
  struct Evaluator {
    const T *peak, *table;
    int pitch;
    const Measure& measure;

    template <class Tag>
    WLP_INLINE T operator()(Tag) const {
      using L = OneLane<T>;
      if constexpr (reads_gradient(Tag::value)) {
        return wlpeaks::evaluate<L, Tag::value>(GradientWindow<L, PixelWindow<T>>{{peak, pitch}},
                                                measure, table);
      } else {
        return wlpeaks::evaluate<L, Tag::value>(PixelWindow<T>{peak, pitch}, measure, table);
      }
    }
  };

  __device__ T* row(int y) const {
    return array<T>(0) + (y + search_.reach.up) * tiling_.pitch + search_.reach.left;
  }
  __device__ uint32_t* invalid(int y) const {
    return array<uint32_t>(tiling_.invalid_at) + (y + search_.reach.up) * kHaloSegments;
  }

  // The map's column for this lane of a segment; segment 0 is the left halo.
  __device__ __forceinline__ int map_column(int segment) const {
    const int x = 32 * (segment - 1) + lane_;
    const bool kept = x >= -search_.reach.left && x < 32 * tiling_.segments + search_.reach.right;
    return kept ? resolve_index(left_ + x, search_.maps.nx, search_.periodic) : -1;
  }

  // Calls visit(tile row, segment, place in the tile, pixel of the map or negative). A thread gets
  // the same places every time, and a warp calls it together.
  template <bool unrolled, class Visit>
  __device__ __forceinline__ void for_each_place(Visit visit) const {
    int columns[kHaloSegments];
    WLP_UNROLL
    for (int s = 0; s < kHaloSegments; ++s) columns[s] = unrolled ? map_column(s) : 0;
    for (int y = warp_ - search_.reach.up; y < tiling_.rows + search_.reach.down; y += kWarps) {
      const int map_row = resolve_index(top_ + y, search_.maps.ny, search_.periodic);
      const auto at = [&](int s, int column) {
        const int64_t pixel =
            (map_row | column) < 0 ? -1 : int64_t(map_row) * search_.maps.nx + column;
        visit(y, s, row(y) + 32 * (s - 1) + lane_, pixel);
      };
      if constexpr (unrolled) {
        WLP_UNROLL
        for (int s = 0; s < kHaloSegments; ++s) at(s, columns[s]);
      } else {
        for (int s = 0; s < tiling_.segments + 2; ++s) at(s, map_column(s));
      }
    }
  }

  // Asynchronous copies put the whole tile in flight at once, without holding it in registers.
  // Places outside the map keep whatever they held: no usable peak reads them.
  __device__ __forceinline__ void copy_pixels(int64_t map) const {
    const T* pixels = static_cast<const T*>(search_.maps.data) + map * search_.maps.pixels();
    for_each_place<true>([&](int, int, T* place, int64_t pixel) {
      if (pixel >= 0) __pipeline_memcpy_async(place, pixels + pixel, sizeof(T));
    });
    __pipeline_commit();
    __pipeline_wait_prior(0);
  }

  __device__ __forceinline__ uint32_t record_invalid(int y, int segment, bool is_invalid) const {
    const uint32_t bits = __ballot_sync(kAllLanes, is_invalid);
    if (lane_ == 0) invalid(y)[segment] = bits;
    return bits;
  }

  // These two mark the invalid pixels, and return whether the warp saw any.
  __device__ __forceinline__ bool check_pixels() const {
    uint32_t any = 0;
    for_each_place<true>([&](int y, int segment, T* place, int64_t pixel) {
      any |= record_invalid(y, segment, pixel >= 0 && !holds_data<T>(*place));
    });
    return any;
  }

  __device__ __forceinline__ bool observe_pixels(int64_t map, const Draw* draw) const {
    uint32_t any = 0;
    for_each_place<false>([&](int y, int segment, T* place, int64_t pixel) {
      if (pixel >= 0) {
        if (search_.maps.byte_swapped) *place = swap_bytes(*place);
        if (draw)
          *place = *place + T(search_.noise.sigma * draw->level) * T(unit_normal(*draw, pixel));
        if (search_.weights.data) *place = weighted<T>(*place, T(search_.weights.data[pixel]));
      }
      any |= record_invalid(y, segment, pixel >= 0 && !is_valid(search_.maps, map, pixel, *place));
    });
    return any;
  }

  __device__ __forceinline__ float unit_normal(const Draw& draw, int64_t pixel) const {
    uint32_t word[4];
    noise_words<OneLane<float>>(uint32_t(pixel / 4), draw, search_.noise.seed, word);
    float x, y;
    box_muller<OneLane<float>>(pixel & 2 ? word[2] : word[0], pixel & 2 ? word[3] : word[1], x, y);
    return pixel & 1 ? y : x;
  }

  // A warp walks down part of a segment, keeping the last rows' maxima in registers.
  template <int sign>
  __device__ __forceinline__ void mark_peaks() const {
    const int segment = warp_ % kMaxSegments, rows = tiling_.rows / (kWarps / kMaxSegments);
    if (segment >= tiling_.segments) return;
    const int first = warp_ / kMaxSegments * rows, pitch = tiling_.pitch;
    const T* at = row(first) + 32 * segment + lane_;
    const auto pixel = [&](int offset) { return sign > 0 ? at[offset] : -at[offset]; };
    T above = fmax(fmax(pixel(-pitch - 1), pixel(-pitch + 1)), pixel(-pitch));
    T centre = pixel(0), beside = fmax(pixel(-1), pixel(1));
    uint32_t mine = 0;
    for (int y = 0; y < rows; ++y) {
      at += pitch;
      const T next_centre = pixel(0), next_beside = fmax(pixel(-1), pixel(1));
      const T highest = fmax(fmax(above, beside), fmax(next_centre, next_beside));
      const uint32_t bits = __ballot_sync(kAllLanes, centre > highest);
      if (lane_ == y) mine = bits;
      above = fmax(centre, beside), centre = next_centre, beside = next_beside;
    }
    if (lane_ < rows) peak_bits()[(first + lane_) * kMaxSegments + segment] = mine;
  }

  const Search& search_;
  const Tiling& tiling_;
  const int lane_, warp_;
  int top_ = 0, left_ = 0;
  bool any_invalid_ = false;
};

}  // namespace wlpeaks::cuda
