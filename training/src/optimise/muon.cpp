// Muon needs matrix products, so it is written in ops, and has no kernel.
#include <fluxnn/arithmetic.hpp>
#include <fluxnn/convert.hpp>
#include <fluxnn/creation.hpp>
#include <fluxnn/internal/layer_support.hpp>
#include <fluxnn/internal/recipe.hpp>
#include <fluxnn/products.hpp>
#include <fluxnn/reductions.hpp>
#include <fluxnn/shapes.hpp>

#include <cmath>

namespace fluxnn {

using namespace detail;

namespace {

struct MuonRule {
    RuleArrays init(const Tensor& x) const {
        if (x.rank() != 2) {
            throw ShapeError("Muon", text("expected a matrix, got shape ", x.shape(),
                                          ". Give the other parameters another rule: setup(AdamW(), model, "
                                          "{{matrices, Muon()}})."));
        }
        const auto number = [](double value) { return full({}, value, {DType::float64}); };
        return {{"mean", zeros_like(x)},
                {"eta", number(eta)},
                {"rho", number(options.rho)},
                {"lambda", number(options.lambda)}};
    }

    Tensor apply(RuleArrays& arrays, const Tensor& x, const Tensor& gradient) const {
        const auto number = [&](const char* name) { return cast(arrays.at(name), x.dtype()); };
        const Tensor rest = cast(1 - arrays.at("rho"), x.dtype());
        Tensor& mean = arrays.at("mean");
        mean = mean + (gradient - mean) * rest;
        const Tensor direction = orthogonalised(options.nesterov ? mean + (gradient - mean) * rest : mean);
        const auto rows = static_cast<double>(x.shape()[0]);
        const auto columns = static_cast<double>(x.shape()[1]);
        const double gain =
            options.match_adamw ? 0.2 * std::sqrt(std::max(rows, columns)) : std::sqrt(std::max(1.0, rows / columns));
        return (direction * gain + x * number("lambda")) * number("eta");
    }

    /// Moves the singular values towards 1, by a polynomial in the smaller of the two Gram matrices.
    Tensor orthogonalised(Tensor m) const {
        const auto [a, b, c] = options.coefficients;
        const bool is_tall = m.shape()[0] > m.shape()[1];
        m = m / maximum(norm(m), options.eps);
        for (Index step = 0; step < options.steps; ++step) {
            const Tensor gram = is_tall ? matmul(transpose(m), m) : matmul(m, transpose(m));
            const Tensor factor = matmul(gram, gram) * c + gram * b;
            m = (is_tall ? matmul(m, factor) : matmul(factor, m)) + m * a;
        }
        return m;
    }

    std::string describe() const {
        const MuonOptions usual;
        const auto listed = [](const std::array<double, 3>& values) { return text('{', comma_list(values), '}'); };
        return Call("Muon", eta)
            .option("rho", options.rho, usual.rho)
            .option("nesterov", options.nesterov, usual.nesterov)
            .option("lambda", options.lambda, usual.lambda)
            .option("steps", options.steps, usual.steps)
            .option("coefficients", listed(options.coefficients), listed(usual.coefficients))
            .option("eps", options.eps, usual.eps)
            .option("match_adamw", options.match_adamw, usual.match_adamw);
    }

    double eta;
    MuonOptions options;
};

Recipe muon(double eta, const MuonOptions& options) {
    check_number("Muon", "eta", eta);
    check_number("Muon", "rho", options.rho);
    check_number("Muon", "lambda", options.lambda);
    check_positive("Muon", "eps", options.eps);
    for (const double coefficient : options.coefficients) {
        check_finite("Muon", "a coefficient", coefficient);
    }
    if (options.steps < 0 || options.steps >= 100) {
        throw ArgumentError("Muon", text("steps must be from 0 to 99, got ", options.steps));
    }
    Recipe recipe = Optimiser(MuonRule{eta, options}).recipe();
    recipe.stages[0].is_ours = true;
    return recipe;
}

}  // namespace

Muon::Muon(double eta, const MuonOptions& options) : Optimiser(muon(eta, options)) {}

}  // namespace fluxnn
