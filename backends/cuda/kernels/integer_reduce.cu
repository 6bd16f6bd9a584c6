// Long reductions of integers and masks, by CUB's reduction of a warp. Those of floats are fused formulas.
#include <cub/warp/warp_reduce.cuh>

#include "cuda/launch.cuh"
#include "cuda/tuned_kernels.hpp"
#include "general/element_maths.hpp"

namespace fluxnn::detail::cuda {
namespace {

constexpr Index reduced_by_a_warp = 16 * warp_size;
constexpr int warps_in_a_block = threads_per_block / warp_size;

/// A warp reduces each part of each result's values.
template <class T>
struct ReduceParts {
    GridLoop<2> kept;  ///< over the values and the results
    GridLoop<1> reduced;
    Divisor parts;
    const T* values;
    void* results;  ///< with each one's parts side by side
    bool gives_bytes;
    ReduceOp op;

    __device__ void operator()() const {
        using Reduce = cub::WarpReduce<Index>;
        __shared__ std::array<Reduce::TempStorage, warps_in_a_block> memory;
        const int warp = threadIdx.x / warp_size;
        const int lane = threadIdx.x % warp_size;
        Index result = Index{blockIdx.x} * warps_in_a_block + warp;
        const Index part = parts.peel(result);
        if (result >= kept.count()) {
            return;
        }
        const auto combine = [&](Index a, Index b) {
            return op == ReduceOp::sum ? apply<BinaryOp::add>(a, b) : (a > b) == (op == ReduceOp::max) ? a : b;
        };
        const Offsets<2> at = kept.offsets(result);
        const Index first = part * reduced_by_a_warp;
        const Index end = std::min(first + reduced_by_a_warp, reduced.count());
        Index total = op == ReduceOp::sum ? 0 : values[at[0]];
        for (Index i = first + lane; i < end; i += warp_size) {
            total = combine(total, values[at[0] + reduced.offsets(i)[0]]);
        }
        total = Reduce(memory[warp]).Reduce(total, combine);
        if (lane == 0 && gives_bytes) {
            static_cast<std::uint8_t*>(results)[at[1] + part] = total;
        } else if (lane == 0) {
            static_cast<Index*>(results)[at[1] + part] = total;
        }
    }
};

/// `starts` are the strides that take each of the results to its first value in `x`, and `reduced` walks on from there.
void reduce_integers(ReduceOp op, const Tensor& y, const Tensor& x, const Ints& starts, const StridedLoop<1>& reduced) {
    const Index parts = ceil_div(reduced.count, reduced_by_a_warp);
    Ints part_starts = dense_strides(y.shape(), Layout::channels_first);
    std::ranges::for_each(part_starts, [&](Index& step) { step *= parts; });
    const Tensor results = parts == 1 ? y : empty({y.size() * parts}, DType::int64, y.device());
    const StridedLoop<2> kept(y.shape(), {starts, parts == 1 ? y.strides() : part_starts});
    const auto run = [&]<class T>(const T* values) {
        launch_blocks(y.device(), ceil_div(y.size() * parts, warps_in_a_block),
                      ReduceParts<T>{GridLoop(kept), GridLoop(reduced), Divisor(parts), values, memory_of(results),
                                     results.dtype() != DType::int64, op});
    };
    x.dtype() == DType::int64 ? run(elements<const Index>(x)) : run(elements<const std::uint8_t>(x));
    if (parts > 1) {
        reduce_integers(op, y, results, part_starts, {{parts}, {Ints{1}}});
    }
}

}  // namespace

void run_op(const op::Reduce& how, const OpCall& call) {
    const Tensor& x = call.inputs[0];
    const Tensor y = with_kept_axes(call.outputs[0], x, how.axes);
    Shape shape = x.shape();
    for (Index axis = 0; axis < x.rank(); ++axis) {
        shape[axis] /= y.shape()[axis];
    }
    const StridedLoop<1> reduced(shape, {x.strides()});
    if (is_floating(x.dtype()) || reduced.count < warp_size) {
        return run_plain(how, call);
    }
    reduce_integers(how.kind, y, x, x.strides(), reduced);
}

}  // namespace fluxnn::detail::cuda
