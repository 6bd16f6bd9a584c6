// A device's chosen path against its general one: on a GPU, cuDNN and cuBLAS against our own kernels and the CPU.
#include <fluxnn/gpu.hpp>
#include <fluxnn/internal/backend.hpp>
#include <fluxnn/internal/context.hpp>
#include <fluxnn/internal/even_padding.hpp>
#include <fluxnn/internal/on_exit.hpp>

#include <fstream>
#include <nlohmann/json.hpp>
#include <set>

#include "support/check.hpp"

BOOST_AUTO_TEST_SUITE(backend_test)

using namespace fluxnn;
using namespace fluxnn::detail;

namespace {

constexpr std::array layouts{Layout::channels_first, Layout::channels_last};
constexpr std::array passes{ConvPass::forward, ConvPass::data, ConvPass::filter};

bool on_gpu() { return test::device() != Device::cpu(); }

auto needs_gpu() {
    return boost::unit_test::precondition([](auto /*test*/) { return on_gpu(); });
}

Backend& general_path(Device device) {
    const UseGeneralPath general;
    return backend(device);
}

/// The CPU's tuned kernels take one layout only, and have a suite of their own.
Backend& chosen_path() { return on_gpu() ? backend(test::device()) : general_path(Device::cpu()); }

void run_op(Backend& kernels, const Op& how, Operands outputs, Operands inputs) {
    kernels.run({"test", how, outputs, inputs});
}

void run_conv(Backend& kernels, const ConvCall& call, const Epilogue& epilogue = {}) {
    run_op(kernels, op::Convolve{call.pass, call.geometry, epilogue.relu}, call.result(), call.inputs(epilogue.bias));
}

Tensor noise(const Shape& shape, DType dtype, Layout layout = Layout::channels_first) {
    return with_layout(randn(shape, test::on_device(dtype)), layout);
}

/// How many calls cuDNN has taken, and if `or_reported`, also those that were reported as fall-backs. A card has to
/// serve the usual cases, and may leave us the rest.
Index calls_taken(bool or_reported) {
    Index calls = context.cudnn_calls;
    for (const GpuFallback& fallback : gpu_fallbacks()) {
        calls += or_reported ? fallback.calls : 0;
    }
    return calls;
}

bool is_unusual(const Tensor& image) { return image.dtype() == DType::float64 || image.rank() > 4; }

double tolerance(DType dtype) { return dtype == DType::float32 ? 1e-4 : 1e-9; }

Ints list(const nlohmann::json& values) { return values.get<std::vector<Index>>(); }

std::vector<nlohmann::json> reference_cases(std::string_view op) {
    std::vector<nlohmann::json> cases;
    for (const std::string_view name : {op, std::string_view("traps")}) {
        std::ifstream file(test::data_file("reference/" + std::string(name) + ".jsonl"));
        for (std::string line; std::getline(file, line);) {
            if (const nlohmann::json found = nlohmann::json::parse(line); found["op"] == op) {
                cases.push_back(found);
            }
        }
    }
    return cases;
}

Geometry geometry_of(const nlohmann::json& args, const Shape& input, const Shape& output) {
    Geometry geometry{static_cast<int>(input.size()) - 2};
    for (int i = 0; i < geometry.rank; ++i) {
        geometry.axes[i] = {input[i + 2],        output[i + 2],      args["kernel"][i],     args["stride"][i],
                            args["dilation"][i], args["pad"][2 * i], args["pad"][2 * i + 1]};
    }
    return geometry;
}

/// Calls `check` with every pass of every reference convolution, on random data, and with the CPU's result for it.
void for_each_convolution(DType dtype, const std::function<void(const ConvCall&, const Tensor&)>& check) {
    int count = 0;
    for (const std::string_view op : {"conv", "conv_transpose"}) {
        for (const nlohmann::json& found : reference_cases(op)) {
            const Shape given = list(found["inputs"]["x"]["shape"]);
            const Shape made = list(found["y"]["shape"]);
            const Shape& x = op == "conv" ? given : made;
            const Shape& y = op == "conv" ? made : given;
            const ConvGeometry geometry{geometry_of(found["args"], x, y), found["args"]["groups"]};
            BOOST_TEST_INFO_SCOPE(op << ' ' << found["args"] << " on " << given << ' ' << dtype);
            ++count;
            for (const Layout layout : layouts) {
                for (const ConvPass pass : passes) {
                    const ConvCall call{pass, noise(x, dtype, layout),
                                        noise(list(found["inputs"]["weight"]["shape"]), dtype), noise(y, dtype, layout),
                                        geometry};
                    const ConvCall on_cpu{pass, copy_to_device(call.x, {}), copy_to_device(call.weight, {}),
                                          copy_to_device(call.y, {}), geometry};
                    run_conv(general_path({}), on_cpu);
                    check(call, on_cpu.result());
                }
            }
        }
    }
    BOOST_TEST(count > 240);
}

}  // namespace

BOOST_AUTO_TEST_CASE(every_op_has_a_name_of_its_own) {
    const auto names = []<class... Kinds>(std::type_identity<std::variant<Kinds...>>) {
        return std::set{Kinds::facts.name...};
    }(std::type_identity<Op>());
    BOOST_TEST(names.size() == std::variant_size_v<Op>);
}

BOOST_AUTO_TEST_CASE(ops_say_what_they_mix_and_whether_they_can_fail) {
    const Tensor x = empty({2, 3, 4, 5}, DType::float32, Device::shape_only());
    const auto mixed = [&](const Op& how) { return OpCall{"test", how, x, x}.mixed_axes().list(); };
    const Geometry wide{2, {AxisGeometry{4, 4}, AxisGeometry{5, 5, 3, 1, 1, 1, 1}}};
    BOOST_TEST(mixed(op::Unary{UnaryOp::exp}).empty());
    BOOST_TEST(mixed(op::Cumsum{2}) == Ints({2}));
    BOOST_TEST(mixed(op::Pool{{wide}}) == Ints({3}));
    BOOST_TEST(mixed(op::Convolve{ConvPass::forward, {wide}}) == Ints({1, 3}));
    BOOST_TEST(mixed(op::BatchNorm{0, false}) == Ints({0, 2, 3}));
    BOOST_TEST(mixed(op::PadConstant{{0, 0, 0, 0, 0, 1, 0, 0}, {0}}) == Ints({2}));
    const auto can_fail = [&](const Op& how) { return OpCall{"test", how, x, x}.can_fail(); };
    BOOST_TEST(can_fail(op::Gather{0, false}));
    BOOST_TEST(!can_fail(op::Gather{0, true}));
}

BOOST_AUTO_TEST_CASE(padding_and_cropping_give_every_convolution_even_padding) {
    int copies = 0;
    for_each_convolution(DType::float64, [&](const ConvCall& call, const Tensor& expected) {
        bool was_even = true;
        with_even_padding(call, [&](const ConvCall& even) {
            for (const AxisGeometry& axis : even.geometry.window.axes) {
                was_even &= axis.before == axis.after &&
                            axis.output == (axis.input + 2 * axis.before - axis.span()) / axis.stride + 1;
            }
            copies += even.x.id() != call.x.id() ? 1 : 0;
            run_conv(general_path(test::device()), even);
        });
        BOOST_TEST(was_even);
        BOOST_TEST(test::close(call.result(), expected, 1e-12));
    });
    BOOST_TEST(copies > 0);
}

BOOST_AUTO_TEST_CASE(even_padding_copies_only_what_it_must) {
    const auto input_seen = [](const AxisGeometry& axis) {
        const ConvCall call{ConvPass::forward,
                            noise({1, 1, axis.input}, DType::float32),
                            {},
                            noise({1, 1, axis.output}, DType::float32),
                            {{1, {axis}}}};
        Index length = 0;
        with_even_padding(call, [&](const ConvCall& even) { length = even.x.id() == call.x.id() ? 0 : even.x.size(); });
        return length;
    };
    BOOST_TEST(input_seen({.input = 8, .output = 8, .kernel = 3, .before = 1, .after = 1}) == 0);
    BOOST_TEST(input_seen({.input = 8, .output = 4, .kernel = 3, .stride = 2, .before = 1, .after = 0}) == 0);
    BOOST_TEST(input_seen({.input = 8, .output = 4, .kernel = 3, .stride = 2, .before = 0, .after = 1}) == 9);
    BOOST_TEST(input_seen({.input = 8, .output = 8, .kernel = 4, .before = 1, .after = 2}) == 9);
}

BOOST_AUTO_TEST_CASE(cudnn_takes_every_reference_convolution_that_has_no_kernel_of_ours, *needs_gpu()) {
    for (const DType dtype : {DType::float32, DType::float64}) {
        for_each_convolution(dtype, [&](const ConvCall& call, const Tensor& expected) {
            const Index calls = calls_taken(is_unusual(call.x));
            run_conv(chosen_path(), call);
            const Index groups = call.geometry.groups;
            const bool is_ours = groups > 1 && call.x.shape()[1] == groups && call.y.shape()[1] == groups &&
                                 call.pass != ConvPass::filter && call.geometry.window.rank <= 2 &&
                                 call.layout() == Layout::channels_last;
            BOOST_TEST(calls_taken(is_unusual(call.x)) == calls + (is_ours ? 0 : 1));
            BOOST_TEST(test::close(call.result(), expected, tolerance(dtype)));
        });
    }
}

BOOST_AUTO_TEST_CASE(cudnn_pools_as_our_kernel_does, *needs_gpu()) {
    for (const PoolKind kind : {PoolKind::mean_with_padding, PoolKind::mean_without_padding}) {
        for (const nlohmann::json& found : reference_cases("mean_pool")) {
            const Shape input = list(found["inputs"]["x"]["shape"]);
            const Shape output = list(found["y"]["shape"]);
            const PoolGeometry pool{geometry_of(found["args"], input, output), kind};
            const bool both_apply = std::ranges::all_of(pool.window.axes, [&](const AxisGeometry& axis) {
                return axis.dilation == 1 && axis.kernel <= axis.input + 2 * axis.before &&
                       (axis.before == axis.after || kind == PoolKind::mean_without_padding);
            });
            BOOST_TEST_INFO_SCOPE(found["args"] << " on " << input << ", kind " << static_cast<int>(kind));
            for (const auto& [layout, dtype] : {std::pair{layouts[0], DType::float64}, {layouts[1], DType::float32}}) {
                const Tensor x = noise(input, dtype, layout);
                const Tensor dy = noise(output, dtype, layout);
                const auto results = [&](Backend& kernels) {
                    std::array both{empty_like(dy), empty_like(x)};
                    run_op(kernels, op::Pool{pool}, both[0], {x, x});
                    run_op(kernels, op::PoolGradient{pool}, both[1], {dy, x});
                    return both;
                };
                const bool may_fall_back = !both_apply || is_unusual(x);
                const Index calls = calls_taken(may_fall_back);
                const auto ours = results(general_path(test::device()));
                const auto chosen = results(chosen_path());
                BOOST_TEST(calls_taken(may_fall_back) == calls + 2);
                BOOST_TEST(test::close(chosen[0], ours[0], tolerance(dtype)));
                BOOST_TEST(test::close(chosen[1], ours[1], tolerance(dtype)));
            }
        }
    }
}

BOOST_AUTO_TEST_CASE(a_convolution_with_a_bias_and_a_relu_keeps_nan, *needs_gpu()) {
    const AxisGeometry axis{6, 6, 3, 1, 1, 1, 1};
    const ConvGeometry geometry{{2, {axis, axis}}};
    const Tensor bias = test::values({8}, {1, -1, NAN, 0, 2, -2, 3, -3});
    for (const Layout layout : layouts) {
        const Tensor x = noise({2, 8, 6, 6}, DType::float32, layout);
        const Tensor weight = noise({8, 8, 3, 3}, DType::float32);
        const auto result = [&](Backend& kernels) {
            Tensor y = empty_like(x);
            run_conv(kernels, {ConvPass::forward, x, weight, y, geometry}, {bias, true});
            return y;
        };
        BOOST_TEST(test::close(result(chosen_path()), result(general_path(test::device())), 1e-4));
    }
}

BOOST_AUTO_TEST_CASE(a_convolution_takes_views_at_any_offset) {
    const Tensor memory = test::values({10}, {0, 1, 2, 3, 4, 1, -1, 0, 0, 0});
    const auto part = [&](Index start, Index count) {
        return strided_view(memory, {1, 1, count}, {count, count, 1}, start);
    };
    run_conv(chosen_path(), {ConvPass::forward, part(1, 4), part(5, 2), part(7, 3), {{1, {AxisGeometry{4, 3, 2}}}}});
    BOOST_TEST(test::holds(memory, {0, 1, 2, 3, 4, 1, -1, -1, -1, -1}));
}

BOOST_AUTO_TEST_CASE(products_take_any_strides) {
    for (const DType dtype : {DType::float32, DType::float64}) {
        const auto forms = [&](Index rows, Index columns) {
            const Tensor wide = noise({2, 2 * rows + 1, 2 * columns + 1}, dtype);
            const Ints& steps = wide.strides();
            const Shape shape{2, rows, columns};
            return std::array{noise(shape, dtype),
                              transposed_view(noise({2, columns, rows}, dtype)),
                              strided_view(wide, shape, steps, 1),
                              strided_view(wide, shape, {steps[0], 2 * steps[1], 2}),
                              strided_view(wide, shape, {0, steps[1], 1}),
                              strided_view(wide, shape, {steps[0], 0, 1}),
                              strided_view(wide, shape, {-steps[0], steps[1], 1}, steps[0])};
        };
        for (const auto& [rows, depth, columns] : {std::array<Index, 3>{3, 4, 5}, {1, 4, 1}, {3, 1, 2}}) {
            for (const Tensor& a : forms(rows, depth)) {
                for (const Tensor& b : forms(depth, columns)) {
                    const Tensor out = noise({2, rows, columns}, dtype);
                    const Tensor bias = noise({columns}, dtype);
                    const Tensor expected = empty(out.shape(), dtype, {});
                    run_op(backend_of(out), op::Matmul{}, out, {a, b, bias});
                    run_op(general_path({}), op::Matmul{}, expected,
                           {copy_to_device(a, {}), copy_to_device(b, {}), copy_to_device(bias, {})});
                    BOOST_TEST(test::close(out, expected, tolerance(dtype)));
                }
            }
        }
    }
}

BOOST_AUTO_TEST_CASE(float32_keeps_all_its_digits_until_tf32_is_allowed) {
    BOOST_TEST(!tf32_allowed());
    BOOST_TEST(!determinism_required());
    const double value = 1 + 0x1p-12;  // 1 in TF32
    const Tensor x = full({1, 64, 8, 8}, value, test::on_device());
    const Tensor weight = full({64, 64, 1, 1}, 1.0 / 64, test::on_device());
    const Tensor y = zeros_like(x);
    const AxisGeometry axis{8, 8};
    run_conv(chosen_path(), {ConvPass::forward, x, weight, y, {{2, {axis, axis}}}});
    BOOST_TEST(test::holds(y, std::vector(4096, value)));
    const Tensor product = zeros({64, 64}, test::on_device());
    run_op(chosen_path(), op::Matmul{}, product, {reshaped(weight, {64, 64}), reshaped(x, {64, 64})});
    BOOST_TEST(test::holds(product, std::vector(4096, value)));
}

BOOST_AUTO_TEST_CASE(bf16_keeps_eight_bits_and_float32s_range) {
    BOOST_TEST(!bf16_allowed());
    allow_bf16(true);
    const OnExit restore([] { allow_bf16(false); });
    BOOST_TEST(bf16_allowed());
    const double value = 0x1.02p40;  // exact in bfloat16, and far beyond float16
    const Tensor x = full({2, 64, 8, 8}, value, test::on_device());
    const Tensor weight = full({64, 64, 1, 1}, 1.0 / 64, test::on_device());
    const Tensor y = zeros_like(x);
    const AxisGeometry axis{8, 8};
    run_conv(chosen_path(), {ConvPass::forward, x, weight, y, {{2, {axis, axis}}}});
    BOOST_TEST(test::holds(y, std::vector(8192, value), 0));
    const Tensor product = zeros({64, 128}, test::on_device());
    run_op(chosen_path(), op::Matmul{}, product, {reshaped(weight, {64, 64}), reshaped(x, {64, 128})});
    BOOST_TEST(test::holds(product, std::vector(8192, value), 0));
}

BOOST_AUTO_TEST_CASE(an_upload_has_read_its_source_when_it_returns) {
    std::vector<float> source(1'500'001);
    std::vector<Tensor> uploads;
    for (int round = 0; round < 4; ++round) {
        std::ranges::fill(source, static_cast<float>(round));
        uploads.push_back(copy_to_device(borrow(source.data(), {source.size()}), test::device()));
    }
    for (int round = 0; round < 4; ++round) {
        BOOST_TEST(std::ranges::count(uploads[round].to_vector<float>(), round) == std::ssize(source));
    }
}

BOOST_AUTO_TEST_SUITE_END()
