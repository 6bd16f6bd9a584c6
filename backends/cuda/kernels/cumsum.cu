// Running sums of long lines, by CUB's scan of a block. Its scan of a whole card adds floats in an order that changes
// from run to run, so a line of several tiles first has their totals summed.
#include <cub/block/block_scan.cuh>

#include "cuda/launch.cuh"
#include "cuda/thread_block.cuh"
#include "cuda/tuned_kernels.hpp"

namespace fluxnn::detail::cuda {
namespace {

constexpr int scanned_by_a_thread = 4;
constexpr int scan_tile = scanned_by_a_thread * threads_per_block;

template <class T>
struct ScanTiles {
    // As in the general kernel. Every result would show the error of a float32 total.
    using Total = std::conditional_t<std::is_floating_point_v<T>, double, std::uint64_t>;
    using Result = std::conditional_t<std::is_floating_point_v<T>, T, Index>;

    GridLoop<2> lines;
    Offsets<2> steps;
    Divisor tiles;
    Index length;
    const T* values;
    Result* results;  ///< if null, it only writes `totals`
    Total* totals;    ///< of each tile; or with `results`, of each and those before it in its line

    __device__ void operator()() const {
        using Scan = cub::BlockScan<Total, threads_per_block, cub::BLOCK_SCAN_WARP_SCANS>;
        __shared__ typename Scan::TempStorage memory;
        Index line = blockIdx.x;
        const Index tile = tiles.peel(line);
        const Offsets<2> at = lines.offsets(line);
        const Index first = tile * scan_tile + threadIdx.x * scanned_by_a_thread;
        auto sums = Pack<Total, scanned_by_a_thread>::of(
            [&](int i) { return first + i < length ? Total(values[at[0] + (first + i) * steps[0]]) : 0; });
        Total whole = 0;
        Scan(memory).InclusiveSum(sums.values, sums.values, whole);
        if (results == nullptr) {
            if (threadIdx.x == 0) {
                totals[blockIdx.x] = whole;
            }
            return;
        }
        const Total before = tile > 0 ? totals[blockIdx.x - 1] : 0;
#pragma unroll
        for (int i = 0; i < scanned_by_a_thread; ++i) {
            if (first + i < length) {
                results[at[1] + (first + i) * steps[1]] = static_cast<Result>(before + sums[i]);
            }
        }
    }
};

void scan_lines(const Tensor& y, const Tensor& x, Index axis) {
    const StridedLoop<2> lines = line_loop(axis, x, y);
    const Index tiles = ceil_div(x.shape()[axis], scan_tile);
    with_type(x.dtype(), [&]<class T>(T) {
        using Kernel = ScanTiles<T>;
        const auto scan = [&](const Tensor& results, const Tensor& totals) {
            launch_blocks(x.device(), lines.count * tiles,
                          Kernel{GridLoop(lines),
                                 {x.strides()[axis], y.strides()[axis]},
                                 Divisor(tiles),
                                 x.shape()[axis],
                                 elements<T>(x),
                                 elements<typename Kernel::Result>(results),
                                 elements<typename Kernel::Total>(totals)});
        };
        Tensor totals;
        if (tiles > 1) {
            totals =
                empty({lines.count, tiles}, std::is_floating_point_v<T> ? DType::float64 : DType::int64, x.device());
            scan({}, totals);
            scan_lines(totals, totals, 1);
        }
        scan(y, totals);
    });
}

}  // namespace

void run_op(const op::Cumsum& how, const OpCall& call) {
    const Tensor& x = call.inputs[0];
    const Index length = x.shape()[how.axis];
    // A thread for each line is better for short ones, and for many that lie side by side.
    if (length <= warp_size || (x.strides()[how.axis] != 1 && x.size() / length >= 16 * length)) {
        return run_plain(how, call);
    }
    scan_lines(call.outputs[0], x, how.axis);
}

}  // namespace fluxnn::detail::cuda
