// Chi-squared against every template. A block takes 32 data vectors, one in each lane, and its
// warps share out the templates, so that a warp reads each factor as a broadcast.
#include "core/chi2.hpp"
#include "cuda/device.cuh"

namespace wlpeaks::cuda {
namespace {

constexpr int kMaxStagedBins = 128;  // Longer vectors are read from global memory.

__global__ void __launch_bounds__(kThreads) chi2_kernel(Chi2Job job) {
  double* lowest = reinterpret_cast<double*>(block_memory());
  int64_t* best = reinterpret_cast<int64_t*>(lowest + kThreads);
  double* staged = lowest + 2 * kThreads;
  const int lane = threadIdx.x % 32, warp = threadIdx.x / 32, bins = job.bins;
  for (int64_t first = int64_t(blockIdx.x) * 32; first < job.count;
       first += int64_t(gridDim.x) * 32) {
    const int64_t row = lesser(first + lane, job.count - 1);
    const bool is_real = first + lane < job.count;
    const double* data = job.data + row * bins;
    int step = 1;
    if (bins <= kMaxStagedBins) {
      for (int j = warp; j < bins; j += kWarps) staged[32 * j + lane] = data[j];
      data = staged + lane;
      step = 32;
    }
    __syncthreads();
    for (int64_t t = warp; t < job.templates; t += kWarps) {
      const double* mean = job.means + t * bins;
      double chi2[1];
      whitened_norms(
          job.factors + t * bins * bins, bins, [&](int j, int) { return data[j * step] - mean[j]; },
          chi2);
      if (job.all && is_real) job.all[row * job.templates + t] = chi2[0];
      if (t == warp || chi2[0] < lowest[threadIdx.x])
        lowest[threadIdx.x] = chi2[0], best[threadIdx.x] = t;
    }
    __syncthreads();
    if (warp == 0 && is_real) {
      int winner = lane;
      for (int i = lane + 32; i < 32 * lesser(kWarps, job.templates); i += 32) {
        if (lowest[i] < lowest[winner] || (lowest[i] == lowest[winner] && best[i] < best[winner]))
          winner = i;
      }
      job.lowest[row] = lowest[winner];
      job.best[row] = best[winner];
    }
  }
}

}  // namespace

void launch_chi2(const Chi2Job& job, const Queue& queue) {
  const int staged = job.bins <= kMaxStagedBins ? 32 * job.bins : 0;
  launch(chi2_kernel, {ceil_div<int64_t>(job.count, 32), (2 * kThreads + staged) * 8}, queue, job);
}

}  // namespace wlpeaks::cuda
