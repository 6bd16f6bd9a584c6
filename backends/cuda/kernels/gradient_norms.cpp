// ClipNorm's p-norms, as a two-pass reduction for each table of gradients: a thread block for each chunk, and then one
// for each gradient. For p = 2, the chunks {3} and {4} give 9 and 16, and then the norm 5.
#include "cuda/tuned_kernels.hpp"
#include "general/update_table.hpp"

namespace fluxnn::detail::cuda {
namespace {

constexpr Index block_chunk = Index{16} * threads_per_block;

/// A phase, which calls `finish(0, total)` with the join of `power(i)` for every `i` from `first` to before `end`.
template <class Power, class Finish>
FLUXNN_KERNEL void join_range(const ThreadBlock& block, Lanes lanes, Index first, Index end, double p,
                              const Power& power, const Finish& finish) {
    const auto combine = [p](double a, double b) { return join(a, b, p); };
    const auto share = [&](int thread) {
        double joined = 0;
        block.stride(first + thread, end, threads_per_block, [&](Index i) { joined = combine(joined, power(i)); });
        return joined;
    };
    block.fold(lanes, share, combine, finish);
}

template <class T>
struct JoinChunks {
    UpdateTable<T> table;
    double* joins;  ///< of the table's chunks
    Lanes lanes{threads_per_block, true};

    FLUXNN_KERNEL void operator()(const ThreadBlock& block) const {
        const auto chunk = table.chunk(block.number(), block_chunk);
        join_range(
            block, lanes, chunk.range.begin, chunk.range.end, chunk.p,
            [&](Index i) { return power_of(chunk.gradient[i], chunk.p); },
            [&](int /*group*/, double total) { joins[block.number()] = total; });
    }
};

template <class T>
struct TakeRoots {
    UpdateTable<T> table;
    const double* joins;  ///< of the table's chunks, or for a global norm of all tables'
    Index global_chunks;  ///< 0 if each gradient has its own norm
    Fault* fault;
    Lanes lanes{threads_per_block, true};

    FLUXNN_KERNEL void operator()(const ThreadBlock& block) const {
        const Index array = block.number();
        UpdateNumbers& numbers = *table.arrays[array].numbers;
        const Index first = global_chunks > 0 ? 0 : table.first_chunk(array, block_chunk);
        const Index end = global_chunks > 0 ? global_chunks : table.first_chunk(array + 1, block_chunk);
        join_range(
            block, lanes, first, end, numbers.p, [&](Index chunk) { return joins[chunk]; },
            [&](int /*group*/, double total) {
                numbers.norm = root_of(total, numbers.p);
                if (numbers.checks != 0 && !std::isfinite(numbers.norm)) {
                    raise_fault(fault, Fault::non_finite_gradient, 0, 0);
                }
            });
    }
};

void measure_gradient_norms(std::span<const UpdateItem> items, bool global, Fault* fault) {
    const Device device = items.front().parameter.device();
    const auto chunks_in = [](const auto& table) { return table.first_chunk(table.count, block_chunk); };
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

}  // namespace

void run_op(const op::Update& how, const OpCall& call, Fault* fault) {
    const std::vector<UpdateItem> items = update_items(call);
    if (clips_norm(how.rule)) {
        measure_gradient_norms(items, how.rule == UpdateRule::clip_global_norm, fault);
    }
    update_with_norms(how.rule, items, fault);
}

}  // namespace fluxnn::detail::cuda
