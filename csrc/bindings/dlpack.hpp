// Arrays in GPU memory, taken from and given to other libraries through DLPack.
#pragma once

#include "bindings/arguments.hpp"
#include "cuda/api.hpp"

namespace wlpeaks::bindings {

using Shape = std::vector<int64_t>;

// A contiguous array on a GPU.
struct DeviceArray {
  enum class Type { kMask, kFloat32, kFloat64, kInt64 };

  cuda::Memory memory;  // Points at the first element, and keeps its owner alive.
  int device;
  Type type;
  Shape shape;

  static DeviceArray empty(int device, Type type, Shape shape);

  // A view of another library's array, or a copy if it is not contiguous or not of a type above.
  // Its producer's pending work comes before anything that this thread then does on the device.
  // A mask is broadcast to `mask_shape`.
  static DeviceArray borrow(const py::object& array, const std::optional<Shape>& mask_shape,
                            bool as_double);

  DeviceArray reshaped(Shape new_shape) const;
  py::capsule to_capsule() const;
  int item_bytes() const { return type == Type::kMask ? 1 : type == Type::kFloat32 ? 4 : 8; }
};

constexpr int kDLCuda = 2;

}  // namespace wlpeaks::bindings
