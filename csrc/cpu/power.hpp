// What a power spectrum does after its transform. Every instruction set runs these same
// loops, and so rounds alike.
#pragma once

#include "cpu/fourier_plan.hpp"

namespace wlpeaks::cpu {

// Rings of the modes of maps (ny, nx). Mode (ky, kx) of the quarter plane stands for (+-ky, +-kx).
struct Bands {
  int ny, nx;
  const uint32_t* modes;       // Flat indices of the quarter plane, band after band.
  std::vector<uint32_t> ends;  // Of each band in `modes`.

  int64_t folded_size() const { return int64_t(ny / 2 + 1) * (nx / 2 + 1); }

  // Appends each band's sum of Re(a b*) over the whole plane, given half planes.
  template <class T>
  double* sum(const Plane& a, const Plane& b, T* folded, double* out) const {
    fold(a, b, folded);
    const uint32_t* at = modes;
    for (const uint32_t count : ends) {
      const uint32_t* end = modes + count;
      double total = 0;
      for (; end - at >= 4; at += 4)
        total += (folded[at[0]] + folded[at[1]]) + (folded[at[2]] + folded[at[3]]);
      for (; at < end; ++at) total += folded[*at];
      *out++ = total;
    }
    return out;
  }

  template <class T>
  void fold(const Plane& a, const Plane& b, T* __restrict out) const {
    const int64_t columns = a.columns;
    for (int y = 0; 2 * y <= ny; ++y, out += columns) {
      const int mirror = (ny - y) % ny;
      const T *p = a.row<T>(y), *q = b.row<T>(y), *r = a.row<T>(mirror), *s = b.row<T>(mirror);
      const T copies = mirror == y ? 1 : 2;
      for (int64_t x = 0; x < columns; ++x) {
        const int64_t re = 2 * x, im = re + 1;
        out[x] = copies * ((p[re] * q[re] + r[re] * s[re]) + (p[im] * q[im] + r[im] * s[im]));
      }
      // These columns are their own mirror images.
      out[0] /= 2;
      if (nx % 2 == 0) out[columns - 1] /= 2;
    }
  }
};

}  // namespace wlpeaks::cpu
