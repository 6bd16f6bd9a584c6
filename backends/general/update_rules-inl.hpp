// What each optimiser does to one element, written once for any number type T: a float or a SIMD vector.
// With Momentum, a velocity of 1 and a gradient of 2 give a change of 0.9 * 1 + eta * 2.
//
// `in[&N::eta]` is that one of the stage's numbers as a T, and `in.parameter()` is the parameter's element.
// The file is included inside a namespace and has no guard, as Highway needs a copy for each instruction set.

using N = UpdateNumbers;

/// Moves an exponential moving average towards `value`, and returns it.
template <class T>
FLUXNN_SHARED T blend(T& mean, T keep, T rest, T value) {
    return mean = mul_add(keep, mean, rest * value);
}

template <class T, class Inputs>
FLUXNN_SHARED T adam_mean(const Inputs& in, T& mean, T g) {
    return blend(mean, in[&N::beta1], in[&N::rest_beta1], g);
}

template <class T, class Inputs>
FLUXNN_SHARED T adam_mean_square(const Inputs& in, T& mean_square, T g) {
    return blend(mean_square, in[&N::beta2], in[&N::rest_beta2], g * g);
}

template <class T, class Inputs>
FLUXNN_SHARED T over_root(const Inputs& in, T numerator, T square) {
    return numerator / (apply<UnaryOp::sqrt>(square) + in[&N::safe_eps]);
}

/// Kingma and Ba (2015).
template <class T, class Inputs>
FLUXNN_SHARED T adam_change(const Inputs& in, T g, T& mean, T& mean_square) {
    const T numerator = in[&N::rate] * adam_mean(in, mean, g);
    return over_root(in, numerator, adam_mean_square(in, mean_square, g) * in[&N::correction]);
}

/// Advances the moments, which come in the order of the rule's recipe, and returns the change.
template <class T, class Inputs>
FLUXNN_SHARED T change_of(UpdateRule rule, const Inputs& in, T g, T& first, T& second, T& third) {
    switch (rule) {
        case UpdateRule::descent: return in[&N::eta] * g;
        case UpdateRule::momentum: return blend(first, in[&N::rho], in[&N::eta], g);
        case UpdateRule::nesterov:
            return mul_add(in[&N::rho], blend(first, in[&N::rho], in[&N::eta], g), in[&N::eta] * g);
        case UpdateRule::rmsprop:
            return over_root(in, in[&N::eta] * g, blend(first, in[&N::rho], in[&N::rest_rho], g * g));
        case UpdateRule::centred_rmsprop:
            blend(second, in[&N::rho], in[&N::rest_rho], g);
            blend(first, in[&N::rho], in[&N::rest_rho], g * g);
            // Rounding can leave the variance of a steady gradient below zero.
            return over_root(in, in[&N::eta] * g, apply<UnaryOp::relu>(first - second * second));
        case UpdateRule::adam: return mul_add(in[&N::decay], in.parameter(), adam_change(in, g, first, second));
        case UpdateRule::radam: {
            const T adaptive = adam_change(in, g, first, second);
            return select(in[&N::correction], adaptive, in[&N::rate] * first);
        }
        case UpdateRule::adamax:
            second = apply<BinaryOp::maximum>(in[&N::beta2] * second, apply<UnaryOp::abs>(g));
            return in[&N::rate] * adam_mean(in, first, g) / (second + in[&N::safe_eps]);
        case UpdateRule::nadam: {  // Dozat (2016), with a constant momentum
            const T numerator = in[&N::next_rate] * adam_mean(in, first, g) + in[&N::rate] * g;
            return over_root(in, numerator, adam_mean_square(in, second, g) * in[&N::correction]);
        }
        case UpdateRule::oadam: {  // Daskalakis et al. (2018), algorithm 1
            const T last = third;
            third = adam_change(in, g, first, second);
            return third + third - last;
        }
        case UpdateRule::adabelief:  // Zhuang et al. (2020), algorithm 2
            second = adam_mean_square(in, second, g - adam_mean(in, first, g)) + in[&N::eps];
            return over_root(in, in[&N::rate] * first, second * in[&N::correction]);
        case UpdateRule::amsgrad:  // Reddi et al. (2018), algorithm 2
            third = apply<BinaryOp::maximum>(third, adam_mean_square(in, second, g));
            return over_root(in, in[&N::eta] * adam_mean(in, first, g), third);
        case UpdateRule::adagrad: return over_root(in, in[&N::eta] * g, first = first + g * g);
        case UpdateRule::adadelta: {
            blend(first, in[&N::rho], in[&N::rest_rho], g * g);
            const T eps = in[&N::safe_eps];
            const T change = g * apply<UnaryOp::sqrt>(second + eps) / apply<UnaryOp::sqrt>(first + eps);
            blend(second, in[&N::rho], in[&N::rest_rho], change * change);
            return change;
        }
        case UpdateRule::lion: {
            T direction = first;
            blend(first, in[&N::beta2], in[&N::rest_beta2], g);
            return in[&N::eta] * apply<UnaryOp::sign>(adam_mean(in, direction, g));
        }
        case UpdateRule::rprop: {
            // Riedmiller and Braun (1993), without taking steps back. The moments are the last direction and the
            // step's size in units of eta, so that `adjust` and schedules act on it.
            const T grown = apply<BinaryOp::minimum>(in[&N::grow] * second, in[&N::most_gain]);
            const T shrunk = apply<BinaryOp::maximum>(in[&N::shrink] * second, in[&N::least_gain]);
            const auto turned = apply<CompareOp::less>(first * g, in[&N::zero]);
            second = select(apply<CompareOp::less>(in[&N::zero], first * g), grown, select(turned, shrunk, second));
            first = select(turned, in[&N::zero], apply<UnaryOp::sign>(g));
            return in[&N::eta] * second * first;
        }
        case UpdateRule::weight_decay: return g + in[&N::lambda] * in.parameter();
        case UpdateRule::sign_decay: return g + in[&N::lambda] * apply<UnaryOp::sign>(in.parameter());
        case UpdateRule::clip_grad: {
            const T lowest = apply<UnaryOp::negate>(in[&N::delta]);
            return apply<BinaryOp::maximum>(apply<BinaryOp::minimum>(g, in[&N::delta]), lowest);
        }
        case UpdateRule::clip_norm:
        case UpdateRule::clip_global_norm: return in[&N::rate] * g;
        case UpdateRule::accum_grad: {
            const T mean = first + g / in[&N::period];
            first = select(in[&N::open], in[&N::zero], mean);
            return select(in[&N::open], mean, in[&N::zero]);
        }
        default: return g;
    }
}
