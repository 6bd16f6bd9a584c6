#pragma once

#include <fluxnn/activation.hpp>
#include <fluxnn/walk.hpp>

namespace fluxnn {

/// The inputs or outputs of a layer that has several.
using Tensors = std::vector<Tensor>;

namespace detail {

inline constexpr std::size_t max_layer_inputs = 4;

template <class F, std::size_t... I>
constexpr bool takes_tensors(std::index_sequence<I...> /*positions*/) {
    return std::is_invocable_v<const F&, decltype(static_cast<void>(I), std::declval<const Tensor&>())...>;
}

template <class F, std::size_t Count>
concept TakesTensors = takes_tensors<F>(std::make_index_sequence<Count>{});

/// Containers take any number of tensors, through `apply`.
template <class F>
concept Applies = requires(const F& layer, Tensors values) { Tensors(layer.apply(values)); };

template <class F>
concept Callable = Applies<F> || TakesTensors<F, 1> || TakesTensors<F, 2> || TakesTensors<F, 3> || TakesTensors<F, 4> ||
                   std::is_invocable_v<const F&, const Tensors&>;

/// Stands for a layer of type F that may be changed by its call.
template <class F>
struct AsMutable {
    template <class... Inputs>
        requires std::is_invocable_v<F&, const Inputs&...>
    void operator()(const Inputs&... inputs) const;
};

template <class Result>
void append_outputs(Tensors& values, const Result& result) {
    if constexpr (std::derived_from<Result, Tensor>) {
        values.push_back(result);
    } else if constexpr (TupleLike<Result>) {
        std::apply([&](const auto&... parts) { (append_outputs(values, parts), ...); }, result);
    } else {
        static_assert(std::same_as<Result, Tensors>, "a layer returns a Tensor, or a tuple or vector of them");
        values.insert(values.end(), result.begin(), result.end());
    }
}

/// Replaces `values` by the outputs. False if `layer` does not take `Count` or more tensors, as many as there are.
template <std::size_t Count, class F>
bool call_with(const F& layer, Tensors& values) {
    if constexpr (TakesTensors<F, Count>) {
        if (values.size() == Count) {
            const auto result = [&]<std::size_t... I>(std::index_sequence<I...>) {
                return layer(values[I]...);
            }(std::make_index_sequence<Count>{});
            values.clear();
            append_outputs(values, result);
            return true;
        }
    }
    if constexpr (Count < max_layer_inputs) {
        return call_with<Count + 1>(layer, values);
    }
    return false;
}

/// The only one of a layer's outputs, or an ArgumentError.
Tensor only_output(Tensors outputs);

}  // namespace detail

/// Any layer, by value: a struct with FLUXNN_LAYER, a function, or a lambda that captures nothing. It takes one to four
/// tensors or a vector of them, and returns a tensor, or a tuple or vector of them.
///
/// ```cpp
/// const Layer layer = Dense({4, 8}, relu);
/// const Tensor y = layer(randn({2, 4}));           // {2, 8}
/// const Tensor weight = layer.as<Dense>().weight;  // {8, 4}
/// ```
class Layer {
public:
    /// Holds a function of one tensor, such as `relu` or `flatten`. A null one is an `ArgumentError`.
    Layer(TensorFunction function);

    /// Holds a copy of a layer, which shares its parameters. A callable with state but no FLUXNN_LAYER does not
    /// compile.
    template <class F>
        requires(!std::same_as<F, Layer> && detail::Callable<F>)
    Layer(F layer) : held_(std::make_unique<Holder<F>>(std::move(layer))) {
        static_assert(DeclaredLayer<F> || detail::ParameterFree<F>,
                      "this layer holds state that fluxnn cannot see: put FLUXNN_LAYER(Type, field, ...) inside it, or "
                      "wrap it in stateless(f) if it has no parameters");
    }

    /// Refuses, at compile time and with advice, a layer whose call operator is not const.
    template <class F>
        requires(!std::same_as<F, Layer> && !detail::Callable<F> && detail::Callable<detail::AsMutable<F>>)
    Layer(const F& /*layer*/) {
        static_assert(detail::Callable<F>,
                      "a layer's call operator must be const: write Tensor operator()(const Tensor& x) const");
    }

    /// Copies the held layer, sharing its parameters. There is no move, so that no Layer is ever empty.
    Layer(const Layer& other) : held_(other.held_->clone()) {}
    /// Replaces the held layer with a copy of the other's, which shares its parameters.
    Layer& operator=(const Layer& other);
    /// Destroys the held layer. Parameters that copies share live on.
    ~Layer() = default;

    /// Calls the held layer and returns its output. Several outputs are an `ArgumentError`: `apply` returns them all.
    template <std::derived_from<Tensor>... More>
    Tensor operator()(const Tensor& x, const More&... more) const {
        return detail::only_output(apply({x, more...}));
    }
    /// Calls the held layer and returns all its outputs. A number of inputs that it does not take is an
    /// `ArgumentError`.
    Tensors apply(Tensors values) const;

    /// The held layer if its type is exactly T, or else null.
    template <class T>
    const T* get_if() const {
        return held_->type() == typeid(T) ? static_cast<const T*>(held_->object()) : nullptr;
    }
    /// The held layer as its own type T. Any other type is an `ArgumentError`.
    template <class T>
    const T& as() const {
        if (get_if<T>() == nullptr) {
            throw_wrong_type();
        }
        return *get_if<T>();
    }
    /// The held layer as its own type T, to change it. Any other type is an `ArgumentError`.
    template <class T>
    T& as() {
        return const_cast<T&>(std::as_const(*this).template as<T>());
    }

    /// Shows `walker` the held layer's parameters and state, adding nothing to their paths.
    void fluxnn_walk(Walker& walker) {
        walker.holder(replaceable_);
        held_->walk(walker);
    }

private:
    struct Held {
        virtual ~Held() = default;
        virtual std::unique_ptr<Held> clone() const = 0;
        virtual bool call(Tensors& values) const = 0;
        virtual const void* object() const = 0;
        virtual const std::type_info& type() const = 0;
        virtual void walk(Walker& walker) = 0;
        void walk_function(Walker& walker) const;
    };

    template <class F>
    struct Holder final : Held {
        explicit Holder(F value) : layer(std::move(value)) {}

        std::unique_ptr<Held> clone() const override { return std::make_unique<Holder>(layer); }
        bool call(Tensors& values) const override {
            using namespace detail;
            if constexpr (Applies<F>) {
                values = layer.apply(std::move(values));
            } else if constexpr (TakesTensors<F, 1> || TakesTensors<F, 2> || TakesTensors<F, 3> || TakesTensors<F, 4>) {
                return call_with<1>(layer, values);
            } else {
                const Tensors inputs = std::exchange(values, {});
                append_outputs(values, layer(inputs));
            }
            return true;
        }
        const void* object() const override { return static_cast<const void*>(&layer); }
        const std::type_info& type() const override { return typeid(F); }
        void walk(Walker& walker) override {
            if constexpr (DeclaredLayer<F>) {
                layer.fluxnn_walk(walker);
            } else {
                walk_function(walker);
            }
        }

        F layer;
    };

    [[noreturn]] void throw_wrong_type() const;

    std::unique_ptr<Held> held_;
    detail::Replaceable replaceable_;
};

}  // namespace fluxnn
