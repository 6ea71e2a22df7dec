// What a thread keeps on a device between calls, because making it takes milliseconds.
#pragma once

#include <map>

#include "cuda/devices.hpp"

namespace wlpeaks::cuda {

// A thread that ends leaves its workspace to the next. None is ever destroyed, since torch and CuPy
// keep memory for each stream that they have seen.
class Workspace {
 public:
  // This thread's. The device must be current, here and in every method.
  static Workspace& of(int device);

  // Stream 1 is only for the chunks of host arrays.
  Queue queue(int stream = 0) const { return {streams_[stream], shared_bytes_}; }
  void wait();

  Memory allocate(int64_t bytes);

  // Pinned memory, which counts as in use until the next wait. The first is for the host to write
  // now, and the second for a copy that is queued after those that may be using it.
  char* pinned(int64_t bytes);
  char* pinned_in_order(int64_t bytes);
  bool pinned_in_use() const { return pinned_in_use_; }

  // A copy of a small table, which is uploaded only the first time that it is seen.
  Memory table(const void* data, int64_t bytes);

 private:
  Workspace(int device, cudaMemPool_t pool);

  int device_, shared_bytes_;
  cudaMemPool_t pool_;
  cudaStream_t streams_[2] = {};
  char* pinned_ = nullptr;
  int64_t pinned_bytes_ = 0, table_bytes_ = 0;
  bool pinned_in_use_ = false;
  std::map<std::string, Memory, std::less<>> tables_;
};

}  // namespace wlpeaks::cuda
