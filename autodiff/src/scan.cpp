// The first steps of a scan run as ordinary ops, while a listener writes them down. Once two in a row have done the
// same, one loop node repeats the second of them for all the rest. If none do, every step is called.
#include <fluxnn/anomaly.hpp>
#include <fluxnn/internal/capture.hpp>
#include <fluxnn/internal/loop.hpp>
#include <fluxnn/planning.hpp>
#include <fluxnn/scan.hpp>

#include "rules.hpp"
#include "scan_gradient.hpp"

namespace fluxnn::detail {
namespace {

using Tensors = std::vector<Tensor>;

/// A shorter loop does not repay the plan for its body.
constexpr Index least_count = 8;
/// The first step may differ, and layouts or gradients may take a few more to settle.
constexpr Index most_heard = 6;

/// A copy that is all of its own storage, by which a loop can tell it from every other tensor.
Tensor apart(const Tensor& x) {
    return x.is_none() ? x : record("scan", copy_of(x, x.dtype(), x.layout(), "scan"), {x}, [](Backward& back) {
        back.give(0, [&] { return std::move(back.dy); });
    });
}

bool lacks_values(const Tensor& x) { return !x.is_none() && x.device() == Device::shape_only(); }

Tensors joined(Tensors first, const Tensors& second) {
    first.insert(first.end(), second.begin(), second.end());
    return first;
}

/// A step as it was heard.
struct HeardStep {
    Graph graph;
    LoopRecord record;
    std::vector<Rng> generators;                              ///< once for each draw
    std::vector<std::pair<std::size_t, Rng::State>> draws{};  ///< each random node, with the state that it had
    bool can_repeat = false;
};

class Scan {
public:
    Scan(const ScanStep& step, Flat xs, Index count, Flat state, Index axis)
        : step_(step), xs_(std::move(xs)), count_(count), state_(std::move(state)), axis_(axis) {}

    std::pair<Flat, Flat> run() {
        const Tensors all = joined(xs_.tensors, state_.tensors);
        const auto any = std::ranges::find_if_not(all, &Tensor::is_none);
        if (std::ranges::any_of(all, lacks_values) ||
            (context.listener != nullptr && context.listener->device() == Device::shape_only())) {
            if (tape_depth() == 0) {
                try_on_shapes();
            }
        } else if (any != all.end() && tape_depth() <= 1 && count_ >= least_count && planning_allowed() &&
                   !DetectAnomaly::is_enabled()) {
            try_with_data(any->device());
        }
        if (constexpr Index most_calls = Index{1} << 24; count_ - turn_ > most_calls) {
            throw ArgumentError("scan", text("cannot call ", count_, " steps one by one: the limit is 2^24"));
        }
        for (; turn_ < count_; ++turn_) {
            call_step(slices(turn_));
        }
        for (std::size_t i = 0; i < parts_.size(); ++i) {
            ys_.tensors[i] = ys_.tensors[i].is_none() ? Tensor()
                             : parts_[i].size() == 1  ? parts_[i][0]
                                                      : cat(parts_[i], output_axis(parts_[i][0].rank()));
        }
        return {std::move(ys_), std::move(state_)};
    }

private:
    Index output_axis(Index rank) const { return checked_axis("scan", axis_, rank); }

    Flat slices(Index turn) const {
        Flat x = xs_;
        for_each_present(x.tensors, [&](Tensor& part) { part = selectdim(part, axis_, turn); });
        return x;
    }

    /// The sequences from this turn on, with time first.
    Tensors rest(Index turn) const {
        Tensors sequences = xs_.tensors;
        for_each_present(sequences, [&](Tensor& x) {
            x = with_axis_moved(turn > 0 ? slice(x, axis_, turn) : x, checked_axis("scan", axis_, x.rank()), 0);
        });
        return sequences;
    }

    void keep_outputs() {
        parts_.resize(turn_ == 0 ? ys_.tensors.size() : parts_.size());
        if (parts_.size() != ys_.tensors.size()) {
            throw ArgumentError(
                "scan", text("step ", turn_, " gave ", ys_.tensors.size(), " outputs, and the first ", parts_.size()));
        }
        for (std::size_t i = 0; i < parts_.size(); ++i) {
            if (const Tensor& y = ys_.tensors[i]; !y.is_none()) {
                parts_[i].push_back(unsqueeze(y, output_axis(y.rank() + 1)));
            }
            if (!parts_[i].empty() && (std::cmp_not_equal(parts_[i].size(), turn_ + 1) ||
                                       parts_[i].back().shape() != parts_[i].front().shape())) {
                throw ShapeError("scan",
                                 text("output ", i, " of step ", turn_, " has another shape than the first step's"));
            }
        }
    }

    void call_step(const Flat& x) {
        std::tie(ys_, state_) = step_(x, state_);
        keep_outputs();
    }

    /// Ops on constants with values, such as a first state of `zeros`, would run unheard. So once one of the loop's
    /// tensors is only a shape, all are.
    void drop_values() {
        if (std::ranges::any_of(joined(xs_.tensors, joined(state_.tensors, ys_.tensors)), is_on_shapes)) {
            for (Flat* list : {&xs_, &state_, &ys_}) {
                for_each_present(list->tensors, [&](Tensor& x) {
                    has_dropped_values_ = has_dropped_values_ || !lacks_values(x);
                    x = lacks_values(x) ? x : copy_to_device(x, Device::shape_only());
                });
            }
        }
    }

    HeardStep hear_step(Device device, Index turn) {
        Flat x = slices(turn);
        std::ranges::transform(x.tensors, x.tensors.begin(), apart);
        if (turn_ == 0 || device == Device::shape_only()) {
            std::ranges::transform(state_.tensors, state_.tensors.begin(), apart);
        }
        LoopRecord record{{tape_length(), 0}, joined(state_.tensors, x.tensors), {}, state_.tensors.size(), 0};
        Listener listener(device);
        std::tie(ys_, state_) = step_(x, state_);
        drop_values();
        ys_.tensors = transformed(ys_.tensors, apart);
        state_.tensors = transformed(state_.tensors, apart);
        record.outputs = joined(state_.tensors, ys_.tensors);
        record.rules.end = tape_length();
        HeardStep step{listener.finish(record.inputs, record.outputs), record, listener.draws()};
        for (std::size_t i = 0; i < step.graph.nodes.size(); ++i) {
            if (auto* random = std::get_if<op::Random>(&step.graph.nodes[i].op);
                random != nullptr && step.graph.nodes[i].inputs.empty()) {
                step.draws.emplace_back(i, std::exchange(random->draw.state, {}));
            }
        }
        // A user's pullback could read a value, and by then it would be too late to unroll.
        step.can_repeat = listener.heard_everything() && !has_custom_rule(record.rules) &&
                          keeps_its_state(record, device) &&
                          (device == Device::shape_only() || step.draws.size() == step.generators.size());
        return step;
    }

    /// Whether the next state is like the one before, and each tensor is one whose ops the listener hears.
    bool keeps_its_state(const LoopRecord& step, Device device) const {
        const auto is_like = [](const Tensor& a, const Tensor& b) {
            return are_alike(a, b) &&
                   (a.is_none() || ((!has_data(a) || lie_alike(a, b)) && is_tracked({&a, 1}) == is_tracked({&b, 1})));
        };
        return std::ranges::equal(std::span(step.inputs).first(step.states), state_.tensors, is_like) &&
               std::ranges::none_of(joined(step.inputs, step.outputs), [&](const Tensor& x) {
                   return !x.is_none() && (x.size() == 0 || x.device() != device);
               });
    }

    static bool repeats(const HeardStep& before, const HeardStep& step) {
        const auto same_seed = [](const auto& a, const auto& b) { return a.second.seed == b.second.seed; };
        return before.can_repeat && step.can_repeat && do_the_same(before.graph, step.graph) &&
               std::ranges::equal(before.draws, step.draws, same_seed);
    }

    /// The loop stands for every turn, however few, so that the graph has one form at all lengths.
    void try_on_shapes() {
        const std::pair given(xs_, state_);
        drop_values();
        const Tensors start = state_.tensors;
        std::vector<HeardStep> steps;
        std::vector<std::pair<Flat, Flat>> results;
        try {
            for (Index turn = 0; turn < 3; ++turn) {
                steps.push_back(hear_step(Device::shape_only(), std::min(turn, count_ - 1)));
                results.emplace_back(ys_, state_);
            }
        } catch (const ArgumentError&) {
            if (!has_dropped_values_) {
                throw;
            }
            std::tie(xs_, state_) = given;  // the step may have wanted to read one
            return;
        }
        for (; turn_ < std::min<Index>(3, count_); ++turn_) {
            std::tie(ys_, state_) = results[turn_];
            keep_outputs();
        }
        if (!repeats(steps[1], steps[2]) || std::ranges::any_of(joined(xs_.tensors, ys_.tensors), &Tensor::is_none) ||
            !std::ranges::equal(steps[0].record.outputs, steps[1].record.outputs, are_alike)) {
            return;
        }
        std::optional<Graph> first;
        Tensors states = start;
        if (!repeats(steps[0], steps[1])) {
            first = std::move(steps[0].graph);
            first->inputs.erase(first->inputs.begin(), first->inputs.begin() + std::ssize(start));
            states = state_.tensors;
            for_each_present(states, [](Tensor& x) { x = zeros(x.shape(), {x.dtype(), Device::shape_only()}); });
        }
        Tensors operands = joined(states, rest(0));
        const op::Loop loop = make_loop(std::move(steps[1].graph), std::move(first), count_, states.size(), operands);
        Tensors outputs = steps[1].record.outputs;
        for_each_present(outputs, [&](Tensor& y) {
            const bool is_state = &y < outputs.data() + states.size();
            y = empty(is_state ? y.shape() : with_axis(y.shape(), 0, count_), y.dtype(), Device::shape_only());
        });
        emit("scan", loop, outputs, operands);
        parts_.assign(parts_.size(), {});
        finish(outputs);
    }

    void try_with_data(Device device) {
        std::optional<HeardStep> before;
        while (turn_ < most_heard) {
            HeardStep step = hear_step(device, turn_);
            keep_outputs();
            if (++turn_ > 2 && before && repeats(*before, step)) {
                finish(repeat(*before, std::move(step)));
                return;
            }
            before = std::move(step);
        }
    }

    /// Turn t draws what the step would have drawn t + 1 calls later.
    static void draw_afresh(LoopBuilder& builder, const HeardStep& before, const HeardStep& step, Device device) {
        const Index count = step.record.count;
        for (std::size_t i = 0; i < step.draws.size(); ++i) {
            const auto& [node, state] = step.draws[i];
            const auto stride = static_cast<Index>(state.draws - before.draws[i].second.draws);
            const Tensor draws = (arange(count, {.device = device}) + 1) * stride + static_cast<Index>(state.draws);
            builder.feed_random_state(node, stack({full_like(draws, static_cast<Index>(state.seed)), draws}, 1));
        }
        std::ranges::for_each(step.generators, [&](const Rng& rng) { rng.advance(count); });
    }

    /// Emits the loop, and returns the last states and then the stacked outputs.
    Tensors repeat(const HeardStep& before, HeardStep step) {
        LoopRecord& loop = step.record;
        const Index count = loop.count = count_ - turn_;
        const Device device = step.graph.device;
        for (std::size_t i = 0; i < loop.outputs.size(); ++i) {
            if (is_tracked({&loop.outputs[i], 1})) {
                loop.tracked.push_back(i);
            }
        }
        const bool has_gradient = !loop.tracked.empty();
        const Tensors inputs = joined(state_.tensors, rest(turn_));
        LoopBuilder builder(std::move(step.graph), count);
        draw_afresh(builder, before, step, device);
        for (std::size_t i = loop.states; i < inputs.size(); ++i) {
            if (const Tensor& x = loop.inputs[i]; !x.is_none()) {
                builder.feed(x, loop.stacks.emplace_back(x, stack_like(x, count)).second);
                emit("scan", op::Copy{}, rows_as(loop.stacks.back().second, x), inputs[i]);
            }
        }
        Tensors results(loop.outputs.size());
        for (std::size_t i = 0; i < results.size(); ++i) {
            const Tensor& y = loop.outputs[i];
            if (y.is_none()) {
                continue;
            }
            if (i >= loop.states) {
                const Tensor rows = stack_like(y, count);
                builder.collect(y, rows);
                results[i] = rows_as(rows, y);
            } else if (has_gradient) {
                // Row t is the state before turn t, which its gradient may need.
                const Tensor rows = loop.stacks.emplace_back(loop.inputs[i], stack_like(y, count + 1)).second;
                emit("scan", op::Copy{}, row_as(rows, 0, y), y);
                builder.carry(loop.inputs[i], y, row_as(rows, 0, y), sliced_view(rows, 0, 1, count));
                results[i] = row_as(rows, count, y);
            } else {
                const Tensor ring = stack_like(y, 2);
                builder.carry(loop.inputs[i], y, y, ring);
                results[i] = row_as(ring, (count - 1) % 2, y);
            }
        }
        if (has_gradient) {
            std::ranges::copy(builder.collect_kept(), std::back_inserter(loop.stacks));
        }
        builder.emit("scan");
        // So that a last state keeps no stack alive.
        for (Tensor& y : std::span(results).first(loop.states)) {
            y = y.is_none() ? y : copy_of(y, y.dtype(), y.layout(), "scan");
        }
        if (has_gradient) {
            const Tensors tracked = transformed(loop.tracked, [&](std::size_t i) { return results[i]; });
            add_rule("scan", tracked, inputs, [loop](Backward& back) { differentiate_loop(loop, back); });
        }
        return results;
    }

    void finish(const Tensors& results) {
        const std::size_t states = results.size() - parts_.size();
        std::copy_n(results.begin(), states, state_.tensors.begin());
        for (std::size_t i = 0; i < parts_.size(); ++i) {
            if (const Tensor& y = results[states + i]; !y.is_none()) {
                parts_[i].push_back(with_axis_moved(y, 0, output_axis(y.rank())));
            }
        }
        turn_ = count_;
    }

    const ScanStep& step_;
    Flat xs_;
    Index count_;
    Flat state_;
    Index axis_;
    Index turn_ = 0;
    bool has_dropped_values_ = false;
    Flat ys_;                     ///< the latest step's outputs
    std::vector<Tensors> parts_;  ///< of each output, with the time axis
};

void reverse_each(Flat& sequences, Index axis) {
    for_each_present(sequences.tensors, [&](Tensor& x) { x = reverse(x, {axis}); });
}

}  // namespace

Tensor with_axis_moved(const Tensor& x, std::int64_t from, std::int64_t to) {
    Ints order = axes_except(x.rank(), from);
    order.insert(to, from);
    return from == to ? x : permutedims(x, order);
}

std::pair<Flat, Flat> scan(const ScanStep& step, const Flat& xs, std::int64_t count, Flat state,
                           const ScanOptions& options) {
    const Tensor* first = nullptr;
    for_each_present(xs.tensors, [&](const Tensor& x) {
        const Index length = x.shape()[checked_axis("scan", options.axis, x.rank())];
        if (first != nullptr && length != count) {
            throw ShapeError("scan",
                             text("shapes ", first->shape(), " and ", x.shape(), " differ on axis ", options.axis));
        }
        first = &x;
        count = length;
    });
    if (first != nullptr && count == 0) {
        throw ShapeError("scan",
                         text("expected at least one step on axis ", options.axis, ", got shape ", first->shape()));
    }
    check_at_least("scan", "the count of steps", count, 1);
    Flat sequences = xs;
    if (options.reverse) {
        reverse_each(sequences, options.axis);
    }
    std::pair<Flat, Flat> results = Scan(step, std::move(sequences), count, std::move(state), options.axis).run();
    if (options.reverse) {
        reverse_each(results.first, options.axis);
    }
    return results;
}

}  // namespace fluxnn::detail
