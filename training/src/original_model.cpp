#include "original_model.hpp"

#include <fluxnn/internal/tensors.hpp>
#include <fluxnn/internal/text.hpp>

namespace fluxnn::detail {
namespace {

struct Uncounter : Walker {
    void tensor(Tensor& value, bool trainable) override {
        if (trainable) {
            value = uncounted_copy(value);
        }
    }
};

}  // namespace

OriginalModel::OriginalModel(ModelRef copy) {
    for (const auto& [path, value, trainable] : named_tensors(copy)) {
        if (trainable) {
            parameters_.push_back({path, value.shared_data()});
        }
    }
    Uncounter uncounter;
    copy.walk(uncounter);
    check();
}

void OriginalModel::check() {
    const auto is_dropped = [](const Parameter& x) { return x.handles > 0 && x.data.expired(); };
    const auto is_kept = [](const Parameter& x) { return x.handles > 0 && x.data.use_count() >= x.handles; };
    if (const auto dropped = std::ranges::find_if(parameters_, is_dropped); dropped != parameters_.end()) {
        if (std::ranges::any_of(parameters_, is_kept)) {
            throw ArgumentError("TrainStep", text("the model's ", dropped->path,
                                                  " was replaced after this step had copied the model, so the new one "
                                                  "would never be trained. Call setup again, and make a new step."));
        }
        parameters_.clear();
    }
    for (Parameter& x : parameters_) {
        x.handles = x.data.use_count();
    }
}

}  // namespace fluxnn::detail
