// How a model's graph follows the lengths of its inputs.
//
// A user's C++ sees a length as a plain integer, so only running it tells what it does. The model is captured on shapes
// at several lengths near the given ones, from which each number in the graph gets a formula. Then it is captured at a
// ladder of shorter and longer ones, for as long as the graph keeps its form and its formulas. That is the checked
// range.
#pragma once

#include <fluxnn/internal/graph.hpp>
#include <fluxnn/internal/length.hpp>

#include <unordered_map>

namespace fluxnn::detail {

struct DynamicAxis {
    static constexpr Index unlimited = Index{1} << 31;

    Index given;
    Index multiple = 1;
    Index longest = unlimited;
    Index reach = 0;  ///< the model must also take some lengths that lie up to this many multiples beyond the given one
};

/// How the graph at some lengths differs from that at the given ones.
struct Disagreement {
    enum class Kind : std::uint8_t { fails, other_ops, other_argument, other_constant, other_number };

    Kind kind;
    Integers lengths;
    std::string subject{};      ///< the error, or the name of the op
    std::int32_t ordinal = -1;  ///< of the op
};

/// Every short multiple, and then those around each power of two, from `least` to `most`.
Integers ladder_of_lengths(Index least, Index most, Index multiple);

class DynamicGraph {
public:
    /// Gives the simplified graph for one length of each axis.
    using Capture = std::function<Graph(const Integers&)>;

    struct Range {
        Index shortest;
        Index longest;                         ///< `unlimited` if only tensors too large for any memory lie beyond
        std::optional<Disagreement> beyond{};  ///< why it ends there, unless the ladder just does
    };

    /// Throws a Disagreement for one of the first `samples` lengths, which are near the given ones.
    DynamicGraph(std::vector<DynamicAxis> axes, std::size_t samples, Capture capture);

    /// At the given lengths. A constant whose shape varies only repeats itself on those axes.
    const Graph& graph() const { return graph_; }
    const std::vector<Range>& ranges() const { return ranges_; }
    Length axis_length(std::size_t axis) const { return Length::sampled(classes_[axis].samples); }

    // These three take the operands and nodes of the graph and of its loops' bodies.

    Lengths shape(const Tensor& x) const;
    /// Where a slice starts, the length that an index map reads, a loop's count, or a fill's value if that varies.
    Length number(const Node& node) const { return length_at(places_.at(&node)); }
    /// Whether a fill's value is 1 over its number.
    bool is_reciprocal(const Node& node) const { return reciprocal_[places_.at(&node)]; }

    /// What messages call a node. A fill goes by the first op that reads it, to tell the user where it is.
    std::string title(const Node& node) const;

    /// Captures the model at these lengths. If it agrees, they become one more sample.
    std::optional<Disagreement> check(const Integers& lengths);

private:
    /// The numbers that have been equal in all samples.
    struct Class {
        Integers samples;
        std::optional<LengthFormula> formula{};  ///< none for a length that its op decides, as a convolution's
    };

    std::vector<double> numbers_at(const Integers& lengths);
    void classify(const std::vector<std::vector<double>>& samples);
    Length length_at(std::size_t place) const;
    void climb(const Integers& start, const std::vector<std::size_t>& axes, bool upwards);

    std::vector<DynamicAxis> axes_;
    Capture capture_;
    Graph graph_;
    std::vector<Range> ranges_;
    std::vector<double> given_numbers_;  ///< the axes' lengths, and then all of the graph's numbers
    std::unordered_map<const void*, std::size_t>
        places_;                       ///< of each node's number, and each storage's shape, in those
    std::vector<const Node*> owners_;  ///< for each number
    std::vector<bool> reciprocal_;
    std::vector<Index> class_of_;  ///< -1 for one that does not vary
    std::vector<Class> classes_;   ///< the axes first
    bool is_slow_ = false;         ///< the latest graph took long to capture, so the ladder ends
    bool is_vast_ = false;         ///< no memory would hold one of its tensors
};

/// How far the last window reaches past the padded input. Negative if it stops short.
inline Index overhang(const AxisGeometry& axis) {
    return (axis.output - 1) * axis.stride + axis.span() - axis.before - axis.input - axis.after;
}

}  // namespace fluxnn::detail
