#pragma once

#include <fluxnn/data_loader.hpp>
#include <fluxnn/internal/tensors.hpp>

namespace fluxnn::detail {

/// Puts a dataset's observations together as one batch. It copies each as it comes, so a dataset may reuse its memory.
class Collator {
public:
    /// `rows` are the observations that will come.
    explicit Collator(std::span<const Index> rows) : rows_(rows) {}

    void add(const std::vector<ObservedPart>& observation);
    std::vector<Tensor> finish() const;

private:
    struct Column {
        ObservedPart first;
        Tensor stacked{};                 ///< for a part of one shape
        std::vector<Tensor> sequences{};  ///< for a Padded one
    };

    void check_fits(const ObservedPart& part, const ObservedPart& first) const;

    std::span<const Index> rows_;
    Index added_ = 0;
    std::vector<Column> columns_;
};

}  // namespace fluxnn::detail
