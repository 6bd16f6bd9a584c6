#include <fluxnn/internal/checks.hpp>
#include <fluxnn/internal/perform.hpp>
#include <fluxnn/internal/planner.hpp>
#include <fluxnn/internal/random_uses.hpp>

#include <numeric>

#include "loops.hpp"
#include "model_calls.hpp"
#include "saving/graph_saver.hpp"
#include "saving/variants.hpp"

namespace fluxnn {

using namespace detail;

namespace {

constexpr const char* predictor_name = "Predictor";

void mark_dynamic(SavedModel& saved, const DynamicLength& entry) {
    check_at_least(predictor_name, "multiple", entry.multiple, 1);
    if (entry.input && (*entry.input < 0 || *entry.input >= std::ssize(saved.inputs))) {
        throw ArgumentError(predictor_name,
                            text("there is no input ", *entry.input, " among the model's ", saved.inputs.size()));
    }
    std::vector<NamedLength>& lengths = saved.lengths;
    const Index place = entry.name.empty()
                            ? std::ssize(lengths)
                            : std::ranges::find(lengths, entry.name, &NamedLength::name) - lengths.begin();
    for (ModelInput& input : entry.input ? std::span(saved.inputs).subspan(*entry.input, 1) : saved.inputs) {
        const Index axis = checked_axis(predictor_name, entry.axis, input.shape.size());
        const Index longest = input.shape[axis];
        if (place == std::ssize(lengths)) {
            lengths.push_back({entry.name.empty() ? text(input.name, '[', axis, ']') : entry.name, longest});
        }
        NamedLength& length = lengths[place];
        length.step = std::lcm(length.step, std::min(entry.multiple, longest + 1));
        if (input.lengths[axis] != ModelInput::fixed && input.lengths[axis] != place) {
            throw ArgumentError(predictor_name,
                                text("axis ", axis, " of ", quote(input.name), " is in two entries of .dynamic"));
        }
        if (longest != length.longest || longest % length.step != 0 || longest > max_window_value) {
            throw ShapeError(
                predictor_name,
                text("axis ", axis, " of ", quote(input.name), " has length ", longest, ", and has to ",
                     longest != length.longest    ? text("equal ", quote(length.name), ", which is ", length.longest)
                     : longest > max_window_value ? text("be at most ", max_window_value)
                                                  : text("be a multiple of ", entry.multiple)));
        }
        input.lengths[axis] = place;
    }
}

std::shared_ptr<SavedModel> signature(const Layer& model, const Tensors& outlines, const PredictorOptions& options) {
    std::shared_ptr<SavedModel> saved = model_with_inputs(model, outlines, options.precision);
    std::ranges::for_each(options.dynamic, [&](const DynamicLength& entry) { mark_dynamic(*saved, entry); });
    return saved;
}

/// Gives a saved model the graphs and the constants of a layer.
class ModelSaver {
public:
    ModelSaver(const Layer& model, SavedModel& saved) : model_(model), saved_(saved) {}

    void run() {
        const Integers longest = saved_.longest_lengths();
        std::vector<Graph> surveyed{longest_graph()};
        const Index ops = surveyed[0].nodes.empty() ? 0 : surveyed[0].nodes.back().ordinal;
        find_sums(saved_.lengths, [&](const Integers& at) { return tried(at).has_value(); });
        for (std::size_t axis = 0; axis < longest.size(); ++axis) {
            if (std::optional<Graph> graph = shorter_on(axis)) {
                surveyed.push_back(std::move(*graph));
            }
        }
        find_loops(surveyed);
        GraphSaver saver(predictor_name, saved_, surveyed);
        check_repeats(surveyed[0], saver);
        const auto text_at = [&](const Integers& at) {
            std::optional<Graph> graph = tried(at);
            const bool fits =
                graph && std::ranges::equal(graph->outputs, surveyed[0].outputs, {}, &Tensor::dtype, &Tensor::dtype);
            return fits ? std::optional(saver.write(std::move(*graph))) : std::nullopt;
        };
        constexpr Index most_ops = 300000;  // about a second's worth
        saved_.graphs = {find_variants(saved_, text_at, 0, most_ops / (ops + 16))};
        saved_.output_names = port_names(model_, surveyed[0].outputs.size(), true);
    }

private:
    Graph captured(const Integers& lengths) const {
        Graph graph = capture_for_saving([&] {
            const Tensors inputs = transformed(
                saved_.inputs, [&](const ModelInput& input) { return outline(input.shape_at(lengths), input.dtype); });
            return std::pair(inputs, outputs_of(predictor_name, model_, inputs));
        });
        roll_up(graph);
        return graph;
    }

    /// If the fault is the model's, then planning from its C++ will report it.
    Graph longest_graph() const {
        try {
            return captured(saved_.longest_lengths());
        } catch (const Error& error) {
            throw Unsavable("it does not run on shapes alone", error.what());
        }
    }

    void roll_up(Graph& graph) const {
        if (fixed_loops_) {
            roll_up_loops(graph, *fixed_loops_);
        }
    }

    /// None for lengths that the model refuses.
    std::optional<Graph> tried(const Integers& lengths) const {
        try {
            return captured(lengths);
        } catch (const Unsavable&) {
            throw;
        } catch (const std::bad_alloc&) {
            throw;
        } catch (const std::exception&) {
            return std::nullopt;
        }
    }

    std::optional<Graph> shorter_on(std::size_t axis) const {
        const NamedLength& length = saved_.lengths[axis];
        const Index all = length.longest / length.step;
        for (const Index steps : {all / 2, all / 4, Index{1}, Index{2}, Index{8}, Index{32}, Index{256}}) {
            Integers at = saved_.longest_lengths();
            at[axis] -= steps * length.step;
            at = with_sums(at, saved_.lengths);
            if (length.terms.empty() && steps > 0 && std::ranges::min(at) > 0) {
                if (std::optional<Graph> graph = tried(at)) {
                    return graph;
                }
            }
        }
        return std::nullopt;
    }

    /// A C++ loop over a dynamic axis leaves other ops at each length, until it is one node.
    void find_loops(std::vector<Graph>& surveyed) {
        const auto has_fewer_ops = [&](const Graph& graph) { return graph.nodes.size() < surveyed[0].nodes.size(); };
        if (std::ranges::any_of(surveyed, has_fewer_ops) && !draws_numbers(surveyed[0])) {
            fixed_loops_ = fixed_loop_counts(surveyed);
            std::ranges::for_each(surveyed, [&](Graph& graph) { roll_up(graph); });
        }
    }

    void check_repeats(const Graph& first, GraphSaver& saver) const {
        if (draws_numbers(first)) {
            trial_outputs(predictor_name, model_, first.inputs);  // only real draws move a generator on
        }
        const Graph second = longest_graph();
        const GraphText text = saver.write(first);
        if (const GraphText again = saver.write(second); text.form != again.form || text.numbers != again.numbers) {
            refuse_state(predictor_name);
        }
        for (std::size_t i = 0; i < std::min(first.nodes.size(), second.nodes.size()); ++i) {
            if (first.nodes[i].as<op::Random>() != nullptr && first.nodes[i].op == second.nodes[i].op) {
                throw ArgumentError(first.nodes[i].name,
                                    "it draws the same random numbers in each call, which a Predictor's generator "
                                    "would not. Keep them in a Buffer.");
            }
        }
    }

    const Layer& model_;
    SavedModel& saved_;
    std::optional<std::set<Index>> fixed_loops_;
};

/// A model that has no saved form is planned from its C++ at each length.
std::unique_ptr<Engine> kept_model_engine(const Layer& model, const Tensors& outlines, const PredictorOptions& options,
                                          const std::string& cause) {
    const std::shared_ptr<SavedModel> saved = signature(model, outlines, options);
    saved->why_unsavable = "the model cannot be saved: " + cause;
    for (const NamedTensor& named : saved->lengths.empty() ? std::vector<NamedTensor>() : named_tensors(model)) {
        saved->shared.adopt(named.value);
    }
    std::unique_ptr<Engine> engine = predictor_engine({saved, {}}, options.threads, [model](const Tensors& inputs) {
        return outputs_of(predictor_name, model, inputs);
    });
    check_keeps_no_state(predictor_name, model, outlines);
    if (options.precision != Precision::exact) {
        throw ArgumentError(predictor_name,
                            text("only a model that can be saved takes ", options.precision, ". ", cause));
    }
    saved->output_names = port_names(model, engine->outputs.size(), true);
    return engine;
}

std::unique_ptr<Engine> engine_for(const Layer& given, const InputShapes& inputs, const PredictorOptions& options) {
    check_at_least(predictor_name, "threads", options.threads, 1);
    const Tensors outlines = outlines_of(predictor_name, given, inputs.shapes, {options.dtype, options.dtypes});
    const Layer model = for_inference(given);
    const std::shared_ptr<SavedModel> saved = signature(model, outlines, options);
    const Rng unseen(0);
    const AsDefaultRng as_default(unseen);
    trial_outputs(predictor_name, model, outlines);  // a table that a layer makes on its first call needs real values
    try {
        ModelSaver(model, *saved).run();
    } catch (const Unsavable& error) {
        return kept_model_engine(model, outlines, options, error.what());
    }
    return predictor_engine({saved, {.generator = {options.seed, 0}}}, options.threads);
}

}  // namespace

Predictor::Predictor(const Layer& model, const InputShapes& inputs, const PredictorOptions& options)
    : PlannedModel(nullptr) {
    run_aside([&] { engine_ = engine_for(model, inputs, options); });
}

Predictor::Predictor(const detail::Input& file, const SavedModelOptions& options)
    : PlannedModel(load_engine(file, options.threads, options.memory_limit, false)) {}

Predictor Predictor::load(const std::filesystem::path& path, const SavedModelOptions& options) {
    return {detail::Input(path), options};
}

Predictor Predictor::load(std::span<const std::byte> bytes, const SavedModelOptions& options) {
    return {detail::Input(bytes), options};
}

void Predictor::resize(const InputShapes& inputs) { engine_->resize(inputs.shapes); }

}  // namespace fluxnn
