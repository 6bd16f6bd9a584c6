#include <fluxnn/arithmetic.hpp>
#include <fluxnn/convert.hpp>
#include <fluxnn/creation.hpp>
#include <fluxnn/internal/checks.hpp>
#include <fluxnn/internal/planner.hpp>
#include <fluxnn/reductions.hpp>
#include <fluxnn/shapes.hpp>
#include <fluxnn/streamer.hpp>

#include "model_calls.hpp"
#include "saving/graph_saver.hpp"
#include "saving/variants.hpp"
#include "stream/block_graph.hpp"

namespace fluxnn {

using namespace detail;
using namespace detail::stream;

namespace {

constexpr const char* caller = "Streamer";

/// Whether they are equal but for rounding, which is judged by the largest finite value.
bool agree(const Tensor& a, const Tensor& b) {
    if (a.shape() != b.shape() || a.size() == 0) {
        return a.shape() == b.shape();
    }
    if (!is_floating(a.dtype())) {
        return min(a == b).item<bool>();
    }
    const Tensor rounding = (a.dtype() == DType::float64 ? 1e-10 : 1e-4) * max(where(isfinite(b), abs(b), 0));
    return min((a == b) | (isnan(a) & isnan(b)) | (abs(a - b) <= rounding)).item<bool>();
}

void check_doubtful_lengths(StreamEngine& stream, const Layer& model, const Timeline& timeline, const Ints& axes) {
    for (const Index length : timeline.doubtful_lengths) {
        Tensors signals;
        for (const Port& port : stream.inputs) {
            signals.push_back(made_up_input(with_length(port.shape, axes[std::ssize(signals)], length), port.dtype));
        }
        bool is_exact = true;
        try {
            is_exact =
                std::ranges::equal(stream.run_whole(signals, stream.unit()), outputs_of(caller, model, signals), agree);
        } catch (const ArgumentError&) {  // a model may refuse a made-up input
            stream.reset();
        }
        if (!is_exact) {
            throw ArgumentError(caller,
                                text("the model cannot be streamed, because what it does depends on the signal's "
                                     "length: it computes something else for one of ",
                                     length));
        }
    }
}

std::unique_ptr<StreamEngine> engine_for(const Layer& model, const Timeline& timeline, const Tensors& blocks,
                                         const Ints& axes, Precision precision) {
    const std::shared_ptr<SavedModel> saved = model_with_inputs(model, blocks, precision);
    saved->lengths = {{"time", timeline.block, timeline.unit}};
    for (Index i = 0; i < axes.size(); ++i) {
        saved->inputs[i].lengths[axes[i]] = 0;
    }
    saved->output_names = port_names(model, timeline.graph.outputs.size(), true);
    StreamShape& shape = saved->stream.emplace(shape_of_stream(timeline));
    const auto graph_at = [&](StreamShape::Graphs which, Index length) {
        return block_graph(timeline, shape, which, length);
    };
    GraphSaver saver(caller, *saved,
                     {graph_at(StreamShape::steady, timeline.block), graph_at(StreamShape::steady, timeline.unit)});
    for (const StreamShape::Graphs which : {StreamShape::first, StreamShape::steady, StreamShape::edge}) {
        const auto text_at = [&](const Integers& at) { return std::optional(saver.write(graph_at(which, at[0]))); };
        saved->lengths[0].longest = which == StreamShape::first ? timeline.unit : timeline.block;
        if (which != StreamShape::edge || shape.has_edge_graph()) {
            saved->graphs.push_back(find_variants(*saved, text_at, timeline.unit, 0));
        }
    }
    return stream_engine({saved, {}});
}

std::unique_ptr<StreamEngine> checked_engine(const Layer& given, const InputShapes& shapes,
                                             const StreamerOptions& options) {
    const Tensors blocks = outlines_of(caller, given, shapes.shapes, {options.dtype, options.dtypes});
    Ints axes;
    for (const Tensor& x : blocks) {
        axes.push_back(checked_axis(caller, options.axis, x.rank()));
        if (x.shape()[axes[-1]] != blocks[0].shape()[axes[0]]) {
            throw ShapeError(caller,
                             text("shapes ", blocks[0].shape(), " and ", x.shape(), " differ on the time axis"));
        }
    }
    const Layer model = for_inference(given);
    const Timeline timeline = find_timeline(model, blocks, axes, options.look_ahead);
    check_keeps_no_state(caller, for_inference(given), blocks);
    std::unique_ptr<StreamEngine> engine = engine_for(model, timeline, blocks, axes, options.precision);
    if (!timeline.doubtful_lengths.empty()) {
        const auto exact = options.precision == Precision::exact
                               ? nullptr
                               : engine_for(model, timeline, blocks, axes, Precision::exact);
        check_doubtful_lengths(exact ? *exact : *engine, for_inference(given), timeline, axes);
    }
    return engine;
}

StreamEngine& as_stream(Engine& engine) { return static_cast<StreamEngine&>(engine); }

}  // namespace

Streamer::Streamer(const Layer& model, const InputShapes& blocks, const StreamerOptions& options)
    : PlannedModel(nullptr) {
    run_aside([&] { engine_ = checked_engine(model, blocks, options); });
}

Streamer::Streamer(const detail::Input& file, const SavedModelOptions& options)
    : PlannedModel(load_engine(file, options.threads, options.memory_limit, true)) {}

Streamer Streamer::load(const std::filesystem::path& path, const SavedModelOptions& options) {
    return {detail::Input(path), options};
}

Streamer Streamer::load(std::span<const std::byte> bytes, const SavedModelOptions& options) {
    return {detail::Input(bytes), options};
}

void Streamer::reset() { as_stream(*engine_).reset(); }
void Streamer::set_rest_state() { as_stream(*engine_).set_rest_state(); }
std::int64_t Streamer::block_multiple() const { return as_stream(*engine_).unit(); }
Tensors Streamer::flush_all() { return as_stream(*engine_).flush_to_tensors(); }
void Streamer::flush(Outputs outputs) { as_stream(*engine_).flush(outputs); }

std::int64_t Streamer::latency(std::size_t output) const {
    output_shape(output);  // it checks the index
    return engine_->model->stream->outputs[output].latency;
}

std::int64_t Streamer::flush_length(std::size_t output) const {
    output_shape(output);
    return engine_->model->stream->outputs[output].flush_length;
}

}  // namespace fluxnn
