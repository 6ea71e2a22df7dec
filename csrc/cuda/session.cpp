#include "cuda/session.hpp"

#include <algorithm>
#include <cstring>

namespace wlpeaks::cuda {

#ifndef WLP_CHUNK_BYTES
#define WLP_CHUNK_BYTES (16 << 20)
#endif
const int64_t kChunkBytes = WLP_CHUNK_BYTES;

namespace {

constexpr int64_t kScratchBytes = 16 * int64_t(WLP_CHUNK_BYTES);
constexpr int64_t kMostPinnedBytes = 80 << 20;  // The driver stages a larger batch by itself.
constexpr int64_t kInlineBytes = 64 << 10;  // It takes so few with the command, and does not wait.

int64_t aligned(int64_t bytes) { return ceil_div<int64_t>(bytes, 256) * 256; }

// Where each array starts if they lie one after another, and where the last ends.
std::vector<int64_t> offsets_of(const std::vector<Bytes>& arrays) {
  std::vector<int64_t> offsets{0};
  for (const Bytes& array : arrays)
    offsets.push_back(offsets.back() + aligned(greater<int64_t>(array.size, 1)));
  return offsets;
}

}  // namespace

Session::Session(const Execution& execution)
    : execution_(execution), guard_(execution.device), workspace_(Workspace::of(execution.device)) {
  for (const Memory& memory : execution.resident) share(memory, std::uintptr_t(queue().stream));
}

Session::~Session() {
  if (std::uncaught_exceptions() == exceptions_) return;
  // Queued work may still be using the caller's arrays.
  for (int stream : {0, 1}) report(cudaStreamSynchronize(workspace_.queue(stream).stream));
}

bool Session::is_resident(const void* data) const {
  return std::any_of(execution_.resident.begin(), execution_.resident.end(),
                     [=](const Memory& memory) { return memory.get() == data; });
}

const void* Session::copy_up(const void* data, int64_t bytes) {
  void* copy = temporary(bytes);
  if (bytes) check(cudaMemcpyAsync(copy, data, bytes, cudaMemcpyHostToDevice, queue().stream));
  return copy;
}

std::vector<Memory> Session::upload(const std::vector<Bytes>& arrays) {
  const std::vector<int64_t> offsets = offsets_of(arrays);
  const Memory block = workspace_.allocate(offsets.back());
  char* const device = static_cast<char*>(block.get());
  const bool is_pinned = offsets.back() <= kMostPinnedBytes &&
                         (offsets.back() > kInlineBytes || !workspace_.pinned_in_use());
  char* const pinned = is_pinned ? workspace_.pinned(offsets.back()) : nullptr;
  std::vector<Memory> copies;
  for (size_t i = 0; i < arrays.size(); ++i) {
    copies.emplace_back(block, device + offsets[i]);
    if (pinned) {
      std::memcpy(pinned + offsets[i], arrays[i].data, arrays[i].size);
    } else {
      check(cudaMemcpyAsync(device + offsets[i], arrays[i].data, arrays[i].size,
                            cudaMemcpyHostToDevice, queue().stream));
    }
  }
  if (pinned)
    check(cudaMemcpyAsync(device, pinned, offsets.back(), cudaMemcpyHostToDevice, queue().stream));
  return copies;
}

void Session::download(const std::vector<Bytes>& arrays) {
  const std::vector<int64_t> offsets = offsets_of(arrays);
  const int64_t total = offsets.back();
  const auto copy = [&](void* to, const void* from, int64_t bytes, cudaMemcpyKind kind) {
    if (bytes) check(cudaMemcpyAsync(to, from, bytes, kind, queue().stream));
  };
  if (total > kMostPinnedBytes) {
    for (size_t i = 0; i < arrays.size(); ++i) {
      copy(arrays[i].data, execution_.resident[i].get(), arrays[i].size, cudaMemcpyDeviceToHost);
    }
    return wait();
  }
  char* const gathered = static_cast<char*>(temporary(total));
  check(cudaMemsetAsync(gathered, 0, total, queue().stream));  // The gaps are copied too.
  for (size_t i = 0; i < arrays.size(); ++i) {
    copy(gathered + offsets[i], execution_.resident[i].get(), arrays[i].size,
         cudaMemcpyDeviceToDevice);
  }
  char* const pinned = workspace_.pinned_in_order(total);
  copy(pinned, gathered, total, cudaMemcpyDeviceToHost);
  wait();
  for (size_t i = 0; i < arrays.size(); ++i)
    std::memcpy(arrays[i].data, pinned + offsets[i], arrays[i].size);
}

void Session::run(int64_t count, const std::vector<Items>& arrays, int64_t scratch_each,
                  const Launch& launch) {
  if (count == 0) return finish();
  const auto is_staged = [&](const Items& array) {
    return array.bytes_each > 0 && !is_resident(array.data);
  };
  int64_t staged_each = 0;
  for (const Items& array : arrays) staged_each += is_staged(array) ? array.bytes_each : 0;
  int64_t chunk = count;
  if (staged_each) chunk = lesser(chunk, greater<int64_t>(kChunkBytes / staged_each, 1));
  if (scratch_each) chunk = lesser(chunk, greater<int64_t>(kScratchBytes / scratch_each, 1));
  const int64_t chunks = ceil_div(count, chunk),
                slots = staged_each ? lesser<int64_t>(chunks, 2) : 1;

  // A slot has the same layout in pinned and in device memory, where its scratch follows.
  std::vector<int64_t> offsets{0};
  for (const Items& array : arrays) {
    offsets.push_back(offsets.back() + (is_staged(array) ? aligned(chunk * array.bytes_each) : 0));
  }
  const int64_t staged = offsets.back(), slot_bytes = staged + aligned(chunk * scratch_each);
  char* const memory = slot_bytes ? static_cast<char*>(temporary(slots * slot_bytes)) : nullptr;
  char* const staging = staged ? workspace_.pinned(slots * staged) : nullptr;
  if (slots > 1) check(cudaStreamSynchronize(queue().stream));  // Stream 1 needs the inputs too.

  const auto size_of = [&](int64_t c) { return lesser(chunk, count - c * chunk); };
  const auto user = [&](size_t a, int64_t c) {
    return static_cast<char*>(const_cast<void*>(arrays[a].data)) + c * chunk * arrays[a].bytes_each;
  };
  const auto pinned = [&](size_t a, int64_t c) {
    return staging + c % slots * staged + offsets[a];
  };
  const auto device = [&](size_t a, int64_t c) {
    return memory + c % slots * slot_bytes + offsets[a];
  };
  const auto start = [&](int64_t c) {
    const Queue own = workspace_.queue(int(c % slots));
    std::vector<void*> pointers;
    for (size_t a = 0; a < arrays.size(); ++a) {
      pointers.push_back(is_staged(arrays[a]) ? device(a, c) : user(a, c));
      if (!is_staged(arrays[a]) || arrays[a].is_output) continue;
      const int64_t bytes = size_of(c) * arrays[a].bytes_each;
      std::memcpy(pinned(a, c), user(a, c), bytes);
      check(cudaMemcpyAsync(device(a, c), pinned(a, c), bytes, cudaMemcpyHostToDevice, own.stream));
    }
    pointers.push_back(device(arrays.size(), c));
    launch(size_of(c), pointers.data(), own);
    for (size_t a = 0; a < arrays.size(); ++a) {
      if (!is_staged(arrays[a]) || !arrays[a].is_output) continue;
      check(cudaMemcpyAsync(pinned(a, c), device(a, c), size_of(c) * arrays[a].bytes_each,
                            cudaMemcpyDeviceToHost, own.stream));
    }
  };
  const auto collect = [&](int64_t c) {
    check(cudaStreamSynchronize(workspace_.queue(int(c % slots)).stream));
    for (size_t a = 0; a < arrays.size(); ++a) {
      if (!is_staged(arrays[a]) || !arrays[a].is_output) continue;
      std::memcpy(user(a, c), pinned(a, c), size_of(c) * arrays[a].bytes_each);
    }
  };
  start(0);
  for (int64_t c = 0; c < chunks; ++c) {
    if (c + 1 < chunks) start(c + 1);
    if (!staged) continue;
    collect(c);
    if (c + 1 < chunks && execution_.check_interrupt) execution_.check_interrupt();
  }
  staged ? wait() : finish();
}

}  // namespace wlpeaks::cuda
