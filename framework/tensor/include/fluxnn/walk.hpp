/// \file
/// How a model declares its fields, and the walk that visits them.
#pragma once

#include <fluxnn/mode.hpp>
#include <fluxnn/random.hpp>
#include <fluxnn/tensor.hpp>

#include <optional>
#include <string>
#include <string_view>
#include <tuple>
#include <typeinfo>

/// Declares the fields of a struct that hold its parameters, state and sub-layers.
#define FLUXNN_LAYER(Type, ...)                                                                             \
    void fluxnn_walk(::fluxnn::Walker& fluxnn_walker) {                                                     \
        ::fluxnn::detail::walk_layer(fluxnn_walker, *this, #Type, #__VA_ARGS__ __VA_OPT__(, ) __VA_ARGS__); \
    }

namespace fluxnn {

/// A field that is moved and saved with its model, but never trained.
struct Buffer : Tensor {
    /// A buffer that is "none", which walks pass over.
    Buffer() = default;
    /// A buffer that shares the memory of `value`.
    Buffer(Tensor value) : Tensor(std::move(value)) { detail::mark_as_state(*this); }
};

/// One step of a path through a model: a field's name or a map's key or, if that is empty, a position.
struct FieldKey {
    std::string_view name;  ///< the field's name or the map's key; empty for a position
    std::size_t index = 0;  ///< the position in a list or tuple, from 0
    /// Whether `name` is a map's key. Then `index` is the entry's place in the map's own order.
    bool is_map_key = false;
};

/// What a walk tells about the layer it is in.
struct LayerInfo {
    std::string_view type;                    ///< the name that the layer gave FLUXNN_LAYER, such as "Dense"
    const void* object = nullptr;             ///< the layer's address
    const std::type_info* type_id = nullptr;  ///< the C++ type of what `object` points to
    /// The layer's `describe()`, if it has one: its constructor call.
    std::string (*describe)(const void* object) = nullptr;
    /// The layer's `geometry()`, if it has one: the options that its weights were trained for.
    std::string (*geometry)(const void* object) = nullptr;
    /// The type of layer that its weights are for: its own or, for a wrapper such as WeightNorm, the wrapped one's.
    std::string_view kind = type;
};

/// Visits everything in a model, depth first and in declared order.
class Walker {
public:
    /// A walker may be deleted through a pointer to this base.
    virtual ~Walker() = default;
    /// Called for each Tensor or Buffer that is not "none". `trainable` is false for a Buffer.
    virtual void tensor(Tensor& value, bool trainable) = 0;
    /// Called for each Mode field.
    virtual void mode(Mode& /*mode*/) {}
    /// Called for each Rng field.
    virtual void generator(Rng& /*rng*/) {}
    /// For fluxnn's own use: called for a place that holds layers of any type.
    virtual void holder(detail::Replaceable& /*place*/) {}
    /// Called on the way into a field, an element or a map's entry, with that step of the path.
    virtual void enter(FieldKey /*key*/) {}
    /// Called on the way out of what the matching `enter` went into.
    virtual void leave() {}
    /// Called before the fields of each layer.
    virtual void layer(const LayerInfo& /*info*/) {}
    /// Called for each input and then each output of a layer that has names for them, as an imported model does.
    virtual void port(std::string_view /*name*/, bool /*is_output*/) {}
};

/// A struct with its own FLUXNN_LAYER. An inherited one does not count: it would miss the new fields.
template <class T>
concept DeclaredLayer = std::same_as<decltype(&T::fluxnn_walk), void (T::*)(Walker&)>;

namespace detail {

template <class T>
concept TupleLike = requires { std::tuple_size<T>::value; };

template <class T>
concept Sequence = requires(T& list) { list.begin() != list.end(); } && !std::convertible_to<T, std::string_view>;

template <class T>
concept Optional = std::same_as<T, std::optional<typename T::value_type>>;

template <class T>
inline constexpr bool holds_references = std::is_reference_v<T>;
template <class... Parts>
inline constexpr bool holds_references<std::tuple<Parts...>> = (holds_references<Parts> || ...);

/// Types that cannot hold a parameter.
template <class T>
concept PlainField = std::is_arithmetic_v<T> || std::is_enum_v<T> || std::is_empty_v<T> ||
                     std::is_function_v<std::remove_pointer_t<T>> || std::convertible_to<T, std::string_view> ||
                     std::same_as<T, Device> || requires { typename T::holds_no_parameters; };

/// A map's key as a part of a path. It is void for a type that has no text.
template <class Key>
auto key_text(const Key& key);

template <class Key>
concept HasKeyText = std::same_as<decltype(key_text(std::declval<const Key&>())), std::string>;

template <class Key, std::size_t... I>
constexpr bool parts_have_text(std::index_sequence<I...> /*parts*/) {
    return (HasKeyText<std::remove_cvref_t<std::tuple_element_t<I, Key>>> && ...);
}

/// The fewest digits that tell it from any other.
std::string shortest_text(double number);

template <class Key>
auto key_text(const Key& key) {
    if constexpr (std::convertible_to<Key, std::string_view>) {
        return std::string(std::string_view(key));
    } else if constexpr (std::same_as<Key, char>) {
        return std::string(1, key);
    } else if constexpr (std::is_enum_v<Key>) {
        return std::to_string(+static_cast<std::underlying_type_t<Key>>(key));
    } else if constexpr (std::is_integral_v<Key>) {
        return std::to_string(+key);
    } else if constexpr (std::is_floating_point_v<Key>) {
        return shortest_text(static_cast<double>(key));
    } else if constexpr (Sequence<Key>) {
        if constexpr (HasKeyText<std::remove_cvref_t<decltype(*key.begin())>>) {
            std::string joined;
            for (const auto& part : key) {
                joined += ',' + key_text(part);
            }
            return joined.substr(joined.empty() ? 0 : 1);
        }
    } else if constexpr (TupleLike<Key>) {
        if constexpr (parts_have_text<Key>(std::make_index_sequence<std::tuple_size_v<Key>>())) {
            std::string joined;
            std::apply([&](const auto&... parts) { ((joined += ',' + key_text(parts)), ...); }, key);
            return joined.substr(joined.empty() ? 0 : 1);
        }
    }
}

template <class T>
concept KeyedMap = Sequence<T> && requires { typename T::mapped_type; } && HasKeyText<typename T::key_type>;

struct MapEntry {
    std::string name;
    std::size_t index;
    void* value;
};

/// Gives each entry a name of its own. With `sort`, for a map whose order is chance, it goes by name.
void walk_entries(Walker& walker, std::vector<MapEntry> entries, bool sort, void (*walk)(Walker&, void* value));

template <class T>
void walk_value(Walker& walker, T& value);

template <KeyedMap T>
void walk_map(Walker& walker, T& map) {
    using Value = std::remove_const_t<typename T::mapped_type>;
    std::vector<MapEntry> entries;
    entries.reserve(map.size());
    for (auto&& [key, value] : map) {
        entries.push_back({key_text(key), entries.size(), const_cast<Value*>(&value)});
    }
    constexpr bool is_ordered = requires { typename T::key_compare; };
    walk_entries(walker, std::move(entries), !is_ordered,
                 [](Walker& inner, void* value) { walk_value(inner, *static_cast<Value*>(value)); });
}

template <class T>
void walk_child(Walker& walker, FieldKey key, T& value) {
    walker.enter(key);
    walk_value(walker, value);
    walker.leave();
}

template <class T>
void walk_value(Walker& walker, T& value) {
    if constexpr (std::is_const_v<T>) {
        // Reached through std::tie, which shares the model's parameters just as a copy does.
        walk_value(walker, const_cast<std::remove_const_t<T>&>(value));
    } else if constexpr (std::same_as<T, Tensor> || std::same_as<T, Buffer>) {
        if (!value.is_none()) {
            walker.tensor(value, std::same_as<T, Tensor>);
        }
    } else if constexpr (std::same_as<T, Mode>) {
        walker.mode(value);
    } else if constexpr (std::same_as<T, Rng>) {
        walker.generator(value);
    } else if constexpr (DeclaredLayer<T>) {
        value.fluxnn_walk(walker);
    } else if constexpr (Optional<T>) {
        if (value) {
            walk_value(walker, *value);
        }
    } else if constexpr (KeyedMap<T>) {
        walk_map(walker, value);
    } else if constexpr (Sequence<T>) {
        std::size_t index = 0;
        for (auto& element : value) {
            walk_child(walker, {{}, index++}, element);
        }
    } else if constexpr (TupleLike<T>) {
        std::size_t index = 0;
        std::apply([&](auto&... parts) { (walk_child(walker, {{}, index++}, parts), ...); }, value);
    } else {
        static_assert(PlainField<T>,
                      "fluxnn cannot see the parameters of this type: put FLUXNN_LAYER(Type, field, ...) inside it");
    }
}

/// Takes the first name off a list such as "weight, bias".
std::string_view next_field_name(std::string_view& names);

template <class T>
LayerInfo layer_info(const T& layer, std::string_view type) {
    LayerInfo info{type, &layer, &typeid(T)};
    if constexpr (requires { std::string(layer.describe()); }) {
        info.describe = [](const void* object) { return std::string(static_cast<const T*>(object)->describe()); };
    }
    if constexpr (requires { std::string(layer.geometry()); }) {
        info.geometry = [](const void* object) { return std::string(static_cast<const T*>(object)->geometry()); };
    }
    return info;
}

template <class T, class... Fields>
void walk_layer(Walker& walker, const T& layer, std::string_view type, [[maybe_unused]] std::string_view names,
                Fields&... fields) {
    static_assert((!std::is_const_v<Fields> && ...), "a field named in FLUXNN_LAYER cannot be const");
    walker.layer(layer_info(layer, type));
    (walk_child(walker, {next_field_name(names)}, fields), ...);
}

}  // namespace detail

/// A struct with FLUXNN_LAYER, or a tuple, array, vector or map of models or tensors.
template <class T>
concept Model = DeclaredLayer<T> || ((detail::TupleLike<T> || detail::Sequence<T>)&&!std::same_as<T, Ints>);

/// Any model or tensor, by reference, for the functions that only read its structure.
class ModelRef {
public:
    /// Refers to a model or a tensor, which must outlive the reference.
    template <class T>
        requires(!std::is_base_of_v<ModelRef, T>)
    ModelRef(const T& model)
        : model_(const_cast<T*>(&model)),
          walk_([](void* object, Walker& walker) { detail::walk_value(walker, *static_cast<T*>(object)); }) {}

    /// Shows the walker everything in the model, depth first and in declared order.
    void walk(Walker& walker) const { walk_(model_, walker); }

private:
    void* model_;
    void (*walk_)(void*, Walker&);
};

/// A parameter or buffer with its place in a model, as `named_tensors` lists them.
struct NamedTensor {
    std::string path;  ///< the field names and positions that lead to it, such as "3.body.1.weight"
    Tensor value;      ///< shares the model's memory
    bool trainable;    ///< false for a Buffer
};

/// Every parameter and buffer with its path. A shared one appears under each of its paths.
std::vector<NamedTensor> named_tensors(ModelRef model);

/// A model's parameters in declared order, each once: its floating tensors that are no Buffers.
std::vector<Tensor> trainables(ModelRef model);

/// The mode of every layer that has one.
std::vector<Mode> modes(ModelRef model);

/// Fixes Dropout, BatchNorm and the like in test mode. With false, they are in training mode while a tape records.
void testmode(ModelRef model, bool fixed = true);
/// Fixes Dropout, BatchNorm and the like in training mode. With false, they are in it only while a tape records.
void trainmode(ModelRef model, bool fixed = true);

/// Stops compiling with a sentence that says why, when `testmode` is given something that is no model.
template <class T>
    requires detail::PlainField<T> && (!Model<T>)
void testmode(const T& /*no_model*/, bool /*fixed*/ = true) {
    static_assert(Model<T>, "testmode takes a model: a layer, a struct with FLUXNN_LAYER, or a tuple of them");
}

/// Stops compiling with a sentence that says why, when `trainmode` is given something that is no model.
template <class T>
    requires detail::PlainField<T> && (!Model<T>)
void trainmode(const T& /*no_model*/, bool /*fixed*/ = true) {
    static_assert(Model<T>, "trainmode takes a model: a layer, a struct with FLUXNN_LAYER, or a tuple of them");
}

}  // namespace fluxnn
