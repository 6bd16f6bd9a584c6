// What an Optimiser is made of.
#pragma once

#include <fluxnn/internal/update_op.hpp>
#include <fluxnn/update.hpp>

namespace fluxnn::detail {

/// A field of UpdateNumbers that belongs to the state, under its name there.
struct NumberField {
    std::string_view name;
    double UpdateNumbers::*member;
};

/// An ArgumentError if `value` is outside the range of the number of this name.
void check_number(std::string_view caller, std::string_view name, double value);

/// A view of one number of a row of UpdateNumbers, and with a length in `shape` of that number in the rows that follow.
Tensor number_view(const Tensor& row, double UpdateNumbers::*number, const Shape& shape = {});

/// An array of a built-in rule, shaped like the parameter.
struct Moment {
    std::string_view name;
    double initial = 0;
};

/// One rule of a chain: a built-in `rule`, or else a `custom` one, whose result `rule` passes on.
struct Stage {
    std::string name;
    UpdateRule rule = UpdateRule::pass;
    UpdateNumbers numbers{};
    std::vector<NumberField> fields{};
    std::vector<Moment> moments{};  ///< at most `max_moments`
    ErasedRule custom{};            ///< a rule that is written in ops
    bool is_ours = false;           ///< so its `custom` neither throws nor makes a bad gradient good

    bool is_users() const { return custom.apply && !is_ours; }
    /// Null if it has no number of this name.
    const NumberField* field(std::string_view number) const {
        const auto found = std::ranges::find(fields, number, &NumberField::name);
        return found != fields.end() ? &*found : nullptr;
    }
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
