// One call's use of a GPU: the current device, temporary memory, and the streaming of host arrays.
#pragma once

#include "cuda/kernels.hpp"

namespace wlpeaks::cuda {

// Makes a device current, and puts back the caller's.
class DeviceGuard {
 public:
  explicit DeviceGuard(int device);
  DeviceGuard(const DeviceGuard&) = delete;
  ~DeviceGuard();

 private:
  int previous_ = 0;
};

// An array with one item for each unit of work. One with no bytes is passed on as it is.
struct Items {
  const void* data;
  int64_t bytes_each;
  bool resident;
  bool is_output = false;
};

struct Resources;

class Session {
 public:
  explicit Session(const Execution& execution);
  ~Session();

  cudaStream_t stream() const;
  void synchronise() const;

  // Device memory that lasts as long as the session, for use on stream().
  void* temporary(int64_t bytes);

  // The array where it is if it is resident, and otherwise a temporary copy.
  template <class T>
  const T* on_device(const T* data, int64_t bytes, bool resident = false) {
    return resident || !data ? data : static_cast<const T*>(upload(data, bytes));
  }

  // Runs launch(items, device pointers, stream) over all the items and waits for it. Resident
  // arrays take one launch. Host arrays pass through pinned buffers in chunks, on two streams in
  // turn, so that one chunk is copied while the other is worked on. The last pointer is to scratch
  // memory.
  using Launch = std::function<void(int64_t, void* const*, cudaStream_t)>;
  void run(int64_t count, const std::vector<Items>& arrays, int64_t scratch_each,
           const Launch& launch);

 private:
  const void* upload(const void* data, int64_t bytes);

  const Execution& execution_;
  DeviceGuard guard_;
  Resources& resources_;
  std::vector<void*> temporaries_;
};

}  // namespace wlpeaks::cuda
