// A file seldom says which of its tensors were learned. This tells it from their uses, values and names.
#include <set>

#include "import/operator.hpp"

namespace fluxnn::detail::onnx_import {
namespace {

/// A list of integers no longer than this stays on the host, as shapes, axes and pads do.
constexpr Index longest_list = 2 * max_rank;

void read_constant(Graph& graph, Slot slot, const std::string& reader) {
    if (slot == absent || !graph.variables[slot].read) {
        return;
    }
    Variable& variable = graph.variables[slot];
    variable.constant = refusing(graph, text("the tensor ", quote(variable.name), " of ", reader),
                                 std::exchange(variable.read, nullptr));
}

void read_constants(Graph& graph, const Block& block) {
    for (const Node& node : block.nodes) {
        for (const Slot input : node.inputs) {
            read_constant(graph, input, node.title());
        }
        for (const Block& inner : node.blocks) {
            read_constants(graph, inner);
        }
    }
    for (const Slot output : block.outputs) {
        read_constant(graph, output, "an output");
    }
}

/// Whether it holds no more than this many different numbers, as a mask or a fresh layer's weight does.
bool has_few_values(const Tensor& x, std::size_t count) {
    std::vector<double> seen;
    for (const double value : x.to_vector<double>()) {
        if (std::ranges::count(seen, value) == 0) {
            seen.push_back(value);
        }
        if (seen.size() > count) {
            return false;
        }
    }
    return true;
}

/// Masks hide elements with -10000, the lowest float or minus infinity.
bool is_mask(const Tensor& x) { return x.size() > 0 && min(x).item<double>() <= -1e4; }

/// Sines and cosines of positions. At position 0, half are 0 and half are 1.
bool is_table_of_waves(const Tensor& x) {
    if (x.rank() < 2 || x.shape()[-1] < 4 || x.size() <= x.shape()[-1]) {
        return false;
    }
    const Index width = x.shape()[-1];
    const Floats first = slice(reshape(x, {x.size()}), 0, 0, width).to_vector<double>();
    return 2 * std::ranges::count(first, 0) == width && 2 * std::ranges::count(first, 1) == width &&
           max(abs(x)).item<double>() <= 1;
}

bool has_part(const std::string& name, std::initializer_list<std::string_view> parts) {
    return std::ranges::any_of(parts, [&](std::string_view part) { return name.find(part) != std::string::npos; });
}

/// The usual names of running statistics, of those of the data, and of frequencies.
bool is_named_as_a_buffer(const std::string& name) {
    const std::string last = name.substr(name.rfind('.') + 1);
    return last == "mean" || last == "std" || name.starts_with("constant_") ||
           has_part(name, {"running_mean", "running_var", "moving_mean", "moving_variance", "pixel_mean", "pixel_std",
                           "inv_freq", "/normalization/", "/normalization_", "/rescaling"});
}

/// Whether an exporter chose the name, and not the model's author.
bool is_made_up(const std::string& name) {
    return name.starts_with("val_") || name.starts_with('/') || name.starts_with("_to_copy") ||
           has_part(name, {"::", "const", "Const", "__"}) || name.find_first_not_of("0123456789") == std::string::npos;
}

class Chooser {
public:
    Chooser(Graph& graph, const OnnxImportOptions& options) : graph_(graph), options_(options) {}

    void choose() {
        replacements_.assign(graph_.variables.size(), absent);
        bypass_identities(graph_.main);
        count_uses();
        for_each_node(graph_.main, [&](Node& node) { separate_statistics(node); });
        count_uses();
        if (graph_.merges_equal_tensors) {
            separate_parameters();
            count_uses();
        }
        find_host_needs(graph_);
        // Some exporters write every weight as a Constant node.
        has_initializers_ = std::ranges::any_of(graph_.variables, [](const Variable& variable) {
            return variable.is_initializer && !variable.constant.is_none() && is_floating(variable.constant.dtype());
        });
        for (Slot slot = 0; slot < std::ssize(graph_.variables); ++slot) {
            if (!graph_.variables[slot].constant.is_none()) {
                place(slot);
            }
        }
        for (const auto* list : {&options_.parameters, &options_.constants}) {
            for (const std::string& name : *list) {
                if (!overruled_.erase(name)) {
                    throw ArgumentError("import_onnx", text("expected each name of .parameters and .constants once, "
                                                            "and a float tensor that the model computes with, got ",
                                                            quote(name)));
                }
            }
        }
    }

private:
    struct Uses {
        int count = 0;
        int of_shape = 0;
        bool as_weight = false;
        bool as_statistic = false;
    };

    /// A tensor with the same values. It may not make a small file fill the memory.
    Tensor copy_for(const Node& node, const Tensor& values) {
        constexpr std::size_t most_bytes = std::size_t{256} << 20;
        copied_bytes_ += byte_count(values);
        if (copied_bytes_ > most_bytes) {
            refuse(graph_, node.title(), ": copies of equal weights would take more than ", most_bytes >> 20, " MiB");
        }
        return deepcopy(values);
    }

    void bypass_identities(Block& block) {
        const auto replace = [&](Slot& slot) {
            slot = slot != absent && replacements_[slot] != absent ? replacements_[slot] : slot;
        };
        for (Node& node : block.nodes) {
            std::ranges::for_each(node.inputs, replace);
            std::ranges::for_each(node.blocks, [&](Block& inner) { bypass_identities(inner); });
            if (node.type != "Identity" || node.outputs.size() != 1) {
                continue;
            }
            // PyTorch stores weights that happen to be equal once, and names the others by Identity nodes.
            if (const Variable& source = graph_.variables[node.inputs[0]];
                graph_.from_pytorch && source.is_initializer) {
                Variable& twin = graph_.variables[node.outputs[0]];
                twin = {twin.name, source.type, {}, copy_for(node, source.constant), true};
            } else {
                replacements_[node.outputs[0]] = node.inputs[0];
            }
            node.outputs.clear();
        }
        std::erase_if(block.nodes, [](const Node& node) { return node.outputs.empty(); });
        std::ranges::for_each(block.outputs, replace);
    }

    void count_uses() {
        uses_.assign(graph_.variables.size(), {});
        std::set<Slot> products;
        for_each_node(graph_.main, [&](const Node& node) {
            const bool adds_bias =
                node.type == "Add" && (products.contains(node.inputs[0]) || products.contains(node.inputs[1]));
            for (std::size_t i = 0; i < node.inputs.size(); ++i) {
                if (const Slot input = node.inputs[i]; input != absent) {
                    ++uses_[input].count;
                    uses_[input].of_shape += node.op->role(i) == Role::like ? 1 : 0;
                    uses_[input].as_weight |= adds_bias || node.op->role(i) == Role::weight;
                    uses_[input].as_statistic |= node.op->role(i) == Role::statistic;
                }
            }
            const bool is_product = node.type == "MatMul" || node.type == "Gemm" || node.type.starts_with("Conv");
            if (is_product && !graph_.variables[node.inputs[1]].constant.is_none()) {
                products.insert(node.outputs[0]);
            }
        });
    }

    /// Exporters merge the zeros and ones of fresh layers, each of which will write its own statistics.
    void separate_statistics(Node& node) {
        for (std::size_t i = 0; i < node.inputs.size(); ++i) {
            const Slot input = node.inputs[i];
            if (input == absent || node.op->role(i) != Role::statistic || uses_[input].count == 1) {
                continue;
            }
            if (Variable own = graph_.variables[input]; !own.constant.is_none() && has_few_values(own.constant, 1)) {
                own.constant = copy_for(node, own.constant);
                --uses_[input].count;
                node.inputs[i] = graph_.add(std::move(own));
            }
        }
    }

    /// They merge the zeros and ones of fresh parameters too, which training would then keep equal.
    void separate_parameters() {
        std::map<Slot, bool> was_merged;
        for_each_node(graph_.main, [&](Node& node) {
            for (std::size_t i = 0; i < node.inputs.size(); ++i) {
                const Slot input = node.inputs[i];
                if (input == absent || uses_[input].count == 1 || node.op->role(i) == Role::like) {
                    continue;
                }
                Variable own = graph_.variables[input];
                if (!was_merged.contains(input)) {
                    was_merged[input] = own.is_initializer && !own.constant.is_none() &&
                                        is_floating(own.constant.dtype()) && has_few_values(own.constant, 1) &&
                                        was_learned(input);
                } else if (was_merged[input]) {
                    own.constant = copy_for(node, own.constant);
                    node.inputs[i] = graph_.add(std::move(own));
                }
            }
        });
    }

    bool was_learned(Slot slot) const {
        const Variable& variable = graph_.variables[slot];
        const Uses& uses = uses_[slot];
        if (variable.constant.rank() == 0 || uses.as_statistic) {
            return false;
        }
        if (variable.declared_learned) {
            return *variable.declared_learned;
        }
        if (variable.sets_a_wave || is_named_as_a_buffer(variable.name) || is_table_of_waves(variable.constant)) {
            return false;
        }
        // Beside initializers, an unnamed Constant is a literal of the model's code.
        if (!variable.is_initializer && has_initializers_ && is_made_up(variable.name)) {
            return false;
        }
        return uses.as_weight ||
               !(is_mask(variable.constant) || (is_made_up(variable.name) && has_few_values(variable.constant, 2)));
    }

    void place(Slot slot) {
        Variable& variable = graph_.variables[slot];
        const Tensor values = variable.constant;
        const bool is_float = is_floating(values.dtype());
        const bool only_shape_counts = uses_[slot].count > 0 && uses_[slot].of_shape == uses_[slot].count;
        if (variable.host_needs || only_shape_counts || (!is_float && values.size() <= longest_list)) {
            return;
        }
        const bool is_parameter = std::ranges::count(options_.parameters, variable.name) > 0;
        const bool is_constant = std::ranges::count(options_.constants, variable.name) > 0;
        if (is_float && (is_parameter || is_constant)) {
            overruled_.insert(variable.name);
        }
        const bool trainable = is_float && !is_constant && (is_parameter || was_learned(slot));
        if (trainable || values.size() > 1 || uses_[slot].as_statistic) {
            std::string name = variable.name.empty() ? "\"\"" : variable.name;
            while (const int earlier = name_counts_[name]++) {
                name += text('#', earlier + 1);
            }
            graph_.weights.push_back({name, slot, trainable, values, values.dtype()});
            variable.constant = {};
            variable.is_weight = true;
        }
    }

    Graph& graph_;
    const OnnxImportOptions& options_;
    std::vector<Slot> replacements_;
    std::vector<Uses> uses_;
    std::size_t copied_bytes_ = 0;
    bool has_initializers_ = false;
    std::set<std::string> overruled_;
    std::map<std::string, int> name_counts_;
};

}  // namespace

void choose_weights(Graph& graph, const OnnxImportOptions& options) {
    read_constants(graph, graph.main);
    for (Variable& variable : graph.variables) {
        variable.read = nullptr;  // lets go of the parsed file
    }
    Chooser(graph, options).choose();
}

}  // namespace fluxnn::detail::onnx_import
