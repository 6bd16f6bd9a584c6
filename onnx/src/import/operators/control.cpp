// If, Loop and Scan, which run subgraphs, and the sequences of tensors that exporters use inside a graph.
#include "import/run.hpp"

namespace fluxnn::detail::onnx_import {
namespace {

using At = const Site&;

Values inputs_in(At at, std::size_t first, std::size_t last) {
    Values values;
    for (std::size_t i = first; i < last; ++i) {
        values.push_back(at.value(i));
    }
    return values;
}

/// Runs a body on the carried values, with others before and after them. Of its outputs, it returns the first `lead`,
/// carries the next, and collects the rest.
class Iteration {
public:
    Iteration(At at, Values carried, std::size_t lead) : at_(at), carried_(std::move(carried)), lead_(lead) {
        const std::size_t outputs = at.node.blocks[0].outputs.size();
        require(outputs >= lead + carried_.size(), "its body has too few outputs");
        collected.resize(outputs - lead - carried_.size());
    }

    Value step(Values before, const Values& after) {
        before.insert(before.end(), carried_.begin(), carried_.end());
        before.insert(before.end(), after.begin(), after.end());
        const Values outputs = at_.run.run(at_.node.blocks[0], before);
        std::copy_n(outputs.begin() + static_cast<Index>(lead_), carried_.size(), carried_.begin());
        for (std::size_t i = 0; i < collected.size(); ++i) {
            collected[i].push_back(at_.run.placed(outputs[lead_ + carried_.size() + i], at_.device));
        }
        return lead_ > 0 ? outputs[0] : Value();
    }

    /// `axes` may be shorter than the collected lists.
    Values results(const Integers& axes) const {
        Values all = carried_;
        for (std::size_t i = 0; i < collected.size(); ++i) {
            const Index axis = i < axes.size() ? axes[i] : 0;
            all.push_back({!at_.wants(all.size()) ? Tensor()
                           : collected[i].empty() ? stack_of_none(lead_ + all.size(), axis)
                                                  : stack(collected[i], axis)});
        }
        return all;
    }

    std::vector<Tensors> collected;

private:
    /// Without a step, only the body's declaration tells the shape of an output.
    Tensor stack_of_none(std::size_t output, Index axis) const {
        const Block& body = at_.node.blocks[0];
        Shape shape = body.output_shapes[output];
        shape.insert(checked_axis("", axis, shape.size() + 1), 0);
        return zeros(shape, at_.options(widened(at_.graph().variables[body.outputs[output]].type)));
    }

    const Site& at_;
    Values carried_;
    std::size_t lead_;
};

Values loop(At at) {
    Iteration iteration(at, inputs_in(at, 2, at.node.inputs.size()), 1);
    Value goes_on = at.has(1) ? at.value(1) : known_value(true, DType::boolean);
    const Index count = at.integer(0, std::numeric_limits<Index>::max());
    // A body that passes its condition on never stops early, so a count past the limit is refused at once.
    const Block& body = at.node.blocks[0];
    const bool runs_all = !at.has(1) || (body.inputs.size() > 1 && body.outputs[0] == body.inputs[1]);
    for (Index i = 0; i < count && (!at.has(1) || scalar_in(goes_on).as<Index>() != 0); ++i) {
        at.run.count_iterations(!runs_all ? 1 : i == 0 ? count : 0);
        goes_on = iteration.step({known_value(i, DType::int64), goes_on}, {});
    }
    return iteration.results({});
}

Values scan(At at) {
    const Index count = at.integer("num_scan_inputs");
    require(at.node.opset >= 9, "only that of opset 9 or later is supported");
    require(count > 0 && count <= std::ssize(at.node.inputs), "num_scan_inputs is ", count);
    const std::size_t states = at.node.inputs.size() - count;
    const auto entry = [&](std::string_view name, std::size_t i) {
        return i < at.list(name).size() ? at.list(name)[i] : 0;
    };
    const auto length = [&](Index i) { return at.shape(states + i)[entry("scan_input_axes", i)]; };
    at.run.count_iterations(length(0));
    std::vector<Tensors> slices;
    for (Index i = 0; i < count; ++i) {
        require<ShapeError>(length(i) == length(0), "its inputs differ in length");
        slices.push_back(unstack(at[states + i], entry("scan_input_axes", i)));
        if (entry("scan_input_directions", i) != 0) {
            std::ranges::reverse(slices[i]);
        }
    }
    Iteration iteration(at, inputs_in(at, 0, states), 0);
    for (std::size_t time = 0; time < slices[0].size(); ++time) {
        Values now;
        std::ranges::for_each(slices, [&](const Tensors& input) { now.push_back({input[time]}); });
        iteration.step({}, now);
    }
    for (std::size_t i = 0; i < iteration.collected.size(); ++i) {
        if (entry("scan_output_directions", i) != 0) {
            std::ranges::reverse(iteration.collected[i]);
        }
    }
    return iteration.results(at.list("scan_output_axes"));
}

Values as_sequence(const Tensors& parts) {
    const auto list = std::make_shared<TensorSequence::List>();
    list->parts.assign(parts.begin(), parts.end());
    return {{.sequence = TensorSequence{list, 0, std::ssize(parts)}}};
}

const TensorSequence& sequence_in(At at) {
    const std::optional<TensorSequence>& sequence = at.value(0).sequence;
    if (!sequence) {
        throw ArgumentError("", "expected a sequence, got a tensor");
    }
    return *sequence;
}

Tensors parts_in(const TensorSequence& sequence) {
    const auto first = sequence.list->parts.begin() + (sequence.begin - sequence.list->origin);
    return {first, first + sequence.size()};
}

Values split_to_sequence(At at) {
    const Index length = at.shape(0)[at.axis()];
    constexpr Index most_parts = 65'536;
    if (!at.has(1) && !at.flag("keepdims")) {
        require(length <= most_parts, "a sequence may have at most ", most_parts, " parts");
        return as_sequence(unstack(at[0], at.axis()));
    }
    if (at.has(1) && at.rank(1) > 0) {
        return as_sequence(parts_of(at[0], at.axis(), at.integers(1)));
    }
    const Index each = at.integer(1, 1);
    require(each > 0 && length / each <= most_parts, "cannot cut ", length, " cells into parts of ", each);
    Integers lengths(length / each, each);
    lengths.resize(lengths.size() + (length % each > 0 ? 1 : 0), length % each);
    return as_sequence(parts_of(at[0], at.axis(), lengths));
}

Values insert_in_sequence(At at) {
    TensorSequence sequence = sequence_in(at);
    TensorSequence::List& list = *sequence.list;
    const Index size = sequence.size();
    const Index place = at.integer(2, size) == size ? size : checked_axis("", at.integer(2), size);
    if (place == size && sequence.end == list.origin + std::ssize(list.parts)) {
        list.parts.push_back(at[1]);
        ++sequence.end;
    } else if (place == 0 && sequence.begin == list.origin) {
        list.parts.push_front(at[1]);
        sequence.begin = --list.origin;
    } else {
        Tensors parts = parts_in(sequence);
        parts.insert(parts.begin() + place, at[1]);
        return as_sequence(parts);
    }
    return {{.sequence = sequence}};
}

}  // namespace

Operators control_operators() {
    constexpr Placement always = Placement::device;
    return {
        {"If", "host", "else_branch:graph then_branch:graph",
         [](At at) { return at.run.run(at.node.blocks[at.integer(0) != 0 ? 1 : 0], {}); }, always},
        {"Loop", "host? host? data?...", "body:graph", loop, always},
        {"Scan", "data...",
         "body:graph num_scan_inputs:int! scan_input_axes:ints scan_input_directions:ints scan_output_axes:ints "
         "scan_output_directions:ints",
         scan, always},
        {"SequenceEmpty", "", "dtype:int", [](At /*at*/) { return as_sequence({}); }, always},
        {"SequenceConstruct", "data...", "", [](At at) { return as_sequence(at.all()); }, always},
        {"SplitToSequence", "data host?", "axis=0 keepdims=1|0", split_to_sequence, always},
        {"SequenceInsert", "data data host?", "", insert_in_sequence, always},
        {"SequenceAt", "data host", "",
         [](At at) { return sequence_in(at)[checked_axis("", at.integer(1), sequence_in(at).size())]; }, always},
        {"SequenceLength", "data", "", [](At at) { return Values{known_value(sequence_in(at).size(), DType::int64)}; },
         always},
        {"ConcatFromSequence", "data", "axis:int! new_axis=0|1",
         [](At at) { return (at.flag("new_axis") ? stack : cat)(parts_in(sequence_in(at)), at.integer("axis")); },
         always},
    };
}

}  // namespace fluxnn::detail::onnx_import
