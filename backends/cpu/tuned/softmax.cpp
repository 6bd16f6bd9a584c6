// Softmax goes along a line that is long and contiguous. Otherwise it has a line in each lane, so that short lines and
// any strides use whole vectors.
#include "cpu/tuned/kernels.hpp"

namespace fluxnn::detail::cpu::FLUXNN_REAL {
namespace {

using simd::line_block;

/// One line's results.
struct Normalised {
    const Real* probabilities;
    Index step;
    Normaliser<Real> by;
};

template <std::size_t N>
class LineKernel : public Kernel {
public:
    /// A block of longer lines would fall out of the cache.
    static bool suits(const Tensor& logits, Index axis) {
        return goes_along(logits, axis) || logits.shape()[axis] <= 1 << 16;
    }

protected:
    /// The loop's first operand is `logits`.
    LineKernel(const StridedLoop<N>& lines, const Tensor& logits, Index axis)
        : lines_(lines),
          logits_(logits),
          length_(logits.shape()[axis]),
          step_(logits.strides()[axis]),
          together_(goes_along(logits, axis) ? 1 : line_block),
          workers_(workers_for(ceil_div(lines.count, together_), 3 * length_ * together_)),
          values_(*this, length_ * together_, workers_) {}

    /// Calls `body(offsets, result)` for each line, in parallel.
    template <class Body>
    void for_each_line(const Body& body) const {
        const Real* from = elements<Real>(logits_);
        run_workers(workers_, [&](int worker) {
            const IndexRange share = share_of(ceil_div(lines_.count, together_), worker, workers_);
            Real* values = values_.part(worker);
            for (Index first = share.begin * together_; first < share.end * together_; first += together_) {
                if (together_ > 1) {
                    take_block(first, from, values, body);
                } else {
                    const Offsets<N> at = lines_.offsets(first);
                    body(at, Normalised{values, 1, simd::normalise_row(values, from + at[0], length_)});
                }
            }
        });
    }

    StridedLoop<N> lines_;
    Tensor logits_;
    Index length_;
    Index step_;

private:
    static bool goes_along(const Tensor& logits, Index axis) {
        return logits.strides()[axis] == 1 && logits.shape()[axis] >= 24;
    }

    template <class Body>
    void take_block(Index first, const Real* from, Real* values, const Body& body) const {
        simd::Lines lines{values, length_};
        std::array<Offsets<N>, line_block> offsets;
        const Index count = std::min(line_block, lines_.count - first);
        for (Index j = 0; j < line_block; ++j) {
            offsets[j] = lines_.offsets(first + std::min(j, count - 1));
        }
        for (Index i = 0; i < length_; ++i) {
            for (Index j = 0; j < line_block; ++j) {
                values[i * line_block + j] = from[offsets[j][0] + i * step_];
            }
        }
        simd::normalise_lines(lines);
        for (Index j = 0; j < count; ++j) {
            body(offsets[j], Normalised{values + j, line_block, {lines.largest[j], lines.excess[j]}});
        }
    }

    Index together_;
    int workers_;
    Scratch<Real> values_;
};

void write_probabilities(Real* to, Index step, const Normalised& line, Index length) {
    if (step == 1 && line.step == 1) {
        std::copy_n(line.probabilities, length, to);
        return;
    }
    for (Index i = 0; i < length; ++i) {
        to[i * step] = line.probabilities[i * line.step];
    }
}

class Softmax final : public LineKernel<2> {
public:
    Softmax(const op::Softmax& how, const Tensor& out, const Tensor& x)
        : LineKernel(line_loop(how.axis, x, out), x, how.axis), how_(how), out_(out) {}

private:
    void execute() override {
        Real* to = elements<Real>(out_);
        const Real* from = elements<Real>(logits_);
        const Index out_step = out_.strides()[how_.axis];
        for_each_line([&](Offsets<2> at, const Normalised& line) {
            if (!how_.logarithm) {
                write_probabilities(to + at[1], out_step, line, length_);
                return;
            }
            const Normaliser<Real> by = line.by;
            const Real log_total = by.log_total();
            for (Index i = 0; i < length_; ++i) {
                to[at[1] + i * out_step] = by.shifted(from[at[0] + i * step_]) - log_total;
            }
        });
    }

    op::Softmax how_;
    Tensor out_;
};

class CrossEntropy final : public LineKernel<4> {
public:
    CrossEntropy(const op::CrossEntropy& how, const OpCall& call)
        : LineKernel(
              line_loop(how.axis, call.inputs[op::CrossEntropy::logits],
                        reshaped(call.outputs[op::CrossEntropy::loss], call.inputs[op::CrossEntropy::classes].shape()),
                        call.inputs[op::CrossEntropy::classes],
                        call.outputs[op::CrossEntropy::derivatives].is_none()
                            ? call.inputs[op::CrossEntropy::logits]
                            : call.outputs[op::CrossEntropy::derivatives]),
              call.inputs[op::CrossEntropy::logits], how.axis),
          how_(how),
          loss_(call.outputs[op::CrossEntropy::loss]),
          derivatives_(call.outputs[op::CrossEntropy::derivatives]),
          classes_(call.inputs[op::CrossEntropy::classes]) {}

private:
    void execute() override {
        const Index* targets = elements<Index>(classes_);
        for (Index i = 0; i < lines_.count; ++i) {
            if (const Index target = targets[lines_.offsets(i)[2]];
                (target < 0 || target >= length_) && target != how_.ignored) {
                throw_fault({Fault::bad_class, target, length_});
            }
        }
        Real* losses = elements<Real>(loss_);
        Real* derivatives = elements<Real>(derivatives_);
        const Real* from = elements<Real>(logits_);
        const Index derivative_step = derivatives != nullptr ? derivatives_.strides()[how_.axis] : 0;
        for_each_line([&](Offsets<4> at, const Normalised& line) {
            const Index target = targets[at[2]];
            if (target == how_.ignored) {
                losses[at[1]] = 0;
                for (Index i = 0; derivatives != nullptr && i < length_; ++i) {
                    derivatives[at[3] + i * derivative_step] = 0;
                }
                return;
            }
            losses[at[1]] = line.by.log_total() - line.by.shifted(from[at[0] + target * step_]);
            if (derivatives != nullptr) {
                write_probabilities(derivatives + at[3], derivative_step, line, length_);
                Real& own = derivatives[at[3] + target * derivative_step];
                own = line.by.less_one(own);
            }
        });
    }

    op::CrossEntropy how_;
    Tensor loss_;
    Tensor derivatives_;
    Tensor classes_;
};

}  // namespace

Prepared kernel_for(const op::Softmax& how, const OpCall& call) {
    return Softmax::suits(call.inputs[0], how.axis) ? std::make_unique<Softmax>(how, call.outputs[0], call.inputs[0])
                                                    : nullptr;
}

Prepared kernel_for(const op::CrossEntropy& how, const OpCall& call) {
    return CrossEntropy::suits(call.inputs[op::CrossEntropy::logits], how.axis)
               ? std::make_unique<CrossEntropy>(how, call)
               : nullptr;
}

}  // namespace fluxnn::detail::cpu::FLUXNN_REAL
