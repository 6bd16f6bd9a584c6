// Softmax, cross-entropy and argmax, with a group of lanes for each row.
#include "cuda/kernels/rows.hpp"

#include "cuda/tuned_kernels.hpp"

namespace fluxnn::detail::cuda {
namespace {

/// The logits are the first operand of the lines.
template <class T, std::size_t N>
FLUXNN_KERNEL const Normaliser<T>* normalise(const ThreadBlock& block, const Lines<N>& lines, const T* logits,
                                             Index step) {
    return find_normalisers<T>(block, lines.lanes, [&](int thread, const auto& visit) {
        lines.for_each_element(block, thread, [&](const Offsets<N>& at, Index i) { visit(logits[at[0] + i * step]); });
    });
}

template <class T>
struct Softmax {
    Lines<2> lines;
    Offsets<2> steps;
    const T* logits;
    T* results;
    bool logarithm;

    FLUXNN_KERNEL void operator()(const ThreadBlock& block) const {
        const Normaliser<T>* norms = normalise(block, lines, logits, steps[0]);
        block.each([&](int thread) {
            const Normaliser<T> norm = norms[lines.lanes.group_of(thread)];
            const T log_total = norm.log_total();
            lines.for_each_element(block, thread, [&](const Offsets<2>& at, Index i) {
                const T logit = logits[at[0] + i * steps[0]];
                results[at[1] + i * steps[1]] = logarithm ? norm.shifted(logit) - log_total : probability(norm, logit);
            });
        });
    }
};

template <class T>
struct CrossEntropy {
    Lines<4> lines;  ///< of the logits, the derivatives, the losses and the classes
    Offsets<2> steps;
    const T* logits;
    T* derivatives;
    T* losses;
    const Index* classes;
    bool ignores;
    Index ignored;
    Fault* fault;

    FLUXNN_KERNEL bool is_ignored(Index target) const { return ignores && target == ignored; }
    FLUXNN_KERNEL bool counts(Index target) const {
        return !is_ignored(target) && target >= 0 && target < lines.length;
    }

    FLUXNN_KERNEL void write_loss(const Offsets<4>& at, const Normaliser<T>& norm) const {
        const Index target = classes[at[3]];
        losses[at[2]] = counts(target) ? norm.log_total() - norm.shifted(logits[at[0] + target * steps[0]]) : T(0);
        if (!counts(target) && !is_ignored(target)) {
            raise_fault(fault, Fault::bad_class, target, lines.length);
        }
    }

    FLUXNN_KERNEL void operator()(const ThreadBlock& block) const {
        const Normaliser<T>* norms = normalise(block, lines, logits, steps[0]);
        block.each([&](int thread) {
            const int group = lines.lanes.group_of(thread);
            if (lines.lanes.lane_of(thread) == 0) {
                lines.with_line(block, group, [&](const Offsets<4>& at) { write_loss(at, norms[group]); });
            }
            if (derivatives == nullptr) {
                return;
            }
            lines.for_each_element(block, thread, [&](const Offsets<4>& at, Index i) {
                const Index target = classes[at[3]];
                const T p = probability(norms[group], logits[at[0] + i * steps[0]]);
                derivatives[at[1] + i * steps[1]] = !counts(target) ? T(0) : i == target ? norms[group].less_one(p) : p;
            });
        });
    }
};

template <class T>
struct ArgExtreme {
    struct Best {
        T value;
        Index place;  ///< -1 before the first
    };

    Lines<2> lines;
    Index step;
    const T* values;
    Index* places;
    bool largest;

    FLUXNN_KERNEL bool is_better(T a, T b) const { return is_nan(a) ? !is_nan(b) : largest ? a > b : a < b; }

    FLUXNN_KERNEL void operator()(const ThreadBlock& block) const {
        const auto better = [&](const Best& a, const Best& b) {
            const bool second_wins = is_better(b.value, a.value) || (!is_better(a.value, b.value) && b.place < a.place);
            return a.place < 0 || (b.place >= 0 && second_wins) ? b : a;
        };
        const auto search = [&](int thread) {
            Best best{0, -1};
            lines.for_each_element(block, thread, [&](const Offsets<2>& at, Index i) {
                best = better(best, Best{values[at[0] + i * step], i});
            });
            return best;
        };
        block.fold(lines.lanes, search, better, [&](int group, const Best& best) {
            lines.with_line(block, group, [&](const Offsets<2>& at) { places[at[1]] = best.place; });
        });
    }
};

template <class... Others>
Lines<1 + sizeof...(Others)> lines_of(Index axis, const Tensor& x, const Others&... others) {
    return {line_loop(axis, x, others...), x.shape()[axis], x.strides()[axis]};
}

}  // namespace

void run_op(const op::Softmax& how, const OpCall& call) {
    const Tensor& x = call.inputs[0];
    const Tensor& y = call.outputs[0];
    const auto lines = lines_of(how.axis, x, y);
    const Offsets<2> steps{x.strides()[how.axis], y.strides()[how.axis]};
    with_floating_type(x.dtype(), [&]<class T>(T) {
        launch_blocks(x.device(), lines.blocks(),
                      Softmax<T>{lines, steps, elements<T>(x), elements<T>(y), how.logarithm});
    });
}

void run_op(const op::CrossEntropy& how, const OpCall& call, Fault* fault) {
    const Tensor& logits = call.inputs[op::CrossEntropy::logits];
    const Tensor& derivatives = call.outputs[op::CrossEntropy::derivatives];
    const Offsets<2> steps{logits.strides()[how.axis], step_along(derivatives, how.axis)};
    const Lines<4> lines(class_lines(how, call), logits.shape()[how.axis], steps[0]);
    with_floating_type(logits.dtype(), [&]<class T>(T) {
        launch_blocks(logits.device(), lines.blocks(),
                      CrossEntropy<T>{lines, steps, elements<T>(logits), elements<T>(derivatives),
                                      elements<T>(call.outputs[op::CrossEntropy::loss]),
                                      elements<Index>(call.inputs[op::CrossEntropy::classes]), how.ignored.has_value(),
                                      how.ignored.value_or(0), fault});
    });
}

void run_op(const op::ArgExtreme& how, const OpCall& call) {
    const Tensor& x = call.inputs[0];
    const Tensor places = with_kept_axes(call.outputs[0], x, AxisSet::of({how.axis}));
    const auto lines = lines_of(how.axis, x, places);
    with_type(x.dtype(), [&]<class T>(T) {
        launch_blocks(
            x.device(), lines.blocks(),
            ArgExtreme<T>{lines, x.strides()[how.axis], elements<T>(x), elements<Index>(places), how.largest});
    });
}

}  // namespace fluxnn::detail::cuda
