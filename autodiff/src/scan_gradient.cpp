// Backpropagation through time. The rules that one step left on the tape are captured as the body of a second loop,
// which reads what each turn saved from the forward loop's stacks.
#include "scan_gradient.hpp"

#include <fluxnn/internal/capture.hpp>
#include <fluxnn/internal/loop.hpp>

#include "rules.hpp"

namespace fluxnn::detail {
namespace {

/// A new tensor that lies as `like` does, with the values of `x`, or zeros if that is none.
Tensor copy_like(const Tensor& x, const Tensor& like) {
    return x.is_none() ? zeros_like(like) : emitted("scan", op::Copy{}, empty_like(like), x);
}

class LoopGradient {
public:
    LoopGradient(const LoopRecord& loop, Backward& back)
        : loop_(loop), back_(back), dys_(loop.outputs.size()), dy_stacks_(dys_.size()), dx_stacks_(loop.inputs.size()) {
        for (std::size_t i = 0; i < loop.tracked.size(); ++i) {
            const std::size_t place = loop.tracked[i];
            const Tensor& like = loop.outputs[place];
            if (const Tensor dy = std::move(loop.tracked.size() > 1 ? back.dys[i] : back.dy); dy.is_none()) {
                continue;
            } else if (place < loop.states) {
                dys_[place] = copy_like(dy, like);
            } else {
                dys_[place] = empty_like(like);
                dy_stacks_[place] = stack_like(like, loop.count);
                emit("scan", op::Copy{}, rows_as(dy_stacks_[place], like), dy);
            }
        }
    }

    /// A state without a gradient gets none, not zeros, which an infinite derivative would turn into NaN. So turns go
    /// one by one until the same states have one before and after, or it is clear that they never will.
    void run() {
        constexpr int most_single_turns = 8;
        for (Index left = loop_.count, round = 0; left > 0 && !std::ranges::all_of(dys_, &Tensor::is_none); ++round) {
            for (const std::size_t place : loop_.tracked) {
                if (round >= most_single_turns && place < loop_.states && dys_[place].is_none()) {
                    dys_[place] = zeros_like(loop_.outputs[place]);
                }
            }
            left -= go_back(left, round >= most_single_turns);
        }
        for (std::size_t i = 0; i < loop_.inputs.size(); ++i) {
            if (const Tensor& dx = i < loop_.states ? dys_[i] : dx_stacks_[i]; !dx.is_none()) {
                back_.give(i, [&] { return i < loop_.states ? dx : rows_as(dx, loop_.inputs[i]); });
            }
        }
    }

private:
    /// One turn's rules. `dxs` gets the gradients of the step's inputs.
    Graph capture_turn(std::vector<Tensor>& dxs, bool fills_gaps) {
        while (true) {
            Listener listener(loop_.outputs[loop_.tracked.front()].device(), true);
            Backward::Repeated found = back_.repeat(loop_.rules, loop_.outputs, dys_, loop_.inputs);
            dxs = std::move(found.gradients);
            for (std::size_t i = 0; i < dxs.size(); ++i) {
                if (!dxs[i].is_none() || (fills_gaps && i < loop_.states && !dys_[i].is_none())) {
                    dxs[i] = copy_like(dxs[i], loop_.inputs[i]);
                }
            }
            Graph turn = listener.finish(dys_, dxs);
            if (found.lacking.empty()) {
                return turn;
            }
            std::ranges::for_each(found.lacking, [&](const Backward::Sum& sum) { back_.accumulator(sum); });
        }
    }

    /// Goes back through the last of the `left` turns, or through all. Returns how many.
    Index go_back(Index left, bool fills_gaps) {
        std::vector<Tensor> dxs;
        Graph turn = capture_turn(dxs, fills_gaps);
        const bool is_steady =
            std::ranges::equal(std::span(dxs).first(loop_.states), std::span(dys_).first(loop_.states), {},
                               &Tensor::is_none, &Tensor::is_none);
        const Index count = is_steady ? left : 1;
        const auto backwards = [&](const Tensor& stack) { return sliced_view(stack, 0, left - 1, count, -1); };
        LoopBuilder builder(std::move(turn), count);
        for (const auto& [saved, stack] : loop_.stacks) {
            builder.feed(saved, backwards(stack));
        }
        for (std::size_t i = loop_.states; i < dys_.size(); ++i) {
            if (!dys_[i].is_none()) {
                builder.feed(dys_[i], backwards(dy_stacks_[i]));
            }
        }
        for (std::size_t i = loop_.states; i < dxs.size(); ++i) {
            if (!dxs[i].is_none()) {
                if (dx_stacks_[i].is_none()) {
                    const Tensor stack = stack_like(dxs[i], loop_.count);
                    dx_stacks_[i] = count == loop_.count ? stack : emitted("fill", op::Fill{0}, stack);
                }
                builder.collect(dxs[i], backwards(dx_stacks_[i]));
            }
        }
        std::vector<Tensor> last(loop_.states);
        for (std::size_t i = 0; i < loop_.states; ++i) {
            if (!dxs[i].is_none()) {
                const Tensor ring = stack_like(dxs[i], 2);
                is_steady ? builder.carry(dys_[i], dxs[i], dys_[i], ring) : builder.collect(dxs[i], ring);
                last[i] = row_as(ring, (count - 1) % 2, dxs[i]);
            }
        }
        builder.hoist_products();
        builder.emit("scan");
        for (std::size_t i = 0; i < loop_.states; ++i) {
            dys_[i] = last[i].is_none() ? last[i] : copy_like(last[i], last[i]);
        }
        return count;
    }

    const LoopRecord& loop_;
    Backward& back_;
    std::vector<Tensor> dys_;  ///< of the step's outputs: the states' own, and for the others a stand-in for a row
    std::vector<Tensor> dy_stacks_;
    std::vector<Tensor> dx_stacks_;
};

}  // namespace

void differentiate_loop(const LoopRecord& loop, Backward& back) { LoopGradient(loop, back).run(); }

}  // namespace fluxnn::detail
