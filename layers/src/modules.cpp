#include <fluxnn/inspect.hpp>

#include <set>

namespace fluxnn {

std::vector<const void*> detail::layers_of_type(ModelRef model, const std::type_info& type,
                                                ModelRef (*as_model)(const void* layer)) {
    struct AllLayers : Walker {
        void tensor(Tensor& /*value*/, bool /*trainable*/) override {}
        void layer(const LayerInfo& info) override { all.push_back(info); }

        std::vector<LayerInfo> all;
    } walk;
    model.walk(walk);

    std::vector<const void*> found;
    std::set<std::vector<std::uint64_t>> seen;
    for (const LayerInfo& layer : walk.all) {
        if (layer.type_id == nullptr || *layer.type_id != type) {
            continue;
        }
        std::vector<std::uint64_t> ids;
        for (const NamedTensor& part : named_tensors(as_model(layer.object))) {
            ids.push_back(part.value.id());
        }
        if (ids.empty() || seen.insert(ids).second) {
            found.push_back(layer.object);
        }
    }
    return found;
}

}  // namespace fluxnn
