#include "lengths.hpp"

#include <fluxnn/internal/op.hpp>

#include "common.hpp"

namespace fluxnn::detail {

Tensor as_integers(std::string_view caller, std::string_view role, const Tensor& x) {
    if (x.device() != Device::shape_only() || context.drops_values) {
        check_dtype(caller, role, x, DType::int64);
    }
    return x.dtype() == DType::int64 ? x : cast(x, DType::int64);
}

Tensor checked_by_kernel(const Tensor& integers, Index limit) {
    if (integers.device() == Device::shape_only() && !context.drops_values) {
        return integers;
    }
    return index_select(arange(limit, {.device = integers.device()}), 0, integers, IndexCheck::later);
}

Tensor checked_lengths(std::string_view caller, std::string_view role, const Tensor& lengths, const Tensor& x) {
    if (lengths.is_none()) {
        return lengths;
    }
    Tensor integers = as_integers(caller, role, lengths);
    check_shape(caller, role, integers, {x.shape()[0]});
    common_device(caller, x.device(), integers);
    const Index steps = x.shape()[1];
    const std::optional<std::vector<Index>> values = peek(integers);
    if (!values) {
        return checked_by_kernel(integers, steps + 1);
    }
    for (std::size_t i = 0; i < values->size(); ++i) {
        if (const Index length = (*values)[i]; length < 0 || length > steps) {
            throw ArgumentError(caller, text("expected ", role, " from 0 to ", steps, " for shape ", x.shape(),
                                             ", got ", length, " for sequence ", i));
        }
    }
    return integers;
}

Tensor within_lengths(const Tensor& lengths, const Tensor& x) {
    return along_axis(lengths, 0, x) > along_axis(arange(x.shape()[1], {.device = x.device()}), 1, x);
}

Tensor without_padding(const Tensor& x, const Tensor& lengths) {
    return lengths.is_none() ? x : where(within_lengths(lengths, x), x, 0);
}

}  // namespace fluxnn::detail
