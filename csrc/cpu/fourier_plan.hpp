// Two-dimensional discrete Fourier transforms, and the tables that they need.
#pragma once

#include <vector>

#include "core/portable.hpp"

namespace wlpeaks::cpu {

constexpr int kFourierRows = 32;  // Twice the most lanes.

// A stage costs its radix at each point, so lengths with a larger prime factor are refused.
constexpr int kMaxRadix = 127;

// A map of real or complex numbers, whose rows are contiguous.
struct Plane {
  void* data;
  bool is_double, is_real;
  int rows, columns;
  int64_t stride;  // In real numbers.

  template <class T>
  WLP_INLINE T* row(int y) const {
    return static_cast<T*>(data) + y * stride;
  }
  int64_t bytes() const { return rows * stride * (is_double ? 8 : 4); }
};

// The layout of a transform's result, with no memory yet. Its rows have room for whole vectors, and
// are an odd number of cache lines apart, which spreads a column over the cache.
Plane complex_plane(bool is_double, int rows, int columns);

// A plane with its own memory.
struct ScratchPlane : Plane {
  explicit ScratchPlane(const Plane& layout);
  ScratchPlane(const ScratchPlane&) = delete;
  ~ScratchPlane();
};

// out[k, y] = sum over x of in[y, x] exp(-2 pi i k x / length), or the inverse, for the rows of
// out. The input is taken as zero from its last column up to `length`.
struct FourierJob {
  Plane in, out;
  int length;
  bool inverse;
  const int* radices;   // The factors of the length, one for each stage.
  const int* places;    // Where the last stage leaves each frequency.
  const double* roots;  // cos and -sin of 2 pi j / length, for j < length.
};

// As Transforms.moduli in Python, for one map.
struct ModuliJob {
  Plane modes;                // Half of the plane.
  int64_t n_rows, n_columns;  // Once or twice ny and nx.
  const void* filters;
  int n_filters;
  const Plane* const* halfway;  // One for each filter.
  FourierJob along_x;           // From kFourierRows rows for each filter.
  FourierJob along_y;           // To as many columns.
  void* out;
};

class FourierAxis {
 public:
  explicit FourierAxis(int length);
  FourierJob job(const Plane& in, const Plane& out, bool inverse) const;
  void transform(const Plane& in, const Plane& out, bool inverse) const;

 private:
  std::vector<int> radices_, places_;
  std::vector<double> roots_;
};

// Transforms maps like `in`, padded to (ny, nx), and keeps the first `columns` frequencies along x.
class FourierPlan {
 public:
  FourierPlan(const Plane& in, int ny, int nx, int columns)
      : along_x_(nx), along_y_(ny), halfway_(complex_plane(in.is_double, columns, in.rows)) {}

  void transform(const Plane& in, const Plane& out, bool inverse) {
    along_x_.transform(in, halfway_, inverse);
    along_y_.transform(halfway_, out, inverse);
  }

 private:
  FourierAxis along_x_, along_y_;
  ScratchPlane halfway_;
};

}  // namespace wlpeaks::cpu
