#include "saving/graph_saver.hpp"

#include <fluxnn/internal/capture.hpp>
#include <fluxnn/internal/passes.hpp>

#include "model_calls.hpp"
#include "saving/weights.hpp"

namespace fluxnn::detail {
namespace {

bool rewrite_for_saving(const OpCall& call) {
    if (call.as<op::Overwrite>() != nullptr) {
        throw Unsavable(call.name, "it writes over a tensor");
    }
    if (call.as<op::Random>() != nullptr && call.inputs.size() > 0) {
        emit(call.name, call.op, call.outputs);  // a Predictor has a generator of its own
        return true;
    }
    const auto* formula = call.as<op::Evaluate>();
    return ((formula != nullptr && formula->formula != BuiltinFormula::moments) ||
            call.as<op::BatchNorm>() != nullptr) &&
           expand(call);
}

/// The axis of the output channels if this input of the node is a weight, and else -1.
Index weight_axis(const Node& node, std::size_t input) {
    const Tensor& x = node.inputs[input];
    if (!is_floating(x.dtype()) || x.size() == 0) {
        return -1;
    }
    if (const auto* gather = node.as<op::Gather>()) {
        return input == 0 && gather->axis == 0 && x.rank() == 2 && x.shape()[1] > 1 ? 0 : -1;
    }
    const auto* product = node.as<op::Matmul>();
    const auto* convolve = node.as<op::Convolve>();
    const bool takes_one =
        convolve != nullptr || node.as<op::Recur>() != nullptr || (product != nullptr && product->b_is_weight);
    return !takes_one || input != 1 ? -1 : convolve != nullptr && convolve->pass == ConvPass::data ? 1 : 0;
}

/// What is known of the operands that are the same in each of a loop's turns.
std::vector<Known*> known_in_turns(const Node& node, const LabelledGraph& outer) {
    std::vector<Known*> known = transformed(node.inputs, [&](const Tensor& x) { return outer.known_of(x); });
    std::fill_n(known.begin(), node.as<op::Loop>()->states + node.as<op::Loop>()->sequences, nullptr);
    return known;
}

/// A short list of numbers from the host, as ops whose settings can follow the lengths.
void spell_out(Graph& graph, const Tensor& x, const Tensor& values, std::vector<std::pair<std::size_t, Node>>& added) {
    std::vector<Tensor> parts;
    for (const double value : copy_of(values, DType::float64, Layout::channels_first).to_vector<double>()) {
        added.push_back({0, {"tensor", op::Fill{value}, {parts.emplace_back(graph.add_value({1}, x.dtype()))}, {}}});
    }
    const Tensor list = graph.add_value({x.size()}, x.dtype());
    added.push_back({0, {"tensor", op::Concatenate{0}, {list}, parts}});
    added.push_back({0, {"tensor", op::Reshape{}, {x}, {list}}});
}

/// An op whose results are all empty needs no inputs, so a length of 0 reads no weights.
void fill_empty_results(Graph& graph, std::vector<std::pair<std::size_t, Node>>& added) {
    for (Node& node : graph.nodes) {
        if (std::ranges::all_of(node.outputs, [](const Tensor& y) { return y.is_none() || y.size() == 0; }) &&
            !node.outputs.empty()) {
            for_each_present(node.outputs, [&](const Tensor& y) {
                added.push_back({0, {node.name, op::Fill{0}, {y}, {}}});
            });
            node = {node.name, op::Fill{0}, {Tensor()}, {}};
        }
    }
}

bool can_be_spelt_out(const Tensor& values) {
    const auto is_exact = [](Index number) { return number > -(Index{1} << 53) && number < Index{1} << 53; };
    return values.size() > 0 && values.size() <= max_rank &&
           (values.dtype() != DType::int64 || std::ranges::all_of(values.to_vector<Index>(), is_exact));
}

}  // namespace

Graph capture_for_saving(FunctionRef<std::pair<Tensors, Tensors>()> work) {
    const Scoped only_shapes(context.drops_values, true);
    Listener listener(Device::shape_only(), false, rewrite_for_saving);
    const auto [inputs, outputs] = work();
    Graph graph = listener.finish(inputs, outputs);
    for_each_present(graph.inputs, [&](const Tensor& x) { graph.buffer(x).source = {}; });
    return simplified(std::move(graph));
}

GraphSaver::GraphSaver(const char* caller, SavedModel& model, const std::vector<Graph>& surveyed)
    : caller_(caller), model_(model) {
    for (const Graph& graph : surveyed) {
        pool_.start_survey();
        survey(graph, {});
    }
    pool_.end_surveys();
}

LabelledGraph GraphSaver::labelled(Graph graph, const std::vector<Known*>& given) {
    LabelledGraph own{std::move(graph), {}};
    for (const GraphBuffer& buffer : own.graph.buffers) {
        const Tensor& source = buffer.source;
        if (!source.is_none() && source.device() == Device::shape_only()) {
            refuse_state(caller_);  // it kept a tensor from an earlier capture
        }
        own.known.push_back(source.is_none() ? nullptr : pool_.leaf(source));
    }
    for (std::size_t i = 0; i < std::min(given.size(), own.graph.inputs.size()); ++i) {
        if (const Tensor& x = own.graph.inputs[i]; !x.is_none() && pool_.is_stable(given[i])) {
            own.known[buffer_of(x)] = given[i];
        }
    }
    for (const Node& node : own.graph.nodes) {
        const auto is_known = [&](const Tensor& x) { return x.is_none() || pool_.is_stable(own.known_of(x)); };
        if (!is_any_of<op::Random, op::Loop>(node.op) && std::ranges::all_of(node.inputs, is_known)) {
            const auto inputs = transformed(node.inputs, [&](const Tensor& x) { return own.known_of(x); });
            for_each_present(node.outputs, [&](const Tensor& y) {
                own.known[buffer_of(y)] = pool_.result(node, inputs, &y - node.outputs.data());
            });
        }
    }
    return own;
}

void GraphSaver::survey(const Graph& graph, const std::vector<Known*>& given) {
    const LabelledGraph own = labelled(graph, given);
    for (const Node& node : own.graph.nodes) {
        if (const auto* loop = node.as<op::Loop>()) {
            for (const Graph* body : {loop->body.get(), loop->first.get()}) {
                body != nullptr ? survey(*body, known_in_turns(node, own)) : void();
            }
        }
    }
}

/// A body reads its constants itself, so that its products can have packed weights.
void GraphSaver::simplify_bodies(Node& node, const LabelledGraph& outer) {
    const std::vector<Known*> known = known_in_turns(node, outer);
    auto& loop = std::get<op::Loop>(node.op);
    std::vector<bool> is_read(node.inputs.size());
    std::fill_n(is_read.begin(), loop.states + loop.sequences, true);
    for (std::shared_ptr<const Graph>* body : {&loop.body, &loop.first}) {
        if (*body == nullptr) {
            continue;
        }
        Graph own = simplify(**body, known);
        const std::vector<Graph::Uses> uses = own.uses();
        for (std::size_t i = loop.states + loop.sequences; i < own.inputs.size(); ++i) {
            Tensor& x = own.inputs[i];
            const auto is_x = [&](const Tensor& y) { return is_same_view(x, y); };
            x = x.is_none() || (uses[buffer_of(x)].readers.empty() && std::ranges::none_of(own.outputs, is_x))
                    ? Tensor()
                    : x;
            is_read[i] = is_read[i] || !x.is_none();
        }
        *body = std::make_shared<const Graph>(std::move(own));
    }
    for (std::size_t i = 0; i < is_read.size(); ++i) {
        node.inputs[i] = is_read[i] ? node.inputs[i] : Tensor();
    }
}

/// An operand that reads `x` from the model's constants, or `x` itself if the graph is to compute it.
Tensor GraphSaver::stored(LabelledGraph& own, const Tensor& x, Index weight_axis) {
    Known* known = own.known_of(x);
    if (known == nullptr) {
        return x;
    }
    weight_axis = known->source_bytes > 0 ? weight_axis : -1;
    if (weight_axis < 0 && !known->is_stored && own.graph.buffer(x).role != Role::constant) {
        return x;
    }
    const auto [entry, is_new] = places_.try_emplace({pool_.leaf(known->values()), weight_axis});
    if (is_new) {
        passing_bytes_ += pool_.is_stable(known) ? 0 : static_cast<Index>(byte_count(x));
        if (constexpr Index most = Index{1} << 26; passing_bytes_ > most) {
            throw Unsavable(caller_, "it makes large tensors on the host for each length. Compute them from `arange`");
        }
        entry->second =
            model_.add(weight_axis >= 0 ? Constant{{}, weight_of(*known, model_.precision, weight_axis)}
                                        : Constant{copy_of(known->values(), x.dtype(), Layout::channels_first)});
        place_of_tensor_.emplace(model_.constants.back().values.id(), entry->second);
    }
    Tensor operand = own.add(known);
    own.graph.buffer(operand).source = model_.constants[entry->second].values;
    return operand;
}

Graph GraphSaver::simplify(Graph captured, const std::vector<Known*>& given) {
    LabelledGraph own = labelled(std::move(captured), given);
    Graph& graph = own.graph;
    std::vector<std::pair<std::size_t, Node>> added;
    for (std::size_t i = 0; i < own.known.size(); ++i) {
        if (Known*& known = own.known[i];
            known != nullptr && !pool_.is_stable(known) && can_be_spelt_out(known->values())) {
            const Tensor x =
                wrap_storage(graph.buffers[i].storage, known->like.shape(), known->like.dtype(), graph.device, {});
            spell_out(graph, x, std::exchange(known, nullptr)->values(), added);
        }
    }
    fill_empty_results(graph, added);
    insert_nodes(graph.nodes, std::move(added));
    own.known.resize(graph.buffers.size());
    fold_into_weights(own, pool_);

    std::vector<bool> is_wanted(graph.buffers.size());
    const auto want = [&](Tensor& x, Index axis) {
        const std::int32_t buffer = buffer_of(x);
        x = stored(own, x, axis);
        is_wanted[buffer] = is_wanted[buffer] || buffer_of(x) == buffer;
    };
    for_each_present(graph.outputs, [&](Tensor& y) { want(y, -1); });
    std::vector<bool> is_dead(graph.nodes.size());
    for (std::size_t i = graph.nodes.size(); i-- > 0;) {
        Node& node = graph.nodes[i];
        is_dead[i] = !node.outputs.empty() && std::ranges::none_of(node.outputs, [&](const Tensor& y) {
            return !y.is_none() && is_wanted[buffer_of(y)];
        });
        if (!is_dead[i]) {
            node.as<op::Loop>() != nullptr ? simplify_bodies(node, own) : void();
            for_each_present(node.inputs, [&](Tensor& x) { want(x, weight_axis(node, &x - node.inputs.data())); });
        }
    }
    erase_marked(graph.nodes, is_dead);
    return std::move(graph);
}

GraphText GraphSaver::write(Graph graph) {
    const auto place_of = [&](const Tensor& constant) { return place_of_tensor_.at(constant.id()); };
    return write_graph(simplify(std::move(graph), {}), place_of, model_.op_names);
}

}  // namespace fluxnn::detail
