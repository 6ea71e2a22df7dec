// Histograms over pixels. A block tallies a band of rows in shared memory, where each lane has its
// own copy if there is room, and then adds it to the map's row.
#include <type_traits>

#include "core/bins.hpp"
#include "cuda/device.cuh"

namespace wlpeaks::cuda {
namespace {

constexpr int kBandPixels = 1 << 15, kTallyBytes = 32 << 10;

template <Tallied tallied>
using Amount = std::conditional_t<tallied == Tallied::magnitudes, double, uint32_t>;

// Calls add(place in the row, amount) for this thread's share of a band.
template <class T, Tallied tallied, class Add>
__device__ __forceinline__ void tally_band(const LevelJob& job, int64_t map, int first_row,
                                           int rows, Add add) {
  const Maps& maps = job.maps;
  const int count = rows * maps.nx;
  const int64_t first = int64_t(first_row) * maps.nx;
  constexpr bool are_cells = tallied == Tallied::cells;
  int area = 0;
  for (int i = threadIdx.x; i < count; i += are_cells ? kThreads : 4 * kThreads) {
    T x[4];
    WLP_UNROLL
    for (int k = 0; k < 4; ++k) {
      int64_t pixel = i + k * kThreads < count ? first + i + k * kThreads : -1;
      if constexpr (are_cells) {
        const int row = first_row + i / maps.nx + k / 2, col = i % maps.nx + k % 2;
        pixel = int64_t(row < maps.ny ? row : 0) * maps.nx + (col < maps.nx ? col : 0);
        if (!job.periodic && (row == maps.ny || col == maps.nx)) pixel = -1;
      }
      x[k] = pixel < 0 ? not_a_number<T>() : read_pixel<T>(maps, map, pixel);
    }
    int bins[4];
    find_bins<4>(x, static_cast<const T*>(job.thresholds), job.n_thresholds - 1, bins);
    if constexpr (are_cells) {
      if (x[0] != x[0] || x[1] != x[1] || x[2] != x[2] || x[3] != x[3]) continue;
      int found[kCellPlanes];
      cell_levels(bins[0], bins[1], bins[2], bins[3], found);
      WLP_UNROLL
      for (int plane = 0; plane < kCellPlanes; ++plane)
        add(plane * job.levels() + found[plane] + 1, 1);
    } else {
      WLP_UNROLL
      for (int k = 0; k < 4; ++k) {
        if (x[k] == x[k])
          add(bins[k] + 1, tallied == Tallied::pixels ? T(1) : greater(x[k], -x[k]));
        area += x[k] == x[k];
      }
    }
  }
  if (tallied == Tallied::magnitudes) add(job.levels(), area);
}

// With no copies, the tallies are too long for shared memory, and go straight to the results.
template <class T, Tallied tallied>
__global__ void tally_kernel(LevelJob job, int rows_per_band, int copies, double* out) {
  auto* tallies = shared_array<Amount<tallied>>(0);
  const int bands = ceil_div(job.maps.ny, rows_per_band), length = job.row_length();
  const int copy = threadIdx.x & (copies - 1);
  for (int64_t band = blockIdx.x; band < job.maps.count * bands; band += gridDim.x) {
    const int64_t map = band / bands;
    const int first_row = int(band - map * bands) * rows_per_band;
    double* row = out + map * length;
    for (int i = threadIdx.x; i < length * copies; i += kThreads) tallies[i] = 0;
    __syncthreads();
    tally_band<T, tallied>(job, map, first_row, lesser(rows_per_band, job.maps.ny - first_row),
                           [&](int place, Amount<tallied> amount) {
                             if (copies) atomicAdd(tallies + place * copies + copy, amount);
                             if (!copies) atomicAdd(row + place, double(amount));
                           });
    __syncthreads();
    for (int place = threadIdx.x; place < length && copies; place += kThreads) {
      Amount<tallied> total = 0;
      for (int i = 0; i < copies; ++i)
        total += tallies[place * copies + ((copy + i) & (copies - 1))];
      if (total) atomicAdd(row + place, double(total));
    }
    __syncthreads();
  }
}

template <Tallied tallied>
void launch_as(const LevelJob& job, double* out, const Queue& queue) {
  const int bytes = job.row_length() * sizeof(Amount<tallied>);
  int copies = 32;
  while (int64_t(copies) * bytes > kTallyBytes) copies /= 2;
  const int rows_per_band = greater(kBandPixels / job.maps.nx, 1);
  const Grid grid{job.maps.count * ceil_div(job.maps.ny, rows_per_band), copies * bytes};
  launch(job.maps.is_double ? tally_kernel<double, tallied> : tally_kernel<float, tallied>, grid,
         queue, job, rows_per_band, copies, out);
}

}  // namespace

void launch_tally(const LevelJob& job, double* out, const Queue& queue) {
  check(cudaMemsetAsync(out, 0, job.maps.count * job.row_length() * sizeof *out, queue.stream));
  if (!job.maps.pixels()) return;
  switch (job.tallied) {
    case Tallied::pixels: return launch_as<Tallied::pixels>(job, out, queue);
    case Tallied::magnitudes: return launch_as<Tallied::magnitudes>(job, out, queue);
    default: return launch_as<Tallied::cells>(job, out, queue);
  }
}

}  // namespace wlpeaks::cuda
