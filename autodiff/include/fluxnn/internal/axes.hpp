// Lists of axes, shapes that differ on one, and vectors that lie along one.
#pragma once

#include <fluxnn/internal/tensors.hpp>
#include <fluxnn/shapes.hpp>

namespace fluxnn::detail {

/// `first` to `rank - 1`.
inline Ints axes_from(std::int64_t first, std::int64_t rank) {
    Ints axes;
    for (std::int64_t axis = first; axis < rank; ++axis) {
        axes.push_back(axis);
    }
    return axes;
}

inline Shape with_axis(Shape shape, std::int64_t axis, std::int64_t length) {
    shape.insert(axis, length);
    return shape;
}

inline Shape without_axis(Shape shape, std::int64_t axis) {
    shape.erase(axis);
    return shape;
}

/// The lengths of axes [first, last).
inline Shape part_of(const Shape& shape, std::int64_t first, std::int64_t last) {
    Shape part;
    std::copy(shape.begin() + first, shape.begin() + last, std::back_inserter(part));
    return part;
}

inline Shape followed_by(Shape shape, const Shape& rest) {
    std::ranges::copy(rest, std::back_inserter(shape));
    return shape;
}

/// The shape of `x` without its last axes.
inline Shape leading(const Tensor& x, std::int64_t left_out) { return part_of(x.shape(), 0, x.rank() - left_out); }

/// Every axis of this rank but one.
inline Ints axes_except(std::int64_t rank, std::int64_t kept) { return without_axis(axes_from(0, rank), kept); }

/// A vector with the rank of `x`, so that it broadcasts over every other axis.
inline Tensor along_axis(const Tensor& vector, std::int64_t axis, const Tensor& x) {
    return reshape(vector, with_length(Ints::filled(x.rank(), 1), axis, vector.size()));
}

}  // namespace fluxnn::detail
