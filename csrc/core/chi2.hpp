// The chi-squared of residuals against one template, as a sum of squares that cannot be negative.
#pragma once

#include "core/portable.hpp"

namespace wlpeaks {

// chi2[n] = |factor residual(., n)|^2 for N residual vectors, with `factor` upper triangular.
// Rows are taken in pairs so that each residual that is loaded is used twice.
WLP_CALLS_DEVICE_CODE
template <class Value, int N, class Residual>
WLP_INLINE void whitened_norms(const double* factor, int bins, Residual residual,
                               Value (&chi2)[N]) {
  WLP_UNROLL
  for (int n = 0; n < N; ++n) chi2[n] = Value{};
  for (int i = 0; i < bins; i += 2) {
    const double *upper = factor + int64_t(i) * bins, *lower = upper + bins;
    Value first[N], second[N];
    WLP_UNROLL
    for (int n = 0; n < N; ++n) first[n] = upper[i] * residual(i, n), second[n] = Value{};
    for (int j = i + 1; j < bins; ++j) {
      WLP_UNROLL
      for (int n = 0; n < N; ++n) {
        const Value r = residual(j, n);
        first[n] = first[n] + upper[j] * r;
        second[n] = second[n] + lower[j] * r;
      }
    }
    WLP_UNROLL
    for (int n = 0; n < N; ++n) chi2[n] = (chi2[n] + first[n] * first[n]) + second[n] * second[n];
  }
}

}  // namespace wlpeaks
