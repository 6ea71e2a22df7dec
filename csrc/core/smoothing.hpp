// Smoothing that ignores invalid pixels: the filter of the valid pixels over the filter of their
// indicator. Each filter runs down the columns and then along the rows.
#pragma once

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
  for (int k = 1; k <= radius; ++k) {
    WLP_UNROLL
    for (int n = 0; n < N; ++n) sum[n] = sum[n] + taps[k] * (at(-k, n) + at(k, n));
  }
}

}  // namespace wlpeaks
