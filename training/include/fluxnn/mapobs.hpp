#pragma once

#include <fluxnn/observations.hpp>

namespace fluxnn {
namespace detail {

/// Views of one observation of each part.
std::vector<Tensor> observation_at(const std::vector<Tensor>& parts, std::int64_t index);

/// Data in memory as a Dataset.
template <InMemoryData Data>
struct Rows {
    std::vector<Tensor> parts;
    std::int64_t count = observation_count("mapobs", parts);

    std::int64_t size() const { return count; }
    auto operator[](std::int64_t index) const { return as_batch<Data>(observation_at(parts, index)); }
};

/// Whether `F` takes the elements of a tuple, and then `More`.
template <class F, class Tuple, class... More, std::size_t... I>
constexpr bool takes_elements(std::index_sequence<I...> /*elements*/) {
    return std::is_invocable_v<const F&, const std::tuple_element_t<I, Tuple>&..., const More&...>;
}

template <class F, class Observation, class... More>
concept TakesParts = takes_elements<F, TupleOf<Observation>, More...>(
    std::make_index_sequence<std::tuple_size_v<TupleOf<Observation>>>());

}  // namespace detail

/// The Dataset that `mapobs` gives.
template <class F, Dataset Data>
class Mapped {
    using Observation = detail::ObservationOf<Data>;
    static constexpr bool takes_parts = detail::TakesParts<F, Observation>;
    static constexpr bool draws = [] {
        if constexpr (takes_parts) {
            return false;
        } else {
            return detail::TakesParts<F, Observation, Rng>;
        }
    }();
    static constexpr bool is_random = draws || detail::RandomDataset<Data>;

public:
    /// Keeps the function and the data, and computes nothing yet. `mapobs` calls it for you.
    Mapped(F function, Data data) : function_(std::move(function)), data_(std::move(data)) {}

    /// The number of observations, which is that of the data.
    std::int64_t size() const { return static_cast<std::int64_t>(data_.size()); }
    /// The function's result for one observation, computed now. It exists if neither function nor data draws at random.
    auto operator[](std::int64_t index) const
        requires(!is_random)
    {
        return mapped(index, Rng());
    }
    /// The function's result for one observation, with random numbers from `rng`. It exists if the function or the data
    /// draws any.
    auto get(std::int64_t index, const Rng& rng) const
        requires is_random
    {
        return mapped(index, rng);
    }

private:
    auto mapped(std::int64_t index, const Rng& rng) const {
        const Observation observation = detail::observe(data_, index, rng);
        if constexpr (takes_parts) {
            return std::apply(function_, detail::as_tuple(observation));
        } else if constexpr (draws) {
            return std::apply([&](const auto&... parts) { return function_(parts..., rng); },
                              detail::as_tuple(observation));
        } else {
            static_assert(std::is_invocable_v<const F&, const Observation&>,
                          "mapobs needs a function that takes each part of an observation, and perhaps then an Rng");
            return function_(observation);
        }
    }

    F function_;
    Data data_;
};

/// A Dataset of `function(parts...)` for each observation of `data`, computed when it is asked for. A function that
/// draws random numbers takes a `const Rng&` last, which a DataLoader supplies.
///
///     const auto shift = [](const Tensor& x, const Rng& rng) { return x + randn({}, {.rng = rng}); };
///     const DataLoader batches(mapobs(shift, inputs), {.batchsize = 32});
template <class F, Dataset Data>
Mapped<F, Data> mapobs(F function, Data data) {
    return {std::move(function), std::move(data)};
}

/// A Dataset of `function(parts...)` for each row of tensors in memory, computed when it is asked for.
template <class F, InMemoryData Data>
Mapped<F, detail::Rows<Data>> mapobs(F function, const Data& data) {
    return {std::move(function), {detail::to_parts(data)}};
}

}  // namespace fluxnn
