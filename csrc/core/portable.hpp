// What lets one header compile for CUDA and for every CPU instruction set.
#pragma once

#include <cstdint>

// Shared functions are always inlined. An out-of-line copy compiled for AVX-512 could otherwise
// be the one that the linker keeps for every caller.
#ifdef __CUDACC__
#define WLP_INLINE __host__ __device__ __forceinline__
#else
#define WLP_INLINE inline __attribute__((always_inline))
#endif

#if defined(__CUDA_ARCH__) || (defined(__clang__) && !defined(__CUDACC__))
#define WLP_UNROLL _Pragma("unroll")
#elif defined(__CUDACC__)
#define WLP_UNROLL
#else
#define WLP_UNROLL _Pragma("GCC unroll 16")
#endif

namespace wlpeaks {

using std::int32_t;
using std::int64_t;
using std::uint32_t;
using std::uint64_t;
using std::uint8_t;

template <class T>
WLP_INLINE constexpr T lesser(T a, T b) {
  return a < b ? a : b;
}

template <class T>
WLP_INLINE constexpr T greater(T a, T b) {
  return a > b ? a : b;
}

template <class T>
WLP_INLINE constexpr T ceil_div(T a, T b) {
  return (a + b - 1) / b;
}

// The remainder of i / n, in [0, n) for negative i too.
WLP_INLINE constexpr int wrap(int i, int n) { return (i % n + n) % n; }

template <class To, class From>
WLP_INLINE To bit_cast(From from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  __builtin_memcpy(&to, &from, sizeof to);
  return to;
}

template <class T>
WLP_INLINE T not_a_number() {
  return T(bit_cast<float>(0x7fc00000u));
}

// The maths in this folder is written against a set of "lanes": these, which hold one value, or
// the SIMD ones in cpu/simd.hpp.
template <class T>
struct OneLane {
  using Scalar = T;
  using Value = T;
  using Bits = uint32_t;

  static WLP_INLINE T sqrt(T x) {
    if constexpr (sizeof(T) == 4) {
      return __builtin_sqrtf(x);
    } else {
      return __builtin_sqrt(x);
    }
  }
  static WLP_INLINE T from_signed(Bits x) { return T(int32_t(x)); }
  static WLP_INLINE void multiply_wide(Bits a, uint32_t b, Bits& high, Bits& low) {
    const uint64_t product = uint64_t(a) * b;
    high = uint32_t(product >> 32);
    low = uint32_t(product);
  }
};

}  // namespace wlpeaks
