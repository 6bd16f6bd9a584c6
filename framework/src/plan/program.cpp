#include "plan/program.hpp"

#include <bit>
#include <numeric>

namespace fluxnn::detail {
namespace {

/// Reads a recording's operands in turn.
class OperandReader {
public:
    OperandReader(const Recording& recording, const Program& program)
        : current(recording.buffers.size()), next_(recording.operands.data()), program_(program) {
        std::iota(current.begin(), current.end(), 0);
    }

    std::vector<Tensor> read(std::size_t count) {
        std::vector<Tensor> tensors(count);
        for (Tensor& x : tensors) {
            const auto header = std::bit_cast<Recording::Header>(*next_++);
            if (header.buffer < 0) {
                continue;
            }
            const Index offset = *next_++;
            Shape shape;
            Ints strides;
            while (shape.size() < header.rank) {
                shape.push_back(*next_++);
                strides.push_back(*next_++);
            }
            x = make_tensor(program_.buffers[current[header.buffer]].storage, offset, shape, strides, header.dtype,
                            program_.device, header.layout);
        }
        return tensors;
    }

    std::vector<std::int32_t> current;  ///< where each recorded buffer's contents are now

private:
    const Index* next_;
    const Program& program_;
};

bool adds_to_its_outputs(const Node& node) { return node.as<op::ScatterAdd>() || node.as<op::Update>(); }

}  // namespace

bool is_same_view(const Tensor& a, const Tensor& b) {
    if (a.is_none() || b.is_none()) {
        return a.is_none() && b.is_none();
    }
    return buffer_of(a) == buffer_of(b) && a.data().offset == b.data().offset && a.dtype() == b.dtype() &&
           a.shape() == b.shape() && a.strides() == b.strides();
}

Tensor moved_to(const Tensor& x, const ProgramBuffer& buffer) {
    return make_tensor(buffer.storage, x.data().offset, x.shape(), x.strides(), x.dtype(), x.device(), x.layout());
}

bool can_fail(const Node& node) {
    const auto is_unchecked = [](const auto* how) { return how != nullptr && !how->checked; };
    return node.as<op::Require>() || node.as<op::CheckFinite>() || node.as<op::Update>() ||
           node.as<op::CrossEntropy>() || is_unchecked(node.as<op::Gather>()) ||
           is_unchecked(node.as<op::ScatterAdd>()) || is_unchecked(node.as<op::Scatter>());
}

Program::Program(const Recording& recording, Device device) : device(device) {
    buffers.reserve(recording.buffers.size());
    for (const Recording::Buffer& buffer : recording.buffers) {
        const auto number = static_cast<std::int32_t>(buffers.size());
        const bool borrowed = buffer.role == Role::borrowed || buffer.role == Role::numbers;
        buffers.push_back({buffer, number, std::make_shared<Storage>(Storage::Buffer{number, borrowed, true})});
    }
    OperandReader reader(recording, *this);
    std::vector<bool> written(buffers.size());
    nodes.reserve(recording.calls.size());
    for (const Recording::Call& call : recording.calls) {
        Node& node = nodes.emplace_back(
            Node{call.name, call.op, reader.read(call.outputs), reader.read(call.inputs), call.phase});
        for_each_present(node.outputs, [&](Tensor& y) {
            const std::int32_t old = buffer_of(y);
            const std::int32_t recorded = buffers[old].binding;
            const bool replaces = covers_its_buffer(y) && !adds_to_its_outputs(node);
            if (replaces && written[recorded]) {
                const std::int32_t fresh = reader.current[recorded] = add_inner_buffer(buffers[old].bytes);
                buffers[fresh].binding = recorded;
                std::swap(buffers[fresh].role, buffers[old].role);
                y = moved_to(y, buffers[fresh]);
            }
            buffers[buffer_of(y)].is_value = replaces;
            written[recorded] = true;
        });
    }
}

std::int32_t Program::add_inner_buffer(Index bytes) {
    const auto number = static_cast<std::int32_t>(buffers.size());
    buffers.push_back({{Role::inner, number, bytes},
                       -1,
                       std::make_shared<Storage>(Storage::Buffer{.number = number, .in_program = true}),
                       true});
    return number;
}

Tensor Program::new_value(const Shape& shape, DType dtype) {
    const std::int32_t number = add_inner_buffer(element_count(shape) * static_cast<Index>(element_bytes(dtype)));
    return wrap_storage(buffers[number].storage, shape, dtype, device, Layout::channels_first);
}

std::vector<Program::Uses> Program::uses() const {
    std::vector<Uses> all(buffers.size());
    for (std::int32_t i = 0; i < std::ssize(nodes); ++i) {
        for_each_present(nodes[i].outputs, [&](const Tensor& y) { all[buffer_of(y)].writers.push_back(i); });
        for_each_present(nodes[i].inputs, [&](const Tensor& x) { all[buffer_of(x)].readers.push_back(i); });
    }
    return all;
}

}  // namespace fluxnn::detail
