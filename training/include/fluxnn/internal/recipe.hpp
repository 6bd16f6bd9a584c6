// What an Optimiser is made of.
#pragma once

#include <fluxnn/internal/kernel_options.hpp>
#include <fluxnn/optimisers.hpp>

namespace fluxnn::detail {

class Updater;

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
    /// There is one gradient for each parameter of `updater`: none where this process has nothing to add.
    virtual void combine(const std::shared_ptr<Updater>& updater, std::vector<Tensor>& gradients) = 0;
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
