#include "cpu/memory.hpp"

#include <sys/mman.h>

#include <cstdlib>
#include <new>

namespace wlpeaks::cpu {

void* allocate(std::int64_t bytes) {
  const bool is_large = bytes >= 4 << 20;
  void* memory = nullptr;
  if (posix_memalign(&memory, is_large ? 4096 : 64, bytes)) throw std::bad_alloc();
#ifdef MADV_HUGEPAGE
  if (is_large) madvise(memory, bytes, MADV_HUGEPAGE);
#endif
  return memory;
}

}  // namespace wlpeaks::cpu
