// The CUDA back end. Its results equal the CPU's. No CUDA type appears here.
//
// Each thread has its own streams on each device, and every call has finished its work on the GPU
// when it returns. Failures throw std::runtime_error, or OutOfMemory.
#pragma once

#include <functional>
#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

#include "core/jobs.hpp"
#include "core/smoothing.hpp"

namespace wlpeaks::cuda {

struct OutOfMemory : std::runtime_error {
  using std::runtime_error::runtime_error;
};

struct Execution {
  int device = 0;
  // Whether the maps, data and results are in the device's memory. If not, they stream through it.
  // The results of chi2 are always on the host.
  bool resident = false;
  bool mask_resident = false;
  std::function<void()> check_interrupt;
};

// The names of the GPUs. If there are none, `reason` says why.
std::vector<std::string> devices(std::string& reason);

// The stream on which this thread reads resident inputs, for their producer to order itself before.
std::uintptr_t input_stream(int device);

// Device memory. Freeing it waits for the whole device, so it is safe whoever used it last.
using Memory = std::shared_ptr<void>;
Memory allocate(int device, int64_t bytes);

// An array of any real type and any strides, in device memory.
struct Strided {
  static constexpr int kMaxDims = 16;
  enum Type { kInt, kUnsigned, kFloat, kBrainFloat };
  const void* data;
  Type type;
  int bytes, dims;
  int64_t shape[kMaxDims], strides[kMaxDims];
};

// A contiguous copy, as float32 (4 bytes), float64 (8) or "not zero" (1).
Memory densify(int device, const Strided& array, int bytes);

// These take the arguments of their namesakes in cpu/api.hpp.
void count_peaks(const Search& search, int64_t* counts, const Execution& execution);
void degrade(const Maps& maps, int factor, void* out, const Execution& execution);
void add_noise(const Maps& maps, const Noise& noise, void* out, const Execution& execution);
void smooth(const Maps& maps, const Smoothing& smoothing, void* out, const Execution& execution);
void chi2(const Chi2Job& job, const Execution& execution);

// Calls make_columns with the number of peaks, and fills the columns that it returns: rows, columns
// and each measure's values.
using MakeColumns = std::function<std::vector<void*>(int64_t)>;
void find_peaks(const Search& search, const MakeColumns& make_columns, const Execution& execution);

}  // namespace wlpeaks::cuda
