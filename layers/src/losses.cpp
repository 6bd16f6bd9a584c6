#include <fluxnn/activations.hpp>
#include <fluxnn/internal/fused.hpp>
#include <fluxnn/losses.hpp>

#include "common.hpp"

namespace fluxnn {

using namespace detail;

namespace {

void check_pair(std::string_view caller, const Tensor& p, const Tensor& y) {
    check_floating(caller, p);
    if (p.shape() != y.shape()) {
        const bool are_classes = y.dtype() == DType::int64 && y.rank() == p.rank() - 1;
        throw ShapeError(caller, text("the prediction has shape ", p.shape(), " and the target ", y.shape(), ". ",
                                      are_classes ? "For class numbers use onehotbatch, or logitcrossentropy."
                                                  : "A loss never broadcasts: reshape one of them."));
    }
    check_alike(caller, p, y);
}

Tensor aggregate(const Tensor& values, Agg agg) {
    return agg == Agg::none ? values : agg == Agg::sum ? sum(values) : mean(values);
}

using In = const Tensor&;

/// Aggregates `cost(p, y)`, in one pass each way.
template <class Cost>
Tensor element_loss(const char* name, In p, In y, Agg agg, Cost cost) {
    check_pair(name, p, y);
    return fused(name, {p, y}, [=](std::span<const Tensor> in) { return aggregate(cost(in[0], in[1]), agg); });
}

double epsilon(std::string_view caller, const Tensor& p, std::optional<double> given) {
    const double eps = given.value_or(p.dtype() == DType::float64 ? std::numeric_limits<double>::epsilon()
                                                                  : std::numeric_limits<float>::epsilon());
    check_not_negative(caller, "eps", eps);
    return eps;
}

/// y log q, with 0 log 0 = 0 in value and gradient.
Tensor xlogy(const Tensor& y, const Tensor& q) { return y * log(where((y == 0) & (q == 0), 1, q)); }

/// A probability, beside what it lacks of 1. That is worked out apart, since near 1 the probability has lost its
/// digits.
struct Probability {
    Tensor value;
    Tensor lack;

    static Probability of(const Tensor& p, double eps) { return {p + eps, (1 - p) - eps}; }
    static Probability against(const Tensor& p, double eps) { return {(1 - p) + eps, p - eps}; }
};

Tensor log_of(const Probability& q) {
    const Tensor high = q.value > 0.5;
    return where(high, log1p(-where(high, q.lack, 0)), log(where(high, 1, q.value)));
}

Tensor xlogy(const Tensor& y, const Probability& q) {
    const Tensor is_void = (y == 0) & (q.value == 0);
    return y * log_of({where(is_void, 1, q.value), where(is_void, 0, q.lack)});
}

/// factor * log(1 + difference / base) where the difference is small, in which case `far` would cancel; elsewhere
/// `far`.
Tensor log_ratio(const Tensor& difference, const Tensor& base, const Operand& factor, const Tensor& far) {
    const Tensor near = 2 * abs(difference) < base;
    return where(near, factor * log1p(where(near, difference, 0) / where(near, base, 1)), far);
}

/// weight * cost, where an infinite cost of weight 0 is 0.
Tensor weighted(const Tensor& weight, const Tensor& cost) {
    return weight * where((weight == 0) & (cost == std::numeric_limits<double>::infinity()), 0, cost);
}

/// (1 - q)^gamma, which is flat from q = 1 on, where a fractional power has no derivative.
Tensor focus(std::string_view caller, const Probability& q, double gamma) {
    check_not_negative(caller, "gamma", gamma);
    const Tensor certain = q.lack <= 0;
    return where(certain, gamma == 0 ? 1 : 0, pow(where(certain, 1, q.lack), gamma));
}

Tensor probability_cross_entropy(const Tensor& logits, const Tensor& target, Index axis,
                                 const LogitCrossEntropyOptions& options) {
    check_pair("logitcrossentropy", logits, target);
    if (options.ignore_index) {
        throw ArgumentError("logitcrossentropy", "ignore_index goes with int64 classes, but the target is floating");
    }
    Tensor shares = options.label_smoothing > 0 ? label_smoothing(target, options.label_smoothing, {axis}) : target;
    if (!options.class_weights.is_none()) {
        shares = shares * along_axis(options.class_weights, axis, logits);
    }
    return aggregate(sum(weighted(shares, -logsoftmax(logits, {axis})), axis), options.agg);
}

/// How much each observation counts: its class's weight, or 0 if it is ignored.
Tensor observation_weights(const Tensor& classes, DType dtype, const LogitCrossEntropyOptions& options) {
    const Tensor& table = options.class_weights;
    const auto look_up = [&](const Tensor& valid) { return index_select(table, 0, valid, IndexCheck::later); };
    if (!options.ignore_index) {
        return look_up(classes);
    }
    const Tensor kept = classes != *options.ignore_index;
    return table.is_none() ? cast(kept, dtype) : where(kept, look_up(where(kept, classes, 0)), 0);
}

/// Mixes each observation's loss with the mean of the losses that it would have in every class.
Tensor smoothed(const Tensor& losses, const Tensor& logits, const Tensor& classes, Index axis,
                const LogitCrossEntropyOptions& options) {
    Tensor costs = -logsoftmax(logits, {axis});
    if (!options.class_weights.is_none()) {
        costs = weighted(along_axis(options.class_weights, axis, logits), costs);
    }
    const double share = options.label_smoothing;
    Tensor uniform = mean(costs, axis) * share;
    if (options.ignore_index) {
        uniform = where(classes == *options.ignore_index, 0, uniform);
    }
    return share == 1 ? uniform : losses * (1 - share) + uniform;
}

}  // namespace

Tensor mae(const Tensor& p, const Tensor& y, LossOptions options) {
    return element_loss("mae", p, y, options.agg, [](In got, In want) { return abs(got - want); });
}

Tensor mse(const Tensor& p, const Tensor& y, LossOptions options) {
    return element_loss("mse", p, y, options.agg, [](In got, In want) { return square(got - want); });
}

Tensor msle(const Tensor& p, const Tensor& y, const LogLossOptions& options) {
    const double eps = epsilon("msle", p, options.eps);
    return element_loss("msle", p, y, options.agg, [eps](In got, In want) {
        return square(log_ratio(got - want, want + eps, 1, log((got + eps) / (want + eps))));
    });
}

Tensor huber_loss(const Tensor& p, const Tensor& y, HuberOptions options) {
    check_not_negative("huber_loss", "delta", options.delta);
    return element_loss("huber_loss", p, y, options.agg, [options](In got, In want) {
        const Tensor error = got - want;
        const Tensor clipped = clamp(error, -options.delta, options.delta);
        return clipped * (error - clipped / 2);
    });
}

Tensor crossentropy(const Tensor& p, const Tensor& y, const CrossEntropyOptions& options) {
    check_pair("crossentropy", p, y);
    const Index axis = class_axis("crossentropy", options.axis, p.rank());
    return aggregate(-sum(xlogy(y, Probability::of(p, epsilon("crossentropy", p, options.eps))), axis), options.agg);
}

Tensor logitcrossentropy(const Tensor& logits, const Tensor& target, const LogitCrossEntropyOptions& options) {
    constexpr std::string_view name = "logitcrossentropy";
    const Index axis = class_axis(name, options.axis, logits.rank());
    check_fraction(name, "label_smoothing", options.label_smoothing);
    check_shape(name, "class_weights", options.class_weights, {logits.shape()[axis]});
    check_alike(name, logits, options.class_weights);
    if (is_floating(target.dtype())) {
        return probability_cross_entropy(logits, target, axis, options);
    }
    Tensor losses = class_cross_entropy(logits, target, axis, options.ignore_index);
    const bool has_weights = !options.class_weights.is_none();
    const Tensor counts =
        has_weights || options.ignore_index ? observation_weights(target, logits.dtype(), options) : Tensor();
    if (has_weights) {
        losses = weighted(counts, losses);
    }
    if (options.label_smoothing > 0) {
        losses = smoothed(losses, logits, target, axis, options);
    }
    if (options.agg != Agg::mean) {
        return aggregate(losses, options.agg);
    }
    if (counts.is_none()) {
        return losses.size() > 0 ? mean(losses) : sum(losses);
    }
    const Tensor total = sum(counts);
    const Tensor nothing_kept = total == 0;
    return where(nothing_kept, 0, sum(losses) / where(nothing_kept, 1, total));
}

Tensor binarycrossentropy(const Tensor& p, const Tensor& y, const LogLossOptions& options) {
    const double eps = epsilon("binarycrossentropy", p, options.eps);
    return element_loss("binarycrossentropy", p, y, options.agg, [eps](In got, In want) {
        return -xlogy(want, Probability::of(got, eps)) - xlogy(1 - want, Probability::against(got, eps));
    });
}

Tensor logitbinarycrossentropy(const Tensor& logits, const Tensor& y, LossOptions options) {
    return element_loss("logitbinarycrossentropy", logits, y, options.agg, [](In got, In want) {
        // Turned so that the logit is not positive, one softplus serves both labels and nothing cancels.
        const Tensor positive = got > 0;
        const Tensor turned = where(positive, -got, got);
        return softplus(turned) + weighted(where(positive, 1 - want, want), -turned);
    });
}

Tensor kldivergence(const Tensor& p, const Tensor& y, const CrossEntropyOptions& options) {
    check_pair("kldivergence", p, y);
    const Index axis = class_axis("kldivergence", options.axis, p.rank());
    const double eps = epsilon("kldivergence", p, options.eps);
    return aggregate(sum(log_ratio((p - y) + eps, y, -y, xlogy(y, y) - xlogy(y, p + eps)), axis), options.agg);
}

Tensor poisson_loss(const Tensor& p, const Tensor& y, LossOptions options) {
    return element_loss("poisson_loss", p, y, options.agg, [](In got, In want) { return got - xlogy(want, got); });
}

Tensor hinge_loss(const Tensor& p, const Tensor& y, LossOptions options) {
    return element_loss("hinge_loss", p, y, options.agg, [](In got, In want) { return relu(1 - got * want); });
}

Tensor squared_hinge_loss(const Tensor& p, const Tensor& y, LossOptions options) {
    return element_loss("squared_hinge_loss", p, y, options.agg,
                        [](In got, In want) { return square(relu(1 - got * want)); });
}

Tensor focal_loss(const Tensor& p, const Tensor& y, const FocalOptions& options) {
    check_pair("focal_loss", p, y);
    const Index axis = class_axis("focal_loss", options.axis, p.rank());
    const Probability q = Probability::of(p, epsilon("focal_loss", p, options.eps));
    return aggregate(-sum(focus("focal_loss", q, options.gamma) * xlogy(y, q), axis), options.agg);
}

Tensor binary_focal_loss(const Tensor& p, const Tensor& y, const BinaryFocalOptions& options) {
    check_pair("binary_focal_loss", p, y);
    const double eps = epsilon("binary_focal_loss", p, options.eps);
    const Probability q{y * p + (1 - y) * (1 - p) + eps, y * (1 - p) + (1 - y) * p - eps};
    return aggregate(-focus("binary_focal_loss", q, options.gamma) * log_of(q), options.agg);
}

Tensor siamese_contrastive_loss(const Tensor& distance, const Tensor& y, ContrastiveOptions options) {
    check_pair("siamese_contrastive_loss", distance, y);
    check_not_negative("siamese_contrastive_loss", "margin", options.margin);
    return aggregate((1 - y) * square(distance) + y * square(relu(options.margin - distance)), options.agg);
}

Tensor dice_coeff_loss(const Tensor& p, const Tensor& y, DiceOptions options) {
    check_pair("dice_coeff_loss", p, y);
    check_not_negative("dice_coeff_loss", "smooth", options.smooth);
    return sum(square(p - y)) / (sum(square(p)) + sum(square(y)) + options.smooth);
}

Tensor tversky_loss(const Tensor& p, const Tensor& y, TverskyOptions options) {
    check_pair("tversky_loss", p, y);
    check_fraction("tversky_loss", "beta", options.beta);
    const Tensor hits = sum(p * y) + 1;
    const Tensor misses = options.beta * sum(p * (1 - y)) + (1 - options.beta) * sum((1 - p) * y);
    return misses / (hits + misses);
}

Tensor label_smoothing(const Tensor& y, double alpha, ClassOptions options) {
    check_floating("label_smoothing", y);
    check_fraction("label_smoothing", "alpha", alpha);
    const Index classes = y.shape()[class_axis("label_smoothing", options.axis, y.rank())];
    return y * (1 - alpha) + alpha / static_cast<double>(classes);
}

}  // namespace fluxnn
