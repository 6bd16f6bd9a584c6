#include <fluxnn/internal/dynamic_graph.hpp>

#include <cmath>
#include <map>
#include <numeric>
#include <random>

namespace fluxnn::detail {
namespace {

using Difference = Disagreement::Kind;

// A model that unrolls a loop, or makes a constant on the host, costs more to capture at each length.
constexpr Index most_nodes = 16384;
constexpr Index most_constant_elements = Index{1} << 20;
constexpr Index vast = Index{1} << 36;

/// Takes from an op the one number that may follow a length, and a window's lengths, which its operands' shapes repeat.
double take_number(Op& op) {
    const auto blank = [](Geometry& geometry, const auto& remainder) {
        for (AxisGeometry& axis : std::span(geometry.axes).first(geometry.rank)) {
            axis.input = remainder(axis);
            axis.output = 0;
        }
        return 0.0;
    };
    return std::visit(
        Overloaded{[](op::Slice& slice) { return static_cast<double>(std::exchange(slice.first, 0)); },
                   [](op::IndexMap& map) { return static_cast<double>(std::exchange(map.length, 0)); },
                   [](op::Fill& fill) {
                       // A double could not tell a larger integer from its neighbours, so that has to stay as it is.
                       const bool is_exact = std::abs(fill.value.as<double>()) < 0x1p53;
                       return is_exact ? std::exchange(fill.value, 0).as<double>() : 0.0;
                   },
                   [](op::Loop& loop) {
                       loop.body = loop.first = nullptr;
                       return static_cast<double>(std::exchange(loop.count, 0));
                   },
                   [&](op::Convolve& conv) {
                       const bool is_forward = conv.pass == op::Convolve::Pass::forward;
                       return blank(conv.geometry.window,
                                    [=](const AxisGeometry& axis) { return is_forward ? 0 : overhang(axis); });
                   },
                   [&](op::Pool& pool) {
                       const bool is_global = pool.geometry.window.output_pixels() == 1;
                       return blank(pool.geometry.window, [=](const AxisGeometry& axis) {
                           return !axis.adaptive ? std::max<Index>(overhang(axis), 0) : is_global ? 0 : axis.input;
                       });
                   },
                   [](auto& /*other*/) { return 0.0; }},
        op);
}

/// Whether two constants are equal, or repeat the same values along the axes on which they differ.
bool agree(const GraphBuffer& a, const GraphBuffer& b) {
    if (a.source.device() == Device::shape_only() || b.source.device() == Device::shape_only()) {
        return a.source.id() == b.source.id();
    }
    if (a.source.shape() == b.source.shape()) {
        return have_equal_values(a.source, b.source);
    }
    Tensor once = a.source;
    for (Index axis = 0; axis < once.rank() && once.size() > 0; ++axis) {
        once = once.shape()[axis] != b.source.shape()[axis] ? sliced_view(once, axis, 0, 1) : once;
    }
    const auto repeats = [&](const Tensor& x) { return have_equal_values(x, broadcast_view(once, x.shape())); };
    return !a.counts_positions && once.size() > 0 && repeats(a.source) && repeats(b.source);
}

/// Goes through a graph beside the one at the given lengths, and lists its numbers. It throws a Disagreement.
class NumberList {
public:
    explicit NumberList(const Integers& lengths)
        : numbers(lengths.begin(), lengths.end()), owners(lengths.size()), lengths_(lengths) {}

    void add(const Graph& given, const Graph& other) {
        for (const Node& node : other.nodes) {
            nodes = std::max<Index>(nodes, node.ordinal);
        }
        std::vector<bool> seen(given.buffers.size());
        const auto add_operands = [&](const std::vector<Tensor>& own, const std::vector<Tensor>& theirs,
                                      bool are_inputs) {
            require(std::ranges::equal(own, theirs, correspond), Difference::other_ops);
            for (std::size_t i = 0; i < own.size(); ++i) {
                if (own[i].is_none() || seen[buffer_of(own[i])]) {
                    continue;
                }
                seen[buffer_of(own[i])] = true;
                add_numbers(own[i].data().storage.get(), theirs[i].shape());
                largest = std::max(largest, theirs[i].size());
                if (const GraphBuffer& buffer = given.buffer(own[i]); !are_inputs && !buffer.source.is_none()) {
                    require(!other.buffer(theirs[i]).source.is_none(), Difference::other_ops);
                    require(agree(buffer, other.buffer(theirs[i])), Difference::other_constant);
                    grown = std::max(grown, theirs[i].size() - own[i].size());
                }
            }
        };
        add_operands(given.inputs, other.inputs, true);
        for (std::size_t i = 0; i < given.nodes.size(); ++i) {
            const Node& node = *(node_ = &given.nodes[i]);
            require(i < other.nodes.size() && node.op.index() == other.nodes[i].op.index() &&
                        std::string_view(node.name) == other.nodes[i].name,
                    Difference::other_ops);
            const Node& twin = other.nodes[i];
            add_operands(node.inputs, twin.inputs, false);
            std::array ops{node.op, twin.op};
            take_number(ops[0]);
            add_numbers(&node, std::array{take_number(ops[1])});
            require(ops[0] == ops[1], Difference::other_argument);
            if (const auto* loop = node.as<op::Loop>()) {
                const op::Loop& theirs = *twin.as<op::Loop>();
                require(!loop->first == !theirs.first, Difference::other_ops);
                add(*loop->body, *theirs.body);
                if (loop->first) {
                    add(*loop->first, *theirs.first);
                }
                node_ = &node;
            }
            add_operands(node.outputs, twin.outputs, false);
        }
        require(given.nodes.size() == other.nodes.size(), Difference::other_ops);
        add_operands(given.outputs, other.outputs, false);
    }

    std::vector<double> numbers;
    std::vector<const Node*> owners;
    std::unordered_map<const void*, std::size_t> places;
    Index nodes = 0;    ///< as captured, before any loop was rolled up
    Index largest = 0;  ///< of the tensors
    Index grown = 0;    ///< the most elements that a constant has gained

private:
    static bool correspond(const Tensor& a, const Tensor& b) {
        return a.is_none() || b.is_none()
                   ? a.is_none() == b.is_none()
                   : buffer_of(a) == buffer_of(b) && a.rank() == b.rank() && a.dtype() == b.dtype();
    }

    void require(bool holds, Difference kind) const {
        if (!holds) {
            // NOLINTNEXTLINE(hicpp-exception-baseclass): each caller words it in its own way
            throw Disagreement{kind, lengths_, node_ != nullptr ? node_->name : "an output",
                               node_ != nullptr ? node_->ordinal : -1};
        }
    }

    void add_numbers(const void* key, const auto& values) {
        places.emplace(key, numbers.size());
        numbers.insert(numbers.end(), values.begin(), values.end());
        owners.resize(numbers.size(), node_);
    }

    const Integers& lengths_;
    const Node* node_ = nullptr;
};

bool have_equal_bits(double a, double b) { return std::bit_cast<Index>(a) == std::bit_cast<Index>(b); }

/// The number, or 1 over it, if that is whole.
std::optional<Index> as_whole(double number, bool reciprocal) {
    const double whole = std::round(reciprocal ? 1 / number : number);
    const bool is_exact = std::abs(whole) < 0x1p53 && (reciprocal ? 1 / whole : whole) == number;
    return is_exact ? std::optional(static_cast<Index>(whole)) : std::nullopt;
}

Integers given_lengths(const std::vector<DynamicAxis>& axes) {
    Integers lengths;
    std::ranges::transform(axes, std::back_inserter(lengths), &DynamicAxis::given);
    return lengths;
}

}  // namespace

Integers ladder_of_lengths(Index least, Index most, Index multiple) {
    constexpr Index short_ones = 16;
    Integers lengths;
    const auto add = [&](Index count) {
        if (count * multiple >= least && count * multiple < most) {
            lengths.push_back(count * multiple);
        }
    };
    for (Index count = 1; count < short_ones; ++count) {
        add(count);
    }
    for (Index power = short_ones; power <= most / multiple; power *= 2) {
        if (power <= 1024) {
            add(power);
        }
        add(power + 1);
    }
    if (least <= most) {
        lengths.push_back(most);
    }
    return lengths;
}

DynamicGraph::DynamicGraph(std::vector<DynamicAxis> axes, std::size_t samples, Capture capture)
    : axes_(std::move(axes)), capture_(std::move(capture)), graph_(capture_(given_lengths(axes_))) {
    const Integers given = given_lengths(axes_);
    NumberList list(given);
    list.add(graph_, graph_);
    given_numbers_ = std::move(list.numbers);
    owners_ = std::move(list.owners);
    places_ = std::move(list.places);

    // The first samples take one step each. The rest are scattered, so that they fall on every remainder of the
    // strides.
    constexpr std::size_t consecutive = 4;
    std::minstd_rand scatter;  // NOLINT(bugprone-random-generator-seed): the same model must give the same result
    std::vector<std::vector<double>> numbers{given_numbers_};
    for (std::size_t sample = 1; sample < samples; ++sample) {
        Integers lengths;
        for (const DynamicAxis& axis : axes_) {
            const Index most = axis.longest / axis.multiple;
            const Index least = std::min(axis.given / axis.multiple, std::max<Index>(most / 2, 1));
            const Index reach = sample % 2 == 0 ? std::min<Index>(axis.reach, 100) : axis.reach;
            const auto steps = static_cast<Index>(sample < consecutive ? sample : scatter() % reach);
            lengths.push_back((least + (axis.given / axis.multiple - least + steps) % (most - least + 1)) *
                              axis.multiple);
        }
        numbers.push_back(numbers_at(lengths));
    }
    classify(numbers);

    std::vector<std::size_t> all(axes_.size());
    std::iota(all.begin(), all.end(), 0);
    for (const DynamicAxis& axis : axes_) {
        ranges_.push_back({axis.multiple, axis.longest});
    }
    // A model may compare lengths, so each axis is also tried with the earlier ones all short, and all long.
    std::array starts{given, given, given};
    for (const std::size_t axis : all) {
        for (const Integers& start : std::span(starts).first(axis == 0 ? 1 : 3)) {
            climb(start, {axis}, false);
            climb(start, {axis}, true);
        }
        const Range& range = ranges_[axis];
        const Index longest = range.longest / axes_[axis].multiple * axes_[axis].multiple;
        starts[1][axis] = range.shortest;
        starts[2][axis] = range.beyond ? longest : std::min(longest, 4 * given[axis]);
    }
    if (all.size() > 1) {
        climb(given, all, true);  // a model may go by a product of lengths
    }
}

std::vector<double> DynamicGraph::numbers_at(const Integers& lengths) {
    NumberList list(lengths);
    try {
        list.add(graph_, capture_(lengths));
    } catch (const Error& error) {
        throw Disagreement{Difference::fails, lengths, error.what()};  // NOLINT(hicpp-exception-baseclass)
    }
    const Index given_nodes = graph_.nodes.empty() ? 0 : graph_.nodes.back().ordinal;
    is_slow_ = list.nodes - given_nodes > most_nodes || list.grown > most_constant_elements;
    is_vast_ = list.largest > vast;
    return std::move(list.numbers);
}

void DynamicGraph::classify(const std::vector<std::vector<double>>& samples) {
    reciprocal_.resize(given_numbers_.size());
    class_of_.assign(given_numbers_.size(), -1);
    std::map<Integers, Index> numbers;
    for (std::size_t place = 0; place < given_numbers_.size(); ++place) {
        const auto is_given = [&](const auto& sample) { return have_equal_bits(sample[place], given_numbers_[place]); };
        if (place >= axes_.size() && std::ranges::all_of(samples, is_given)) {
            continue;
        }
        reciprocal_[place] =
            std::ranges::any_of(samples, [&](const auto& sample) { return !as_whole(sample[place], false); });
        Integers values;
        for (const std::vector<double>& sample : samples) {
            const std::optional<Index> whole = as_whole(sample[place], reciprocal_[place]);
            if (!whole) {
                // NOLINTNEXTLINE(hicpp-exception-baseclass)
                throw Disagreement{Difference::other_number, {}, title(*owners_[place]), owners_[place]->ordinal};
            }
            values.push_back(*whole);
        }
        const auto [entry, is_new] = numbers.try_emplace(values, std::ssize(classes_));
        class_of_[place] = place < axes_.size() ? static_cast<Index>(place) : entry->second;
        if (is_new || place < axes_.size()) {
            classes_.push_back({std::move(values)});
        }
    }
    Lengths known;
    for (Class& own : classes_) {
        const Length length = Length::sampled(own.samples);
        if (known.size() >= axes_.size()) {
            own.formula = formula_for(length, known);
        }
        known.push_back(length);
    }
}

std::optional<Disagreement> DynamicGraph::check(const Integers& lengths) {
    std::vector<double> numbers;
    try {
        numbers = numbers_at(lengths);
    } catch (Disagreement& found) {
        return std::move(found);
    }
    Integers values;  // of the classes so far
    for (std::size_t place = 0; place < numbers.size(); ++place) {
        const Index own = class_of_[place];
        const std::optional<Index> whole = as_whole(numbers[place], reciprocal_[place]);
        bool holds = own < 0 ? have_equal_bits(numbers[place], given_numbers_[place]) : whole.has_value();
        if (holds && whole && own >= 0) {
            if (own == std::ssize(values)) {
                holds = !classes_[own].formula || classes_[own].formula->gives(*whole, values);
                values.push_back(*whole);
            }
            holds = holds && values[own] == *whole;
        }
        if (const Node* owner = owners_[place]; !holds) {
            return Disagreement{Difference::other_number, lengths, owner != nullptr ? owner->name : "an input",
                                owner != nullptr ? owner->ordinal : -1};
        }
    }
    for (std::size_t i = 0; i < classes_.size(); ++i) {
        classes_[i].samples.push_back(values[i]);
    }
    return std::nullopt;
}

/// Takes these axes away from `start` together, and ends their ranges where the graph first disagrees.
void DynamicGraph::climb(const Integers& start, const std::vector<std::size_t>& axes, bool upwards) {
    const DynamicAxis& first = axes_[axes[0]];
    const Index step = axes.size() == 1 ? first.multiple : 1;
    const auto lengths_at = [&](Index rung) {
        Integers lengths = start;
        for (const std::size_t i : axes) {
            const Index own = round_up(upwards ? std::max(rung, axes_[i].given) : rung, axes_[i].multiple);
            lengths[i] = std::min(own, ranges_[i].longest / axes_[i].multiple * axes_[i].multiple);
        }
        return lengths;
    };
    Index good = axes.size() == 1 ? first.given : 1;
    const Range& range = ranges_[axes[0]];
    const Index least = upwards ? good + 1 : range.shortest;
    const Index most = !upwards ? good - step : axes.size() == 1 ? range.longest / step * step : DynamicAxis::unlimited;
    Integers rungs = ladder_of_lengths(least, most, step);
    for (const Index other : start) {  // where two lengths are equal
        if (other >= least && other <= most && other % step == 0) {
            rungs.insert(std::ranges::lower_bound(rungs, other), other);
        }
    }
    if (!upwards) {
        std::ranges::reverse(rungs);
    }
    for (Index rung : rungs) {
        std::optional<Disagreement> found = check(lengths_at(rung));
        good = found ? good : rung;
        while (found && std::abs(rung - good) > step) {
            const Index middle = (good + rung) / step / 2 * step;
            const std::optional<Disagreement> nearer = check(lengths_at(middle));
            (nearer ? rung : good) = middle;
            found = nearer ? nearer : found;
        }
        if (found || (upwards && is_slow_ && axes.size() == 1 && start == given_lengths(axes_))) {
            const Integers ends = lengths_at(good);
            for (const std::size_t i : axes) {
                (upwards ? ranges_[i].longest : ranges_[i].shortest) = ends[i];
                ranges_[i].beyond = upwards ? found : ranges_[i].beyond;
            }
        }
        if (found || (upwards && (is_slow_ || is_vast_))) {
            return;
        }
    }
}

std::string DynamicGraph::title(const Node& node) const {
    const auto reader = std::ranges::find_if(graph_.nodes, [&](const Node& other) {
        return std::ranges::any_of(other.inputs,
                                   [&](const Tensor& x) { return is_same_view(x, node.call().outputs[0]); });
    });
    return node.as<op::Fill>() && reader != graph_.nodes.end() ? std::string("a constant for ") + reader->name
                                                               : node.name;
}

Length DynamicGraph::length_at(std::size_t place) const {
    return class_of_[place] >= 0 ? Length::sampled(classes_[class_of_[place]].samples)
                                 : Length(as_whole(given_numbers_[place], false).value_or(0));
}

Lengths DynamicGraph::shape(const Tensor& x) const {
    Lengths lengths;
    for (Index axis = 0; axis < x.rank(); ++axis) {
        lengths.push_back(length_at(places_.at(x.data().storage.get()) + axis));
    }
    return lengths;
}

}  // namespace fluxnn::detail
