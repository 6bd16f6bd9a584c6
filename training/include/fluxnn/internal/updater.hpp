#pragma once

#include <fluxnn/internal/planner.hpp>
#include <fluxnn/internal/recipe.hpp>
#include <fluxnn/internal/tensors.hpp>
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
        std::size_t rule = 0;  ///< its place among the rules
        bool frozen = false;
        bool started = false;  ///< whether the built-in stages have their arrays, which come with the first update
        std::vector<UpdateItem> items{};   ///< one for each stage, without the gradient that comes from outside
        std::vector<RuleArrays> arrays{};  ///< each stage's moments, or the arrays of a user's rule
        /// The latest rates that `setup` or `adjust` gave this parameter and the whole model, for `rescale`.
        std::array<double, 2> proportion{};
    };

    Updater(const Optimiser& rule, ModelRef model, const std::vector<PartRule>& parts);

    /// The whole model's, and then those of its parts.
    const std::vector<Optimiser>& rules() const { return rules_; }
    const std::vector<Stage>& stages(std::size_t rule) const { return rules_[rule].recipe().stages; }
    const std::vector<Slot>& slots() const { return slots_; }
    bool contains(const Tensor& parameter) const { return positions_.contains(parameter.id()); }
    /// The parameters of `part`. One that the state lacks is an ArgumentError.
    Slots slots_of(std::string_view caller, ModelRef part) const;
    Slots all_slots() const;
    /// A slot must have started to give its moments.
    std::vector<StateArray> arrays(std::size_t slot, bool with_moments) const;

    bool has_moments(std::size_t slot) const;
    /// Makes a slot's moments, unless it has them.
    void start(std::size_t slot);
    /// Starts all that an update of these slots can touch. Done ahead, it leaves a first step the same as the rest.
    void start_for_update(const Slots& slots);
    /// Sets the moments that a slot has to their first values. They stay where they are, for any replay of a step.
    void reset_moments(std::size_t slot);
    /// For numbers from format version 1, in which AccumGrad counted each parameter's gradients apart.
    void share_counts();

    void set_frozen(const Slots& slots, bool frozen);
    /// Tensors from this id on were made after `setup`.
    std::uint64_t first_later_id() const { return first_later_id_; }
    /// Goes up whenever the frozen set may have changed.
    std::uint64_t freezes() const { return freezes_; }
    bool has_number(const Slots& slots, std::string_view name) const;
    void set_number(const Slots& slots, std::string_view name, double value);
    /// Notes a rate that the user gave these slots, which may be all.
    void set_proportion(const Slots& slots, double eta);
    /// A slot's `proportion` itself, as a tensor.
    Tensor proportion(std::size_t slot);

    /// Takes one gradient for each slot, none where there is to be no update, and leaves them all none. A
    /// gradient that is not finite is an error.
    void apply(std::vector<Tensor>& gradients);

    /// For `train`, whose plans serve every pass.
    const std::shared_ptr<Planner>& planner();
    /// For all the steps that use this state.
    UsualShapes& usual_shapes() { return usual_shapes_; }

private:
    /// A slot's part in an update. Those without a gradient take part only from the first AccumGrad on.
    enum class Role : std::uint8_t { given, idle, frozen, absent };

    /// The kernels' arguments for the slots of one rule on one device, in the order of their roles. Each stage has the
    /// first few.
    struct Batch {
        Device device;
        std::size_t rule;
        Slots slots{};
        std::size_t given = 0;
        std::vector<std::vector<UpdateItem>> stages{};
    };

    /// One stage of a batch, ready to be emitted.
    struct Store {
        const Batch* batch;
        std::size_t stage;
        std::vector<UpdateItem> computed{};  ///< for a rule that is written in ops, in place of the batch's own items
    };

    bool accumulates(std::size_t rule) const;
    void assign_rules(const std::vector<PartRule>& parts);
    void add_stage(std::size_t rule, std::size_t position);
    double first_eta(const Slot& slot) const;
    void add_to_batch(Batch& batch, std::size_t slot, Role role) const;
    void check_gradients(const Batch& batch, std::span<const UpdateItem> items) const;
    void check_and_plan(std::vector<Tensor>& gradients);
    std::vector<UpdateItem> computed_items(const Batch& batch, std::size_t stage) const;
    void emit_stores(std::span<const Store> stores) const;
    void run_stages() const;
    std::vector<std::pair<Tensor, Tensor>> back_up() const;

    std::vector<Optimiser> rules_;
    std::vector<Slot> slots_;
    std::unordered_map<std::uint64_t, std::size_t> positions_;
    std::vector<const Storage*> storages_;  ///< of the parameters, sorted
    std::uint64_t freezes_ = 0;
    std::uint64_t first_later_id_ = next_tensor_id();
    std::vector<Role> planned_;  ///< what `batches_` were made for
    std::vector<Batch> batches_;
    // These two are `interned`, since a plan or a GPU's report of a fault may outlive the state.
    std::vector<const std::vector<std::string>*> stage_names_;  ///< of each rule
    const std::vector<std::string>* paths_ = nullptr;
    std::shared_ptr<Planner> planner_;
    UsualShapes usual_shapes_;
};

}  // namespace fluxnn::detail
