// Vectors for the instruction set being compiled, and the only intrinsics in the project.
// The build defines WLP_ISA, the namespace, and WLP_VECTOR_BYTES.
#pragma once

#include <utility>

#include "core/portable.hpp"

#if defined(__x86_64__) && !defined(WLP_EMULATED_INTRINSICS)
#include <immintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

// Keeps a hot loop in a function of its own, where it has all the registers.
#define WLP_NOINLINE __attribute__((noinline))
// Keeps GCC from moving a loop's loads ahead of their use, which would spill its sums.
#ifdef __clang__
#define WLP_AS_WRITTEN
#else
#define WLP_AS_WRITTEN \
  __attribute__((optimize("no-schedule-insns", "no-predictive-commoning", "fp-contract=off")))
#endif

namespace wlpeaks::WLP_ISA {

constexpr int kVectorBytes = WLP_VECTOR_BYTES;

template <class T, int bytes>
struct VectorOf {
  typedef T type __attribute__((vector_size(bytes)));
};
template <class T, int bytes = kVectorBytes>
using Vector = typename VectorOf<T, bytes>::type;

using Floats = Vector<float>;
using Doubles = Vector<double>;
using Bytes = Vector<uint8_t>;
using Words = Vector<uint32_t>;
using Longs = Vector<uint64_t>;

// Signed integers as wide as T, one for each lane.
template <class T>
using Indices = decltype(Vector<T>{} > 0);

template <class T>
constexpr int kLanes = kVectorBytes / sizeof(T);
// A piece is 16 bytes of a vector. Shuffles within pieces are cheap everywhere.
template <class T>
constexpr int kPieceLanes = 16 / sizeof(T);
constexpr int kPieces = kVectorBytes / 16;

template <class T, int bytes = kVectorBytes>
WLP_INLINE Vector<T, bytes> load(const T* from) {
  Vector<T, bytes> v;
  __builtin_memcpy(&v, from, sizeof v);
  return v;
}

template <class T>
WLP_INLINE Vector<T> load_as(const float* from) {
  return __builtin_convertvector((load<float, kLanes<T> * sizeof(float)>(from)), Vector<T>);
}

template <class T, class V>
WLP_INLINE void store(T* to, V v) {
  __builtin_memcpy(to, &v, sizeof v);
}

template <class T>
WLP_INLINE Vector<T> broadcast(T x) {
  return x - Vector<T>{};
}

template <class Pattern, class V, int... i>
WLP_INLINE V shuffle_by(V a, V b, std::integer_sequence<int, i...>) {
#ifdef __clang__
  return __builtin_shufflevector(a, b, Pattern::source(i, sizeof...(i))...);
#else
  return __builtin_shuffle(a, b, decltype(a == b){Pattern::source(i, sizeof...(i))...});
#endif
}

// Lane i of the result is lane Pattern::source(i, lanes) of a followed by b.
template <class Pattern, class V>
WLP_INLINE V shuffle(V a, V b) {
  return shuffle_by<Pattern>(a, b, std::make_integer_sequence<int, sizeof a / sizeof a[0]>{});
}

// Within each piece, alternates runs of `run` lanes from one half of a and of b.
template <int piece, int run, int half>
struct Interleave {
  static constexpr int source(int i, int lanes) {
    const int j = i % piece;
    return i - j + half * piece / 2 + j / (2 * run) * run + j % run + j / run % 2 * lanes;
  }
};

// Transposes the square that each piece of the vectors makes.
template <class V>
WLP_INLINE void transpose_pieces(V (&v)[4]) {
  const V low01 = shuffle<Interleave<4, 1, 0>>(v[0], v[1]);
  const V high01 = shuffle<Interleave<4, 1, 1>>(v[0], v[1]);
  const V low23 = shuffle<Interleave<4, 1, 0>>(v[2], v[3]);
  const V high23 = shuffle<Interleave<4, 1, 1>>(v[2], v[3]);
  v[0] = shuffle<Interleave<4, 2, 0>>(low01, low23);
  v[1] = shuffle<Interleave<4, 2, 1>>(low01, low23);
  v[2] = shuffle<Interleave<4, 2, 0>>(high01, high23);
  v[3] = shuffle<Interleave<4, 2, 1>>(high01, high23);
}

template <class V>
WLP_INLINE void transpose_pieces(V (&v)[2]) {
  const V low = shuffle<Interleave<2, 1, 0>>(v[0], v[1]);
  v[1] = shuffle<Interleave<2, 1, 1>>(v[0], v[1]);
  v[0] = low;
}

// Takes the even or the odd pieces of a, and then those of b.
template <int piece, int odd>
struct EveryOtherPiece {
  static constexpr int source(int i, int) { return (i / piece * 2 + odd) * piece + i % piece; }
};

// Transposes a square of as many vectors as they have lanes.
template <class V, int lanes>
WLP_INLINE void transpose(V (&v)[lanes]) {
  constexpr int piece = lanes / kPieces;
  V square[kPieces][piece];
  WLP_UNROLL
  for (int q = 0; q < kPieces; ++q) {
    WLP_UNROLL
    for (int i = 0; i < piece; ++i) square[q][i] = v[q * piece + i];
    transpose_pieces(square[q]);
  }
  WLP_UNROLL
  for (int i = 0; i < piece; ++i) {
    V now[kPieces], next[kPieces];
    WLP_UNROLL
    for (int q = 0; q < kPieces; ++q) now[q] = square[q][i];
    WLP_UNROLL
    for (int round = 1; round < kPieces; round *= 2) {
      WLP_UNROLL
      for (int q = 0; q < kPieces / 2; ++q) {
        next[q] = shuffle<EveryOtherPiece<piece, 0>>(now[2 * q], now[2 * q + 1]);
        next[q + kPieces / 2] = shuffle<EveryOtherPiece<piece, 1>>(now[2 * q], now[2 * q + 1]);
      }
      WLP_UNROLL
      for (int q = 0; q < kPieces; ++q) now[q] = next[q];
    }
    WLP_UNROLL
    for (int q = 0; q < kPieces; ++q) v[q * piece + i] = now[q];
  }
}

template <int by>
struct Slide {
  static constexpr int source(int i, int) { return i + by; }
};

template <int size>
struct ReverseRuns {
  static constexpr int source(int i, int) { return i ^ (size - 1); }
};

template <class T>
WLP_INLINE Vector<T> swap_bytes(Vector<T> v) {
  if constexpr (kVectorBytes > 16) {
    const auto bytes = Vector<uint8_t>(v);
    return Vector<T>(shuffle<ReverseRuns<sizeof(T)>>(bytes, bytes));
  } else {  // SSE2 cannot shuffle bytes.
    auto halves = Vector<std::uint16_t>(v);
    halves = (halves << 8) | (halves >> 8);
    return Vector<T>(shuffle<ReverseRuns<sizeof(T) / 2>>(halves, halves));
  }
}

// The functions below have one body per instruction set:
//   root(v)             the square root
//   larger(a, b)        the maximum; either one if there is a NaN
//   smaller(a, b)       the minimum, likewise
//   above(a, b)         one bit per lane, set where a > b
//   zero_bytes(p)       one bit for each of 32 bytes, set where it is zero
//   multiply_even(a, b) the 64-bit products of the even 32-bit lanes
//   join_pieces(at)     a vector whose piece q is loaded from at(q)
#if defined(__x86_64__) && WLP_VECTOR_BYTES == 64

WLP_INLINE Floats root(Floats v) { return _mm512_sqrt_ps(v); }
WLP_INLINE Doubles root(Doubles v) { return _mm512_sqrt_pd(v); }
WLP_INLINE Floats larger(Floats a, Floats b) { return _mm512_max_ps(a, b); }
WLP_INLINE Doubles larger(Doubles a, Doubles b) { return _mm512_max_pd(a, b); }
WLP_INLINE Floats smaller(Floats a, Floats b) { return _mm512_min_ps(a, b); }
WLP_INLINE Doubles smaller(Doubles a, Doubles b) { return _mm512_min_pd(a, b); }
WLP_INLINE uint32_t above(Floats a, Floats b) { return _mm512_cmp_ps_mask(a, b, _CMP_GT_OQ); }
WLP_INLINE uint32_t above(Doubles a, Doubles b) { return _mm512_cmp_pd_mask(a, b, _CMP_GT_OQ); }
WLP_INLINE Longs multiply_even(Words a, Words b) {
  return Longs(_mm512_mul_epu32(__m512i(a), __m512i(b)));
}
template <class At>
WLP_INLINE Floats join_pieces(At at) {
  __m512 v = _mm512_castps128_ps512((load<float, 16>(at(0))));
  v = _mm512_insertf32x4(v, (load<float, 16>(at(1))), 1);
  v = _mm512_insertf32x4(v, (load<float, 16>(at(2))), 2);
  return _mm512_insertf32x4(v, (load<float, 16>(at(3))), 3);
}
// The lanes of v whose bits are set, moved to the front.
WLP_INLINE Words compress(Words v, uint32_t bits) {
  return Words(_mm512_mask_compress_epi32(__m512i(v), __mmask16(bits), __m512i(v)));
}

#elif defined(__x86_64__) && WLP_VECTOR_BYTES == 32

WLP_INLINE Floats root(Floats v) { return _mm256_sqrt_ps(v); }
WLP_INLINE Doubles root(Doubles v) { return _mm256_sqrt_pd(v); }
WLP_INLINE Floats larger(Floats a, Floats b) { return _mm256_max_ps(a, b); }
WLP_INLINE Doubles larger(Doubles a, Doubles b) { return _mm256_max_pd(a, b); }
WLP_INLINE Floats smaller(Floats a, Floats b) { return _mm256_min_ps(a, b); }
WLP_INLINE Doubles smaller(Doubles a, Doubles b) { return _mm256_min_pd(a, b); }
WLP_INLINE uint32_t above(Floats a, Floats b) { return _mm256_movemask_ps(Floats(a > b)); }
WLP_INLINE uint32_t above(Doubles a, Doubles b) { return _mm256_movemask_pd(Doubles(a > b)); }
WLP_INLINE Longs multiply_even(Words a, Words b) {
  return Longs(_mm256_mul_epu32(__m256i(a), __m256i(b)));
}
template <class At>
WLP_INLINE Floats join_pieces(At at) {
  return _mm256_insertf128_ps(_mm256_castps128_ps256(load<float, 16>(at(0))),
                              (load<float, 16>(at(1))), 1);
}
WLP_INLINE Words permute(Words v, Words from) {
  return Words(_mm256_permutevar8x32_epi32(__m256i(v), __m256i(from)));
}
WLP_INLINE Words widen_bytes(const uint8_t* p) {
  return Words(_mm256_cvtepu8_epi32(_mm_loadl_epi64(reinterpret_cast<const __m128i*>(p))));
}

#else

template <class At>
WLP_INLINE Floats join_pieces(At at) {
  return load(at(0));
}

#if defined(__x86_64__)
WLP_INLINE Floats root(Floats v) { return _mm_sqrt_ps(v); }
WLP_INLINE Doubles root(Doubles v) { return _mm_sqrt_pd(v); }
WLP_INLINE Floats larger(Floats a, Floats b) { return _mm_max_ps(a, b); }
WLP_INLINE Doubles larger(Doubles a, Doubles b) { return _mm_max_pd(a, b); }
WLP_INLINE Floats smaller(Floats a, Floats b) { return _mm_min_ps(a, b); }
WLP_INLINE Doubles smaller(Doubles a, Doubles b) { return _mm_min_pd(a, b); }
WLP_INLINE uint32_t above(Floats a, Floats b) { return _mm_movemask_ps(Floats(a > b)); }
WLP_INLINE uint32_t above(Doubles a, Doubles b) { return _mm_movemask_pd(Doubles(a > b)); }
WLP_INLINE Longs multiply_even(Words a, Words b) {
  return Longs(_mm_mul_epu32(__m128i(a), __m128i(b)));
}
#elif defined(__aarch64__)
WLP_INLINE Floats root(Floats v) { return Floats(vsqrtq_f32(float32x4_t(v))); }
WLP_INLINE Doubles root(Doubles v) { return Doubles(vsqrtq_f64(float64x2_t(v))); }
WLP_INLINE Floats larger(Floats a, Floats b) {
  return Floats(vmaxq_f32(float32x4_t(a), float32x4_t(b)));
}
WLP_INLINE Doubles larger(Doubles a, Doubles b) {
  return Doubles(vmaxq_f64(float64x2_t(a), float64x2_t(b)));
}
WLP_INLINE Floats smaller(Floats a, Floats b) {
  return Floats(vminq_f32(float32x4_t(a), float32x4_t(b)));
}
WLP_INLINE Doubles smaller(Doubles a, Doubles b) {
  return Doubles(vminq_f64(float64x2_t(a), float64x2_t(b)));
}
WLP_INLINE uint32_t above(Floats a, Floats b) {
  return vaddvq_u32(uint32x4_t(Words(a > b) & Words{1, 2, 4, 8}));
}
WLP_INLINE uint32_t above(Doubles a, Doubles b) {
  return uint32_t(vaddvq_u64(uint64x2_t(Longs(a > b) & Longs{1, 2})));
}
WLP_INLINE Longs multiply_even(Words a, Words b) {
  return Longs(vmull_u32(vmovn_u64(uint64x2_t(a)), vmovn_u64(uint64x2_t(b))));
}
#else
#error "wlpeaks supports x86-64 and aarch64"
#endif

#endif

WLP_INLINE uint32_t zero_bytes(const uint8_t* p) {
#if defined(__x86_64__) && WLP_VECTOR_BYTES > 16
  return _mm256_movemask_epi8(__m256i(load<uint8_t, 32>(p) == 0));
#elif defined(__x86_64__)
  return uint32_t(_mm_movemask_epi8(__m128i(load(p) == 0))) |
         uint32_t(_mm_movemask_epi8(__m128i(load(p + 16) == 0))) << 16;
#else
  const uint8x16_t bit = {1, 2, 4, 8, 16, 32, 64, 128, 1, 2, 4, 8, 16, 32, 64, 128};
  uint8x16_t sums = vpaddq_u8(vceqzq_u8(vld1q_u8(p)) & bit, vceqzq_u8(vld1q_u8(p + 16)) & bit);
  sums = vpaddq_u8(sums, sums);
  return vgetq_lane_u32(uint32x4_t(vpaddq_u8(sums, sums)), 0);
#endif
}

// The vector that starts `by` lanes into a and continues into b.
template <int by, class V>
WLP_INLINE V slide(V a, V b) {
  constexpr int bytes = by * sizeof a[0];
#if defined(__x86_64__) && WLP_VECTOR_BYTES == 32
  const __m256i middle = _mm256_permute2x128_si256(__m256i(a), __m256i(b), 0x21);
  return V(bytes < 16 ? _mm256_alignr_epi8(middle, __m256i(a), bytes % 16)
                      : _mm256_alignr_epi8(__m256i(b), middle, bytes % 16));
#elif defined(__x86_64__) && WLP_VECTOR_BYTES == 16
  return V(_mm_srli_si128(__m128i(a), bytes) | _mm_slli_si128(__m128i(b), 16 - bytes));
#else
  return V(shuffle<Slide<bytes / 4>>(Words(a), Words(b)));
#endif
}

WLP_INLINE Doubles widened(const double* from) { return load(from); }
WLP_INLINE Doubles widened(const float* from) {
#if defined(__x86_64__) && WLP_VECTOR_BYTES == 64 && !defined(WLP_EMULATED_INTRINSICS)
  return _mm512_cvtps_pd((load<float, 32>(from)));  // GCC would convert it in halves.
#elif defined(__x86_64__) && WLP_VECTOR_BYTES == 32
  return _mm256_cvtps_pd((load<float, 16>(from)));
#else
  return load_as<double>(from);
#endif
}

// table[i] for the index i in each lane.
template <class T>
WLP_INLINE Vector<T> gather(const T* table, Indices<T> at) {
#if defined(__x86_64__) && WLP_VECTOR_BYTES == 64 && !defined(WLP_EMULATED_INTRINSICS)
  if constexpr (sizeof(T) == 4) return _mm512_i32gather_ps(__m512i(at), table, 4);
#elif defined(__x86_64__) && WLP_VECTOR_BYTES == 32
  if constexpr (sizeof(T) == 4) return _mm256_i32gather_ps(table, __m256i(at), 4);
#endif
  Vector<T> found;
  WLP_UNROLL
  for (int i = 0; i < kLanes<T>; ++i) found[i] = table[at[i]];
  return found;
}

// The same for indices below `size`. Whole vectors of the table are
// read.
template <int size, class T>
WLP_INLINE Vector<T> look_up(const T* table, Indices<T> at) {
  constexpr int lanes = kLanes<T>;
  if constexpr (kVectorBytes == 16 || size > 8 * lanes) {
    return gather(table, at);
  } else if constexpr (size > (kVectorBytes == 64 ? 2 : 1) * lanes) {
    return (at & size / 2) != 0 ? look_up<size / 2>(table + size / 2, at)
                                : look_up<size / 2>(table, at);
  } else {
#if defined(__x86_64__) && WLP_VECTOR_BYTES == 64
    const Vector<T> first = load(table), second = size > lanes ? load(table + lanes) : first;
    if constexpr (sizeof(T) == 4) return _mm512_permutex2var_ps(first, __m512i(at), second);
    if constexpr (sizeof(T) == 8) return _mm512_permutex2var_pd(first, __m512i(at), second);
#elif defined(__x86_64__) && WLP_VECTOR_BYTES == 32
    if constexpr (sizeof(T) == 8) at = 2 * at | (2 * at + 1) << 32;
    return Vector<T>(permute(Words(load(table)), Words(at)));
#endif
  }
}

// Tables of 16 bytes, which the baseline does without:
//   byte_places(v)            v, ready for shuffle_bytes
//   shuffle_bytes(table, at)  the byte of its own piece of the table at each place below 16, or 0
//   sums_of_bytes(v)          words that add up to the sum of the bytes
#if defined(__x86_64__) && WLP_VECTOR_BYTES == 64
constexpr bool kShufflesBytes = true;
WLP_INLINE Bytes byte_places(Bytes v) {
  return Bytes(_mm512_adds_epu8(__m512i(v), __m512i(Bytes{} + 0x70)));
}
WLP_INLINE Bytes shuffle_bytes(Bytes table, Bytes at) {
  return Bytes(_mm512_shuffle_epi8(__m512i(table), __m512i(at)));
}
WLP_INLINE Words sums_of_bytes(Bytes v) { return Words(_mm512_sad_epu8(__m512i(v), __m512i{})); }
#elif defined(__x86_64__) && WLP_VECTOR_BYTES == 32
constexpr bool kShufflesBytes = true;
WLP_INLINE Bytes byte_places(Bytes v) {
  return Bytes(_mm256_adds_epu8(__m256i(v), __m256i(Bytes{} + 0x70)));
}
WLP_INLINE Bytes shuffle_bytes(Bytes table, Bytes at) {
  return Bytes(_mm256_shuffle_epi8(__m256i(table), __m256i(at)));
}
WLP_INLINE Words sums_of_bytes(Bytes v) { return Words(_mm256_sad_epu8(__m256i(v), __m256i{})); }
#else
constexpr bool kShufflesBytes = false;
Bytes byte_places(Bytes);
Bytes shuffle_bytes(Bytes, Bytes);
Words sums_of_bytes(Bytes);
#endif

// The tally, plus 1 in each lane whose value reaches its threshold.
template <class Tally, class V>
WLP_INLINE Tally counted(Tally tally, V value, V threshold) {
  // AVX-512 does the first form in one masked instruction; the others have no masks.
  if constexpr (kVectorBytes == 64) return value >= threshold ? tally + 1 : tally;
  return tally - (value >= threshold);
}

// Stores vectors of small integers, each as a Narrow.
template <class Narrow, class V, int count>
WLP_INLINE void store_narrowed(Narrow* to, const V (&v)[count]) {
  constexpr int lanes = sizeof(V) / sizeof v[0][0];
#if defined(__x86_64__) && WLP_VECTOR_BYTES == 32
  if constexpr (sizeof(Narrow) == 1 && lanes == 8 && count == 4) {
    const __m256i bytes = _mm256_packus_epi16(_mm256_packs_epi32(__m256i(v[0]), __m256i(v[1])),
                                              _mm256_packs_epi32(__m256i(v[2]), __m256i(v[3])));
    return store(to, permute(Words(bytes), Words{0, 4, 1, 5, 2, 6, 3, 7}));
  }
#endif
  WLP_UNROLL
  for (int i = 0; i < count; ++i) {
    store(to + i * lanes, __builtin_convertvector(v[i], Vector<Narrow, lanes * sizeof(Narrow)>));
  }
}

struct OddFromSecond {
  static constexpr int source(int i, int lanes) { return i + i % 2 * lanes; }
};

// The SIMD counterpart of OneLane.
template <class T>
struct Lanes {
  using Scalar = T;
  using Value = Vector<T>;
  using Bits = Words;

  static WLP_INLINE Value sqrt(Value v) { return root(v); }
  static WLP_INLINE Floats from_signed(Words x) {
    return __builtin_convertvector(Vector<int32_t>(x), Floats);
  }
  static WLP_INLINE void multiply_wide(Words a, uint32_t b, Words& high, Words& low) {
    const Longs even = multiply_even(a, Words{} + b);
    const Longs odd = multiply_even(Words(Longs(a) >> 32), Words{} + b);
    high = shuffle<OddFromSecond>(Words(even >> 32), Words(odd));
    low = shuffle<OddFromSecond>(Words(even), Words(odd << 32));
  }
};

}  // namespace wlpeaks::WLP_ISA
