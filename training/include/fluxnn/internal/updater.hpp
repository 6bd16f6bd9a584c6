#pragma once

#include <fluxnn/internal/recipe.hpp>
#include <fluxnn/update.hpp>

#include <unordered_map>

namespace fluxnn::detail {

/// Positions among an Updater's parameters, in rising order.
using Slots = std::vector<std::size_t>;

/// What an OptimiserState is a handle to.
class Updater : public std::enable_shared_from_this<Updater> {
public:
    /// What the state holds for one parameter.
    struct Slot {
        Tensor parameter;
        std::string path;
        bool frozen = false;
        std::vector<UpdateItem> items{};   ///< one for each stage, without the gradient that comes from outside
        std::vector<RuleArrays> custom{};  ///< one for each stage, empty for a built-in one
    };

    Updater(const Optimiser& rule, ModelRef model);

    const Optimiser& rule() const { return rule_; }
    const std::vector<Slot>& slots() const { return slots_; }
    bool contains(const Tensor& parameter) const { return positions_.contains(parameter.id()); }
    /// The parameters of `part`. One that the state lacks is an ArgumentError.
    Slots slots_of(std::string_view caller, ModelRef part) const;
    Slots all_slots() const;
    std::vector<StateArray> arrays(std::size_t slot) const;

    void set_frozen(const Slots& slots, bool frozen);
    /// Goes up whenever the frozen set may have changed.
    std::uint64_t freezes() const { return freezes_; }
    bool has_number(std::string_view name) const;
    void set_number(const Slots& slots, std::string_view name, double value);

    /// Takes one gradient for each slot, none where there is to be no update, and leaves them all none. With `check`, a
    /// gradient that is not finite is an error.
    void apply(std::vector<Tensor>& gradients, bool check = false);

private:
    /// The kernels' arguments for the slots on one device that have a gradient.
    struct Batch {
        Device device;
        Slots slots{};
        std::vector<std::vector<UpdateItem>> stages{};
    };

    const std::vector<Stage>& stages() const { return rule_.recipe().stages; }
    void add_stage(const Stage& stage);
    void check_and_plan(std::vector<Tensor>& gradients);
    void run_stage(std::size_t stage);
    void run_custom_stage(std::size_t stage);
    std::vector<std::pair<Tensor, Tensor>> back_up() const;

    Optimiser rule_;
    std::vector<Slot> slots_;
    std::unordered_map<std::uint64_t, std::size_t> positions_;
    std::vector<const Storage*> storages_;  ///< of the parameters, sorted
    std::uint64_t freezes_ = 0;
    std::vector<bool> planned_;  ///< which slots are in `batches_`
    std::vector<Batch> batches_;
};

}  // namespace fluxnn::detail
