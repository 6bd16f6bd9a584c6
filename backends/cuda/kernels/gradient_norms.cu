// ClipNorm's p-norms, as a two-pass reduction for each table of gradients: a thread block for each chunk, and then one
// for each gradient. For p = 2, the chunks {3} and {4} give 9 and 16, and then the norm 5.
#include "cuda/launch.cuh"
#include "cuda/thread_block.cuh"
#include "cuda/tuned_kernels.hpp"
#include "general/update_table.hpp"

namespace fluxnn::detail::cuda {
namespace {

constexpr int block_chunk_bits = 12;  ///< as bits: 16 elements for each thread

/// The join of all the threads' shares.
__device__ double joined_in_block(double share, double p) {
    constexpr Lanes all(threads_per_block);
    return fold(all, share, [p](double a, double b) { return join(a, b, p); });
}

template <class T>
struct JoinChunks {
    UpdateTable<T> table;
    double* joins;  ///< of the table's chunks

    __device__ void operator()() const {
        const auto [gradient, range, p] = table.chunk(blockIdx.x, block_chunk_bits);
        Sum<T> squares;
        for (Index i = range.begin + threadIdx.x; i < range.end; i += threads_per_block) {
            squares.add(gradient[i] * gradient[i]);
        }
        double share = squares.total();
        // Float64 is slow on most cards, so it is kept for other norms and for squares beyond float32's range.
        if (const bool is_in_range = share > 1e-30 && share < 1e38; p != 2 || !is_in_range) {
            share = 0;
            for (Index i = range.begin + threadIdx.x; i < range.end; i += threads_per_block) {
                share = gradient[i] == 0 ? share : join(share, power_of(gradient[i], p), p);
            }
        }
        if (const double total = joined_in_block(share, p); threadIdx.x == 0) {
            joins[blockIdx.x] = total;
        }
    }
};

template <class T>
struct TakeRoots {
    UpdateTable<T> table;
    const double* joins;  ///< of the table's chunks, or for a global norm of all tables'
    Index global_chunks;  ///< 0 if each gradient has its own norm
    Fault* fault;

    __device__ void operator()() const {
        const Index array = blockIdx.x;
        UpdateNumbers& numbers = *table.arrays[array].numbers;
        const Index first = global_chunks > 0 ? 0 : table.first_chunk(array, block_chunk_bits);
        const Index end = global_chunks > 0 ? global_chunks : table.first_chunk(array + 1, block_chunk_bits);
        double share = 0;
        for (Index chunk = first + threadIdx.x; chunk < end; chunk += threads_per_block) {
            share = join(share, joins[chunk], numbers.p);
        }
        if (const double total = joined_in_block(share, numbers.p); threadIdx.x == 0) {
            numbers.norm = root_of(total, numbers.p);
            if (numbers.checks != 0 && !std::isfinite(numbers.norm)) {
                raise_fault(fault, Fault::non_finite_gradient, 0, 0);
            }
        }
    }
};

}  // namespace

void measure_gradient_norms(std::span<const UpdateItem> items, bool global, Fault* fault) {
    const Device device = items.front().parameter.device();
    const auto chunks_in = [](const auto& table) { return table.first_chunk(table.count, block_chunk_bits); };
    Index chunks = 0;
    for_each_table(items, [&](const auto& table) { chunks += chunks_in(table); });
    const Tensor joins = empty({chunks}, DType::float64, device);
    auto* next = elements<double>(joins);
    for_each_table(items, [&]<class T>(const UpdateTable<T>& table) {
        launch_blocks(device, chunks_in(table), JoinChunks<T>{table, next});
        next += chunks_in(table);
    });
    next = elements<double>(joins);
    for_each_table(items, [&]<class T>(const UpdateTable<T>& table) {
        launch_blocks(device, table.count, TakeRoots<T>{table, next, global ? chunks : 0, fault});
        next += global ? 0 : chunks_in(table);
    });
}

}  // namespace fluxnn::detail::cuda
