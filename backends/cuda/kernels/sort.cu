// Stable sorts, by CUB. A block merges short lines, and the whole card long ones. A scatter's indices have few digits,
// so a block sorts a line of them by those.
#include <cub/block/block_merge_sort.cuh>
#include <cub/block/block_radix_sort.cuh>
#include <cub/device/device_merge_sort.cuh>

#include "cuda/launch.cuh"
#include "cuda/stream.hpp"
#include "cuda/tuned_kernels.hpp"
#include "general/element_maths.hpp"

namespace fluxnn::detail::cuda {
namespace {

/// A value of any type, so that one sort serves all.
struct alignas(pack_bytes) SortItem {
    std::uint64_t key;
    int line;
    int place;
};

struct GoesBefore {
    __device__ bool operator()(const SortItem& a, const SortItem& b) const {
        return a.line < b.line || (a.line == b.line && a.key < b.key);
    }
};

/// The lines one after another, as items.
struct SortLines {
    GridLoop<2> lines;
    Offsets<2> steps;
    Divisor length;
    const void* values;
    Index* order;
    DType dtype;
    bool descending;

    /// Unsigned keys in the order of the values, with NaN last and the two zeros equal.
    __device__ std::uint64_t key(Index at) const {
        constexpr std::uint64_t sign = std::uint64_t{1} << 63;
        if (dtype != DType::float32 && dtype != DType::float64) {
            return sign ^ (dtype == DType::int64 ? static_cast<const Index*>(values)[at]
                                                 : static_cast<const std::uint8_t*>(values)[at]);
        }
        const double x =
            dtype == DType::float32 ? static_cast<const float*>(values)[at] : static_cast<const double*>(values)[at];
        const std::uint64_t bits = __double_as_longlong(x);
        return is_nan(x) ? ~std::uint64_t{0} : x < 0 ? ~bits : bits | sign;
    }

    __device__ SortItem item(int number) const {
        const int place = length.peel(number);
        const std::uint64_t rising = key(lines.offsets(number)[0] + place * steps[0]);
        return {descending ? ~rising : rising, number, place};
    }

    __device__ void deliver(int number, const SortItem& sorted) const {
        const int rank = length.peel(number);
        order[lines.offsets(number)[1] + rank * steps[1]] = sorted.place;
    }
};

template <int per_thread>
struct SortInBlocks {
    static constexpr int capacity = per_thread * threads_per_block;

    SortLines lines;
    int count;
    int in_a_block;  ///< whole lines

    __device__ void operator()() const {
        using Sort = cub::BlockMergeSort<SortItem, threads_per_block, per_thread>;
        __shared__ typename Sort::TempStorage memory;
        const int start = blockIdx.x * in_a_block;
        const int first = start + threadIdx.x * per_thread;
        const int end = std::min(start + in_a_block, count);
        SortItem items[per_thread];  // NOLINT(modernize-avoid-c-arrays): as CUB takes them
#pragma unroll
        for (int i = 0; i < per_thread; ++i) {
            items[i] = first + i < end ? lines.item(first + i) : SortItem{0, std::numeric_limits<int>::max()};
        }
        Sort(memory).StableSort(items, GoesBefore());
#pragma unroll
        for (int i = 0; i < per_thread; ++i) {
            if (first + i < end) {
                lines.deliver(first + i, items[i]);
            }
        }
    }
};

template <int per_thread>
bool try_blocks(Device device, const SortLines& lines, int count) {
    const auto in_a_block =
        static_cast<int>(SortInBlocks<per_thread>::capacity / lines.length.value() * lines.length.value());
    if (in_a_block > 0) {
        launch_blocks(device, ceil_div(count, in_a_block), SortInBlocks<per_thread>{lines, count, in_a_block});
    }
    return in_a_block > 0;
}

template <int per_thread>
struct SortByDigits {
    SortLines lines;
    unsigned targets;  ///< stands for every index that is out of range, and fills the block

    __device__ void operator()() const {
        using Sort = cub::BlockRadixSort<unsigned, threads_per_block, per_thread, int>;
        __shared__ typename Sort::TempStorage memory;
        const Offsets<2> at = lines.lines.offsets(blockIdx.x);
        const int first = threadIdx.x * per_thread;
        const auto length = static_cast<int>(lines.length.value());
        unsigned keys[per_thread];  // NOLINT(modernize-avoid-c-arrays): as CUB takes them
        int places[per_thread];     // NOLINT(modernize-avoid-c-arrays)
#pragma unroll
        for (int i = 0; i < per_thread; ++i) {
            const auto* indices = static_cast<const std::uint64_t*>(lines.values) + at[0];
            places[i] = first + i;
            keys[i] =
                first + i < length ? std::min<std::uint64_t>(indices[(first + i) * lines.steps[0]], targets) : targets;
        }
        Sort(memory).SortBlockedToStriped(keys, places, 0, 32 - __clz(targets));
#pragma unroll
        for (int i = 0; i < per_thread; ++i) {
            if (const int rank = threadIdx.x + i * threads_per_block; rank < length) {
                lines.order[at[1] + rank * lines.steps[1]] = places[i];
            }
        }
    }
};

template <int per_thread>
bool try_digits(Device device, const SortLines& lines, Index targets) {
    const bool fits = lines.length.value() <= per_thread * threads_per_block;
    if (fits) {
        launch_blocks(device, lines.lines.count(), SortByDigits<per_thread>{lines, static_cast<unsigned>(targets)});
    }
    return fits;
}

SortLines lines_of(const Tensor& order, const Tensor& x, const op::Argsort& how) {
    return {GridLoop(line_loop(how.axis, x, order)),
            {x.strides()[how.axis], order.strides()[how.axis]},
            Divisor(x.shape()[how.axis]),
            memory_of(x),
            elements<Index>(order),
            x.dtype(),
            how.descending};
}

void sort_on_the_card(Device device, const SortLines& lines, int count) {
    const Tensor room = empty({count, sizeof(SortItem)}, DType::uint8, device);
    auto* items = elements<SortItem>(room);
    launch(device, count, 1, [=] __device__(Index i) { items[i] = lines.item(static_cast<int>(i)); });
    Stream& stream = Stream::of(device);
    std::size_t bytes = 0;
    const auto sort = [&](void* workspace) {
        check(stream.with_room([&] {
            return cub::DeviceMergeSort::StableSortKeys(workspace, bytes, items, count, GoesBefore(), stream.handle());
        }),
              "CUB's merge sort");
    };
    sort(nullptr);  // which only gives the size
    sort(memory_of(empty({bytes}, DType::uint8, device)));
    launch(device, count, 1, [=] __device__(Index i) { lines.deliver(static_cast<int>(i), items[i]); });
}

}  // namespace

void run_op(const op::Argsort& how, const OpCall& call) {
    const Tensor& x = call.inputs[0];
    const Tensor& order = call.outputs[0];
    if (x.size() > most_for_int) {
        return run_plain(how, call);
    }
    const SortLines lines = lines_of(order, x, how);
    const auto count = static_cast<int>(x.size());
    if (!try_blocks<3>(x.device(), lines, count) && !try_blocks<11>(x.device(), lines, count)) {
        sort_on_the_card(x.device(), lines, count);
    }
}

Tensor order_of_indices(const Tensor& index, Index axis, Index targets) {
    Tensor order = empty(index.shape(), DType::int64, index.device());
    const op::Argsort how{axis, false};
    const SortLines lines = lines_of(order, index, how);
    // Many short lines are better off sharing blocks.
    const bool by_digits = targets > 0 && targets <= most_for_int &&
                           (index.shape()[axis] > threads_per_block || lines.lines.count() <= warp_size);
    if (!by_digits ||
        !(try_digits<3>(index.device(), lines, targets) || try_digits<9>(index.device(), lines, targets) ||
          try_digits<23>(index.device(), lines, targets))) {
        run_op(how, {"scatter", how, order, index});
    }
    return order;
}

}  // namespace fluxnn::detail::cuda
