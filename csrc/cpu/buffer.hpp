// Aligned, uninitialised scratch memory. The kernels avoid the standard containers because their
// out-of-line code would be shared between instruction sets.
#pragma once

#include <new>

#include "core/portable.hpp"

namespace wlpeaks::WLP_ISA {

template <class T>
class Buffer {
 public:
  Buffer() = default;
  explicit Buffer(int64_t size) { allocate_once(size); }
  Buffer(const Buffer&) = delete;
  Buffer& operator=(const Buffer&) = delete;
  ~Buffer() { ::operator delete(memory_); }

  // Does nothing, and returns false, when the buffer already has its memory.
  bool allocate_once(int64_t size) {
    if (memory_) return false;
    memory_ = ::operator new(size * sizeof(T) + 63);
    data_ = reinterpret_cast<T*>((reinterpret_cast<std::uintptr_t>(memory_) + 63) / 64 * 64);
    return true;
  }

  operator T*() const { return data_; }

 private:
  void* memory_ = nullptr;
  T* data_ = nullptr;
};

template <class T>
WLP_INLINE void clear(T* data, int64_t size) {
  __builtin_memset(data, 0, size * sizeof(T));
}

template <class T>
WLP_INLINE void copy(T* to, const T* from, int64_t size) {
  __builtin_memcpy(to, from, size * sizeof(T));
}

}  // namespace wlpeaks::WLP_ISA
