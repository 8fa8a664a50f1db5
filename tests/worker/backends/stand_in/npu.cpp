// A device whose memory is the host's, with torch's real CPU fallback behind it. It stands in for an Ascend NPU.
#include <ATen/EmptyTensor.h>
#include <ATen/native/CPUFallback.h>
#include <ATen/ops/as_strided_native.h>
#include <ATen/ops/from_blob.h>
#include <ATen/ops/view_native.h>
#include <ATen/ops/_reshape_alias_native.h>
#include <c10/core/impl/DeviceGuardImplInterface.h>
#include <torch/library.h>

#include <iostream>
#include <set>

namespace {

constexpr auto kType = c10::DeviceType::PrivateUse1;

struct Allocator final : c10::Allocator {
  c10::DataPtr allocate(size_t bytes) override {
    void* data = std::calloc(bytes + 1, 1);
    return {data, data, &std::free, c10::Device(kType, 0)};
  }
  void copy_data(void* to, const void* from, size_t bytes) const override { default_copy_data(to, from, bytes); }
} allocator;
REGISTER_ALLOCATOR(kType, &allocator)

const c10::DispatchKeySet kKeys(c10::DispatchKey::PrivateUse1);

// The same memory, as a CPU tensor. Kernels compute through it, with no copy.
at::Tensor on_host(const at::Tensor& x) {
  return x.is_cpu() ? x : at::from_blob(x.data_ptr(), x.sizes(), x.strides(), at::dtype(x.dtype()));
}

void lay_out(const at::Tensor& x, at::IntArrayRef size, at::IntArrayRef stride, int64_t offset) {
  x.unsafeGetTensorImpl()->set_sizes_and_strides(size, stride, offset);
}

const at::Tensor& resize(const at::Tensor& x, at::IntArrayRef size, std::optional<at::MemoryFormat> = {}) {
  if (x.sizes() != size) x.unsafeGetTensorImpl()->set_sizes_contiguous(size);
  size_t needed = at::detail::computeStorageNbytes(x.sizes(), x.strides(), x.itemsize(), x.storage_offset());
  if (needed > x.storage().nbytes()) {
    auto grown = allocator.allocate(needed);
    std::memcpy(grown.get(), x.storage().data(), x.storage().nbytes());
    x.storage().set_data_ptr_noswap(std::move(grown));
    x.storage().set_nbytes(needed);
  }
  return x;
}

at::Tensor& set_view(at::Tensor& x, at::Storage storage, int64_t offset, at::IntArrayRef size, at::IntArrayRef stride) {
  x.unsafeGetTensorImpl()->set_storage_keep_dtype(std::move(storage));
  lay_out(x, size, stride, offset);
  return x;
}

at::Tensor copy_from(const at::Tensor& from, const at::Tensor& to, bool = false) {
  on_host(to).copy_(on_host(from));
  return to;
}

void fall_back(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
  static std::set<std::string> warned;
  const auto name = c10::toString(op.schema().operator_name());
  TORCH_CHECK(
      !std::getenv("TORCH_NPU_FALLBACK_CPU_DISABLE"),
      "The operator '", name, "' would run on the CPU, but CPU fallback is disabled");
  if (warned.insert(name).second && !std::getenv("STAND_IN_SILENT"))
    std::cerr << "Warning: CAUTION: The operator '" << name
              << "' is not currently supported on the NPU backend and will fall back to run on the CPU." << std::endl;
  at::native::cpu_fallback(op, stack);
}

using Dtype = std::optional<at::ScalarType>;
using Layout = std::optional<at::Layout>;
using Place = std::optional<at::Device>;
using Flag = std::optional<bool>;

TORCH_LIBRARY_IMPL(aten, PrivateUse1, m) {
  m.impl("empty.memory_format", [](at::IntArrayRef size, Dtype dtype, Layout, Place, Flag,
                                   std::optional<at::MemoryFormat> format) -> at::Tensor {
    return at::detail::empty_generic(size, &allocator, kKeys, c10::dtype_or_default(dtype), format);
  });
  m.impl("empty_strided", [](at::IntArrayRef size, at::IntArrayRef stride, Dtype dtype, Layout, Place, Flag) {
    return at::Tensor(at::detail::empty_strided_generic(size, stride, &allocator, kKeys, c10::dtype_or_default(dtype)));
  });
  m.impl("set_.source_Storage", [](at::Tensor& x, at::Storage storage) -> at::Tensor& {
    return set_view(x, storage, 0, {int64_t(storage.nbytes() / x.itemsize())}, {1});
  });
  m.impl("set_.source_Storage_storage_offset", set_view);
  m.impl("resize_", resize);
  m.impl("as_strided", at::native::as_strided_tensorimpl);
  m.impl("view", at::native::view);
  m.impl("_reshape_alias", at::native::_reshape_alias);
  m.impl("_local_scalar_dense", [](const at::Tensor& x) { return on_host(x).item(); });
  m.impl("_copy_from", copy_from);
  m.impl("_copy_from_and_resize", [](const at::Tensor& from, const at::Tensor& to) {
    return copy_from(from, resize(to, from.sizes()));
  });
}

TORCH_LIBRARY_IMPL(_, PrivateUse1, m) { m.fallback(torch::CppFunction::makeFromBoxedFunction<&fall_back>()); }

TORCH_LIBRARY(stand_in, m) { m.def("on_host", on_host); }

// Autograd orders its work with events.
struct Guard final : c10::impl::NoOpDeviceGuardImpl<kType> {
  c10::Device getDevice() const override { return {kType, 0}; }
  c10::Device exchangeDevice(c10::Device) const override { return getDevice(); }
  c10::Stream getStream(c10::Device) const noexcept override { return c10::Stream(c10::Stream::DEFAULT, getDevice()); }
  c10::Stream exchangeStream(c10::Stream) const noexcept override { return getStream(getDevice()); }
  void record(void**, const c10::Stream&, c10::DeviceIndex, c10::EventFlag) const override {}
  void block(void*, const c10::Stream&) const override {}
};

}  // namespace

C10_REGISTER_GUARD_IMPL(PrivateUse1, Guard);
