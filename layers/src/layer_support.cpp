#include <fluxnn/internal/layer_support.hpp>
#include <fluxnn/windowed.hpp>

namespace fluxnn::detail {
namespace {

/// How a constructor is given a SamePad with `per_call`. Checkpoints hold this text, so it cannot change.
std::string per_call_text(Side extra) {
    return text("SamePad{", extra == Side::before ? ".extra = Side::before, " : "", ".per_call = true}");
}

}  // namespace

Call& Call::activation(const Activation& activation) {
    return activation.is(identity) ? *this : argument(activation.name());
}

Call& Call::option(std::string_view name, const Ints& values, const Ints& usual) {
    const auto shortest = [](const Ints& list) {
        return !list.empty() && std::ranges::count(list, list[0]) == list.size() ? text(list[0]) : braced(list);
    };
    return option<std::string>(name, shortest(values), shortest(usual));
}

Call& Call::pad(const Window& window) {
    return window.per_call() ? option("pad", per_call_text(*window.per_call()), "")
                             : option("pad", window.pad(), Ints(0));
}

Call::operator std::string() const {
    return text(type_, '(', arguments_, options_.empty() ? "" : text(arguments_.empty() ? "{" : ", {", options_, '}'),
                ')');
}

std::string Call::braced(const Ints& values) {
    std::string list = text(values);
    list.front() = '{';
    list.back() = '}';
    return list;
}

Call& Call::add(std::string& list, const std::string& item) {
    list += list.empty() ? item : ", " + item;
    return *this;
}

Index spatial_rank_of(std::string_view caller, const Tensor& x) {
    if (x.rank() < 3 || x.rank() > 5) {
        throw ShapeError(caller, text("expected (N, C) and then 1, 2 or 3 spatial axes, got shape ", x.shape()));
    }
    return x.rank() - 2;
}

Tensor initial_bias(bool wanted, Index length, const Tensor& weight) {
    return wanted ? zeros({length}, options_of(weight)) : Tensor();
}

void check_bias(std::string_view caller, const Tensor& weight, const Tensor& bias, const Shape& shape) {
    check_floating(caller, weight);
    check_alike(caller, weight, bias);
    check_shape(caller, "the bias", bias, shape);
}

}  // namespace fluxnn::detail

// Checkpoints hold this text, so it cannot change.
std::string fluxnn::Windowed::window_text() const {
    const std::string padding = window_.per_call() ? detail::per_call_text(*window_.per_call()) : detail::text(pad());
    return detail::text("kernel ", kernel(), ", stride ", stride(), ", pad ", padding, ", dilation ", dilation(),
                        window_.ceil_mode() ? ", ceil_mode" : "");
}
