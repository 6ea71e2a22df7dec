// The emulated GPUs, with their memory and streams, and a log of what is asked of them.
#include <cstdlib>
#include <map>
#include <mutex>
#include <string>
#include <utility>
#include <vector>

#include "cuda_runtime.h"

void run_grid(const cudaLaunchConfig_t& config, const std::function<void()>& body);

struct Stream {
  int device;
  std::mutex mutex;
  std::vector<std::function<void()>> queue;
};

struct Pool {
  int device;
};

namespace {

constexpr size_t kCapacity = size_t(1) << 30;

// By cudaDeviceAttr: an H100, a T4, a V100 and a fraction of an L4. The last two cannot be used.
constexpr int kAttributes[][4] = {
    {9, 0, 227 << 10, 1}, {7, 5, 64 << 10, 1}, {7, 0, 96 << 10, 1}, {8, 9, 99 << 10, 0}};

struct Registry {
  std::mutex mutex;
  std::map<const char*, size_t> pinned;
  std::map<std::pair<int, const void*>, size_t> shared_limits;
  std::vector<Stream*> streams;
  std::string log;
};
Registry& registry = *new Registry;  // Outlives every thread.

// The device of the thread's context. As in CUDA, a thread that has none stands for GPU 0.
thread_local int context = -1;

// If set, it runs each kernel in place of the emulator. bench/instructions.py runs machine code so.
using Runner = void (*)(size_t blocks, size_t threads, size_t shared_bytes, const char* parameters,
                        size_t size);
Runner runner = nullptr;

void log(const std::string& event, int64_t number) {
  const std::lock_guard lock(registry.mutex);
  if (registry.log.size() < 1 << 24) registry.log += event + " " + std::to_string(number) + "\n";
}

int current() {
  if (context < 0) cudaSetDevice(0);
  return context;
}

bool is_pinned(const void* memory) {
  const std::lock_guard lock(registry.mutex);
  auto after = registry.pinned.upper_bound(static_cast<const char*>(memory));
  return after != registry.pinned.begin() && (--after, memory < after->first + after->second);
}

cudaError_t queue(cudaStream_t stream, std::function<void()> work) {
  if (stream->device != current()) return cudaErrorInvalidValue;
  const std::lock_guard lock(stream->mutex);
  stream->queue.push_back(std::move(work));
  return cudaSuccess;
}

void drain(cudaStream_t stream) {
  const std::lock_guard lock(stream->mutex);
  for (const auto& work : stream->queue) work();
  stream->queue.clear();
}

void drain_device() {
  std::unique_lock lock(registry.mutex);
  const std::vector<Stream*> streams = registry.streams;
  lock.unlock();
  for (Stream* stream : streams) {
    if (stream->device == current()) drain(stream);
  }
}

cudaError_t allocate(void** memory, size_t bytes) {
  if (bytes > kCapacity) return cudaErrorMemoryAllocation;
  *memory = std::memset(std::malloc(bytes), 0x4B, bytes);
  return cudaSuccess;
}

}  // namespace

// For tests, through ctypes.
#define FOR_TESTS extern "C" __attribute__((visibility("default")))
FOR_TESTS const char* emulated_log() {
  static std::string taken;
  const std::lock_guard lock(registry.mutex);
  taken = std::exchange(registry.log, {});
  return taken.c_str();
}
FOR_TESTS void emulated_set_runner(Runner chosen) { runner = chosen; }
FOR_TESTS int emulated_context() { return context; }
FOR_TESTS void emulated_set_context(int device) { context = device; }
FOR_TESTS void emulated_drain(cudaStream_t stream) { drain(stream); }
FOR_TESTS int emulated_device_of(cudaStream_t stream) { return stream->device; }

namespace wlpeaks::cuda {

void* driver_function(const char* name) {
  int (*get)(void**) = [](void** out) {
    return *out = reinterpret_cast<void*>(intptr_t(context + 1)), 0;
  };
  int (*set)(void*) = [](void* in) { return context = int(intptr_t(in)) - 1, 0; };
  return std::string(name) == "cuCtxGetCurrent" ? reinterpret_cast<void*>(get)
                                                : reinterpret_cast<void*>(set);
}

}  // namespace wlpeaks::cuda

const char* cudaGetErrorString(cudaError_t status) {
  return status == cudaErrorMemoryAllocation ? "out of memory" : "invalid argument";
}

cudaError_t cudaGetDeviceCount(int* count) {
  return *count = int(std::size(kAttributes)), cudaSuccess;
}
cudaError_t cudaGetDevice(int* device) { return *device = std::max(context, 0), cudaSuccess; }

cudaError_t cudaSetDevice(int device) {
  if (size_t(device) >= std::size(kAttributes)) return cudaErrorInvalidValue;
  log("context", context = device);
  return cudaSuccess;
}

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr which, int device) {
  return *value = kAttributes[device][which], cudaSuccess;
}

cudaError_t cudaDeviceSynchronize() {
  log("wait", current());
  drain_device();
  return cudaSuccess;
}

cudaError_t cudaMemGetInfo(size_t* free, size_t* total) {
  current();
  return *free = *total = kCapacity, cudaSuccess;
}

cudaError_t cudaMemPoolCreate(cudaMemPool_t* pool, const cudaMemPoolProps* properties) {
  log("pool", properties->location.id);
  return *pool = new Pool{properties->location.id}, cudaSuccess;
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, int) {
  *stream = new Stream{current(), {}, {}};
  log("stream", current());
  const std::lock_guard lock(registry.mutex);
  registry.streams.push_back(*stream);
  return cudaSuccess;
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  log("wait", current());
  drain(stream);
  return cudaSuccess;
}

cudaError_t cudaMalloc(void** memory, size_t bytes) { return current(), allocate(memory, bytes); }
cudaError_t cudaFree(void* memory) { return current(), std::free(memory), cudaSuccess; }

cudaError_t cudaMallocHost(void** memory, size_t bytes) {
  current();
  const cudaError_t status = allocate(memory, bytes);
  const std::lock_guard lock(registry.mutex);
  if (status == cudaSuccess) registry.pinned[static_cast<char*>(*memory)] = bytes;
  return status;
}

cudaError_t cudaMallocFromPoolAsync(void** memory, size_t bytes, cudaMemPool_t pool,
                                    cudaStream_t stream) {
  return pool->device == stream->device ? allocate(memory, bytes) : cudaErrorInvalidValue;
}

cudaError_t cudaFreeHost(void* memory) {
  const std::lock_guard lock(registry.mutex);
  registry.pinned.erase(static_cast<char*>(memory));
  std::free(memory);
  return cudaSuccess;
}

cudaError_t cudaFreeAsync(void* memory, cudaStream_t stream) {
  return queue(stream, [=] { std::free(memory); });
}

cudaError_t cudaMemsetAsync(void* memory, int value, size_t bytes, cudaStream_t stream) {
  return queue(stream, [=] { std::memset(memory, value, bytes); });
}

// As in CUDA, pageable memory is read before the call returns, and pinned memory is not.
cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind kind,
                            cudaStream_t stream) {
  if (bytes == 0) return cudaSuccess;
  if (kind != cudaMemcpyDeviceToDevice)
    log(kind == cudaMemcpyHostToDevice ? "upload" : "download", bytes);
  if (kind == cudaMemcpyHostToDevice && !is_pinned(from)) {
    const char* first = static_cast<const char*>(from);
    return queue(stream, [=, copy = std::vector<char>(first, first + bytes)] {
      std::memcpy(to, copy.data(), bytes);
    });
  }
  return queue(stream, [=] { std::memcpy(to, from, bytes); });
}

cudaError_t allow_shared_memory(const void* kernel, int bytes) {
  const int device = current();
  if (bytes > kAttributes[device][cudaDevAttrMaxSharedMemoryPerBlockOptin])
    return cudaErrorInvalidValue;
  const std::lock_guard lock(registry.mutex);
  registry.shared_limits[{device, kernel}] = bytes;
  return cudaSuccess;
}

cudaError_t queue_kernel(const cudaLaunchConfig_t& config, const void* kernel,
                         std::string parameters, std::function<void()> thread) {
  const int device = current();
  log("kernel", intptr_t(kernel));
  std::unique_lock lock(registry.mutex);
  const size_t limit =
      registry.shared_limits.emplace(std::pair(device, kernel), 48 << 10).first->second;
  lock.unlock();
  if (config.gridDim.x == 0 || config.dynamicSmemBytes > limit) return cudaErrorInvalidValue;
  return queue(config.stream, [=] {
    if (!runner) return run_grid(config, thread);
    runner(config.gridDim.x, config.blockDim.x, config.dynamicSmemBytes, parameters.data(),
           parameters.size());
  });
}
