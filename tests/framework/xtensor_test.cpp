#include <fluxnn/internal/tensors.hpp>
#include <fluxnn/xtensor.hpp>

#include "support/check.hpp"

BOOST_AUTO_TEST_SUITE(xtensor_test)

using namespace fluxnn;
using namespace test;

BOOST_AUTO_TEST_CASE(expressions_come_in_and_arrays_go_out) {
    const xt::xarray<double, xt::layout_type::column_major> columns{{1, 2, 3}, {4, 5, 6}};
    const Tensor x = from_xtensor(2 * columns);
    BOOST_TEST(x.dtype() == DType::float64);
    BOOST_TEST(close(x, tensor({2, 3}, {2, 4, 6, 8, 10, 12})));
    BOOST_TEST(to_xtensor<float>(detail::copy_to_device(x, device()))(1, 0) == 8);
}

BOOST_AUTO_TEST_CASE(a_view_follows_the_tensor_in_any_layout) {
    const Tensor x = detail::with_layout(zeros({1, 2, 3}), Layout::channels_last);
    const auto view = xtensor_view<float>(x);
    copyto(x, tensor({1, 2, 3}, {1, 2, 3, 4, 5, 6}));
    BOOST_TEST(view(0, 1, 0) == 4);
    BOOST_TEST(throws<ArgumentError>([&] { xtensor_view<double>(x); }, "holds float32"));
}

BOOST_AUTO_TEST_SUITE_END()
