#pragma once

#include <fluxnn/convert.hpp>
#include <fluxnn/gradient.hpp>

namespace fluxnn {
namespace detail {

/// Zeros for each of the model's parameters, once the decay is known to be sound.
std::vector<Buffer> start_average(ModelRef model, double decay);
void update_average(ModelRef average, std::span<const Buffer> remainders, ModelRef model, double decay);

}  // namespace detail

/// An exponential moving average of a model's parameters, which starts as a copy of it. Copies of an average share
/// their tensors, as a layer's do, and `save` takes one beside the model.
///
///     MovingAverage average(model, 0.999);
///     average.update(model);  // after each step
///     const Tensor scores = average.model()(x);
template <class M>
class MovingAverage {
public:
    /// Starts as an independent copy of the model. Each update keeps `decay` of the average, which is from 0 to 1.
    template <class Original>
    MovingAverage(const Original& model, double decay)
        : MovingAverage(deepcopy(detail::owning_copy(model)), detail::start_average(model, decay), decay) {}

    /// Moves each parameter towards the model's, and copies its running statistics and other buffers. A model of
    /// another form is an error, and changes nothing.
    void update(ModelRef model) const { detail::update_average(model_, remainders_, model, decay_); }
    /// The averaged model, which follows later updates. It has its own modes.
    const M& model() const { return model_; }

    /// Shows a walker the average's tensors, as FLUXNN_LAYER does for a layer. Call `ModelRef::walk` instead.
    void fluxnn_walk(Walker& walker) {
        detail::walk_layer(walker, *this, "MovingAverage", "model, remainders", model_, remainders_);
    }

private:
    MovingAverage(M copy, std::vector<Buffer> remainders, double decay)
        : model_(std::move(copy)), remainders_(std::move(remainders)), decay_(decay) {}

    M model_;
    /// What rounding has dropped from each parameter. Without it, a slow average would stop short of its goal.
    std::vector<Buffer> remainders_;
    double decay_;
};

/// Deduces the averaged model's type. For a tuple of references, it is a tuple that owns its parts.
template <class M>
MovingAverage(const M& model, double) -> MovingAverage<decltype(detail::owning_copy(model))>;

}  // namespace fluxnn
