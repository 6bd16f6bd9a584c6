// A model without its C++: graphs on shapes whose numbers follow the inputs' lengths, and the constants that they read.
// docs/saved-models.md describes its file.
#pragma once

#include <fluxnn/internal/constants.hpp>
#include <fluxnn/internal/graph.hpp>
#include <fluxnn/internal/input.hpp>
#include <fluxnn/internal/length.hpp>
#include <fluxnn/numbers.hpp>

#include <unordered_map>

namespace fluxnn::detail {

/// What one or more dynamic axes are long. It falls from the longest by multiples of `step`.
struct NamedLength {
    std::string name;
    Index longest = 0;
    Index step = 1;
    std::vector<std::size_t> terms{};  ///< if there are any, it falls by as much as these lengths do together

    /// What it has to be, given the terms.
    Index sum_at(const Integers& lengths, const std::vector<NamedLength>& all) const;
};

struct ModelInput {
    static constexpr Index fixed = -1;

    std::string name;
    DType dtype{};
    Shape shape{};   ///< the longest
    Ints lengths{};  ///< for each axis, its place among the named lengths, or `fixed`

    Shape shape_at(const Integers& named) const;
    /// In a stream, whose one named length is time.
    Index time_axis() const { return std::ranges::find(lengths, 0) - lengths.begin(); }
};

/// A graph's text, for the lengths within these bounds. Its `$k` is length k, or past those the value of a formula.
struct Variant {
    Integers shortest;
    Integers longest;
    Integers steps;  ///< each length falls from the longest by multiples of this
    std::vector<LengthFormula> formulas{};
    std::string graph{};

    bool holds(const Integers& lengths) const;
};

/// What a model computes at all the lengths that it takes. Most need one variant, and a few more for 0 and 1.
using Variants = std::vector<Variant>;

struct Constant {
    Tensor values;  ///< only a shape, for a weight
    std::shared_ptr<const Weight> weight{};
};

/// The latest frames of one of a stream's values.
struct HistoryShape {
    DType dtype{};
    Shape shape{};
    Index axis = 0;
    Index rate = 0;  ///< the frames that each unit of input adds; 0 for a state, which each block replaces
};

/// Lengths are in the output's own frames.
struct StreamOutput {
    Index axis = 0;
    Index latency = 0;
    Index flush_length = 0;
};

/// A stream's graphs take the blocks, int64 (units so far, units until the end), and the histories. They give the
/// outputs, and then each history's new frames. A unit is the one length's `step`.
struct StreamShape {
    enum Graphs : std::uint8_t {
        first,   ///< for the signal's first unit. It reads no history, and gives the whole of each
        steady,  ///< wherever no value is before its start or past its end
        edge,    ///< elsewhere, for a stream that looks ahead
    };

    std::vector<StreamOutput> outputs;
    std::vector<HistoryShape> histories;
    Index warm_up = 0;  ///< the units after which the steady graph serves

    bool has_edge_graph() const { return warm_up > 0 || std::ranges::any_of(outputs, &StreamOutput::flush_length); }
};

struct SavedModel {
    /// The graph for these lengths, checked and on shapes, or none if the model does not take them.
    std::optional<Graph> graph_at(std::size_t which, const Integers& at) const;
    Integers longest_lengths() const;
    /// Returns its place.
    std::size_t add(Constant constant);
    /// Null unless `x` stands for a weight.
    const Weight* weight_of(const Tensor& x) const;

    template <class... Parts>
    [[noreturn]] void refuse(const Parts&... cause) const {
        throw FileError(source, text("it is damaged: ", cause...));
    }
    /// Throws unless the model may take this much memory.
    void check_bytes(double bytes) const;

    std::string source = "the model";  ///< as errors name it
    Index memory_limit = std::numeric_limits<Index>::max();
    Precision precision = Precision::exact;
    std::vector<NamedLength> lengths;
    std::vector<ModelInput> inputs;
    std::vector<std::string> output_names;
    std::vector<std::string> op_names;  ///< what plans and errors call the nodes
    std::vector<Constant> constants;
    std::vector<Variants> graphs;  ///< one, or a stream's
    std::optional<StreamShape> stream;
    std::string why_unsavable;  ///< if there are no graphs, and the plans come from the model's own C++
    mutable Constants shared;   ///< what all plans read

private:
    std::unordered_map<std::uint64_t, const Weight*> weights_;
};

/// What a file keeps of the calls so far.
struct SavedState {
    Rng::State generator{};
    Index position = 0;               ///< of a stream's rest state, in units; 0 if that is the signal's start
    std::vector<Tensor> histories{};  ///< row-major
};

struct ModelFile {
    std::shared_ptr<const SavedModel> model;
    SavedState state;
};

/// The metadata key that marks a saved model, and gives its format's version.
inline constexpr const char* model_format_key = "__fluxnn__.model_format";

/// It checks the arrays and the description. Each graph is checked when it is used.
ModelFile read_model(const Input& input, Index memory_limit);
void write_model(const std::filesystem::path& path, const SavedModel& model, const SavedState& state);

/// What `read_model` does once it has the arrays, whose `constants` the model already has.
void read_description(std::string_view description, SavedModel& model, SavedState& state);

}  // namespace fluxnn::detail
