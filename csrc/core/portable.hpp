// What lets one header compile for CUDA and for every CPU instruction set.
#pragma once

#include <cmath>
#include <cstdint>

// Shared functions are always inlined. An out-of-line copy compiled for AVX-512 could otherwise
// be the one that the linker keeps for every caller.
#ifdef __CUDACC__
#define WLP_INLINE __host__ __device__ __forceinline__
#define WLP_CALLS_DEVICE_CODE _Pragma("nv_exec_check_disable")
#else
#define WLP_CALLS_DEVICE_CODE
#define WLP_INLINE inline __attribute__((always_inline))
#endif

#if defined(__CUDA_ARCH__) || (defined(__clang__) && !defined(__CUDACC__))
#define WLP_UNROLL _Pragma("unroll")
#elif defined(__CUDACC__)
#define WLP_UNROLL
#else
#define WLP_UNROLL _Pragma("GCC unroll 16")
#endif

#ifdef __CUDA_ARCH__
#define WLP_NO_UNROLL _Pragma("unroll 1")
#define WLP_UNROLL_ON_GPU _Pragma("unroll 4")
#else
#define WLP_NO_UNROLL
#define WLP_UNROLL_ON_GPU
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

// An index into n rows or columns for an i that may be outside them, or -1 if there is none.
WLP_INLINE constexpr int resolve_index(int i, int n, bool periodic) {
  return unsigned(i) < unsigned(n) ? i : periodic ? wrap(i, n) : -1;
}

// A word with the bits 0 ... n - 1 set, for any n.
WLP_INLINE constexpr uint32_t bits_below(int n) {
  return n <= 0 ? 0 : n >= 32 ? ~0u : (1u << n) - 1;
}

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

  static WLP_INLINE T sqrt(T x) { return std::sqrt(x); }
  static WLP_INLINE T from_signed(Bits x) { return T(int32_t(x)); }
  static WLP_INLINE void multiply_wide(Bits a, uint32_t b, Bits& high, Bits& low) {
    const uint64_t product = uint64_t(a) * b;
    high = uint32_t(product >> 32);
    low = uint32_t(product);
  }
};

}  // namespace wlpeaks
