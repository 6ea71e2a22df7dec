// Draws the haloes of a mock map, as paint.hpp describes.
#pragma once

#include "core/random.hpp"
#include "mocks/stamps.hpp"

namespace wlpeaks::WLP_ISA {

// Candidates arrive at unit rate. One is kept if it arrives before its cell's intensity.
inline void draw_class(const mocks::Painting& job, const mocks::HaloClass& halo, Painter& painter) {
  constexpr uint32_t kHaloStream = 0xFFFFFFFFu;
  constexpr int kBlock = 64, lanes = kLanes<float>;
  const int shell = int(halo.shell), cells = job.fields.side;
  const float* field = job.fields.gaussian + int64_t(shell) * cells * cells;
  const double b = halo.bias, typical = b * job.fields.variance[shell] / 2;
  // The margin for rounding makes sure that no candidate after this is kept.
  const double last =
      halo.expected * __builtin_exp(b * (job.fields.highest[shell] - typical) + 1e-4);
  const Draw draw{0, kHaloStream, job.realisation, uint32_t(halo.key)};
  Words candidates;
  for (int i = 0; i < lanes; ++i) candidates[i] = i;
  const double per_expected = 0x1p31 / halo.expected;
  for (double time = 0; time < last;) {
    const int count =
        last - time < kBlock - 8 ? ceil_div(int(last - time) + 2, lanes) * lanes : kBlock;
    float waits[kBlock], heights[kBlock], arrivals[kBlock];
    uint32_t xs[kBlock], ys[kBlock];
    for (int i = 0; i < count; i += lanes, candidates += lanes) {
      Words word[4];
      noise_words<Lanes<float>>(candidates, draw, job.seed, word);
      store(waits + i, word[0]), store(xs + i, word[1]), store(ys + i, word[2]);
    }
    for (int i = 0; i < count; i += lanes) {
      Words col, row, unused;
      Lanes<float>::multiply_wide(load(xs + i), cells, col, unused);
      Lanes<float>::multiply_wide(load(ys + i), cells, row, unused);
      store(waits + i, exponential<Lanes<float>>(Words(load(waits + i))));
      store(heights + i, gather(field, Indices<float>(row * cells + col)));
    }
    for (int i = 0; i < count; ++i) arrivals[i] = float((time += waits[i]) * per_expected);
    uint64_t kept = 0;
    for (int i = 0; i < count; i += lanes) {
      const Floats lateness = -minus_log<Lanes<float>>(larger(load(arrivals + i), broadcast(1.0f)));
      kept |= uint64_t(above(float(b) * (load(heights + i) - float(typical)), lateness)) << i;
    }
    for (; kept; kept &= kept - 1) {
      const int i = __builtin_ctzll(kept);
      painter.paint(xs[i] * 0x1p-32f * job.side, ys[i] * 0x1p-32f * job.side, float(halo.radius),
                    float(halo.amount), int(halo.profile));
    }
  }
}

inline void paint_haloes(const mocks::Painting& job) {
  Painter painter(job.map, job.side, job.profiles);
  for (int64_t i = 0; i < job.n_classes; ++i) draw_class(job, job.classes[i], painter);
  painter.finish();
}

}  // namespace wlpeaks::WLP_ISA
