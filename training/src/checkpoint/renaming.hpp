// From the names in a file to paths in a model.
#pragma once

#include <fluxnn/checkpoint.hpp>

namespace fluxnn::detail {

/// Whether `name` starts with `part`, in whole parts. Every name is under the empty one.
bool is_under(std::string_view name, std::string_view part);

bool is_ignored(std::string_view name, const LoadOptions& options);
std::string renamed_tensor(const std::string& name, const LoadOptions& options);
/// A layer goes where its weight would, since a user's function knows only the names of tensors.
std::string renamed_layer(const std::string& path, const LoadOptions& options);

}  // namespace fluxnn::detail
