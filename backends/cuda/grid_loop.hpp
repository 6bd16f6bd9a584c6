#pragma once

#include <fluxnn/internal/strided_loop.hpp>

#include "cuda/divisor.hpp"

/// Before a loop that seldom has many turns, where nvcc's unrolling would only make the code large and slow to build.
#ifdef __CUDA_ARCH__
#define FLUXNN_ROLLED _Pragma("unroll 1")
#else
#define FLUXNN_ROLLED
#endif

namespace fluxnn::detail::cuda {

/// A StridedLoop in which each thread finds its own element.
template <std::size_t N>
class GridLoop {
public:
    explicit GridLoop(const StridedLoop<N>& loop) : count_(loop.count), rank_(loop.rank), steps_(loop.steps) {
        for (int axis = 0; axis < rank_; ++axis) {
            lengths_[axis] = Divisor(loop.lengths[axis]);
        }
    }

    FLUXNN_SHARED Index count() const { return count_; }

    FLUXNN_SHARED Offsets<N> offsets(Index element) const {
        Offsets<N> at{};
        FLUXNN_ROLLED
        for (int axis = 0; axis < rank_; ++axis) {
            const Index place = axis + 1 < rank_ ? lengths_[axis].peel(element) : element;
            for (std::size_t operand = 0; operand < N; ++operand) {
                at[operand] += place * steps_[axis][operand];
            }
        }
        return at;
    }

private:
    Index count_;
    Index rank_;
    std::array<Divisor, max_rank> lengths_;
    std::array<Offsets<N>, max_rank> steps_;
};

}  // namespace fluxnn::detail::cuda
