// Single passes over a map as it comes from its file, at the speed of the memory.
#pragma once

#include "cpu/kernels.hpp"
#include "cpu/simd.hpp"

namespace wlpeaks::WLP_ISA {

// The sum of a FITS checksum: of big-endian words, with each carry added back in.
inline uint32_t fits_sum(const uint8_t* bytes, int64_t words) {
  uint64_t total = 0;
  int64_t i = 0;
  while (i + kLanes<float> <= words) {
    Words wrapped{}, high{};  // The first may overflow, and the second tells by how much.
    for (int n = 0; n < 1 << 15 && i + kLanes<float> <= words; ++n, i += kLanes<float>) {
      __builtin_prefetch(bytes + lesser(4 * i + 4096, 4 * words));
      const Words word = Words(swap_bytes<float>(Floats(load(bytes + 4 * i))));
      wrapped += word;
      high += word >> 16;
    }
    const Words low = wrapped - (high << 16);
    for (int lane = 0; lane < kLanes<float>; ++lane) {
      total += (uint64_t(high[lane]) << 16) + low[lane];
    }
    total = (total >> 32) + uint32_t(total);
  }
  for (i *= 4; i < 4 * words; ++i) total += uint64_t(bytes[i]) << (24 - 8 * (i % 4));
  while (total >> 32) total = (total >> 32) + uint32_t(total);
  return uint32_t(total);
}

// Whether a map has a finite pixel as large as `large`, a few zeros, or a flat stretch.
template <class T, bool swapped>
bool may_hold_fills(const T* pixels, int64_t count, T large) {
  constexpr int lanes = kLanes<T>, step = 128;
  const auto at = [=](int64_t i) {
    const Vector<T> stored = load(pixels + i);
    return swapped ? swap_bytes<T>(stored) : stored;
  };
  int zeros = 0;
  const auto is_suspect = [&](int64_t first, int64_t end) {
    for (int64_t i = first; i < end; ++i) {
      const Vector<T> stored = broadcast(pixels[i]);
      const T x = __builtin_fabs((swapped ? swap_bytes<T>(stored) : stored)[0]);
      if ((x >= large && __builtin_isfinite(x)) || (x == 0 && ++zeros > 2)) return true;
    }
    return false;
  };
  int64_t first = 0;
  for (; first + step <= count; first += step) {
    Vector<T> most{}, least = broadcast(T(1));
    WLP_UNROLL
    for (int i = 0; i < step; i += lanes) {
      if (i * sizeof(T) % 64 == 0) __builtin_prefetch(pixels + lesser(first + i + 1024, count));
      const Vector<T> x = at(first + i), square = x * x;
      most = square > most ? square : most;  // NaN changes neither.
      least = square < least ? square : least;
    }
    const bool is_odd = above(most, broadcast(large * large / 2)) |
                        (above(least, Vector<T>{}) != bits_below(lanes));
    if (is_odd && is_suspect(first, first + step)) return true;
    const int64_t sample = first + first / step * 37 % (step - lanes - 4);
    if (!__builtin_memcmp(pixels + sample, pixels + sample + 1, 4 * sizeof(T)) &&
        __builtin_isfinite(at(sample)[0])) {
      return true;
    }
  }
  return is_suspect(first, count);
}

}  // namespace wlpeaks::WLP_ISA
