// What a model chose for each sample, beside what it should have chosen.
#pragma once

#include <fluxnn/internal/tensors.hpp>
#include <fluxnn/softmax.hpp>

namespace fluxnn::detail {

struct Verdicts {
    static constexpr Index none = -1;  ///< what a sample with a NaN score chose

    std::vector<Index> wanted;
    std::vector<Index> chosen;
};

/// The values of `x`, each of which must be a class.
std::vector<Index> read_classes(std::string_view caller, const Tensor& x, Index classes);

/// `target` holds int64 classes, or is one-hot and shaped like `scores`.
Verdicts judge(std::string_view caller, const Tensor& scores, const Tensor& target, ClassOptions options);

}  // namespace fluxnn::detail
