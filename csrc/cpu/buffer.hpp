// Aligned, uninitialised scratch memory. The kernels avoid the standard containers because their
// out-of-line code would be shared between instruction sets.
#pragma once

#include <cstdlib>

#include "core/portable.hpp"
#include "cpu/memory.hpp"

namespace wlpeaks::WLP_ISA {

template <class T>
class Buffer {
 public:
  Buffer() = default;
  explicit Buffer(int64_t size) { allocate_once(size); }
  Buffer(const Buffer&) = delete;
  Buffer& operator=(const Buffer&) = delete;
  ~Buffer() { std::free(data_); }

  // Does nothing when the buffer already has its memory.
  void allocate_once(int64_t size) {
    if (!data_) data_ = static_cast<T*>(cpu::allocate(size * sizeof(T)));
  }

  operator T*() const { return data_; }

 private:
  T* data_ = nullptr;
};

// Fetches what is needed next a few cache lines at a time, so that memory is busy in every pass.
struct Lookahead {
  std::uintptr_t address = 0;

  template <int lines>
  WLP_INLINE void fetch() {
    WLP_UNROLL
    for (int i = 0; i < lines; ++i, address += 64) {
      __builtin_prefetch(reinterpret_cast<const void*>(address), 0, 2);
    }
  }
};

template <class T>
WLP_INLINE void clear(T* data, int64_t size) {
  __builtin_memset(static_cast<void*>(data), 0, size * sizeof(T));
}

template <class T>
WLP_INLINE void copy(T* to, const T* from, int64_t size) {
  __builtin_memcpy(to, from, size * sizeof(T));
}

}  // namespace wlpeaks::WLP_ISA
