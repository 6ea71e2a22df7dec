// The emulated GPU's memory and streams.
#include <cstdlib>
#include <cstring>
#include <map>
#include <mutex>
#include <vector>

#include "cuda_runtime.h"

void run_grid(const cudaLaunchConfig_t& config, const std::function<void()>& body);

struct Stream {
  std::vector<std::function<void()>> queue;
};

namespace {

constexpr size_t kCapacity = size_t(1) << 30;

struct Registry {
  std::mutex mutex;
  std::map<const char*, size_t> pinned;
  std::map<const void*, size_t> shared_limits;
};
Registry& registry = *new Registry;  // Outlives every thread's resources.

bool is_pinned(const void* memory) {
  const std::lock_guard lock(registry.mutex);
  auto after = registry.pinned.upper_bound(static_cast<const char*>(memory));
  return after != registry.pinned.begin() && (--after, memory < after->first + after->second);
}

cudaError_t queue(cudaStream_t stream, std::function<void()> work) {
  stream->queue.push_back(std::move(work));
  return cudaSuccess;
}

}  // namespace

const char* cudaGetErrorString(cudaError_t status) {
  return status == cudaErrorMemoryAllocation ? "out of memory" : "invalid argument";
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, int) {
  *stream = new Stream;
  return cudaSuccess;
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  for (const auto& work : stream->queue) work();
  stream->queue.clear();
  return cudaSuccess;
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  delete stream;
  return cudaSuccess;
}

cudaError_t cudaMalloc(void** memory, size_t bytes) {
  if (bytes > kCapacity) return cudaErrorMemoryAllocation;
  *memory = std::memset(std::malloc(bytes), 0x4B, bytes);
  return cudaSuccess;
}

cudaError_t cudaMallocHost(void** memory, size_t bytes) {
  const cudaError_t status = cudaMalloc(memory, bytes);
  const std::lock_guard lock(registry.mutex);
  if (status == cudaSuccess) registry.pinned[static_cast<char*>(*memory)] = bytes;
  return status;
}

cudaError_t cudaMallocFromPoolAsync(void** memory, size_t bytes, cudaMemPool_t, cudaStream_t) {
  return cudaMalloc(memory, bytes);
}

cudaError_t cudaFree(void* memory) {
  std::free(memory);
  return cudaSuccess;
}

cudaError_t cudaFreeHost(void* memory) {
  const std::lock_guard lock(registry.mutex);
  registry.pinned.erase(static_cast<char*>(memory));
  return cudaFree(memory);
}

cudaError_t cudaFreeAsync(void* memory, cudaStream_t stream) {
  return queue(stream, [=] { cudaFree(memory); });
}

cudaError_t cudaMemsetAsync(void* memory, int value, size_t bytes, cudaStream_t stream) {
  return queue(stream, [=] { std::memset(memory, value, bytes); });
}

// As in CUDA, pageable memory is read before the call returns, and pinned memory is not.
cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind kind,
                            cudaStream_t stream) {
  if (bytes == 0) return cudaSuccess;
  if (kind == cudaMemcpyHostToDevice && !is_pinned(from)) {
    const char* first = static_cast<const char*>(from);
    return queue(stream, [=, copy = std::vector<char>(first, first + bytes)] {
      std::memcpy(to, copy.data(), bytes);
    });
  }
  return queue(stream, [=] { std::memcpy(to, from, bytes); });
}

cudaError_t allow_shared_memory(const void* kernel, int bytes) {
  const std::lock_guard lock(registry.mutex);
  registry.shared_limits[kernel] = bytes;
  return bytes <= 64 << 10 ? cudaSuccess : cudaErrorInvalidValue;
}

cudaError_t queue_kernel(const cudaLaunchConfig_t& config, const void* kernel,
                         std::function<void()> thread) {
  const std::lock_guard lock(registry.mutex);
  const size_t limit = registry.shared_limits.emplace(kernel, 48 << 10).first->second;
  if (config.gridDim.x == 0 || config.dynamicSmemBytes > limit) return cudaErrorInvalidValue;
  return queue(config.stream, [=] { run_grid(config, thread); });
}
