// Reading a tensor's values on the host.
#include <fluxnn/internal/backend.hpp>
#include <fluxnn/internal/planner.hpp>
#include <fluxnn/internal/text.hpp>

namespace fluxnn {
namespace detail {

void check_readable(std::string_view caller, const Tensor& x) {
    if (x.device() == Device::shape_only()) {
        throw ArgumentError(caller, "this tensor has a shape but no values, because only shapes are being worked out");
    }
    if (context.forbids_reads) {
        throw ArgumentError(caller,
                            "a TrainStep's loss cannot read values, because its ops are captured and run later. "
                            "Return the tensor beside the loss, or use withgradient and update.");
    }
}

const void* viewable_memory(const Tensor& x, DType dtype) {
    check_readable("xtensor_view", x);
    if (x.device() != Device::cpu()) {
        throw DeviceError("xtensor_view", text("the tensor is on ", x.device(), ". Use to_xtensor, which copies."));
    }
    if (x.dtype() != dtype) {
        throw ArgumentError("xtensor_view", text("the tensor holds ", x.dtype(), ", not ", dtype));
    }
    return memory_of(x);
}

}  // namespace detail

void Tensor::read(void* destination, std::size_t count, DType dtype, const char* caller) const {
    using namespace detail;
    check_readable(caller, *this);
    if (static_cast<Index>(count) != size()) {
        throw ShapeError(caller,
                         text("expected ", count, count == 1 ? " element" : " elements", ", got shape ", shape()));
    }
    if (count > 0) {
        const Tensor target = wrap_storage(std::make_shared<Storage>(destination, true), shape(), dtype, Device::cpu(),
                                           Layout::channels_first);
        const bool direct = device() == Device::cpu() && !may_overlap(target, *this);
        emit("read", op::Copy{}, target, direct ? *this : copy_to_device(*this, Device::cpu()));
        run_captured_ops();
    }
}

void Tensor::throw_none() { throw ArgumentError("Tensor", "a \"none\" tensor was used where values are needed"); }

std::ostream& operator<<(std::ostream& out, Layout layout) {
    return out << (layout == Layout::channels_first ? "channels_first" : "channels_last");
}

}  // namespace fluxnn
