#pragma once

#include "saving/constant_pool.hpp"

namespace fluxnn::detail {

/// A graph on shapes, and for each of its buffers what that is known to hold, or null.
struct LabelledGraph {
    Graph graph;
    std::vector<Known*> known;

    Known* known_of(const Tensor& x) const { return x.is_none() ? nullptr : known[buffer_of(x)]; }
    /// An operand that no op makes.
    Tensor add(Known* value) {
        known.push_back(value);
        return graph.add_value(value->like.shape(), value->like.dtype(), Role::constant);
    }
};

/// What scales or shifts each channel of a product or a convolution goes into its weight and bias, and a relu or a
/// padding with zeros into the op itself. That covers BatchNorm, however it is spelt.
void fold_into_weights(LabelledGraph& labelled, ConstantPool& pool);

}  // namespace fluxnn::detail
