// Between some of a fused formula's elements, side by side, and their places in a tensor.
#pragma once

#include <fluxnn/dtype.hpp>
#include <fluxnn/internal/geometry.hpp>
#include <fluxnn/internal/strides.hpp>

namespace fluxnn::detail::cpu {

/// Goes through strided elements a row at a time.
class StridedRows {
public:
    StridedRows(const Strides& strides, Index first, Index count) : walk_(strides), left_(count) {
        for (int axis = 0; axis < strides.rank; ++axis) {
            const bool fits = first < strides.lengths[axis];  // which saves a division in most calls
            places_[axis] = fits ? first : first % strides.lengths[axis];
            first = fits ? 0 : first / strides.lengths[axis];
            offset += places_[axis] * strides.steps[axis];
        }
        length = std::min(left_, strides.lengths[0] - places_[0]);
        skipped_ = places_[0] * strides.steps[0];
    }

    [[gnu::always_inline]] bool advance() {
        left_ -= length;
        if (left_ == 0) {
            return false;
        }
        done += length;
        length = std::min(left_, walk_.lengths[0]);
        offset += walk_.steps[1] - std::exchange(skipped_, 0);
        for (int axis = 1; ++places_[axis] == walk_.lengths[axis]; ++axis) {
            offset += walk_.steps[axis + 1] - std::exchange(places_[axis], 0) * walk_.steps[axis];
        }
        return true;
    }

    Index done = 0;
    Index offset = 0;
    Index length;

private:
    const Strides& walk_;
    Index left_;
    Index skipped_;
    std::array<Index, max_rank> places_;
};

/// Such elements are quicker to take by columns, one by one, than by rows in vectors.
inline bool has_short_rows(const Strides& strides) { return strides.rank > 1 && strides.lengths[0] <= 8; }

/// These two take any strides, and convert as a cast does. `type` is float32, float64 or int64.
void gather_elements(void* to, DType type, const void* from, DType dtype, const Strides& strides, IndexRange elements);
/// `dtype` is `type` or bool.
void scatter_elements(void* to, DType dtype, const Strides& strides, IndexRange elements, const void* from, DType type);

}  // namespace fluxnn::detail::cpu
