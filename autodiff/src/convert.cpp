#include <fluxnn/convert.hpp>

#include <unordered_map>

#include "rules.hpp"

namespace fluxnn {

using namespace detail;

namespace {

/// Records `y` as the values of `x`, perhaps with another type, device or layout.
Tensor record_copy(const char* op, Tensor y, const Tensor& x) {
    return record_unary(op, std::move(y), x, [dtype = x.dtype(), device = x.device()](In dy) {
        const Tensor typed = dy.dtype() == dtype ? dy : cast(dy, dtype);
        return typed.device() == device ? typed : to(typed, device);
    });
}

Tensor copy(const char* op, const Tensor& x, DType dtype, Layout layout) {
    return record_copy(op, copy_of(x, dtype, layout, op), x);
}

Tensor relaid(const Tensor& x, Layout layout) {
    return is_dense(x, layout) ? record_copy("layout", with_layout(x, layout), x) : in_layout(x, layout);
}

class Unsharer : public Walker {
public:
    Unsharer(std::optional<Device> device, std::optional<DType> dtype) : device_(device), dtype_(dtype) {}

    void tensor(Tensor& value, bool trainable) override {
        Tensor& copy = tensors_[value.id()];
        if (copy.is_none()) {
            copy = copy_to_device(value, device_.value_or(value.device()));
            if (dtype_ && dtype_ != copy.dtype() && is_floating(copy.dtype())) {
                copy = copy_of(copy, *dtype_, copy.layout());
            }
        }
        value = copy;
        if (!trainable) {
            mark_as_state(value);
        }
    }

    void mode(Mode& mode) override { mode = modes_.try_emplace(mode.id(), mode.get()).first->second; }

    /// A layer's own generator goes on from the same state. The default one belongs to no model.
    void generator(Rng& rng) override {
        if (rng == Rng()) {
            return;
        }
        const auto [found, is_new] = generators_.try_emplace(rng.id(), rng, Rng(0));
        const auto& [original, copy] = found->second;
        if (is_new) {
            copy.set_state(original.state());
        }
        rng = copy;
    }

private:
    std::optional<Device> device_;
    std::optional<DType> dtype_;
    std::unordered_map<std::uint64_t, Tensor> tensors_;
    std::unordered_map<const void*, Mode> modes_;
    std::unordered_map<const void*, std::pair<Rng, Rng>> generators_;  ///< each original, and its copy
};

}  // namespace

Tensor detail::in_layout(const Tensor& x, Layout layout) {
    return is_dense(x, layout) ? x : copy("layout", x, x.dtype(), layout);
}

Layout detail::preferred_layout(const Tensor& image) {
    return image.device() == Device::shape_only() ? image.layout() : backend_of(image).window_layout(image);
}

Tensor cast(const Tensor& x, DType dtype) {
    return x.dtype() == dtype ? record_copy("cast", alias(x), x) : copy("cast", x, dtype, x.layout());
}
Tensor f32(const Tensor& x) { return cast<float>(x); }
Tensor f64(const Tensor& x) { return cast<double>(x); }
Tensor to(const Tensor& x, Device device) {
    return record_copy("to", x.device() == device ? alias(x) : copy_to_device(x, device), x);
}
Tensor cpu(const Tensor& x) { return to(x, Device::cpu()); }
Tensor gpu(const Tensor& x) { return to(x, Device::cuda()); }
Tensor channels_last(const Tensor& x) { return relaid(x, Layout::channels_last); }
Tensor channels_first(const Tensor& x) { return relaid(x, Layout::channels_first); }
Tensor deepcopy(const Tensor& x) { return copy("copy", x, x.dtype(), x.layout()); }

void detail::make_independent(ModelRef model, std::optional<Device> device, std::optional<DType> dtype) {
    Unsharer unsharer(device, dtype);
    model.walk(unsharer);
}

}  // namespace fluxnn
