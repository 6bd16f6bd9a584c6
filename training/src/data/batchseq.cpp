#include <fluxnn/batchseq.hpp>
#include <fluxnn/creation.hpp>
#include <fluxnn/internal/checks.hpp>
#include <fluxnn/internal/tensors.hpp>
#include <fluxnn/pad.hpp>
#include <fluxnn/shapes.hpp>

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
    std::vector<Tensor> padded;
    padded.reserve(sequences.size());
    try {
        for (const Tensor& sequence : sequences) {
            Ints widths = Ints::filled(2 * first.rank(), 0);
            widths[2 * axis + 1] = longest - sequence.shape()[axis];
            padded.push_back(pad(sequence, widths, {.value = {value}}));
        }
        return {stack(padded), copy_to_device(tensor<Index>({lengths.size()}, lengths), first.device())};
    } catch (Error& error) {
        error.blame("batchseq");
        throw;
    }
}

}  // namespace fluxnn
