#include <fluxnn/arithmetic.hpp>
#include <fluxnn/convert.hpp>
#include <fluxnn/internal/checks.hpp>
#include <fluxnn/internal/planner.hpp>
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

/// Whether they are equal but for rounding, which is judged by the `whole` signal's largest finite value.
bool agree(const Tensor& a, const Tensor& b, const Tensor& whole) {
    if (!is_floating(a.dtype())) {
        return min(a == b).item<bool>();
    }
    const Tensor rounding = (a.dtype() == DType::float64 ? 1e-10 : 1e-4) * max(where(isfinite(whole), abs(whole), 0));
    return min((a == b) | (isnan(a) & isnan(b)) | (abs(a - b) <= rounding)).item<bool>();
}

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
            inputs[i].divide(axes[static_cast<Index>(i)], most_units_);
        }
        for (std::size_t i = 0; i < outputs.size(); ++i) {
            outputs[i].divide(timeline.timing(timeline.graph.outputs[i]).axis, most_units_);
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
        const Tensors signals = transformed(
            inputs, [&](const Port& port) { return made_up_input(port.shape_for(length / unit_), port.dtype); });
        try {
            const Tensors expected = outputs_of(caller, model, signals);
            for (Index done = 0; done < length / unit_; ++done) {
                const auto piece_of = [&](const Tensor& x, const Port& port) {
                    return slice(x, port.axis, done * port.frames_per_unit, (done + 1) * port.frames_per_unit);
                };
                Tensors given;
                std::ranges::transform(signals, inputs, std::back_inserter(given), piece_of);
                const Tensors actual = apply(given);
                for (std::size_t i = 0; i < actual.size(); ++i) {
                    if (!agree(actual[i], piece_of(expected[i], outputs[i]), expected[i])) {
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
            place_histories(piece, spare);
            attach(piece.plan, arena_);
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
        const Index units = count / inputs[0].numbers_per_unit;
        if (units * inputs[0].numbers_per_unit != count || units > most_units_) {
            throw ShapeError(caller,
                             text("expected a block of shape ", inputs[0].shape, " or shorter on axis ", inputs[0].axis,
                                  unit_ > 1 ? text(" by a multiple of ", unit_) : "", ", got ", count, " numbers"));
        }
        return units;
    }

    Index units_of(const Tensors& given) const override {
        const Index units = units_in(given[0].size());
        for (std::size_t i = 0; i < inputs.size(); ++i) {
            if (const Shape wanted = inputs[i].shape_for(units); given[i].shape() != wanted) {
                throw ShapeError(
                    caller, text("expected input ", i, " to have a shape like ", wanted, ", got ", given[i].shape()));
            }
        }
        return units;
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
        check_lengths("input", given, inputs, units);
        check_lengths("output", wanted, outputs, units);
        if (units == 0) {
            return;
        }
        const bool is_one_piece = next_piece(units).length == units * unit_;
        if (is_one_piece) {
            run_piece(given, 0, units, profiled);
        } else {
            run_pieces(given, units, profiled);
        }
        hand_out(is_one_piece ? outputs : staged_, wanted);  // only now, since an output may lie over an input
    }

    /// Takes as many as it can of a block's `units`, from `done` on, and returns how many. If it throws, it took none.
    Index run_piece(Inputs given, Index done, Index units, bool profiled) {
        BlockPlan& piece = next_piece(units - done);
        const Index count = piece.length / unit_;
        take_in(given, done, count, units);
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
                    outputs[i].copy(staged_[i].memory.data() + done * outputs[i].bytes_per_unit, units,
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
