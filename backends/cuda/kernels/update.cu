// One stage of an optimiser for a whole table of parameters, in one launch. A thread block takes a chunk of one array.
#include "cuda/launch.cuh"
#include "cuda/stream.hpp"
#include "cuda/thread_block.cuh"
#include "cuda/tuned_kernels.hpp"
#include "general/update_table.hpp"

namespace fluxnn::detail::cuda {
namespace {

constexpr int number_count = sizeof(UpdateNumbers) / sizeof(double);

/// What a rule reads for one element. The numbers have been rounded to T once, for the whole block.
template <class T>
struct RoundedInputs {
    const UpdateNumbers* numbers;
    const T* rounded;
    T element;

    __device__ T operator[](double UpdateNumbers::*number) const {
        return rounded[&(numbers->*number) - reinterpret_cast<const double*>(numbers)];
    }
    __device__ T parameter() const { return element; }
};

template <class T>
struct UpdateChunks {
    static constexpr int size = pack_bytes / sizeof(T);
    using Values = Pack<T, size>;

    UpdateTable<T> table;
    UpdateRule rule;
    const Fault* fault;
    unsigned* tickets;  ///< one for each array
    int chunk_bits;

    __device__ void operator()() const {
        if (fault->kind != Fault::none) {
            return;
        }
        const Index chunk_size = Index{1} << chunk_bits;
        const auto first_chunk = [&](Index array) { return table.first_chunk(array, chunk_bits); };
        const Index array = table.array_of_chunk(blockIdx.x, chunk_bits);
        UpdateArrays<T> arrays = table.arrays[array];

        // Each block derives the step's numbers for itself. The last to have read the old ones stores the new.
        __shared__ std::array<double, number_count> numbers;
        __shared__ std::array<T, number_count> rounded;
        auto* stored = reinterpret_cast<double*>(arrays.numbers);
        arrays.numbers = reinterpret_cast<UpdateNumbers*>(numbers.data());
        if (threadIdx.x < number_count) {
            numbers[threadIdx.x] = stored[threadIdx.x];
        }
        const bool stores = is_last(tickets + array, first_chunk(array + 1) - first_chunk(array));
        if (threadIdx.x == 0) {
            begin_step(rule, arrays);
        }
        __syncthreads();
        if (threadIdx.x < number_count) {
            rounded[threadIdx.x] = numbers[threadIdx.x];
            if (stores && has_own_numbers(rule)) {
                stored[threadIdx.x] = numbers[threadIdx.x];
            }
        }
        __syncthreads();

        const Index begin = (blockIdx.x - first_chunk(array)) * chunk_size;
        const Index length = takes_step(rule, arrays) ? table.starts[array + 1] - table.starts[array] : 0;
        const auto count = static_cast<int>(std::clamp<Index>(length - begin, 0, chunk_size));
#pragma unroll 1
        for (int i = threadIdx.x * size; i < count; i += threads_per_block * size) {
            update_pack(arrays, array, rounded.data(), begin + i, std::min(count - i, +size));
        }
    }

    __device__ void update_pack(const UpdateArrays<T>& arrays, Index array, const T* rounded, Index first,
                                int count) const {
        const auto is_whole = [&](const T* memory) {
            return count == size && reinterpret_cast<std::uintptr_t>(memory) % pack_bytes == 0;
        };
        const auto read = [&](const T* from) {
            return from == nullptr  ? Values{}
                   : is_whole(from) ? Values::at(from + first)
                                    : Values::of([&](int i) { return i < count ? from[first + i] : T(0); });
        };
        const auto write = [&](T* to, const Values& values) {
            if (to != nullptr && is_whole(to)) {
                Values::at(to + first) = values;
            } else if (to != nullptr) {
#pragma unroll
                for (int i = 0; i < size && i < count; ++i) {
                    to[first + i] = values[i];
                }
            }
        };
        const Values parameter = read(arrays.parameter);
        const Values gradient = read(arrays.gradient);
        std::array moments{read(table.moment(array, 0)), read(table.moment(array, 1)), read(table.moment(array, 2))};
        const Values change = Values::of([&](int i) {
            return rules::change_of(rule, RoundedInputs<T>{arrays.numbers, rounded, parameter[i]}, gradient[i],
                                    moments[0][i], moments[1][i], moments[2][i]);
        });
        write(table.moment(array, 0), moments[0]);
        write(table.moment(array, 1), moments[1]);
        write(table.moment(array, 2), moments[2]);
        if (arrays.change != nullptr) {
            write(arrays.change, change);
        } else {
            write(arrays.parameter, Values::of([&](int i) { return parameter[i] - change[i]; }));
        }
    }
};

}  // namespace

void run_op(const op::Update& how, const OpCall& call, Fault* fault) {
    const std::vector<UpdateItem> items = update_items(call);
    if (clips_norm(how.rule)) {
        measure_gradient_norms(items, how.rule == UpdateRule::clip_global_norm, fault);
    }
    const Device device = items.front().parameter.device();
    for_each_table(items, [&]<class T>(const UpdateTable<T>& table) {
        // Deriving the numbers takes a while, so a large table has larger chunks.
        const int chunk_bits = table.starts[table.count] < 1 << 20 ? 10 : 12;
        launch_blocks(device, table.first_chunk(table.count, chunk_bits),
                      UpdateChunks<T>{table, how.rule, fault, Stream::of(device).tickets(), chunk_bits});
    });
}

}  // namespace fluxnn::detail::cuda
