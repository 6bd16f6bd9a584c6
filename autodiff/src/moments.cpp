#include <fluxnn/internal/moments.hpp>

#include "rules.hpp"

namespace fluxnn::detail {

Moments moments(const Tensor& x, const Ints& axes) {
    const AxisSet reduced = AxisSet::of(axes);
    if (x.size() == 0) {
        const Tensor centre = mean(x, axes, {.keepdims = true});
        return {centre, mean(square(x - centre), axes, {.keepdims = true})};
    }
    const Tensor centre = empty(kept_shape(x, reduced), x.dtype(), x.device());
    const Tensor variance = empty_like(centre);
    emit("mean and variance", op::Evaluate{BuiltinFormula::moments, reduced}, {centre, variance}, x);
    const auto count = static_cast<double>(x.size()) / static_cast<double>(centre.size());
    record("mean", centre, {x}, [count, shape = x.shape()](Backward& back) {
        back.give(0, [&] { return broadcast_to(back.dy / count, shape); });
    });
    record("variance", variance, {x}, [count, x = Saved(x), centre = Saved(centre)](Backward& back) {
        const Tensor factor = back.dy * (2 / count);
        back.give(0, [&] { return (*x - *centre) * factor; });
    });
    return {centre, variance};
}

}  // namespace fluxnn::detail
