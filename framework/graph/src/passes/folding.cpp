// Constant folding. With s fixed, y = x * sqrt(s) becomes y = x * r, and r = sqrt(s) is computed once.
#include <fluxnn/internal/capture.hpp>
#include <fluxnn/internal/constants.hpp>
#include <fluxnn/internal/passes.hpp>
#include <fluxnn/internal/strided_loop.hpp>

#include <list>

namespace fluxnn::detail {
namespace {

class Folder {
public:
    /// Runs and removes the nodes that none of the buffers which `varies` marks can reach.
    Folder(Graph& graph, std::vector<bool> varies) : graph_(graph), varies_(std::move(varies)) {
        mark_dependants(graph, varies_);
        std::vector<Node> left;
        for (Node& node : graph.nodes) {
            const Tensor& any = node.call().result();
            is_constant(buffer_of(any)) ? evaluate(node) : left.push_back(std::move(node));
        }
        graph.nodes = std::move(left);
    }

    bool is_constant(std::int32_t buffer) const { return buffer >= std::ssize(varies_) || !varies_[buffer]; }

    /// An index that is a constant is checked now, and not in each run.
    void check_constant_indices() {
        for (Node& node : graph_.nodes) {
            if (auto* gather = std::get_if<op::Gather>(&node.op);
                gather != nullptr && !gather->checked && is_constant(buffer_of(node.inputs[1]))) {
                gather->checked = check_indices(node.inputs[1], node.inputs[0].shape()[gather->axis]);
            }
        }
    }

    /// Moves the constants that are still read into `own`, unless they lie among the `shared` ones.
    void keep_constants(Constants& own, Constants& shared) {
        const std::vector<Graph::Extent> extents = graph_.extents();
        for (std::int32_t number = 0; number < std::ssize(extents); ++number) {
            if (!extents[number].dtype || !is_constant(number)) {
                continue;
            }
            const IndexRange& bytes = extents[number].bytes;
            GraphBuffer& buffer = graph_.buffers[number];
            void*& memory = buffer.storage->block.pointer;
            const auto* first = static_cast<const std::byte*>(memory);
            const bool is_shared = shared.has_adopted(first + bytes.begin);
            memory = is_shared ? memory : own.keep({first + bytes.begin, first + bytes.end}) - bytes.begin;
            buffer.storage->constants = is_shared ? &shared : &own;
            buffer.role = buffer.role == Role::numbers ? Role::numbers : Role::constant;
            buffer.is_value = false;
        }
    }

private:
    void evaluate(const Node& node) {
        for_each_present(node.outputs, [&](const Tensor& y) {
            if (Block& block = y.data().storage->block; block.pointer == nullptr) {
                const auto bytes = memory_size(graph_.buffer(y).bytes);
                block.pointer = memory_.emplace_back(backend(Device::cpu()).allocator(), bytes).block.pointer;
            }
        });
        emit(node.name, node.op, node.outputs, node.inputs);
    }

    Graph& graph_;
    std::vector<bool> varies_;
    std::list<Storage> memory_;
};

/// A value that is copied to a variable or a result, where it lies just as it did, is computed there.
void compute_in_place(Graph& graph) {
    const std::vector<Graph::Uses> uses = graph.uses();
    std::vector<bool> needless(graph.nodes.size());
    for (std::size_t i = 0; i < graph.nodes.size(); ++i) {
        const Node& copy = graph.nodes[i];
        if (!copy.as<op::Copy>() || graph.buffer(copy.outputs[0]).role == Role::inner) {
            continue;
        }
        const Tensor from = copy.inputs[0];
        const Tensor to = copy.outputs[0];
        const StridedLoop<2> loop = element_loop(to, from);
        const bool same_order = loop.count == 1 || (loop.rank == 1 && loop.steps[0] == Offsets<2>{1, 1});
        if (!same_order || from.dtype() != to.dtype() || !graph.is_inner_value(from) ||
            !graph.covers_its_buffer(from) || uses[buffer_of(to)].writers.size() > 1) {
            continue;
        }
        const auto move = [&](Tensor& x) {
            if (buffer_of(x) == buffer_of(from)) {
                x = moved_to(x, to.data().storage, to.data().offset);
            }
        };
        for (const auto* users : {&uses[buffer_of(from)].writers, &uses[buffer_of(from)].readers}) {
            for (const std::int32_t user : *users) {
                for_each_present(graph.nodes[user].inputs, move);
                for_each_present(graph.nodes[user].outputs, move);
            }
        }
        needless[i] = true;
    }
    erase_marked(graph.nodes, needless);
}

}  // namespace

void fold_constants(Graph& graph, std::span<const std::int32_t> variables, std::span<const std::int32_t> results,
                    Bindings& bindings, Constants& own, Constants& shared) {
    std::erase_if(graph.nodes, [](const Node& node) { return node.as<op::Overwrite>() != nullptr; });
    const auto is_result = [&](const GraphBuffer& buffer) {
        return std::ranges::count(results, buffer.storage->buffer) > 0;
    };
    std::vector<bool> varies;
    for (GraphBuffer& buffer : graph.buffers) {
        if (buffer.role != Role::inner && buffer.role != Role::constant) {
            buffer.storage->block.pointer = bindings.address(buffer.role, buffer.binding);
        }
        varies.push_back(is_result(buffer));  // it is written in every run, even if it is the same each time
    }
    for (const std::int32_t variable : variables) {
        if (variable < 0) {
            continue;
        }
        graph.buffers[variable].role = Role::outside;
        graph.buffers[variable].is_value = false;
        varies[variable] = true;
    }
    eliminate_common_subexpressions(graph);
    Folder folder(graph, std::move(varies));
    for (GraphBuffer& buffer : graph.buffers) {
        if (buffer.role == Role::kept && folder.is_constant(buffer.storage->buffer)) {
            bindings.completed.push_back(buffer.binding);  // such as a table that a layer makes on its first call
        } else if (buffer.role == Role::kept && !is_result(buffer)) {
            buffer.role = Role::inner;
        }
    }
    folder.check_constant_indices();
    eliminate_dead_code(graph);
    folder.keep_constants(own, shared);
    compute_in_place(graph);
}

}  // namespace fluxnn::detail
