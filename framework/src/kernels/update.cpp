#include "kernels/general_backend.hpp"
#include "kernels/update_rules.hpp"

namespace fluxnn::detail::FLUXNN_TARGET {
namespace {

/// Many arrays as one run of elements, small enough to be a GPU kernel's argument.
template <class T>
struct UpdateTable {
    static constexpr std::size_t capacity = 72;

    std::array<UpdateArrays<T>, capacity> arrays{};
    std::array<Index, capacity + 1> starts{};
    Index count = 0;

    explicit UpdateTable(std::span<const UpdateItem> items) {
        for (const UpdateItem& item : items) {
            arrays[count] = arrays_of<T>(item);
            starts[count + 1] = starts[count] + item.parameter.size();
            ++count;
        }
    }

    FLUXNN_SHARED Index array_of(Index element) const {
        Index low = 0;
        for (Index high = count; high - low > 1;) {
            const Index middle = (low + high) / 2;
            (starts[middle] <= element ? low : high) = middle;
        }
        return low;
    }
};

template <class T>
void update_table(Device device, UpdateRule rule, const UpdateTable<T>& table, const Fault* fault) {
    launch(device, table.count, 64, [=] FLUXNN_KERNEL(Index array) {
        if (fault->kind == Fault::none) {
            begin_step(*table.arrays[array].numbers);
        }
    });
    launch(device, table.starts[table.count], 16, [=] FLUXNN_KERNEL(Index element) {
        if (fault->kind == Fault::none) {
            const Index array = table.array_of(element);
            update_element(rule, table.arrays[array], element - table.starts[array]);
        }
    });
}

template <class T>
void check_finite(const Tensor& loss, Fault* fault) {
    const T* value = elements<T>(loss);
    launch(loss.device(), 1, 1, [=] FLUXNN_KERNEL(Index /*item*/) {
        if (!std::isfinite(*value)) {
            raise_fault(fault, Fault::non_finite_loss, 0, 0);
        }
    });
}

}  // namespace

void GeneralBackend::require_finite(const Tensor& loss) {
    with_floating_type(loss.dtype(), [&]<class T>(T) { check_finite<T>(loss, fault_record()); });
    report_fault();
}

void GeneralBackend::update(UpdateRule rule, std::span<const UpdateItem> items) {
    const Tensor& first = items.front().parameter;
    with_floating_type(first.dtype(), [&]<class T>(T) {
        for (auto rest = items; !rest.empty();) {
            const std::size_t count = std::min(rest.size(), UpdateTable<T>::capacity);
            update_table(first.device(), rule, UpdateTable<T>(rest.first(count)), fault_record());
            rest = rest.subspan(count);
        }
    });
}

}  // namespace fluxnn::detail::FLUXNN_TARGET
