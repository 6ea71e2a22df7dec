// Counting and cataloguing peaks. Each map is read once, and a batch is one launch.
#include "core/bins.hpp"
#include "cuda/tile.cuh"

namespace wlpeaks::cuda {
namespace {

// A block counts this many tiles, one below another, before it adds to the map's histogram.
constexpr int kTilesPerStrip = 8;

__device__ __forceinline__ int sum_up_to_lane(int value) {
  WLP_UNROLL
  for (int step = 1; step < 32; step *= 2) {
    const int earlier = __shfl_up_sync(kAllLanes, value, step);
    if (lane_index() >= step) value += earlier;
  }
  return value;
}

template <class T>
class Counter {
 public:
  __device__ Counter(const Search& search, const Tiling& tiling)
      : search_(search), tiling_(tiling), tile_(search, tiling) {}

  __device__ __forceinline__ void count_strip(int64_t map, int strip, int across, int64_t* row) {
    row_ = reinterpret_cast<unsigned long long*>(row);
    WLP_NO_UNROLL
    for (int i = threadIdx.x; i < tiling_.private_counts; i += kTileThreads) counts()[i] = 0;
    count_tiles(map, strip, across);
    __syncthreads();
    WLP_NO_UNROLL
    for (int i = threadIdx.x; i < tiling_.private_counts; i += kTileThreads) {
      if (counts()[i]) atomicAdd(row_ + i, static_cast<unsigned long long>(counts()[i]));
    }
  }

 private:
  __device__ uint32_t* counts() const { return shared_array<uint32_t>(tiling_.counts_at); }
  __device__ std::uint16_t* list() const {
    return shared_array<std::uint16_t>(tiling_.list_at) + threadIdx.x / 32 * kMaxListed;
  }

  __device__ __forceinline__ void add(int slot, uint32_t count) const {
    if (tiling_.private_counts) {
      atomicAdd(counts() + slot, count);
    } else {
      atomicAdd(row_ + slot, static_cast<unsigned long long>(count));
    }
  }

  __device__ __forceinline__ void count_tiles(int64_t map, int strip, int across) {
    const int end = lesser((strip + 1) * kTilesPerStrip, tiling_.tiles_down);
    for (int down = strip * kTilesPerStrip; down < end; ++down) {
      tile_.load(map, down * tiling_.rows(), across * tiling_.columns());
      count_patches();
    }
  }

  // Gathers the warp's usable peaks into a list, so that every lane then has one to evaluate.
  // Returns their number in the low 16 bits and the usable area above: one scan sums both.
  __device__ __forceinline__ int list_peaks(uint32_t extrema, const Reach& reach) const {
    const uint32_t usable = tile_.usable(reach), bits = extrema & usable;
    const int so_far = sum_up_to_lane(__popc(usable) << 16 | __popc(bits));
    __syncwarp();  // The last list is no longer in use.
    append(bits, list() + (so_far & 0xFFFF));
    __syncwarp();
    return __shfl_sync(kAllLanes, so_far, 31);
  }

  __device__ __forceinline__ void append(uint32_t bits, std::uint16_t* end) const {
    WLP_NO_UNROLL
    for (; bits; bits &= bits - 1) *--end = std::uint16_t(32 * lane_index() + __ffs(bits) - 1);
  }

  __device__ const T* thresholds(const Measure& measure) const {
    return static_cast<const T*>(search_.table) + measure.thresholds_at;
  }

  __device__ __forceinline__ int bin_of(const Measure& measure, T value) const {
    int bin;
    find_bins<1>(&value, thresholds(measure), measure.bins, &bin);
    return bin;
  }

  // The same for a few bins, whose thresholds the lanes hold. The whole warp calls it.
  static __device__ __forceinline__ int bin_among_lanes(T threshold, T value) {
    int reached = 0;
    WLP_UNROLL
    for (int step = 16; step > 0; step /= 2) {
      if (value >= __shfl_sync(kAllLanes, threshold, reached + step - 1)) reached += step;
    }
    return reached - 1;
  }

  template <Kind kind>
  __device__ __forceinline__ void count_listed(const Measure& measure, int peaks) const {
    const T threshold =
        lane_index() <= measure.bins ? thresholds(measure)[lane_index()] : not_a_number<T>();
    WLP_NO_UNROLL
    for (int first = 0; first < peaks; first += 32) {
      const int i = first + lane_index();
      const unsigned entry = list()[lesser(i, peaks - 1)];
      const T value = tile_.template evaluate<kind>(measure, entry / 32, entry % 32);
      const int bin =
          measure.bins < 31 ? bin_among_lanes(threshold, value) : bin_of(measure, value);
      if (i < peaks && unsigned(bin) < unsigned(measure.bins)) add(measure.counts_at + bin, 1);
    }
  }

  __device__ __forceinline__ void count_jointly(const Measure& measure, int peaks) const {
    for (int i = lane_index(); i < peaks; i += 32) {
      const unsigned entry = list()[i];
      int cell = 0;
      for (const Measure* axis = &measure;; axis = search_.measures + axis->against) {
        const int bin = bin_of(*axis, tile_.evaluate_any(*axis, entry / 32, entry % 32));
        cell = joint_cell(cell, kMaxBins, bin, axis->bins);
        if (!axis->against) break;
      }
      if (cell >= 0) add(measure.counts_at + cell, 1);
    }
  }

  __device__ __forceinline__ void count_patches() const {
    uint32_t extrema = 0;
    int totals = 0;
    for (int m = 0; m < search_.n_measures; ++m) {
      const Measure& measure = search_.measures[m];
      const bool other_sign = m == 0 || measure.minima != search_.measures[m - 1].minima;
      if (other_sign) extrema = tile_.extrema(measure.minima);
      if (other_sign || !(measure.reach == search_.measures[m - 1].reach)) {
        totals = list_peaks(extrema, measure.reach);
      }
      const int peaks = totals & 0xFFFF;
      if (measure.against) {
        count_jointly(search_.measures[m], peaks);
      } else {
        const Measure own = measure;  // In registers, where no atomic can be thought to change it.
        with_kind(own.kind, [&](auto tag) { count_listed<decltype(tag)::value>(own, peaks); });
      }
      if (lane_index() < 2) {
        add(lane_index() ? search_.area_at(m) : search_.peaks_at(m),
            lane_index() ? totals >> 16 : peaks);
      }
    }
  }

  const Search& search_;
  const Tiling& tiling_;
  Tile<T> tile_;
  unsigned long long* row_ = nullptr;
};

// The register limit leaves room for at least this many blocks on a multiprocessor.
template <class T>
constexpr int kResidentBlocks = sizeof(T) == 4 ? 6 : 3;

template <class T>
__global__ void __launch_bounds__(kTileThreads, kResidentBlocks<T>)
    count_kernel(const __grid_constant__ Search search, const __grid_constant__ Tiling tiling,
                 int64_t* counts) {
  const int per_map = ceil_div(tiling.tiles_down, kTilesPerStrip) * tiling.tiles_across;
  Counter<T> counter(search, tiling);
  for (int64_t block = blockIdx.x; block < search.maps.count * per_map; block += gridDim.x) {
    const int64_t map = block / per_map;
    const int part = int(block - map * per_map);
    counter.count_strip(map, part / tiling.tiles_across, part % tiling.tiles_across,
                        counts + map * search.row_length());
  }
}

template <class T>
__global__ void __launch_bounds__(kTileThreads, 2)
    catalogue_kernel(const __grid_constant__ Search search, const __grid_constant__ Tiling tiling,
                     Catalogue catalogue) {
  Tile<T> tile(search, tiling);
  for (int block = blockIdx.x; block < tiling.tiles_down * tiling.tiles_across;
       block += gridDim.x) {
    const int across = block % tiling.tiles_across,
              top = block / tiling.tiles_across * tiling.rows();
    tile.load(0, top, across * tiling.columns());
    const uint32_t peaks = tile.extrema(false) & tile.usable(search.reach);
    const int end =
        lesser(lesser(tile.patch_top() + kPatchRows, top + tiling.rows()), search.maps.ny);
    for (int y = tile.patch_top(); y < end; ++y) {
      uint32_t bits = peaks & 0xFu << 4 * (y - tile.patch_top());
      const int in_run = sum_up_to_lane(__popc(bits));
      int64_t& run = catalogue.runs[int64_t(y) * tiling.tiles_across + across];
      if (!catalogue.columns) {
        if (lane_index() == 31) run = in_run;
        continue;
      }
      for (int64_t i = run + in_run - __popc(bits); bits; bits &= bits - 1, ++i) {
        const int bit = __ffs(bits) - 1;
        static_cast<int64_t*>(catalogue.columns[0])[i] = y;
        static_cast<int64_t*>(catalogue.columns[1])[i] = tile.patch_left() + bit % 4;
        for (int m = 0; m < search.n_measures; ++m) {
          static_cast<T*>(catalogue.columns[2 + m])[i] =
              tile.evaluate_any(search.measures[m], lane_index(), bit);
        }
      }
    }
  }
}

}  // namespace

int oldest_architecture() {
  constexpr int built[] = {__CUDA_ARCH_LIST__};  // In increasing order.
  return built[0] / 10;
}

void launch_count(const Search& search, int64_t* counts, const Queue& queue) {
  const Tiling tiling(search, queue);
  const int64_t strips = ceil_div(tiling.tiles_down, kTilesPerStrip), maps = search.maps.count;
  check(cudaMemsetAsync(counts, 0, maps * search.row_length() * sizeof *counts, queue.stream));
  launch(search.maps.is_double ? count_kernel<double> : count_kernel<float>,
         {maps * strips * tiling.tiles_across, tiling.bytes, kTileThreads}, queue, search, tiling,
         counts);
}

int64_t catalogue_runs(const Search& search, const Queue& queue) {
  return int64_t(search.maps.ny) * Tiling(search, queue).tiles_across;
}

void launch_catalogue(const Search& search, const Catalogue& catalogue, const Queue& queue) {
  const Tiling tiling(search, queue);
  launch(search.maps.is_double ? catalogue_kernel<double> : catalogue_kernel<float>,
         {tiling.tiles_down * tiling.tiles_across, tiling.bytes, kTileThreads}, queue, search,
         tiling, catalogue);
}

}  // namespace wlpeaks::cuda
