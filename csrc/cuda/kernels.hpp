// The launchers. Every pointer is to device memory, and each call only queues work.
#pragma once

#include <cuda_runtime.h>

#include "cuda/api.hpp"

namespace wlpeaks::cuda {

// Throws unless the status is cudaSuccess.
void check(cudaError_t status);

// The oldest compute capability that this build has code for, as 75 for 7.5.
int oldest_architecture();

struct Queue {
  cudaStream_t stream;
  int shared_bytes;  // The most that a block may have on its device.
};

// A catalogue is written in runs: the peaks of one row within one tile. The first launch has no
// columns and counts each run; the second is given where each starts.
struct Catalogue {
  int64_t* runs;
  void* const* columns;
};
int64_t catalogue_runs(const Search& search, const Queue& queue);

// A search must have had its noise added already.
void launch_count(const Search& search, int64_t* counts, const Queue& queue);
void launch_catalogue(const Search& search, const Catalogue& catalogue, const Queue& queue);

// A masked pixel becomes NaN.
void launch_noise(const Maps& maps, const Noise& noise, void* out, const Queue& queue);
// `totals` is scratch, for each run of each result and then for each result.
void launch_centre(const Centring& job, RunTotal* totals, void* out, int64_t* areas,
                   const Queue& queue);
void launch_galaxies(const Maps& maps, const Noise& noise, const Galaxies& galaxies, void* out,
                     const Queue& queue);

int64_t smoothing_scratch(const Maps& maps, const Smoothing& smoothing,
                          const Queue& queue);  // Bytes a map.
void launch_smooth(const Maps& maps, const Smoothing& smoothing, void* scratch, void* out,
                   const Queue& queue);

void launch_disc_means(const Maps& maps, const Disc& disc, void* out, const Queue& queue);
void launch_degrade(const Maps& maps, int factor, void* out, const Queue& queue);
void launch_mix(const Mixture& mixture, void* out, const Queue& queue);
void launch_densify(const Strided& array, int64_t size, int bytes, void* out, const Queue& queue);

void launch_tally(const LevelJob& job, double* out, const Queue& queue);
void launch_power_sums(const Maps& maps, PowerSums* out, const Queue& queue);
void launch_band_sums(const BandSums& job, double* out, const Queue& queue);
void launch_chi2(const Chi2Job& job, const Queue& queue);

}  // namespace wlpeaks::cuda
