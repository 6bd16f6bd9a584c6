#include <fluxnn/creation.hpp>
#include <fluxnn/internal/checks.hpp>
#include <fluxnn/internal/path_walker.hpp>
#include <fluxnn/internal/tape.hpp>
#include <fluxnn/internal/transformed.hpp>

namespace fluxnn {

using namespace detail;

namespace {

std::uint64_t id_of(const Gradients::Entry& entry) { return entry.target.id(); }

}  // namespace

Gradients::Gradients(std::vector<Entry> entries, UnnamedField unnamed_field)
    : entries_(std::move(entries)), unnamed_field_(std::move(unnamed_field)) {
    std::ranges::sort(entries_, {}, id_of);
}

const Gradients::Entry* Gradients::find(const Tensor& target) const {
    const auto found = std::ranges::lower_bound(entries_, target.id(), {}, id_of);
    return found != entries_.end() && id_of(*found) == target.id() ? &*found : nullptr;
}

const Gradients::Entry& Gradients::entry(const Tensor& target) const {
    const Entry* found = find(target);
    if (found == nullptr) {
        throw ArgumentError(
            "Gradients",
            text("this tensor of shape ", target.shape(),
                 " was not among the targets. Views, and the results of to, f64 and deepcopy, are other tensors."));
    }
    return *found;
}

Tensor Gradients::operator[](const Tensor& target) const {
    const Tensor& gradient = entry(target).gradient;
    return gradient.is_none() ? zeros_like(target) : gradient;
}

void GradientTargets::add(const Tensor& target) {
    check_floating("gradient", target);
    tensors.push_back(target);
}

void GradientTargets::add(ModelRef model) {
    const std::vector<Tensor> parameters = trainables(model);
    tensors.insert(tensors.end(), parameters.begin(), parameters.end());
    for (const Tensor& parameter : parameters) {
        models += parameter.id();
    }
    for_each_layer(model, [&](const LayerInfo& /*layer*/) { are_trained = true; });
}

void detail::check_fields_are_named(std::string_view caller, const Gradients& grads, std::uint64_t first_later_id) {
    if (const auto& [id, use] = grads.unnamed_field(); id != 0 && id < first_later_id) {
        throw ArgumentError(caller, text("the model holds and uses a tensor that no FLUXNN_LAYER names, ", use,
                                         ". It would never be trained, moved or saved. Name its field, and make that a "
                                         "Buffer if it is a constant."));
    }
}

Tensor ignore_derivatives(const Tensor& x) { return x.is_none() ? x : alias(x); }

Tensor custom_gradient(const Tensor& result, const std::vector<Tensor>& inputs, Pullback pullback) {
    if (!pullback) {
        throw ArgumentError("custom_gradient", "the pullback is empty");
    }
    // What the pullback has captured is out of sight, but it is most likely these.
    std::vector<Saved> saved(inputs.begin(), inputs.end());
    saved.emplace_back(result);
    return record("custom_gradient", alias(result), inputs,
                  [saved = std::move(saved), pullback = std::move(pullback)](Backward& back) {
                      std::vector<Tensor> originals = transformed(saved, &Saved::operator*);
                      originals.pop_back();
                      const std::vector<Tensor> gradients = pullback(back.dy);
                      if (gradients.size() != originals.size()) {
                          throw ArgumentError("custom_gradient", text("the pullback returned ", gradients.size(),
                                                                      " gradients for ", originals.size(), " inputs"));
                      }
                      for (std::size_t i = 0; i < gradients.size(); ++i) {
                          if (back.wants(i) && !gradients[i].is_none()) {
                              check_shape("custom_gradient", text("the gradient of input ", i), gradients[i],
                                          originals[i].shape());
                              check_alike("custom_gradient", originals[i], gradients[i]);
                              back.give(i, [&] { return gradients[i]; });
                          }
                      }
                  });
}

bool is_training(const Mode& mode) {
    if (const Mode::Setting setting = mode.get(); setting != Mode::Setting::automatic) {
        return setting == Mode::Setting::train;
    }
    if (is_training() && !is_training_a_model()) {
        throw ArgumentError("gradient",
                            "this layer acts differently in training, and the gradient's targets are bare tensors, so "
                            "either mode may be meant. Call testmode(model) first, as for a saliency map or a "
                            "Jacobian, or trainmode(model).");
    }
    return is_training();
}

}  // namespace fluxnn
