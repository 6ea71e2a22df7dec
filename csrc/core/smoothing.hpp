// Smoothing that ignores invalid pixels: the filter of the valid pixels over the filter of their
// indicator. Each filter runs down the columns and then along the rows.
#pragma once

#include <type_traits>

#include "core/portable.hpp"

namespace wlpeaks {

constexpr int kMaxSmoothingRadius = 4096;

struct Smoothing {
  const void* taps = nullptr;  // The weights at distances 0 ... radius, in the maps' precision.
  int radius = 0;
  bool periodic = false;
};

// One pass at N places. at(k, n) is the input k steps from place n.
WLP_CALLS_DEVICE_CODE
template <class T, class Value, int N, class At>
WLP_INLINE void filter_symmetric(const T* taps, int radius, At at, Value (&sum)[N]) {
  WLP_UNROLL
  for (int n = 0; n < N; ++n) sum[n] = taps[0] * at(0, n);
  WLP_UNROLL_ON_GPU
  for (int k = 1; k <= radius; ++k) {
    WLP_UNROLL
    for (int n = 0; n < N; ++n) sum[n] = sum[n] + taps[k] * (at(-k, n) + at(k, n));
  }
}

// How many steps of the last bit the mean of a constant may stray: over twice the most seen.
WLP_INLINE constexpr uint32_t rounding_steps(int radius) {
  uint32_t root = 0;
  while (int(root * root) < radius) ++root;
  return 8 * root;
}

// A mean that is its own pixel to within rounding becomes that pixel, so a plateau stays flat and
// has no peaks. Bits are unsigned integers as wide as the values.
template <class Bits, class Value>
WLP_INLINE Value keep_plateau(Value mean, Value pixel, uint32_t steps) {
  return bit_cast<Bits>(mean) - (bit_cast<Bits>(pixel) - steps) <= 2 * steps ? pixel : mean;
}

}  // namespace wlpeaks
