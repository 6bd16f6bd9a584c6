#include <fluxnn/internal/fused.hpp>
#include <fluxnn/prelu.hpp>

#include "common.hpp"

namespace fluxnn {

using namespace detail;

PReLU::PReLU(Integer channels, const PReLUOptions& options) {
    check_sizes("PReLU", channels.value);
    check_finite("PReLU", "init", options.init);
    weight = full({channels}, options.init);
}

Tensor PReLU::operator()(const Tensor& x) const {
    return run_layer(*this, [&] {
        check_floating("PReLU", x);
        if (weight.size() != 1 && (x.rank() < 2 || x.shape()[1] != weight.size())) {
            throw ShapeError("PReLU", text("expected ", weight.size(), " channels on axis 1, got shape ", x.shape()));
        }
        return fused("PReLU", {x, weight.size() == 1 ? reshape(weight, {}) : along_axis(weight, 1, x)},
                     [](std::span<const Tensor> in) { return where(in[0] > 0, in[0], in[0] * in[1]); });
    });
}

std::string PReLU::describe() const { return weight.size() == 1 ? Call("PReLU") : Call("PReLU", weight.size()); }

}  // namespace fluxnn
