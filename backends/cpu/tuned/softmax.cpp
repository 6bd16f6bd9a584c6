// Softmax goes along a line that is long and contiguous. Otherwise it has a line in each lane, so that short lines and
// any strides use whole vectors.
#include "cpu/tuned/kernels.hpp"
#include "cpu/tuned/packing.hpp"

namespace fluxnn::detail::cpu::FLUXNN_REAL {
namespace {

using simd::line_block;

/// One line's results.
struct Normalised {
    const Real* probabilities;
    Index step;
    Normaliser<Real> by;
    std::optional<Real> known_log_total{};

    Real log_total() const { return known_log_total ? *known_log_total : by.log_total(); }
};

bool goes_along(const Tensor& logits, Index axis) { return logits.strides()[axis] == 1 && logits.shape()[axis] >= 24; }

/// A block of longer lines would fall out of the cache.
bool has_tuned_lines(const Tensor& logits, Index axis) {
    return goes_along(logits, axis) || logits.shape()[axis] <= 1 << 16;
}

template <std::size_t N>
class LogitLines {
public:
    /// The loop's first operand is `logits`.
    LogitLines(Kernel& kernel, const StridedLoop<N>& lines, const Tensor& logits, Index axis)
        : lines_(lines),
          logits_(logits),
          length_(logits.shape()[axis]),
          step_(logits.strides()[axis]),
          together_(goes_along(logits, axis) ? 1 : line_block),
          workers_(workers_for(ceil_div(lines.count, together_), 3 * length_ * together_)),
          values_(kernel, length_ * together_, workers_) {}

    const StridedLoop<N>& loop() const { return lines_; }

    /// Calls `body(offsets, result)` for each line, in parallel.
    template <class Body>
    void for_each(const Body& body) const {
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

private:
    template <class Body>
    void take_block(Index first, const Real* from, Real* values, const Body& body) const {
        simd::Lines lines{values, length_};
        std::array<Offsets<N>, line_block> offsets;
        const Index count = std::min(line_block, lines_.count - first);
        for (Index j = 0; j < line_block; ++j) {
            offsets[j] = lines_.offsets(first + std::min(j, count - 1));
        }
        const Index line_step = lines_.steps[0][0];
        if (count == line_block && first % lines_.lengths[0] + count <= lines_.lengths[0] &&
            (step_ == 1 || line_step == 1)) {
            pack(values, line_block, {from + offsets[0][0], length_, line_block, step_, line_step});
        } else {
            for (Index j = 0; j < line_block; ++j) {
                for (Index i = 0; i < length_; ++i) {
                    values[i * line_block + j] = from[offsets[j][0] + i * step_];
                }
            }
        }
        simd::normalise_lines(lines);
        for (Index j = 0; j < count; ++j) {
            body(offsets[j],
                 Normalised{values + j, line_block, {lines.largest[j], lines.excess[j]}, lines.log_total[j]});
        }
    }

    StridedLoop<N> lines_;
    Tensor logits_;
    Index length_;
    Index step_;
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

}  // namespace

Prepared kernel_for(const op::Softmax& how, const OpCall& call) {
    const Tensor& x = call.inputs[0];
    const Tensor& out = call.outputs[0];
    if (!has_tuned_lines(x, how.axis)) {
        return nullptr;
    }
    auto kernel = std::make_unique<ClosureKernel>();
    kernel->work = [=, lines = LogitLines(*kernel, line_loop(how.axis, x, out), x, how.axis)] {
        Real* to = elements<Real>(out);
        const Real* from = elements<Real>(x);
        const Index length = x.shape()[how.axis];
        const Offsets<2> steps{x.strides()[how.axis], out.strides()[how.axis]};
        lines.for_each([&](Offsets<2> at, const Normalised& line) {
            if (!how.logarithm) {
                write_probabilities(to + at[1], steps[1], line, length);
                return;
            }
            const Normaliser<Real> by = line.by;
            const Real log_total = line.log_total();
            for (Index i = 0; i < length; ++i) {
                to[at[1] + i * steps[1]] = by.shifted(from[at[0] + i * steps[0]]) - log_total;
            }
        });
    };
    return kernel;
}

Prepared kernel_for(const op::CrossEntropy& how, const OpCall& call) {
    const Tensor& logits = call.inputs[op::CrossEntropy::logits];
    const Tensor& classes = call.inputs[op::CrossEntropy::classes];
    const Tensor& loss = call.outputs[op::CrossEntropy::loss];
    const Tensor& gradient = call.outputs[op::CrossEntropy::derivatives];
    if (!has_tuned_lines(logits, how.axis)) {
        return nullptr;
    }
    const Index length = logits.shape()[how.axis];
    const Offsets<2> steps{logits.strides()[how.axis], step_along(gradient, how.axis)};
    auto kernel = std::make_unique<ClosureKernel>();
    kernel->work = [=, lines = LogitLines(*kernel, class_lines(how, call), logits, how.axis)] {
        const Index* targets = elements<Index>(classes);
        for (Index i = 0; i < lines.loop().count; ++i) {
            if (const Index target = targets[lines.loop().offsets(i)[3]];
                (target < 0 || target >= length) && target != how.ignored) {
                throw_fault({Fault::bad_class, target, length});
            }
        }
        Real* losses = elements<Real>(loss);
        Real* derivatives = elements<Real>(gradient);
        const Real* from = elements<Real>(logits);
        lines.for_each([&](Offsets<4> at, const Normalised& line) {
            const Index target = targets[at[3]];
            if (target == how.ignored) {
                losses[at[2]] = 0;
                for (Index i = 0; derivatives != nullptr && i < length; ++i) {
                    derivatives[at[1] + i * steps[1]] = 0;
                }
                return;
            }
            losses[at[2]] = line.log_total() - line.by.shifted(from[at[0] + target * steps[0]]);
            if (derivatives != nullptr) {
                write_probabilities(derivatives + at[1], steps[1], line, length);
                Real& own = derivatives[at[1] + target * steps[1]];
                own = line.by.less_one(own);
            }
        });
    };
    return kernel;
}

}  // namespace fluxnn::detail::cpu::FLUXNN_REAL
