#include "checkpoint/renaming.hpp"

#include <fluxnn/internal/path_walker.hpp>
#include <fluxnn/internal/text.hpp>

#include "checkpoint/contents.hpp"

namespace fluxnn::detail {
namespace {

std::string_view take_first_part(std::string_view& name) {
    const std::string_view part = name.substr(0, name.find('.'));
    name.remove_prefix(std::min(part.size() + 1, name.size()));
    return part;
}

bool is_under_pattern(std::string_view name, std::string_view pattern) {
    while (!pattern.empty() && !name.empty()) {
        const std::string_view wanted = take_first_part(pattern);
        if (take_first_part(name) != wanted && wanted != "*") {
            return false;
        }
    }
    return pattern.empty();
}

std::string with_new_prefix(const std::string& name, const std::vector<Rename>& rules) {
    for (const auto& [from, to] : rules) {
        if (is_under(name, from)) {
            const std::string rest = name.substr(from.empty() ? 0 : std::min(from.size() + 1, name.size()));
            return text(to, to.empty() || rest.empty() ? "" : ".", rest);
        }
    }
    return name;
}

class EntryPaths : public PathWalker {
public:
    void enter(FieldKey key) override {
        PathWalker::enter(key);
        std::string old_path = old_paths_.back();
        old_path += (old_path.empty() ? "" : ".") + (key.is_map_key ? std::to_string(key.index) + ".1" : name_of(key));
        if (key.is_map_key) {
            found.emplace(old_path, path());
        }
        old_paths_.push_back(std::move(old_path));
    }
    void leave() override {
        PathWalker::leave();
        old_paths_.pop_back();
    }
    void tensor(Tensor& /*value*/, bool /*trainable*/) override {}

    Metadata found;

private:
    std::vector<std::string> old_paths_{""};
};

}  // namespace

bool is_under(std::string_view name, std::string_view part) {
    return part.empty() || (name.starts_with(part) && (name.size() == part.size() || name[part.size()] == '.'));
}

bool is_ignored(std::string_view name, const LoadOptions& options) {
    return std::ranges::any_of(options.ignore,
                               [&](const std::string& pattern) { return is_under_pattern(name, pattern); });
}

std::string renamed_tensor(const std::string& name, const LoadOptions& options) {
    const std::string moved = with_new_prefix(name, options.rename);
    return options.rename_with ? options.rename_with(moved) : moved;
}

std::string renamed_layer(const std::string& path, const LoadOptions& options) {
    std::string moved = with_new_prefix(path, options.rename);
    if (!options.rename_with) {
        return moved;
    }
    const std::string weight = options.rename_with(moved.empty() ? "weight" : moved + ".weight");
    const std::size_t last_dot = weight.rfind('.');
    return last_dot == std::string::npos ? "" : weight.substr(0, last_dot);
}

Metadata version_1_paths(ModelRef model) {
    EntryPaths paths;
    model.walk(paths);
    return std::move(paths.found);
}

std::string current_name(const std::string& name, const Metadata& old_paths) {
    std::size_t start = 0;
    for (const std::string& prefix :
         {std::string(checkpoint_names::optimiser) + '.', std::string(checkpoint_names::generator) + '.'}) {
        start = name.starts_with(prefix) ? prefix.size() : start;
    }
    // The longest path that is an entry's, since maps nest.
    for (std::size_t end = name.size(); end != std::string::npos && end > start; end = name.rfind('.', end - 1)) {
        if (const auto found = old_paths.find(name.substr(start, end - start)); found != old_paths.end()) {
            return name.substr(0, start) + found->second + name.substr(end);
        }
    }
    return name;
}

}  // namespace fluxnn::detail
