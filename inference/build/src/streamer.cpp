#include <fluxnn/arithmetic.hpp>
#include <fluxnn/convert.hpp>
#include <fluxnn/internal/axes.hpp>
#include <fluxnn/internal/checks.hpp>
#include <fluxnn/internal/planner.hpp>
#include <fluxnn/internal/text.hpp>
#include <fluxnn/reductions.hpp>
#include <fluxnn/shapes.hpp>
#include <fluxnn/streamer.hpp>

#include <ranges>

#include "stream/block_plan.hpp"

namespace fluxnn {

using namespace detail;
using namespace detail::stream;

namespace {

constexpr const char* caller = "Streamer";

/// How a port's numbers lie: in rows that each have `bytes_per_unit` for every unit of time.
struct Lanes {
    Lanes(const Port& port, Index axis, Index units)
        : axis(axis),
          frames_per_unit(port.shape[axis] / units),
          numbers_per_unit(port.size / units),
          rows(port.size > 0 ? port.size / element_count(port.shape.from(axis)) : 0),
          bytes_per_unit(numbers_per_unit / std::max<Index>(rows, 1) * static_cast<Index>(element_bytes(port.dtype))) {}

    /// Copies `count` units of each row, between arrays that have these many in all.
    void copy(std::byte* to, Index to_units, const std::byte* from, Index from_units, Index count) const {
        for (Index row = 0; row < rows; ++row) {
            std::copy_n(from + row * from_units * bytes_per_unit, count * bytes_per_unit,
                        to + row * to_units * bytes_per_unit);
        }
    }

    Index axis;
    Index frames_per_unit;
    Index numbers_per_unit;
    Index rows;
    Index bytes_per_unit;
};

/// Has plans for the longest block and for each power of two below it, so any block is a few of them in turn.
class Stream final : public Engine {
public:
    Stream(const Layer& model, const Tensors& blocks, Index axis) : Engine(caller, blocks) {
        Ints axes;
        for (const Tensor& x : blocks) {
            axes.push_back(checked_axis(caller, axis, x.rank()));
            if (x.shape()[axes[-1]] != blocks[0].shape()[axes[0]]) {
                throw ShapeError(caller,
                                 text("shapes ", blocks[0].shape(), " and ", x.shape(), " differ on the time axis"));
            }
        }
        const Timeline timeline = find_timeline(for_inference(model), blocks, axes);
        check_keeps_no_state(caller, for_inference(model), blocks);
        unit_ = timeline.unit;
        most_units_ = timeline.block / unit_;
        plan_blocks(timeline);
        outputs = {main_plan().results().begin(), main_plan().results().end()};
        staged_ = std::vector(outputs);
        for (std::size_t i = 0; i < inputs.size(); ++i) {
            input_lanes_.emplace_back(inputs[i], axes[static_cast<Index>(i)], most_units_);
        }
        for (std::size_t i = 0; i < outputs.size(); ++i) {
            output_lanes_.emplace_back(outputs[i], timeline.timing(timeline.graph.outputs[i]).axis, most_units_);
        }
        connect();
        for (const Index length : timeline.doubtful_lengths) {
            run_aside([&] { check_against(for_inference(model), length); });
        }
    }

    Index unit() const { return unit_; }
    void reset() { has_begun_ = false; }

private:
    /// Refuses the model unless the stream gives what it does, for a made-up signal of this length.
    void check_against(const Layer& model, Index length) {
        Tensors signals;
        for (std::size_t i = 0; i < inputs.size(); ++i) {
            signals.push_back(made_up_input(shape_for(inputs[i], input_lanes_[i], length / unit_), inputs[i].dtype));
        }
        try {
            const Tensors expected = outputs_of(caller, model, signals);
            for (Index done = 0; done < length / unit_; ++done) {
                const auto piece_of = [&](const Tensor& x, const Lanes& lanes) {
                    return slice(x, lanes.axis, done * lanes.frames_per_unit, (done + 1) * lanes.frames_per_unit);
                };
                Tensors given;
                std::ranges::transform(signals, input_lanes_, std::back_inserter(given), piece_of);
                const Tensors actual = apply(given);
                for (std::size_t i = 0; i < actual.size(); ++i) {
                    constexpr double rounding = 1e-3;
                    const Tensor error =
                        max(abs(cast<double>(actual[i]) - cast<double>(piece_of(expected[i], output_lanes_[i]))));
                    if (error.item<double>() > rounding * max(abs(cast<double>(expected[i]))).item<double>()) {
                        throw ShapeError(caller, "it differs");
                    }
                }
            }
        } catch (const ShapeError&) {
            throw ArgumentError(caller,
                                text("the model cannot be streamed, because what it does depends on the signal's "
                                     "length: it computes something else for one of ",
                                     length));
        } catch (const ArgumentError&) {  // NOLINT(bugprone-empty-catch): a model may refuse a made-up input
        }
        reset();
    }

    void plan_blocks(const Timeline& timeline) {
        Freezer freezer(1);
        const auto add = [&](Index units, bool is_first) {
            pieces_.push_back(plan_block(timeline, units * unit_, is_first, freezer, histories_));
        };
        add(1, true);
        for (Index units = 1; units < most_units_; units *= 2) {
            add(units, false);
        }
        add(most_units_, false);
        arena_ = Memory(std::ranges::max(
            pieces_ | std::views::transform([](const BlockPlan& piece) { return piece.plan.arena_bytes(); })));
    }

    /// Leaves the histories as they were.
    void connect() {
        const std::vector<History> spare = histories_;
        for (BlockPlan& piece : pieces_) {
            for (std::size_t i = 0; i < inputs.size(); ++i) {
                piece.plan.place_variable(i, inputs[i].memory.data());
            }
            for (std::size_t i = 0; i < outputs.size(); ++i) {
                piece.plan.place_result(i, outputs[i].memory.data());
            }
            place_histories(piece, spare);
            warm_up(piece.plan, arena_);
        }
    }

    void place_histories(BlockPlan& piece, const std::vector<History>& histories) const {
        for (std::size_t i = 0; i < histories.size(); ++i) {
            piece.plan.place_variable(inputs.size() + i, histories[i].start());
        }
    }

    std::unique_ptr<Engine> clone() const override {
        auto copy = std::make_unique<Stream>(*this);
        copy->connect();
        return copy;
    }

    const FrozenPlan& main_plan() const override { return pieces_.back().plan; }

    Index units_in(Index count) const {
        const Index units = count / input_lanes_[0].numbers_per_unit;
        if (units * input_lanes_[0].numbers_per_unit != count || units > most_units_) {
            throw ShapeError(caller, text("expected a block of shape ", inputs[0].shape, " or shorter on axis ",
                                          input_lanes_[0].axis, unit_ > 1 ? text(" by a multiple of ", unit_) : "",
                                          ", got ", count, " numbers"));
        }
        return units;
    }

    static Shape shape_for(const Port& port, const Lanes& lanes, Index units) {
        return with_length(port.shape, lanes.axis, units * lanes.frames_per_unit);
    }

    std::vector<Shape> output_shapes(const Tensors& given) const override {
        const Index units = units_in(given[0].size());
        for (std::size_t i = 0; i < inputs.size(); ++i) {
            if (const Shape wanted = shape_for(inputs[i], input_lanes_[i], units); given[i].shape() != wanted) {
                throw ShapeError(
                    caller, text("expected input ", i, " to have a shape like ", wanted, ", got ", given[i].shape()));
            }
        }
        std::vector<Shape> shapes;
        shapes.reserve(outputs.size());
        for (std::size_t i = 0; i < outputs.size(); ++i) {
            shapes.push_back(shape_for(outputs[i], output_lanes_[i], units));
        }
        return shapes;
    }

    template <class Data>
    void check_lengths(std::string_view kind, std::span<const Numbers<Data>> given, const std::vector<Port>& ports,
                       const std::vector<Lanes>& lanes, Index units) const {
        for (std::size_t i = 0; i < given.size(); ++i) {
            if (given[i].count != units * lanes[i].numbers_per_unit) {
                throw_wrong_length(kind, i, given[i].count, shape_for(ports[i], lanes[i], units));
            }
        }
    }

    BlockPlan& next_piece(Index units_left) {
        if (!has_begun_) {
            std::ranges::for_each(histories_, &History::rewind);
            return pieces_.front();
        }
        return *std::find_if(pieces_.rbegin(), pieces_.rend(),
                             [&](const BlockPlan& piece) { return piece.length <= units_left * unit_; });
    }

    void run(Inputs given, Outputs wanted, bool profiled) override {
        const Index units = units_in(given[0].count);
        check_lengths("input", given, inputs, input_lanes_, units);
        check_lengths("output", wanted, outputs, output_lanes_, units);
        if (units == 0) {
            return;
        }
        const bool is_one_piece = next_piece(units).length == units * unit_;
        if (is_one_piece) {
            run_piece(given, 0, units, profiled);
        } else {
            run_pieces(given, units, profiled);
        }
        // Only now, since an output may lie over an input.
        for (std::size_t i = 0; i < outputs.size(); ++i) {
            std::copy_n((is_one_piece ? outputs : staged_)[i].memory.data(),
                        wanted[i].count * element_bytes(outputs[i].dtype), static_cast<std::byte*>(wanted[i].data));
        }
    }

    /// Takes as many as it can of a block's `units`, from `done` on, and returns how many. If it throws, it took none.
    Index run_piece(Inputs given, Index done, Index units, bool profiled) {
        BlockPlan& piece = next_piece(units - done);
        const Index count = piece.length / unit_;
        for (std::size_t i = 0; i < inputs.size(); ++i) {
            const auto* from = static_cast<const std::byte*>(given[i].data) + done * input_lanes_[i].bytes_per_unit;
            input_lanes_[i].copy(inputs[i].memory.data(), count, from, units, count);
        }
        place_histories(piece, histories_);
        piece.plan.run(arena_.data(), profiled);
        for (std::size_t i = 0; i < histories_.size(); ++i) {
            histories_[i].advance(piece.added[i]);
        }
        has_begun_ = true;
        return count;
    }

    /// Takes the whole block or none of it.
    void run_pieces(Inputs given, Index units, bool profiled) {
        const bool had_begun = has_begun_;
        std::ranges::for_each(histories_, &History::mark);
        try {
            for (Index done = 0; done < units;) {
                const Index count = run_piece(given, done, units, profiled);
                for (std::size_t i = 0; i < outputs.size(); ++i) {
                    output_lanes_[i].copy(staged_[i].memory.data() + done * output_lanes_[i].bytes_per_unit, units,
                                          outputs[i].memory.data(), count, count);
                }
                done += count;
            }
        } catch (...) {
            std::ranges::for_each(histories_, &History::return_to_mark);
            has_begun_ = had_begun;
            throw;
        }
    }

    Index unit_ = 1;
    Index most_units_ = 1;
    std::vector<Lanes> input_lanes_;
    std::vector<Lanes> output_lanes_;
    std::vector<Port> staged_;       ///< the outputs of a block that takes several pieces
    std::vector<BlockPlan> pieces_;  ///< the first block's, and then by rising length
    std::vector<History> histories_;
    Memory arena_;
    bool has_begun_ = false;
};

}  // namespace

Streamer::Streamer(const Layer& model, const InputShapes& blocks, const StreamerOptions& options)
    : PlannedModel(std::make_unique<Stream>(
          model, outlines_of(caller, model, blocks.shapes, {options.dtype, options.dtypes}), options.axis)) {}

void Streamer::reset() { static_cast<Stream&>(*engine_).reset(); }
std::int64_t Streamer::block_multiple() const { return static_cast<const Stream&>(*engine_).unit(); }

}  // namespace fluxnn
