#include "support/reference_cases.hpp"

#include <fluxnn/arithmetic.hpp>
#include <fluxnn/convert.hpp>
#include <fluxnn/gradient.hpp>
#include <fluxnn/reductions.hpp>
#include <fluxnn/shapes.hpp>

#include <fstream>
#include <nlohmann/json.hpp>

#include "support/plans.hpp"
#include "support/repeatable.hpp"

namespace test {

using namespace fluxnn;
using nlohmann::json;

namespace {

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

void for_each_case(std::string_view file_name, const Calls& table,
                   const std::function<void(const std::string&, const Function&, const json&)>& check) {
    std::ifstream file(data_file(file_name));
    std::size_t count = 0;
    for (std::string text; std::getline(file, text); ++count) {
        const json line = json::parse(text);
        const auto name = line["name"].get<std::string>();
        BOOST_TEST_CONTEXT(name) { check(name, table.at(name), line); }
    }
    BOOST_TEST(count == table.size());
}

}  // namespace

void check_reference_values(std::string_view file, const Calls& calls) {
    for_each_case(file, calls, [](const std::string&, const Function& f, const json& line) {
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

void check_second_derivatives(std::string_view file, const Calls& calls) {
    for_each_case(file, calls, [](const std::string& name, const Function& f, const json& line) {
        Inputs inputs = decoded(line["inputs"], DType::float64);
        if (name.starts_with("scatter_into max") || name.starts_with("scatter_into min")) {
            inputs[1] = inputs[1] + randn_like(inputs[1]);  // a tie is a kink
        }
        BOOST_TEST(differentiates(f, inputs));
    });
}

void check_plans_and_shapes(std::string_view file, const Calls& calls) {
    const Repeatable repeatable;  // cuDNN may otherwise add in any order
    for_each_case(file, calls, [](const std::string&, const Function& f, const json& line) {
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

}  // namespace test
