// The kernels that write nothing, and raise a fault at a bad value.
#include <cmath>

#include "general/arithmetic.hpp"
#include "general/kernels.hpp"

namespace fluxnn::detail::FLUXNN_TARGET {
namespace {

/// Many dense arrays as one run of work items, small enough to be a GPU kernel's argument.
struct ArrayTable {
    static constexpr Index capacity = 100;
    /// Each work item checks this many elements, which lie as far apart as its array has items.
    static constexpr Index per_item = 8;

    struct Entry {
        const void* values;
        Index size;
        Index end;  ///< of its work items
        bool is_double;
    };

    float float_limit;
    double double_limit;
    std::array<Entry, capacity> entries;
    Index count = 0;
};

template <class T>
FLUXNN_SHARED bool is_within(T limit, const ArrayTable::Entry& entry, Index item) {
    const Index items = ceil_div(entry.size, ArrayTable::per_item);
    bool all = true;
    for (Index k = 0; k < ArrayTable::per_item; ++k) {
        // Past the end it checks the last again, so that no load has to wait for a branch.
        all &= std::abs(static_cast<const T*>(entry.values)[std::min(item + k * items, entry.size - 1)]) <= limit;
    }
    return all;
}

/// `fault_for_first` has the number of the table's first array as its `limit`.
void check_table(Device device, const ArrayTable& table, Fault fault_for_first, Fault* fault) {
    launch(device, table.entries[table.count - 1].end, 32, [=] FLUXNN_KERNEL(Index item) {
        const Index array = first_not(0, table.count - 1, [&](Index i) { return table.entries[i].end <= item; });
        const ArrayTable::Entry& entry = table.entries[array];
        const Index i = entry.end - 1 - item;
        if (!(entry.is_double ? is_within(table.double_limit, entry, i) : is_within(table.float_limit, entry, i))) {
            raise_fault(fault, static_cast<Fault::Kind>(fault_for_first.kind), fault_for_first.value,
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
        table.float_limit = static_cast<float>(how.limit(DType::float32));
        table.double_limit = how.limit(DType::float64);
        for (Index end = 0; table.count < ArrayTable::capacity && first + table.count < tensors.size(); ++table.count) {
            const Tensor& x = tensors[first + table.count];
            table.entries[table.count] = {memory_of(x), x.size(), end += ceil_div(x.size(), ArrayTable::per_item),
                                          x.dtype() == DType::float64};
        }
        check_table(tensors[0].device(), table, non_finite_fault(how.parameters, how.first + first), fault);
    }
}

}  // namespace fluxnn::detail::FLUXNN_TARGET
