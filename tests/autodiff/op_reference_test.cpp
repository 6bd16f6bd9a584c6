// The ops that index and resample, against the cases that make_reference.py takes from PyTorch.
#include <fluxnn/activations.hpp>
#include <fluxnn/convert.hpp>
#include <fluxnn/gradient.hpp>
#include <fluxnn/indexing.hpp>
#include <fluxnn/reductions.hpp>
#include <fluxnn/resampling.hpp>

#include <fstream>
#include <map>
#include <nlohmann/json.hpp>

#include "support/gradients.hpp"
#include "support/plans.hpp"

BOOST_AUTO_TEST_SUITE(op_reference_test)

using namespace fluxnn;
using namespace test;
using nlohmann::json;

namespace {

using Table = std::map<std::string, Function>;

#define CALL(...) [=](const Inputs& x) { return __VA_ARGS__; }

Tensor places(const Shape& shape, const std::vector<double>& list) { return values(shape, list, DType::int64); }

Table calls() {
    const UnfoldOptions window{.stride = {2, 1}, .pad = {1, 2}, .dilation = {1, 2}};
    const Tensor list = places({4}, {2, 0, 2, 1});
    Table table{
        {"sinh", CALL(sinh(x[0]))},
        {"cosh", CALL(cosh(x[0]))},
        {"asinh", CALL(asinh(x[0]))},
        {"trunc", CALL(trunc(x[0]))},
        {"asin", CALL(asin(x[0]))},
        {"acos", CALL(acos(x[0]))},
        {"atanh", CALL(atanh(x[0]))},
        {"acosh", CALL(acosh(x[0]))},
        {"fmod", CALL(fmod(x[0], x[1]))},
        {"remainder", CALL(remainder(x[0], x[1]))},
        {"glu", CALL(glu(x[0]))},
        {"glu 0", CALL(glu(x[0], 0))},
        {"normalise", CALL(normalise(x[0]))},
        {"normalise last", CALL(normalise(x[0], {-2, -1}, {.eps = 0.1}))},
        {"index_select", CALL(index_select(x[0], 1, list))},
        {"index_select by a table", CALL(index_select(x[0], -2, reshape(list, {2, 2})))},
        {"slice_scatter", CALL(slice_scatter(x[0], x[1], -1, -4, 3))},
        {"slice_scatter by steps", CALL(slice_scatter(x[0], x[1], 0, 1, to_end, 2))},
        {"repeat", CALL(repeat(x[0], {2, 2, 3}))},
        {"repeat inner", CALL(repeat(x[0], {2, 3}, {.inner = true}))},
        {"triu", CALL(triu(x[0], 1))},
        {"tril", CALL(tril(x[0], -1))},
        {"topk", CALL(topk(x[0], 2).first)},
        {"topk smallest", CALL(topk(x[0], 2, 0, {.largest = false}).first)},
        {"prod", CALL(prod(x[0], 1))},
        {"prod of two axes", CALL(prod(x[0], {0, -1}, {.keepdims = true}))},
        {"unfold", CALL(unfold(x[0], {2, 3}, window))},
        {"fold", CALL(fold(x[0], {3, 2}, {2, 3}, window))},
        {"imrotate", CALL(imrotate(x[0], x[1]))},
        {"imrotate by a number", CALL(imrotate(x[0], 0.4))},
    };
    const Tensor index = places({5, 2}, {2, 0, 2, 0, 0, 3, 2, 0, 0, 3});
    int code = 0;
    for (const std::string name : {"add", "mean", "multiply", "max", "min"}) {
        const auto op = static_cast<ScatterOp>(code++);
        table["scatter_into " + name] = CALL(scatter_into(op, x[0], x[1], 0, index));
        table["scatter_into " + name + " without self"] = CALL(scatter_into(op, x[0], x[1], 0, index, {false}));
    }
    for (const bool align : {false, true}) {
        table[detail::text("affine_grid ", +align, " 2")] = CALL(affine_grid(x[0], {2, 1, 2, 3}, {align}));
        table[detail::text("affine_grid ", +align, " 3")] =
            CALL(affine_grid(x[0], {1, 1, 3, align ? 2 : 1, 2}, {align}));
        for (int both = 0; both < 9; ++both) {
            const GridSampleOptions options{static_cast<Interpolation>(both / 3), static_cast<GridPadding>(both % 3),
                                            align};
            for (int axes = 2; axes <= (options.mode == Interpolation::cubic ? 2 : 3); ++axes) {
                table[detail::text("grid_sample ", both / 3, ' ', both % 3, ' ', +align, ' ', axes)] =
                    CALL(grid_sample(x[0], x[1], options));
            }
        }
    }
    return table;
}

Inputs decoded(const json& list, DType dtype) {
    Inputs tensors;
    for (const json& x : list) {
        tensors.push_back(values(x[0].get<std::vector<std::int64_t>>(), x[1].get<std::vector<double>>(), dtype));
    }
    return tensors;
}

Inputs results_of(const Function& f, const Inputs& inputs) {
    Inputs results(1);
    const auto weighted = [&](const Inputs& in) {
        const Tensor y = results[0] = f(in);
        return sum(y * reshape(cos(arange(y.size(), options_of(y)) + 1), y.shape()));
    };
    const Gradients grads = gradient(weighted, inputs);
    for (const Tensor& x : inputs) {
        results.push_back(grads[x]);
    }
    return results;
}

void for_each_case(const std::function<void(const std::string&, const Function&, const json&)>& check) {
    const Table table = calls();
    std::ifstream file(data_file("ops.jsonl"));
    std::size_t count = 0;
    for (std::string text; std::getline(file, text); ++count) {
        const json line = json::parse(text);
        const auto name = line["name"].get<std::string>();
        BOOST_TEST_CONTEXT(name) { check(name, table.at(name), line); }
    }
    BOOST_TEST(count == table.size());
}

}  // namespace

BOOST_AUTO_TEST_CASE(values_and_gradients_are_pytorchs) {
    for_each_case([](const std::string&, const Function& f, const json& line) {
        for (const DType dtype : {DType::float64, DType::float32}) {
            const Inputs expected = decoded(line["results"], dtype);
            Inputs inputs = decoded(line["inputs"], dtype);
            if (dtype == DType::float32 && inputs[0].rank() > 2) {
                inputs[0] = channels_last(inputs[0]);
            }
            const Inputs actual = results_of(f, inputs);
            for (std::size_t i = 0; i < expected.size(); ++i) {
                BOOST_TEST(close(actual[i], expected[i], dtype == DType::float64 ? 1e-9 : 2e-5));
            }
        }
    });
}

BOOST_AUTO_TEST_CASE(second_derivatives_agree_with_differences) {
    for_each_case([](const std::string& name, const Function& f, const json& line) {
        Inputs inputs = decoded(line["inputs"], DType::float64);
        if (name.starts_with("scatter_into max") || name.starts_with("scatter_into min")) {
            inputs[1] = inputs[1] + randn_like(inputs[1]);  // a tie is a kink
        }
        BOOST_TEST(differentiates(f, inputs));
    });
}

BOOST_AUTO_TEST_CASE(plans_and_bare_shapes_give_the_same) {
    for_each_case([](const std::string&, const Function& f, const json& line) {
        Inputs inputs = decoded(line["inputs"], DType::float32);
        const Inputs expected = results_of(f, inputs);
        detail::Planner planner;
        BOOST_TEST(identical(planned(planner, [&] { return results_of(f, inputs); }), expected));
        for (Tensor& x : inputs) {
            x = zeros(x.shape(), {.device = Device::shape_only()});
        }
        BOOST_TEST(f(inputs).shape() == expected[0].shape());
    });
}

BOOST_AUTO_TEST_SUITE_END()
