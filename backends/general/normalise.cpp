#include "general/arithmetic.hpp"
#include "general/general_backend.hpp"

namespace fluxnn::detail::FLUXNN_TARGET {
namespace {

/// A Normalisation's arrays.
template <class T>
struct Channels {
    explicit Channels(const Normalisation& norm)
        : mean(elements<T>(norm.mean)),
          variance(elements<T>(norm.variance)),
          weight(elements<T>(norm.weight)),
          bias(elements<T>(norm.bias)),
          eps(static_cast<T>(norm.eps)) {}

    FLUXNN_SHARED T centred(T x, Index c) const { return mean != nullptr ? x - mean[c] : x; }
    FLUXNN_SHARED T inverse_deviation(Index c) const {
        return variance != nullptr ? 1 / std::sqrt(variance[c] + eps) : T(1);
    }
    FLUXNN_SHARED T scale(Index c) const { return inverse_deviation(c) * (weight != nullptr ? weight[c] : T(1)); }

    const T* mean;
    const T* variance;
    const T* weight;
    const T* bias;
    T eps;
};

/// Over the elements of dense tensors in one layout, with the channel as the second offset.
StridedLoop<2> channel_loop(const Tensor& x) {
    Ints channel = Ints::filled(x.rank(), 0);
    channel[1] = 1;
    return {x.shape(), {x.strides(), channel}};
}

template <class T>
void divide_in_place(const Tensor& sums, Index count) {
    T* values = elements<T>(sums);
    launch(sums.device(), sums.size(), 1, [=] FLUXNN_KERNEL(Index c) { values[c] /= static_cast<T>(count); });
}

template <class T>
void write_squared_deviations(const Tensor& out, const Tensor& x, const Tensor& mean) {
    T* to = elements<T>(out);
    const T* from = elements<T>(x);
    const T* centre = elements<T>(mean);
    launch_elements(x.device(), channel_loop(x), [=] FLUXNN_KERNEL(Offsets<2> at) {
        const T deviation = from[at[0]] - centre[at[1]];
        to[at[0]] = deviation * deviation;
    });
}

template <class T>
void write_normalised(const Tensor& y, const Tensor& x, const Normalisation& norm, bool times_y) {
    T* to = elements<T>(y);
    const T* from = elements<T>(x);
    const Channels<T> channels(norm);
    const FusedActivation activation = norm.activation;
    launch_elements(x.device(), channel_loop(x), [=] FLUXNN_KERNEL(Offsets<2> at) {
        const Index c = at[1];
        const T value =
            channels.centred(from[at[0]], c) * channels.scale(c) + (channels.bias != nullptr ? channels.bias[c] : T(0));
        to[at[0]] = times_y ? to[at[0]] * value : activate(activation, value);
    });
}

/// `dx` comes holding the gradient before the activation.
template <class T>
void finish_gradient(const NormGradients& out, const Tensor& x, const Normalisation& norm) {
    T* dx = elements<T>(out.dx);
    const T* from = elements<T>(x);
    const T* dweight = elements<T>(out.dweight);
    const T* dbias = elements<T>(out.dbias);
    const Channels<T> channels(norm);
    const Index count = x.size() / x.shape()[1];
    launch_elements(x.device(), channel_loop(x), [=] FLUXNN_KERNEL(Offsets<2> at) {
        const Index c = at[1];
        const T standard = channels.centred(from[at[0]], c) * channels.inverse_deviation(c);
        dx[at[0]] = (dx[at[0]] - (dbias[c] + standard * dweight[c]) / static_cast<T>(count)) * channels.scale(c);
    });
}

}  // namespace

void GeneralBackend::normalise(const Tensor& y, const Tensor& x, const Normalisation& norm) {
    with_floating_type(x.dtype(), [&]<class T>(T) { write_normalised<T>(y, x, norm, false); });
}

void GeneralBackend::batch_norm(const Tensor& y, const Tensor& x, const Normalisation& norm) {
    const Index count = x.size() / x.shape()[1];
    with_floating_type(x.dtype(), [&]<class T>(T) {
        reduce(along(norm.mean, x, 1), ReduceOp::sum, x);
        divide_in_place<T>(norm.mean, count);
        write_squared_deviations<T>(y, x, norm.mean);
        reduce(along(norm.variance, x, 1), ReduceOp::sum, y);
        divide_in_place<T>(norm.variance, count);
    });
    normalise(y, x, norm);
}

void GeneralBackend::batch_norm_backward(const NormGradients& out, const Tensor& dy, const Tensor& x, const Tensor& y,
                                         const Normalisation& norm) {
    if (norm.activation != FusedActivation::identity) {
        binary(out.dx, gradient_op(norm.activation), dy, y);
    } else if (out.dx.id() != dy.id()) {
        copy(out.dx, dy);
    }
    reduce(along(out.dbias, x, 1), ReduceOp::sum, out.dx);
    const Tensor products = empty_like(out.dx);
    copy(products, out.dx);
    with_floating_type(x.dtype(), [&]<class T>(T) {
        write_normalised<T>(products, x, {.mean = norm.mean, .variance = norm.variance, .eps = norm.eps}, true);
        reduce(along(out.dweight, x, 1), ReduceOp::sum, products);
        finish_gradient<T>(out, x, norm);
    });
}

}  // namespace fluxnn::detail::FLUXNN_TARGET
