// The launchers. Every pointer is to device memory, and each call only queues work on the stream.
#pragma once

#include <cuda_runtime.h>

#include "cuda/api.hpp"

namespace wlpeaks::cuda {

// Throws unless the status is cudaSuccess.
void check(cudaError_t status);

// A catalogue is written in runs: the peaks of one row within one tile. The first launch has no
// columns and counts each run; the second is given where each starts.
struct Catalogue {
  int64_t* runs;
  void* const* columns;
};
int64_t catalogue_runs(const Search& search);

void launch_count(const Search& search, int64_t* counts, cudaStream_t stream);
void launch_catalogue(const Search& search, const Catalogue& catalogue, cudaStream_t stream);
void launch_degrade(const Maps& maps, int factor, void* out, cudaStream_t stream);
void launch_noise(const Maps& maps, const Noise& noise, void* out, cudaStream_t stream);
// The scratch holds twice the maps.
void launch_smooth(const Maps& maps, const Smoothing& smoothing, void* scratch, void* out,
                   cudaStream_t stream);
void launch_chi2(const Chi2Job& job, cudaStream_t stream);
void launch_densify(const Strided& array, int64_t size, int bytes, void* out, cudaStream_t stream);

}  // namespace wlpeaks::cuda
