#include "cpu/simd/simd.hpp"
#include "cpu/tuned_backend.hpp"

namespace fluxnn::detail::cpu {

void TunedBackend::update(UpdateRule rule, std::span<const UpdateItem> items) {
    const bool readable = std::all_of(items.begin(), items.end(), [](const UpdateItem& item) {
        return has_slack(item.parameter) && has_slack(item.gradient);
    });
    if (rule != UpdateRule::adam || items.front().parameter.dtype() != DType::float32 || !readable) {
        HostBackend::update(rule, items);
        return;
    }
    Index total = 0;
    for (const UpdateItem& item : items) {
        begin_step(*elements<UpdateNumbers>(item.numbers));
        total += item.parameter.size();
    }
    parallel_for(total, 1, [&](IndexRange range) {
        Index start = 0;
        for (const UpdateItem& item : items) {
            const Index size = item.parameter.size();
            if (start < range.end && range.begin < start + size) {
                simd::adam(arrays_of<float>(item),
                           {std::max<Index>(range.begin - start, 0), std::min(range.end - start, size)});
            }
            start += size;
        }
    });
}

}  // namespace fluxnn::detail::cpu
