#pragma once

#include <cudnn.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <vector>

#include "simulator/simulator.hpp"

namespace simulator {

using Index = std::int64_t;
/// (N, C, D, H, W). With two spatial axes, D has length 1.
using Place = std::array<Index, 5>;

/// Values for two or three spatial axes, after any others, as a Place.
template <class T>
Place as_place(const std::vector<T>& values, std::size_t others, Index absent) {
    Place place{absent, absent, absent, absent, absent};
    std::copy(values.begin(), values.begin() + others, place.begin());
    std::copy_backward(values.begin() + others, values.end(), place.end());
    return place;
}

/// Calls `visit` with every place below `lengths`.
template <class Visit>
void for_each_place(const Place& lengths, const Visit& visit) {
    for (Place at{}; at[0] < lengths[0];) {
        visit(at);
        for (int axis = 4; ++at[axis] == lengths[axis] && axis > 0; --axis) {
            at[axis] = 0;
        }
    }
}

/// Device memory as a cuDNN descriptor shows it.
struct Array {
    Place lengths;
    Place steps;
    cudnnDataType_t type;
    void* data;

    Index offset(const Place& at) const {
        return at[0] * steps[0] + at[1] * steps[1] + at[2] * steps[2] + at[3] * steps[3] + at[4] * steps[4];
    }
    Index size() const { return lengths[0] * lengths[1] * lengths[2] * lengths[3] * lengths[4]; }
    bool is_wide() const { return type == CUDNN_DATA_DOUBLE; }
    std::size_t bytes() const { return size() * (is_wide() ? 8 : type == CUDNN_DATA_FLOAT ? 4 : 2); }
    double operator[](Index i) const {
        if (type == CUDNN_DATA_BFLOAT16) {
            return std::bit_cast<float>(std::uint32_t{static_cast<std::uint16_t*>(data)[i]} << 16);
        }
        return is_wide() ? static_cast<double*>(data)[i] : static_cast<float*>(data)[i];
    }
    double operator()(const Place& at) const { return (*this)[offset(at)]; }

    /// The values are in the order of the memory, which must be dense.
    void store(const std::vector<double>& values) const {
        if (type == CUDNN_DATA_BFLOAT16) {
            std::ranges::transform(values, static_cast<std::uint16_t*>(data), [](double value) {
                return std::bit_cast<std::uint32_t>(rounded_to(bf16_bits, static_cast<float>(value))) >> 16;
            });
        } else if (is_wide()) {
            std::ranges::copy(values, static_cast<double*>(data));
        } else {
            std::ranges::copy(values, static_cast<float*>(data));
        }
    }
};

}  // namespace simulator
