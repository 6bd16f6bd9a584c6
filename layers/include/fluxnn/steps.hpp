// A cell's steps along a sequence, one by one.
#pragma once

#include <fluxnn/layer.hpp>

namespace fluxnn::detail {

/// Whether no part of a state was given.
template <class State>
bool is_absent(const State& state) {
    Tensors parts;
    append_outputs(parts, state);
    return std::ranges::all_of(parts, &Tensor::is_none);
}

/// Takes (N, T, ...) apart along axis 1, and puts a cell's outputs together again.
class Steps {
public:
    /// Checks the arguments of a Recurrence. `lengths` may be none.
    Steps(const Tensor& x, const Tensor& lengths);
    /// For arguments that have been checked, with at least one step.
    Steps(const Tensor& x, Tensor lengths, bool reverse);

    /// Of the step that comes next.
    const Tensor& input() const { return values_[time()]; }

    /// Returns every step's output, and leaves the last state in `state`.
    template <class Cell, class State>
    Tensor run(const Cell& cell, State& state) {
        for (; turn_ < values_.size(); ++turn_) {
            auto [output, next] = cell(input(), std::as_const(state));
            take_output(output);
            hold(next, state);
            state = std::move(next);
        }
        return outputs();
    }

private:
    std::size_t time() const { return reverse_ ? values_.size() - 1 - turn_ : turn_; }
    /// Keeps the step's output, and finds the sequences that have ended.
    void take_output(const Tensor& output);
    Tensor outputs() const;

    /// Gives the sequences that have ended their value from before, or 0 if that is none.
    void hold(Tensor& next, const Tensor& before) const;
    void hold(Tensors& next, const Tensors& before) const;
    template <TupleLike Next, TupleLike Before>
    void hold(Next& next, const Before& before) const {
        [&]<std::size_t... I>(std::index_sequence<I...>) {
            (this->hold(std::get<I>(next), std::get<I>(before)), ...);
        }(std::make_index_sequence<std::tuple_size_v<Next>>{});
    }

    Tensor lengths_;
    Tensors values_;  ///< each step's input, until its output takes that place
    bool reverse_ = false;
    std::size_t turn_ = 0;
    Tensor running_;  ///< bool (N), or none without lengths
};

}  // namespace fluxnn::detail
