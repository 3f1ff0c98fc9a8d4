// Buffers meet others' arrays: DLPack, the buffer protocol, and copies.

#include <nanobind/ndarray.h>

#include <array>

#include "binding.hpp"

namespace ullage::python {
namespace {

using Code = nb::dlpack::dtype_code;
using View = nb::ndarray<nb::array_api>;
using ForeignArray = nb::ndarray<nb::c_contig>;
using HostSource = nb::ndarray<nb::c_contig, nb::device::cpu, nb::ro>;
using HostDestination = nb::ndarray<nb::c_contig, nb::device::cpu>;

constexpr std::array<std::pair<DType, Code>, 10> kDlpackCodes{{
    {DType::f64, Code::Float},
    {DType::i64, Code::Int},
    {DType::f32, Code::Float},
    {DType::i32, Code::Int},
    {DType::u32, Code::UInt},
    {DType::f16, Code::Float},
    {DType::bf16, Code::Bfloat},
    {DType::i8, Code::Int},
    {DType::u8, Code::UInt},
    {DType::boolean, Code::Bool},
}};

nb::dlpack::dtype to_dlpack(DType dtype) {
  for (const auto& [ours, code] : kDlpackCodes) {
    if (ours == dtype) {
      return {static_cast<std::uint8_t>(code), static_cast<std::uint8_t>(8 * element_size(ours)),
              1};
    }
  }
  return {};
}

DType from_dlpack(nb::dlpack::dtype theirs) {
  for (const auto& [ours, code] : kDlpackCodes) {
    if (to_dlpack(ours) == theirs) {
      return ours;
    }
  }
  throw nb::value_error("the array's dtype is none of ullage's, and none is put in its place");
}

/// Offers the buffer as an array on that DLPack device. With no stream, any may use it.
View lend(const TensorBuffer& buffer, std::optional<std::uintptr_t> stream,
          std::pair<int, int> device) {
  using Loan = std::shared_ptr<void>;
  auto loan = std::make_unique<Loan>();
  {
    const WithoutPython unlocked;
    *loan = (stream ? buffer.lend(stream_at(*stream)) : buffer.lend_to_any_stream()).value();
  }
  const nb::capsule owner(loan.release(),
                          [](void* ended) noexcept { delete static_cast<Loan*>(ended); });
  const std::vector<std::size_t> shape(buffer.shape().begin(), buffer.shape().end());
  // The host takes an address, even for memory that Metal knows as part of a buffer.
  const bool is_for_host = device.first == nb::device::cpu::value;
  void* start = is_for_host ? buffer.data() : buffer.native_handle().value();
  const std::uint64_t offset = is_for_host ? 0 : buffer.native_offset().value();
  return {start,        shape.size(),  shape.data(), owner, nullptr, to_dlpack(buffer.dtype()),
          device.first, device.second, 'C',          offset};
}

template <typename Array>
Array import_array(nb::handle source, const char* requirement) {
  Array array;
  if (!nb::try_cast(source, array, /*convert=*/false)) {
    throw nb::value_error(requirement);
  }
  return array;
}

Result<TensorBuffer> wrap(nb::handle capsule, std::string_view device) {
  auto array = std::make_shared<ForeignArray>(
      import_array<ForeignArray>(capsule, "the array must be writable and C-contiguous"));
  const DType dtype = from_dlpack(array->dtype());
  const Shape shape(array->shape_ptr(), array->shape_ptr() + array->ndim());
  const WithoutPython unlocked;
  return TensorBuffer::wrap(Device::open(device).value(), array->data(), shape, dtype, array);
}

/// Work that may still be using a host array, which it keeps alive.
struct Transfer {
  Event done;
  HostSource memory;
};

/// A copy that failed may have been queued in part, and must not outlive the host's memory.
Result<Event> mark_end(const Status& status, Device device, Stream stream) {
  Result<Event> done = status ? device.record(stream) : status.error();
  if (!done && done.error().code() != ErrorCode::invalid_argument) {
    static_cast<void>(device.synchronize(stream));
  }
  return done;
}

Transfer upload(nb::handle source, const TensorBuffer& to, std::uintptr_t handle) {
  const auto host = import_array<HostSource>(source, "host_data must be C-contiguous host memory");
  const std::span bytes(static_cast<const std::byte*>(host.data()), host.nbytes());
  const Stream stream = stream_at(handle);
  const WithoutPython unlocked;
  return {mark_end(copy_host_to_device_async(bytes, to, stream), to.device(), stream).value(),
          host};
}

Transfer download(const TensorBuffer& from, nb::handle destination, std::uintptr_t handle) {
  const auto host = import_array<HostDestination>(
      destination, "host_data must be writable, C-contiguous host memory");
  const std::span bytes(static_cast<std::byte*>(host.data()), host.nbytes());
  const Stream stream = stream_at(handle);
  const WithoutPython unlocked;
  return {mark_end(copy_device_to_host_async(from, bytes, stream), from.device(), stream).value(),
          HostSource(host)};
}

Transfer copy(const TensorBuffer& from, const TensorBuffer& to, std::uintptr_t handle) {
  const Stream stream = stream_at(handle);
  const Device user = to.memory_type() == MemoryType::system_ram ? from.device() : to.device();
  const WithoutPython unlocked;
  return {mark_end(copy_device_to_device(from, to, stream), user, stream).value(), {}};
}

}  // namespace

void bind_arrays(nb::module_& module) {
  module.def("lend", lend);
  module.def("wrap", wrap);

  nb::class_<Transfer>(module, "Transfer")
      .def("is_done", [](const Transfer& self) { return self.done.is_done(); })
      .def(
          "wait", [](const Transfer& self) { return self.done.wait(); }, Unlocked());
  module.def("upload", upload);
  module.def("download", download);
  module.def("copy", copy);
}

}  // namespace ullage::python
