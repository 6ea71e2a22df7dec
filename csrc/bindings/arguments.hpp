// Python arguments that the back ends have in common.
#pragma once

#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <algorithm>
#include <optional>
#include <stdexcept>
#include <tuple>

#include "core/disc.hpp"
#include "core/levels.hpp"
#include "core/plan.hpp"
#include "core/smoothing.hpp"

namespace wlpeaks::bindings {

namespace py = pybind11;

template <class T>
using Dense = py::array_t<T, py::array::c_style | py::array::forcecast>;

// (draws as rows of the words of a Draw; seed; sigma; Noise::scatter)
using NoiseArgument = std::tuple<Dense<uint32_t>, uint64_t, double, std::optional<Dense<float>>>;

inline void require(bool condition, const char* message) {
  if (!condition) throw std::invalid_argument(message);
}

// A bad argument is the same InputError whether Python or C++ notices it.
inline void raise_input_errors() {
  py::register_local_exception_translator([](std::exception_ptr thrown) {
    try {
      if (thrown) std::rethrow_exception(thrown);
    } catch (const std::invalid_argument& error) {
      py::set_error(py::module_::import("wlpeaks.errors").attr("InputError"), error.what());
    }
  });
}

inline void set_shape(Maps& maps, int64_t count, int64_t ny, int64_t nx) {
  require(ny <= kMaxSide && nx <= kMaxSide && ny * nx <= kMaxPixels,
          "a map may have at most 1,048,576 pixels a side and 2^34 in all");
  maps.count = count;
  maps.ny = int(ny);
  maps.nx = int(nx);
}

inline void set_mask(Maps& maps, const void* mask, int64_t count, int64_t ny, int64_t nx) {
  require((count == 1 || count == maps.count) && ny == maps.ny && nx == maps.nx,
          "the mask does not have the shape of the maps");
  maps.mask = static_cast<const uint8_t*>(mask);
  maps.mask_stride = count == 1 ? 0 : maps.pixels();
}

inline void set_host_mask(Maps& maps, const py::array& mask) {
  require(mask.ndim() == 3 && (mask.flags() & py::array::c_style) && mask.itemsize() == 1,
          "a mask must be a contiguous 3-D array of booleans");
  set_mask(maps, mask.data(), mask.shape(0), mask.shape(1), mask.shape(2));
}

// The view lasts as long as the arrays do.
inline Maps host_maps(const py::array& array, const std::optional<py::array>& mask) {
  const py::dtype type = array.dtype();
  require(array.ndim() == 3 && (array.flags() & py::array::c_style) && type.kind() == 'f' &&
              (type.itemsize() == 4 || type.itemsize() == 8) &&
              reinterpret_cast<std::uintptr_t>(array.data()) % type.itemsize() == 0,
          "maps must be a contiguous, aligned, 3-D array of float32 or float64");
  Maps maps;
  maps.data = array.data();
  maps.is_double = type.itemsize() == 8;
  maps.byte_swapped = type.byteorder() == '>';
  set_shape(maps, array.shape(0), array.shape(1), array.shape(2));
  if (mask) set_host_mask(maps, *mask);
  return maps;
}

inline Noise noise_from(const std::optional<NoiseArgument>& argument, const Maps& maps) {
  if (!argument) return {};
  const auto& [keys, seed, sigma, scatter] = *argument;
  require(keys.ndim() == 2 && keys.shape(1) == 6, "draws must have the shape (n, 6)");
  Noise noise{reinterpret_cast<const Draw*>(keys.data()), keys.shape(0), seed, sigma};
  if (scatter) {
    noise.scatter = scatter->data();
    noise.planes = scatter->size() / greater<int64_t>(maps.pixels(), 1);
  }
  for (int64_t i = 0; i < noise.count; ++i) {
    require(noise.draws[i].map < maps.count, "a draw names a map that is not in the batch");
    require(!scatter || noise.draws[i].plane < noise.planes, "the noise map is too small");
  }
  return noise;
}

inline void add_measure(Plan& plan, const py::object& measure) {
  if (py::isinstance<py::str>(measure)) return plan.add_named(measure.cast<std::string>());
  const Dense<double> kernel(measure);
  require(kernel.ndim() == 2, "a measure is a name or a 2-D kernel");
  plan.add_kernel(kernel.data(), kernel.shape(0), kernel.shape(1));
}

inline void add_edges(Plan& plan, const py::object& given) {
  const Dense<double> edges(given);
  require(edges.ndim() == 1, "bins must be a 1-D array of edges, such as linspace(0, 1, 11)");
  plan.bin_last(edges.data(), edges.size());
}

inline bool is_named_tuple(const py::object& value, const char* field) {
  return py::isinstance<py::tuple>(value) && py::hasattr(value, field);
}

// Each measure is a name, a 2-D kernel or a _native.Joint, whose edges are a pair; or a
// _native.Minima of one of those. A catalogue has no edges, and only names and kernels.
inline Plan plan_from(const py::sequence& measures, const std::optional<py::sequence>& edges,
                      bool is_double) {
  Plan plan(is_double);
  for (size_t i = 0; i < measures.size(); ++i) {
    py::object measure = measures[i];
    const bool at_minima = edges && is_named_tuple(measure, "negated");
    if (at_minima) measure = measure.attr("negated");
    if (edges && is_named_tuple(measure, "against")) {
      for (int axis = 0; axis < 2; ++axis) {
        add_measure(plan, measure[py::int_(axis)]);
        add_edges(plan, (*edges)[i][py::int_(axis)]);
      }
      plan.join_last_two();
    } else {
      add_measure(plan, measure);
      if (edges) add_edges(plan, (*edges)[i]);
    }
    if (at_minima) plan.negate_last();
  }
  return plan;
}

using WeightsArgument = std::optional<std::tuple<Dense<float>, int, int>>;

inline Weights weights_from(const WeightsArgument& argument, const Maps& maps) {
  if (!argument) return {};
  const auto& [map, first_alike, end_alike] = *argument;
  require(map.size() >= maps.pixels() + Weights::kSlack && first_alike >= 0,
          "the weights are too few");
  return {map.data(), first_alike, end_alike};
}

// A chi-squared job and its new arrays: (best, lowest, all).
struct Chi2Call {
  Chi2Job job;
  py::tuple results;

  Chi2Call(const void* data, const std::vector<int64_t>& shape, const Dense<double>& means,
           const Dense<double>& factors, bool keep_all) {
    require(shape.size() == 2 && means.ndim() == 2 && factors.ndim() == 3 && means.size() > 0 &&
                means.shape(1) == shape[1] && factors.shape(0) == means.shape(0) &&
                factors.shape(1) == shape[1] && factors.shape(2) == shape[1],
            "the data, means and factors do not agree in shape");
    const py::ssize_t count = shape[0], templates = means.shape(0);
    py::array_t<double> all({count, keep_all ? templates : 0}), lowest(count);
    py::array_t<int64_t> best(count);
    job = {static_cast<const double*>(data),
           means.data(),
           factors.data(),
           count,
           int(templates),
           int(shape[1]),
           keep_all ? all.mutable_data() : nullptr,
           lowest.mutable_data(),
           best.mutable_data()};
    results = py::make_tuple(best, lowest, all);
  }
};

// The taps at distances 0 ... radius, kept in the maps' precision.
class Taps {
 public:
  Taps(const py::object& taps, const Maps& maps)
      : array_(maps.is_double ? py::array(Dense<double>(taps)) : py::array(Dense<float>(taps))) {
    require(array_.ndim() == 1 && array_.size() > 0 && array_.size() <= kMaxSmoothingRadius + 1,
            "a smoothing filter may reach at most 4096 pixels");
  }
  Smoothing smoothing(bool periodic) const {
    return {array_.data(), int(array_.size() - 1), periodic};
  }

 private:
  py::array array_;
};

// The disc points into the array.
inline Disc disc_from(const Dense<int32_t>& heights, bool periodic) {
  const int32_t *first = heights.data(), *end = first + heights.size();
  require(first < end && heights.size() <= kMaxSmoothingRadius + 1 &&
              *first == heights.size() - 1 && std::is_sorted(first, end, std::greater{}) &&
              end[-1] >= 0,
          "a disc's heights must fall from its radius");
  return {first, *first, periodic};
}

// A LevelJob, with its thresholds in the maps' precision.
class LevelCall {
 public:
  LevelJob job;

  LevelCall(const Maps& maps, const Dense<double>& thresholds, int tallied, bool periodic)
      : job{maps, thresholds.data(), int(thresholds.size()), Tallied(tallied), periodic} {
    require(0 < thresholds.size() && thresholds.size() <= kMaxBins + 1,
            "one pass takes at most 1048576 bins");
    require(0 <= tallied && job.tallied <= Tallied::components, "there is no such tally");
    require(job.tallied != Tallied::components || maps.pixels() <= kMaxLabelledPixels,
            "Betti numbers take maps of up to 2^31 pixels");
    if (maps.is_double) return;
    for (int i = 0; i < job.n_thresholds; ++i)
      floats_.push_back(round_up<float>(thresholds.data()[i]));
    job.thresholds = floats_.data();
  }

 private:
  std::vector<float> floats_;
};

// Raises KeyboardInterrupt if Ctrl-C is pending. Call it without the GIL.
inline void check_interrupt() {
  const py::gil_scoped_acquire gil;
  if (PyErr_CheckSignals() != 0) throw py::error_already_set();
}

inline py::dtype precision(const Maps& maps) {
  return maps.is_double ? py::dtype::of<double>() : py::dtype::of<float>();
}

}  // namespace wlpeaks::bindings
