#include "mocks/paint.hpp"

#include <cmath>
#include <vector>

namespace wlpeaks::mocks {

void enlarge(const float* coarse, int coarse_side, float* map, int side) {
  std::vector<int> below(side), beyond(side);
  std::vector<float> weight(side), wide(int64_t(coarse_side) * side);
  for (int i = 0; i < side; ++i) {
    const double at = (i + 0.5) * coarse_side / side - 0.5;
    below[i] = wrap(int(std::floor(at)), coarse_side);
    beyond[i] = wrap(below[i] + 1, coarse_side);
    weight[i] = float(at - std::floor(at));
  }
  for (int64_t y = 0; y < coarse_side; ++y, coarse += coarse_side) {
    for (int x = 0; x < side; ++x) {
      wide[y * side + x] = coarse[below[x]] + weight[x] * (coarse[beyond[x]] - coarse[below[x]]);
    }
  }
  for (int y = 0; y < side; ++y, map += side) {
    const float *a = &wide[int64_t(below[y]) * side], *b = &wide[int64_t(beyond[y]) * side];
    const float t = weight[y];
    for (int x = 0; x < side; ++x) map[x] = a[x] + t * (b[x] - a[x]);
  }
}

}  // namespace wlpeaks::mocks
