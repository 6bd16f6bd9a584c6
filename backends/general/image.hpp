// Addressing a dense (N, C, spatial...) tensor in either layout, as if it had three spatial axes.
#pragma once

#include <fluxnn/internal/geometry.hpp>
#include <fluxnn/internal/tensors.hpp>

namespace fluxnn::detail {

using Point = std::array<Index, max_spatial_rank>;

struct ImagePosition {
    Index sample;
    Index channel;
    Point point;
};

template <class T>
class Image {
public:
    explicit Image(const Tensor& x) : data_(elements<T>(x)), channels_last_(!is_dense(x)) {
        for (Index axis = 0; axis < x.rank(); ++axis) {
            lengths_[axis] = x.shape()[axis];
            steps_[axis] = x.strides()[axis];
        }
    }

    FLUXNN_SHARED Index samples() const { return lengths_[0]; }
    FLUXNN_SHARED Index channels() const { return lengths_[1]; }
    FLUXNN_SHARED T& operator[](Index element) const { return data_[element]; }
    FLUXNN_SHARED T& operator()(Index sample, Index channel, const Point& point) const {
        return data_[sample * steps_[0] + channel * steps_[1] + point[0] * steps_[2] + point[1] * steps_[3] +
                     point[2] * steps_[4]];
    }

    /// Of the element at this place in memory.
    FLUXNN_SHARED ImagePosition position(Index element) const {
        ImagePosition at{};
        if (channels_last_) {
            at.channel = element % channels();
            element /= channels();
        }
        for (int axis = max_spatial_rank - 1; axis >= 0; --axis) {
            at.point[axis] = element % lengths_[axis + 2];
            element /= lengths_[axis + 2];
        }
        if (!channels_last_) {
            at.channel = element % channels();
            element /= channels();
        }
        at.sample = element;
        return at;
    }

private:
    T* data_;
    bool channels_last_;
    std::array<Index, 2 + max_spatial_rank> lengths_{1, 1, 1, 1, 1};
    std::array<Index, 2 + max_spatial_rank> steps_{};
};

/// The row-major position of an input pixel within its channel.
FLUXNN_SHARED Index input_position(const Geometry& geometry, const Point& pixel) {
    return (pixel[0] * geometry.axes[1].input + pixel[1]) * geometry.axes[2].input + pixel[2];
}

/// The real pixels of one output's window.
struct WindowPixels {
    std::array<AxisPixels, max_spatial_rank> axes;

    FLUXNN_SHARED WindowPixels(const Geometry& geometry, const Point& output)
        : axes{geometry.axes[0].pixels(output[0]), geometry.axes[1].pixels(output[1]),
               geometry.axes[2].pixels(output[2])} {}

    /// Calls `visit(pixel, tap)` in row-major order.
    template <class Visit>
    FLUXNN_SHARED void for_each(Visit visit) const {
        for (Index i = 0; i < axes[0].count; ++i) {
            for (Index j = 0; j < axes[1].count; ++j) {
                for (Index k = 0; k < axes[2].count; ++k) {
                    visit(Point{axes[0].first + i * axes[0].step, axes[1].first + j * axes[1].step,
                                axes[2].first + k * axes[2].step},
                          Point{axes[0].first_tap + i, axes[1].first_tap + j, axes[2].first_tap + k});
                }
            }
        }
    }
};

/// Calls `visit(output, tap)` for every window that has a tap on this input pixel.
template <class Visit>
FLUXNN_SHARED void for_each_window_on(const Geometry& geometry, const Point& pixel, Visit visit) {
    const auto tap_of = [&](int i, Index output) -> Index {
        const AxisGeometry& axis = geometry.axes[i];
        const Index distance = axis.adaptive ? 0 : pixel[i] + axis.before - output * axis.stride;
        return axis.dilation == 1 ? distance : distance % axis.dilation == 0 ? distance / axis.dilation : -1;
    };
    const IndexRange first = geometry.axes[0].windows_over(pixel[0]);
    const IndexRange second = geometry.axes[1].windows_over(pixel[1]);
    const IndexRange third = geometry.axes[2].windows_over(pixel[2]);
    for (Index i = first.begin; i < first.end; ++i) {
        for (Index j = second.begin; j < second.end; ++j) {
            for (Index k = third.begin; k < third.end; ++k) {
                const Point tap{tap_of(0, i), tap_of(1, j), tap_of(2, k)};
                if (tap[0] >= 0 && tap[1] >= 0 && tap[2] >= 0) {
                    visit(Point{i, j, k}, tap);
                }
            }
        }
    }
}

}  // namespace fluxnn::detail
