// The mock suite's part of wlpeaks._native._cpu.
#include <cmath>

#include "bindings/arguments.hpp"
#include "cpu/kernels.hpp"

namespace wlpeaks::bindings {
namespace {

py::array paint_map(const Dense<float>& diffuse, int side, const Dense<double>& classes,
                    const Dense<float>& gaussian, const Dense<double>& variance,
                    const Dense<float>& highest, const Dense<float>& profiles, uint64_t seed,
                    uint32_t realisation) {
  require(diffuse.ndim() == 2 && diffuse.shape(0) == diffuse.shape(1) && diffuse.size() > 0 &&
              side > 0 && side <= 1 << 15 && gaussian.ndim() == 3 && gaussian.size() > 0 &&
              gaussian.shape(1) == gaussian.shape(2) && variance.size() == gaussian.shape(0) &&
              highest.size() == variance.size() && classes.ndim() == 2 &&
              classes.shape(1) * sizeof(double) == sizeof(mocks::HaloClass) &&
              profiles.ndim() == 2 && profiles.shape(1) == mocks::kProfileLength,
          "the arrays of a mock map do not agree in shape");
  const auto* haloes = reinterpret_cast<const mocks::HaloClass*>(classes.data());
  const int64_t count = classes.shape(0);
  const mocks::Fields fields{gaussian.data(), variance.data(), highest.data(),
                             int(gaussian.shape(0)), int(gaussian.shape(1))};
  for (const auto* halo = haloes; halo < haloes + count; ++halo) {
    require(halo->shell >= 0 && halo->shell < fields.shells && halo->profile >= 0 &&
                halo->profile < profiles.shape(0) && halo->radius > 1e-9 && halo->radius < 1e9 &&
                halo->bias > 0 && halo->key >= 0 && halo->key < 1e9 &&
                std::isfinite(halo->expected),
            "a halo class is out of range");
  }
  py::array_t<float> result({side, side});
  float* map = result.mutable_data();
  {
    const py::gil_scoped_release released;
    mocks::enlarge(diffuse.data(), int(diffuse.shape(0)), map, side);
    cpu::kernels().paint({map, side, haloes, count, fields, profiles.data(), seed, realisation});
  }
  return result;
}

}  // namespace

void bind_mocks(py::module_& module) {
  module.def("paint_map", paint_map);
  module.attr("PROFILE_OCTAVES") = mocks::kOctaves;
  module.attr("PROFILE_STEPS") = 1 << mocks::kStepBits;
}

}  // namespace wlpeaks::bindings
