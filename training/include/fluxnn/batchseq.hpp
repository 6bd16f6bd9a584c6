/// \file
/// Batches of sequences that differ in length.
#pragma once

#include <fluxnn/tensor.hpp>

namespace fluxnn {

/// Pads sequences at the end of `axis` to the length of the longest, and stacks them along a new first axis. Returns
/// that batch, which is differentiable, and the int64 lengths (N).
///
///     const auto [x, lengths] = batchseq({randn({5, 3}), randn({2, 3})});  // (2, 5, 3), and 5, 2
///     const Tensor y = lstm(x, {.lengths = lengths});
std::pair<Tensor, Tensor> batchseq(const std::vector<Tensor>& sequences, Scalar value = 0, std::int64_t axis = 0);

/// Marks a part of an observation whose length varies. A DataLoader puts two tensors in its place, as `batchseq` does:
/// the padded batch, and the lengths.
///
///     const std::vector<std::tuple<Padded, int>> reviews{{{randn({5, 3})}, 1}, {{randn({2, 3})}, 0}};
///     for (const auto& [x, lengths, y] : DataLoader(reviews, {.batchsize = 2})) { ... }
struct Padded {
    Tensor sequence;        ///< may differ between observations on `axis` only
    Scalar value = 0;       ///< fills the positions after a shorter sequence's end
    std::int64_t axis = 0;  ///< the one whose length varies: of the observation, not of the batch
};

}  // namespace fluxnn
