// One stage of an optimiser for a whole table of parameters in one launch ("multi-tensor apply"). With arrays of 3 and
// 2 elements, work item 4 updates element 1 of the second. ClipNorm first measures its norms, chunk by chunk.
#include "general/kernels.hpp"
#include "general/update_table.hpp"

namespace fluxnn::detail::FLUXNN_TARGET {
namespace {

/// One work item adds 512 elements to a norm.
constexpr int norm_chunk_bits = 9;

/// Leaves the join of each gradient's powers in its `norm`, and joins those into `*total` unless that is null.
template <class T>
void join_powers(Device device, const UpdateTable<T>& table, double* total) {
    const Tensor scratch = empty({table.first_chunk(table.count, norm_chunk_bits)}, DType::float64, device);
    auto* partial = elements<double>(scratch);
    launch(device, scratch.size(), 1 << norm_chunk_bits, [=] FLUXNN_KERNEL(Index chunk) {
        const auto [gradient, range, p] = table.chunk(chunk, norm_chunk_bits);
        double joined = 0;
        for (Index i = range.begin; i < range.end; ++i) {
            joined = join(joined, power_of(gradient[i], p), p);
        }
        partial[chunk] = joined;
    });
    launch(device, table.count, 64, [=] FLUXNN_KERNEL(Index array) {
        UpdateNumbers& numbers = *table.arrays[array].numbers;
        double joined = 0;
        for (Index chunk = table.first_chunk(array, norm_chunk_bits);
             chunk < table.first_chunk(array + 1, norm_chunk_bits); ++chunk) {
            joined = join(joined, partial[chunk], numbers.p);
        }
        numbers.norm = joined;
    });
    if (total != nullptr) {
        launch(device, 1, 1, [=] FLUXNN_KERNEL(Index /*item*/) {
            for (Index array = 0; array < table.count; ++array) {
                *total = join(*total, table.arrays[array].numbers->norm, table.arrays[array].numbers->p);
            }
        });
    }
}

template <class T>
void take_roots(Device device, const UpdateTable<T>& table, const double* total, Fault* fault) {
    launch(device, table.count, 64, [=] FLUXNN_KERNEL(Index array) {
        UpdateNumbers& numbers = *table.arrays[array].numbers;
        numbers.norm = root_of(total != nullptr ? *total : numbers.norm, numbers.p);
        if (numbers.checks != 0 && !std::isfinite(numbers.norm)) {
            raise_fault(fault, Fault::non_finite_gradient, 0, 0);
        }
    });
}

/// What a rule reads for one element. A rule that does not ask for the parameter does not load it.
template <class T>
struct ElementInputs {
    const UpdateNumbers* numbers;
    const T* element;

    FLUXNN_SHARED T operator[](double UpdateNumbers::*number) const { return T(numbers->*number); }
    FLUXNN_SHARED T parameter() const { return *element; }
};

template <class T>
FLUXNN_SHARED void update_element(UpdateRule rule, const UpdateTable<T>& table, Index array, Index i) {
    const UpdateArrays<T>& arrays = table.arrays[array];
    const auto read = [i](const T* from) { return from != nullptr ? from[i] : T(0); };
    const auto write = [i](T* to, T value) { return to != nullptr ? void(to[i] = value) : void(); };
    T first = read(table.moment(array, 0));
    T second = read(table.moment(array, 1));
    T third = read(table.moment(array, 2));
    const ElementInputs<T> inputs{arrays.numbers, arrays.parameter + i};
    const T change = rules::change_of(rule, inputs, read(arrays.gradient), first, second, third);
    write(table.moment(array, 0), first);
    write(table.moment(array, 1), second);
    write(table.moment(array, 2), third);
    if (arrays.change != nullptr) {
        arrays.change[i] = change;
    } else {
        arrays.parameter[i] -= change;
    }
}

template <class T>
void update_table(Device device, UpdateRule rule, const UpdateTable<T>& table, const Fault* fault) {
    launch(device, table.count, 64, [=] FLUXNN_KERNEL(Index array) {
        if (fault->kind == Fault::none && has_own_numbers(rule)) {
            begin_step(rule, table.arrays[array]);
        }
    });
    launch(device, table.starts[table.count], 16, [=] FLUXNN_KERNEL(Index element) {
        const Index array = table.array_of(element);
        if (fault->kind == Fault::none && takes_step(rule, table.arrays[array])) {
            update_element(rule, table, array, element - table.starts[array]);
        }
    });
}

}  // namespace

void measure_norms(std::span<const UpdateItem> items, bool global, Fault* fault) {
    const Device device = items.front().parameter.device();
    Tensor scratch;
    if (global) {
        scratch = empty({}, DType::float64, device);
        run_general(op::Fill{0}, scratch);
    }
    auto* total = elements<double>(scratch);
    for_each_table(items, [&](const auto& table) { join_powers(device, table, total); });
    for_each_table(items, [&](const auto& table) { take_roots(device, table, total, fault); });
}

void run_plain(const op::Update& how, const OpCall& call, Fault* fault) {
    const std::vector<UpdateItem> items = update_items(call);
    if (clips_norm(how.rule)) {
        measure_norms(items, how.rule == UpdateRule::clip_global_norm, fault);
    }
    const Device device = items.front().parameter.device();
    for_each_table(items, [&](const auto& table) { update_table(device, how.rule, table, fault); });
}

}  // namespace fluxnn::detail::FLUXNN_TARGET
