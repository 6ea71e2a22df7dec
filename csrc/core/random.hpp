// Counter-based Gaussian noise. Pixel p of a draw is output p % 4 of Philox4x32-7 (Salmon et al.
// 2011) at the counter (p / 4, number, realisation, model), keyed by the seed, after a Box-Muller
// transform. The logarithm and sine are series in float32, so that no maths library decides a bit.
#pragma once

#include "core/jobs.hpp"

namespace wlpeaks {

template <class L>
WLP_INLINE void philox(typename L::Bits (&word)[4], uint64_t seed) {
  uint32_t key0 = uint32_t(seed), key1 = uint32_t(seed >> 32);
  WLP_UNROLL
  for (int round = 0; round < 7; ++round) {
    typename L::Bits high0, low0, high1, low1;
    L::multiply_wide(word[0], 0xD2511F53u, high0, low0);
    L::multiply_wide(word[2], 0xCD9E8D57u, high1, low1);
    word[0] = high1 ^ (word[1] ^ key0);
    word[1] = low1;
    word[2] = high0 ^ (word[3] ^ key1);
    word[3] = low0;
    key0 += 0x9E3779B9u;
    key1 += 0xBB67AE85u;
  }
}

// -ln(x / 2^31), for x >= 1.
template <class L>
WLP_INLINE typename L::Value minus_log(typename L::Value x) {
  using Value = typename L::Value;
  using Bits = typename L::Bits;
  // x = m 2^e with m in [1 / sqrt 2, sqrt 2), and ln m = 2 atanh((m - 1) / (m + 1)).
  constexpr uint32_t root_half = 0x3F3504F3u;
  const Bits shifted = bit_cast<Bits>(x) - root_half;
  const Value m = bit_cast<Value>((shifted & 0x7FFFFFu) + root_half);
  const Value octaves = L::from_signed(31u - (shifted >> 23));
  const Value s = (1.0f - m) / (1.0f + m), s2 = s * s;
  return octaves * 0.6931471805599453f +
         s * (2.0f + s2 * (float(2.0 / 3) + s2 * (0.4f + s2 * float(2.0 / 7))));
}

// -ln u, for u uniform in (0, 1] from the top 31 bits.
template <class L>
WLP_INLINE typename L::Value exponential(typename L::Bits bits) {
  return minus_log<L>(L::from_signed((bits >> 1) | 1u));
}

// Two independent unit normals from two random words.
template <class L>
WLP_INLINE void box_muller(typename L::Bits for_radius, typename L::Bits for_angle,
                           typename L::Value& x, typename L::Value& y) {
  using Value = typename L::Value;
  using Bits = typename L::Bits;
  // The angle is 45 degrees + t, with |t| <= 45 degrees; two spare bits choose the quadrant.
  const Value radius = L::sqrt(exponential<L>(for_radius));
  const Value t = L::from_signed(for_angle) * float(0.7853981633974483 / 2147483648.0), t2 = t * t;
  const Value sine =
      t * (1.0f + t2 * (float(-1.0 / 6) + t2 * (float(1.0 / 120) + t2 * float(-1.0 / 5040))));
  const Value cosine = L::sqrt(1.0f - sine * sine);
  x = bit_cast<Value>(bit_cast<Bits>(radius * (cosine - sine)) ^ (for_radius << 31));
  y = bit_cast<Value>(bit_cast<Bits>(radius * (cosine + sine)) ^ (for_angle << 31));
}

// The random words of pixels 4 group ... 4 group + 3.
template <class L>
WLP_INLINE void noise_words(typename L::Bits group, const Draw& draw, uint64_t seed,
                            typename L::Bits (&word)[4]) {
  const typename L::Bits zero{};
  word[0] = group;
  word[1] = zero + draw.number;
  word[2] = zero + draw.realisation;
  word[3] = zero + draw.model;
  philox<L>(word, seed);
}

template <class L>
WLP_INLINE void unit_normals(const typename L::Bits (&word)[4], typename L::Value (&normal)[4]) {
  box_muller<L>(word[0], word[1], normal[0], normal[1]);
  box_muller<L>(word[2], word[3], normal[2], normal[3]);
}

}  // namespace wlpeaks
