// What import refuses, and an imported model as a layer. scripts/check-interop.sh checks the operators' values.
#include <fluxnn/fluxnn.hpp>
#include <fluxnn/onnx.hpp>

#include <random>
#include <sstream>

#include "sketch.hpp"
#include "support/check.hpp"
#include "support/files.hpp"

BOOST_AUTO_TEST_SUITE(import_test)

using namespace fluxnn;
using test::Sketch;
using In = const Tensor&;

namespace {

test::Outcome is_refused(const Sketch& sketch, std::string_view part) {
    return test::throws<FileError>([&] { sketch.imported(); }, part);
}

/// y = relu(x w + b)
Sketch dense_sketch() {
    Sketch sketch;
    sketch.reals("w", {2, 2}, {1, 2, 3, 4});
    sketch.reals("b", {2}, {-5, 1});
    sketch.node("MatMul", {"x", "w"}, "product");
    sketch.node("Add", {"product", "b"}, "sum");
    sketch.node("Relu", {"sum"});
    return sketch;
}

/// y = x + w, where w lies in another file.
Sketch external_sketch(const std::string& location, const std::string& offset = "0") {
    Sketch sketch;
    auto& weight = sketch.reals("w", {2}, {});
    weight.set_data_location(test::proto::TensorProto::EXTERNAL);
    for (const auto& [key, value] : {std::pair{"location", location}, {"offset", offset}}) {
        auto& entry = *weight.add_external_data();
        entry.set_key(key);
        entry.set_value(value);
    }
    sketch.node("Add", {"x", "w"});
    return sketch;
}

/// A local function from "in" to "out".
test::proto::FunctionProto& add_function(Sketch& sketch, const std::string& name) {
    auto& function = *sketch.model.add_functions();
    function.set_name(name);
    function.add_input("in");
    function.add_output("out");
    return function;
}

template <class Printable>
std::string printed(const Printable& value) {
    std::ostringstream out;
    out << value;
    return out.str();
}

struct SelfAttention {
    Tensor operator()(In x) const { return attention(x + offset, {.causal = true}).first; }
    FLUXNN_LAYER(SelfAttention, offset, attention)

    Buffer offset = randn({4});
    MultiHeadAttention attention = MultiHeadAttention(4, {.nheads = 2});
};

struct RoundTrip {
    OnnxModel operator()(const Layer& model, const OnnxInput& input) const {
        export_onnx(path, model, {.inputs = {input}});
        return to(import_onnx(path), test::device());
    }

    test::TemporaryFolder folder;
    std::filesystem::path path = folder.path() / "model.onnx";
};

}  // namespace

BOOST_AUTO_TEST_CASE(a_model_is_a_layer) {
    const OnnxModel model = to(dense_sketch().imported(), test::device());
    const Tensor x = test::values({2, 2}, {1, 1, 2, 2});
    BOOST_TEST(test::holds(model(x), {0, 7, 3, 13}));
    BOOST_TEST(printed(model.inputs().at(0)) == "x: float32 (n, 2)");
    BOOST_TEST(test::mentions(printed(Chain{model}), "OnnxModel(x => y)"));

    const Gradients grads = gradient([&](const OnnxModel& m) { return sum(m(x)); }, model);
    BOOST_TEST(test::holds(grads[model.weight("w")], {2, 3, 2, 3}));
    BOOST_TEST(test::holds(grads[model.weight("b")], {1, 2}));
    BOOST_TEST(test::holds(f64(model)(f64(x)), {0, 7, 3, 13}));

    const test::TemporaryFolder folder;
    save(folder.path() / "weights.safetensors", model);
    BOOST_TEST(read_safetensors(folder.path() / "weights.safetensors").tensors.contains("w"));
    copyto(model.weight("b"), zeros_like(model.weight("b")));
    BOOST_TEST(test::holds(model(x), {4, 6, 8, 12}));
    load(folder.path() / "weights.safetensors", model);
    BOOST_TEST(test::holds(Predictor(model, {2, 2})(to(x, Device::cpu())), {0, 7, 3, 13}));
}

BOOST_AUTO_TEST_CASE(the_graph_is_cut_at_named_values) {
    Sketch sketch = dense_sketch();
    sketch.graph().mutable_node(2)->set_op_type("Unheard");
    const OnnxModel model = sketch.imported({.outputs = {"product"}});
    BOOST_TEST(test::holds(model(tensor({1, 2}, {1, 1})), {4, 6}));
    BOOST_TEST(trainables(model).size() == 1U);
    BOOST_TEST(test::throws<ArgumentError>([&] { sketch.imported({.outputs = {"features"}}); }, "\"features\""));
    BOOST_TEST(trainables(dense_sketch().imported({.constants = {"w"}})).size() == 1U);
    BOOST_TEST(test::throws<ArgumentError>([] { dense_sketch().imported({.parameters = {"v"}}); }, "\"v\""));
}

BOOST_AUTO_TEST_CASE(tables_of_constants_are_not_trained) {
    Sketch sketch({2, 4});
    sketch.reals("gain", {4}, {1, 2, 3, 4});
    sketch.reals("input.mean", {4}, {1, 2, 3, 4});
    sketch.reals("mask", {4}, {0, 1, 2, -1e9});
    sketch.reals("positions", {2, 4}, {0, 1, 0, 1, 0.84, 0.54, 0.01, 1});
    sketch.reals("rates", {4}, {1, 0.1, 0.01, 0.001});
    sketch.reals("outline", {4}, {1, 2, 3, 4});
    sketch.reals("scalar", {}, {2});
    sketch.node("Sin", {"rates"}, "wave");
    sketch.node("CastLike", {"x", "outline"}, "alike");
    sketch.node("Sum", {"alike", "gain", "input.mean", "mask", "positions", "wave", "scalar"});
    const OnnxModel model = sketch.imported();
    BOOST_TEST_REQUIRE(trainables(model).size() == 1U);
    BOOST_TEST(trainables(model)[0].id() == model.weight("gain").id());
    BOOST_TEST(trainables(sketch.imported({.parameters = {"scalar", "rates"}})).size() == 3U);
}

BOOST_AUTO_TEST_CASE(fresh_parameters_that_an_exporter_merged_are_apart_again) {
    Sketch sketch;
    sketch.reals("bias", {2}, {0, 0});
    sketch.reals("tied", {2}, {1, 2});
    sketch.node("Sum", {"x", "bias", "tied"}, "first");
    sketch.node("Sum", {"first", "bias", "tied"});
    BOOST_TEST(trainables(sketch.imported()).size() == 2U);
    sketch.model.set_producer_name("tf2onnx");
    BOOST_TEST(trainables(sketch.imported()).size() == 3U);
    BOOST_TEST(test::holds(sketch.imported().weight("bias#2"), {0, 0}));
}

BOOST_AUTO_TEST_CASE(wrong_inputs_are_refused) {
    const OnnxModel model = dense_sketch().imported();
    BOOST_TEST(test::throws<ShapeError>([&] { model(ones({2, 3})); }, "x: float32 (n, 2)"));
    BOOST_TEST(test::throws<ArgumentError>([&] { model(f64(ones({2, 2}))); }, "float64"));
    BOOST_TEST(test::throws<ArgumentError>([&] { model.apply({}); }, "is missing"));
    BOOST_TEST(test::throws<ArgumentError>([&] { model(ones({2, 2}), ones({2, 2})); }, "expected 1 input"));
}

BOOST_AUTO_TEST_CASE(statistics_and_dropout_follow_the_mode) {
    Sketch sketch({-1, 1});
    sketch.reals("scale", {1}, {2});
    sketch.reals("shift", {1}, {1});
    sketch.reals("centre", {1}, {0});
    sketch.reals("variance", {1}, {4});
    sketch.node("BatchNormalization", {"x", "scale", "shift", "centre", "variance"}, "normal");
    sketch.node("Dropout", {"normal"});
    const Tensor x = test::values({2, 1}, {1, 3});
    const OnnxModel norm = to(sketch.imported({.outputs = {"normal"}}), test::device());
    BOOST_TEST(trainables(norm).size() == 2U);
    BOOST_TEST(test::holds(norm(x), {2, 4}, 1e-5));
    trainmode(norm);
    BOOST_TEST(test::holds(norm(x), {-1, 3}, 1e-5));
    BOOST_TEST(test::holds(norm.weight("centre"), {0.2}));

    const OnnxModel whole = to(sketch.imported(), test::device());
    const Tensor many = repeat(x, {100, 1});
    BOOST_TEST(sum(whole(many) == 0).item<int>() == 0);
    trainmode(whole);
    BOOST_TEST(sum(whole(many) == 0).item<int>() > 50);
}

BOOST_AUTO_TEST_CASE(same_padding_is_that_of_each_input) {
    Sketch sketch({1, 1, -1});
    sketch.reals("w", {1, 1, 3}, {1, 1, 1});
    sketch.node("Conv", {"x", "w"}).word("auto_pad", "SAME_UPPER").integers("strides", {2});
    const OnnxModel model = to(sketch.imported(), test::device());
    BOOST_TEST(test::holds(model(test::values({1, 1, 4}, {1, 2, 3, 4})), {6, 7}));
    BOOST_TEST(test::holds(model(test::values({1, 1, 5}, {1, 2, 3, 4, 5})), {3, 9, 9}));
}

BOOST_AUTO_TEST_CASE(arithmetic_on_shapes_needs_no_values) {
    Sketch sketch({-1, 2});
    sketch.integers("swap", {1, 0});
    sketch.node("Shape", {"x"}, "shape");
    sketch.node("Gather", {"shape", "swap"}, "swapped");
    sketch.node("Reshape", {"x", "swapped"});
    BOOST_TEST(outputsize(sketch.imported(), {5, 2}) == Shape({2, 5}));
    BOOST_TEST(Predictor(sketch.imported(), {3, 2}).output_shape() == Shape({2, 3}));
}

BOOST_AUTO_TEST_CASE(one_error_lists_every_missing_operator) {
    Sketch sketch;
    sketch.node("Det", {"x"}, "first");
    sketch.node("FastGelu", {"first"}).node->set_domain("com.microsoft");
    BOOST_TEST(is_refused(sketch, R"("Det" (first in node "first"), "com.microsoft.FastGelu" (first in node "y"))"));
}

BOOST_AUTO_TEST_CASE(a_bad_graph_is_an_error_that_names_the_node) {
    const auto changed = [](const auto& change) {
        Sketch sketch = dense_sketch();
        change(sketch.graph());
        return sketch;
    };
    BOOST_TEST(is_refused(changed([](auto& g) { g.mutable_node(0)->set_input(0, "y"); }), "lies on a cycle"));
    BOOST_TEST(is_refused(changed([](auto& g) { g.mutable_node(1)->set_input(1, "c"); }), R"("sum" needs "c")"));
    BOOST_TEST(is_refused(changed([](auto& g) { g.mutable_node(1)->set_input(1, ""); }), "input 1 is missing"));
    BOOST_TEST(is_refused(changed([](auto& g) { g.mutable_node(0)->set_output(0, "w"); }), "two values are named"));
    BOOST_TEST(is_refused(changed([](auto& g) { g.mutable_initializer(0)->set_dims(0, 3); }),
                          R"("w" of MatMul node "product")"));
    BOOST_TEST(is_refused(changed([](auto& g) { g.mutable_initializer(0)->set_dims(0, std::int64_t{1} << 40); }),
                          "the file has 16"));
    BOOST_TEST(is_refused(changed([](auto& g) { g.mutable_initializer(0)->set_dims(0, -2); }), "\"product\""));

    Sketch padded;
    padded.node("Pad", {"x"}).word("mode", "mirror");
    BOOST_TEST(is_refused(padded, R"(Pad node "y": mode is "mirror")"));
    Sketch novel;
    novel.node("Relu", {"x"}).integer("slope", 1);
    BOOST_TEST(is_refused(novel, "\"slope\" is not supported"));
    Sketch old = dense_sketch();
    old.model.mutable_opset_import(0)->set_version(6);
    BOOST_TEST(is_refused(old, "opset 6"));

    // Lengths meet only when the model runs.
    const Sketch misfit = changed([](auto& g) {
        g.mutable_initializer(0)->set_dims(0, 4);
        g.mutable_initializer(0)->set_dims(1, 1);
    });
    BOOST_TEST(test::throws<ShapeError>([&] { misfit.imported()(ones({1, 2})); }, R"(MatMul node "product")"));
}

BOOST_AUTO_TEST_CASE(external_data_comes_only_from_the_models_folder) {
    const test::TemporaryFolder folder;
    const std::array<float, 3> numbers{1, 2, 3};
    const std::string data(reinterpret_cast<const char*>(numbers.data()), sizeof numbers);
    const std::filesystem::path outside = folder.write("outside.bin", data);
    folder.write("model/data/inside.bin", data);
    std::filesystem::create_symlink(outside, folder.path() / "model/link.bin");
    const auto read = [&](const Sketch& sketch) { return import_onnx(folder.write("model/m.onnx", sketch.bytes())); };

    BOOST_TEST(test::holds(read(external_sketch("data/inside.bin", "4")).weight("w"), {2, 3}));
    for (const std::string& location : test::Names{"../outside.bin", outside, "link.bin", "data/../../outside.bin"}) {
        BOOST_TEST(test::throws<FileError>([&] { read(external_sketch(location)); }, "outside the model's folder"));
    }
    BOOST_TEST(test::throws<FileError>([&] { read(external_sketch("lost.bin")); }, "\"lost.bin\""));
    BOOST_TEST(test::throws<FileError>([&] { read(external_sketch("data/inside.bin", "8")); }, "Add node"));
    BOOST_TEST(test::throws<FileError>([&] { read(external_sketch("data/inside.bin", "-4")); }, "offset"));
    BOOST_TEST(is_refused(external_sketch("data/inside.bin"), "Import the model from its path"));
}

BOOST_AUTO_TEST_CASE(functions_are_written_out_within_limits) {
    Sketch sketch;
    test::NodeSketch(add_function(sketch, "Twice"), "Add", {"in", "in"}, "out");
    sketch.node("Twice", {"x"}, "double");
    sketch.node("Twice", {"double"});
    BOOST_TEST(test::holds(sketch.imported()(tensor({1, 2}, {1, 2})), {4, 8}));

    Sketch endless;
    test::NodeSketch(add_function(endless, "Again"), "Again", {"in"}, "out");
    endless.node("Again", {"x"});
    BOOST_TEST(is_refused(endless, "more than 32 subgraphs and functions"));
}

BOOST_AUTO_TEST_CASE(arithmetic_on_shapes_has_a_limit) {
    Sketch sketch;
    sketch.integers("huge", {std::int64_t{1} << 40});
    sketch.integers("one", {1});
    sketch.node("Expand", {"one", "huge"}, "shape");
    sketch.node("Reshape", {"x", "shape"});
    BOOST_TEST(test::throws<ArgumentError>([&] { sketch.imported()(ones({1, 2})); }, "at most 65536 numbers"));
}

BOOST_FIXTURE_TEST_CASE(a_cut_or_damaged_file_gives_only_our_errors, RoundTrip) {
    const Chain model{Conv({2}, {1, 2}, relu), MaxPool({2}), [](In x) { return transpose(x); }, GRU({2, 1})};
    export_onnx(path, model, {1, 1, 6});
    const std::string whole = test::contents(path);
    const auto read = [](std::string_view bytes) { return import_onnx(std::as_bytes(std::span(bytes))); };
    for (std::size_t length = 0; length < whole.size(); length += 7) {
        BOOST_TEST(test::throws<FileError>([&] { read(whole.substr(0, length)); }));
    }
    std::minstd_rand random(1);  // NOLINT(bugprone-random-generator-seed)
    int refused = 0;
    for (int turn = 0; turn < 300; ++turn) {
        std::string damaged = whole;
        const std::size_t place = random() % whole.size();
        damaged[place] = static_cast<char>(random());
        try {
            outputsize(read(damaged), {1, 1, 6});
        } catch (const Error&) {
            ++refused;
        }
    }
    BOOST_TEST(refused > 100);
}

BOOST_FIXTURE_TEST_CASE(an_exported_model_comes_back_with_its_gradients, RoundTrip) {
    const Chain original = to(Chain{LSTM({3, 4}, {.layers = 2, .bidirectional = true}), GRU({8, 4}), LayerNorm(4),
                                    SelfAttention(), Dense({4, 2}, gelu_erf)},
                              test::device());
    const OnnxModel model = (*this)(original, {.shape = {2, 5, 3}, .dynamic = {{1, "time"}}});
    BOOST_TEST(printed(model.outputs().at(0)) == "output: float32 (batch, time, 2)");
    BOOST_TEST(model.operators().at("LSTM") == 4);
    BOOST_TEST(model.operators().at("GRU") == 1);
    BOOST_TEST(trainables(model).size() == trainables(original).size());

    const Tensor x = randn({3, 7, 3}, test::on_device());
    const auto loss = [&](const auto& m) { return sum(square(m(x))); };
    BOOST_TEST(test::close(model(x), original(x), 1e-5));
    const Gradients expected = gradient(loss, original);
    const Gradients found = gradient(loss, model);
    for (const NamedTensor& weight : named_tensors(original)) {
        if (weight.trainable) {
            BOOST_TEST(test::close(found[model.weight(weight.path)], expected[weight.value], 1e-4), weight.path);
        }
    }
    const OnnxModel again = (*this)(model, {.shape = {2, 5, 3}, .dynamic = {{1, "time"}}});
    BOOST_TEST(test::close(again(x), original(x), 1e-5));
}

BOOST_FIXTURE_TEST_CASE(activations_come_back_with_finite_slopes, RoundTrip) {
    const Tensor x = test::values({1, 7}, {-200, -20, -1e-9, 0, 0.5, 20, 200});
    for (const TensorFunction f : std::initializer_list<TensorFunction>{sigmoid, softplus, elu, gelu_erf, mish}) {
        const OnnxModel model = (*this)(f, {.shape = {1, 7}});
        const Tensor slopes = gradient([&](In in) { return sum(model(in)); }, x)[x];
        const Tensor expected = gradient([&](In in) { return sum(f(in)); }, x)[x];
        // The formulas have a kink at 0.
        BOOST_TEST(test::close(where(x == 0, 0 * slopes, slopes), where(x == 0, 0, expected), 1e-5));
    }
}

BOOST_FIXTURE_TEST_CASE(an_imported_model_streams, RoundTrip) {
    const Chain original{Conv({3}, {1, 2}, tanh, {.pad = CausalPad(), .dilation = 2}),
                         [](In x) { return transpose(x); }, LSTM({2, 3}), [](In x) { return transpose(x); }};
    Streamer stream((*this)(original, {.shape = {1, 1, 8}, .dynamic = {{2, "time"}}}), {1, 1, 4}, {.axis = 2});
    const Tensor x = randn({1, 1, 7});
    const Tensor first = stream(slice(x, 2, 0, 4));
    BOOST_TEST(test::close(cat({first, stream(slice(x, 2, 4))}, 2), original(x), 1e-5));
}

BOOST_AUTO_TEST_CASE(a_dropout_that_is_always_on_is_so_until_a_mode_is_set) {
    Sketch sketch;
    sketch.reals("ratio", {}, {0.5});
    sketch.initializer("on", {}, test::proto::TensorProto::BOOL).add_int32_data(1);
    sketch.node("Dropout", {"x", "ratio", "on"});
    const OnnxModel model = sketch.imported();
    const Tensor x = ones({5000, 2});
    BOOST_TEST(test::holds(mean(f32(model(x) == 0)), {0.5}, 0.02));
    testmode(model);
    BOOST_TEST(test::close(model(x), x));
}

BOOST_AUTO_TEST_CASE(weights_in_constant_nodes_are_told_as_initializers_are) {
    Sketch sketch = dense_sketch();
    sketch.graph().mutable_output(0)->set_name("z");
    for (const char* name : {"head.weight", "/Constant_output_0"}) {
        auto& value =
            *sketch.node("Constant", {}, name).attribute("value", test::proto::AttributeProto::TENSOR).mutable_t();
        value = sketch.graph().initializer(0);
    }
    sketch.node("Transpose", {"head.weight"}, "turned");
    sketch.node("MatMul", {"y", "turned"}, "head");
    sketch.node("MatMul", {"head", "/Constant_output_0"}, "z");
    const OnnxModel model = sketch.imported();
    BOOST_TEST(trainables(model).size() == 3U);
    BOOST_TEST(trainables(model).back().id() == model.weight("head.weight").id());
}

BOOST_AUTO_TEST_SUITE_END()
