#include "cpu/fourier_plan.hpp"

#include <cmath>
#include <cstdlib>
#include <stdexcept>

#include "cpu/kernels.hpp"
#include "cpu/memory.hpp"

namespace wlpeaks::cpu {

Plane complex_plane(bool is_double, int rows, int columns) {
  const int per_line = is_double ? 8 : 16;
  return {nullptr, is_double, false, rows, columns, 32 * ceil_div(columns, 16) + per_line};
}

ScratchPlane::ScratchPlane(const Plane& layout) : Plane(layout) { data = allocate(bytes()); }
ScratchPlane::~ScratchPlane() { std::free(data); }

FourierAxis::FourierAxis(int length) : places_(length), roots_(2 * size_t(length)) {
  int rest = length;
  // The last stage has no twiddle factors, so the largest radix goes there.
  if (__builtin_ctz(length) % 2) {
    radices_.push_back(2);
    rest /= 2;
  }
  for (; rest % 4 == 0; rest /= 4) radices_.push_back(4);
  for (int radix = 3; radix <= kMaxRadix; ++radix) {
    for (; rest % radix == 0; rest /= radix) radices_.push_back(radix);
  }
  if (rest > 1) throw std::invalid_argument("the length has too large a prime factor");
  for (int k = 0; k < length; ++k) {
    int digits = k, block = length;
    for (const int radix : radices_) {
      block /= radix;
      places_[k] += digits % radix * block;
      digits /= radix;
    }
    const double angle = 6.283185307179586 * k / length;
    roots_[2 * k] = std::cos(angle);
    roots_[2 * k + 1] = -std::sin(angle);
  }
}

FourierJob FourierAxis::job(const Plane& in, const Plane& out, bool inverse) const {
  return {in, out, int(places_.size()), inverse, radices_.data(), places_.data(), roots_.data()};
}

void FourierAxis::transform(const Plane& in, const Plane& out, bool inverse) const {
  kernels().fourier(job(in, out, inverse));
}

}  // namespace wlpeaks::cpu
