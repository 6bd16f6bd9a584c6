#include <fluxnn/grids.hpp>
#include <fluxnn/internal/dispatch.hpp>
#include <fluxnn/internal/parallel.hpp>

#include "composed.hpp"

namespace fluxnn {

using namespace detail;

namespace {

/// One pass, where the ops that a graph needs would take three.
Tensor stepped_on_the_host(double start, double step, double stop, Index count, DType dtype) {
    Tensor result = empty({count}, dtype, Device::cpu());
    with_floating_type(dtype, [&]<class T>(T) {
        T* values = elements<T>(result);
        parallel_for(count - 1, 1, [=](IndexRange range) {
            for (Index i = range.begin; i < range.end; ++i) {
                values[i] = static_cast<T>(static_cast<double>(i) * step + start);
            }
        });
        values[count - 1] = static_cast<T>(stop);
    });
    return result;
}

}  // namespace

Tensor linspace(double start, double stop, Integer count, const TensorOptions& options) {
    check_finite("linspace", "stop - start", stop - start);
    check_at_least("linspace", "count", count.value, 0);
    const DType dtype = options.dtype.value_or(DType::float32);
    if (!is_floating(dtype)) {
        throw ArgumentError("linspace", text("expected float32 or float64, got ", dtype, ". For integers use arange."));
    }
    if (count.value < 2) {
        return full({count}, start, options);
    }
    const auto last = static_cast<double>(count.value - 1);
    const double step = (stop - start) / last;
    if (options.device == Device::cpu() && !is_capturing() && context.listener == nullptr && !context.drops_values) {
        return stepped_on_the_host(start, step, stop, count.value, dtype);
    }
    return one_pass("linspace", arange(count.value, {.device = options.device}), [=](In places) {
        const Tensor i = f64(places);
        return cast(where(i == last, stop, i * step + start), dtype);
    });
}

Tensor eye(Integer rows, const TensorOptions& options) { return eye(rows, rows, options); }

/// In memory, each one is followed by a row's length of zeros.
Tensor eye(Integer rows, Integer columns, const TensorOptions& options) {
    return in_name_of("eye", [&] {
        const Shape shape{rows, columns};
        const Index size = element_count(shape);
        const Index count = std::min(rows.value, columns.value);
        const Index extra_rows = rows.value > count ? ceil_div(size, columns.value + 1) - count : 0;
        const Tensor spaced = surround(ones({count, 1}, options), {0, extra_rows, 0, columns}, 0);
        return reshape(slice(reshape(spaced, {spaced.size()}), 0, 0, size), shape);
    });
}

}  // namespace fluxnn
