// The mean of a map's valid pixels. The order of the sum is part of its definition, so that every
// back end rounds alike.
//
// A map is cut into runs. Within a run, pixel p is added to lane p % 128, in the map's precision.
// Each four lanes are summed as (a + b) + (c + d), and then the 32 sums are halved five times:
// sum i + sum (i + 16), then (i + 8), and so on. The runs' totals are added in order, in float64.
#pragma once

#include "core/jobs.hpp"

namespace wlpeaks {

constexpr int kMeanLanes = 128, kMeanRun = 32 * kMeanLanes;

struct RunTotal {
  double sum;
  int64_t area;
};

// For the valid pixels of a run, the sums of (x - origin)^p for p = 0 ... 4. The origin is one of
// them, so that a large mean costs no precision.
struct PowerSums {
  double origin, sums[5];
};

WLP_INLINE int runs_of(const Maps& maps) { return int(ceil_div<int64_t>(maps.pixels(), kMeanRun)); }

// Maps that get their noise, if there is any, and then lose their means.
struct Centring {
  Maps maps;
  Noise noise;
  double fill = 0;  // What an invalid pixel becomes.

  WLP_INLINE int64_t results() const { return noise.draws ? noise.count : maps.count; }
  WLP_INLINE int runs() const { return runs_of(maps); }
};

template <class T>
WLP_INLINE T sum_of_four(const T* lanes) {
  return (lanes[0] + lanes[1]) + (lanes[2] + lanes[3]);
}

WLP_INLINE RunTotal map_total(const RunTotal* totals, int runs) {
  RunTotal total{0, 0};
  for (int i = 0; i < runs; ++i) total = {total.sum + totals[i].sum, total.area + totals[i].area};
  return total;
}

template <class T>
WLP_INLINE T mean_of(const RunTotal& total) {
  return T(total.sum / double(greater<int64_t>(total.area, 1)));
}

template <class T>
WLP_INLINE T less_mean(T pixel, T mean, T fill) {
  const T centred = pixel - mean;
  return centred == centred ? centred : fill;
}

}  // namespace wlpeaks
