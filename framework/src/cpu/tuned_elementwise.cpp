#include <numeric>

#include "cpu/simd/simd.hpp"
#include "cpu/tuned_backend.hpp"

namespace fluxnn::detail::cpu {
namespace {

/// Cuts arrays on cache lines, so that no two threads write to one.
constexpr Index line = 16;

/// Calls `body(first, count)` on parts of an array, in parallel.
template <class Body>
void for_each_part(Index size, Index cost_per_line, const Body& body) {
    parallel_for(ceil_div(size, line), cost_per_line, [&](IndexRange lines) {
        body(lines.begin * line, std::min(lines.end * line, size) - lines.begin * line);
    });
}

}  // namespace

/// A change of layout is a batch of transposes.
void TunedBackend::copy(const Tensor& out, const Tensor& x) {
    const StridedLoop<2> loop = element_loop(out, x);
    const bool transposes = (loop.rank == 2 || loop.rank == 3) && loop.steps[0][0] == 1 && loop.steps[1][1] == 1;
    if (out.dtype() != DType::float32 || x.dtype() != DType::float32 || !transposes) {
        HostBackend::copy(out, x);
        return;
    }
    auto* to = elements<float>(out);
    const float* from = elements<float>(x);
    const Index rows = loop.lengths[0];
    const Index columns = loop.lengths[1];
    constexpr Index strip = 256;
    const Index strips = ceil_div(columns, strip);
    parallel_for(loop.count / (rows * columns) * strips, rows * std::min(columns, strip), [&](IndexRange range) {
        for (Index item = range.begin; item < range.end; ++item) {
            const Index column = item % strips * strip;
            const Offsets<2> at = loop.offsets((item / strips * columns + column) * rows);
            simd::transpose(to + at[0], loop.steps[1][0], from + at[1], loop.steps[0][1], rows,
                            std::min(strip, columns - column));
        }
    });
}

void TunedBackend::unary(const Tensor& out, UnaryOp op, const Tensor& x) {
    const bool covered = op == UnaryOp::relu || op == UnaryOp::tanh || op == UnaryOp::sigmoid || op == UnaryOp::exp;
    if (!covered || x.dtype() != DType::float32) {
        HostBackend::unary(out, op, x);
        return;
    }
    // Always these loops, even if it takes a copy, so that the last digit does not depend on the strides.
    const Tensor source = with_slack(dense(x, out.layout()));
    auto* to = elements<float>(out);
    const float* from = elements<float>(source);
    const FusedActivation activation = op == UnaryOp::relu   ? FusedActivation::relu
                                       : op == UnaryOp::tanh ? FusedActivation::tanh
                                                             : FusedActivation::sigmoid;
    for_each_part(out.size(), op == UnaryOp::relu ? 4 : 16, [&](Index first, Index count) {
        op == UnaryOp::exp ? simd::exponential(to + first, from + first, count)
                           : simd::activate(to + first, from + first, count, activation);
    });
}

void TunedBackend::epilogue_backward(const Tensor& dz, const Tensor& dbias, const Tensor& dy, const Tensor& y,
                                     FusedActivation activation, Index axis) {
    const Index channels = dy.shape()[axis];
    if (dy.dtype() != DType::float32 || !has_slack(dy) || (channels > 1 && dy.strides()[axis] != 1)) {
        HostBackend::epilogue_backward(dz, dbias, dy, y, activation, axis);
        return;
    }
    // Whole vectors serve any channel count if the sums repeat with a period that both divide. A long period also keeps
    // each float32 sum short.
    const Index size = dy.size();
    const Index unit = dbias.is_none() ? line : std::lcm(channels, line);
    const Index period = unit * ceil_div(std::min<Index>(size / 256 + 1, 2048), unit);
    const Index periods = ceil_div(size, period);
    const int workers = workers_for(periods, period / 2);
    const Index summed = dbias.is_none() ? 0 : period;
    const Scratch<float> sums(summed, workers);
    auto* to = elements<float>(dz);
    const float* from = elements<float>(dy);
    const float* result = elements<float>(y);
    run_workers(workers, [&](int worker) {
        const IndexRange share = share_of(periods, worker, workers);
        const Index first = share.begin * period;
        std::fill_n(sums.part(worker), summed, 0.0F);
        simd::activation_backward(
            to != nullptr ? to + first : nullptr, from + first, result != nullptr ? result + first : nullptr,
            std::min(share.end * period, size) - first, activation, summed > 0 ? sums.part(worker) : nullptr, period);
    });
    if (auto* total = elements<float>(dbias)) {
        std::fill_n(total, channels, 0.0F);
        for (int worker = 0; worker < workers; ++worker) {
            for (Index first = 0; first < period; first += channels) {
                std::transform(total, total + channels, sums.part(worker) + first, total, std::plus<>());
            }
        }
    }
}

}  // namespace fluxnn::detail::cpu
