// What the built-in layers share: how they print, and how they report errors and shapes.
#pragma once

#include <fluxnn/init.hpp>
#include <fluxnn/internal/checks.hpp>
#include <fluxnn/layer.hpp>
#include <fluxnn/running_layer.hpp>
#include <fluxnn/window.hpp>

namespace fluxnn::detail {

/// Builds the text of a constructor call, such as "Conv({3, 3}, {1, 32}, relu, {.pad = 1})".
class Call {
public:
    template <class... Arguments>
    explicit Call(std::string_view type, const Arguments&... arguments) : type_(type) {
        (argument(arguments), ...);
    }

    template <class T>
    Call& argument(const T& value) {
        return add(arguments_, text(std::boolalpha, value));
    }
    /// Always in braces.
    Call& list(const Ints& values) { return add(arguments_, braced(values)); }
    /// Left out if it is the identity.
    Call& activation(const Activation& activation);

    /// Left out if it has its usual value.
    template <class T>
    Call& option(std::string_view name, const T& value, const std::type_identity_t<T>& usual) {
        return value == usual ? *this : add(options_, text('.', name, " = ", std::boolalpha, value));
    }
    /// A list of equal entries collapses to one number.
    Call& option(std::string_view name, const Ints& values, const Ints& usual);
    /// The option `bias`, for a layer that usually has one.
    Call& bias(const Tensor& value) { return option("bias", !value.is_none(), true); }
    /// The option `pad`: the window's widths, or its rule if they depend on the input.
    Call& pad(const Window& window);

    operator std::string() const;

    static std::string braced(const Ints& values);

private:
    Call& add(std::string& list, const std::string& item);

    std::string type_;
    std::string arguments_;
    std::string options_;
};

/// What a layer's walk tells about the layer itself.
LayerInfo outermost_layer(const Layer& layer);

/// Tells `summary`, if it is running on this thread, what a layer returned.
void report_outputs(const void* layer, const std::type_info& type, std::span<const Tensor> outputs);

/// The shapes of a layer's outputs.
using Annotate = std::function<std::string(const LayerInfo&)>;

void print_annotated(std::ostream& out, ModelRef model, const Annotate& annotate);

/// Runs a layer's `forward()`, so that an error gives the layer's place and names it as its constructor call.
template <class L, class Forward>
auto run_layer(const L& layer, const Forward& forward) {
    try {
        auto result = RunningLayer(layer, RunningLayer::Kind::whole).run(forward);
        if constexpr (std::same_as<decltype(result), Tensor>) {
            report_outputs(&layer, typeid(L), {&result, 1});
        } else {
            Tensors outputs;
            append_outputs(outputs, result);
            report_outputs(&layer, typeid(L), outputs);
        }
        return result;
    } catch (Error& error) {
        error.blame(layer.describe());
        throw;
    }
}

/// Runs a container's `forward()`, so that an error says which child it came from.
template <class L, class Forward>
Tensors run_container(const L& container, const Forward& forward) {
    return RunningLayer(container, RunningLayer::Kind::container).run(forward);
}

/// For a layer that takes its rank from its input: 1, 2 or 3, or a ShapeError.
Index spatial_rank_of(std::string_view caller, const Tensor& x);

/// Zeros that go with `weight`, or none if the layer has no bias.
Tensor initial_bias(bool wanted, Index length, const Tensor& weight);

/// Checks given weights in a constructor: floating, alike, and a bias (or none) of this shape.
void check_bias(std::string_view caller, const Tensor& weight, const Tensor& bias, const Shape& shape);

}  // namespace fluxnn::detail
