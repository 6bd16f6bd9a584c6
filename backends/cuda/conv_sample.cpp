// A convolution is linear in each input. So if sample n of x is a[n] x0, and output channel k of the weight is b[k] w0,
// then that part of y is a[n] b[k] y0. A gradient sums over n or over k, which gives the dot product of two such lists.
#include "cuda/conv_sample.hpp"

#include <fluxnn/internal/philox.hpp>

#include <cmath>

#include "cuda/engine_checks.hpp"
#include "general/kernels.hpp"

namespace fluxnn::detail::cuda {
namespace {

/// The multiples along one axis: for y, and for the other tensor that has the axis.
struct Multiples {
    std::vector<double> of_y;
    std::vector<double> of_other;
    double dot = 1;  ///< if the pass sums over the axis

    /// All differ, so that an engine cannot mix up two of them unseen. If the sample has the whole axis, there is one.
    Multiples(Index count, Index in_sample, std::uint64_t seed, bool is_summed) {
        if (count == in_sample) {
            of_y = of_other = {1};
            return;
        }
        double sum = 0;
        for (Index i = 0; i < count; ++i) {
            const RandomBits bits = philox(seed, 0, i);
            of_y.push_back((bits.words[0] % 2 == 0 ? 1 : -1) * (1 + unit_interval(bits.wide(0))));
            // The signs keep the sum as large as a random one typically is. In a larger one a lost term would not
            // show, and a smaller one would be all rounding.
            const double sign = sum < 2 * std::sqrt(i + 1) ? 1 : -1;
            of_other.push_back(is_summed ? std::copysign(1 + unit_interval(bits.wide(1)), sign * of_y[i]) : of_y[i]);
            sum += of_y[i] * of_other[i];
        }
        dot = is_summed ? sum : 1;
    }
};

/// Splits an axis into (groups, the rest).
Tensor grouped(const Tensor& x, Index axis, Index groups) {
    Shape shape = x.shape();
    Ints strides = x.strides();
    shape.insert(axis + 1, shape[axis] / groups);
    strides.insert(axis, strides[axis] * shape[axis + 1]);
    shape[axis] = groups;
    return strided_view(x, shape, strides);
}

/// to = from times `scale` times the multiples along the axis.
void spread(const Tensor& to, const Tensor& from, Index axis, std::vector<double> multiples, double scale = 1) {
    std::ranges::for_each(multiples, [&](double& multiple) { multiple *= scale; });
    const Tensor wide = empty({multiples.size()}, DType::float64, to.device());
    backend_of(to).upload(wide, multiples.data());
    const Tensor factors = empty(wide.shape(), to.dtype(), to.device());
    run_general(op::Copy{}, factors, wide);
    run_general(op::Binary{BinaryOp::multiply}, to, {from, along(factors, to, axis)});
}

}  // namespace

ConvCall solved_like(const ConvCall& like) {
    const Index groups = like.geometry.groups;
    const auto noise = [&](const Shape& shape, std::uint64_t seed) {
        return noise_like(empty(shape, like.x.dtype(), like.x.device()), seed);
    };
    // Against the largest of a few results, an error could pass for rounding, or rounding for an error.
    constexpr Index enough_results = 256;
    const Index batch = like.x.shape()[0];
    const Index outputs = like.y.shape()[1];
    const Index of_one_sample = like.result().size() / (like.pass == ConvPass::filter ? 1 : batch);
    const Index own_batch = of_one_sample >= enough_results ? 1 : batch;
    const Index with_all_outputs = like.pass == ConvPass::filter ? of_one_sample : of_one_sample * own_batch;
    const Index with_one_output = with_all_outputs / (like.pass == ConvPass::data ? 1 : outputs / groups);
    const Index own_outputs = with_one_output >= enough_results ? groups : outputs;
    const ConvCall small{like.pass, noise(with_length(like.x.shape(), 0, own_batch), 1),
                         noise(with_length(like.weight.shape(), 0, own_outputs), 2),
                         noise(with_length(with_length(like.y.shape(), 0, own_batch), 1, own_outputs), 3),
                         like.geometry};
    run_general(op::Convolve{small.pass, small.geometry}, small.result(), small.inputs());

    const Multiples samples(batch, own_batch, 1, like.pass == ConvPass::filter);
    const Multiples channels(outputs / groups, own_outputs / groups, 2, like.pass == ConvPass::data);
    const auto room = [](const Tensor& x) {
        return empty(x.shape(), x.dtype(), x.device(), is_dense(x) ? Layout::channels_first : Layout::channels_last);
    };
    const ConvCall whole{like.pass, room(like.x), room(like.weight), room(like.y), like.geometry};
    spread(whole.x, small.x, 0, samples.of_other, channels.dot);
    spread(grouped(whole.weight, 0, groups), grouped(small.weight, 0, groups), 1, channels.of_other, samples.dot);
    spread(grouped(whole.y, 1, groups), grouped(small.y, 1, groups), 2, channels.of_y);
    spread(whole.y, whole.y, 0, samples.of_y);
    return whole;
}

}  // namespace fluxnn::detail::cuda
