#include "checkpoint/contents.hpp"

namespace fluxnn {
namespace {

void save_contents(const std::filesystem::path& path, const detail::CheckpointContents& contents,
                   const SaveOptions& options) {
    namespace names = detail::checkpoint_names;
    for (const auto& [key, value] : options.metadata) {
        if (key.starts_with(names::reserved)) {
            throw ArgumentError("save", "the metadata key \"" + key + "\" has a prefix that is kept for fluxnn's own");
        }
    }
    Metadata metadata = options.metadata;
    metadata[names::version] = std::to_string(names::current_version);
    metadata[names::step] = std::to_string(options.step);
    metadata[names::epoch] = std::to_string(options.position.epoch);
    metadata[names::batch] = std::to_string(options.position.batch);
    for (const auto& [layer, geometry] : contents.geometry()) {
        metadata[names::geometry + layer] = geometry;
    }
    try {
        write_safetensors(path, contents.tensors(), metadata);
    } catch (ArgumentError& error) {
        error.blame("save");
        throw;
    }
}

}  // namespace

void save(const std::filesystem::path& path, AnyModel model, const SaveOptions& options) {
    save_contents(path, {model.ref, {}}, options);
}

void save(const std::filesystem::path& path, AnyModel model, const OptimiserStates& states,
          const SaveOptions& options) {
    save_contents(path, {model.ref, states.list}, options);
}

}  // namespace fluxnn
