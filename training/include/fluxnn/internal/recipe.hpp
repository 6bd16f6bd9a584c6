// What an Optimiser is made of.
#pragma once

#include <fluxnn/internal/kernel_options.hpp>
#include <fluxnn/update.hpp>

namespace fluxnn::detail {

/// A field of UpdateNumbers that belongs to the state, under its name there.
struct NumberField {
    std::string_view name;
    double UpdateNumbers::*member;
};

/// An ArgumentError if `value` is outside the range of the number of this name.
void check_number(std::string_view caller, std::string_view name, double value);

/// One rule of a chain.
struct Stage {
    std::string name;
    UpdateRule rule = UpdateRule::pass;
    UpdateNumbers numbers{};
    std::vector<NumberField> fields{};
    std::vector<std::string_view> moments{};  ///< the names of the first and second, if it has them
    double initial_moment = 0;
    ErasedRule custom{};  ///< a user's rule, whose result `rule` passes on; or empty
};

/// Combines gradients with those of other processes, before any stage. A step that has one cannot be replayed.
class GradientExchange {
public:
    virtual ~GradientExchange() = default;
    /// Called at the end of `setup`.
    virtual void start(const OptimiserState& state) = 0;
    /// There is one gradient for each parameter of `state`: none where this process has nothing to add.
    virtual void combine(const OptimiserState& state, std::vector<Tensor>& gradients) = 0;
    /// Called when this process has run out of batches, while others may have more.
    virtual void finish() = 0;
};

struct Recipe {
    std::string description;
    std::vector<Stage> stages;
    bool is_chain = false;
    std::shared_ptr<GradientExchange> exchange{};
};

}  // namespace fluxnn::detail
