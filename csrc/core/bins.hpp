// Binning against thresholds: a value is in bin k when it reaches exactly k + 1 of them.
// plan.cpp makes the thresholds from the edges.
#pragma once

#include "core/portable.hpp"

namespace wlpeaks {

// The bin of each of N values: -1 below the first (and for NaN), and `bins` above the last.
// The N branch-free searches advance together, which hides the latency of each.
template <int N, class T>
WLP_INLINE void find_bins(const T* values, const T* thresholds, int bins, int* found) {
  WLP_UNROLL
  for (int i = 0; i < N; ++i) found[i] = -1;
  WLP_NO_UNROLL
  for (int candidates = bins + 2; candidates > 1; candidates -= candidates / 2) {
    const int step = candidates / 2;
    WLP_UNROLL
    for (int i = 0; i < N; ++i) found[i] += step & -int(values[i] >= thresholds[found[i] + step]);
  }
}

// The row-major cell of a joint histogram, or -1 outside it.
WLP_INLINE int joint_cell(int row, int rows, int col, int cols) {
  return unsigned(row) < unsigned(rows) && unsigned(col) < unsigned(cols) ? row * cols + col : -1;
}

}  // namespace wlpeaks
