// A model as an indented tree of constructor calls, in Flux's manner.
#include <fluxnn/inspect.hpp>
#include <fluxnn/internal/os/terminal.hpp>

#include <cmath>
#include <iomanip>
#include <iostream>
#include <map>

#include "common.hpp"

namespace fluxnn::detail {
namespace {

struct Node {
    std::string name{};
    std::optional<LayerInfo> layer{};
    std::map<std::uint64_t, Tensor> trained{};  ///< all below this node, each once
    std::map<std::uint64_t, Tensor> untrained{};
    std::vector<Node> children{};
    std::string opening{};  ///< of the wrappers that add nothing to the path, as in "Recomputed("

    bool is_empty() const { return !layer && children.empty() && trained.empty() && untrained.empty(); }
    bool is_leaf() const { return children.empty() || (layer && layer->describe != nullptr); }
};

class TreeBuilder : public Walker {
public:
    void enter(FieldKey key) override { path.push_back({std::string(key.name)}); }
    void layer(const LayerInfo& info) override {
        if (const std::optional<LayerInfo> wrapper = std::exchange(path.back().layer, info)) {
            path.back().opening += text(wrapper->type, '(');
        }
    }
    void tensor(Tensor& value, bool trainable) override {
        for (Node& node : path) {
            (trainable && is_floating(value.dtype()) ? node.trained : node.untrained).emplace(value.id(), value);
        }
    }
    void leave() override {
        Node done = std::move(path.back());
        path.pop_back();
        if (!done.is_empty()) {
            path.back().children.push_back(std::move(done));
        }
    }

    std::vector<Node> path{1};
};

std::string with_underscores(Index number) {
    std::string digits = std::to_string(number);
    for (auto at = std::ssize(digits) - 3; at > 0; at -= 3) {
        digits.insert(at, 1, '_');
    }
    return digits;
}

template <class Measure>
Index total(const std::map<std::uint64_t, Tensor>& tensors, Measure measure) {
    Index sum = 0;
    for (const auto& [id, value] : tensors) {
        sum += static_cast<Index>(std::invoke(measure, value));
    }
    return sum;
}

std::string values_in(const std::map<std::uint64_t, Tensor>& tensors) {
    return with_underscores(total(tensors, &Tensor::size));
}

std::string memory_text(Index bytes) {
    constexpr std::array units{"KiB", "MiB", "GiB", "TiB"};
    if (bytes < 1024) {
        return text(bytes, " bytes");
    }
    double amount = static_cast<double>(bytes) / 1024;
    std::size_t unit = 0;
    for (; amount >= 1024 && unit + 1 < units.size(); ++unit) {
        amount /= 1024;
    }
    return text(std::fixed, std::setprecision(3), amount, ' ', units.at(unit));
}

/// A line of code, and the parts of the comment beside it.
struct Line {
    std::string code;
    std::string shapes{};
    const Node* counted = nullptr;  ///< whose parameters it counts
    std::size_t indent = 0;
};

class Printer {
public:
    Printer(std::ostream& out, const Node& model, const Annotate& annotate)
        : out_(out), model_(model), annotate_(annotate), coloured_(os::is_terminal(&out)) {
        add_lines(model, 0);
    }

    /// Each comment says what its numbers are.
    void print_plainly() {
        for (const Line& line : lines_) {
            out_ << (&line == lines_.data() ? "" : "\n");
            const bool is_last = &line == &lines_.back() && !model_.is_leaf();
            print(line.code, line.indent > 0 ? 40 : 20,
                  line.counted != nullptr                ? count_text(*line.counted)
                  : is_last && model_.trained.size() > 2 ? footer(model_, 20)
                                                         : "");
            out_ << (line.counted != nullptr ? flags(*line.counted) : "");
        }
    }

    /// The comments are columns under headings.
    void print_table() {
        const std::string layer = "layer";
        const std::string output = "output shape";
        std::size_t code_width = layer.size();
        std::size_t shapes_width = output.size();
        for (const Line& line : lines_) {
            code_width = std::max(code_width, line.code.size());
            shapes_width = std::max(shapes_width, line.shapes.size());
        }
        const auto row = [&](const std::string& code, const std::string& shapes, const std::string& trained,
                             const std::string& untrained) {
            std::string comment = text(std::left, std::setw(static_cast<int>(shapes_width)), shapes, std::right,
                                       std::setw(15), trained, std::setw(15), untrained);
            comment.erase(comment.find_last_not_of(' ') + 1);
            print(code, code_width + 2, comment);
            out_ << '\n';
        };
        row(layer, output, "parameters", model_.untrained.empty() ? "" : "non-trainable");
        for (const Line& line : lines_) {
            const Node& counted = line.counted != nullptr ? *line.counted : Node();
            row(line.code, line.shapes, counted.trained.empty() ? "" : values_in(counted.trained),
                counted.untrained.empty() ? "" : values_in(counted.untrained));
        }
        print("", code_width + 2, footer(model_, code_width + 2));
    }

private:
    void add_lines(const Node& node, std::size_t indent) {
        const std::string start =
            std::string(indent, ' ') + (node.name.empty() ? "" : node.name + " = ") + node.opening;
        const std::string end = std::string(std::ranges::count(node.opening, '('), ')') + (indent > 0 ? "," : "");
        if (node.is_leaf()) {
            lines_.push_back({start + leaf_text(node) + end, annotation(node), &node, indent});
            return;
        }
        lines_.push_back({text(start, node.layer ? node.layer->type : "", '{')});
        for (const Node& child : node.children) {
            add_lines(child, indent + 2);
        }
        lines_.push_back({std::string(indent, ' ') + '}' + end, annotation(node), nullptr, indent});
    }

    static std::string leaf_text(const Node& node) {
        if (node.layer) {
            return node.layer->describe != nullptr ? node.layer->describe(node.layer->object)
                                                   : text(node.layer->type, "{}");
        }
        const Tensor& value = (node.trained.empty() ? node.untrained : node.trained).begin()->second;
        return text(value.dtype(), value.shape());
    }

    static std::string count_text(const Node& node) {
        if (node.trained.empty() && node.untrained.empty()) {
            return "";
        }
        return text(values_in(node.trained), " parameters",
                    node.untrained.empty() ? "" : ", plus " + values_in(node.untrained));
    }

    std::string annotation(const Node& node) const { return annotate_ && node.layer ? annotate_(*node.layer) : ""; }

    static std::string footer(const Node& node, std::size_t column) {
        const std::string memory = memory_text(total(node.trained, byte_count) + total(node.untrained, byte_count));
        if (node.untrained.empty()) {
            return text("Total: ", node.trained.size(), " arrays, ", values_in(node.trained), " parameters, ", memory,
                        '.');
        }
        return text("Total: ", node.trained.size(), " trainable arrays, ", values_in(node.trained), " parameters,\n",
                    std::string(column, ' '), "# plus ", node.untrained.size(), " non-trainable, ",
                    values_in(node.untrained), " parameters, ", memory, '.');
    }

    std::string flags(const Node& node) const {
        bool all_zero = !node.trained.empty();
        bool some_nan = false;
        bool some_infinite = false;
        for (const auto& [id, tensor] : node.trained) {
            if (!has_data(tensor)) {
                return "";
            }
            for (const double value : tensor.to_vector<double>()) {
                all_zero = all_zero && value == 0;
                some_nan = some_nan || std::isnan(value);
                some_infinite = some_infinite || std::isinf(value);
            }
        }
        return all_zero        ? painted("  (all zero)", cyan)
               : some_nan      ? painted("  (some NaN)", red)
               : some_infinite ? painted("  (some Inf)", red)
                               : "";
    }

    void print(const std::string& code, std::size_t column, const std::string& comment) {
        out_ << code;
        if (!comment.empty()) {
            out_ << std::string(std::max(column, code.size() + 2) - code.size(), ' ') << painted("# " + comment, grey);
        }
    }

    std::string painted(const std::string& words, int colour) const {
        return coloured_ ? text("\033[", colour, 'm', words, "\033[0m") : words;
    }

    static constexpr int red = 31;
    static constexpr int cyan = 36;
    static constexpr int grey = 90;
    std::ostream& out_;
    const Node& model_;
    const Annotate& annotate_;
    bool coloured_;
    std::vector<Line> lines_;
};

}  // namespace

void print_annotated(std::ostream& out, ModelRef model, const Annotate& annotate) {
    TreeBuilder builder;
    model.walk(builder);
    Printer printer(out, builder.path.front(), annotate);
    annotate ? printer.print_table() : printer.print_plainly();
}

std::ostream& print_model(std::ostream& out, ModelRef model) {
    print_annotated(out, model, {});
    return out;
}

}  // namespace fluxnn::detail
