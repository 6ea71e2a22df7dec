// Draws the haloes of a mock map, as paint.hpp describes.
#pragma once

#include "core/random.hpp"
#include "mocks/stamps.hpp"

namespace wlpeaks::WLP_ISA {

constexpr uint32_t kHaloStream = 0xFFFFFFFFu;

template <int step>
WLP_INLINE Indices<float> running_sums(Indices<float> v) {
  if constexpr (step < kLanes<float>) {
    return running_sums<2 * step>(v + slide<kLanes<float> - step>(Indices<float>{}, v));
  }
  return v;
}

// A bit for each of these classes whose first candidate may be in time. Most rare ones have none.
inline uint32_t hopeful_classes(const mocks::Painting& job, const mocks::HaloClass* first,
                                int count) {
  using L = Lanes<float>;
  Words word[4] = {{}, {}, Words{} + job.realisation, Words{} + kHaloStream};
  Floats expected, excess;
  for (int i = 0; i < kLanes<float>; ++i) {
    const mocks::HaloClass& halo = first[lesser(i, count - 1)];
    const int shell = int(halo.shell);
    word[1][i] = uint32_t(halo.key);
    expected[i] = float(halo.expected);
    excess[i] =
        float(halo.bias * (job.fields.highest[shell] - halo.bias * job.fields.variance[shell] / 2));
  }
  philox<L>(word, job.seed);
  // The margins cover draw_class's rounding.
  const Floats arrival =
      larger((exponential<L>(word[0]) - 2e-6f) * 0x1p31f / expected, broadcast(1.0f));
  return above(excess + 1e-3f, -minus_log<L>(arrival)) & bits_below(count);
}

// Candidates arrive at unit rate. One is kept if it arrives before its cell's intensity.
inline void draw_class(const mocks::Painting& job, const mocks::HaloClass& halo, Painter& painter) {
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
  // Within a block, times are whole ticks, so that their sums are the same in any order.
  constexpr float kTicks = 1 << 20;
  const double per_expected = 0x1p31 / halo.expected;
  const float per_tick = float(per_expected / kTicks);
  for (double time = 0; time < last;) {
    const int count = last - time < kBlock - 8 ? ceil_div(int(last - time) + 2, 16) * 16 : kBlock;
    uint32_t waits[kBlock], xs[kBlock], ys[kBlock];
    for (int i = 0; i < count; i += lanes, candidates += lanes) {
      Words word[4];
      noise_words<Lanes<float>>(candidates, draw, job.seed, word);
      store(waits + i, word[0]), store(xs + i, word[1]), store(ys + i, word[2]);
    }
    const float start = float(time * per_expected);
    int32_t elapsed = 0;
    uint64_t kept = 0;
    for (int i = 0; i < count; i += lanes) {
      Words col, row, unused;
      Lanes<float>::multiply_wide(load(xs + i), cells, col, unused);
      Lanes<float>::multiply_wide(load(ys + i), cells, row, unused);
      const Floats height = gather(field, Indices<float>(row * cells + col));
      const Floats wait = exponential<Lanes<float>>(load(waits + i)) * kTicks + 0.5f;
      const auto ticks = running_sums<1>(__builtin_convertvector(wait, Indices<float>)) + elapsed;
      elapsed = ticks[lanes - 1];
      const Floats arrival = start + __builtin_convertvector(ticks, Floats) * per_tick;
      const Floats lateness = -minus_log<Lanes<float>>(larger(arrival, broadcast(1.0f)));
      kept |= uint64_t(above(float(b) * (height - float(typical)), lateness)) << i;
    }
    time += double(elapsed) / kTicks;
    for (; kept; kept &= kept - 1) {
      const int i = __builtin_ctzll(kept);
      painter.paint(xs[i] * 0x1p-32f * job.side, ys[i] * 0x1p-32f * job.side, float(halo.radius),
                    float(halo.amount), int(halo.profile));
    }
  }
}

inline void paint_haloes(const mocks::Painting& job) {
  Painter painter(job.map, job.side, job.profiles);
  for (int64_t i = 0; i < job.n_classes; i += kLanes<float>) {
    const int count = int(lesser<int64_t>(kLanes<float>, job.n_classes - i));
    for (uint32_t rest = hopeful_classes(job, job.classes + i, count); rest; rest &= rest - 1) {
      draw_class(job, job.classes[i + __builtin_ctz(rest)], painter);
    }
  }
  painter.finish();
}

}  // namespace wlpeaks::WLP_ISA
