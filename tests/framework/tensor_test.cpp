#include <fluxnn/arithmetic.hpp>
#include <fluxnn/internal/tensors.hpp>
#include <fluxnn/internal/text.hpp>

#include <algorithm>
#include <fluxnn/searching.hpp>
#include <fluxnn/shapes.hpp>
#include <fluxnn/walk.hpp>
#include <iomanip>

#include "support/check.hpp"

BOOST_AUTO_TEST_SUITE(tensor_test)

using namespace fluxnn;
using namespace test;

static_assert(std::is_convertible_v<int, Ints> && std::is_convertible_v<std::vector<std::size_t>, Ints>);
static_assert(!std::is_constructible_v<Ints, double> && !std::is_constructible_v<Ints, bool>);

BOOST_AUTO_TEST_CASE(handles_share_identity_and_memory) {
    const Tensor x = zeros({2, 2}, on_device());
    const std::vector<Tensor> copies{x};
    const Tensor column = detail::sliced_view(x, 1, 1, 1);
    copyto(column, tensor({2, 1}, {5, 7}));
    BOOST_TEST(copies[0].id() == x.id());
    BOOST_TEST(column.id() != x.id());
    BOOST_TEST(holds(copies[0], {0, 5, 0, 7}));
}

BOOST_AUTO_TEST_CASE(copyto_between_overlapping_views_reads_first) {
    const Tensor x = values({4}, {1, 2, 3, 4});
    copyto(detail::sliced_view(x, 0, 1, 3), detail::sliced_view(x, 0, 0, 3));
    BOOST_TEST(holds(x, {1, 1, 2, 3}));
}

BOOST_AUTO_TEST_CASE(values_read_in_row_major_order_from_any_layout) {
    const Tensor x = detail::with_layout(values({1, 2, 3}, {1, 2, 3, 4, 5, 6}), Layout::channels_last);
    BOOST_TEST(x.strides() == (Ints{6, 1, 2}));
    std::array<float, 6> read{};
    x.copy_to(read);
    BOOST_TEST((read == std::array<float, 6>{1, 2, 3, 4, 5, 6}));
}

BOOST_AUTO_TEST_CASE(int64_keeps_every_digit) {
    constexpr std::int64_t large = (std::int64_t{1} << 60) + 1;
    BOOST_TEST(full({}, large, on_device(DType::int64)).item<std::int64_t>() == large);
}

BOOST_AUTO_TEST_CASE(borrowed_memory_is_not_copied) {
    std::array<float, 2> memory{1, 2};
    const Tensor x = borrow(memory.data(), {2});
    memory[1] = 9;
    BOOST_TEST(holds(x, {1, 9}));
    BOOST_TEST(throws<ArgumentError>([&] { copyto(borrow(std::as_const(memory).data(), {2}), x); }, "const"));
}

BOOST_AUTO_TEST_CASE(bad_shapes_and_values_are_refused) {
    BOOST_TEST(throws<ShapeError>([] { tensor({2, 2}, {1, 2, 3}); }, "needs 4 values, got 3"));
    BOOST_TEST(throws<ShapeError>([] { zeros({-1}); }, "negative"));
    BOOST_TEST(throws<ShapeError>([] { zeros({1LL << 40, 1LL << 40}); }, "too large"));
    BOOST_TEST(throws<ShapeError>([] { zeros({2}).item<float>(); }, "expected 1 element"));
    BOOST_TEST(throws<ArgumentError>([] { Tensor().shape(); }, "none"));
    BOOST_TEST(throws<ArgumentError>([] { tensor<std::uint8_t>({1}, {256}); }, "256"));
}

BOOST_AUTO_TEST_CASE(prints_type_shape_and_values) {
    using detail::text;
    BOOST_TEST(text(full({}, 1.5)) == "float32() 1.5");
    BOOST_TEST(text(zeros({2, 0})) == "float32(2, 0)");
    BOOST_TEST(text(arange(4)) == "int64(4) [0, 1, 2, 3]");
    BOOST_TEST(text(arange(21)) == "int64(21) [0, 1, 2, ..., 18, 19, 20]");
    BOOST_TEST(text(tensor({2, 2}, {-10, 2, 0.25, 4.5})) == "float32(2, 2)\n[[-10,    2  ],\n [  0.25, 4.5]]");
    BOOST_TEST(text(tensor({2, 1, 2}, {1, 2, 30, 4})) == "float32(2, 1, 2)\n[[[ 1, 2]],\n\n [[30, 4]]]");
    BOOST_TEST(text(std::fixed, std::setprecision(2), tensor({2}, {1, 0.126})) == "float32(2) [1.00, 0.13]");
}

BOOST_AUTO_TEST_CASE(a_small_table_prints_whole_and_a_large_one_in_short) {
    BOOST_TEST(std::ranges::count(detail::text(full({10, 10}, 7, on_device())), '7') == 100);
    BOOST_TEST(std::ranges::count(detail::text(full({30, 10}, 7)), '7') == 60);
    BOOST_TEST(std::ranges::count(detail::text(full({20, 20, 20}, 7)), '7') == 216);
    BOOST_TEST(detail::text(ones({21, 1})) == "float32(21, 1)\n[[1],\n [1],\n [1],\n ...,\n [1],\n [1],\n [1]]");
}

BOOST_AUTO_TEST_CASE(freed_memory_is_reused_until_released) {
    const auto work = [] { ones({1000}, on_device()); };
    work();
    const MemoryStats warm = memory_stats(device());
    work();
    BOOST_TEST(memory_stats(device()).system_allocations == warm.system_allocations);
    BOOST_TEST(warm.bytes_cached >= 4000U);
    release_cached_memory(device());
    BOOST_TEST(memory_stats(device()).bytes_cached == 0U);
}

#if SIZE_MAX == UINT32_MAX
// Each of these sizes would be a small one if it lost its upper bits.
BOOST_AUTO_TEST_CASE(a_size_beyond_32_bits_is_refused) {
    constexpr std::int64_t past = std::int64_t{1} << 32;
    BOOST_TEST(throws<DeviceError>([] { zeros({past / 4 + 1}); }, "out of memory"));
    BOOST_TEST(throws<DeviceError>([] { zeros({past + 1}, {.dtype = DType::uint8}); }, "out of memory"));
    BOOST_TEST(throws<DeviceError>([] { broadcast_to(ones({1}), {past + 1}).to_vector<float>(); }, "out of memory"));
    BOOST_TEST(throws<DeviceError>([] { bincount(arange(1) + (past + 1)); }, "out of memory"));
}
#endif

// Python's repr gives the digits, and std::to_chars the choice of the shorter notation.
BOOST_AUTO_TEST_CASE(a_number_in_a_name_has_the_same_text_on_every_system) {
    for (const auto& [number, words] : {std::pair{0.1, "0.1"},
                                        {-2.5, "-2.5"},
                                        {0.0, "0"},
                                        {120000.0, "120000"},
                                        {1e5, "1e+05"},
                                        {1e-3, "0.001"},
                                        {1e-4, "1e-04"},
                                        {0.1 + 0.2, "0.30000000000000004"}}) {
        BOOST_TEST(detail::shortest_text(number) == words);
    }
}

BOOST_AUTO_TEST_SUITE_END()
