// A stream has plans for some lengths of block. A block of another length runs as the next longer one, whose last
// frames are thrown away. Where those would change a state, or could fail, it runs as a few shorter ones instead.
#include <fluxnn/internal/on_exit.hpp>
#include <fluxnn/internal/perform.hpp>
#include <fluxnn/internal/transformed.hpp>

#include "block_plan.hpp"
#include "kernel_choice.hpp"

namespace fluxnn::detail {
namespace {

/// An input or an output, as rows of frames.
struct Track {
    Track(const Port& port, Index axis, Index units)
        : axis(axis),
          frames_per_unit(port.shape[axis] / units),
          numbers_per_unit(port.count / units),
          frame_bytes(element_count(port.shape.from(axis + 1)) * static_cast<Index>(element_bytes(port.dtype))),
          rows(port.count > 0 ? port.count / element_count(port.shape.from(axis)) : 0),
          memory(rows * port.shape[axis] * frame_bytes) {}

    /// Copies `count` frames of each row, between arrays whose rows have these many.
    void copy(void* to, Index to_frames, const void* from, Index from_frames, Index count) const {
        for (Index row = 0; row < rows; ++row) {
            std::memcpy(static_cast<std::byte*>(to) + row * to_frames * frame_bytes,
                        static_cast<const std::byte*>(from) + row * from_frames * frame_bytes, count * frame_bytes);
        }
    }

    /// Zeroes the frames from `first` on, where the rows of its memory have this many.
    void clear(Index first, Index frames) const {
        for (Index row = 0; row < rows; ++row) {
            std::memset(memory.data() + (row * frames + first) * frame_bytes, 0, (frames - first) * frame_bytes);
        }
    }

    Index axis;
    Index frames_per_unit;
    Index numbers_per_unit;
    Index frame_bytes;
    Index rows;
    Memory memory;
};

/// The lengths that get a plan, in units: the powers of two, and for the steady graph some between them.
std::vector<Index> planned_lengths(Index most, bool are_close) {
    std::vector<Index> lengths;
    for (Index units = 1; units < most;) {
        lengths.push_back(units);
        const auto power = static_cast<Index>(std::bit_floor(static_cast<std::uint64_t>(units)));
        units += std::max<Index>(power / (!are_close ? 1 : power < 32 ? 2 : 4), 1);
    }
    lengths.push_back(most);
    return lengths;
}

class PlanPerBlock final : public StreamEngine {
public:
    explicit PlanPerBlock(const ModelFile& file) : StreamEngine("Streamer", file.model), shape_(*model->stream) {
        check_description();
        most_units_ = model->lengths[0].longest / unit();
        const Graph longest = graph_for(StreamShape::steady, most_units_);
        const bool planar = suits_planes(longest);
        make_memory(longest, planar);
        Freezer freezer(1, model->shared);
        for (std::size_t which = 0; which < model->graphs.size(); ++which) {
            const bool is_first = which == StreamShape::first;
            for (const Index units : planned_lengths(is_first ? 1 : most_units_, which == StreamShape::steady)) {
                const Graph graph = graph_for(which, units);
                check_results(graph, units, is_first);
                pieces_[which].push_back({units, plan_block(*model, graph, is_first, planar, histories_, freezer)});
            }
        }
        Index arena_bytes = 0;
        for_each_piece([&](const Piece& piece) {
            arena_bytes = std::max(arena_bytes, piece.plan.arena_bytes());
            rounds_up_ = rounds_up_ && std::ranges::none_of(piece.plan.graph().nodes,
                                                            [](const Node& node) { return node.call().can_fail(); });
        });
        model->check_bytes(static_cast<double>(arena_bytes));
        arena_ = Memory(arena_bytes);
        connect();
        take_rest_state(file.state);
    }

private:
    struct Piece {
        Index units;
        FrozenPlan plan;
    };

    void check_description() const {
        const auto has_time = [](const ModelInput& input) { return std::ranges::count(input.lengths, 0) == 1; };
        const auto has_frames = [](const HistoryShape& history) {
            return element_count(history.shape) > 0 && (history.rate > 0 || history.shape[history.axis] == 1);
        };
        if (model->lengths.size() != 1 || model->lengths[0].longest % unit() != 0 ||
            !std::ranges::all_of(model->inputs, has_time) || shape_.outputs.size() != model->output_names.size() ||
            !std::ranges::all_of(shape_.histories, has_frames) ||
            model->graphs.size() != (shape_.has_edge_graph() ? 3U : 2U)) {
            model->refuse("its stream's parts do not fit each other");
        }
    }

    Graph graph_for(std::size_t which, Index units) const {
        std::optional<Graph> graph = model->graph_at(which, {units * unit()});
        if (!graph || draws_numbers(*graph)) {
            model->refuse("it has no stream's graph for a block of ", units * unit());
        }
        std::vector<Port> takes = transformed(model->inputs, [&](const ModelInput& input) {
            return Port(input.shape_at({units * unit()}), input.dtype);
        });
        takes.emplace_back(Shape{2}, DType::int64);
        for (const HistoryShape& history : shape_.histories) {
            takes.emplace_back(history.shape, history.dtype);
        }
        check_ports(*graph, takes, shape_.outputs.size() + shape_.histories.size());
        return std::move(*graph);
    }

    void check_results(const Graph& graph, Index units, bool is_first) const {
        auto next = graph.outputs.begin();
        const auto expect = [&](DType dtype, const Shape& shape) {
            if (const Tensor& y = *next++; y.dtype() != dtype || y.shape() != shape) {
                model->refuse("its stream gives shape ", y.shape(), " in place of ", shape);
            }
        };
        for (std::size_t i = 0; i < outputs.size(); ++i) {
            expect(outputs[i].dtype, shape_for(outputs[i], results_[i], units));
        }
        for (const auto& [dtype, shape, axis, rate] : shape_.histories) {
            expect(dtype, is_first || rate == 0 ? shape : with_length(shape, axis, rate * units));
        }
    }

    void make_memory(const Graph& longest, bool planar) {
        // A call may be the signal's first unit, and then a whole block's worth. A state moves on with each piece.
        const auto most_added = [&](const HistoryShape& history) {
            return history.rate > 0 ? history.rate * (most_units_ + 1)
                                    : 2 + std::bit_width(static_cast<std::uint64_t>(most_units_));
        };
        double bytes = 0;
        for (const HistoryShape& history : shape_.histories) {
            const auto kept = static_cast<double>(history.shape[history.axis]);
            bytes += History::most_growth * (1 + static_cast<double>(most_added(history)) / kept) *
                     static_cast<double>(element_count(history.shape) * element_bytes(history.dtype));
        }
        for (const std::vector<Tensor>* ends : {&longest.inputs, &longest.outputs}) {
            std::ranges::for_each(*ends, [&](const Tensor& x) { bytes += 2 * static_cast<double>(byte_count(x)); });
        }
        model->check_bytes(bytes);
        for (const ModelInput& input : model->inputs) {
            blocks_.emplace_back(inputs[blocks_.size()], input.time_axis(), most_units_);
        }
        for (const StreamOutput& output : shape_.outputs) {
            const Tensor& y = longest.outputs[outputs.size()];
            if (output.axis >= y.rank() || y.shape()[output.axis] < most_units_) {
                model->refuse("an output of its stream has no time axis");
            }
            results_.emplace_back(outputs.emplace_back(y.shape(), y.dtype()), output.axis, most_units_);
            flush_units_ = std::max(flush_units_, ceil_div(output.flush_length, results_.back().frames_per_unit));
        }
        staged_ = std::vector(results_);
        for (const HistoryShape& history : shape_.histories) {
            const bool is_image = history.axis >= 2 && !planar;
            histories_.emplace_back(history, is_image ? Layout::channels_last : Layout::channels_first,
                                    most_added(history));
            rounds_up_ = rounds_up_ && history.rate > 0;
        }
    }

    template <class Body>
    void for_each_piece(const Body& body) {
        std::ranges::for_each(pieces_, [&](std::vector<Piece>& own) { std::ranges::for_each(own, body); });
    }

    /// Leaves the histories as they were.
    void connect() {
        std::vector<History> spare = histories_;
        std::ranges::for_each(spare, &History::make_room);
        for_each_piece([&](Piece& piece) {
            for (std::size_t i = 0; i < blocks_.size(); ++i) {
                piece.plan.place_variable(i, blocks_[i].memory.data());
            }
            piece.plan.place_variable(blocks_.size(), place_.data());
            for (std::size_t i = 0; i < results_.size(); ++i) {
                piece.plan.place_result(i, results_[i].memory.data());
            }
            place_histories(piece, spare);
            piece.plan.warm_up(arena_.data());
        });
    }

    void place_histories(Piece& piece, const std::vector<History>& histories) const {
        for (std::size_t i = 0; i < histories.size(); ++i) {
            piece.plan.place_variable(blocks_.size() + 1 + i, histories[i].start());
        }
    }

    Tensor rest_frames(std::size_t i) const {
        const HistoryShape& own = shape_.histories[i];
        return wrap_storage(std::make_shared<Storage>(histories_[i].rest(), true), own.shape, own.dtype, Device::cpu(),
                            histories_[i].layout());
    }

    void take_rest_state(const SavedState& state) {
        const auto fits = [](const Tensor& x, const HistoryShape& own) {
            return x.dtype() == own.dtype && x.shape() == own.shape;
        };
        if (state.position > 0 ? !std::ranges::equal(state.histories, shape_.histories, fits)
                               : !state.histories.empty()) {
            model->refuse("its rest state does not fit its stream");
        }
        for (std::size_t i = 0; i < state.histories.size(); ++i) {
            emit("rest state", op::Copy{}, rest_frames(i), state.histories[i]);
        }
        rest_position_ = state.position;
        reset();
    }

    SavedState state() const override {
        SavedState state{.position = rest_position_};
        for (std::size_t i = 0; rest_position_ > 0 && i < histories_.size(); ++i) {
            state.histories.push_back(copy_of(rest_frames(i), shape_.histories[i].dtype, Layout::channels_first));
        }
        return state;
    }

    std::unique_ptr<Engine> clone() const override {
        auto copy = std::make_unique<PlanPerBlock>(*this);
        copy->connect();
        return copy;
    }

    const FrozenPlan& main_plan() const override { return pieces_[StreamShape::steady].back().plan; }

    void resize(std::span<const Shape> /*shapes*/) override {
        throw ArgumentError(name, "a stream is not resized: it takes any block up to the longest");
    }

    void reset() override {
        position_ = rest_position_;
        if (position_ > 0) {
            std::ranges::for_each(histories_, &History::return_to_rest);
        }
    }

    void set_rest_state() override {
        rest_position_ = position_;
        std::ranges::for_each(histories_, &History::keep_as_rest);
    }

    static Shape shape_for(const Port& port, const Track& track, Index units) {
        return with_length(port.shape, track.axis, units * track.frames_per_unit);
    }

    Index units_in(Index count) const {
        const Index each = blocks_[0].numbers_per_unit;
        const Index units = each == 1 ? count : count / each;
        if (units * each != count || units > most_units_ || units < 0) [[unlikely]] {
            throw ShapeError(
                name, text("expected a block of shape ", inputs[0].shape, " or shorter on axis ", blocks_[0].axis,
                           unit() > 1 ? text(" by a multiple of ", unit()) : "", ", got ", count, " numbers"));
        }
        return units;
    }

    void with_shapes(std::span<const Shape> shapes, FunctionRef<void(const std::vector<Port>&)> call) override {
        const Index units = units_in(element_count(shapes[0]));
        for (std::size_t i = 0; i < inputs.size(); ++i) {
            if (const Shape wanted = shape_for(inputs[i], blocks_[i], units); shapes[i] != wanted) {
                throw ShapeError(name,
                                 text("expected input ", i, " to have a shape like ", wanted, ", got ", shapes[i]));
            }
        }
        std::vector<Port> ports;
        ports.reserve(results_.size());
        for (const Track& track : results_) {
            ports.emplace_back(shape_for(outputs[ports.size()], track, units), outputs[ports.size()].dtype);
        }
        call(ports);
    }

    template <class Data>
    void check_counts(const char* kind, std::span<const NumberSpan<Data>> given, const std::vector<Port>& ports,
                      const std::vector<Track>& tracks, Index units) const {
        for (std::size_t i = 0; i < given.size(); ++i) {
            if (given[i].count != units * tracks[i].numbers_per_unit) [[unlikely]] {
                refuse_count(kind, i, shape_for(ports[i], tracks[i], units), given[i].count);
            }
        }
    }

    /// The plan for as many as possible of the next units.
    Piece& next_piece(Index units, bool is_ending) {
        const bool is_edge = is_ending || position_ < shape_.warm_up;
        std::vector<Piece>& own = pieces_[position_ == 0 ? StreamShape::first
                                          : is_edge      ? StreamShape::edge
                                                         : StreamShape::steady];
        const auto longer = std::ranges::lower_bound(own, units, {}, &Piece::units);
        return longer == own.end() || (longer->units > units && !rounds_up_) ? longer[-1] : *longer;
    }

    /// Runs on the blocks' memory, of which `count` units are real. If it throws, it has taken none.
    void run_piece(Piece& piece, Index count, Index units_to_the_end, bool profiled) {
        const std::array place{position_, units_to_the_end};
        std::memcpy(place_.data(), place.data(), sizeof place);
        place_histories(piece, histories_);
        piece.plan.run(arena_.data(), profiled);
        for (std::size_t i = 0; i < histories_.size(); ++i) {
            histories_[i].advance(position_ == 0 ? 0 : std::max<Index>(shape_.histories[i].rate * count, 1));
        }
        position_ = std::min(position_ + count, shape_.warm_up + 1);
    }

    void run_checked(Inputs given, Outputs wanted, bool profiled) override {
        const Index units = units_in(given[0].count);
        check_counts("input", given, inputs, blocks_, units);
        check_counts("output", wanted, outputs, results_, units);
        std::ranges::for_each(histories_, &History::make_room);
        const Index position = position_;
        bool is_staged = false;
        try {
            for (Index done = 0, count = 0; done < units; done += count) {
                Piece& piece = next_piece(units - done, false);
                count = std::min(piece.units, units - done);
                take_in(given, units, {done, done + count}, piece.units);
                run_piece(piece, count, piece.units, profiled);
                // An output may lie over an input, and so is written only after the last piece.
                is_staged = count < units;
                for (std::size_t i = 0; i < results_.size(); ++i) {
                    const Track& track = results_[i];
                    const Index rate = track.frames_per_unit;
                    track.copy(is_staged ? staged_[i].memory.data() + done * rate * track.frame_bytes : wanted[i].data,
                               units * rate, track.memory.data(), piece.units * rate, count * rate);
                }
            }
        } catch (...) {
            std::ranges::for_each(histories_, &History::take_back);
            position_ = position;
            throw;
        }
        for (std::size_t i = 0; is_staged && i < staged_.size(); ++i) {
            std::copy_n(staged_[i].memory.data(), wanted[i].count * element_bytes(wanted[i].dtype),
                        static_cast<std::byte*>(wanted[i].data));
        }
    }

    /// Fills the blocks of a plan for `room` units with some of the caller's, and then with zeros.
    void take_in(Inputs given, Index units, IndexRange some, Index room) const {
        const Index count = some.end - some.begin;
        for (std::size_t i = 0; i < blocks_.size(); ++i) {
            const Track& track = blocks_[i];
            const Index rate = track.frames_per_unit;
            track.copy(track.memory.data(), room * rate,
                       static_cast<const std::byte*>(given[i].data) + some.begin * rate * track.frame_bytes,
                       units * rate, count * rate);
            count < room ? track.clear(count * rate, room * rate) : void();
        }
    }

    void flush(Outputs wanted) override {
        check_types("output", wanted, outputs);
        for (std::size_t i = 0; i < wanted.size(); ++i) {
            if (wanted[i].count != element_count(flush_shape(i))) {
                refuse_count("output", i, flush_shape(i), wanted[i].count);
            }
        }
        const OnExit afresh([&] { reset(); });
        for (const Track& track : blocks_) {
            track.clear(0, most_units_ * track.frames_per_unit);
        }
        for (Index done = 0, count = 0; done < flush_units_; done += count) {
            std::ranges::for_each(histories_, &History::make_room);
            Piece& piece = next_piece(flush_units_ - done, true);
            count = std::min(piece.units, flush_units_ - done);
            run_piece(piece, count, -done, false);
            for (std::size_t i = 0; i < results_.size(); ++i) {
                const Track& track = results_[i];
                const Index all = shape_.outputs[i].flush_length;
                if (const Index first = done * track.frames_per_unit; first < all) {
                    track.copy(static_cast<std::byte*>(wanted[i].data) + first * track.frame_bytes, all,
                               track.memory.data(), piece.units * track.frames_per_unit,
                               std::min(count * track.frames_per_unit, all - first));
                }
            }
        }
    }

    const StreamShape& shape_;
    Index most_units_ = 1;
    Index flush_units_ = 0;
    bool rounds_up_ = true;
    std::vector<Track> blocks_;
    std::vector<Track> results_;
    std::vector<Track> staged_;                 ///< the outputs of a block that takes several pieces
    std::array<std::vector<Piece>, 3> pieces_;  ///< for each graph, by rising length
    std::vector<History> histories_;
    Memory place_{2 * sizeof(Index)};
    Memory arena_;
    Index position_ = 0;  ///< the units so far, until they no longer matter
    Index rest_position_ = 0;
};

}  // namespace

std::unique_ptr<StreamEngine> stream_engine(const ModelFile& file) { return std::make_unique<PlanPerBlock>(file); }

}  // namespace fluxnn::detail
