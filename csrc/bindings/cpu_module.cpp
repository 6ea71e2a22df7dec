// wlpeaks._native._cpu. Each function views its inputs, allocates its outputs, releases the GIL and
// runs.
#include "bindings/arguments.hpp"
#include "cpu/api.hpp"

namespace wlpeaks::bindings {

void bind_files(py::module_& module);
void bind_fourier(py::module_& module);
void bind_mocks(py::module_& module);

namespace {

using Mask = std::optional<py::array>;
using Shape = std::vector<py::ssize_t>;

// 0 threads means every available core.
template <class Work>
auto run(int threads, Work work) {
  const py::gil_scoped_release released;
  return work(cpu::Execution{threads > 0 ? threads : cpu::available_cores(), check_interrupt});
}

py::array count_peaks(const py::array& array, const Mask& mask, const py::sequence& measures,
                      const py::sequence& edges, bool periodic,
                      const std::optional<NoiseArgument>& noise, const WeightsArgument& weights,
                      int threads, const py::object& taps) {
  const Maps maps = host_maps(array, mask);
  const Plan plan = plan_from(measures, edges, maps.is_double);
  Search search = plan.search(maps, noise_from(noise, maps), periodic);
  search.weights = weights_from(weights, maps);
  const std::optional<Taps> filter =
      taps.is_none() ? std::nullopt : std::optional(Taps(taps, maps));
  const Smoothing smoothing = filter ? filter->smoothing(periodic) : Smoothing{};
  if (filter) search.smoothing = &smoothing;
  py::array_t<int64_t> counts(Shape{search.results(), search.row_length()});
  int64_t* out = counts.mutable_data();
  run(threads, [&](const auto& execution) { cpu::count_peaks(search, out, execution); });
  return counts;
}

py::list find_peaks(const py::array& array, const Mask& mask, const py::sequence& measures,
                    bool periodic, int threads) {
  const Maps maps = host_maps(array, mask);
  require(maps.count == 1, "a catalogue is of one map");
  const Plan plan = plan_from(measures, std::nullopt, maps.is_double);
  const Search search = plan.search(maps, {}, periodic);
  const cpu::CatalogueParts parts =
      run(threads, [&](const auto& execution) { return cpu::find_peaks(search, execution); });
  py::list columns;
  for (int i = 0; i < 2 + search.n_measures; ++i) {
    const py::dtype type = i < 2 ? py::dtype::of<int64_t>() : precision(maps);
    py::array column(type, Shape{parts.bytes(i) / type.itemsize()});
    parts.copy_column(i, column.mutable_data());
    columns.append(column);
  }
  return columns;
}

py::array degrade(const py::array& array, const Mask& mask, int factor, int threads) {
  const Maps maps = host_maps(array, mask);
  require(factor >= 1, "the factor must be at least 1");
  py::array result(precision(maps), Shape{maps.count, maps.ny / factor, maps.nx / factor});
  void* out = result.mutable_data();
  run(threads, [&](const auto& execution) { cpu::degrade(maps, factor, out, execution); });
  return result;
}

py::array add_noise(const py::array& array, const NoiseArgument& argument, int threads) {
  const Maps maps = host_maps(array, std::nullopt);
  const Noise noise = noise_from(argument, maps);
  py::array result(precision(maps), Shape{noise.count, maps.ny, maps.nx});
  void* out = result.mutable_data();
  run(threads, [&](const auto& execution) { cpu::add_noise(maps, noise, out, execution); });
  return result;
}

py::tuple centre(const py::array& array, const Mask& mask,
                 const std::optional<NoiseArgument>& noise, double fill, int threads) {
  const Maps maps = host_maps(array, mask);
  const Centring job{maps, noise_from(noise, maps), fill};
  py::array result(precision(maps), Shape{job.results(), maps.ny, maps.nx});
  py::array_t<int64_t> areas(job.results());
  void* out = result.mutable_data();
  int64_t* area = areas.mutable_data();
  run(threads, [&](const auto& execution) { cpu::centre(job, out, area, execution); });
  return py::make_tuple(result, areas);
}

py::array smooth(const py::array& array, const Mask& mask, const py::object& filter, bool periodic,
                 int threads, const WeightsArgument& factors) {
  const Maps maps = host_maps(array, mask);
  const Taps taps(filter, maps);
  const Weights weights = weights_from(factors, maps);
  const Smoothing smoothing = taps.smoothing(periodic);
  py::array result(precision(maps), Shape{maps.count, maps.ny, maps.nx});
  void* out = result.mutable_data();
  run(threads,
      [&](const auto& execution) { cpu::smooth(maps, smoothing, weights, out, execution); });
  return result;
}

py::array disc_means(const py::array& array, const Mask& mask, const Dense<int32_t>& heights,
                     bool periodic, int threads) {
  const Maps maps = host_maps(array, mask);
  const Disc disc = disc_from(heights, periodic);
  py::array result(precision(maps), Shape{maps.count, maps.ny, maps.nx});
  void* out = result.mutable_data();
  run(threads, [&](const auto& execution) { cpu::disc_means(maps, disc, out, execution); });
  return result;
}

py::array tally(const py::array& array, const Mask& mask, const Dense<double>& thresholds,
                int tallied, bool periodic, int threads) {
  const LevelCall call(host_maps(array, mask), thresholds, tallied, periodic);
  py::array_t<double> result(Shape{call.job.maps.count, call.job.planes(), call.job.columns()});
  double* out = result.mutable_data();
  run(threads, [&](const auto& execution) { cpu::tally(call.job, out, execution); });
  return result;
}

py::array power_sums(const py::array& array, const Mask& mask, int threads) {
  const Maps maps = host_maps(array, mask);
  py::array_t<double> result(Shape{maps.count, runs_of(maps), sizeof(PowerSums) / sizeof(double)});
  auto* out = reinterpret_cast<PowerSums*>(result.mutable_data());
  run(threads, [&](const auto& execution) { cpu::power_sums(maps, out, execution); });
  return result;
}

py::tuple chi2(const Dense<double>& data, const Dense<double>& means, const Dense<double>& factors,
               bool keep_all, int threads) {
  const Chi2Call call(data.data(), {data.shape(), data.shape() + data.ndim()}, means, factors,
                      keep_all);
  run(threads, [&](const auto& execution) { cpu::chi2(call.job, execution); });
  return call.results;
}

}  // namespace

PYBIND11_MODULE(_cpu, module) {
  raise_input_errors();
  module.def("count_peaks", count_peaks);
  module.def("find_peaks", find_peaks);
  module.def("degrade", degrade);
  module.def("add_noise", add_noise);
  module.def("centre", centre);
  module.def("smooth", smooth);
  module.def("disc_means", disc_means);
  module.def("tally", tally);
  module.def("power_sums", power_sums);
  module.attr("MEASURES") = measure_names();
  module.def("chi2", chi2);
  module.def("instruction_sets", cpu::instruction_sets);
  module.def("instruction_set", cpu::instruction_set);
  module.def("cap_instruction_set", cpu::cap_instruction_set);
  module.def("available_cores", cpu::available_cores);
  bind_files(module);
  bind_fourier(module);
  bind_mocks(module);
}

}  // namespace wlpeaks::bindings
