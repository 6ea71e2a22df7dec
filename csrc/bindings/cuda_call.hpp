// The arguments of one call on a GPU, each of which is a NumPy array or a DeviceArray.
#pragma once

#include "bindings/dlpack.hpp"

namespace wlpeaks::bindings {

class Call {
 public:
  using Type = DeviceArray::Type;
  cuda::Execution execution;
  Maps maps;

  explicit Call(int device) : execution{device, {}, false, check_interrupt} {}

  Call(const py::object& array, const py::object& mask, int device) : Call(device) {
    if (const DeviceArray* on_gpu = resident(array)) {
      require(on_gpu->shape.size() == 3 &&
                  (on_gpu->type == Type::kFloat32 || on_gpu->type == Type::kFloat64),
              "maps must be a 3-D array of float32 or float64");
      stays_ = true;
      maps.data = on_gpu->memory.get();
      maps.is_double = on_gpu->type == Type::kFloat64;
      maps.byte_swapped = on_gpu->byte_swapped;
      set_shape(maps, on_gpu->shape[0], on_gpu->shape[1], on_gpu->shape[2]);
    } else {
      maps = host_maps(host(array), std::nullopt);
    }
    if (const DeviceArray* on_gpu = resident(mask)) {
      require(on_gpu->shape.size() == 3 && on_gpu->type == Type::kMask,
              "a mask must be a 3-D array of booleans");
      set_mask(maps, on_gpu->memory.get(), on_gpu->shape[0], on_gpu->shape[1], on_gpu->shape[2]);
    } else if (!mask.is_none()) {
      set_host_mask(maps, host(mask));
    }
  }

  // For a step that has no host arrays.
  explicit Call(const py::object& array, const py::object& mask = py::none())
      : Call(array, mask, array.cast<const DeviceArray&>().device) {}

  // The array if it is on the device, and otherwise null.
  const DeviceArray* resident(const py::object& array) {
    return py::isinstance<DeviceArray>(array) ? &use(array.cast<const DeviceArray&>()) : nullptr;
  }

  const DeviceArray& use(const DeviceArray& array) {
    require(array.device == execution.device, "the arrays are not all on the same GPU");
    execution.resident.push_back(array.memory);
    execution.waits |= array.is_foreign;
    return array;
  }

  // The elements of an array on the device that must have this type, and at least this many.
  template <class T>
  const T* elements(const DeviceArray& array, Type type, int64_t least) {
    require(array.type == type && !array.byte_swapped && array.size() >= least,
            "an array on the GPU has another type, or is too small");
    return static_cast<const T*>(use(array).memory.get());
  }

  // Draws that are on the device were checked by _native.sent.
  Noise noise(const py::object& argument) {
    if (argument.is_none()) return {};
    if (!py::isinstance<DeviceArray>(argument[py::int_(0)])) {
      host_noise_ = argument.cast<NoiseArgument>();
      return noise_from(host_noise_, maps);
    }
    const auto [draws, seed, sigma, scatter] =
        argument.cast<std::tuple<DeviceArray, uint64_t, double, std::optional<DeviceArray>>>();
    const int64_t count = 4 * draws.size() / sizeof(Draw);
    Noise noise{elements<Draw>(draws, Type::kWords, 0), count, seed, sigma};
    if (scatter) noise.scatter = elements<float>(*scatter, Type::kFloat32, maps.pixels());
    return noise;
  }

  Weights weights(const py::object& argument) {
    if (py::isinstance<DeviceArray>(argument)) {
      return {elements<float>(argument.cast<DeviceArray>(), Type::kFloat32, maps.pixels())};
    }
    host_weights_ = argument.cast<WeightsArgument>();
    return weights_from(host_weights_, maps);
  }

  Type real() const { return maps.is_double ? Type::kFloat64 : Type::kFloat32; }

  // A new array where the maps are, and its memory.
  std::pair<py::object, void*> output(Type type, const Shape& shape) {
    if (stays_) {
      const DeviceArray array = DeviceArray::empty(execution.device, type, shape, execution.waits);
      return {py::cast(use(array)), array.memory.get()};
    }
    py::array array(DeviceArray::dtype_of(type), shape);
    return {array, array.mutable_data()};
  }

  // Runs work(memory) without the GIL, to fill a new array.
  template <class Item = void, class Work>
  py::object fill(Type type, const Shape& shape, Work work) {
    const auto result = output(type, shape);
    {
      const py::gil_scoped_release released;
      work(static_cast<Item*>(result.second));
    }
    return result.first;
  }

 private:
  static py::array host(const py::object& array) {
    require(py::isinstance<py::array>(array), "expected an array");
    return py::reinterpret_borrow<py::array>(array);
  }

  bool stays_ = false;
  std::optional<NoiseArgument> host_noise_;
  WeightsArgument host_weights_;
};

}  // namespace wlpeaks::bindings
