#include <fluxnn/fluxnn.hpp>
#include <fluxnn/internal/text.hpp>
#include <fluxnn/linalg.hpp>

#include "support/reference_cases.hpp"

BOOST_AUTO_TEST_SUITE(linalg_test)

using namespace fluxnn;
using namespace test;

namespace {

/// Squares hide the signs of vectors, which are not unique.
template <class Factors>
Tensor squares_of(const Factors& factors) {
    return std::apply([](const auto&... parts) { return square(cat({reshape(parts, {parts.size()})...}, 0)); },
                      factors);
}

Calls calls() {
    Calls table{
        {"solve", CALL(solve(x[0], x[1]))},
        {"solve by one matrix", CALL(solve(x[0], x[1]))},
        {"solve a vector", CALL(solve(x[0], x[1]))},
        {"inv", CALL(inv(x[0]))},
        {"logabsdet", CALL(logabsdet(x[0]).first * logabsdet(x[0]).second)},
        {"cholesky", CALL(cholesky(matmul(x[0], transpose(x[0]))))},
        {"eigh", CALL(squares_of(eigh(x[0] + transpose(x[0]))))},
        {"eigenvalues", CALL(eigh(x[0] + transpose(x[0])).first)},
        {"singular values", CALL(std::get<1>(svd(x[0])))},
    };
    for (const std::string size : {"3 3", "4 2", "2 4", "1 1", "3 1", "1 3"}) {
        table["qr " + size] = CALL(squares_of(qr(x[0])));
        table["svd " + size] = CALL(squares_of(svd(x[0])));
    }
    return table;
}

}  // namespace

BOOST_AUTO_TEST_CASE(values_and_gradients_are_pytorchs) { check_reference_values("linalg.jsonl", calls()); }
BOOST_AUTO_TEST_CASE(second_derivatives_agree_with_differences) { check_second_derivatives("linalg.jsonl", calls()); }
BOOST_AUTO_TEST_CASE(plans_and_bare_shapes_give_the_same) { check_plans_and_shapes("linalg.jsonl", calls()); }

BOOST_AUTO_TEST_CASE(larger_factors_multiply_to_their_matrix) {
    for (const Shape& shape : {Shape{2, 40, 23}, Shape{23, 40}}) {
        const Tensor a = randn(shape, on_device(DType::float64));
        const auto [q, r] = qr(a);
        BOOST_TEST(close(matmul(q, r), a, 1e-12));
        BOOST_TEST(close(triu(r), r, 0));
        const auto [u, s, vt] = svd(a);
        BOOST_TEST(close(matmul(u * unsqueeze(s, -2), vt), a, 1e-12));
        const Tensor gram = matmul(transpose(a), a) + eye(shape[-1], options_of(a));
        const auto [scales, vectors] = eigh(tril(gram));
        BOOST_TEST(close(matmul(vectors * unsqueeze(scales, -2), transpose(vectors)), gram, 1e-11));
        BOOST_TEST(close(matmul(cholesky(tril(gram)), transpose(cholesky(gram))), gram, 1e-12));
    }
}

BOOST_AUTO_TEST_CASE(a_bad_matrix_is_named) {
    const Tensor pair = values({2, 2, 2}, {2, 0, 0, 1, 1, 2, 2, 4});
    BOOST_TEST(throws<ArgumentError>([&] { inv(pair); }, "inv: the matrix at batch entry 1 is singular"));
    BOOST_TEST(throws<ArgumentError>(
        [&] {
            solve(unsqueeze(pair, 0), values({2}, {1, 1}));
        },
        "entry (0, 1) is singular"));
    BOOST_TEST(throws<ArgumentError>([&] { cholesky(pair); }, "entry 1 is not positive definite"));
    BOOST_TEST(throws<ArgumentError>([&] { svd(pair / (pair - 4)); }, "entry 1 holds a NaN or an infinity"));
    for (const DType dtype : {DType::float32, DType::float64}) {  // rounding leaves its last pivot a little off 0
        BOOST_TEST(throws<ArgumentError>([&] { inv(values({3, 3}, {1, 2, 3, 4, 5, 6, 7, 8, 9}, dtype)); }, "singular"));
    }
    BOOST_TEST(holds(inv(values({2, 2}, {1e-20, 0, 0, 1})), {1e20, 0, 0, 1}));
    BOOST_TEST(holds(logabsdet(pair).first, {std::log(2.0), -HUGE_VAL}));
    BOOST_TEST(holds(logabsdet(pair).second, {1, 0}));
    BOOST_TEST(throws<ShapeError>([] { eigh(values({1, 2}, {1, 2})); }, "square"));
    BOOST_TEST(throws<ShapeError>([&] { solve(pair, values({3}, {1, 2, 3})); }, "right side"));
    BOOST_TEST(throws<ArgumentError>([&] { qr(cast<std::int64_t>(pair)); }, "int64"));
    BOOST_TEST(throws<ArgumentError>([&] { solve(pair, f64(pair)); }, "float64"));
}

BOOST_AUTO_TEST_CASE(empty_matrices_and_batches_pass) {
    BOOST_TEST(inv(zeros({0, 3, 3}, on_device())).shape() == (Shape{0, 3, 3}));
    BOOST_TEST(solve(eye(2, on_device()), zeros({2, 0}, on_device())).shape() == (Shape{2, 0}));
    const auto [logarithm, sign] = logabsdet(zeros({0, 0}, on_device()));
    BOOST_TEST(holds(stack({logarithm, sign}), {0, 1}));
}

BOOST_AUTO_TEST_CASE(a_step_fits_a_covariance_and_survives_a_singular_one) {
    const Tensor root = eye(2, on_device());
    const auto surprise = [](const Tensor& l, const Tensor& x) {
        return sum(square(solve(l, x))) / 2 + logabsdet(l).first * x.shape()[1];
    };
    TrainStep step(surprise, root, setup(Descent(0.2), root));
    const Tensor x = values({2, 2}, {2, 0, 2, 2});
    for (int i = 0; i < 150; ++i) {
        step(x);
    }
    BOOST_TEST(holds(matmul(root, transpose(root)), {2, 2, 2, 4}, 1e-3));  // x xᵀ / 2
    copyto(root, ones_like(root));
    BOOST_TEST(throws<ArgumentError>([&] { step(x); }, "singular"));
    BOOST_TEST(holds(root, {1, 1, 1, 1}));
}

BOOST_AUTO_TEST_SUITE_END()
