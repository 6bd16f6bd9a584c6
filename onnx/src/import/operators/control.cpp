// If, Loop and Scan, which run subgraphs, and the sequences of tensors that exporters use inside a graph.
#include <fluxnn/scan.hpp>

#include "import/operator.hpp"

namespace fluxnn::detail::onnx_import {
namespace {

/// Without a step, only the body's declaration tells the shape of an output.
Tensor stack_of_none(At at, std::size_t output, Index axis) {
    const Block& body = at.node.blocks[0];
    Shape shape = body.output_shapes[output];
    shape.insert(checked_axis("", axis, shape.size() + 1), 0);
    return zeros(shape, at.options(widened(at.run.graph.variables[body.outputs[output]].type)));
}

/// Its body takes the turn, a condition and the carried values, and gives the condition, those, and some to stack.
Values loop(At at) {
    const Block& body = at.node.blocks[0];
    Values carried;
    for (std::size_t i = 2; i < at.node.inputs.size(); ++i) {
        carried.push_back(at.value(i));
    }
    const std::size_t first_stacked = 1 + carried.size();
    require(body.outputs.size() >= first_stacked, "its body has too few outputs");
    std::vector<Tensors> collected(body.outputs.size() - first_stacked);
    Value goes_on = at.has(1) ? at.value(1) : known_value(true, DType::boolean);
    const Index count = at.integer(0, std::numeric_limits<Index>::max());
    // A body that passes its condition on never stops early, so a count past the limit is refused at once.
    const bool runs_all = !at.has(1) || (body.inputs.size() > 1 && body.outputs[0] == body.inputs[1]);
    for (Index turn = 0; turn < count && (!at.has(1) || scalar_in(goes_on).as<Index>() != 0); ++turn) {
        at.run.count_iterations(!runs_all ? 1 : turn == 0 ? count : 0);
        Values inputs{known_value(turn, DType::int64), goes_on};
        inputs.insert(inputs.end(), carried.begin(), carried.end());
        const Values outputs = at.run.run(body, inputs);
        goes_on = outputs[0];
        std::copy_n(outputs.begin() + 1, carried.size(), carried.begin());
        for (std::size_t i = 0; i < collected.size(); ++i) {
            collected[i].push_back(at.run.placed(outputs[first_stacked + i], at.device));
        }
    }
    for (const Tensors& parts : collected) {
        const std::size_t output = carried.size();
        carried.push_back({!at.wants(output) ? Tensor()
                           : parts.empty()   ? stack_of_none(at, output + 1, 0)
                                             : stack(parts, 0)});
    }
    return carried;
}

Values scan_body(At at) {
    const Block& body = at.node.blocks[0];
    const Index count = at.integer("num_scan_inputs");
    require(at.node.opset >= 9, "only that of opset 9 or later is supported");
    require(count > 0 && count <= std::ssize(at.node.inputs), "num_scan_inputs is ", count);
    const Index states = std::ssize(at.node.inputs) - count;
    require(std::ssize(body.outputs) >= states, "its body has too few outputs");
    const auto entry = [&](std::string_view name, std::size_t i) {
        return i < at.list(name).size() ? at.list(name)[i] : 0;
    };
    const auto directed = [](const Tensor& x, Index direction) { return direction != 0 ? reverse(x, {0}) : x; };
    Tensors first = at.all();
    Tensors sequences;
    for (Index i = states; i < states + count; ++i) {
        const Index axis = checked_axis("", entry("scan_input_axes", i - states), at.rank(i));
        sequences.push_back(directed(with_axis_moved(first[i], axis, 0), entry("scan_input_directions", i - states)));
        require<ShapeError>(sequences.back().shape()[0] == sequences[0].shape()[0], "its inputs differ in length");
    }
    first.resize(states);
    const auto step = [&](const Tensors& slices, const Tensors& state) {
        Tensors inputs = state;
        inputs.insert(inputs.end(), slices.begin(), slices.end());
        Tensors outputs;
        for (const Value& output : at.run.run(body, values_of(inputs))) {
            outputs.push_back(at.run.placed(output, at.device));
        }
        return std::pair{Tensors(outputs.begin() + states, outputs.end()),
                         Tensors(outputs.begin(), outputs.begin() + states)};
    };
    const Index length = sequences[0].shape()[0];
    at.run.count_iterations(sequences[0].device() != Device::shape_only() ? length : 1);
    const auto [stacks, last] =
        length > 0 ? fluxnn::scan(step, sequences, first, {.axis = 0}) : std::pair{Tensors(), first};
    Values results = values_of(last);
    for (std::size_t i = 0; results.size() < body.outputs.size(); ++i) {
        const Index axis = entry("scan_output_axes", i);
        results.push_back({!at.wants(results.size()) ? Tensor()
                           : length == 0             ? stack_of_none(at, results.size(), axis)
                                         : with_axis_moved(directed(stacks[i], entry("scan_output_directions", i)), 0,
                                                           checked_axis("", axis, stacks[i].rank()))});
    }
    return results;
}

Values as_sequence(const Tensors& parts) {
    const auto list = std::make_shared<TensorSequence::List>();
    list->parts.assign(parts.begin(), parts.end());
    return {{.sequence = TensorSequence{list, 0, std::ssize(parts)}}};
}

const TensorSequence& sequence_in(At at) {
    require(at.value(0).sequence.has_value(), "expected a sequence, got a tensor");
    return *at.value(0).sequence;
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
        return as_sequence(split(at[0], at.integers(1), at.axis()));
    }
    const Index each = at.integer(1, 1);
    require(each > 0 && length / each <= most_parts, "cannot cut ", length, " elements into parts of ", each);
    Integers lengths(length / each, each);
    lengths.resize(lengths.size() + (length % each > 0 ? 1 : 0), length % each);
    return as_sequence(split(at[0], lengths, at.axis()));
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
         scan_body, always},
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
