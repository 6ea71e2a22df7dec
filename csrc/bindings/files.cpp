// What wlpeaks._native._cpu does for data on their way in from files. It uses the calling thread.
#include <pybind11/complex.h>
#include <sys/mman.h>

#include <algorithm>
#include <complex>

#include "bindings/arguments.hpp"
#include "cpu/kernels.hpp"

#ifndef MAP_POPULATE
#define MAP_POPULATE 0
#endif

namespace wlpeaks::bindings {
namespace {

struct Mapping {
  void* address = MAP_FAILED;
  size_t size;
  ~Mapping() {
    if (address != MAP_FAILED) munmap(address, size);
  }
};

// Python's own mmap would keep the file open for as long as the bytes live.
std::optional<py::array> mapped_bytes(int descriptor, size_t size) {
  auto mapping = std::make_unique<Mapping>();
  mapping->size = size;
  {
    py::gil_scoped_release released;
    mapping->address = mmap(nullptr, size, PROT_READ, MAP_SHARED | MAP_POPULATE, descriptor, 0);
  }
  if (mapping->address == MAP_FAILED) return std::nullopt;
  const auto* bytes = static_cast<const uint8_t*>(mapping->address);
  const py::capsule owner(mapping.release(), [](void* p) { delete static_cast<Mapping*>(p); });
  py::array result(py::ssize_t(size), bytes, owner);
  result.attr("setflags")(false);
  return result;
}

uint32_t fits_sum(const Dense<uint8_t>& bytes) {
  require(bytes.size() % 4 == 0, "a checksum is of whole words");
  const uint8_t* data = bytes.data();
  const int64_t words = bytes.size() / 4;
  py::gil_scoped_release released;
  return cpu::kernels().fits_sum(data, words);
}

bool may_hold_fills(const py::array& array, double large) {
  const Maps maps = host_maps(array, std::nullopt);
  py::gil_scoped_release released;
  return cpu::kernels().may_hold_fills(maps, large);
}

// Adds each galaxy to its pixel's row of sums: of w e1, w e2, |w e|^2, w and 1.
void add_galaxies(py::array_t<double, py::array::c_style> sums, const Dense<int32_t>& pixels,
                  const Dense<std::complex<float>>& weighted, const Dense<float>& weights) {
  const int64_t count = pixels.size();
  require(
      sums.ndim() == 2 && sums.shape(1) == 5 && weighted.size() == count && weights.size() == count,
      "each galaxy needs a pixel, a shear and a weight, and each pixel five sums");
  const int32_t* pixel = pixels.data();
  const int64_t rows = sums.shape(0);
  require(std::all_of(pixel, pixel + count, [=](int32_t i) { return 0 <= i && i < rows; }),
          "a galaxy is outside the grid");
  double* all = sums.mutable_data();
  const std::complex<float>* shear = weighted.data();
  const float* weight = weights.data();
  py::gil_scoped_release released;
  for (int64_t i = 0; i < count; ++i) {
    __builtin_prefetch(all + 5 * int64_t(pixel[lesser(i + 16, count - 1)]), 1);
    double* sum = all + 5 * int64_t(pixel[i]);
    const double e1 = shear[i].real(), e2 = shear[i].imag();
    sum[0] += e1;
    sum[1] += e2;
    sum[2] += e1 * e1 + e2 * e2;
    sum[3] += weight[i];
    sum[4] += 1;
  }
}

}  // namespace

void bind_files(py::module_& module) {
  module.def("mapped_bytes", mapped_bytes);
  module.def("add_galaxies", add_galaxies, py::arg().noconvert(), py::arg(), py::arg(), py::arg());
  module.def("fits_sum", fits_sum);
  module.def("may_hold_fills", may_hold_fills);
}

}  // namespace wlpeaks::bindings
