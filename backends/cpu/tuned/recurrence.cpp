// Each thread takes some samples through the whole sequence, so no step waits at a barrier.
#include <fluxnn/internal/flush_denormals.hpp>

#include "cpu/tuned/kernels.hpp"
#include "cpu/tuned/packing.hpp"

namespace fluxnn::detail::cpu::FLUXNN_REAL {
namespace {

/// What both directions share.
class SequenceKernel : public Kernel {
protected:
    /// The samples whose state and gates stay in L1.
    static constexpr Index most_together = 48;

    SequenceKernel(const op::Recur& how, const OpCall& call, Tensor lengths)
        : how_(how),
          outputs_(call.outputs.begin(), call.outputs.end()),
          inputs_(call.inputs.begin(), call.inputs.end()),
          lengths_(std::move(lengths)) {}

    /// Some samples, and their state or its gradient.
    struct Batch {
        int worker;
        Index first;
        Index count;
        Real* hidden;
        Real* memory;
    };

    /// Calls `body(batch)` in parallel. The state starts as `before` and ends in `after`, any of which may be none.
    template <class Body>
    void for_each_batch(Operands before, Operands after, const Body& body) const {
        run_workers(workers_, [&](int worker) {
            const FlushDenormals flush;
            const IndexRange share = share_of(samples_, worker, workers_);
            const Index batches = ceil_div(share.end - share.begin, together_);
            for (int i = 0; i < batches; ++i) {
                const IndexRange own = share_of(share.end - share.begin, i, static_cast<int>(batches));
                const Batch batch{worker, share.begin + own.begin, own.end - own.begin, hidden_.part(worker),
                                  memory_.part(worker)};
                const std::array state{batch.hidden, batch.memory};
                const Index size = batch.count * width_;
                for (std::size_t part = 0; part < state.size(); ++part) {
                    if (const Real* from = elements<Real>(before[part])) {
                        std::copy_n(from + batch.first * width_, size, state[part]);
                    } else {
                        std::fill_n(state[part], size, Real{0});
                    }
                }
                body(batch);
                for (std::size_t part = 0; part < state.size(); ++part) {
                    if (Real* to = elements<Real>(after[part])) {
                        std::copy_n(state[part], size, to + batch.first * width_);
                    }
                }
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
    Index samples_ = inputs_[op::Recur::inputs].shape()[0];
    Index steps_ = inputs_[op::Recur::inputs].shape()[1];
    Index gates_ = inputs_[op::Recur::weight].shape()[0];  ///< values in all of a step's gates
    Index width_ = inputs_[op::Recur::weight].shape()[1];
    Index saved_width_ = saved_gates(how_.cell) * width_;
    int workers_ = workers_for(samples_, (steps_ * gates_ * (width_ + 32)) / 16);
    Index together_ = std::min(most_together, ceil_div(samples_, workers_));
    Scratch<Real> hidden_{*this, (together_ * width_), workers_};
    Scratch<Real> memory_{*this, (together_ * width_), workers_};
    std::vector<Index> state_rows_ = multiples(together_, width_);
    simd::Pairing pairing_ =
        width_ >= 32 && together_ >= 4 && !is_constant(inputs_[op::Recur::weight]) ? pairing() : simd::Pairing::none;
    Index paired_rows_ = pairing_ != simd::Pairing::none ? together_ : 0;
    Scratch<Real> pairs_{*this, paired_rows_* ceil_div(gates_, 2), workers_};
    std::vector<Index> pair_rows_ = multiples(paired_rows_, ceil_div(gates_, 2));
};

class Recur final : public SequenceKernel {
public:
    Recur(const op::Recur& how, const OpCall& call) : SequenceKernel(how, call, call.inputs[op::Recur::lengths]) {}

private:
    void execute() override {
        weight_.refresh();
        std::fill_n(bias_.part(), bias_.step(), Real{0});
        if (const Real* bias = elements<Real>(inputs_[op::Recur::bias])) {
            std::copy_n(bias, gates_, bias_.part());
        }
        for_each_batch({&inputs_[op::Recur::hidden], 2}, {&outputs_[op::Recur::last_hidden], 2},
                       [&](const Batch& batch) { run_steps(batch); });
    }

    void run_steps(const Batch& batch) const {
        const Real* inputs = elements<Real>(inputs_[op::Recur::inputs]);
        const Index* lengths = elements<Index>(lengths_);
        Real* outputs = elements<Real>(outputs_[op::Recur::outputs]);
        Real* saved = elements<Real>(outputs_[op::Recur::saved]);
        Real* previous = elements<Real>(outputs_[op::Recur::states_before]);
        Real* recurrent = recurrent_.part(batch.worker);
        simd::Product product{};
        product.a = batch.hidden;
        product.a_rows = std::span(state_rows_).first(batch.count);
        product.a_depths = depths_;
        product.c = recurrent;
        product.c_rows = gate_rows_.data();
        product.columns = gates_;
        product.bias = bias_.part();
        for (Index turn = 0; turn < steps_; ++turn) {
            multiply(weight_, product, batch.worker);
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

    Panels weight_{*this, inputs_[op::Recur::weight], {nullptr, width_, gates_, 1, width_}, 1, pairing_};
    Scratch<Real> bias_{*this, gates_ + simd::max_lanes};
    Scratch<Real> recurrent_{*this, (together_ * gates_), workers_};  ///< the state's share of a step's gates
    std::vector<Index> gate_rows_ = multiples(together_, gates_);
    std::vector<Index> depths_ = multiples(width_, 1);
};

class RecurGradient final : public SequenceKernel {
public:
    RecurGradient(const op::Recur& how, const OpCall& call)
        : SequenceKernel(how, call, call.inputs[op::RecurGradient::lengths]) {}

private:
    void execute() override {
        weight_.refresh();
        for_each_batch({&inputs_[op::RecurGradient::d_hidden], 2}, {&outputs_[op::RecurGradient::d_first_hidden], 2},
                       [&](const Batch& batch) { run_steps(batch); });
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

    Panels weight_{*this, inputs_[op::RecurGradient::weight], {nullptr, gates_, width_, width_, 1}, 1, pairing_};
    std::vector<Index> sample_rows_ = multiples(together_, (steps_ * gates_));
    std::vector<Index> depths_ = multiples(gates_, 1);
};

}  // namespace

Prepared kernel_for(const op::Recur& how, const OpCall& call) { return std::make_unique<Recur>(how, call); }

Prepared kernel_for(const op::RecurGradient& how, const OpCall& call) {
    return std::make_unique<RecurGradient>(how.forward, call);
}

}  // namespace fluxnn::detail::cpu::FLUXNN_REAL
