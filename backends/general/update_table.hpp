// What the kernels of an update share, on any device.
#pragma once

#include <fluxnn/internal/dispatch.hpp>
#include <fluxnn/internal/fault.hpp>

#include "general/update_rules.hpp"
#include "launch.hpp"

namespace fluxnn::detail::FLUXNN_TARGET {

/// A table has room for this many arrays with two moments each, and so for fewer with three.
inline constexpr std::size_t table_capacity = 60;

/// Many arrays as one run of work items, small enough to be a GPU kernel's argument.
template <class T>
struct UpdateTable {
    std::array<UpdateArrays<T>, table_capacity> arrays{};
    std::array<T*, 2 * table_capacity> moments{};
    std::array<Index, table_capacity + 1> starts{};
    Index count = 0;
    Index moments_each;

    UpdateTable(std::span<const UpdateItem> items, Index moment_count) : moments_each(moment_count) {
        for (const UpdateItem& item : items) {
            arrays[count] = arrays_of<T>(item);
            for (Index k = 0; k < moments_each; ++k) {
                moments[count * moments_each + k] = elements<T>(item.moments[k]);
            }
            starts[count + 1] = starts[count] + item.parameter.size();
            ++count;
        }
    }

    /// Null if the rule has no moment `k`.
    FLUXNN_SHARED T* moment(Index array, Index k) const {
        return k < moments_each ? moments[array * moments_each + k] : nullptr;
    }

    /// Where an array's chunks of 2^`bits` elements start, in a numbering that may skip one after each array.
    FLUXNN_SHARED Index first_chunk(Index array, int bits) const { return (starts[array] >> bits) + array; }

    FLUXNN_SHARED Index array_of_chunk(Index number, int bits) const {
        return first_not(1, count, [&](Index array) { return first_chunk(array, bits) <= number; }) - 1;
    }

    FLUXNN_SHARED Index array_of(Index element) const {
        return first_not(1, count, [&](Index array) { return starts[array] <= element; }) - 1;
    }

    struct Chunk {
        const T* gradient;
        IndexRange range;  ///< empty behind a closed gate
        double p;
    };

    /// What one chunk adds to a norm.
    FLUXNN_SHARED Chunk chunk(Index number, int bits) const {
        const Index array = array_of_chunk(number, bits);
        const Index begin = (number - first_chunk(array, bits)) << bits;
        const Index length = is_open(arrays[array].gate) ? starts[array + 1] - starts[array] : 0;
        return {
            arrays[array].gradient, {begin, std::min(begin + (Index{1} << bits), length)}, arrays[array].numbers->p};
    }
};

/// Calls `body(table)` for each run of items that have one element type and fit in a table.
template <class Body>
void for_each_table(std::span<const UpdateItem> items, const Body& body) {
    const Index moments_each = items.front().moments.back().is_none() ? 2 : 3;
    const std::size_t capacity = 2 * table_capacity / moments_each;
    while (!items.empty()) {
        const DType dtype = items.front().parameter.dtype();
        std::size_t count = 1;
        while (count < std::min(items.size(), capacity) && items[count].parameter.dtype() == dtype) {
            ++count;
        }
        with_floating_type(dtype, [&]<class T>(T) { body(UpdateTable<T>(items.first(count), moments_each)); });
        items = items.subspan(count);
    }
}

// A p-norm is the root of a join of powers. For p = infinity the join is a maximum, and the other two do nothing.
FLUXNN_SHARED double power_of(double x, double p) {
    return p == 2 ? x * x : p == 1 || std::isinf(p) ? std::abs(x) : std::pow(std::abs(x), p);
}
FLUXNN_SHARED double join(double a, double b, double p) {
    return std::isinf(p) ? apply<BinaryOp::maximum>(a, b) : a + b;
}
FLUXNN_SHARED double root_of(double x, double p) {
    return p == 2 ? std::sqrt(x) : std::isinf(p) ? x : std::pow(x, 1 / p);
}

}  // namespace fluxnn::detail::FLUXNN_TARGET
