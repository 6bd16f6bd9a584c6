#pragma once

#include <fluxnn/walk.hpp>

#include <functional>
#include <iosfwd>

namespace fluxnn::detail {

/// The shapes of a layer's outputs.
using Annotate = std::function<std::string(const LayerInfo&)>;

void print_annotated(std::ostream& out, ModelRef model, const Annotate& annotate);

}  // namespace fluxnn::detail
