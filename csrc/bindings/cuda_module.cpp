// wlpeaks._native._cuda: the functions of wlpeaks._cpu, with a device in place of the threads. Each
// takes NumPy arrays or DeviceArrays, and all but chi2 return the same kind.
#include "bindings/cuda_call.hpp"

namespace wlpeaks::bindings {

void bind_resident(py::module_& module);

namespace {

using Type = DeviceArray::Type;

py::object count_peaks(const py::object& array, const py::object& mask,
                       const py::sequence& measures, const py::sequence& edges, bool periodic,
                       const py::object& noise, const py::object& weights, int device) {
  Call call(array, mask, device);
  const Plan plan = plan_from(measures, edges, call.maps.is_double);
  Search search = plan.search(call.maps, call.noise(noise), periodic);
  search.weights = call.weights(weights);
  return call.fill<int64_t>(Type::kInt64, {search.results(), search.row_length()},
                            [&](int64_t* out) { cuda::count_peaks(search, out, call.execution); });
}

py::list find_peaks(const py::object& array, const py::object& mask, const py::sequence& measures,
                    bool periodic, int device) {
  Call call(array, mask, device);
  require(call.maps.count == 1, "a catalogue is of one map");
  const Plan plan = plan_from(measures, std::nullopt, call.maps.is_double);
  const Search search = plan.search(call.maps, {}, periodic);
  py::list columns;
  const auto make_columns = [&](int64_t peaks) {
    const py::gil_scoped_acquire gil;
    std::vector<void*> pointers;
    for (int i = 0; i < 2 + search.n_measures; ++i) {
      const auto [column, memory] = call.output(i < 2 ? Type::kInt64 : call.real(), {peaks});
      columns.append(column);
      pointers.push_back(memory);
    }
    return pointers;
  };
  {
    const py::gil_scoped_release released;
    cuda::find_peaks(search, make_columns, call.execution);
  }
  return columns;
}

py::object degrade(const py::object& array, const py::object& mask, int factor, int device) {
  Call call(array, mask, device);
  const Maps& maps = call.maps;
  require(factor >= 1, "the factor must be at least 1");
  return call.fill(call.real(), {maps.count, maps.ny / factor, maps.nx / factor},
                   [&](void* out) { cuda::degrade(maps, factor, out, call.execution); });
}

py::object add_noise(const py::object& array, const py::tuple& argument, int device) {
  Call call(array, py::none(), device);
  const Noise noise = call.noise(argument);
  return call.fill(call.real(), {noise.count, call.maps.ny, call.maps.nx},
                   [&](void* out) { cuda::add_noise(call.maps, noise, out, call.execution); });
}

py::object smooth(const py::object& array, const py::object& mask, const py::object& weights,
                  bool periodic, int device) {
  Call call(array, mask, device);
  const Maps& maps = call.maps;
  const Taps taps(weights, maps);
  const Smoothing smoothing = taps.smoothing(periodic);
  return call.fill(call.real(), {maps.count, maps.ny, maps.nx},
                   [&](void* out) { cuda::smooth(maps, smoothing, out, call.execution); });
}

py::object disc_means(const py::object& array, const py::object& mask,
                      const Dense<int32_t>& heights, bool periodic, int device) {
  Call call(array, mask, device);
  const Maps& maps = call.maps;
  const Disc disc = disc_from(heights, periodic);
  return call.fill(call.real(), {maps.count, maps.ny, maps.nx},
                   [&](void* out) { cuda::disc_means(maps, disc, out, call.execution); });
}

py::object tally(const py::object& array, const py::object& mask, const Dense<double>& thresholds,
                 int tallied, bool periodic, int device) {
  Call call(array, mask, device);
  const LevelCall levels(call.maps, thresholds, tallied, periodic);
  const LevelJob& job = levels.job;
  require(job.tallied != Tallied::components, "only the CPU finds connected parts");
  return call.fill<double>(Type::kFloat64, {job.maps.count, job.planes(), job.columns()},
                           [&](double* out) { cuda::tally(job, out, call.execution); });
}

// The results are always on the host.
py::tuple chi2(const py::object& data, const Dense<double>& means, const Dense<double>& factors,
               bool keep_all, int device) {
  Call call(device);
  const DeviceArray* on_gpu = call.resident(data);
  require(!on_gpu || on_gpu->type == Type::kFloat64, "the data must be float64");
  const Dense<double> host = on_gpu ? Dense<double>() : Dense<double>(data);
  const Chi2Call chi2(on_gpu ? on_gpu->memory.get() : host.data(),
                      on_gpu ? on_gpu->shape : Shape(host.shape(), host.shape() + host.ndim()),
                      means, factors, keep_all);
  {
    const py::gil_scoped_release released;
    cuda::chi2(chi2.job, call.execution);
  }
  return chi2.results;
}

// A DeviceGuard as a context manager.
struct Current {
  int device;
  std::unique_ptr<cuda::DeviceGuard> guard;
};

py::tuple devices() {
  std::string reason;
  py::list found;
  for (const cuda::Device& device : cuda::devices(reason))
    found.append(py::make_tuple(device.name, device.fault));
  return py::make_tuple(found, reason);
}

}  // namespace

PYBIND11_MODULE(_cuda, module) {
  raise_input_errors();
  py::register_local_exception<cuda::OutOfMemory>(module, "OutOfMemory", PyExc_MemoryError);
  py::class_<DeviceArray>(module, "DeviceArray")
      .def(py::init(&DeviceArray::borrow), py::arg("array"), py::arg("mask_shape") = py::none(),
           py::arg("as_double") = false, py::arg("on_our_stream") = false)
      .def_readonly("device", &DeviceArray::device)
      .def_property_readonly("shape",
                             [](const DeviceArray& a) { return py::tuple(py::cast(a.shape)); })
      .def("__len__", [](const DeviceArray& a) { return a.shape.at(0); })
      .def("reshape", &DeviceArray::reshaped)
      .def("__dlpack__", &DeviceArray::to_capsule, py::kw_only(), py::arg("stream") = py::none(),
           py::arg("max_version") = py::none(), py::arg("dl_device") = py::none(),
           py::arg("copy") = py::none())
      .def("__dlpack_device__",
           [](const DeviceArray& a) { return py::make_tuple(kDLCuda, a.device); });
  py::class_<Current>(module, "Current")
      .def(py::init([](int device) { return Current{device, nullptr}; }))
      .def("__enter__", [](Current& c) { c.guard = std::make_unique<cuda::DeviceGuard>(c.device); })
      .def("__exit__", [](Current& c, const py::args&) { c.guard.reset(); });
  module.attr("CHUNK_BYTES") = cuda::kChunkBytes;
  module.def("devices", devices);
  module.def("count_peaks", count_peaks);
  module.def("find_peaks", find_peaks);
  module.def("degrade", degrade);
  module.def("add_noise", add_noise);
  module.def("smooth", smooth);
  module.def("disc_means", disc_means);
  module.def("tally", tally);
  module.def("chi2", chi2);
  bind_resident(module);
}

}  // namespace wlpeaks::bindings
