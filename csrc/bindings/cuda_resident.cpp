// The functions of wlpeaks._native._cuda for a job that stays on the device. Only `download` waits.
#include "bindings/cuda_call.hpp"

namespace wlpeaks::bindings {
namespace {

using Type = DeviceArray::Type;

std::vector<DeviceArray> upload(const std::vector<py::array>& arrays, int device) {
  std::vector<DeviceArray> copies;
  std::vector<cuda::Bytes> bytes;
  for (const py::array& array : arrays) {
    require(array.flags() & py::array::c_style, "an array for the GPU must be contiguous");
    copies.push_back({nullptr, device, DeviceArray::type_of(array.dtype()),
                      Shape(array.shape(), array.shape() + array.ndim()),
                      array.dtype().byteorder() == '>'});
    bytes.push_back({const_cast<void*>(array.data()), array.nbytes()});
  }
  const Call call(device);
  const py::gil_scoped_release released;
  const std::vector<cuda::Memory> memory = cuda::upload(bytes, call.execution);
  for (size_t i = 0; i < copies.size(); ++i) copies[i].memory = memory[i];
  return copies;
}

std::vector<py::array> download(const std::vector<DeviceArray>& arrays) {
  Call call(arrays.at(0).device);
  std::vector<py::array> copies;
  std::vector<cuda::Bytes> bytes;
  for (const DeviceArray& array : arrays) {
    require(!call.use(array).byte_swapped, "only maps in native byte order come back");
    py::array& copy = copies.emplace_back(DeviceArray::dtype_of(array.type), array.shape);
    bytes.push_back({copy.mutable_data(), copy.nbytes()});
  }
  {
    const py::gil_scoped_release released;
    cuda::download(bytes, call.execution);
  }
  return copies;
}

py::tuple centre(const py::object& array, const py::object& mask, const py::object& noise,
                 double fill) {
  Call call(array, mask);
  const Centring job{call.maps, call.noise(noise), fill};
  const auto areas = call.output(Type::kInt64, {job.results()});
  const py::object centred =
      call.fill(call.real(), {job.results(), job.maps.ny, job.maps.nx}, [&](void* out) {
        cuda::centre(job, out, static_cast<int64_t*>(areas.second), call.execution);
      });
  return py::make_tuple(centred, areas.first);
}

// Each term is (maps, the plane to take of each stack, a factor), for stacks of so many planes.
using Term = std::tuple<py::object, int, double>;

py::object mix(const std::vector<Term>& terms, int planes, const py::object& weights) {
  require((terms.size() == 1 || terms.size() == 2) && planes > 0, "a mixture has one or two terms");
  Call call(std::get<0>(terms[0]));
  const int64_t pixels = call.maps.pixels();
  cuda::Mixture mixture{{}, {}, call.weights(weights).data, call.maps};
  mixture.shape.count /= planes;
  for (size_t i = 0; i < terms.size(); ++i) {
    const auto& [maps, plane, factor] = terms[i];
    require(0 <= plane && plane < planes, "there is no such plane");
    const char* data =
        call.elements<char>(maps.cast<DeviceArray>(), call.real(), call.maps.count * pixels);
    (i ? mixture.second : mixture.first) = {data + plane * pixels * (call.maps.is_double ? 8 : 4),
                                            planes * pixels, factor};
  }
  return call.fill(call.real(), {mixture.shape.count, call.maps.ny, call.maps.nx},
                   [&](void* out) { cuda::mix(mixture, out, call.execution); });
}

py::object add_galaxies(const py::object& array, const py::tuple& argument,
                        const DeviceArray& starts, const DeviceArray& numbers,
                        const DeviceArray& amplitudes) {
  Call call(array);
  const Noise noise = call.noise(argument);
  const cuda::Galaxies galaxies{
      call.elements<uint32_t>(starts, Type::kWords, call.maps.pixels() / 2 + 1),
      call.elements<uint32_t>(numbers, Type::kWords, 0),
      call.elements<float>(amplitudes, Type::kFloat32, numbers.size())};
  return call.fill(call.real(), {noise.count, call.maps.ny, call.maps.nx}, [&](void* out) {
    cuda::add_galaxies(call.maps, noise, galaxies, out, call.execution);
  });
}

py::object power_sums(const py::object& array, const py::object& mask, int device) {
  Call call(array, mask, device);
  const Shape shape{call.maps.count, runs_of(call.maps), sizeof(PowerSums) / sizeof(double)};
  return call.fill<PowerSums>(Type::kFloat64, shape, [&](PowerSums* out) {
    cuda::power_sums(call.maps, out, call.execution);
  });
}

// The modes are (maps, ny, 2 (nx / 2 + 1)), as pairs of real numbers.
py::object band_sums(const py::object& first, const DeviceArray& second, int nx,
                     const DeviceArray& modes, const DeviceArray& ends) {
  Call call(first);
  require(call.maps.nx == 2 * (nx / 2 + 1), "band sums are of half planes of modes");
  cuda::BandSums job{call.maps.data,
                     call.elements<void>(second, call.real(), call.maps.count * call.maps.pixels()),
                     call.elements<uint32_t>(modes, Type::kWords, 0),
                     call.elements<uint32_t>(ends, Type::kWords, 0),
                     int(ends.size()),
                     call.maps};
  job.shape.nx = nx;
  return call.fill<double>(Type::kFloat64, {job.shape.count, job.bands},
                           [&](double* out) { cuda::band_sums(job, out, call.execution); });
}

}  // namespace

void bind_resident(py::module_& module) {
  module.def("stream_of", cuda::stream_of);
  module.def("upload", upload);
  module.def("download", download);
  module.def("centre", centre);
  module.def("mix", mix);
  module.def("add_galaxies", add_galaxies);
  module.def("power_sums", power_sums);
  module.def("band_sums", band_sums);
}

}  // namespace wlpeaks::bindings
