// Filters the modes of a map, and adds their aliases together, so that a smaller inverse transform
// gives samples of the filtered map.
#pragma once

#include "cpu/buffer.hpp"
#include "cpu/fourier_plan.hpp"
#include "cpu/simd.hpp"

namespace wlpeaks::WLP_ISA {

template <class T>
void add_products(const T* __restrict modes, const T* __restrict filter, int count,
                  T* __restrict sums) {
  for (int64_t x = 0; x < count; ++x) {
    sums[2 * x] += modes[2 * x] * filter[x];
    sums[2 * x + 1] += modes[2 * x + 1] * filter[x];
  }
}

template <class T>
void fold(const cpu::FoldingJob& job) {
  const int64_t width = job.n_columns, plane = 2 * int64_t(job.ny) * job.nx;
  Buffer<T> line(2 * width);
  T* const out = static_cast<T*>(job.out);
  for (int64_t y = 0; y < job.ny; ++y) {
    for (int f = 0; f < job.n_filters; ++f) clear(out + f * plane + 2 * y * job.nx, 2 * job.nx);
    for (int64_t alias = y; alias < job.n_rows; alias += job.ny) {
      const T* row = job.modes.row<T>(job.rows[alias]);
      for (int x = 0; job.columns && x < width; ++x)
        copy<T>(line + 2 * x, row + 2 * job.columns[x], 2);
      const T* modes = job.columns ? line : row;
      for (int f = 0; f < job.n_filters; ++f) {
        const T* filter = static_cast<const T*>(job.filters) + (f * job.n_rows + alias) * width;
        for (int x = 0; x < width; x += job.nx) {
          add_products(modes + 2 * x, filter + x, job.nx, out + f * plane + 2 * y * job.nx);
        }
      }
    }
  }
}

}  // namespace wlpeaks::WLP_ISA
