// The CUDA back end. Its results equal the CPU's. No CUDA type appears here.
//
// Each thread has its own stream on each device. A call whose results stay on the device only
// queues its work there; one whose results are on the host has finished when it returns. Failures
// throw std::runtime_error or OutOfMemory, and std::invalid_argument if the user can mend them.
#pragma once

#include <functional>
#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

#include "core/disc.hpp"
#include "core/jobs.hpp"
#include "core/levels.hpp"
#include "core/means.hpp"
#include "core/smoothing.hpp"

namespace wlpeaks::cuda {

struct OutOfMemory : std::runtime_error {
  using std::runtime_error::runtime_error;
};

struct Device {
  std::string name;
  std::string fault;  // Why it cannot be used, if it cannot.
};

// If there are none, `reason` says why. This makes no context on any of them.
std::vector<Device> devices(std::string& reason);

// Makes a device current, and then puts back the thread's context, or its lack of one.
class DeviceGuard {
 public:
  explicit DeviceGuard(int device);
  DeviceGuard(const DeviceGuard&) = delete;
  ~DeviceGuard();

 private:
  void* previous_ = nullptr;
};

// This thread's stream. It lasts as long as the process, so other libraries may queue work on it.
std::uintptr_t stream_of(int device);

// Memory from the device's pool, which is taken and given back in the order of this thread's
// stream.
using Memory = std::shared_ptr<void>;
Memory allocate(int device, int64_t bytes);

// Lets another stream use such memory. It waits for the work that was queued to fill it, and
// freeing it will wait for the whole device. For the memory's own stream, it does nothing.
void share(const Memory& memory, std::uintptr_t stream);

// Memory for a result that a user keeps. Unlike a pool's, it is open to peer GPUs as torch and CuPy
// expect. Freeing it waits for the whole device, so it is safe whoever used it last.
Memory allocate_for_user(int device, int64_t bytes);

// Host arrays stream through the device in chunks of this size.
extern const int64_t kChunkBytes;

struct Execution {
  int device = 0;
  std::vector<Memory> resident;  // The arguments that are on the device. The others stream through.
  bool waits = false;            // For when the caller may then change or free an argument.
  std::function<void()> check_interrupt;
};

struct Bytes {
  void* data;
  int64_t size;
};

// Each of these is one copy, however many the arrays. The host's may be reused on return.
std::vector<Memory> upload(const std::vector<Bytes>& arrays, const Execution& execution);
void download(const std::vector<Bytes>& arrays,
              const Execution& execution);  // From its `resident`.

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
void disc_means(const Maps& maps, const Disc& disc, void* out, const Execution& execution);
void tally(const LevelJob& job, double* out, const Execution& execution);
void power_sums(const Maps& maps, PowerSums* out, const Execution& execution);
void chi2(const Chi2Job& job, const Execution& execution);

// Calls make_columns with the number of peaks, and fills the columns that it returns: rows, columns
// and each measure's values. They are on the device if the map is.
using MakeColumns = std::function<std::vector<void*>(int64_t)>;
void find_peaks(const Search& search, const MakeColumns& make_columns, const Execution& execution);

// The rest are steps of a job that stays on the device, where their maps and results must be.

void centre(const Centring& job, void* out, int64_t* areas, const Execution& execution);

// One or two terms are added, and the sum is multiplied by any weights.
struct Mixture {
  struct Term {
    const void* data = nullptr;
    int64_t step = 0;  // In pixels, from one map to the next.
    double factor = 0;
  } first, second;
  const float* weights = nullptr;
  Maps shape;
};
void mix(const Mixture& mixture, void* out, const Execution& execution);

// Galaxies in order of their pixels. Galaxy i has the direction of a draw's normals 2 i and 2 i
// + 1.
struct Galaxies {
  const uint32_t* starts;  // For each pixel, and for the end.
  const uint32_t* numbers;
  const float* amplitudes;
};
// The maps hold both components of each pixel's shear.
void add_galaxies(const Maps& maps, const Noise& noise, const Galaxies& galaxies, void* out,
                  const Execution& execution);

// As cpu::Bands, for half planes of modes of the real maps that `shape` describes.
struct BandSums {
  const void *first, *second;
  const uint32_t *modes, *ends;
  int bands;
  Maps shape;
};
void band_sums(const BandSums& job, double* out, const Execution& execution);

}  // namespace wlpeaks::cuda
