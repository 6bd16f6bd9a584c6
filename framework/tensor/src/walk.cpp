#include <fluxnn/internal/path_walker.hpp>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <iomanip>
#include <unordered_map>
#include <unordered_set>

namespace fluxnn {
namespace {

struct PathCollector : detail::PathWalker {
    void tensor(Tensor& value, bool trainable) override { found.push_back({path(), value, trainable}); }

    std::vector<NamedTensor> found;
};

struct ModeCollector : Walker {
    void tensor(Tensor& /*value*/, bool /*trainable*/) override {}
    void mode(Mode& mode) override { found.push_back(mode); }

    std::vector<Mode> found;
};

void set_modes(ModelRef model, Mode::Setting setting, bool fixed) {
    for (const Mode& mode : modes(model)) {
        mode.set(fixed ? setting : Mode::Setting::automatic);
    }
}

}  // namespace

std::string_view detail::next_field_name(std::string_view& names) {
    const std::string_view name = names.substr(0, names.find_first_of(", "));
    names.remove_prefix(std::min(names.find_first_not_of(", ", name.size()), names.size()));
    return name;
}

std::string detail::shortest_text(double number) {
#ifdef __cpp_lib_to_chars
    std::array<char, 32> digits{};
    return {digits.data(), std::to_chars(digits.data(), digits.data() + digits.size(), number).ptr};
#else  // the same text, since macOS 12 has no to_chars for it
    std::string scientific = text(number);
    for (int decimals = 0; std::isfinite(number) && decimals <= 16; ++decimals) {
        scientific = text(std::scientific, std::setprecision(decimals), number);
        std::istringstream in(scientific);
        in.imbue(std::locale::classic());
        if (double back = 0; in >> back, back == number) {
            const int exponent = std::stoi(scientific.substr(scientific.find('e') + 1));
            const std::string fixed = text(std::fixed, std::setprecision(std::max(decimals - exponent, 0)), number);
            return fixed.size() <= scientific.size() ? fixed : scientific;
        }
    }
    return scientific;
#endif
}

void detail::walk_entries(Walker& walker, std::vector<MapEntry> entries, bool sort, void (*walk)(Walker&, void*)) {
    if (sort) {
        std::ranges::sort(entries, {}, [](const MapEntry& entry) { return std::tie(entry.name, entry.index); });
    }
    std::unordered_map<std::string_view, int> uses;
    for (const MapEntry& entry : entries) {
        // An empty name would mean a position, and a multimap repeats its keys.
        std::string name = entry.name.empty() ? "\"\"" : entry.name;
        if (const int use = ++uses[entry.name]; use > 1) {
            name += '#' + std::to_string(use);
        }
        walker.enter({name, entry.index, true});
        walk(walker, entry.value);
        walker.leave();
    }
}

std::vector<NamedTensor> named_tensors(ModelRef model) {
    PathCollector collector;
    model.walk(collector);
    return std::move(collector.found);
}

std::vector<Tensor> trainables(ModelRef model) {
    std::vector<Tensor> found;
    std::unordered_set<std::uint64_t> seen;
    detail::for_each_tensor(model, [&](const Tensor& value, bool trainable) {
        if (trainable && is_floating(value.dtype()) && seen.insert(value.id()).second) {
            found.push_back(value);
        }
    });
    return found;
}

std::vector<Mode> modes(ModelRef model) {
    ModeCollector collector;
    model.walk(collector);
    return std::move(collector.found);
}

void testmode(ModelRef model, bool fixed) { set_modes(model, Mode::Setting::test, fixed); }
void trainmode(ModelRef model, bool fixed) { set_modes(model, Mode::Setting::train, fixed); }

}  // namespace fluxnn
