// One captured step, repeated by a single node.
#pragma once

#include <fluxnn/internal/graph.hpp>

namespace fluxnn::detail {

/// Room for `count` tensors like the dense `x`, as (count, elements). Each row is aligned as libraries want it.
Tensor stack_like(const Tensor& x, Index count);
/// The rows of such a stack as (count, ...), each seen as `x` sees its own memory.
Tensor rows_as(const Tensor& stack, const Tensor& x);
/// One of them, without the first axis.
Tensor row_as(const Tensor& stack, Index row, const Tensor& x);

/// Whether two captured steps do the same ops to their inputs, with the same other tensors.
bool do_the_same(const Graph& a, const Graph& b);

/// Makes a loop from a step that a Listener heard, with data. The caller says which of the step's tensors change from
/// turn to turn. Each is dense, and is all of its storage. Any other is the same in every turn.
class LoopBuilder {
public:
    LoopBuilder(Graph step, Index count) : step_(std::move(step)), count_(count) {}

    /// Each turn reads as `before` what the one before it left as `after`, and the first reads `start`. Turn t leaves
    /// it in row t of `stack`, which may have fewer rows, and is then a ring.
    void carry(const Tensor& before, const Tensor& after, const Tensor& start, const Tensor& stack);
    /// Turn t reads row t of `stack` as `x`. Nothing happens if the step does not use `x`.
    void feed(const Tensor& x, const Tensor& stack);
    /// Turn t leaves `y` in row t of `stack`.
    void collect(const Tensor& y, const Tensor& stack);

    /// Makes the random draw at this node read `states`, which is int64 (count, 2).
    void feed_random_state(std::size_t node, const Tensor& states);
    /// Collects the tensors that change from turn to turn and that somebody held after the step, as a tape does.
    /// Returns each with its stack.
    std::vector<std::pair<Tensor, Tensor>> collect_kept();
    /// Where each turn adds a product to a sum, as a weight's gradient does, one product after the loop serves all
    /// turns.
    void hoist_products();

    /// Emits the loop, and before it whatever does not change from turn to turn (loop-invariant code motion).
    void emit(const char* name);

private:
    struct Port {
        std::int32_t buffer;
        Tensor stack;
    };

    static bool has(const std::vector<Port>& ports, std::int32_t buffer) {
        return std::ranges::count(ports, buffer, &Port::buffer) > 0;
    }
    std::int32_t find(const Tensor& x) const;
    std::vector<bool> varying() const;
    Tensor outside(const Tensor& x);
    void transpose_weights();

    Graph step_;
    Index count_;
    std::vector<Port> states_;  ///< as they are read
    std::vector<Port> read_;
    std::vector<Port> next_states_;
    std::vector<Port> written_;
    std::vector<std::function<void()>> afterwards_;
};

/// A loop on shapes. The inputs of `body` are the states and then a slice of each sequence, and its outputs the next
/// states and then those to stack. `first`, if given, does the first turn in its place, and reads only slices.
/// `operands` come holding the states and the sequences, and get the sources of whatever else the bodies use.
op::Loop make_loop(Graph body, std::optional<Graph> first, Index count, std::size_t states,
                   std::vector<Tensor>& operands);

}  // namespace fluxnn::detail
