// Models and random inputs on the device under test.
#pragma once

#include <fluxnn/convert.hpp>

#include "support/check.hpp"

namespace test {

template <class M>
M placed(const M& model) {
    return fluxnn::to(model, device());
}

inline fluxnn::Tensor noise(const fluxnn::Shape& shape) { return fluxnn::randn(shape, on_device()); }

}  // namespace test
