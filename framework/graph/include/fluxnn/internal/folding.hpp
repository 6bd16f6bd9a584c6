// The rewrites that only a frozen graph allows, because it knows which tensors never change.
#pragma once

#include <list>

#include <fluxnn/internal/constants.hpp>
#include <fluxnn/internal/passes.hpp>

namespace fluxnn::detail {

/// Computes, once, what depends only on constants. Unlike a plan's own rewrites, it may change the last bits.
class Folder {
public:
    /// Runs and removes the nodes that no variable reaches. Every buffer from outside has its memory.
    Folder(Graph& graph, std::span<const std::int32_t> variables);

    bool is_constant(std::int32_t buffer) const { return buffer >= std::ssize(varies_) || !varies_[buffer]; }

    /// What scales or shifts each channel of a product or convolution goes into its weights and bias, and a relu into
    /// the op itself. That covers BatchNorm, however it is spelt.
    void fold_into_weights();
    /// Moves the constants that are still read into `constants`.
    void keep_constants(Constants& constants);

private:
    void evaluate(const Node& node);
    Tensor computed(BinaryOp op, const Tensor& a, const Tensor& b);
    bool fold(Node& head, const Node& follower);

    Graph& graph_;
    std::vector<bool> varies_;
    std::list<Storage> memory_;
};

/// A value that is copied to a variable or a result, where it lies just as it did, is computed there.
void compute_in_place(Graph& graph);

}  // namespace fluxnn::detail
