#include "data/rows.hpp"

#include <fluxnn/internal/backend.hpp>
#include <fluxnn/mapobs.hpp>
#include <fluxnn/reductions.hpp>

#include <cmath>
#include <cstring>
#include <map>

namespace fluxnn::detail {
namespace {

Tensor take_rows(const Tensor& x, std::span<const Index> rows) {
    const Shape shape = with_length(x.shape(), 0, std::ssize(rows));
    Tensor result = empty(shape, x.dtype(), x.device(), x.layout());
    if (!has_data(result)) {
        return result;
    }
    if (x.device() == Device::cpu() && is_dense(x, x.layout())) {
        const std::size_t row_bytes = byte_count(result) / rows.size();
        const auto* source = elements<std::byte>(x);
        auto* next = elements<std::byte>(result);
        for (std::size_t i = 0; i < rows.size(); ++i) {
            // Each shuffled row is a cache miss, and this lets several be under way.
            const std::byte* later = source + rows[std::min(i + 16, rows.size() - 1)] * row_bytes;
            __builtin_prefetch(later);
            __builtin_prefetch(later + std::min<std::size_t>(row_bytes - 1, 64));
            std::memcpy(next + i * row_bytes, source + rows[i] * row_bytes, row_bytes);
        }
        return result;
    }
    const Ints strides = with_length(Ints::filled(shape.size(), 0), 0, 1);
    const Tensor index = copy_to_device(fluxnn::borrow(rows.data(), {rows.size()}), x.device());
    emit("gather", op::Gather{0, true}, result, {x, strided_view(index, shape, strides)});
    return result;
}

}  // namespace

void check_observation(std::string_view caller, Index count, Index index) {
    if (index < 0 || index >= count) {
        throw ArgumentError(caller, text("there are ", count, " observations, so none at index ", index));
    }
}

std::vector<Index> observation_order(Index count, RandomUse use, std::optional<std::uint64_t> seed, Index epoch) {
    if (seed) {
        // Shuffles of different lengths from the same numbers would be alike, as when a part is split again.
        const Rng rng = generator_for(use, *seed, count);
        rng.advance(epoch);
        return randperm(count, {.rng = rng}).to_vector<Index>();
    }
    return arange(count).to_vector<Index>();
}

std::optional<std::uint64_t> seed_if(bool needed, std::optional<std::uint64_t> given) {
    if (!needed) {
        return std::nullopt;
    }
    return given ? *given : Rng().bits();
}

std::vector<std::vector<Index>> places_by_class(std::string_view caller, const Tensor& classes,
                                                const std::vector<Index>& order) {
    const Index count = std::ssize(order);
    if (classes.rank() == 0 || classes.shape()[0] != count || classes.size() != count) {
        throw ShapeError(caller, text("expected one class for each of the ", count, " observations, got shape ",
                                      classes.shape(), ". For one-hot classes, pass onecold(classes)."));
    }
    check_readable(caller, classes);
    const std::vector<double> labels = classes.to_vector<double>();
    const auto is_no_class = [](double label) { return !std::isfinite(label) || label != std::round(label); };
    if (const auto found = std::ranges::find_if(labels, is_no_class); found != labels.end()) {
        throw ArgumentError(
            caller, text("classes are whole numbers, but observation ", found - labels.begin(), " has ", *found));
    }
    const std::vector<Index> exact_labels =
        classes.to_vector<Index>();  // a double would merge large ones, such as hashes
    std::map<Index, std::vector<Index>> members;
    for (Index place = 0; place < count; ++place) {
        members[exact_labels[order[place]]].push_back(place);
    }
    return transformed(members, [](const auto& entry) { return entry.second; });
}

std::vector<Index> by_parts(const std::vector<Index>& order, const std::vector<Index>& parts) {
    const std::vector<Index> places = argsort(tensor<Index>({parts.size()}, parts)).to_vector<Index>();
    return transformed(places, [&](Index place) { return order[place]; });
}

std::vector<Tensor> take_parts(const std::vector<Tensor>& parts, std::span<const Index> rows) {
    return transformed(parts, [&](const Tensor& part) { return take_rows(part, rows); });
}

std::vector<Tensor> observation_at(const std::vector<Tensor>& parts, Index index) {
    check_observation("mapobs", parts.front().shape()[0], index);
    return transformed(parts, [&](const Tensor& part) { return selectdim(part, 0, index); });
}

Index observation_count(std::string_view caller, const std::vector<Tensor>& parts) {
    if (parts.empty()) {
        throw ArgumentError(caller, "expected at least one tensor");
    }
    for (const Tensor& part : parts) {
        if (part.rank() == 0) {
            throw ShapeError(caller, "expected observations along axis 0, got a tensor with no axes");
        }
        if (part.shape()[0] != parts[0].shape()[0]) {
            throw ShapeError(caller,
                             text("expected the same number of observations on axis 0 of every tensor, got shapes ",
                                  parts[0].shape(), " and ", part.shape()));
        }
    }
    return parts[0].shape()[0];
}

Index subset_index(const std::vector<Index>& indices, Index index) {
    check_observation("Subset", std::ssize(indices), index);
    return indices[index];
}

std::array<std::vector<Index>, 2> split_indices(Index count, const SplitOptions& options) {
    if (std::isnan(options.at) || options.at <= 0 || options.at >= 1) {
        throw ArgumentError("splitobs", text("expected a fraction between 0 and 1 for .at, got ", options.at));
    }
    std::vector<Index> order = observation_order(count, RandomUse::split, seed_if(options.shuffle, options.seed), 0);
    const auto share = [&](Index whole) { return std::llround(options.at * static_cast<double>(whole)); };
    if (!options.stratify.is_none()) {
        // Rounding the running total keeps both the parts' sizes and each class's share within one of the truth.
        std::vector<Index> sides(count, 1);
        Index before = 0;
        for (const std::vector<Index>& places : places_by_class("splitobs", options.stratify, order)) {
            const Index after = before + std::ssize(places);
            std::for_each_n(places.begin(), share(after) - share(before), [&](Index place) { sides[place] = 0; });
            before = after;
        }
        order = by_parts(order, sides);
    }
    const auto middle = order.begin() + share(count);
    return allocating("splitobs", [&] {
        return std::array{std::vector(order.begin(), middle), std::vector(middle, order.end())};
    });
}

std::array<std::vector<Tensor>, 2> split_parts(const std::vector<Tensor>& parts, const SplitOptions& options) {
    const auto rows = split_indices(observation_count("splitobs", parts), options);
    const auto side = [&](const std::vector<Index>& own, Index first) {
        return transformed(parts, [&](const Tensor& part) {
            return options.shuffle || !options.stratify.is_none() ? take_rows(part, own)
                                                                  : sliced_view(part, 0, first, std::ssize(own));
        });
    };
    return {side(rows[0], 0), side(rows[1], std::ssize(rows[0]))};
}

}  // namespace fluxnn::detail
