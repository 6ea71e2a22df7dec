#include "mocks/paint.hpp"

#include <algorithm>
#include <cmath>
#include <vector>

#include "core/random.hpp"

namespace wlpeaks::mocks {
namespace {

// Evaluating the cusp at r^2 + this stands in for averaging it over a pixel.
constexpr float kSoftening = 1.0f / 12;
// Haloes under this radius are coarsely sampled, so they are rescaled to keep their mass.
constexpr int kSmallRadius = 10;
constexpr uint32_t kHaloStream = 0xFFFFFFFFu;

class Painter {
 public:
  Painter(float* map, int side) : map_(map), side_(side), squares_(side + 2 * kSmallRadius + 2) {}

  void paint(float x, float y, float radius, float amount, const float* profile) {
    const bool small = radius < kSmallRadius;
    const float reach = small ? radius : lesser(radius, 0.5f * side_);
    const int x0 = first_pixel(x - reach), nx = first_pixel(x + reach) - x0;
    const int y0 = first_pixel(y - reach), ny = first_pixel(y + reach) - y0;
    const float scale = 1 / (radius * radius);
    for (int i = 0; i < nx; ++i) squares_[i] = square(x0 + i + 0.5f - x) * scale;
    const auto row_square = [&](int j) { return (square(y0 + j + 0.5f - y) + kSoftening) * scale; };
    if (!small) {
      line_.resize(side_ + 1);
      for (int j = 0; j < ny; ++j) {
        sample(profile, row_square(j), nx, line_.data());
        add_row(line_.data(), amount * scale, y0 + j, x0, nx);
      }
      return;
    }
    float stamp[2 * kSmallRadius + 1][2 * kSmallRadius + 1], total = 0;
    for (int j = 0; j < ny; ++j) total += sample(profile, row_square(j), nx, stamp[j]);
    if (total > 0) {
      for (int j = 0; j < ny; ++j) add_row(stamp[j], amount / total, y0 + j, x0, nx);
    } else {
      map_[int64_t(wrapped(int(y))) * side_ + wrapped(int(x))] += amount;
    }
  }

 private:
  static float square(float x) { return x * x; }
  static int first_pixel(float x) { return int(std::ceil(x - 0.5f)); }
  int wrapped(int i) const { return unsigned(i) < unsigned(side_) ? i : wrap(i, side_); }

  float sample(const float* profile, float row_square, int count, float* out) const {
    constexpr int first = (127 - kOctaves) << kStepBits;
    const float least = greater(row_square, 1.0f / (1 << kOctaves));
    float sum = 0;
    for (int i = 0; i < count; ++i) {
      const int index = (bit_cast<int32_t>(squares_[i] + least) >> (23 - kStepBits)) - first;
      sum += out[i] = profile[lesser(index, kProfileLength - 1)];
    }
    return sum;
  }

  void add_row(const float* values, float weight, int y, int x0, int count) {
    float* row = map_ + int64_t(wrapped(y)) * side_;
    for (int done = 0; done < count;) {
      const int x = wrapped(x0 + done), run = lesser(count - done, side_ - x);
      for (int i = 0; i < run; ++i) row[x + i] += weight * values[done + i];
      done += run;
    }
  }

  float* map_;
  int side_;
  std::vector<float> squares_, line_;
};

}  // namespace

void paint_haloes(float* map, int side, const HaloClass* classes, int64_t count,
                  const Fields& fields, const float* profiles, uint64_t seed,
                  uint32_t realisation) {
  const int64_t cells = int64_t(fields.side) * fields.side;
  std::vector<float> highest(fields.shells);
  for (int s = 0; s < fields.shells; ++s) {
    highest[s] = *std::max_element(fields.gaussian + s * cells, fields.gaussian + (s + 1) * cells);
  }
  Painter painter(map, side);
  for (const HaloClass* halo = classes; halo < classes + count; ++halo) {
    const int shell = int(halo->shell);
    const float* field = fields.gaussian + shell * cells;
    const float* profile = profiles + int(halo->profile) * kProfileLength;
    const double b = halo->bias, typical = b * fields.variance[shell] / 2;
    const double last = halo->expected * std::exp(b * (highest[shell] - typical));
    const Draw draw{0, kHaloStream, realisation, uint32_t(halo->key)};
    // Candidates arrive at unit rate. One is kept if it arrives before its cell's intensity.
    double time = 0;
    for (uint32_t candidate = 0;; ++candidate) {
      uint32_t word[4];
      noise_words<OneLane<float>>(candidate, draw, seed, word);
      time += exponential<OneLane<float>>(word[0]);
      if (!(time < last)) break;
      const uint64_t col = uint64_t(word[1]) * fields.side >> 32;
      const uint64_t row = uint64_t(word[2]) * fields.side >> 32;
      if (time < halo->expected * std::exp(float(b * (field[row * fields.side + col] - typical)))) {
        painter.paint(word[1] * 0x1p-32f * side, word[2] * 0x1p-32f * side, float(halo->radius),
                      float(halo->amount), profile);
      }
    }
  }
}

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
