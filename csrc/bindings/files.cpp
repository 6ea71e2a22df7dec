// What wlpeaks._native._cpu does for maps on their way in from files. It uses the calling thread.
#include <sys/mman.h>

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

}  // namespace

void bind_files(py::module_& module) {
  module.def("mapped_bytes", mapped_bytes);
  module.def("fits_sum", fits_sum);
  module.def("may_hold_fills", may_hold_fills);
}

}  // namespace wlpeaks::bindings
