// Which GPUs can be used, and CUDA's errors.
#pragma once

#include "cuda/kernels.hpp"

namespace wlpeaks::cuda {

// For destructors, which cannot throw.
void report(cudaError_t status);

// Whether this process is a fork of one that had started CUDA, and so cannot use it.
bool is_forked();

int attribute(cudaDeviceAttr which, int device);
void* driver_function(const char* name);

}  // namespace wlpeaks::cuda
