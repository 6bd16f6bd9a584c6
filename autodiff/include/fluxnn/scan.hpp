/// \file
/// A loop that is captured once, however long it is.
#pragma once

#include <fluxnn/tensor.hpp>

#include <functional>
#include <tuple>

namespace fluxnn {

/// Along which axis, and in which direction, `scan` goes.
struct ScanOptions {
    std::int64_t axis = 1;  ///< along which the inputs are sliced, and the outputs stacked
    bool reverse = false;   ///< goes from the last slice to the first. The outputs still lie beside their inputs
};

namespace detail {

/// A Tensor, or a vector, pair or tuple of such, as one list. `lengths` gets that of each vector.
template <class Nest>
void flatten_into(std::vector<Tensor>& list, std::vector<std::size_t>& lengths, const Nest& nest) {
    if constexpr (std::derived_from<Nest, Tensor>) {
        list.push_back(nest);
    } else if constexpr (requires { std::tuple_size<Nest>::value; }) {
        std::apply([&](const auto&... parts) { (flatten_into(list, lengths, parts), ...); }, nest);
    } else {
        static_assert(std::same_as<Nest, std::vector<Tensor>>,
                      "scan takes a Tensor, or a vector, pair or tuple of them");
        lengths.push_back(nest.size());
        list.insert(list.end(), nest.begin(), nest.end());
    }
}

/// The tensors of a nest, and what it takes to put them together again.
struct Flat {
    Flat() = default;
    template <class Nest>
    explicit Flat(const Nest& nest) {
        flatten_into(tensors, lengths, nest);
    }

    template <class Nest>
    Nest as() const {
        Nest nest{};
        auto next = tensors.begin();
        auto length = lengths.begin();
        fill(nest, next, length);
        return nest;
    }

    std::vector<Tensor> tensors;
    std::vector<std::size_t> lengths;

private:
    template <class Nest>
    static void fill(Nest& nest, auto& next, auto& length) {
        if constexpr (std::derived_from<Nest, Tensor>) {
            nest = *next++;
        } else if constexpr (requires { std::tuple_size<Nest>::value; }) {
            std::apply([&](auto&... parts) { (fill(parts, next, length), ...); }, nest);
        } else {
            nest.resize(*length++);
            std::ranges::generate(nest, [&] { return *next++; });
        }
    }
};

/// Puts axis `from` of `x` at `to`.
Tensor with_axis_moved(const Tensor& x, std::int64_t from, std::int64_t to);

/// From the slices and the state, to the outputs and the next state.
using ScanStep = std::function<std::pair<Flat, Flat>(const Flat&, const Flat&)>;

/// With no `xs`, it takes `count` steps.
std::pair<Flat, Flat> scan(const ScanStep& step, const Flat& xs, std::int64_t count, Flat state,
                           const ScanOptions& options);

/// Calls `f` on the state, after `x` if there is one, and returns the outputs and the last state in their own types.
template <class State, class F, class... Slices>
auto scan_typed(const F& f, std::int64_t count, const State& state, const ScanOptions& options, const Slices&... xs) {
    using Result = std::invoke_result_t<const F&, const Slices&..., const State&>;
    static_assert(
        requires { std::tuple_size<Result>::value; }, "scan's function returns the pair (output, next state)");
    using Output = std::remove_cvref_t<std::tuple_element_t<0, Result>>;
    const auto step = [&]([[maybe_unused]] const Flat& x, const Flat& before) {
        const auto [output, next] = f(x.as<Slices>()..., before.as<State>());
        return std::pair{Flat(output), Flat(State(next))};
    };
    const auto [ys, last] = scan(step, Flat(xs...), count, Flat(state), options);
    return std::pair{ys.template as<Output>(), last.template as<State>()};
}

}  // namespace detail

/// Runs `f(x, state)`, which returns the pair (output, next state), on each slice `x` of `xs` along an axis. Returns
/// the pair of the outputs, stacked on that axis, and the last state. Each of the three may be a Tensor, or a vector,
/// pair or tuple of them.
///
///     const auto smooth = [](const Tensor& x, const Tensor& mean) {
///         const Tensor next = 0.9 * mean + 0.1 * x;
///         return std::pair{next, next};
///     };
///     const auto [means, last] = scan(smooth, signal, zeros({batch}));
///
/// `f` may use layers, parameters and random draws. It is called for the first few steps only, so it must be a function
/// of its arguments. The first step may differ from the rest. If later ones do, or `f` reads a value, all are called.
template <class F, class Slices, class State>
    requires(!std::integral<Slices>)
auto scan(const F& f, const Slices& xs, const State& state, const ScanOptions& options = {}) {
    return detail::scan_typed(f, 0, state, options, xs);
}

/// Takes `count` steps of `f(state)`, which returns the pair (output, next state), as an ODE solver does. Returns the
/// pair of the stacked outputs and the last state. `f` is called for the first few steps only, so it must be a function
/// of its argument.
template <class F, class State>
auto scan(const F& f, WholeNumber auto count, const State& state, const ScanOptions& options = {}) {
    return detail::scan_typed(f, Integer(count).value, state, options);
}

}  // namespace fluxnn
