// Arrays in GPU memory, taken from and given to other libraries through DLPack.
#pragma once

#include "bindings/arguments.hpp"
#include "cuda/api.hpp"

namespace wlpeaks::bindings {

using Shape = std::vector<int64_t>;

// A contiguous array on a GPU.
struct DeviceArray {
  enum class Type { kMask, kWords, kFloat32, kFloat64, kInt64 };

  cuda::Memory memory;  // Points at the first element, and keeps its owner alive.
  int device;
  Type type;
  Shape shape;
  bool byte_swapped = false;
  bool is_foreign = false;  // Whether it is a user's, who may change it once a call returns.

  static DeviceArray empty(int device, Type type, Shape shape, bool for_user);

  // A view of another library's array, or a copy if it is not contiguous or not of a type above.
  // Its producer's pending work comes before anything that this thread then does on the device.
  // For that, its GPU must be current.
  // A mask is broadcast to `mask_shape`. `on_our_stream` says that it was made on this thread's.
  static DeviceArray borrow(const py::object& array, const std::optional<Shape>& mask_shape,
                            bool as_double, bool on_our_stream);

  static Type type_of(const py::dtype& dtype);
  static py::dtype dtype_of(Type type);

  DeviceArray reshaped(Shape new_shape) const;
  // The arguments are those of __dlpack__ in the array API.
  py::capsule to_capsule(std::optional<int64_t> stream, const py::object& max_version,
                         const py::object& dl_device, std::optional<bool> copy) const;
  int64_t size() const;
  int item_bytes() const { return type == Type::kMask ? 1 : type <= Type::kFloat32 ? 4 : 8; }
};

constexpr int kDLCuda = 2;

}  // namespace wlpeaks::bindings
