#include "cuda/session.hpp"

#include <cstdio>
#include <cstring>
#include <map>

namespace wlpeaks::cuda {
namespace {

#ifndef WLP_CHUNK_BYTES
#define WLP_CHUNK_BYTES (16 << 20)
#endif
constexpr int64_t kChunkBytes = WLP_CHUNK_BYTES, kScratchBytes = 16 * kChunkBytes;

// For destructors, which cannot throw. At exit the runtime may have gone already.
void report(cudaError_t status) {
  if (status != cudaSuccess && status != cudaErrorCudartUnloading) {
    std::fprintf(stderr, "wlpeaks: CUDA failed in clean-up: %s\n", cudaGetErrorString(status));
  }
}

int64_t aligned(int64_t bytes) { return ceil_div<int64_t>(bytes, 256) * 256; }

}  // namespace

void check(cudaError_t status) {
  if (status == cudaSuccess) return;
  cudaGetLastError();  // Clears it, so that a later call does not report it again.
  const std::string message = std::string("CUDA: ") + cudaGetErrorString(status);
  if (status == cudaErrorMemoryAllocation) throw OutOfMemory(message);
  throw std::runtime_error(message);
}

// What a thread keeps on a device between calls, because making it takes milliseconds.
struct Resources {
  cudaStream_t streams[2] = {};
  cudaMemPool_t pool = nullptr;
  char* pinned = nullptr;
  int64_t pinned_bytes = 0;

  void prepare(int device) {
    for (cudaStream_t& stream : streams) {
      if (!stream) check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    }
    if (pool) return;
    cudaMemPoolProps properties = {};
    properties.allocType = cudaMemAllocationTypePinned;
    properties.location = {cudaMemLocationTypeDevice, device};
    check(cudaMemPoolCreate(&pool, &properties));
    uint64_t kept = 4 * kChunkBytes;
    check(cudaMemPoolSetAttribute(pool, cudaMemPoolAttrReleaseThreshold, &kept));
  }

  void pin(int64_t bytes) {
    if (bytes <= pinned_bytes) return;
    if (pinned) check(cudaFreeHost(pinned));
    pinned = nullptr;
    pinned_bytes = 0;
    check(cudaMallocHost(reinterpret_cast<void**>(&pinned), bytes));
    pinned_bytes = bytes;
  }

  ~Resources() {
    if (pinned) report(cudaFreeHost(pinned));
    if (pool) report(cudaMemPoolDestroy(pool));
    for (cudaStream_t stream : streams) {
      if (stream) report(cudaStreamDestroy(stream));
    }
  }

  static Resources& of(int device) {
    thread_local std::map<int, Resources> all;
    all[device].prepare(device);
    return all[device];
  }
};

DeviceGuard::DeviceGuard(int device) {
  check(cudaGetDevice(&previous_));
  check(cudaSetDevice(device));
}

DeviceGuard::~DeviceGuard() { report(cudaSetDevice(previous_)); }

Session::Session(const Execution& execution)
    : execution_(execution),
      guard_(execution.device),
      resources_(Resources::of(execution.device)) {}

Session::~Session() {
  // After an exception, queued work may still be using the caller's arrays.
  for (cudaStream_t stream : resources_.streams) report(cudaStreamSynchronize(stream));
  for (void* memory : temporaries_) report(cudaFreeAsync(memory, stream()));
  report(cudaStreamSynchronize(stream()));
}

cudaStream_t Session::stream() const { return resources_.streams[0]; }

void Session::synchronise() const { check(cudaStreamSynchronize(stream())); }

void* Session::temporary(int64_t bytes) {
  void* memory = nullptr;
  temporaries_.reserve(temporaries_.size() + 1);
  check(cudaMallocFromPoolAsync(&memory, greater<int64_t>(bytes, 1), resources_.pool, stream()));
  temporaries_.push_back(memory);
  return memory;
}

const void* Session::upload(const void* data, int64_t bytes) {
  void* copy = temporary(bytes);
  if (bytes) check(cudaMemcpyAsync(copy, data, bytes, cudaMemcpyHostToDevice, stream()));
  return copy;
}

void Session::run(int64_t count, const std::vector<Items>& arrays, int64_t scratch_each,
                  const Launch& launch) {
  if (count == 0) return;
  const auto is_staged = [](const Items& array) { return !array.resident && array.bytes_each > 0; };
  int64_t staged_each = 0;
  for (const Items& array : arrays) staged_each += is_staged(array) ? array.bytes_each : 0;
  int64_t chunk = count;
  if (staged_each) chunk = lesser(chunk, greater<int64_t>(kChunkBytes / staged_each, 1));
  if (scratch_each) chunk = lesser(chunk, greater<int64_t>(kScratchBytes / scratch_each, 1));
  const int64_t chunks = ceil_div(count, chunk), slots = lesser<int64_t>(chunks, 2);

  // A slot has the same layout in pinned and in device memory, where its scratch follows.
  std::vector<int64_t> offsets{0};
  for (const Items& array : arrays) {
    offsets.push_back(offsets.back() + (is_staged(array) ? aligned(chunk * array.bytes_each) : 0));
  }
  const int64_t staged = offsets.back(), slot_bytes = staged + aligned(chunk * scratch_each);
  resources_.pin(slots * staged);
  char* const memory = static_cast<char*>(temporary(slots * slot_bytes));
  if (slots > 1) synchronise();  // The second stream needs the temporaries and inputs too.

  const auto size_of = [&](int64_t c) { return lesser(chunk, count - c * chunk); };
  const auto user = [&](size_t a, int64_t c) {
    return static_cast<char*>(const_cast<void*>(arrays[a].data)) + c * chunk * arrays[a].bytes_each;
  };
  const auto pinned = [&](size_t a, int64_t c) {
    return resources_.pinned + c % 2 * staged + offsets[a];
  };
  const auto device = [&](size_t a, int64_t c) { return memory + c % 2 * slot_bytes + offsets[a]; };
  const auto start = [&](int64_t c) {
    const cudaStream_t queue = resources_.streams[c % 2];
    std::vector<void*> pointers;
    for (size_t a = 0; a < arrays.size(); ++a) {
      pointers.push_back(is_staged(arrays[a]) ? device(a, c) : user(a, c));
      if (!is_staged(arrays[a]) || arrays[a].is_output) continue;
      const int64_t bytes = size_of(c) * arrays[a].bytes_each;
      std::memcpy(pinned(a, c), user(a, c), bytes);
      check(cudaMemcpyAsync(device(a, c), pinned(a, c), bytes, cudaMemcpyHostToDevice, queue));
    }
    pointers.push_back(device(arrays.size(), c));
    launch(size_of(c), pointers.data(), queue);
    for (size_t a = 0; a < arrays.size(); ++a) {
      if (!is_staged(arrays[a]) || !arrays[a].is_output) continue;
      check(cudaMemcpyAsync(pinned(a, c), device(a, c), size_of(c) * arrays[a].bytes_each,
                            cudaMemcpyDeviceToHost, queue));
    }
  };
  const auto finish = [&](int64_t c) {
    check(cudaStreamSynchronize(resources_.streams[c % 2]));
    for (size_t a = 0; a < arrays.size(); ++a) {
      if (!is_staged(arrays[a]) || !arrays[a].is_output) continue;
      std::memcpy(user(a, c), pinned(a, c), size_of(c) * arrays[a].bytes_each);
    }
  };
  start(0);
  for (int64_t c = 0; c < chunks; ++c) {
    if (c + 1 < chunks) start(c + 1);
    finish(c);
    if (c + 1 < chunks && execution_.check_interrupt) execution_.check_interrupt();
  }
}

std::vector<std::string> devices(std::string& reason) {
  int count = 0;
  if (const cudaError_t status = cudaGetDeviceCount(&count); status != cudaSuccess) {
    cudaGetLastError();
    reason = cudaGetErrorString(status);
    return {};
  }
  std::vector<std::string> names;
  for (int i = 0; i < count; ++i) {
    cudaDeviceProp properties;
    check(cudaGetDeviceProperties(&properties, i));
    names.push_back(properties.name);
  }
  return names;
}

std::uintptr_t input_stream(int device) {
  const DeviceGuard guard(device);
  return reinterpret_cast<std::uintptr_t>(Resources::of(device).streams[0]);
}

Memory allocate(int device, int64_t bytes) {
  const DeviceGuard guard(device);
  void* memory = nullptr;
  check(cudaMalloc(&memory, greater<int64_t>(bytes, 1)));
  return {memory, [](void* done) { report(cudaFree(done)); }};
}

}  // namespace wlpeaks::cuda
