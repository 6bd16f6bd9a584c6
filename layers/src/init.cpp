#include <fluxnn/init.hpp>

#include <cmath>
#include <numbers>

#include "common.hpp"

namespace fluxnn {

using namespace detail;

namespace {

constexpr double sqrt2 = std::numbers::sqrt2;

struct Fans {
    double in = 1;
    double out = 1;

    explicit Fans(const Shape& shape) {
        if (element_count(shape) > 0 && !shape.empty()) {
            const auto kernel = static_cast<double>(element_count(shape.from(2)));
            in = shape.size() > 1 ? kernel * shape[1] : 1;
            out = kernel * shape[0];
        }
    }
};

double gain_of(std::string_view caller, const GainOptions& options, double usual = 1) {
    const double gain = options.gain.value_or(usual);
    check_finite(caller, "gain", gain);
    return gain;
}

Tensor uniform_within(double bound, const Shape& shape, const Rng& rng) {
    return (rand(shape, {.rng = rng}) - 0.5) * (2 * bound);
}

double normal_cdf(double x) { return std::erfc(-x / sqrt2) / 2; }

/// The inverse of `normal_cdf`, by Newton's method on its logarithm, which converges from the left without overshoot.
double normal_quantile(double p) {
    if (p > 0.5) {
        return -normal_quantile(1 - p);
    }
    const double log_p = std::log(std::max(p, 1e-300));
    double x = -std::sqrt(-2 * log_p);
    double step = 1;
    while (step > 1e-5) {
        const double cdf = normal_cdf(x);
        step = (log_p - std::log(cdf)) * cdf * std::exp(x * x / 2) * sqrt2 / std::numbers::inv_sqrtpi;
        x += step;
    }
    return x;
}

template <class Options>
Init with_options(Tensor (*rule)(const Shape&, const Options&), const Options& options) {
    return [=](const Shape& shape) { return rule(shape, options); };
}

/// Gram-Schmidt, by halves so that nearly all the work is in large products. It gives the Q of a QR decomposition whose
/// R has a positive diagonal, which for normal rows is uniform over the orthogonal matrices.
Tensor orthonormal_rows(const Tensor& rows) {
    const Index count = rows.shape()[0];
    if (count == 1) {
        return rows / sqrt(sum(square(rows)));
    }
    const Tensor upper = orthonormal_rows(slice(rows, 0, 0, count / 2));
    // Twice, since rounding leaves a little of what the first pass takes away.
    Tensor lower = slice(rows, 0, count / 2, count);
    for (int pass = 0; pass < 2; ++pass) {
        lower = lower - matmul(matmul(lower, transpose(upper)), upper);
    }
    return cat({upper, orthonormal_rows(lower)}, 0);
}

}  // namespace

Init::Init(Tensor (*function)(const Shape&)) : function_(function) { check_function("init", function_); }

Tensor Init::operator()(const Shape& shape) const {
    check_function("init", function_);
    element_count(shape);  // refuses a bad shape before the user's function allocates for it
    Tensor result = function_(shape);
    check_floating("init", result);
    check_shape("init", "the result", result, shape);
    return result;
}

Tensor glorot_uniform(const Shape& shape, const GainOptions& options) {
    const Fans fans(shape);
    return uniform_within(gain_of("glorot_uniform", options) * std::sqrt(6 / (fans.in + fans.out)), shape, options.rng);
}

Tensor glorot_normal(const Shape& shape, const GainOptions& options) {
    const Fans fans(shape);
    const double deviation = gain_of("glorot_normal", options) * std::sqrt(2 / (fans.in + fans.out));
    return randn(shape, {.rng = options.rng}) * deviation;
}

Tensor kaiming_uniform(const Shape& shape, const GainOptions& options) {
    const double bound = gain_of("kaiming_uniform", options, sqrt2) * std::sqrt(3 / Fans(shape).in);
    return uniform_within(bound, shape, options.rng);
}

Tensor kaiming_normal(const Shape& shape, const GainOptions& options) {
    const double deviation = gain_of("kaiming_normal", options, sqrt2) / std::sqrt(Fans(shape).in);
    return randn(shape, {.rng = options.rng}) * deviation;
}

Tensor truncated_normal(const Shape& shape, const TruncatedNormalOptions& options) {
    const auto& [rng, centre, deviation, lo, hi] = options;
    check_not_negative("truncated_normal", "std", deviation);
    // The distribution function is precise in the left tail only, so an interval on the right is mirrored.
    const double step = lo > centre ? -deviation : deviation;
    const double first = normal_cdf((lo - centre) / step);
    const double last = normal_cdf((hi - centre) / step);
    const bool has_mass = lo < hi && std::abs(last - first) > 1e-290;  // false for NaN
    if (!has_mass) {
        throw ArgumentError("truncated_normal", text("a normal with mean ", centre, " and std ", deviation,
                                                     " has no mass between lo = ", lo, " and hi = ", hi));
    }
    std::vector<double> values = rand(shape, {.dtype = DType::float64, .rng = rng}).to_vector<double>();
    for (double& value : values) {
        value = std::clamp(centre + step * normal_quantile(first + value * (last - first)), lo, hi);
    }
    return tensor(shape, values);
}

Tensor lecun_normal(const Shape& shape, const GainOptions& options) {
    const double deviation = std::abs(gain_of("lecun_normal", options)) / std::sqrt(Fans(shape).in);
    return truncated_normal(shape, {.rng = options.rng, .std = deviation});
}

Tensor orthogonal(const Shape& shape, const GainOptions& options) {
    const double gain = gain_of("orthogonal", options);
    if (shape.size() < 2) {
        throw ShapeError("orthogonal", text("expected two or more axes, got shape ", shape));
    }
    const Index count = element_count(shape);
    if (count == 0) {
        return zeros(shape);
    }
    const Index rows = shape[0];
    const Index columns = count / rows;
    const Tensor tall = randn({std::max(rows, columns), std::min(rows, columns)}, {.rng = options.rng});
    const Tensor basis = gain * orthonormal_rows(transpose(cast(tall, DType::float64)));
    return reshaped(copy_of(rows < columns ? basis : transposed_view(basis), DType::float32, Layout::channels_first),
                    shape);
}

Tensor sparse_init(const Shape& shape, const SparseOptions& options) {
    if (!options.sparsity) {
        throw ArgumentError("sparse_init", "the sparsity is required, as in {.sparsity = 0.9}");
    }
    check_fraction("sparse_init", "sparsity", *options.sparsity);
    check_not_negative("sparse_init", "std", options.std);
    if (shape.size() != 2) {
        throw ShapeError("sparse_init", text("expected the shape of a matrix, got ", shape));
    }
    const auto zero_count = static_cast<Index>(std::ceil(*options.sparsity * shape[0]));
    const Tensor shuffled_rows = argsort(rand(shape, {.rng = options.rng}), 0);
    return where(shuffled_rows < zero_count, 0, randn(shape, {.rng = options.rng}) * options.std);
}

Tensor identity_init(const Shape& shape, const IdentityOptions& options) {
    check_finite("identity_init", "gain", options.gain);
    if (options.shift.size() > shape.size()) {
        throw ArgumentError("identity_init", text("shift ", options.shift, " has more axes than shape ", shape));
    }
    Tensor result = zeros(shape);
    if (shape.size() < 2 || result.size() == 0) {
        return result;
    }
    for (Index channel = 0; channel < std::min(shape[0], shape[1]); ++channel) {
        Index offset = 0;
        for (Index axis = 0; axis < shape.size(); ++axis) {
            const Index position = axis < 2 ? channel : (shape[axis] - 1) / 2;
            const Index shift = axis < options.shift.size() ? options.shift[axis] % shape[axis] : 0;
            offset += floor_mod(position + shift, shape[axis]) * result.strides()[axis];
        }
        elements<float>(result)[offset] = static_cast<float>(options.gain);
    }
    return result;
}

Init glorot_uniform(const GainOptions& options) { return with_options<GainOptions>(glorot_uniform, options); }
Init glorot_normal(const GainOptions& options) { return with_options<GainOptions>(glorot_normal, options); }
Init kaiming_uniform(const GainOptions& options) { return with_options<GainOptions>(kaiming_uniform, options); }
Init kaiming_normal(const GainOptions& options) { return with_options<GainOptions>(kaiming_normal, options); }
Init truncated_normal(const TruncatedNormalOptions& options) {
    return with_options<TruncatedNormalOptions>(truncated_normal, options);
}
Init lecun_normal(const GainOptions& options) { return with_options<GainOptions>(lecun_normal, options); }
Init orthogonal(const GainOptions& options) { return with_options<GainOptions>(orthogonal, options); }
Init sparse_init(const SparseOptions& options) { return with_options<SparseOptions>(sparse_init, options); }
Init identity_init(const IdentityOptions& options) { return with_options<IdentityOptions>(identity_init, options); }

Tensor ones32(const Shape& shape) { return ones(shape); }
Tensor zeros32(const Shape& shape) { return zeros(shape); }
Tensor rand32(const Shape& shape) { return rand(shape); }
Tensor randn32(const Shape& shape) { return randn(shape); }

}  // namespace fluxnn
