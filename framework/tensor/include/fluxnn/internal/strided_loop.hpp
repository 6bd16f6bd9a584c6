#pragma once

#include <fluxnn/internal/tensors.hpp>

#include <array>

namespace fluxnn::detail {

/// An element's place in each of a kernel's operands.
template <std::size_t N>
using Offsets = std::array<Index, N>;

/// A walk over N operands of one shape, in the memory order of the first, on as few axes as their strides allow.
template <std::size_t N>
struct StridedLoop {
    int rank = 0;  ///< at least 1; axis 0 is the innermost
    Index count = 1;
    std::array<Index, max_rank> lengths{};
    std::array<Offsets<N>, max_rank> steps{};

    StridedLoop(const Shape& shape, const std::array<Ints, N>& strides) {
        for (Index axis = shape.size() - 1; axis >= 0; --axis) {
            if (shape[axis] != 1) {
                Offsets<N> step{};
                for (std::size_t operand = 0; operand < N; ++operand) {
                    step[operand] = strides[operand][axis];
                }
                insert_in_order(shape[axis], step);
            }
        }
        merge_axes();
    }

    FLUXNN_SHARED Offsets<N> offsets(Index element) const {
        Offsets<N> at{};
        for (int axis = 0; axis < rank; ++axis) {
            const Index outer = axis + 1 < rank ? element / lengths[axis] : 0;
            for (std::size_t operand = 0; operand < N; ++operand) {
                at[operand] += (element - outer * lengths[axis]) * steps[axis][operand];
            }
            element = outer;
        }
        return at;
    }

private:
    void insert_in_order(Index length, const Offsets<N>& step) {
        int at = rank++;
        for (; at > 0 && std::abs(steps[at - 1][0]) > std::abs(step[0]); --at) {
            lengths[at] = lengths[at - 1];
            steps[at] = steps[at - 1];
        }
        lengths[at] = length;
        steps[at] = step;
        count *= length;
    }

    void merge_axes() {
        int last = 0;
        for (int axis = 1; axis < rank; ++axis) {
            bool continues = true;
            for (std::size_t operand = 0; operand < N; ++operand) {
                continues = continues && steps[axis][operand] == steps[last][operand] * lengths[last];
            }
            if (continues) {
                lengths[last] *= lengths[axis];
            } else {
                lengths[++last] = lengths[axis];
                steps[last] = steps[axis];
            }
        }
        lengths[0] = rank == 0 ? 1 : lengths[0];
        rank = last + 1;
    }
};

/// Over every element of `out`, with the others broadcast to it.
template <class... Others>
StridedLoop<1 + sizeof...(Others)> element_loop(const Tensor& out, const Others&... others) {
    return {out.shape(), {out.strides(), broadcast_strides(others, out.shape())...}};
}

/// Over the first element of every line of `first` along `axis`, with the others broadcast on the remaining axes.
template <class... Others>
StridedLoop<1 + sizeof...(Others)> line_loop(Index axis, const Tensor& first, const Others&... others) {
    Shape shape = first.shape();
    shape[axis] = 1;
    return {shape, {first.strides(), broadcast_strides(others, shape)...}};
}

}  // namespace fluxnn::detail
