// Scratch memory, aligned to a cache line. Free it with std::free.
#pragma once

#include <cstdint>

namespace wlpeaks::cpu {

// A large block asks for huge pages, as NumPy's do. Small ones would take longer to fault in than
// a Fourier transform takes to fill them.
void* allocate(std::int64_t bytes);

}  // namespace wlpeaks::cpu
