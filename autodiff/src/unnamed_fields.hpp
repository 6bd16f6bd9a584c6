#pragma once

#include <fluxnn/gradient.hpp>

namespace fluxnn::detail {

/// A function to be shown the inputs of a forward pass's ops. It describes in `found` the oldest floating one that the
/// model holds in a field which no FLUXNN_LAYER names.
std::function<void(const Tensor&)> unnamed_field_finder(const CopyableModel& model, UnnamedField& found);

}  // namespace fluxnn::detail
