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

/// Version 1 saved a map as a list of (key, value) pairs, so "heads.actor.weight" was "heads.0.1.weight". This gives
/// each map entry's old path, and its new one.
Metadata version_1_paths(ModelRef model);

/// A name from version 1, of a tensor or a layer, as it would be saved now.
std::string current_name(const std::string& name, const Metadata& old_paths);

}  // namespace fluxnn::detail
