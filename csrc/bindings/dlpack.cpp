#include "bindings/dlpack.hpp"

#include <algorithm>

namespace wlpeaks::bindings {
namespace {

// The layout of DLPack's DLManagedTensor, which every library can produce and consume.
struct Tensor {
  void* data;
  int32_t device_type, device, dims;
  uint8_t code, bits;
  std::uint16_t lanes;
  int64_t *shape, *strides;
  uint64_t byte_offset;
  void* context;
  void (*deleter)(Tensor*);
};

enum Code : uint8_t { kInt = 0, kUnsigned = 1, kFloat = 2, kBrainFloat = 4, kBool = 6 };

constexpr const char* kTypeCodes[] = {"b1", "u4", "f4", "f8", "i8"};  // By DeviceArray::Type.

int64_t size_of(const Shape& shape) {
  int64_t size = 1;
  for (int64_t side : shape) {
    require(side >= 0 && !__builtin_mul_overflow(size, side, &size) && size < int64_t(1) << 56,
            "the array is too large");
  }
  return size;
}

cuda::Strided strided_view(const Tensor& tensor, const Shape& shape) {
  using cuda::Strided;
  require(tensor.lanes == 1 &&
              (tensor.bits == 8 || tensor.bits == 16 || tensor.bits == 32 || tensor.bits == 64) &&
              (tensor.code <= kFloat || tensor.code == kBrainFloat || tensor.code == kBool),
          "maps must hold real numbers");
  const int dims = int(shape.size()), missing = dims - tensor.dims;
  require(missing >= 0 && dims <= Strided::kMaxDims, "the array has too many axes");
  const Strided::Type type = tensor.code == kInt          ? Strided::kInt
                             : tensor.code == kFloat      ? Strided::kFloat
                             : tensor.code == kBrainFloat ? Strided::kBrainFloat
                                                          : Strided::kUnsigned;
  Strided view{
      static_cast<char*>(tensor.data) + tensor.byte_offset, type, tensor.bits / 8, dims, {}, {}};
  int64_t dense = 1;
  for (int axis = dims - 1; axis >= 0; --axis) {
    const int own = axis - missing;
    const int64_t side = own < 0 ? 1 : tensor.shape[own];
    require(side == shape[axis] || side == 1, "the mask does not have the shape of the maps");
    view.shape[axis] = shape[axis];
    view.strides[axis] = side == 1 ? 0 : tensor.strides ? tensor.strides[own] : dense;
    dense *= side;
  }
  return view;
}

bool is_contiguous(const cuda::Strided& view) {
  int64_t dense = 1;
  for (int axis = view.dims - 1; axis >= 0; dense *= view.shape[axis--]) {
    if (view.shape[axis] != 1 && view.strides[axis] != dense) return false;
  }
  return true;
}

}  // namespace

DeviceArray DeviceArray::empty(int device, Type type, Shape shape, bool for_user) {
  DeviceArray array{nullptr, device, type, std::move(shape)};
  array.memory = (for_user ? cuda::allocate_for_user : cuda::allocate)(
      device, size_of(array.shape) * array.item_bytes());
  return array;
}

DeviceArray DeviceArray::borrow(const py::object& array, const std::optional<Shape>& mask_shape,
                                bool as_double, bool on_our_stream) {
  const int device = py::tuple(array.attr("__dlpack_device__")())[1].cast<int>();
  const py::object capsule = array.attr("__dlpack__")(py::arg("stream") = cuda::stream_of(device));
  auto* tensor = static_cast<Tensor*>(PyCapsule_GetPointer(capsule.ptr(), "dltensor"));
  if (!tensor || PyCapsule_SetName(capsule.ptr(), "used_dltensor") != 0)
    throw py::error_already_set();
  const std::shared_ptr<Tensor> owner(tensor, [](Tensor* done) {
    if (done->deleter) done->deleter(done);
  });
  require(!mask_shape || tensor->code == kBool, "a mask on the GPU must be boolean");
  const bool is_single =
      (tensor->code == kFloat || tensor->code == kBrainFloat) && tensor->bits <= 32 && !as_double;
  DeviceArray result{nullptr, device,
                     mask_shape  ? Type::kMask
                     : is_single ? Type::kFloat32
                                 : Type::kFloat64,
                     mask_shape.value_or(Shape(tensor->shape, tensor->shape + tensor->dims))};
  result.is_foreign = !on_our_stream;
  size_of(result.shape);
  const cuda::Strided view = strided_view(*tensor, result.shape);
  require(reinterpret_cast<std::uintptr_t>(view.data) % view.bytes == 0,
          "an array on the GPU is not aligned to its own type; copy it");
  if (is_contiguous(view) && view.bytes == result.item_bytes() &&
      (mask_shape || tensor->code == kFloat)) {
    result.memory = cuda::Memory(owner, const_cast<void*>(view.data));
  } else {
    const py::gil_scoped_release released;
    result.memory = cuda::densify(device, view, result.item_bytes());
  }
  return result;
}

DeviceArray DeviceArray::reshaped(Shape new_shape) const {
  require(size_of(new_shape) == size_of(shape), "the new shape has another size");
  return {memory, device, type, std::move(new_shape), byte_swapped, is_foreign};
}

int64_t DeviceArray::size() const { return size_of(shape); }

py::dtype DeviceArray::dtype_of(Type type) { return py::dtype(kTypeCodes[int(type)]); }

DeviceArray::Type DeviceArray::type_of(const py::dtype& dtype) {
  const std::string code = dtype.kind() + std::to_string(dtype.itemsize());
  const auto found = std::find(std::begin(kTypeCodes), std::end(kTypeCodes), code);
  require(found != std::end(kTypeCodes), "the GPU takes no array of this type");
  return Type(found - kTypeCodes);
}

py::capsule DeviceArray::to_capsule(std::optional<int64_t> stream, const py::object&,
                                    const py::object& dl_device, std::optional<bool> copy) const {
  if (copy.value_or(false) || byte_swapped ||
      !(dl_device.is_none() || dl_device.equal(py::make_tuple(kDLCuda, device)))) {
    throw py::buffer_error("this array can only be viewed, on its own GPU");
  }
  {
    const py::gil_scoped_release released;
    cuda::share(memory, std::uintptr_t(stream.value_or(0)));
  }
  struct Export {
    DeviceArray array;
    Shape strides;
    Tensor tensor;
  };
  auto* held = new Export{*this, Shape(shape.size(), 1), {}};
  for (size_t axis = shape.size(); axis > 1; --axis) {
    held->strides[axis - 2] = held->strides[axis - 1] * greater<int64_t>(shape[axis - 1], 1);
  }
  const Code code = type == Type::kMask    ? kBool
                    : type == Type::kWords ? kUnsigned
                    : type == Type::kInt64 ? kInt
                                           : kFloat;
  held->tensor = {memory.get(),
                  kDLCuda,
                  device,
                  int32_t(shape.size()),
                  code,
                  uint8_t(8 * item_bytes()),
                  1,
                  held->array.shape.data(),
                  held->strides.data(),
                  0,
                  held,
                  [](Tensor* done) { delete static_cast<Export*>(done->context); }};
  // A consumer renames the capsule when it takes over the tensor.
  return py::capsule(&held->tensor, "dltensor", [](PyObject* capsule) {
    if (!PyCapsule_IsValid(capsule, "dltensor")) return;
    auto* unused = static_cast<Tensor*>(PyCapsule_GetPointer(capsule, "dltensor"));
    unused->deleter(unused);
  });
}

}  // namespace wlpeaks::bindings
