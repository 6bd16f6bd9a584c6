#pragma once

#include <fluxnn/layer.hpp>

#include "support/dice.hpp"

namespace test {

struct LayerMaker {
    const char* name;
    /// A layer with random options for an input of this shape. It, or the layer, throws an Error if they do not fit.
    fluxnn::Layer (*make)(const Dice& dice, const fluxnn::Shape& input);
};

/// One for each layer that takes a floating input.
const std::vector<LayerMaker>& layer_makers();

}  // namespace test
