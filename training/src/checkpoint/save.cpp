#include <fluxnn/internal/safetensors.hpp>

#include "checkpoint/contents.hpp"

namespace fluxnn {

void save(const std::filesystem::path& path, AnyModel model, const OptimiserStates& states,
          const SaveOptions& options) {
    const detail::CheckpointContents contents(model.ref, states.list);
    namespace names = detail::checkpoint_names;
    for (const auto& [key, value] : options.metadata) {
        if (key.starts_with(names::reserved)) {
            throw ArgumentError("save", "the metadata key \"" + key + "\" has a prefix that is kept for fluxnn's own");
        }
    }
    Metadata metadata = options.metadata;
    metadata[names::version] = std::to_string(names::current_version);
    metadata[names::step] = std::to_string(options.step);
    metadata[detail::checksum_key] = "";  // which write_safetensors fills in
    const DataPosition& position = options.position;
    metadata[names::epoch] = std::to_string(position.epoch);
    metadata[names::batch] = std::to_string(position.batch);
    if (position.row) {
        metadata[names::row] = std::to_string(*position.row);
        metadata[names::drawn] = position.drawn ? "1" : "0";
    }
    if (position.rows) {
        metadata[names::rows] = std::to_string(*position.rows);
    }
    if (position.seed) {
        metadata[names::seed] = std::to_string(*position.seed);
    }
    for (const auto& [layer, geometry] : contents.geometry) {
        metadata[names::geometry + layer] = geometry;
    }
    for (const auto& [layer, kind] : contents.kinds) {
        metadata[names::kind + layer] = kind;
    }
    for (const auto& [key, shapes] : contents.usual_shapes) {
        if (std::string listed = shapes->to_text(); !listed.empty()) {
            metadata[key] = std::move(listed);
        }
    }
    try {
        write_safetensors(path, contents.tensors, metadata);
    } catch (ArgumentError& error) {
        error.blame("save");
        throw;
    }
}

void save(const std::filesystem::path& path, AnyModel model, const SaveOptions& options) {
    save(path, model, std::vector<OptimiserState>(), options);
}

}  // namespace fluxnn
