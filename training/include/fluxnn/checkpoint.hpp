// Models and training runs as safetensors files, keyed by path in the model, as PyTorch's state_dict is.
#pragma once

#include <fluxnn/array_files.hpp>
#include <fluxnn/data_loader.hpp>
#include <fluxnn/update.hpp>

namespace fluxnn {

/// What is kept beside the tensors, and comes back from `load`.
struct SaveOptions {
    std::int64_t step = 0;    ///< the run's own count, as for a schedule or a log
    DataPosition position{};  ///< a DataLoader's
    Metadata metadata{};
};

/// Saves the parameters and running statistics. The file is replaced only when the new one is whole and synced.
void save(const std::filesystem::path& path, ModelRef model, const SaveOptions& options = {});
/// Also saves what a run needs to go on: the optimiser's state, what is frozen, and the random generators.
void save(const std::filesystem::path& path, ModelRef model, const OptimiserState& state,
          const SaveOptions& options = {});

/// Replaces the start of the file's names, in whole parts: {"module", ""} drops a prefix, and {"", "body"} adds one.
struct Rename {
    std::string from;
    std::string to;
};

struct LoadOptions {
    bool partial = false;             ///< load whatever fits, and report the rest instead of refusing
    std::vector<Rename> rename{};     ///< the first that matches a name applies
    std::vector<std::string> skip{};  ///< parts of the model to leave as they are, such as "fc"
    bool check_geometry = true;       ///< refuse weights that were saved with another stride, padding and so on
};

/// What `save` was given and, after a partial load, what did not fit.
struct Loaded : SaveOptions {
    std::vector<std::string> missing{};     ///< in the model, not in the file
    std::vector<std::string> unexpected{};  ///< in the file, not in the model
    std::vector<std::string> misshapen{};   ///< in both, with another shape or kind of element
};

/// Overwrites the model's tensors in place, converting between real types. It is all or nothing: a FileError lists
/// everything that does not fit, and then nothing has changed.
Loaded load(const std::filesystem::path& path, ModelRef model, const LoadOptions& options = {});
/// Also restores the optimiser's state and the generators, so that training goes on as if it had never stopped.
Loaded load(const std::filesystem::path& path, ModelRef model, const OptimiserState& state);

/// The same two, from a file's bytes, which are not needed afterwards.
Loaded load(std::span<const std::byte> bytes, ModelRef model, const LoadOptions& options = {});
Loaded load(std::span<const std::byte> bytes, ModelRef model, const OptimiserState& state);

}  // namespace fluxnn
