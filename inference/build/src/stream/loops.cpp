#include "stream/loops.hpp"

#include <map>
#include <set>

namespace fluxnn::detail::stream {
namespace {

bool match(const Trace& a, const Step& first, const Trace& b, const Step& second) {
    const auto alike = [&](ValueId x, ValueId y) {
        if (x == absent || y == absent || a.is_constant(x) != b.is_constant(y)) {
            return x == absent && y == absent;
        }
        return !a.is_constant(x) || have_equal_values(a.values[x], b.values[y]);
    };
    const auto shaped_alike = [&](ValueId x, ValueId y) {
        return alike(x, y) && (x == absent || a.values[x].shape() == b.values[y].shape());
    };
    return first.op == second.op && std::ranges::equal(first.inputs, second.inputs, alike) &&
           std::ranges::equal(first.outputs, second.outputs, shaped_alike);
}

bool match(const Trace& a, const Loop::Body& first, const Trace& b, const Loop::Body& second) {
    return std::ranges::equal(first.steps, second.steps,
                              [&](const Step& x, const Step& y) { return match(a, x, b, y); });
}

/// Follows each part of a concatenation back to the cells that its turn picks.
class Roller {
public:
    Roller(Trace& trace, const Step& join)
        : trace_(trace), join_(join), makers_(trace.values.size(), -1), places_(trace.values.size()) {
        for (std::size_t i = 0; i < trace.steps.size(); ++i) {
            for (const ValueId output : trace.steps[i].outputs) {
                if (output != absent) {
                    makers_[output] = static_cast<Index>(i);
                }
            }
        }
    }

    /// The step that stands for the loop, if every turn but the first does the same.
    std::optional<Step> roll() {
        Loop loop;
        for (Index turn = 0; turn < std::ssize(join_.inputs); ++turn) {
            std::optional<Loop::Body> body = body_of(turn);
            if (!body || (turn > 1 && !(match(trace_, *body, trace_, loop.later) && wired_alike(*body, turn, loop)))) {
                return std::nullopt;
            }
            if (turn < 2) {
                (turn == 0 ? loop.first : loop.later) = std::move(*body);
            }
        }
        name_carried_values(loop);
        Step step{join_.name, join_.op, {}, join_.outputs, join_.ordinal};
        for (const auto& [source, axis] : sources_) {
            step.inputs.push_back(source);
            loop.axes.push_back(axis);
        }
        step.loop = std::make_shared<Loop>(std::move(loop));
        return step;
    }

private:
    using Position = std::pair<std::size_t, std::size_t>;  ///< a step of a body, and one of its inputs or outputs

    struct Place {
        Index turn = -1;
        Position in_body{};
    };

    bool picks(const Step& step, Index turn) const {
        const auto* slice = step.as<op::Slice>();
        return slice != nullptr && slice->first == turn && trace_.values[step.outputs[0]].shape()[slice->axis] == 1 &&
               trace_.values[step.inputs[0]].shape()[slice->axis] == std::ssize(join_.inputs);
    }

    std::optional<Loop::Body> body_of(Index turn) {
        Loop::Body body{{}, join_.inputs[turn]};
        std::set<Index> members;
        for (std::vector wanted{body.result}; !wanted.empty();) {
            const ValueId value = wanted.back();
            wanted.pop_back();
            if (value == absent || trace_.is_constant(value) || places_[value].turn >= 0) {
                continue;
            }
            if (makers_[value] < 0 || trace_.steps[makers_[value]].loop) {
                return std::nullopt;
            }
            if (const Step& maker = trace_.steps[makers_[value]];
                members.insert(makers_[value]).second && !picks(maker, turn)) {
                wanted.insert(wanted.end(), maker.inputs.begin(), maker.inputs.end());
            }
        }
        for (const Index member : members) {
            Step& step = body.steps.emplace_back(trace_.steps[member]);
            if (picks(step, turn)) {
                const Index axis = step.as<op::Slice>()->axis;
                step.op = op::Slice{axis, 0, 1};
                if (sources_.try_emplace(step.inputs[0], axis).first->second != axis) {
                    return std::nullopt;
                }
            }
            for (std::size_t i = 0; i < step.outputs.size(); ++i) {
                if (step.outputs[i] != absent) {
                    places_[step.outputs[i]] = {turn, {body.steps.size() - 1, i}};
                }
            }
        }
        const bool gives_one_cell = trace_.values[body.result].shape()[join_.as<op::Concatenate>()->axis] == 1;
        return gives_one_cell && places_[body.result].turn == turn ? std::optional(std::move(body)) : std::nullopt;
    }

    /// Whether each operand comes from the same place as in turn 1: an input, this turn or the one before.
    bool wired_alike(const Loop::Body& body, Index turn, const Loop& loop) {
        const auto alike = [&](ValueId own, ValueId model, Position operand) {
            if (own == absent || trace_.is_constant(own) || places_[own].turn < 0 || places_[model].turn < 0) {
                return own == model || trace_.is_constant(own);
            }
            const Place& place = places_[own];
            if (place.turn - turn != places_[model].turn - 1) {
                return false;
            }
            return place.in_body == (place.turn == turn ? places_[model].in_body
                                                        : feeds_.try_emplace(operand, place.in_body).first->second);
        };
        for (std::size_t step = 0; step < body.steps.size(); ++step) {
            for (std::size_t i = 0; i < body.steps[step].inputs.size(); ++i) {
                if (!alike(body.steps[step].inputs[i], loop.later.steps[step].inputs[i], {step, i})) {
                    return false;
                }
            }
        }
        return places_[body.result].in_body == places_[loop.later.result].in_body;
    }

    /// One value of the first turn may start several states, so each gets a name of its own.
    void name_carried_values(Loop& loop) {
        for (const auto& [operand, maker] : feeds_) {
            ValueId& read = loop.later.steps[operand.first].inputs[operand.second];
            const ValueId next = loop.later.steps[maker.first].outputs[maker.second];
            auto carried = std::ranges::find_if(
                loop.carried, [&](const Loop::Carried& known) { return known.first == read && known.next == next; });
            if (carried == loop.carried.end()) {
                carried = loop.carried.insert(carried, {static_cast<ValueId>(trace_.values.size()), read, next});
                trace_.values.push_back(trace_.values[next]);
            }
            read = carried->state;
        }
    }

    Trace& trace_;
    const Step& join_;
    std::vector<Index> makers_;  ///< for each value, its step
    std::vector<Place> places_;
    std::map<ValueId, Index> sources_;    ///< with their axes
    std::map<Position, Position> feeds_;  ///< for an input that the turn before made, which output that is
};

std::set<std::size_t> part_counts(const Trace& trace) {
    std::set<std::size_t> counts;
    for (const Step& step : trace.steps) {
        counts.insert(step.as<op::Concatenate>() != nullptr ? step.inputs.size() : 0);
    }
    return counts;
}

void roll_up(Trace& trace, const std::set<std::size_t>& counts_in_the_other) {
    for (Step& step : trace.steps) {
        if (step.as<op::Concatenate>() != nullptr && step.inputs.size() > 3 &&
            !counts_in_the_other.contains(step.inputs.size())) {
            step = Roller(trace, step).roll().value_or(step);
        }
    }
    trace.drop_unused_steps();
}

}  // namespace

void roll_up_loops(Trace& a, Trace& b) {
    const std::set<std::size_t> counts_in_a = part_counts(a);
    roll_up(a, part_counts(b));
    roll_up(b, counts_in_a);
}

bool do_the_same(const Trace& a, const Loop& first, const Trace& b, const Loop& second) {
    return match(a, first.first, b, second.first) && match(a, first.later, b, second.later);
}

}  // namespace fluxnn::detail::stream
