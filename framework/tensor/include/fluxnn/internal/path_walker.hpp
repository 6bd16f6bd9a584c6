// The walkers that several folders need.
#pragma once

#include <fluxnn/walk.hpp>

namespace fluxnn::detail {

/// A key as a part of a path.
inline std::string name_of(FieldKey key) {
    return key.name.empty() ? std::to_string(key.index) : std::string(key.name);
}

/// A walker that knows where in the model it is.
class PathWalker : public Walker {
public:
    void enter(FieldKey key) override { paths_.push_back(path() + (path().empty() ? "" : ".") + name_of(key)); }
    void leave() override { paths_.pop_back(); }

protected:
    /// Such as "3.body.1.weight". The model's own is empty.
    const std::string& path() const { return paths_.back(); }

private:
    std::vector<std::string> paths_{""};
};

/// Calls `visit(field, trainable)` for each tensor.
template <class Visit>
void for_each_tensor(ModelRef model, const Visit& visit) {
    struct Visitor : Walker {
        explicit Visitor(const Visit& function) : call(function) {}
        void tensor(Tensor& value, bool trainable) override { call(value, trainable); }
        const Visit& call;
    } visitor(visit);
    model.walk(visitor);
}

/// Calls `visit(info)` for each layer, before those inside it.
template <class Visit>
void for_each_layer(ModelRef model, const Visit& visit) {
    struct Visitor : Walker {
        explicit Visitor(const Visit& function) : call(function) {}
        void tensor(Tensor& /*value*/, bool /*trainable*/) override {}
        void layer(const LayerInfo& info) override { call(info); }
        const Visit& call;
    } visitor(visit);
    model.walk(visitor);
}

}  // namespace fluxnn::detail
