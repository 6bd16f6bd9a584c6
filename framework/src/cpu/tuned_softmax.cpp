// Softmax with a line in each lane, so that short lines and any strides use whole vectors.
#include "cpu/simd/simd.hpp"
#include "cpu/tuned_backend.hpp"
#include "kernels/strided_loop.hpp"

namespace fluxnn::detail::cpu {
namespace {

using simd::line_block;

/// One line's results. Its probabilities lie `line_block` apart.
struct Normalised {
    const float* probabilities;
    float shift;
    float total;
};

/// A block of longer lines would fall out of the cache.
bool is_covered(const Tensor& logits, Index axis) {
    return logits.dtype() == DType::float32 && logits.shape()[axis] <= 1 << 16;
}

/// Calls `body(offsets, result)` for each line of `logits`, which is the loop's first operand, in parallel.
template <std::size_t N, class Body>
void for_each_line(const StridedLoop<N>& loop, const Tensor& logits, Index axis, const Body& body) {
    const float* from = elements<float>(logits);
    const Index length = logits.shape()[axis];
    const Index step = logits.strides()[axis];
    const Index blocks = ceil_div(loop.count, line_block);
    const int workers = workers_for(blocks, 4 * length * line_block);
    const Scratch<float> values(length * line_block, workers);
    run_workers(workers, [&](int worker) {
        simd::Lines lines{values.part(worker), length};
        std::array<Offsets<N>, line_block> offsets;
        const IndexRange share = share_of(blocks, worker, workers);
        for (Index first = share.begin * line_block; first < share.end * line_block; first += line_block) {
            const Index count = std::min(line_block, loop.count - first);
            for (Index j = 0; j < line_block; ++j) {
                offsets[j] = loop.offsets(first + std::min(j, count - 1));
            }
            for (Index i = 0; i < length; ++i) {
                for (Index j = 0; j < line_block; ++j) {
                    lines.values[i * line_block + j] = from[offsets[j][0] + i * step];
                }
            }
            simd::normalise_lines(lines);
            for (Index j = 0; j < count; ++j) {
                body(offsets[j], Normalised{lines.values + j, lines.shift[j], lines.total[j]});
            }
        }
    });
}

}  // namespace

void TunedBackend::softmax(const Tensor& out, const Tensor& x, Index axis, bool logarithm) {
    if (!is_covered(x, axis)) {
        HostBackend::softmax(out, x, axis, logarithm);
        return;
    }
    auto* to = elements<float>(out);
    const float* from = elements<float>(x);
    const Index length = x.shape()[axis];
    const Index step = x.strides()[axis];
    const Index out_step = out.strides()[axis];
    for_each_line(line_loop(axis, x, out), x, axis, [=](Offsets<2> at, Normalised line) {
        const float log_total = logarithm ? std::log(line.total) : 0;
        for (Index i = 0; i < length; ++i) {
            to[at[1] + i * out_step] =
                logarithm ? from[at[0] + i * step] - line.shift - log_total : line.probabilities[i * line_block];
        }
    });
}

void TunedBackend::cross_entropy(const Tensor& loss, const Tensor& slope, const Tensor& logits, const Tensor& classes,
                                 Index axis, std::optional<Index> ignored) {
    const Tensor& slope_like = slope.is_none() ? logits : slope;
    const StridedLoop<4> lines = line_loop(axis, logits, loss, classes, slope_like);
    const Index* targets = elements<Index>(classes);
    const Index length = logits.shape()[axis];
    bool covered = is_covered(logits, axis);
    for (Index i = 0; covered && i < lines.count; ++i) {
        const Index target = targets[lines.offsets(i)[2]];
        covered = (target >= 0 && target < length) || target == ignored;
    }
    if (!covered) {  // the general path also reports a bad class
        HostBackend::cross_entropy(loss, slope, logits, classes, axis, ignored);
        return;
    }
    auto* losses = elements<float>(loss);
    auto* slopes = elements<float>(slope);
    const float* from = elements<float>(logits);
    const Index step = logits.strides()[axis];
    const Index slope_step = slope_like.strides()[axis];
    for_each_line(lines, logits, axis, [=](Offsets<4> at, Normalised line) {
        const Index target = targets[at[2]];
        const bool kept = target != ignored;
        losses[at[1]] = kept ? line.shift - from[at[0] + target * step] + std::log(line.total) : 0;
        if (slopes == nullptr) {
            return;
        }
        for (Index i = 0; i < length; ++i) {
            slopes[at[3] + i * slope_step] = kept ? line.probabilities[i * line_block] : 0;
        }
        if (kept) {
            slopes[at[3] + target * slope_step] -= 1;
        }
    });
}

}  // namespace fluxnn::detail::cpu
