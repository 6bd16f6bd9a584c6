#pragma once

#include <fluxnn/walk.hpp>

namespace fluxnn::detail {

/// A walker that knows where in the model it is.
class PathWalker : public Walker {
public:
    void enter(FieldKey key) override {
        const std::string name = key.name.empty() ? std::to_string(key.index) : std::string(key.name);
        paths_.push_back(path().empty() ? name : path() + '.' + name);
    }
    void leave() override { paths_.pop_back(); }

protected:
    /// Such as "3.body.1.weight". The model's own is empty.
    const std::string& path() const { return paths_.back(); }

private:
    std::vector<std::string> paths_{""};
};

}  // namespace fluxnn::detail
