#include <fluxnn/internal/graph_text.hpp>
#include <fluxnn/internal/perform.hpp>

#include "format/node_checks.hpp"
#include "format/words.hpp"

namespace fluxnn::detail {
namespace {

/// One of each op that a file may hold, with the settings that are not stored. No index is taken on trust.
template <class Visit>
void for_each_savable(const Visit& visit) {
    for (const Op& op : std::initializer_list<Op>{op::Fill{0},
                                                  op::Copy{},
                                                  op::Random{},
                                                  op::IndexMap{},
                                                  op::Unary{},
                                                  op::Binary{},
                                                  op::Bitwise{},
                                                  op::Compare{},
                                                  op::Select{},
                                                  op::Evaluate{BuiltinFormula::moments},
                                                  op::Reduce{},
                                                  op::Cumsum{},
                                                  op::Cumprod{},
                                                  op::SearchSorted{},
                                                  op::ArgExtreme{},
                                                  op::Argsort{},
                                                  op::Gather{},
                                                  op::ScatterAdd{},
                                                  op::Scatter{0, false, {}, {0}},
                                                  op::Softmax{},
                                                  op::Matmul{},
                                                  op::Convolve{},
                                                  op::Pool{},
                                                  op::Recur{},
                                                  op::Attend{},
                                                  op::Require{},
                                                  op::Concatenate{},
                                                  op::PadConstant{{}, {0}},
                                                  op::Reverse{},
                                                  op::Reshape{},
                                                  op::Broadcast{},
                                                  op::Permute{},
                                                  op::Slice{},
                                                  op::SliceGradient{},
                                                  op::Loop{}}) {
        visit(op);
    }
}

void axis_field(Words& io, Index& axis) { io.number(axis, 0, max_rank - 1); }

void axes_field(Words& io, AxisSet& axes) {
    Ints list = axes.list();
    io.numbers(list, 0, max_rank - 1);
    axes = AxisSet::of(list);
}

/// The lengths of its input and its output are left to the operands' shapes.
void window_field(Words& io, Geometry& window) {
    std::size_t rank = window.rank;
    io.place(rank, max_spatial_rank + 1);
    window.rank = static_cast<int>(rank);
    for (AxisGeometry& axis : std::span(window.axes).first(rank)) {
        io.flag(axis.adaptive);
        for (Index* value : {&axis.kernel, &axis.stride, &axis.dilation, &axis.before, &axis.after}) {
            if (!axis.adaptive) {
                io.number(*value, value == &axis.before || value == &axis.after ? 0 : 1, max_window_value);
            }
        }
    }
}

void slice_field(Words& io, op::Slice& slice) {
    axis_field(io, slice.axis);
    io.number(slice.first);
    io.number(slice.step);
}

constexpr std::string_view binary_names =
    "add subtract multiply maximum minimum divide fmod power atan2 relu_gradient tanh_gradient sigmoid_gradient";

void settings(Words& io, Op& any) {
    std::visit(
        Overloaded{
            [&](op::Fill& how) { io.scalar(how.value); },
            [&](op::Random& how) {
                io.choice(how.draw.distribution, "uniform normal integer");
                io.any_number(how.draw.low);
                io.any_number(how.draw.high);
                io.bits(how.draw.first_block);
            },
            [&](op::IndexMap& how) {
                io.number(how.length, 0);
                io.number(how.before);
                io.choice(how.mode, "constant edge reflect symmetric wrap");
            },
            [&](op::Unary& how) {
                io.choice(how.kind,
                          "negate abs sign relu sqrt exp expm1 log log1p sin cos tan atan erf erfc lgamma tanh sigmoid "
                          "floor ceil round");
            },
            [&](op::Binary& how) { io.choice(how.kind, binary_names); },
            [&](op::Bitwise& how) { io.choice(how.kind, "and or xor shift_left shift_right"); },
            [&](op::Compare& how) { io.choice(how.kind, "equal not_equal less less_equal"); },
            [&](op::Evaluate& how) {
                io.choice(how.formula, "moments");
                axes_field(io, how.axes);
            },
            [&](op::Reduce& how) {
                io.choice(how.kind, "sum max min");
                axes_field(io, how.axes);
            },
            [&](op::Cumprod& how) {
                axis_field(io, how.axis);
                io.flag(how.reverse);
            },
            [&](op::SearchSorted& how) { io.flag(how.right); },
            [&](op::ArgExtreme& how) {
                axis_field(io, how.axis);
                io.flag(how.largest);
            },
            [&](op::Argsort& how) {
                axis_field(io, how.axis);
                io.flag(how.descending);
            },
            [&](op::Scatter& how) {
                axis_field(io, how.axis);
                io.choice(how.combine, binary_names);
                io.scalar(how.start.value);
            },
            [&](op::Softmax& how) {
                axis_field(io, how.axis);
                io.flag(how.logarithm);
            },
            [&](op::Matmul& how) {
                io.flag(how.b_is_weight);
                io.flag(how.relu);
                io.flag(how.of_bytes);
            },
            [&](op::Convolve& how) {
                io.choice(how.pass, "forward transposed filter");
                io.number(how.geometry.groups, 1);
                io.flag(how.relu);
                window_field(io, how.geometry.window);
            },
            [&](op::Pool& how) {
                io.choice(how.geometry.kind, "max mean_with_padding mean_without_padding");
                window_field(io, how.geometry.window);
            },
            [&](op::Recur& how) {
                io.choice(how.cell, "tanh relu lstm gru");
                io.flag(how.reverse);
            },
            [&](op::Attend& how) {
                io.flag(how.causal);
                io.number(how.offset);
            },
            [&](op::Require& how) {
                io.choice(
                    how.requirement,
                    "scores_are_numbers logits_are_a_distribution divisor_is_not_zero function_repeats fits_int64 "
                    "windows_overlap");
            },
            [&](op::PadConstant& how) {
                io.numbers(how.widths, 0, largest_length);
                io.scalar(how.value.value);
            },
            [&](op::Reverse& how) { axes_field(io, how.axes); },
            [&](op::Permute& how) { io.numbers(how.order, 0, max_rank - 1); },
            [&](op::Slice& how) { slice_field(io, how); },
            [&](op::SliceGradient& how) { slice_field(io, how.slice); },
            [&](op::Loop& how) {
                io.number(how.count, 1);
                io.place(how.states, INT32_MAX);
                io.place(how.sequences, INT32_MAX);
            },
            [&](auto& how) {
                if constexpr (requires { how.axis; }) {
                    axis_field(io, how.axis);
                }
            }},
        any);
}

class GraphWriter {
public:
    GraphWriter(FunctionRef<std::size_t(const Tensor&)> constant_of, std::vector<std::string>& op_names)
        : constant_of_(constant_of), op_names_(op_names) {
        for_each_savable([&](const Op& op) { is_savable_[op.index()] = true; });
    }

    GraphText write(const Graph& graph) {
        add(graph);
        io_.written.pop_back();
        return {std::move(io_.written), std::move(numbers_)};
    }

private:
    void add(const Graph& graph) {
        std::vector<Index> places(graph.buffers.size(), -1);
        Index count = 0;
        const auto define = [&](std::vector<Tensor> values) {
            io_.list(values, [&](const Tensor& x) {
                if (x.is_none()) {
                    return io_.tag("-");
                }
                places[buffer_of(x)] = count++;
                DType dtype = x.dtype();
                Shape shape = x.shape();
                io_.outline(dtype, shape);
            });
            io_.new_line();
        };
        const auto use = [&](std::vector<Tensor> operands) {
            io_.list(operands, [&](const Tensor& x) {
                io_.tag(x.is_none()                 ? "-"
                        : places[buffer_of(x)] >= 0 ? '%' + std::to_string(places[buffer_of(x)])
                                                    : '@' + std::to_string(constant_of_(graph.buffer(x).source)));
            });
        };
        define(graph.inputs);
        io_.tag("(");
        for (const Node& node : graph.nodes) {
            add_op(node);
            use(node.inputs);
            define(node.outputs);
        }
        io_.tag(")");
        use(graph.outputs);
        io_.new_line();
    }

    void add_op(const Node& node) {
        if (!is_savable_[node.op.index()]) {
            throw Unsavable(node.name, std::holds_alternative<op::HostCall>(node.op)
                                           ? "it calls code that a file cannot hold"
                                           : text("a saved model has no op ", facts_of(node.op).name));
        }
        io_.tag(facts_of(node.op).name);
        std::size_t name = std::ranges::find(op_names_, node.name) - op_names_.begin();
        if (name == op_names_.size()) {
            op_names_.emplace_back(node.name);
        }
        io_.place(name, op_names_.size());
        Op own = node.op;
        settings(io_, own);
        if (const auto* loop = node.as<op::Loop>()) {
            bool has_first = loop->first != nullptr;
            io_.flag(has_first);
            io_.new_line();
            add(*loop->body);
            has_first ? add(*loop->first) : void();
        }
    }

    FunctionRef<std::size_t(const Tensor&)> constant_of_;
    std::vector<std::string>& op_names_;
    std::array<bool, std::variant_size_v<Op>> is_savable_{};
    Integers numbers_;
    Words io_{&numbers_};
};

class GraphReader {
public:
    GraphReader(std::string_view words, const Integers& known, const SavedModel& model)
        : model_(model), io_(words, model, known) {
        for_each_savable([&](const Op& op) { savable_.emplace(facts_of(op).name, op); });
    }

    Graph read() {
        Graph graph = read_at(0);
        io_.tag("");
        return graph;
    }

private:
    Graph read_at(int depth) {
        Graph graph({.operands = {}, .buffers = {{Role::numbers, 0}}, .calls = {}}, Device::shape_only());
        std::vector<Tensor> values;
        const auto define = [&](std::vector<Tensor>& list, Role role) {
            io_.list(list, [&](Tensor& x) {
                if (io_.peek() == "-") {
                    return io_.tag("-");
                }
                DType dtype{};
                Shape shape;
                io_.outline(dtype, shape);
                x = values.emplace_back(graph.add_value(shape, dtype, role));
            });
        };
        const auto use = [&](std::vector<Tensor>& list) {
            io_.list(list, [&](Tensor& x) { x = operand(graph, values); });
        };
        define(graph.inputs, Role::outside);
        io_.tag("(");
        while (io_.goes_on(true)) {
            Node node = read_op(depth);
            use(node.inputs);
            define(node.outputs, Role::inner);
            check_node(node, graph, model_);
            graph.nodes.push_back(std::move(node));
        }
        use(graph.outputs);
        for_each_present(graph.outputs, [&](const Tensor& y) {
            if (model_.weight_of(graph.buffer(y).source) != nullptr) {
                model_.refuse("a weight is an output");
            }
        });
        return graph;
    }

    Tensor operand(Graph& graph, const std::vector<Tensor>& values) {
        count_item();
        const std::string_view word = io_.next();
        if (word == "-") {
            return {};
        }
        const std::optional<std::size_t> place =
            word.empty() ? std::nullopt : parse_number<std::size_t>(word.substr(1));
        if (place && word[0] == '%' && *place < values.size()) {
            return values[*place];
        }
        if (!place || word[0] != '@' || *place >= model_.constants.size()) {
            io_.fail("an earlier value or a constant", word);
        }
        const Tensor& source = model_.constants[*place].values;
        Tensor x = graph.add_value(source.shape(), source.dtype(), Role::outside);
        graph.buffer(x).source = source;
        return x;
    }

    Node read_op(int depth) {
        count_item();
        const std::string_view kind = io_.next();
        const auto found = savable_.find(kind);
        if (found == savable_.end()) {
            io_.fail("an op", kind);
        }
        std::size_t name = 0;
        io_.place(name, model_.op_names.size());
        Node node{model_.op_names[name].c_str(), found->second, {}, {}};
        settings(io_, node.op);
        if (auto* loop = std::get_if<op::Loop>(&node.op)) {
            if (constexpr int deepest = 8; depth == deepest) {
                model_.refuse("its loops lie more than ", deepest, " deep");
            }
            bool has_first = false;
            io_.flag(has_first);
            loop->body = std::make_shared<const Graph>(read_at(depth + 1));
            loop->first = has_first ? std::make_shared<const Graph>(read_at(depth + 1)) : nullptr;
        }
        return node;
    }

    void count_item() {
        if (constexpr Index most = 1 << 20; ++items_ > most) {
            model_.refuse("a graph has more than ", most, " ops and operands");
        }
    }

    const SavedModel& model_;
    Words io_;
    std::map<std::string_view, Op> savable_;
    Index items_ = 0;
};

}  // namespace

GraphText write_graph(const Graph& graph, FunctionRef<std::size_t(const Tensor&)> constant_of,
                      std::vector<std::string>& op_names) {
    return GraphWriter(constant_of, op_names).write(graph);
}

Graph read_graph(std::string_view words, const Integers& known, const SavedModel& model) {
    Graph graph = GraphReader(words, known, model).read();
    check_cost(graph, model);
    return graph;
}

}  // namespace fluxnn::detail
