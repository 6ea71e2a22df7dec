// The moduli of filtered maps, from their modes. Adding the aliases together lets a smaller inverse
// transform give samples of the result. A strip is filtered just before its first transform, and
// its moduli are taken just after its second, while it is in the cache.
#pragma once

#include "cpu/fourier.hpp"

namespace wlpeaks::WLP_ISA {

// Writes a row of one filter's result. `rows` has the modes of each alias in y.
template <class T, int down, int across>
void fold_row(const T* const* rows, const T* filter, int64_t filter_step, int nx,
              T* __restrict out) {
  const auto each_alias = [&](int64_t x, auto add) __attribute__((always_inline)) {
    WLP_UNROLL
    for (int i = 0; i < down * across; ++i) {
      const int64_t column = x + i % across * nx;
      add(rows[i / across] + 2 * column, filter + i / across * filter_step + column);
    }
  };
  int64_t x = 0;
  for (; x + kLanes<T> <= nx; x += kLanes<T>) {
    Vector<T> first{}, second{};
    each_alias(x, [&](const T* modes, const T* weights) {
      const Vector<T> weight = load(weights);
      first += load(modes) * shuffle<Zip<0>>(weight, weight);
      second += load(modes + kLanes<T>) * shuffle<Zip<1>>(weight, weight);
    });
    store(out + 2 * x, first);
    store(out + 2 * x + kLanes<T>, second);
  }
  for (; x < nx; ++x) {
    T re = 0, im = 0;
    each_alias(x, [&](const T* mode, const T* weight) {
      re += mode[0] * *weight, im += mode[1] * *weight;
    });
    out[2 * x] = re, out[2 * x + 1] = im;
  }
}

// Reverses the order of complex numbers.
struct Backwards {
  static constexpr int source(int i, int lanes) { return (lanes - 2) - i / 2 * 2 + i % 2; }
};

// Writes the modes of one row of the filters. Those at negative kx are conjugates of those at -k.
template <class T>
void read_modes(const cpu::ModuliJob& job, int64_t row, T* __restrict line) {
  const cpu::Plane& modes = job.modes;
  const int ky = int(2 * row < job.n_rows ? row : row - job.n_rows);
  const int64_t negative = lesser<int64_t>(job.n_columns / 2, modes.columns - 1);
  copy(line, modes.row<T>(wrap(ky, modes.rows)),
       2 * lesser<int64_t>((job.n_columns + 1) / 2, modes.columns));
  const T* mirror = modes.row<T>(wrap(-ky, modes.rows)) + 2;
  T* end = line + 2 * job.n_columns;
  Vector<T> signs;
  for (int i = 0; i < kLanes<T>; ++i) signs[i] = i % 2 ? -1 : 1;
  int64_t i = 0;
  for (; i + kLanes<T> <= 2 * negative; i += kLanes<T>) {
    store(end - i - kLanes<T>, signs * shuffle<Backwards>(load(mirror + i), signs));
  }
  for (; i < 2 * negative; i += 2) end[-i - 2] = mirror[i], end[-i - 1] = -mirror[i + 1];
}

template <int part>
struct Unzip {
  static constexpr int source(int i, int) { return 2 * i + part; }
};

// Writes the moduli of a strip's rows, which have room for whole vectors.
template <class T>
void write_moduli(const cpu::Plane& strip, T* out, int64_t stride) {
  for (int y = 0; y < strip.rows; ++y, out += stride) {
    for (int x = 0; x < strip.columns; x += kLanes<T>) {
      const Vector<T> a = load(strip.row<T>(y) + 2 * x),
                      b = load(strip.row<T>(y) + 2 * x + kLanes<T>);
      const Vector<T> re = shuffle<Unzip<0>>(a, b), im = shuffle<Unzip<1>>(a, b);
      const Vector<T> modulus = root(re * re + im * im);
      if (x + kLanes<T> <= strip.columns) {
        store(out + x, modulus);
      } else {
        for (int i = 0; x + i < strip.columns; ++i) out[x + i] = modulus[i];
      }
    }
  }
}

template <class T>
void filtered_moduli(const cpu::ModuliJob& job) {
  cpu::FourierJob along_x = job.along_x, along_y = job.along_y;
  const int64_t width = job.n_columns, ny = along_y.length, nx = along_x.length;
  const bool folds_y = job.n_rows > ny, folds_x = width > nx;
  const auto fold = folds_y ? (folds_x ? fold_row<T, 2, 2> : fold_row<T, 2, 1>)
                            : (folds_x ? fold_row<T, 1, 2> : fold_row<T, 1, 1>);
  RowTransform<T> first(along_x), second(along_y);
  Buffer<T> lines(4 * width);
  clear<T>(lines, 4 * width);
  const T* rows[] = {lines, lines + 2 * width};
  for (int64_t top = 0; top < ny; top += cpu::kFourierRows) {
    along_x.in.rows = int(lesser<int64_t>(cpu::kFourierRows, ny - top));
    for (int64_t y = top; y < top + along_x.in.rows; ++y) {
      for (int i = 0; i <= folds_y; ++i) read_modes<T>(job, y + i * ny, lines + 2 * i * width);
      for (int64_t f = 0; f < job.n_filters; ++f) {
        fold(rows, static_cast<const T*>(job.filters) + (f * job.n_rows + y) * width, ny * width,
             nx, job.along_x.in.row<T>(f * cpu::kFourierRows + y - top));
      }
    }
    for (int f = 0; f < job.n_filters; ++f) {
      along_x.in.data = job.along_x.in.row<T>(f * cpu::kFourierRows);
      along_x.out.data = job.halfway[f]->row<T>(0) + 2 * top;
      first.transform();
    }
  }
  for (int64_t f = 0; f < job.n_filters; ++f) {
    for (int64_t left = 0; left < nx; left += cpu::kFourierRows) {
      along_y.in.rows = along_y.out.columns = int(lesser<int64_t>(cpu::kFourierRows, nx - left));
      along_y.in.data = job.halfway[f]->row<T>(left);
      second.transform();
      write_moduli(along_y.out, static_cast<T*>(job.out) + f * ny * nx + left, nx);
    }
  }
}

}  // namespace wlpeaks::WLP_ISA
