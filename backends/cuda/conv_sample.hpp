#pragma once

#include <fluxnn/internal/even_padding.hpp>

namespace fluxnn::detail::cuda {

/// A call of the same shapes on random inputs, with the right result in place. Our own slow kernel works out as little
/// as one sample of one output channel in each group. All the others are made multiples of that, so every element is
/// known.
ConvCall solved_like(const ConvCall& like);

}  // namespace fluxnn::detail::cuda
