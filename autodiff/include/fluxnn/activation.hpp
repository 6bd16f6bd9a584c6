#pragma once

#include <fluxnn/tensor.hpp>

#include <functional>
#include <string_view>

namespace fluxnn {

/// A plain function from a tensor to a tensor, such as `relu` or `flatten`.
using TensorFunction = Tensor (*)(const Tensor&);

/// Returns `x` itself: the activation of a layer that has none.
Tensor identity(const Tensor& x);

/// A callable that its author vouches has no parameters, as `stateless` makes it.
template <class F>
struct Stateless {
    /// Tells a model's walk that there is no parameter inside.
    using holds_no_parameters = void;

    /// Calls the wrapped function with these arguments.
    template <class... Arguments>
        requires std::invocable<const F&, const Arguments&...>
    auto operator()(const Arguments&... arguments) const {
        return (*function)(arguments...);
    }

    /// The wrapped callable. It is shared, so that the tensors which it captures do not pass for a model's unnamed
    /// fields.
    std::shared_ptr<const F> function;
};

/// Lets a capturing lambda be a layer or an activation. Whatever it holds is never trained, moved or saved.
template <class F>
Stateless<F> stateless(F function) {
    return {std::make_shared<const F>(std::move(function))};
}

namespace detail {

/// A callable in which no parameter can hide.
template <class F>
concept ParameterFree =
    std::is_empty_v<F> || std::is_function_v<std::remove_pointer_t<F>> || requires { typename F::holds_no_parameters; };

/// The name of one of fluxnn's functions, or "<function>".
std::string_view function_name(TensorFunction function);

}  // namespace detail

/// What a layer applies to its result. Kernels apply relu themselves, and a plan fuses any other with them.
class Activation {
public:
    /// Tells a model's walk that there is no parameter inside.
    using holds_no_parameters = void;

    /// A plain function, such as `relu`, or `identity` for no activation. A null pointer is an ArgumentError.
    Activation(TensorFunction function);
    /// A lambda or other callable without state. Wrap one that captures anything in `stateless`.
    template <class F>
        requires(std::is_class_v<F> && !std::same_as<F, Activation> &&
                 std::is_invocable_r_v<Tensor, const F&, const Tensor&>)
    Activation(F function) : closure_(std::move(function)) {
        static_assert(detail::ParameterFree<F>,
                      "an activation that holds state could hide a parameter: make it a layer with FLUXNN_LAYER, or "
                      "wrap it in stateless(f)");
    }

    /// Applies the activation to `x`.
    Tensor operator()(const Tensor& x) const { return function_ != nullptr ? function_(x) : closure_(x); }
    /// Whether it is this very function.
    bool is(TensorFunction function) const { return function_ == function; }
    /// The name of one of fluxnn's functions, such as "relu", and `<function>` for any other.
    std::string_view name() const { return detail::function_name(function_); }

private:
    TensorFunction function_ = nullptr;
    std::function<Tensor(const Tensor&)> closure_;
};

}  // namespace fluxnn
