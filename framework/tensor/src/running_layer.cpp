#include <fluxnn/internal/context.hpp>
#include <fluxnn/internal/path_walker.hpp>
#include <fluxnn/running_layer.hpp>

namespace fluxnn::detail {
namespace {

/// Where one layer lies in a model.
class Finder : Walker {
public:
    Finder(ModelRef model, RunningLayer::Identity wanted) : wanted_(wanted) { model.walk(*this); }

    std::optional<LayerInfo> found;
    std::string_view model_type;
    std::string path;       ///< such as ".body.0", and empty for the model itself
    std::string subscript;  ///< such as "[2]", for a container's child

private:
    void tensor(Tensor& /*value*/, bool /*trainable*/) override {}
    void enter(FieldKey key) override { keys_.push_back(key); }
    void leave() override { keys_.pop_back(); }

    void layer(const LayerInfo& info) override {
        model_type = keys_.empty() ? info.type : model_type;
        // Short of the very type it is the innermost at that address, since a layer may run as its base class.
        if (info.object != wanted_.object || (found && *found->type_id == *wanted_.type)) {
            return;
        }
        found = info;
        path.clear();
        for (const FieldKey& key : keys_) {
            const std::string step = name_of(key);
            path += '.' + step;
            subscript = key.name.empty() ? '[' + step + ']' : model_type == "Chain" ? "[\"" + step + "\"]" : "";
        }
    }

    RunningLayer::Identity wanted_;
    std::vector<FieldKey> keys_;
};

std::string joined(const std::string& a, const std::string& b) { return a.empty() || b.empty() ? a + b : a + ' ' + b; }

}  // namespace

/// The way to a layer from the outermost model that holds it.
struct RunningLayer::Route {
    std::string caller{};  ///< the place of whatever called that model
    std::string path{};    ///< "Chain.1.body.0"
    std::string steps{};   ///< "Chain[1] Parallel[0]", which serves unless the way has a field
    bool has_field = false;

    void extend(const Finder& step, Kind from) {
        if (!step.path.empty()) {
            const std::string type(step.model_type);
            path += !path.empty() ? step.path : type.empty() ? step.path.substr(1) : type + step.path;
            steps = joined(steps, type + step.subscript);
            has_field = has_field || from != Kind::container;
        }
    }
    std::string text() const { return joined(caller, has_field ? path : steps); }
};

RunningLayer::RunningLayer(ModelRef layer, Identity identity, Kind kind)
    : layer_(layer), identity_(identity), kind_(kind), outer_(context.layer) {
    if (outer_ == nullptr || outer_->kind_ != Kind::whole) {
        context.layer = this;
    }
}

RunningLayer::~RunningLayer() {
    context.layer = outer_;
    if (outer_ != nullptr && outer_->kind_ == Kind::open) {
        outer_->finished_ = identity_;
    }
}

bool RunningLayer::is_any() { return context.layer != nullptr; }

bool RunningLayer::is_inside(std::string_view type) {
    for (const RunningLayer* layer = context.layer; layer != nullptr; layer = layer->outer_) {
        if (Finder(layer->layer_, {}).model_type == type) {
            return true;
        }
    }
    return false;
}

RunningLayer::Route RunningLayer::route() const {
    for (const RunningLayer* holder = outer_; holder != nullptr; holder = holder->outer_) {
        if (const Finder step(holder->layer_, identity_); step.found) {
            Route way = holder->route();
            way.extend(step, holder->kind_);
            return way;
        }
    }
    return {.caller = outer_ != nullptr ? outer_->route().text() : ""};
}

std::string RunningLayer::place() const {
    // A user's own ops belong to no field, but the field that ran before them narrows the search.
    Route way = route();
    std::string own = way.text();
    const Finder last(layer_, finished_);
    if (last.path.empty()) {
        return own;
    }
    way.extend(last, kind_);
    return joined(own, "(after " + way.path + ')');
}

void RunningLayer::trace(Error& error) const {
    if (context.layer == this && !error.is_traced()) {
        error.trace(place());
    }
}

std::string RunningLayer::name() {
    if (context.layer == nullptr) {
        return "";
    }
    const std::optional<LayerInfo> self = Finder(context.layer->layer_, context.layer->identity_).found;
    return joined(context.layer->place(), self && self->describe != nullptr ? self->describe(self->object) : "");
}

}  // namespace fluxnn::detail
