#include "checkpoint/renaming.hpp"

#include <fluxnn/internal/text.hpp>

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

}  // namespace fluxnn::detail
