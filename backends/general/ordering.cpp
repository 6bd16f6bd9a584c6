// Argmax, argmin and a stable argsort along an axis: [3, 1, 2] has argmax 0 and argsort [1, 2, 0].
#include "general/arithmetic.hpp"
#include "general/kernels.hpp"

namespace fluxnn::detail::FLUXNN_TARGET {
namespace {

template <class T>
void find_extreme(const Tensor& out, const Tensor& x, Index axis, bool largest) {
    auto* to = elements<Index>(out);
    const T* from = elements<T>(x);
    const Index length = x.shape()[axis];
    const Index step = x.strides()[axis];
    const auto lines = line_loop(axis, x, out);
    launch(out.device(), lines.count, length, [=] FLUXNN_KERNEL(Index item) {
        const Offsets<2> at = lines.offsets(item);
        const T* line = from + at[0];
        Index best = 0;
        T extreme = line[0];
        for (Index i = 1; i < length && !is_nan(extreme); ++i) {
            const T value = line[i * step];
            if (is_nan(value) || (largest ? value > extreme : value < extreme)) {
                best = i;
                extreme = value;
            }
        }
        to[at[1]] = best;
    });
}

/// Whether position `a` of a line sorts before position `b`. Ties keep their order, so the order is total.
template <class T>
FLUXNN_SHARED bool sorts_before(const T* line, Index step, bool descending, Index a, Index b) {
    if (beats(line[a * step], line[b * step])) {
        return descending;
    }
    return beats(line[b * step], line[a * step]) ? !descending : a < b;
}

/// A merge sort in which every element finds its own place in the next longer run, so one long line is parallel too.
template <class T>
void sort_lines(const Tensor& out, const Tensor& x, Index axis, bool descending) {
    const T* from = elements<T>(x);
    const Index length = x.shape()[axis];
    const Index step = x.strides()[axis];
    const auto lines = line_loop(axis, x, out);
    const Tensor scratch = empty({2, x.size()}, DType::int64, x.device());
    auto* order = elements<Index>(scratch);
    Index* merged = order + x.size();
    launch(x.device(), x.size(), 2, [=] FLUXNN_KERNEL(Index item) { order[item] = item % length; });
    for (Index run = 1; run < length; run *= 2) {
        launch(x.device(), x.size(), 32, [=] FLUXNN_KERNEL(Index item) {
            const T* line = from + lines.offsets(item / length)[0];
            const Index place = item % length;
            const Index line_start = item - place;
            const Index other_run = std::min(((place / run) ^ 1) * run, length);
            const Index low = first_not(other_run, std::min(other_run + run, length), [&](Index other) {
                return sorts_before(line, step, descending, order[line_start + other], order[item]);
            });
            merged[line_start + place - place % (2 * run) + place % run + low - other_run] = order[item];
        });
        std::swap(order, merged);
    }
    auto* to = elements<Index>(out);
    const Index out_step = out.strides()[axis];
    launch(x.device(), x.size(), 4, [=] FLUXNN_KERNEL(Index item) {
        to[lines.offsets(item / length)[1] + item % length * out_step] = order[item];
    });
}

template <class T>
void search_rows(const Tensor& out, const Tensor& sorted, const Tensor& values, bool right) {
    auto* to = elements<Index>(out);
    const T* rows = elements<T>(sorted);
    const T* wanted = elements<T>(values);
    const Index length = sorted.shape()[-1];
    const Index step = sorted.strides()[-1];
    const Ints row_strides = with_length(sorted.strides(), -1, 0);
    const StridedLoop<3> loop(out.shape(), {out.strides(), values.strides(), row_strides});
    launch(out.device(), loop.count, /*cost=*/16, [=] FLUXNN_KERNEL(Index item) {
        const Offsets<3> at = loop.offsets(item);
        const T value = wanted[at[1]];
        to[at[0]] = first_not(0, length, [&](Index i) {
            const T other = rows[at[2] + i * step];
            return is_nan(value) ? right || !is_nan(other) : right ? other <= value : other < value;
        });
    });
}

}  // namespace

void run_plain(const op::SearchSorted& how, const OpCall& call) {
    const Tensor& sorted = call.inputs[0];
    with_type(sorted.dtype(), [&]<class T>(T) { search_rows<T>(call.result(), sorted, call.inputs[1], how.right); });
}

void run_plain(const op::ArgExtreme& how, const OpCall& call) {
    const Tensor& x = call.inputs[0];
    with_type(x.dtype(), [&]<class T>(T) {
        find_extreme<T>(with_kept_axes(call.outputs[0], x, AxisSet::of({how.axis})), x, how.axis, how.largest);
    });
}

void run_plain(const op::Argsort& how, const OpCall& call) {
    const Tensor& x = call.inputs[0];
    with_type(x.dtype(), [&]<class T>(T) { sort_lines<T>(call.outputs[0], x, how.axis, how.descending); });
}

}  // namespace fluxnn::detail::FLUXNN_TARGET
