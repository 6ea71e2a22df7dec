#include "cuda/workspace.hpp"

#include <atomic>
#include <mutex>
#include <string_view>

namespace wlpeaks::cuda {
namespace {

constexpr int64_t kMostTableBytes = 16 << 20, kBytesPerTable = 1024;

// One pool serves every thread, since each reserves twice the GPU's memory as address space.
struct Shared {
  cudaMemPool_t pool = nullptr;
  std::vector<Workspace*> idle;
};
std::mutex& mutex = *new std::mutex;  // These two outlive every thread.
std::map<int, Shared>& by_device = *new std::map<int, Shared>;

struct Borrowed {
  std::map<int, Workspace*> workspaces;

  ~Borrowed() {
    if (is_forked()) return;
    const std::lock_guard lock(mutex);
    for (const auto& [device, workspace] : workspaces) by_device[device].idle.push_back(workspace);
  }
};

cudaMemPool_t make_pool(int device) {
  cudaMemPoolProps properties = {};
  properties.allocType = cudaMemAllocationTypePinned;
  properties.location = {cudaMemLocationTypeDevice, device};
  size_t free = 0, total = 0;
  check(cudaMemGetInfo(&free, &total));
  uint64_t kept = total / 16;  // Freed memory beyond this goes back to the driver.
  cudaMemPool_t pool = nullptr;
  check(cudaMemPoolCreate(&pool, &properties));
  check(cudaMemPoolSetAttribute(pool, cudaMemPoolAttrReleaseThreshold, &kept));
  return pool;
}

template <class Free>
void release_on(int device, Free free) try {
  const DeviceGuard guard(device);
  free();
} catch (const std::exception&) {
  // After a fork, or once the runtime has gone, there is nothing to free.
}

struct Release {
  int device;
  cudaStream_t stream;
  std::shared_ptr<std::atomic<bool>> is_shared = std::make_shared<std::atomic<bool>>(false);

  void operator()(void* memory) const {
    release_on(device, [&] {
      if (*is_shared) report(cudaDeviceSynchronize());
      report(cudaFreeAsync(memory, stream));
    });
  }
};

}  // namespace

Workspace::Workspace(int device, cudaMemPool_t pool)
    : device_(device),
      shared_bytes_(attribute(cudaDevAttrMaxSharedMemoryPerBlockOptin, device)),
      pool_(pool) {
  for (cudaStream_t& stream : streams_)
    check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
}

Workspace& Workspace::of(int device) {
  thread_local Borrowed mine;
  if (!mine.workspaces.count(device)) {
    const std::lock_guard lock(mutex);
    Shared& shared = by_device[device];
    if (!shared.pool) shared.pool = make_pool(device);
    if (shared.idle.empty()) shared.idle.push_back(new Workspace(device, shared.pool));
    mine.workspaces[device] = shared.idle.back();
    shared.idle.pop_back();
  }
  return *mine.workspaces[device];
}

void Workspace::wait() {
  check(cudaStreamSynchronize(streams_[0]));
  pinned_in_use_ = false;
}

Memory Workspace::allocate(int64_t bytes) {
  void* memory = nullptr;
  check(cudaMallocFromPoolAsync(&memory, greater<int64_t>(bytes, 1), pool_, streams_[0]));
  return {memory, Release{device_, streams_[0]}};
}

char* Workspace::pinned(int64_t bytes) {
  if (pinned_in_use_) wait();
  return pinned_in_order(bytes);
}

char* Workspace::pinned_in_order(int64_t bytes) {
  if (bytes > pinned_bytes_) {
    if (pinned_in_use_) wait();
    if (pinned_) check(cudaFreeHost(pinned_));
    pinned_ = nullptr;
    pinned_bytes_ = 0;
    check(cudaMallocHost(reinterpret_cast<void**>(&pinned_), bytes));
    pinned_bytes_ = bytes;
  }
  pinned_in_use_ = true;
  return pinned_;
}

Memory Workspace::table(const void* data, int64_t bytes) {
  const std::string_view content(static_cast<const char*>(data), bytes);
  if (const auto known = tables_.find(content); known != tables_.end()) return known->second;
  if ((table_bytes_ += bytes + kBytesPerTable) > kMostTableBytes) {
    tables_.clear();
    table_bytes_ = bytes;
  }
  Memory copy = allocate(bytes);
  if (bytes) check(cudaMemcpyAsync(copy.get(), data, bytes, cudaMemcpyHostToDevice, streams_[0]));
  return tables_[std::string(content)] = copy;
}

std::uintptr_t stream_of(int device) {
  const DeviceGuard guard(device);
  return reinterpret_cast<std::uintptr_t>(Workspace::of(device).queue().stream);
}

Memory allocate(int device, int64_t bytes) {
  const DeviceGuard guard(device);
  return Workspace::of(device).allocate(bytes);
}

Memory allocate_for_user(int device, int64_t bytes) {
  const DeviceGuard guard(device);
  void* memory = nullptr;
  check(cudaMalloc(&memory, greater<int64_t>(bytes, 1)));
  return {memory, [=](void* done) {
            release_on(device, [=] {
              report(cudaDeviceSynchronize());
              report(cudaFree(done));
            });
          }};
}

void share(const Memory& memory, std::uintptr_t stream) {
  const Release* release = std::get_deleter<Release>(memory);
  if (!release || std::uintptr_t(release->stream) == stream || *release->is_shared) return;
  const DeviceGuard guard(release->device);
  check(cudaStreamSynchronize(release->stream));
  *release->is_shared = true;
}

}  // namespace wlpeaks::cuda
