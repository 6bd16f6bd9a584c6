// The kernels that write nothing, and raise a fault at a bad value.
#include <cmath>

#include "general/arithmetic.hpp"
#include "general/kernels.hpp"

namespace fluxnn::detail::FLUXNN_TARGET {
namespace {

/// Many dense arrays as one run of work items, small enough to be a GPU kernel's argument.
struct ArrayTable {
    static constexpr Index capacity = 100;

    struct Entry {
        const void* values;
        Index end;  ///< of its work items
        bool is_double;
    };

    std::array<double, 2> limits;  ///< of float32 and float64
    std::array<Entry, capacity> entries;
    Index count = 0;
};

/// `fault_for_first` has the number of the table's first array as its `limit`.
void check_table(Device device, const ArrayTable& table, Fault fault_for_first, Fault* fault) {
    // The value is a host address. Its complement cannot be taken for memory that the kernel reads.
    fault_for_first.value = ~fault_for_first.value;
    launch(device, table.entries[table.count - 1].end, 8, [=] FLUXNN_KERNEL(Index item) {
        const Index array = first_not(0, table.count - 1, [&](Index i) { return table.entries[i].end <= item; });
        const ArrayTable::Entry& entry = table.entries[array];
        const Index i = entry.end - 1 - item;
        if (entry.is_double
                ? !(std::abs(static_cast<const double*>(entry.values)[i]) <= table.limits[1])
                : !(std::abs(static_cast<const float*>(entry.values)[i]) <= static_cast<float>(table.limits[0]))) {
            raise_fault(fault, static_cast<Fault::Kind>(fault_for_first.kind), ~fault_for_first.value,
                        fault_for_first.limit + array);
        }
    });
}

}  // namespace

void run_plain(const op::Require& how, const OpCall& call, Fault* fault) {
    const Tensor& condition = call.inputs[0];
    const auto* holds = elements<std::uint8_t>(condition);
    const auto requirement = static_cast<Index>(how.requirement);
    launch_elements(condition.device(), element_loop(condition), [=] FLUXNN_KERNEL(Offsets<1> at) {
        if (holds[at[0]] == 0) {
            raise_fault(fault, Fault::unmet_requirement, requirement, 0);
        }
    });
}

void run_plain(const op::CheckFinite& how, const OpCall& call, Fault* fault) {
    const Operands& tensors = call.inputs;
    for (std::size_t first = 0; first < tensors.size(); first += ArrayTable::capacity) {
        ArrayTable table{};
        table.limits = {how.limit(DType::float32), how.limit(DType::float64)};
        for (Index end = 0; table.count < ArrayTable::capacity && first + table.count < tensors.size(); ++table.count) {
            const Tensor& x = tensors[first + table.count];
            table.entries[table.count] = {memory_of(x), end += x.size(), x.dtype() == DType::float64};
        }
        check_table(tensors[0].device(), table, non_finite_fault(how.parameters, how.first + first), fault);
    }
}

}  // namespace fluxnn::detail::FLUXNN_TARGET
