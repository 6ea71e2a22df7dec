// Plain descriptions of the work that both back ends do. Nothing here owns memory.
#pragma once

#include "core/portable.hpp"
#include "core/smoothing.hpp"

namespace wlpeaks {

constexpr int kMaxSide = 1 << 20;
constexpr int64_t kMaxPixels = int64_t(1) << 34;  // The noise counter holds pixel / 4 in 32 bits.
constexpr int kMaxKernelSide = 63;
constexpr int kMaxBins = 1 << 20;
constexpr int kMaxMeasures = 256;

// A C-contiguous batch of maps.
struct Maps {
  const void* data = nullptr;
  bool is_double = false;
  bool byte_swapped = false;
  int64_t count = 0;
  int ny = 0, nx = 0;
  const uint8_t* mask = nullptr;  // Non-zero where observed.
  int64_t mask_stride = 0;        // 0 when all the maps share one mask.

  WLP_INLINE int64_t pixels() const { return int64_t(ny) * nx; }
};

// One noisy copy of a map: which map of the batch, the key of its noise, a factor on its size, and
// which plane of Noise::scatter it has.
struct Draw {
  uint32_t map, model, realisation, number;
  float level = 1;
  uint32_t plane = 0;
};

// With draws, a job has one result per draw. Without, it has one per map and adds no noise.
struct Noise {
  const Draw* draws = nullptr;
  int64_t count = 0;
  uint64_t seed = 0;
  double sigma = 0;
  const float* scatter = nullptr;  // If given, maps (planes, ny, nx) that multiply the normals.
  int64_t planes = 0;
};

// One map that multiplies each. Its rows [first_alike, end_alike) are equal, as those of even noise
// are away from the edges, so one of them in the cache can stand for all.
struct Weights {
  static constexpr int kSlack = 16;
  const float* data = nullptr;  // With kSlack more values after the map.
  int first_alike = 0, end_alike = 0;

  WLP_INLINE const float* row(int y, int64_t nx) const {
    return data + (first_alike <= y && y < end_alike ? first_alike : y) * nx;
  }
};

// How many pixels a measure reads on each side of a peak.
struct Reach {
  int up = 1, down = 1, left = 1, right = 1;

  WLP_INLINE Reach joined(const Reach& other) const {
    return {greater(up, other.up), greater(down, other.down), greater(left, other.left),
            greater(right, other.right)};
  }
  WLP_INLINE bool operator==(const Reach& other) const {
    return up == other.up && down == other.down && left == other.left && right == other.right;
  }
};

enum class Kind : int { height, laplace1, laplace2, roberts, sobel, sobel_published, kernel };

struct Measure {
  Kind kind = Kind::height;
  Reach reach;
  int kernel_rows = 0, kernel_cols = 0;
  int weights_at = 0;     // Offset of the kernel in Search::table.
  int bins = 0;           // 0 in a catalogue.
  int thresholds_at = 0;  // Offset of the bins + 1 thresholds in Search::table.
  int counts_at = 0;      // Offset of the histogram in a row of results.
  int against = 0;        // If not 0, the index of the measure on a joint histogram's second axis.
  int minima = 0;         // Whether it is taken on minus the map. A bool would leave padding.
};

// A search for peaks, and what to evaluate at each.
struct Search {
  Maps maps;
  Noise noise;
  const Smoothing* smoothing = nullptr;  // If given, it follows the noise. On the CPU only.
  Weights weights;                       // These come last.
  bool periodic = false;
  bool has_minima = false;
  const Measure* measures = nullptr;
  int n_measures = 0;
  int n_second_axes = 0;        // These follow the measures in the same array.
  const void* table = nullptr;  // Weights and thresholds, in the maps' precision.
  int table_size = 0;
  Reach reach;  // Joined over the measures.
  int total_bins = 0;

  WLP_INLINE int64_t results() const { return noise.draws ? noise.count : maps.count; }

  // A row of counts holds the histograms, then each measure's number of peaks (in or out of its
  // bins), then each measure's number of pixels at which it could be evaluated.
  WLP_INLINE int peaks_at(int measure) const { return total_bins + measure; }
  WLP_INLINE int area_at(int measure) const { return total_bins + n_measures + measure; }
  WLP_INLINE int row_length() const { return total_bins + 2 * n_measures; }
};

// chi2[i, t] = |factors[t] (data[i] - means[t])|^2, where each factor is upper triangular.
struct Chi2Job {
  const double* data = nullptr;     // (count, bins)
  const double* means = nullptr;    // (templates, bins)
  const double* factors = nullptr;  // (templates, bins, bins)
  int64_t count = 0;
  int templates = 0, bins = 0;
  double* all = nullptr;     // (count, templates), or null
  double* lowest = nullptr;  // (count)
  int64_t* best = nullptr;   // (count); the first of equals
};

}  // namespace wlpeaks
