// Values and gradients from PyTorch and NumPy, in both layouts and both precisions. data/reference/README.md has the
// format.
#include <fluxnn/arithmetic.hpp>
#include <fluxnn/conv.hpp>
#include <fluxnn/convert.hpp>
#include <fluxnn/gradient.hpp>
#include <fluxnn/inspect.hpp>
#include <fluxnn/internal/text.hpp>
#include <fluxnn/pad.hpp>
#include <fluxnn/pool.hpp>
#include <fluxnn/reductions.hpp>

#include <boost/test/data/test_case.hpp>
#include <fstream>
#include <map>
#include <nlohmann/json.hpp>

#include "support/check.hpp"

BOOST_AUTO_TEST_SUITE(reference_test)

using namespace fluxnn;
using namespace test;
using nlohmann::json;

namespace {

using Named = std::map<std::string, Tensor>;

Ints ints(const json& list) { return list.get<std::vector<std::int64_t>>(); }

Tensor tensor_of(const json& entry, DType dtype) {
    std::vector<double> list;
    for (const json& element : entry["data"]) {
        list.push_back(element.is_string() ? std::stod(element.get<std::string>()) : element.get<double>());
    }
    return values(ints(entry["shape"]), list, dtype);
}

PadMode mode_of(const json& name) {
    auto mode = PadMode::constant;
    while (detail::text(mode) != "PadMode::" + name.get<std::string>()) {
        mode = static_cast<PadMode>(static_cast<int>(mode) + 1);
    }
    return mode;
}

Padding padding_of(const json& args, const Shape& input) {
    const std::string rule = args["pad_rule"];
    if (rule == "explicit" || rule == "causal") {
        return rule == "causal" ? Padding(CausalPad()) : Padding(ints(args["pad"]));
    }
    return SamePad{rule.ends_with("before") ? Side::before : Side::after,
                   rule.starts_with("same_input") ? input.from(2) : Ints()};
}

Layer windowed_layer(const std::string& op, const json& args, const Named& in) {
    const auto checked = [&](const auto& layer) {
        BOOST_TEST(layer.pad() == ints(args["pad"]));
        return Layer(layer);
    };
    const Ints stride = ints(args["stride"]);
    const Ints dilation = ints(args["dilation"]);
    const Padding padding = padding_of(args, in.at("x").shape());
    if (op == "conv") {
        return checked(Conv(in.at("weight"), in.at("bias"), identity,
                            {stride, padding, dilation, args["groups"], mode_of(args["pad_mode"]), args["flip"]}));
    }
    if (op == "conv_transpose") {
        const ConvTranspose layer(
            in.at("weight"), in.at("bias"), identity,
            {stride, padding, padding.is_rule() ? 0 : ints(args["outpad"]), dilation, args["groups"]});
        BOOST_TEST(layer.outpad() == ints(args["outpad"]));
        return checked(layer);
    }
    if (op == "max_pool") {
        return checked(MaxPool(ints(args["kernel"]), {stride, padding, dilation, args["ceil_mode"]}));
    }
    return checked(
        MeanPool(ints(args["kernel"]), {stride, padding, dilation, args["ceil_mode"], args["count_include_pad"]}));
}

Layer layer_of(const std::string& op, const json& args, const Named& in) {
    if (op == "pad") {
        const PadOptions options{mode_of(args["mode"]), args.value("value", 0.0), args.value("stat_length", 0)};
        return stateless([options, widths = ints(args["widths"])](const Tensor& x) { return pad(x, widths, options); });
    }
    if (op.starts_with("adaptive")) {
        return op == "adaptive_max_pool" ? Layer(AdaptiveMaxPool(ints(args["size"])))
                                         : Layer(AdaptiveMeanPool(ints(args["size"])));
    }
    return windowed_layer(op, args, in);
}

void check_case(const json& entry, DType dtype, TensorFunction layout) {
    Named in;
    for (const auto& item : entry["inputs"].items()) {
        in[item.key()] = layout(tensor_of(item.value(), dtype));
    }
    const Layer layer = layer_of(entry["op"], entry["args"], in);
    Tensor y;
    const Gradients grads = gradient(
        [&](const Layer& f, const Tensor& x) { return sum((y = f(x)) * layout(tensor_of(entry["dy"], dtype))); }, layer,
        in["x"]);
    const double tolerance = dtype == DType::float64 ? 1e-9 : 1e-4;
    BOOST_TEST(close(y, tensor_of(entry["y"], DType::float64), tolerance));
    BOOST_TEST(outputsize(layer, in["x"].shape()) == y.shape());
    for (const auto& [name, input] : in) {
        BOOST_TEST_INFO("the gradient of " + name);
        BOOST_TEST(close(grads[input], tensor_of(entry["grads"][name], DType::float64), tolerance));
    }
}

std::vector<json> cases_in(const char* name) {
    std::ifstream file(data_file(detail::text("reference/", name, ".jsonl")));
    std::vector<json> cases;
    for (std::string line; std::getline(file, line);) {
        cases.push_back(json::parse(line));
    }
    return cases;
}

constexpr std::array files{"conv", "conv_transpose", "max_pool", "mean_pool", "adaptive_max_pool", "adaptive_mean_pool",
                           "pad",  "traps"};

}  // namespace

BOOST_AUTO_TEST_CASE(all_cases_are_there) {
    std::size_t count = 0;
    for (const char* name : files) {
        count += cases_in(name).size();
    }
    BOOST_TEST(count == 738U);
}

BOOST_DATA_TEST_CASE(matches, boost::unit_test::data::make(files), name) {
    int line = 0;
    for (const json& entry : cases_in(name)) {
        ++line;
        for (const DType dtype : {DType::float32, DType::float64}) {
            for (const TensorFunction layout : {channels_first, channels_last}) {
                BOOST_TEST_CONTEXT("line " << line << ", " << dtype
                                           << (layout == channels_last ? ", channels last" : "")) {
                    check_case(entry, dtype, layout);
                }
            }
        }
    }
}

BOOST_AUTO_TEST_SUITE_END()
