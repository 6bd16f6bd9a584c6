#include <fluxnn/internal/capture.hpp>
#include <fluxnn/internal/peek.hpp>

namespace fluxnn::detail {

std::optional<std::vector<Index>> peek(const Tensor& integers) {
    if (integers.device() != Device::cpu() || !may_peek()) {
        return std::nullopt;
    }
    const auto* first = static_cast<const Index*>(memory_to_read(integers));
    std::vector<Index> values(integers.size());
    for (Index i = 0; i < integers.size(); ++i) {
        Index offset = 0;
        for (Index axis = integers.rank() - 1, rest = i; axis >= 0; rest /= integers.shape()[axis--]) {
            offset += rest % integers.shape()[axis] * integers.strides()[axis];
        }
        values[i] = first[offset];
    }
    return values;
}

}  // namespace fluxnn::detail
