#include <fluxnn/creation.hpp>
#include <fluxnn/internal/checks.hpp>
#include <fluxnn/internal/tape.hpp>

namespace fluxnn {

using namespace detail;

namespace {

std::uint64_t id_of(const Gradients::Entry& entry) { return entry.target.id(); }

}  // namespace

Gradients::Gradients(std::vector<Entry> entries) : entries_(std::move(entries)) {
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

void detail::add_targets(std::vector<Tensor>& targets, const Tensor& target) {
    check_floating("gradient", target);
    targets.push_back(target);
}

void detail::add_targets(std::vector<Tensor>& targets, ModelRef model) {
    const std::vector<Tensor> parameters = trainables(model);
    targets.insert(targets.end(), parameters.begin(), parameters.end());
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
                      std::vector<Tensor> originals;
                      std::ranges::transform(saved, std::back_inserter(originals), &Saved::operator*);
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
    const Mode::Setting setting = mode.get();
    return setting == Mode::Setting::automatic ? is_training() : setting == Mode::Setting::train;
}

}  // namespace fluxnn
