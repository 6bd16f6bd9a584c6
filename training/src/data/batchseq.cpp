#include <fluxnn/batchseq.hpp>
#include <fluxnn/creation.hpp>
#include <fluxnn/internal/axes.hpp>
#include <fluxnn/internal/checks.hpp>
#include <fluxnn/internal/tensors.hpp>
#include <fluxnn/internal/transformed.hpp>
#include <fluxnn/pad.hpp>

namespace fluxnn {

using namespace detail;

std::pair<Tensor, Tensor> batchseq(const std::vector<Tensor>& sequences, Scalar value, Index axis) {
    if (sequences.empty()) {
        throw ArgumentError("batchseq", "expected at least one sequence");
    }
    const Tensor& first = sequences.front();
    axis = checked_axis("batchseq", axis, first.rank());
    std::vector<Index> lengths;
    lengths.reserve(sequences.size());
    for (const Tensor& sequence : sequences) {
        Shape expected = first.shape();
        expected[axis] = sequence.rank() == first.rank() ? sequence.shape()[axis] : 0;
        if (sequence.shape() != expected) {
            throw ShapeError("batchseq", text("sequences may differ on axis ", axis, " only, but sequence 0 has shape ",
                                              first.shape(), " and sequence ", lengths.size(), " ", sequence.shape()));
        }
        check_alike("batchseq", first, sequence);
        lengths.push_back(expected[axis]);
    }
    const Index longest = std::ranges::max(lengths);
    const auto padded = [&](const Tensor& sequence) {
        const Ints widths =
            with_length(Ints::filled(2 * first.rank(), 0), 2 * axis + 1, longest - sequence.shape()[axis]);
        return pad(sequence, widths, {.value = {value}});
    };
    return in_name_of("batchseq", [&] {
        return std::pair{stack(transformed(sequences, padded)),
                         copy_to_device(tensor<Index>({lengths.size()}, lengths), first.device())};
    });
}

}  // namespace fluxnn
