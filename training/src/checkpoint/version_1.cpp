#include "checkpoint/version_1.hpp"

#include "checkpoint/contents.hpp"

namespace fluxnn::detail {
namespace {

class EntryPaths : public Walker {
public:
    void enter(FieldKey key) override {
        const std::string name = key.name.empty() ? std::to_string(key.index) : std::string(key.name);
        auto [old_path, new_path] = paths_.back();
        old_path += (old_path.empty() ? "" : ".") + (key.is_map_key ? std::to_string(key.index) + ".1" : name);
        new_path += (new_path.empty() ? "" : ".") + name;
        if (key.is_map_key) {
            found.emplace(old_path, new_path);
        }
        paths_.emplace_back(std::move(old_path), std::move(new_path));
    }
    void leave() override { paths_.pop_back(); }
    void tensor(Tensor& /*value*/, bool /*trainable*/) override {}

    std::map<std::string, std::string, std::less<>> found;

private:
    std::vector<std::pair<std::string, std::string>> paths_{1};
};

}  // namespace

Version1Names::Version1Names(ModelRef model) {
    EntryPaths paths;
    model.walk(paths);
    entries_ = std::move(paths.found);
}

std::string Version1Names::current(const std::string& name) const {
    std::size_t start = 0;
    for (const std::string& prefix :
         {std::string(checkpoint_names::optimiser) + '.', std::string(checkpoint_names::generator) + '.'}) {
        start = name.starts_with(prefix) ? prefix.size() : start;
    }
    // The longest path that is an entry's, since maps nest.
    for (std::size_t end = name.size(); end != std::string::npos && end > start; end = name.rfind('.', end - 1)) {
        if (const auto found = entries_.find(std::string_view(name).substr(start, end - start));
            found != entries_.end()) {
            return name.substr(0, start) + found->second + name.substr(end);
        }
    }
    return name;
}

}  // namespace fluxnn::detail
