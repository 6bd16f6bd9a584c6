#pragma once

#include <fluxnn/tensor.hpp>

namespace fluxnn::detail {

/// When an index that is out of range is noticed on the CPU. A GPU's kernels always look for themselves.
enum class IndexCheck : std::uint8_t {
    now,    ///< so that the error names the layer; a captured graph first runs as far as the index
    later,  ///< by the kernel
    never,  ///< the caller has made the indices itself
};

Tensor gather(const Tensor& x, std::int64_t axis, const Tensor& index, IndexCheck check);
Tensor index_select(const Tensor& x, std::int64_t axis, const Tensor& indices, IndexCheck check);

}  // namespace fluxnn::detail
