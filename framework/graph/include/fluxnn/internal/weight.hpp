// A shipped model's weight, which is held once for all the plans that use it.
#pragma once

#include <fluxnn/internal/shared_code.hpp>
#include <fluxnn/precision.hpp>
#include <fluxnn/tensor.hpp>

#include <map>
#include <mutex>

namespace fluxnn::detail {

/// It starts as row-major bytes, and gives those up once a product has had them packed, unless somebody reads them too.
/// Several threads may use it at once.
class Weight {
public:
    /// `bytes` is row-major, and of type uint8 unless the precision is exact. An int8 weight has float32 `scales`,
    /// which broadcast to its shape.
    Weight(const Shape& shape, Precision precision, Tensor bytes, Tensor scales = {});

    /// For a weight (outputs, channels, taps...) as the right factor of a product. Its depth goes by tap and then by
    /// channel, and each 32 bits of a narrow one hold neighbours in depth.
    struct Packing {
        Tensor panels;  ///< uint8, by panel, depth and column
        Tensor sums;    ///< for int8: of each column's integers
    };

    /// These four last as long as the weight does. The first has panels of `width` columns.
    const Packing& packing(Index width) const;
    const Tensor& lasting_bytes() const;
    /// The same numbers in the exact precision.
    const Weight& widened() const;
    const Tensor& values() const { return widened().lasting_bytes(); }

    /// As the constructor took them.
    Tensor bytes() const;

    Index outputs() const { return shape[0]; }
    Index element_size() const;
    /// How many neighbours in depth share a word.
    Index group() const { return std::max<Index>(4 / element_size(), 1); }

    const Shape shape;
    const Precision precision;
    const DType dtype;  ///< of its values
    const Tensor scales;
    const Index depth;

private:
    Tensor row_major() const;
    void rearrange(std::byte* panels, Index width, std::byte* rows, bool packs) const;

    mutable std::mutex mutex_;
    mutable Tensor bytes_;
    mutable bool keeps_bytes_ = false;
    mutable std::map<Index, Packing> packings_;
    mutable std::unique_ptr<const Weight> widened_;
};

/// Writes `count` elements of a narrow weight as floats, times `scale` if they are int8.
void widen(float* to, const std::byte* from, Precision precision, Index count, float scale);

}  // namespace fluxnn::detail
