// One call's use of a GPU: the current device, temporary memory, and the streaming of host arrays.
#pragma once

#include "cuda/workspace.hpp"

namespace wlpeaks::cuda {

// An array with one item for each unit of work. One with no bytes is passed on as it is.
struct Items {
  const void* data;
  int64_t bytes_each;
  bool is_output = false;
};

class Session {
 public:
  explicit Session(const Execution& execution);
  ~Session();

  Queue queue() const { return workspace_.queue(); }
  void wait() const { workspace_.wait(); }
  bool is_resident(const void* data) const;

  // Device memory that lasts as long as the session's work.
  void* temporary(int64_t bytes) { return hold(workspace_.allocate(bytes)); }

  // The array where it is if it is resident, and otherwise a temporary copy.
  template <class T>
  const T* on_device(const T* data, int64_t bytes) {
    return !data || is_resident(data) ? data : static_cast<const T*>(copy_up(data, bytes));
  }

  // The same for a part of a plan, which stays on the device for later calls.
  template <class T>
  const T* table(const T* data, int64_t bytes) {
    return data ? static_cast<const T*>(hold(workspace_.table(data, bytes))) : nullptr;
  }

  // Runs launch(items, device pointers, queue) over all the items. The last pointer is to scratch
  // memory. Host arrays pass through pinned buffers in chunks, on two streams in turn, so that one
  // chunk is copied while the other is worked on.
  using Launch = std::function<void(int64_t, void* const*, const Queue&)>;
  void run(int64_t count, const std::vector<Items>& arrays, int64_t scratch_each,
           const Launch& launch);

  // Ends a call that has only queued its work.
  void finish() const {
    if (execution_.waits) wait();
  }

  std::vector<Memory> upload(const std::vector<Bytes>& arrays);
  void download(const std::vector<Bytes>& arrays);

 private:
  void* hold(Memory memory) { return temporaries_.emplace_back(std::move(memory)).get(); }
  const void* copy_up(const void* data, int64_t bytes);

  const Execution& execution_;
  DeviceGuard guard_;
  Workspace& workspace_;
  std::vector<Memory> temporaries_;
  const int exceptions_ = std::uncaught_exceptions();
};

}  // namespace wlpeaks::cuda
