// Looks operators up, and checks each node against its row of the table.
#include "import/operator.hpp"

#include <fluxnn/internal/lasting.hpp>

#include <set>

namespace fluxnn::detail::onnx_import {
namespace {

constexpr Index oldest_opset = 7;
constexpr Index newest_opset = 29;

std::vector<std::string_view> split(std::string_view list, char separator) {
    std::vector<std::string_view> parts;
    while (!list.empty()) {
        parts.push_back(list.substr(0, list.find(separator)));
        list.remove_prefix(std::min(list.size(), parts.back().size() + 1));
    }
    return parts;
}

/// In the order of an Attribute's alternatives.
constexpr std::array<std::string_view, 7> kinds{"other", "int", "float", "word", "ints", "floats", "words"};

decltype(Attribute::value) parsed(std::string_view word) {
    if (word.front() > '9') {
        return std::string(word);
    }
    std::istringstream digits{std::string(word)};
    digits.imbue(std::locale::classic());
    float number = 0;  // as files hold them
    digits >> number;
    if (word.find_first_of(".e") == std::string_view::npos) {
        return static_cast<Index>(number);
    }
    return double{number};
}

/// `rule` is what follows the name in the table.
void bind_attribute(Node& node, std::string_view name, std::string_view rule) {
    const Attribute* given = node.find(name);
    const bool has_default = rule.front() == '=';
    const bool is_required = rule.back() == '!';
    const auto choices = split(rule.substr(1, rule.size() - (is_required ? 2 : 1)), '|');
    const std::string_view kind = has_default ? kinds.at(parsed(choices[0]).index()) : choices[0];
    if (kind == "graph") {
        require(std::ranges::count(node.blocks, name, &Block::name) == 1, "it needs the subgraph ", name);
    } else if (given == nullptr) {
        require(!is_required, "it needs the attribute ", name);
        if (has_default) {
            node.attributes.push_back({std::string(name), parsed(choices[0])});
        }
    } else {
        const std::string_view found = kinds.at(given->value.index());
        require(found == kind, "expected the attribute ", name, " to be of kind ", kind, ", got ", found);
        if (choices.size() > 1 && std::ranges::count(choices, given->value, parsed) == 0) {
            const auto* word = std::get_if<std::string>(&given->value);
            require(false, name, " is ", word != nullptr ? quote(*word) : text(std::get<Index>(given->value)),
                    ", which is not one of ", rule.substr(1));
        }
    }
}

void bind_node(Graph& graph, Node& node) {
    const Operator& op = *node.op;
    require(node.opset >= oldest_opset && node.opset <= newest_opset, "it is of opset ", node.opset, ", and only ",
            oldest_opset, " to ", newest_opset, " are supported");
    require(op.repeats || node.inputs.size() <= op.roles.size(), "it has ", node.inputs.size(),
            " inputs, and takes at most ", op.roles.size());
    for (std::size_t i = 0; i < std::max(op.required, node.inputs.size()); ++i) {
        const bool is_optional = i >= op.required && (!op.repeats || i + 1 < op.roles.size());
        require(is_optional || node.input(i) != absent, "input ", i, " is missing");
    }
    std::set<std::string_view> names;
    for (const std::string_view entry : split(op.attributes, ' ')) {
        const std::string_view name = *names.insert(entry.substr(0, entry.find_first_of("=:"))).first;
        bind_attribute(node, name, entry.substr(name.size()));
    }
    for (const Block& block : node.blocks) {
        require(op.attributes.find(block.name + ":graph") != std::string_view::npos && names.contains(block.name),
                "it takes no subgraph ", quote(block.name));
    }
    for (const Attribute& attribute : node.attributes) {
        require(names.contains(attribute.name), "the attribute ", quote(attribute.name), " is not supported");
        if (attribute.name == "to" || attribute.name == "dtype") {
            const auto type = static_cast<ElementType>(std::get<Index>(attribute.value));
            stored_as(type);
            graph.variables[std::ranges::max(node.outputs)].type = type;
        }
    }
}

std::map<std::string_view, Operator> all_operators() {
    std::map<std::string_view, Operator> rows;
    for (const auto part :
         {attention_operators, cast_operators, control_operators, elementwise_operators, indexing_operators,
          norm_operators, product_operators, recurrent_operators, reduction_operators, resize_operators,
          shape_operators, spectrum_operators, window_operators}) {
        for (const Operator& op : part()) {
            rows.emplace(op.name, op);
        }
    }
    return rows;
}

}  // namespace

const Attribute* Node::find(std::string_view attribute) const {
    const auto found = std::ranges::find(attributes, attribute, &Attribute::name);
    return found == attributes.end() ? nullptr : &*found;
}

Operator::Operator(std::string_view name, std::string_view inputs, std::string_view attributes, Function function,
                   Placement placement)
    : name(name), attributes(attributes), function(function), placement(placement), repeats(inputs.ends_with("...")) {
    constexpr std::array<std::string_view, 5> names{"data", "weight", "statistic", "host", "like"};
    for (const std::string_view input : split(inputs, ' ')) {
        const auto place = std::ranges::find(names, input.substr(0, input.find_first_of("?."))) - names.begin();
        roles.push_back(static_cast<Role>(place));
        required += input.find('?') == std::string_view::npos ? 1 : 0;
    }
}

const Operator* find_operator(std::string_view type) {
    static const Lasting<std::map<std::string_view, Operator>> table(all_operators());
    const auto found = table->find(type);
    return found == table->end() ? nullptr : &found->second;
}

void bind_operators(Graph& graph) {
    std::map<std::string, std::string> missing;
    for_each_node(graph.main, [&](Node& node) {
        ++graph.operator_counts[node.type];
        node.op = node.type.starts_with(' ') ? nullptr : find_operator(node.type);
        if (node.op == nullptr) {
            missing.emplace(node.type, node.name);
        }
    });
    if (!missing.empty()) {
        const auto named = [](const auto& op) { return quote(op.first) + " (first in node " + quote(op.second) + ')'; };
        refuse(graph, "it needs operators that are not supported: ", comma_list(missing, named),
               ". With .outputs, a model can end before them.");
    }
    for_each_node(graph.main, [&](Node& node) { refusing(graph, node.title(), [&] { bind_node(graph, node); }); });
}

}  // namespace fluxnn::detail::onnx_import
