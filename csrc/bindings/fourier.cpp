// The Fourier transforms and band powers of wlpeaks._native._cpu. They use the calling thread.
#include <algorithm>
#include <list>
#include <numeric>

#include "bindings/arguments.hpp"
#include "cpu/kernels.hpp"
#include "cpu/power.hpp"

namespace wlpeaks::bindings {
namespace {

using Shape = std::vector<py::ssize_t>;

struct Planes {
  cpu::Plane first;
  int64_t count, step;  // The step is in bytes.

  cpu::Plane operator[](int64_t i) const {
    cpu::Plane plane = first;
    plane.data = static_cast<char*>(first.data) + i * step;
    return plane;
  }
};

Planes planes_of(const py::array& array) {
  const py::dtype type = array.dtype();
  const bool is_real = type.kind() == 'f';
  const py::ssize_t bytes = type.itemsize() / (is_real ? 1 : 2);
  require(array.ndim() == 3 && (is_real || type.kind() == 'c') && (bytes == 4 || bytes == 8) &&
              type.byteorder() != '>' && lesser(array.shape(1), array.shape(2)) > 0 &&
              greater(array.shape(1), array.shape(2)) <= 2 * kMaxSide,
          "maps must be a 3-D array of native real or complex numbers");
  const py::ssize_t stride = array.shape(1) > 1 ? array.strides(1) : 0;
  require((std::uintptr_t(array.data()) | array.strides(0) | stride) % bytes == 0 &&
              (array.shape(2) < 2 || array.strides(2) == type.itemsize()) && 0 <= stride &&
              stride < 1 << 27,
          "rows must be aligned, contiguous and in order");
  const cpu::Plane first{const_cast<void*>(array.data()),
                         bytes == 8,
                         is_real,
                         int(array.shape(1)),
                         int(array.shape(2)),
                         stride / bytes};
  return {first, array.shape(0), array.strides(0)};
}

py::array fourier(const py::array& array, int ny, int nx, int rows, int columns, bool inverse) {
  const Planes in = planes_of(array);
  require(greater(in.first.rows, rows) <= ny && greater(in.first.columns, columns) <= nx &&
              lesser(rows, columns) > 0 && greater(ny, nx) <= 2 * kMaxSide,
          "the transform must be at least as large as the maps and as what is kept of it");
  const cpu::Plane layout = cpu::complex_plane(in.first.is_double, rows, columns);
  Planes out{layout, in.count, layout.bytes()};
  py::array_t<uint8_t> memory(in.count * out.step + 63);
  out.first.data = memory.mutable_data() + -std::uintptr_t(memory.data()) % 64;
  {
    const py::gil_scoped_release released;
    cpu::FourierPlan plan(in.first, ny, nx, columns);
    for (int64_t i = 0; i < in.count; ++i) plan.transform(in[i], out[i], inverse);
  }
  const py::dtype type(layout.is_double ? "c16" : "c8");
  return py::array(type, Shape{in.count, rows, columns},
                   Shape{out.step, out.step / rows, type.itemsize()}, out.first.data, memory);
}

py::array moduli(const py::array& array, const py::array& filters, int ny, int nx) {
  const Planes in = planes_of(array);
  const auto spans = [&](int axis, int64_t n) {
    return filters.shape(axis) == n || filters.shape(axis) == 2 * n;
  };
  require(!in.first.is_real && lesser(ny, nx) > 0 && filters.ndim() == 3 && spans(1, ny) &&
              spans(2, nx) && (filters.flags() & py::array::c_style) &&
              2 * filters.itemsize() == array.itemsize(),
          "the filters do not fit the modes");
  py::array result(filters.dtype(), Shape{in.count, filters.shape(0), ny, nx});
  char* out = static_cast<char*>(result.mutable_data());
  const int64_t n_filters = filters.shape(0), rows = filters.shape(1), columns = filters.shape(2);
  const char* weights = static_cast<const char*>(filters.data());
  {
    const py::gil_scoped_release released;
    const bool is_double = in.first.is_double;
    const cpu::FourierAxis along_x(nx), along_y(ny);
    // Filters that fold share each reading of the modes. The others' planes would be too large.
    const int64_t group = columns > nx ? lesser<int64_t>(n_filters, 4) : 1,
                  bytes = is_double ? 8 : 4;
    const cpu::ScratchPlane filtered(cpu::complex_plane(is_double, group * cpu::kFourierRows, nx)),
        strip(cpu::complex_plane(is_double, ny, cpu::kFourierRows));
    std::list<cpu::ScratchPlane> planes;
    const cpu::Plane* halfway[4];
    for (int f = 0; f < group; ++f)
      halfway[f] = &planes.emplace_back(cpu::complex_plane(is_double, nx, ny));
    for (int64_t i = 0; i < in.count; ++i) {
      for (int64_t f = 0; f < n_filters; f += group) {
        cpu::kernels().moduli(
            {in[i], rows, columns, weights + f * rows * columns * bytes,
             int(lesser(group, n_filters - f)), halfway, along_x.job(filtered, *halfway[0], true),
             along_y.job(*halfway[0], strip, true), out + (i * n_filters + f) * ny * nx * bytes});
      }
    }
  }
  return result;
}

// Band i holds the folded modes at modes[ends[i - 1] : ends[i]].
cpu::Bands bands_from(int ny, int nx, const Dense<uint32_t>& modes,
                      const std::vector<uint32_t>& ends) {
  const cpu::Bands bands{ny, nx, modes.data(), ends};
  const uint32_t last = std::accumulate(modes.data(), modes.data() + modes.size(), 0u,
                                        [](uint32_t a, uint32_t b) { return greater(a, b); });
  require(!ends.empty() && std::is_sorted(ends.begin(), ends.end()) &&
              ends.back() == modes.size() && last < bands.folded_size(),
          "a band lies outside the modes");
  return bands;
}

// The arrays hold half planes of modes. With no second, the first holds the real maps themselves,
// and each is transformed and summed while it is in the cache.
py::array band_sums(const py::array& first, const std::optional<py::array>& second, int nx,
                    const Dense<uint32_t>& modes, const std::vector<uint32_t>& ends) {
  const Planes a = planes_of(first), b = second ? planes_of(*second) : a;
  const int ny = a.first.rows, half = nx / 2 + 1;
  for (const Planes& each : {a, b}) {
    require(each.first.is_real == !second && each.first.is_double == a.first.is_double &&
                each.count == a.count && each.first.rows == ny &&
                each.first.columns == (second ? half : nx),
            "band sums are of real maps, or of two like batches of modes");
  }
  const cpu::Bands bands = bands_from(ny, nx, modes, ends);
  py::array_t<double> sums(Shape{a.count, py::ssize_t(ends.size())});
  double* out = sums.mutable_data();
  const auto work = [&](auto zero) {
    const py::gil_scoped_release released;
    std::vector<decltype(zero)> folded(bands.folded_size());
    if (second) {
      for (int64_t i = 0; i < a.count; ++i) out = bands.sum(a[i], b[i], folded.data(), out);
      return;
    }
    cpu::FourierPlan plan(a.first, ny, nx, half);
    const cpu::ScratchPlane own(cpu::complex_plane(a.first.is_double, ny, half));
    for (int64_t i = 0; i < a.count; ++i) {
      plan.transform(a[i], own, false);
      out = bands.sum(own, own, folded.data(), out);
    }
  };
  a.first.is_double ? work(0.0) : work(0.0f);
  return sums;
}

}  // namespace

void bind_fourier(py::module_& module) {
  module.attr("MAX_RADIX") = cpu::kMaxRadix;
  module.def("fourier", fourier);
  module.def("moduli", moduli);
  module.def("band_sums", band_sums);
}

}  // namespace wlpeaks::bindings
