// The formulas that an `op::Evaluate` can name.
#include <fluxnn/internal/formula.hpp>

namespace fluxnn::detail {
namespace {

template <std::size_t N>
std::array<Formula::Value, N> next_inputs(Formula& f) {
    std::array<Formula::Value, N> values;
    std::ranges::generate(values, [&] { return f.input(); });
    return values;
}

void write_builtin(Formula& f, BuiltinFormula name, bool relu) {
    using enum Formula::ReductionKind;
    const auto activated = [&](Formula::Value x) { return relu ? apply(UnaryOp::relu, x) : x; };
    // Both passes of batch norm's gradient start so. Relu's mask is worked out again from x, which saves reading y.
    const auto before_norm_relu = [&] {
        const auto [dy, x, centre, scale, shift] = next_inputs<5>(f);
        const Formula::Value centred = x - centre;
        return std::array{relu ? apply(BinaryOp::relu_gradient, dy, centred * scale + shift) : dy, centred, scale};
    };
    switch (name) {
        case BuiltinFormula::moments: {
            const Formula::Value x = f.input();
            f.result(x, mean);
            return f.result(x, variance);
        }
        case BuiltinFormula::largest_magnitude: return f.result(apply(UnaryOp::abs, f.input()), max);
        case BuiltinFormula::relu_gradient_and_sum: {
            const auto [dy, y] = next_inputs<2>(f);
            const Formula::Value dz = apply(BinaryOp::relu_gradient, dy, y);
            f.result(dz);
            return f.result(dz, sum);
        }
        case BuiltinFormula::scale_and_shift: {
            const auto [x, scale, shift] = next_inputs<3>(f);
            return f.result(activated(x * scale + shift));
        }
        case BuiltinFormula::norm_scale: {
            const auto [var, eps, weight] = next_inputs<3>(f);
            return f.result(weight / apply(UnaryOp::sqrt, var + eps));
        }
        case BuiltinFormula::normalise: {
            const auto [x, centre, scale, shift] = next_inputs<4>(f);
            return f.result(activated((x - centre) * scale + shift));
        }
        case BuiltinFormula::norm_gradient_sums: {  // -> dbias, dot
            const auto [dz, centred, scale] = before_norm_relu();
            f.result(dz, sum);
            return f.result(dz * centred, sum);
        }
        case BuiltinFormula::norm_gradient_coefficients: {  // -> dweight, by_mean, by_variance
            const auto [dbias, dot, var, eps, count] = next_inputs<5>(f);
            f.result(dot / apply(UnaryOp::sqrt, var + eps));
            f.result(dbias / count);
            return f.result(dot / (var + eps) / count);
        }
        case BuiltinFormula::norm_gradient: {  // -> dx
            const auto [dz, centred, scale] = before_norm_relu();
            const auto [by_mean, by_variance] = next_inputs<2>(f);
            const Formula::Value centred_dz = dz - by_mean;
            return f.result((centred_dz - centred * by_variance) * scale);
        }
        case BuiltinFormula::count: return;
    }
}

}  // namespace

const Formula& builtin_formula(BuiltinFormula name, bool relu) {
    static const auto table = [] {
        std::array<std::array<Formula, 2>, static_cast<std::size_t>(BuiltinFormula::count)> formulas;
        for (std::size_t i = 0; i < formulas.size(); ++i) {
            write_builtin(formulas[i][0], static_cast<BuiltinFormula>(i), false);
            write_builtin(formulas[i][1], static_cast<BuiltinFormula>(i), true);
        }
        return formulas;
    }();
    return table[static_cast<std::size_t>(name)][relu ? 1 : 0];
}

}  // namespace fluxnn::detail
