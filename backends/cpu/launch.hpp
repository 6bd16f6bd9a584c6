// How the CPU runs the kernels of general/.
#pragma once

#include <atomic>

#include <fluxnn/internal/fault.hpp>
#include <fluxnn/internal/parallel.hpp>
#include <fluxnn/internal/strided_loop.hpp>

#define FLUXNN_TARGET cpu
#define FLUXNN_KERNEL

namespace fluxnn::detail::cpu {

/// Calls `kernel(item)` for every item, in any order.
template <class Kernel>
void launch(Device /*device*/, Index count, Index cost, const Kernel& kernel) {
    parallel_for(count, cost, [&](IndexRange range) {
        for (Index item = range.begin; item < range.end; ++item) {
            kernel(item);
        }
    });
}

template <std::size_t N>
constexpr Offsets<N> unit_steps(Index last) {
    Offsets<N> steps{};
    steps.fill(1);
    steps.back() = last;
    return steps;
}

/// The kernel comes by value, so that the compiler knows that its stores leave its captures alone.
template <std::size_t N, class Kernel>
FLUXNN_SHARED void run_row(Kernel kernel, Offsets<N> start, Offsets<N> step, Index count) {
    for (Index i = 0; i < count; ++i) {
        Offsets<N> at;
        for (std::size_t operand = 0; operand < N; ++operand) {
            at[operand] = start[operand] + i * step[operand];
        }
        kernel(at);
    }
}

/// Calls `body(start, rows, count)` for each block of evenly spaced rows. Short rows would otherwise spend their time
/// finding where they start.
template <std::size_t N>
[[gnu::noinline]] void for_each_block(const StridedLoop<N>& loop, IndexRange range,
                                      FunctionRef<void(Offsets<N>, Index, Index)> body) {
    const Index length = loop.lengths[0];
    for (Index element = range.begin; element < range.end;) {
        const Index count = std::min(range.end - element, length - element % length);
        const Index rows =
            count < length || loop.rank == 1
                ? 1
                : std::min((range.end - element) / length, loop.lengths[1] - element / length % loop.lengths[1]);
        body(loop.offsets(element), rows, count);
        element += rows * count;
    }
}

/// The body of `for_each_block` that calls `kernel(offsets)`. Constant steps in the common cases let the compiler
/// vectorise it.
template <std::size_t N, class Kernel>
auto on_each_element(const StridedLoop<N>& loop, const Kernel& kernel) {
    return [&](Offsets<N> start, Index rows, Index count) {
        for (Index row = 0; row < rows; ++row) {
            if (loop.steps[0] == unit_steps<N>(1)) {
                run_row(kernel, start, unit_steps<N>(1), count);
            } else if (N > 2 && loop.steps[0] == unit_steps<N>(0)) {
                run_row(kernel, start, unit_steps<N>(0), count);
            } else {
                run_row(kernel, start, loop.steps[0], count);
            }
            std::ranges::transform(start, loop.steps[1], start.begin(), std::plus<>());
        }
    };
}

template <std::size_t N>
[[gnu::noinline]] void launch_blocks(const StridedLoop<N>& loop, FunctionRef<void(Offsets<N>, Index, Index)> body) {
    parallel_for(loop.count, 1, [&](IndexRange range) { for_each_block(loop, range, body); });
}

template <std::size_t N, class Kernel>
void launch_elements(Device /*device*/, const StridedLoop<N>& loop, const Kernel& kernel) {
    launch_blocks<N>(loop, on_each_element(loop, kernel));
}

/// The first fault stays.
inline void raise_fault(Fault* fault, Fault::Kind kind, Index value, Index limit) {
    int expected = Fault::none;
    if (std::atomic_ref(fault->kind).compare_exchange_strong(expected, kind)) {
        fault->value = value;
        fault->limit = limit;
    }
}

inline void throw_if_raised(const Fault& fault) {
    if (fault.kind != Fault::none) {
        throw_fault(fault);
    }
}

}  // namespace fluxnn::detail::cpu
