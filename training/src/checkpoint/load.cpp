#include <fluxnn/internal/backend.hpp>
#include <fluxnn/internal/output.hpp>
#include <fluxnn/internal/safetensors.hpp>
#include <fluxnn/internal/updater.hpp>

#include <set>

#include "checkpoint/contents.hpp"
#include "checkpoint/renaming.hpp"

namespace fluxnn {

using namespace detail;

namespace {

namespace names = checkpoint_names;

/// What `load` reads: a safetensors file, or tensors in memory. Either must outlive this object.
class Source {
public:
    struct Entry {
        Shape shape;
        std::optional<DType> dtype;  ///< absent if no tensor can hold it
        std::string type_name;       ///< for a message
    };

    Source(const Input& file) : header(read_safetensors_header(file)), file_(&file) {
        for (const auto& [name, entry] : header.entries) {
            entries.emplace(name, entry.type ? Entry{entry.shape, natural_dtype(*entry.type), entry.dtype}
                                             : Entry{entry.shape, std::nullopt, quote(entry.dtype)});
        }
    }

    Source(const TensorMap& tensors) : tensors_(&tensors) {
        for (const auto& [name, value] : tensors) {
            if (value.is_none()) {
                throw ArgumentError("load",
                                    text("the map's ", quote(name, 1000),
                                         " is none. Reading a name that is not there with [] makes such an entry."));
            }
            if (value.device() == Device::shape_only()) {
                throw DeviceError("load", text("the map's ", quote(name, 1000), " has a shape but no values"));
            }
            entries.emplace(name, Entry{value.shape(), value.dtype(), text(value.dtype())});
        }
    }

    const char* kind() const { return file_ != nullptr ? "file" : "map"; }

    /// An entry that has a `dtype`, row-major on the host. It is always a copy, because a map may hold the very tensors
    /// that are about to be overwritten.
    Tensor read(const std::string& name) const {
        return file_ != nullptr ? read_entry(*file_, header.entries.at(name))
                                : dense(copy_to_device(tensors_->at(name), Device::cpu()));
    }

    /// Fails if it is damaged.
    void verify() const {
        if (file_ != nullptr) {
            verify_checksum(*file_, header);
        }
    }

    template <class... Parts>
    [[noreturn]] void fail(const Parts&... cause) const {
        if (file_ != nullptr) {
            file_->fail(cause...);
        }
        throw ArgumentError("load, of a TensorMap", text(cause...));
    }

    SafetensorsHeader header;  ///< empty for a map
    std::map<std::string, Entry> entries;

private:
    const Input* file_ = nullptr;
    const TensorMap* tensors_ = nullptr;
};

/// Checks everything, then reads everything, and only then touches the model.
class Loading {
public:
    Loading(const Source& source, ModelRef model, CheckpointContents::States states, const LoadOptions& options)
        : source_(source),
          options_(options),
          states_(states),
          version_(checked_version()),
          old_paths_(version_ == 1 ? version_1_paths(model) : Metadata()),
          contents_(model, states, [&](const std::string& name) { return source.entries.contains(name); }) {
        check_options();
        read_metadata();
        match_entries();
        find_missing();
        if (options.check_geometry && version_ > 0) {
            compare_kinds();
            compare_geometry();
        }
    }

    Loaded run() {
        if (!refusals_.empty() || (matches_.empty() && !(loaded_.missing.empty() && loaded_.misshapen.empty()))) {
            source_.fail("it does not fit the model, which is unchanged.",
                         refusals_.empty() ? "\n  no name and shape match" : refusals_);
        }
        std::size_t staged_bytes = 0;
        for (const auto& [destination, values] : stage()) {
            // Neither branch allocates, so neither can fail halfway through the model.
            if (values.device() == destination.device()) {
                copyto(destination, values);
            } else {
                backend_of(destination).upload(destination, memory_of(values));
                mark_overwritten(destination);
            }
            staged_bytes += byte_count(values);
        }
        contents_.restore(source_.header.metadata);
        for (std::size_t i = 0; version_ == 1 && i < states_.size(); ++i) {
            states_[i].updater().share_counts();
        }
        if (constexpr std::size_t worth_returning = 16 << 20; staged_bytes > worth_returning) {
            release_cached_memory();
        }
        return std::move(loaded_);
    }

private:
    struct Match {
        std::string stored_name;
        Tensor destination;
    };

    std::string current(const std::string& name) const {
        return old_paths_.empty() ? name : current_name(name, old_paths_);
    }

    bool is_skipped(std::string_view name) const {
        return std::ranges::any_of(skipped_, [&](const std::string& part) { return is_under(name, part); });
    }

    bool model_has(const std::string& part) const {
        const auto is_in_part = [&](const auto& item) { return is_under(item.first, part); };
        return std::ranges::any_of(contents_.tensors, is_in_part) ||
               std::ranges::any_of(contents_.geometry, is_in_part) || std::ranges::any_of(contents_.kinds, is_in_part);
    }

    void check_options() {
        if (std::ranges::any_of(options_.ignore, &std::string::empty)) {
            throw ArgumentError("load", "an empty name in .ignore would leave out everything");
        }
        for (const std::string& part : options_.skip) {
            skipped_.push_back(model_has(part) ? part : current(part));
            if (part.empty() || !model_has(skipped_.back())) {
                throw ArgumentError("load", "the model has no part " + quote(part) + " to skip");
            }
        }
    }

    template <class T = std::int64_t>
    std::optional<T> number(const std::string& key) const {
        const auto found = source_.header.metadata.find(key);
        if (found == source_.header.metadata.end()) {
            return std::nullopt;
        }
        const std::optional<T> value = parse_number<T>(found->second);
        if (!value) {
            source_.fail("its metadata is damaged: ", key, " is ", quote(found->second));
        }
        return value;
    }

    /// 0 for a file of another program.
    std::int64_t checked_version() const {
        const std::int64_t version = number(names::version).value_or(0);
        if (version > names::current_version) {
            source_.fail("it has format version ", version, ", but this fluxnn reads up to ", names::current_version,
                         ". Upgrade fluxnn.");
        }
        source_.verify();
        if (!states_.empty() && !source_.entries.contains(names::generator)) {
            source_.fail("it holds no optimiser state. Leave out the state to load the weights alone.");
        }
        return version;
    }

    void read_metadata() {
        loaded_.step = number(names::step).value_or(0);
        loaded_.position = {number(names::epoch).value_or(0),
                            number(names::batch).value_or(0),
                            number(names::row),
                            number(names::rows),
                            number<std::uint64_t>(names::seed),
                            number(names::drawn) == 1};
        for (const auto& [key, value] : source_.header.metadata) {
            if (!key.starts_with(names::reserved)) {
                loaded_.metadata.emplace(key, value);
            }
        }
    }

    /// Reports a misfit, which only a partial load lets pass.
    void note(std::vector<std::string>& list, std::string_view kind, const std::string& name,
              std::string_view detail = "") {
        list.push_back(name);
        if (!options_.partial) {
            refusals_ += text("\n  ", kind, ": ", quote(name, 1000), detail);
        }
    }

    void match_entries() {
        for (const auto& [stored_name, entry] : source_.entries) {
            if ((stored_name.starts_with(names::reserved) && states_.empty()) || is_ignored(stored_name, options_)) {
                continue;
            }
            const std::string name = current(renamed_tensor(stored_name, options_));
            if (is_skipped(name)) {
                continue;
            }
            const std::string origin = name == stored_name ? "" : ", renamed from " + quote(stored_name, 1000);
            const auto found = contents_.tensors.find(name);
            if (found == contents_.tensors.end()) {
                if (name != "num_batches_tracked" && !name.ends_with(".num_batches_tracked")) {
                    note(loaded_.unexpected, "unexpected", name, origin);
                }
                continue;
            }
            const Tensor& destination = found->second;
            offered_.insert(destination.id());
            const auto kind = [](DType dtype) { return is_floating(dtype) ? DType::float32 : dtype; };
            if (entry.shape != destination.shape() || !entry.dtype || kind(*entry.dtype) != kind(destination.dtype())) {
                note(loaded_.misshapen, "misshapen", name,
                     text(origin, origin.empty() ? " is " : ", is ", entry.type_name, entry.shape, " in the ",
                          source_.kind(), ", but ", destination.dtype(), destination.shape(), " in the model"));
            } else if (!matches_.emplace(name, Match{stored_name, destination}).second) {
                throw ArgumentError("load", text("renaming gives ", quote(matches_.at(name).stored_name, 1000), " and ",
                                                 quote(stored_name, 1000), " the same name, ", quote(name, 1000)));
            }
        }
    }

    /// One name is enough for a shared parameter.
    void find_missing() {
        for (const auto& [name, value] : contents_.tensors) {
            const bool is_derived = version_ == 1 && name.ends_with("AccumGrad.used");  // which that version lacks
            if (!offered_.contains(value.id()) && !is_skipped(name) && !is_derived) {
                note(loaded_.missing, "missing", name);
            }
        }
    }

    /// What the metadata says of layers under a prefix, by their paths in the model.
    std::multimap<std::string, std::string> saved_facts(std::string_view prefix) const {
        std::multimap<std::string, std::string> facts;
        for (const auto& [key, fact] : source_.header.metadata) {
            if (key.starts_with(prefix) && !is_ignored(key.substr(prefix.size()), options_)) {
                facts.emplace(current(renamed_layer(key.substr(prefix.size()), options_)), fact);
            }
        }
        return facts;
    }

    void compare_kinds() {
        const auto saved = saved_facts(names::kind);
        for (const auto& [layer, kind] : contents_.kinds) {
            // Renaming may bring several of the file's layers to one path, as when it drops a container's name.
            const auto [first, last] = saved.equal_range(layer);
            if (first == last || is_skipped(layer) ||
                std::any_of(first, last, [&now = kind](const auto& fact) { return fact.second == now; })) {
                continue;
            }
            const auto is_inside = [&path = layer](const auto& match) { return is_under(match.first, path); };
            if (!options_.partial || std::ranges::any_of(matches_, is_inside)) {
                refusals_ += text("\n  kind: layer ", quote(layer, 1000), " is ", quote(first->second),
                                  " in the file, but ", quote(kind), " in the model");
            }
        }
    }

    void compare_geometry() {
        std::map<std::string, std::array<std::string, 2>> layers;
        for (const auto& [layer, geometry] : saved_facts(names::geometry)) {
            layers[layer][0] = geometry;
        }
        for (const auto& [layer, geometry] : contents_.geometry) {
            layers[layer][1] = geometry;
        }
        for (const auto& [layer, sides] : layers) {
            const auto& [saved, now] = sides;
            if (saved != now && !is_skipped(layer) && !(options_.partial && (saved.empty() || now.empty()))) {
                refusals_ += text("\n  geometry: layer ", quote(layer, 1000), " has ",
                                  saved.empty() ? "none" : quote(saved, 1000), " in the file, but ",
                                  now.empty() ? "none" : quote(now, 1000), " in the model");
            }
        }
    }

    Tensor read_values(const std::string& name, const std::string& stored_name, DType dtype) const {
        const Tensor stored = source_.read(stored_name);
        if (const std::optional<double> value = value_too_large(stored, dtype)) {
            source_.fail(quote(name), " holds ", *value, ", which is too large for ", dtype,
                         ". The model is unchanged; load into f64(model) instead.");
        }
        return stored.dtype() == dtype ? stored : copy_of(stored, dtype, Layout::channels_first);
    }

    /// Each destination once, with its new values.
    std::vector<std::pair<Tensor, Tensor>> stage() const {
        std::vector<std::pair<Tensor, Tensor>> staged;
        std::map<std::uint64_t, std::pair<std::string_view, Tensor>> first_by_id;
        for (const auto& [name, match] : matches_) {
            const Tensor& destination = match.destination;
            check_writable("load, for " + name, destination);
            if (!has_data(destination)) {
                continue;
            }
            const Tensor values = read_values(name, match.stored_name, destination.dtype());
            const auto [first, is_new] =
                first_by_id.emplace(destination.id(), std::pair{std::string_view(name), values});
            if (is_new) {
                const bool direct = destination.device() == Device::cpu() || is_dense(destination);
                staged.emplace_back(destination, direct ? values : copy_to_device(values, destination.device()));
            } else if (HostBytes("load", values).view() != HostBytes("load", first->second.second).view()) {
                source_.fail(quote(first->second.first), " and ", quote(name),
                             " differ, but are one shared parameter in the model");
            }
        }
        return staged;
    }

    const Source& source_;
    const LoadOptions& options_;
    CheckpointContents::States states_;
    std::int64_t version_;
    Metadata old_paths_;
    CheckpointContents contents_;
    std::vector<std::string> skipped_;
    std::map<std::string, Match> matches_;
    std::set<std::uint64_t> offered_;  // the model's tensors that the file names
    std::string refusals_;
    Loaded loaded_;
};

}  // namespace

Loaded load(const std::filesystem::path& path, AnyModel model, const LoadOptions& options) {
    return Loading(Input(path), model.ref, {}, options).run();
}

Loaded load(const std::filesystem::path& path, AnyModel model, const OptimiserStates& states) {
    return Loading(Input(path), model.ref, states.list, {}).run();
}

Loaded load(std::span<const std::byte> bytes, AnyModel model, const LoadOptions& options) {
    return Loading(Input(bytes), model.ref, {}, options).run();
}

Loaded load(std::span<const std::byte> bytes, AnyModel model, const OptimiserStates& states) {
    return Loading(Input(bytes), model.ref, states.list, {}).run();
}

Loaded load(const TensorMap& tensors, AnyModel model, const LoadOptions& options) {
    return Loading(tensors, model.ref, {}, options).run();
}

}  // namespace fluxnn
