// The value of each measure at a peak. The order of operations is part of the definition:
// reference.py follows it, so that every back end rounds alike.
//
// A window gives the pixels around a peak. `window.template row<N>(dy, dx)[i]` is the pixel dy
// rows below and dx + i columns right of it, for i < N.
#pragma once

#include "core/jobs.hpp"

namespace wlpeaks {

WLP_INLINE constexpr bool reads_gradient(Kind kind) {
  return kind == Kind::sobel || kind == Kind::sobel_published;
}

// Whether the measure on minus the map is minus that on the map. The others are magnitudes.
WLP_INLINE constexpr bool changes_sign(const Measure& measure) {
  return measure.minima && measure.kind != Kind::roberts && !reads_gradient(measure.kind);
}

template <class L>
WLP_INLINE typename L::Value magnitude(typename L::Value x, typename L::Value y) {
  return L::sqrt(x * x + y * y);
}

// G, the magnitude of the unnormalised Sobel gradient (eq. 4), from three rows of three pixels.
template <class L, class Row>
WLP_INLINE typename L::Value sobel_gradient(const Row& up, const Row& mid, const Row& down) {
  const auto falling = up[0] - down[2], rising = down[0] - up[2];
  const auto across = mid[0] - mid[2], along = up[1] - down[1];
  return magnitude<L>((falling + rising) + (across + across), (falling - rising) + (along + along));
}

// A window on G that computes it from a window on the map, only where it is asked for.
template <class L, class Window>
struct GradientWindow {
  Window pixels;

  template <class Run>
  struct Row {
    Run up, mid, down;

    struct From {
      const Run& run;
      int first;
      WLP_INLINE typename L::Value operator[](int i) const { return run[first + i]; }
    };
    WLP_INLINE typename L::Value operator[](int i) const {
      return sobel_gradient<L>(From{up, i}, From{mid, i}, From{down, i});
    }
  };

  template <int N>
  WLP_INLINE auto row(int dy, int dx) const {
    return Row<decltype(pixels.template row<N + 2>(0, 0))>{
        pixels.template row<N + 2>(dy - 1, dx - 1), pixels.template row<N + 2>(dy, dx - 1),
        pixels.template row<N + 2>(dy + 1, dx - 1)};
  }
};

template <class L, Kind kind, class Window>
WLP_INLINE typename L::Value stencil_3x3(const Window& window) {
  using T = typename L::Scalar;
  const auto up = window.template row<3>(-1, -1), mid = window.template row<3>(0, -1),
             down = window.template row<3>(1, -1);
  const auto centre = mid[1];
  const auto sides = (up[1] + down[1]) + (mid[0] + mid[2]);
  const auto corners = (up[0] + down[2]) + (up[2] + down[0]);
  if constexpr (kind == Kind::laplace1) {
    return (T(10.0 / 3) * centre - T(2.0 / 3) * sides) - T(1.0 / 6) * corners;
  } else if constexpr (kind == Kind::laplace2) {
    return T(4) * centre - sides;
  } else if constexpr (kind == Kind::roberts) {
    return (magnitude<L>(centre - up[0], up[1] - mid[0]) +
            magnitude<L>(centre - down[2], down[1] - mid[2])) +
           (magnitude<L>(centre - up[2], up[1] - mid[2]) +
            magnitude<L>(centre - down[0], down[1] - mid[0]));
  } else {
    return (sides + corners) * T(0.125);
  }
}

// The sum, from left to right, of one run of weighted pixels.
template <class L, int first, int... rest, class Window>
WLP_INLINE typename L::Value weighted_run(const Window& window, int dy, int dx) {
  using T = typename L::Scalar;
  const auto row = window.template row<1 + sizeof...(rest)>(dy, dx);
  auto sum = T(first) * row[0];
  int i = 0;
  ((sum = sum + T(rest) * row[++i]), ...);
  return sum;
}

// The window that the paper's published code applies to G.
template <class L, class Window>
WLP_INLINE typename L::Value published_mean(const Window& gradient) {
  auto sum = weighted_run<L, 1, 1, 1, 1>(gradient, -1, -1);
  sum = sum + weighted_run<L, 1, 1, 2, 2, 1, 1>(gradient, 0, -1);
  sum = sum + weighted_run<L, 1, 2, 4, 4, 3, 2>(gradient, 1, -1);
  sum = sum + weighted_run<L, 1, 2, 4, 5, 5, 4, 2, 1>(gradient, 2, -1);
  sum = sum + weighted_run<L, 1, 3, 5, 6, 5, 3, 1>(gradient, 3, 0);
  sum = sum + weighted_run<L, 1, 2, 4, 5, 5, 4, 2, 1>(gradient, 4, 0);
  sum = sum + weighted_run<L, 2, 3, 4, 4, 2, 1>(gradient, 5, 2);
  sum = sum + weighted_run<L, 1, 1, 2, 2, 1, 1>(gradient, 6, 2);
  sum = sum + weighted_run<L, 1, 1, 1, 1>(gradient, 7, 4);
  return sum * typename L::Scalar(1 / (32 * 1.4142135623730951));
}

// A linear kernel, summed along each row and then over the rows.
template <class L, class Window>
WLP_INLINE typename L::Value correlate(const Window& window, const typename L::Scalar* weights,
                                       int rows, int cols) {
  typename L::Value total{};
  for (int y = 0; y < rows; ++y, weights += cols) {
    typename L::Value sum{};
    for (int x = 0; x < cols; x += 4) {
      const auto run = window.template row<4>(y - rows / 2, x - cols / 2);
      WLP_UNROLL
      for (int i = 0; i < 4; ++i) {
        if (x + i < cols) sum = sum + weights[x + i] * run[i];
      }
    }
    total = total + sum;
  }
  return total;
}

// The window is on G where reads_gradient(kind), and on the map otherwise.
template <class L, Kind kind, class Window>
WLP_INLINE typename L::Value evaluate(const Window& window, const Measure& measure,
                                      const typename L::Scalar* table) {
  if constexpr (kind == Kind::height) {
    return window.template row<1>(0, 0)[0];
  } else if constexpr (kind == Kind::sobel_published) {
    return published_mean<L>(window);
  } else if constexpr (kind == Kind::kernel) {
    return correlate<L>(window, table + measure.weights_at, measure.kernel_rows,
                        measure.kernel_cols);
  } else {
    return stencil_3x3<L, kind>(window);
  }
}

template <Kind kind>
struct KindTag {
  static constexpr Kind value = kind;
};

// Calls visit(KindTag<kind>{}), which turns a run-time kind into a compile-time one.
WLP_CALLS_DEVICE_CODE
template <class Visit>
WLP_INLINE auto with_kind(Kind kind, Visit visit) {
  switch (kind) {
    case Kind::height: return visit(KindTag<Kind::height>{});
    case Kind::laplace1: return visit(KindTag<Kind::laplace1>{});
    case Kind::laplace2: return visit(KindTag<Kind::laplace2>{});
    case Kind::roberts: return visit(KindTag<Kind::roberts>{});
    case Kind::sobel: return visit(KindTag<Kind::sobel>{});
    case Kind::sobel_published: return visit(KindTag<Kind::sobel_published>{});
    default: return visit(KindTag<Kind::kernel>{});
  }
}

}  // namespace wlpeaks
