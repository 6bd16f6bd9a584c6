// Each thread takes some samples through the whole sequence, so no step waits at a barrier.
#include <fluxnn/internal/flush_denormals.hpp>

#include "cpu/tuned/address.hpp"
#include "cpu/tuned/kernels.hpp"
#include "cpu/tuned/weight_panels.hpp"

namespace fluxnn::detail::cpu::FLUXNN_REAL {
namespace {

/// What both directions share.
class SequenceKernel : public Kernel {
protected:
    /// The samples whose state and gates stay in L1.
    static constexpr Index most_together = 48;

    /// The two parts of the state, or of its gradient, are the inputs and the outputs from these places on.
    SequenceKernel(const op::Recur& how, const OpCall& call, Tensor lengths, std::size_t before, std::size_t after)
        : how_(how),
          outputs_(call.outputs.begin(), call.outputs.end()),
          inputs_(call.inputs.begin(), call.inputs.end()),
          lengths_(std::move(lengths)),
          before_{Address(inputs_[before]), Address(inputs_[before + 1])},
          after_{Address(outputs_[after]), Address(outputs_[after + 1])} {}

    /// Some samples, and their state or its gradient.
    struct Batch {
        int worker;
        Index first;
        Index count;
        Real* hidden;
        Real* memory;
    };

    /// Calls `body(batch)` in parallel. The state starts as `before_` and ends in `after_`, any of which may be none.
    template <class Body>
    void for_each_batch(const Body& body) const {
        const auto run = [&](int worker, IndexRange samples) {
            const FlushDenormals flush;
            const Batch batch{worker, samples.begin, samples.end - samples.begin, hidden_.part(worker),
                              memory_.part(worker)};
            const std::array state{batch.hidden, batch.memory};
            const Index size = batch.count * width_;
            for (std::size_t part = 0; part < state.size(); ++part) {
                if (const Real* from = before_[part].floats()) {
                    std::copy_n(from + batch.first * width_, size, state[part]);
                } else {
                    std::fill_n(state[part], size, Real{0});
                }
            }
            body(batch);
            for (std::size_t part = 0; part < state.size(); ++part) {
                if (Real* to = after_[part].floats()) {
                    std::copy_n(state[part], size, to + batch.first * width_);
                }
            }
        };
        if (together_ == samples_) {  // a stream's one step is over before the work could be divided
            run(0, {0, samples_});
            return;
        }
        run_workers(workers_, [&](int worker) {
            const IndexRange share = share_of(samples_, worker, workers_);
            const Index batches = ceil_div(share.end - share.begin, together_);
            for (int i = 0; i < batches; ++i) {
                const IndexRange own = share_of(share.end - share.begin, i, static_cast<int>(batches));
                run(worker, {share.begin + own.begin, share.begin + own.end});
            }
        });
    }

    /// For a product whose depths are neighbours.
    void multiply(const Panels& weight, simd::Product product, int worker) const {
        if (weight.has_pairs()) {
            const Index depth = std::ssize(product.a_depths);
            for (std::size_t row = 0; row < product.a_rows.size(); ++row) {
                simd::pair_neighbours(pairs_.part(worker) + pair_rows_[row], product.a + product.a_rows[row], depth);
            }
            product.a = pairs_.part(worker);
            product.a_rows = std::span(pair_rows_).first(product.a_rows.size());
            product.a_depths = product.a_depths.first(ceil_div(depth, 2));
        }
        weight.multiply(product);
    }

    /// The time of the step that comes at this turn in the forward pass.
    Index time_of(Index turn) const { return how_.reverse ? steps_ - 1 - turn : turn; }
    static bool has_ended(const Index* lengths, Index sample, Index time) {
        return lengths != nullptr && time >= lengths[sample];
    }
    static Real* row_of(Real* array, Index row, Index width) {
        return array != nullptr ? array + row * width : nullptr;
    }

    op::Recur how_;
    std::vector<Tensor> outputs_;
    std::vector<Tensor> inputs_;
    Tensor lengths_;
    std::array<Address, 2> before_;
    std::array<Address, 2> after_;
    Index samples_ = inputs_[op::Recur::inputs].shape()[0];
    Index steps_ = inputs_[op::Recur::inputs].shape()[1];
    Shape weight_shape_ =
        how_.packed.weight != nullptr ? how_.packed.weight->shape : inputs_[op::Recur::weight].shape();
    Index gates_ = weight_shape_[0];  ///< values in all of a step's gates
    Index width_ = weight_shape_[1];
    Index saved_width_ = saved_gates(how_.cell) * width_;
    int workers_ = workers_for(samples_, (steps_ * gates_ * (width_ + 32)) / 16);
    Index together_ = std::min(most_together, ceil_div(samples_, workers_));
    Scratch<Real> hidden_{*this, (together_ * width_), workers_};
    Scratch<Real> memory_{*this, (together_ * width_), workers_};
    std::vector<Index> state_rows_ = multiples(together_, width_);
    simd::Arithmetic arithmetic_ =
        width_ >= 32 && together_ >= 4 && how_.packed.weight == nullptr && !is_constant(inputs_[op::Recur::weight])
            ? allowed_arithmetic()
            : simd::Arithmetic::floats;
    Index paired_rows_ = arithmetic_ != simd::Arithmetic::floats ? together_ : 0;
    Scratch<Real> pairs_{*this, paired_rows_* ceil_div(gates_, 2), workers_};
    std::vector<Index> pair_rows_ = multiples(paired_rows_, ceil_div(gates_, 2));
};

class Recur final : public SequenceKernel {
public:
    Recur(const op::Recur& how, const OpCall& call)
        : SequenceKernel(how, call, call.inputs[op::Recur::lengths], op::Recur::hidden, op::Recur::last_hidden) {
        if (how.packed.weight != nullptr) {
            packed_.emplace(*this, how.packed, depths_, together_, workers_);
            product_ = packed_->product({0, gates_});
        } else {
            weight_.emplace(*this, inputs_[op::Recur::weight], MatrixView{nullptr, width_, gates_, 1, width_}, 1,
                            arithmetic_);
            product_.a_depths = depths_;
            product_.columns = gates_;
        }
        product_.c_rows = gate_rows_.data();
    }

private:
    void execute() override {
        if (weight_) {
            weight_->refresh();
        }
        product_.bias = bias_.floats();
        if (product_.bias != nullptr && !has_slack(inputs_[op::Recur::bias])) {
            product_.bias = std::copy_n(product_.bias, gates_, spare_bias_.part()) - gates_;
        }
        for_each_batch([&](const Batch& batch) { run_steps(batch); });
    }

    void run_steps(const Batch& batch) const {
        const Real* inputs = gates_in_.floats();
        const auto* lengths = static_cast<const Index*>(ends_.memory());
        Real* outputs = states_out_.floats();
        Real* saved = saved_.floats();
        Real* previous = previous_.floats();
        Real* recurrent = recurrent_.part(batch.worker);
        simd::Product product = product_;
        product.a = batch.hidden;
        product.a_rows = std::span(state_rows_).first(batch.count);
        product.c = recurrent;
        for (Index turn = 0; turn < steps_; ++turn) {
            for (Index i = 0; packed_ && packed_->rounds() && i < batch.count; ++i) {
                packed_->round_row(batch.worker, i, batch.hidden + i * width_);
            }
            packed_ ? packed_->multiply(product, batch.worker) : multiply(*weight_, product, batch.worker);
            for (Index i = 0; i < batch.count; ++i) {
                const Index row = (batch.first + i) * steps_ + time_of(turn);
                Real* hidden = batch.hidden + i * width_;
                if (previous != nullptr) {
                    std::copy_n(hidden, width_, previous + row * width_);
                }
                if (has_ended(lengths, batch.first + i, time_of(turn))) {
                    std::fill_n(outputs + row * width_, width_, Real{0});
                    continue;
                }
                simd::step_cell({how_.cell, width_, inputs + row * gates_, recurrent + i * gates_, hidden,
                                 batch.memory + i * width_, outputs + row * width_, row_of(saved, row, saved_width_)});
            }
        }
    }

    std::optional<Panels> weight_;
    std::optional<WeightPanels> packed_;  ///< in place of that
    simd::Product product_{};
    Address gates_in_{inputs_[op::Recur::inputs]};
    Address bias_{inputs_[op::Recur::bias]};
    Address ends_{lengths_};
    Address states_out_{outputs_[op::Recur::outputs]};
    Address saved_{outputs_[op::Recur::saved]};
    Address previous_{outputs_[op::Recur::states_before]};
    Scratch<Real> spare_bias_{*this, gates_ + simd::max_lanes};
    Scratch<Real> recurrent_{*this, (together_ * gates_), workers_};  ///< the state's share of a step's gates
    std::vector<Index> gate_rows_ = multiples(together_, gates_);
    std::vector<Index> depths_ = multiples(width_, 1);
};

class RecurGradient final : public SequenceKernel {
public:
    RecurGradient(const op::Recur& how, const OpCall& call)
        : SequenceKernel(how, call, call.inputs[op::RecurGradient::lengths], op::RecurGradient::d_hidden,
                         op::RecurGradient::d_first_hidden) {}

private:
    void execute() override {
        weight_.refresh();
        for_each_batch([&](const Batch& batch) { run_steps(batch); });
    }

    void run_steps(const Batch& batch) const {
        const Real* d_outputs = elements<Real>(inputs_[op::RecurGradient::d_outputs]);
        const Real* saved = elements<Real>(inputs_[op::RecurGradient::saved]);
        const Real* previous = elements<Real>(inputs_[op::RecurGradient::states_before]);
        const Index* lengths = elements<Index>(lengths_);
        Real* d_inputs = elements<Real>(outputs_[op::RecurGradient::d_inputs]);
        Real* d_recurrent = outputs_[op::RecurGradient::d_recurrent].is_none()
                                ? d_inputs
                                : elements<Real>(outputs_[op::RecurGradient::d_recurrent]);
        simd::Product product{};
        product.a_rows = std::span(sample_rows_).first(batch.count);
        product.a_depths = depths_;
        product.c = batch.hidden;
        product.c_rows = state_rows_.data();
        product.columns = width_;
        product.accumulate = true;
        for (Index turn = steps_ - 1; turn >= 0; --turn) {
            for (Index i = 0; i < batch.count; ++i) {
                const Index row = (batch.first + i) * steps_ + time_of(turn);
                if (has_ended(lengths, batch.first + i, time_of(turn))) {
                    std::fill_n(d_inputs + row * gates_, gates_, Real{0});
                    std::fill_n(d_recurrent + row * gates_, gates_, Real{0});
                    continue;
                }
                simd::step_cell_back({how_.cell, width_, saved + row * saved_width_, previous + row * width_,
                                      d_outputs + row * width_, batch.hidden + i * width_, batch.memory + i * width_,
                                      d_inputs + row * gates_, d_recurrent + row * gates_});
            }
            product.a = d_recurrent + (batch.first * steps_ + time_of(turn)) * gates_;
            multiply(weight_, product, batch.worker);
        }
    }

    Panels weight_{*this, inputs_[op::RecurGradient::weight], {nullptr, gates_, width_, width_, 1}, 1, arithmetic_};
    std::vector<Index> sample_rows_ = multiples(together_, (steps_ * gates_));
    std::vector<Index> depths_ = multiples(gates_, 1);
};

}  // namespace

Prepared kernel_for(const op::Recur& how, const OpCall& call) { return std::make_unique<Recur>(how, call); }

Prepared kernel_for(const op::RecurGradient& how, const OpCall& call) {
    return std::make_unique<RecurGradient>(how.forward, call);
}

}  // namespace fluxnn::detail::cpu::FLUXNN_REAL
