// The window of core/measures.hpp for a vector of scattered peaks, one in each lane.
#pragma once

#include "cpu/simd.hpp"

namespace wlpeaks::WLP_ISA {

// Loads 16 bytes beside each peak and transposes them, which is several times faster than a
// gather per pixel. It reads up to three pixels past those asked for.
template <class T>
struct ScatteredWindow {
  const T* pixels;
  int64_t stride;
  const uint32_t* offsets;

  template <int N>
  struct Row {
    Vector<T> column[ceil_div(N, kPieceLanes<T>)][kPieceLanes<T>];
    WLP_INLINE Vector<T> operator[](int i) const {
      return column[i / kPieceLanes<T>][i % kPieceLanes<T>];
    }
  };

  struct Pieces {
    const T* origin;
    const uint32_t* offsets;
    WLP_INLINE const float* operator()(int piece) const {
      return reinterpret_cast<const float*>(origin + offsets[piece * kPieceLanes<T>]);
    }
  };

  template <int N>
  WLP_INLINE Row<N> row(int dy, int dx) const {
    constexpr int width = kPieceLanes<T>;
    Row<N> result;
    WLP_UNROLL
    for (int x = 0; x < N; x += width) {
      const T* origin = pixels + dy * stride + dx + x;
      WLP_UNROLL
      for (int i = 0; i < width; ++i) {
        result.column[x / width][i] = Vector<T>(join_pieces(Pieces{origin, offsets + i}));
      }
      transpose_pieces(result.column[x / width]);
    }
    return result;
  }
};

}  // namespace wlpeaks::WLP_ISA
