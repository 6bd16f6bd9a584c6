// An image's windows as columns, and back.
#include <fluxnn/resampling.hpp>

#include "rules.hpp"

namespace fluxnn {

using namespace detail;

namespace {

/// The windows of an image (N, C, spatial...).
struct Windows {
    Windows(const char* op, const Shape& image, const Extents& kernel, const UnfoldOptions& options)
        : geometry(
              window_geometry(op, Window(op, kernel.lengths, options.stride, options.pad, options.dilation), image)),
          padded(image),
          widths(Ints::filled(4, 0)) {
        for (int i = 0; i < geometry.rank; ++i) {
            const AxisGeometry& axis = geometry.axes[i];
            padded[i + 2] += axis.before + axis.after;
            widths.push_back(axis.before);
            widths.push_back(axis.after);
        }
        positions = element_count(padded.from(2));
        const Index taps = element_count(kernel.lengths);
        const Index count = geometry.output_pixels();
        columns = {image[0], element_count({image[1], taps}), count};
        element_count(columns);  // refuses a huge result before its index is made
    }

    /// (1, 1, taps * windows): the position in the flattened, padded image that each tap of each window reads.
    Tensor index(Device device) const {
        Tensor taps = zeros({1, 1}, {.dtype = DType::int64, .device = device});
        Tensor starts = taps;
        for (int i = 0; i < geometry.rank; ++i) {
            const auto extend = [&](const Tensor& outer, Index count, Index step) {
                return reshape(outer * padded[i + 2] + arange(count, {.device = device}) * step, {-1, 1});
            };
            taps = extend(taps, geometry.axes[i].kernel, geometry.axes[i].dilation);
            starts = extend(starts, geometry.axes[i].output, geometry.axes[i].stride);
        }
        return reshape(taps + transpose(starts), {1, 1, -1});
    }

    Geometry geometry;
    Shape padded;
    Ints widths;
    Index positions;  ///< of one padded channel
    Shape columns;
};

}  // namespace

Tensor unfold(const Tensor& x, const Extents& kernel, const UnfoldOptions& options) {
    const Windows windows("unfold", x.shape(), kernel, options);
    const Tensor padded = windows.padded == x.shape() ? x : surround(x, windows.widths, 0);
    const Tensor flat =
        in_layout(reshape(padded, {x.shape()[0], x.shape()[1], windows.positions}), Layout::channels_first);
    return reshape(gather(flat, 2, windows.index(x.device()), IndexCheck::never), windows.columns);
}

Tensor fold(const Tensor& columns, const Extents& size, const Extents& kernel, const UnfoldOptions& options) {
    check_numbers("fold", columns);
    if (size.lengths.size() != kernel.lengths.size()) {
        throw ArgumentError(
            "fold", text("the size ", size.lengths, " and the kernel ", kernel.lengths, " must have as many axes"));
    }
    const Index taps = element_count(per_axis("fold", "kernel", kernel.lengths, kernel.lengths.size(), 1));
    if (columns.rank() != 3 || columns.shape()[1] % taps != 0) {
        throw ShapeError("fold", text("expected columns (N, C * ", taps, ", windows), got shape ", columns.shape()));
    }
    Shape image = per_axis("fold", "size", size.lengths, size.lengths.size(), 1);
    image.insert(0, columns.shape()[1] / taps);
    image.insert(0, columns.shape()[0]);
    const Windows windows("fold", image, kernel, options);
    check_shape("fold", "the columns", columns, windows.columns);
    const Tensor index = windows.index(columns.device());
    const Tensor flat =
        added_up(reshape(columns, {image[0], image[1], index.size()}), 2, index, windows.positions, true);
    Tensor y = reshape(flat, windows.padded);
    for (Index axis = 2; axis < image.size(); ++axis) {
        y = slice(y, axis, windows.widths[2 * axis], windows.widths[2 * axis] + image[axis]);
    }
    return y;
}

}  // namespace fluxnn
