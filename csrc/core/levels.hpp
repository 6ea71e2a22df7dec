// Histograms over pixels. A pixel's level is the number of thresholds that it reaches.
#pragma once

#include "core/jobs.hpp"

namespace wlpeaks {

// What is added up at each level.
enum class Tallied : int {
  pixels,      // The number of valid pixels.
  magnitudes,  // The sum of their absolute values. One more value follows: their number.
  cells,       // For each of cell_levels, the number of 2 x 2 cells of valid pixels.
  components,  // The same with invalid pixels, and a ring around the map, at level 0. Then a last
               // plane: how many 8-connected parts each level adds to those above it. CPU only.
};

constexpr int kCellPlanes = 5;
constexpr int64_t kMaxLabelledPixels = int64_t(1) << 31;

// Its results are (maps.count, planes(), columns()), in float64.
struct LevelJob {
  Maps maps;
  const void* thresholds = nullptr;  // Increasing, and in the maps' precision.
  int n_thresholds = 0;
  Tallied tallied = Tallied::pixels;
  bool periodic = false;

  WLP_INLINE int levels() const { return n_thresholds + 1; }
  WLP_INLINE int planes() const {
    return tallied < Tallied::cells ? 1 : kCellPlanes + (tallied == Tallied::components);
  }
  WLP_INLINE int columns() const { return levels() + (tallied == Tallied::magnitudes); }
  WLP_INLINE int row_length() const { return planes() * columns(); }
};

// For the cell [a b; c d], the highest level that is reached by: any pixel; a pixel of each
// diagonal; a whole diagonal; three pixels; all four.
template <class Level>
WLP_INLINE void cell_levels(Level a, Level b, Level c, Level d, Level (&out)[kCellPlanes]) {
  out[0] = greater(greater(a, d), greater(b, c));
  out[1] = lesser(greater(a, d), greater(b, c));
  out[2] = greater(lesser(a, d), lesser(b, c));
  out[3] = lesser(out[1], out[2]);
  out[4] = lesser(lesser(a, d), lesser(b, c));
}

}  // namespace wlpeaks
