/// \file
/// Models and training runs as safetensors files, keyed by path in the model, as PyTorch's state_dict is.
#pragma once

#include <fluxnn/array_files.hpp>
#include <fluxnn/data_loader.hpp>
#include <fluxnn/update.hpp>

namespace fluxnn {

/// What is kept beside the tensors, and comes back from `load`.
struct SaveOptions {
    std::int64_t step = 0;    ///< the run's own count, as for a schedule or a log
    DataPosition position{};  ///< where a DataLoader had got to, for its `seek`
    Metadata metadata{};      ///< any text of your own, by name
};

/// One optimiser's state, a braced list of them, or a vector.
struct OptimiserStates {
    /// One optimiser's state, or several in a braced list.
    template <std::convertible_to<OptimiserState> First, std::convertible_to<OptimiserState>... More>
    OptimiserStates(const First& first, const More&... more) : list{first, more...} {}
    /// A vector of optimisers' states.
    template <std::same_as<std::vector<OptimiserState>> List>
    OptimiserStates(List states) : list(std::move(states)) {}

    std::vector<OptimiserState> list;  ///< the states, in the given order
};

/// Saves the parameters and running statistics. The file is replaced only when the new one is whole and synced.
void save(const std::filesystem::path& path, AnyModel model, const SaveOptions& options = {});
/// Saves a model with all that a run needs to go on: the optimisers' states, what is frozen, and the random generators.
///
///     save("run.safetensors", model, state, {.step = 100});
///     save("gan.safetensors", std::tie(generator, critic), {generator_state, critic_state});
void save(const std::filesystem::path& path, AnyModel model, const OptimiserStates& states,
          const SaveOptions& options = {});

/// Replaces the start of the file's names, in whole parts: {"module", ""} drops a prefix, and {"", "body"} adds one.
struct Rename {
    std::string from;  ///< the first parts of a name in the file; empty for every name
    std::string to;    ///< what takes their place in the model's name
};

/// How `load` matches a file's tensors with a model's, and what it may leave out.
struct LoadOptions {
    bool partial = false;             ///< load whatever fits, and report the rest instead of refusing
    std::vector<Rename> rename{};     ///< the first that matches a name applies
    std::vector<std::string> skip{};  ///< parts of the model to leave as they are, such as "fc"
    bool check_geometry = true;       ///< refuse weights that were saved for another kind of layer, stride and so on
    /// The file's names to leave out, as it spells them, by their first parts: "pooler", or "h.*.attn.bias", where *
    /// is any one part.
    std::vector<std::string> ignore{};
    /// From each of the file's names, after `rename`, to the model's.
    std::function<std::string(std::string)> rename_with{};
};

/// What `save` was given and, after a partial load, what did not fit.
struct Loaded : SaveOptions {
    std::vector<std::string> missing{};     ///< in the model, not in the file
    std::vector<std::string> unexpected{};  ///< in the file, not in the model
    std::vector<std::string> misshapen{};   ///< in both, with another shape or kind of element
};

/// Overwrites the model's tensors in place, converting between floating types. It is all or nothing: a FileError lists
/// everything that does not fit, and then nothing has changed.
///
///     load("model.safetensors", encoder, {.rename = {{"bert", ""}}, .ignore = {"cls", "bert.pooler"}});
Loaded load(const std::filesystem::path& path, AnyModel model, const LoadOptions& options = {});
/// Loads a model with its optimisers' states and the generators, so that training goes on as if it had never stopped.
Loaded load(const std::filesystem::path& path, AnyModel model, const OptimiserStates& states);

/// Overwrites the model's tensors in place from a safetensors file's bytes, which are not needed afterwards. It is all
/// or nothing: a FileError lists everything that does not fit.
Loaded load(std::span<const std::byte> bytes, AnyModel model, const LoadOptions& options = {});
/// Loads a model with its optimisers' states and the generators from a file's bytes, so that training can go on.
Loaded load(std::span<const std::byte> bytes, AnyModel model, const OptimiserStates& states);

/// `load` from tensors by name, as after joining or transposing some of a file's. It is all or nothing: an
/// ArgumentError lists everything that does not fit.
///
///     TensorMap weights = read_safetensors("model.safetensors").tensors;
///     weights["fc.weight"] = transpose(weights.at("fc.weight"));
///     load(weights, model);
Loaded load(const TensorMap& tensors, AnyModel model, const LoadOptions& options = {});

}  // namespace fluxnn
