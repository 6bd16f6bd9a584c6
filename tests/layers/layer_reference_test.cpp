// Layers, activations and losses against the cases that make_reference.py takes from PyTorch.
#include <fluxnn/fluxnn.hpp>

#include <fstream>
#include <map>
#include <nlohmann/json.hpp>

#include "support/targets.hpp"

BOOST_AUTO_TEST_SUITE(layer_reference_test)

using namespace fluxnn;
using namespace test;
using nlohmann::json;

namespace {

using In = const Tensor&;
using Table = std::map<std::string, Layer>;

Layer unary(TensorFunction function) { return function; }
Layer binary(Tensor (*function)(In, In)) { return function; }

Layer in_test_mode(const Layer& layer) {
    testmode(layer);
    return layer;
}

/// Calls a layer in another way, under its own parameter names.
template <class L>
struct Called {
    L layer;
    Tensors (*call)(const L&, const Tensors&);

    Tensors apply(const Tensors& inputs) const { return call(layer, inputs); }
    void fluxnn_walk(Walker& walker) { layer.fluxnn_walk(walker); }
};

Tensors lstm_with_state(const LSTM& lstm, const Tensors& in) {
    const auto [y, state] = lstm.with_state(in[0], {in[1], in[2]});
    return {y, state.first, state.second};
}

Tensors masked_attention(const MultiHeadAttention& attention, const Tensors& in) {
    const Tensor present = values({2, 1, 1, 3}, {1, 1, 1, 1, 0, 1}, DType::boolean);
    const auto [y, scores] = attention(in[0], {.bias = in[1], .mask = present, .causal = true});
    return {y, scores};
}

/// From the input, the lengths and perhaps a state, to the outputs and the last state.
template <class L>
Layer with_lengths(const L& layer) {
    return Called<L>{layer, [](const L& own, const Tensors& in) {
                         typename L::State state;
                         if constexpr (std::same_as<typename L::State, Tensor>) {
                             state = in.size() > 2 ? in[2] : Tensor();
                         } else if (in.size() > 2) {
                             state = {in[2], in[3]};
                         }
                         Tensors outputs;
                         detail::append_outputs(outputs, own.with_state(in[0], state, {.lengths = in[1]}));
                         return outputs;
                     }};
}

Tensors cached_attention(const MultiHeadAttention& attention, const Tensors& in) {
    const auto [y, scores] = attention(in[0], in[1], {.causal = true, .offset = 2, .key_mask = in[2] != 0});
    return {y, scores};
}

Table sequences() {
    return {
        {"LSTM deep", with_lengths(LSTM({3, 2}, {.layers = 2, .bidirectional = true}))},
        {"GRU deep", with_lengths(GRU({3, 2}, {.layers = 2, .bidirectional = true}))},
        {"RNN deep", with_lengths(RNN({3, 2}, relu, {.layers = 2, .bidirectional = true, .bias = false}))},
        {"GRU lengths", with_lengths(GRU({3, 2}))},
        {"LSTM three levels", LSTM({3, 2}, {.layers = 3})},
        {"GRUv3", GRUv3({3, 2})},
        {"Recurrence", with_lengths(Recurrence(LSTMCell({3, 2})))},
        {"attention cached",
         Called<MultiHeadAttention>{MultiHeadAttention(4, {.nheads = 2, .bias = true}), cached_attention}},
        {"ctc_loss",
         [](In p, In y, In n, In s) { return ctc_loss(p, y, {.lengths = n, .target_lengths = s, .blank = 0}); }},
        {"ctc_loss none",
         [](In p, In y, In n, In s) {
             return ctc_loss(p, y, {Agg::none, n, s, 0, true});
         }},
        {"ctc_loss sum", [](In p, In y) { return ctc_loss(p, y, {.agg = Agg::sum}); }},
    };
}

Table bags_and_wrappers() {
    const auto bag = [](BagReduction how) { return EmbeddingBag({4, 2}, {.reduction = how, .padding_idx = 1}); };
    return {
        {"EmbeddingBag", EmbeddingBag({4, 2})},
        {"EmbeddingBag mean", bag(BagReduction::mean)},
        {"EmbeddingBag sum", bag(BagReduction::sum)},
        {"EmbeddingBag max", bag(BagReduction::max)},
        {"WeightNorm", WeightNorm(Conv({2}, {2, 3}))},
        {"WeightNorm axis 1", WeightNorm(ConvTranspose({2}, {2, 3}), {.axis = 1})},
        {"WeightNorm whole", WeightNorm(Dense({3, 2}), {.axis = std::nullopt})},
        {"WeightNorm twice", WeightNorm(WeightNorm(GRUCell({3, 2}), "weight_ih"), "weight_hh")},
        {"PairwiseFusion", PairwiseFusion(Add(), Dense({3, 3}), Dense({3, 2}))},
    };
}

Table activations() {
    return {
        {"relu6", relu6},
        {"leakyrelu", unary(leakyrelu)},
        {"leakyrelu 0.2", unary([](In x) { return leakyrelu(x, 0.2); })},
        {"rrelu of one slope", unary([](In x) { return rrelu(x, 0.25, 0.25); })},
        {"trelu", unary(trelu)},
        {"elu", unary(elu)},
        {"elu 2", unary([](In x) { return elu(x, 2); })},
        {"celu", unary(celu)},
        {"celu 2", unary([](In x) { return celu(x, 2); })},
        {"selu", selu},
        {"softplus", softplus},
        {"mish", mish},
        {"logcosh", logcosh},
        {"logsigmoid", logsigmoid},
        {"hardsigmoid", hardsigmoid},
        {"swish", swish},
        {"hardswish", hardswish},
        {"sigmoid_fast", sigmoid_fast},
        {"tanh_fast", tanh_fast},
        {"hardtanh", hardtanh},
        {"tanhshrink", tanhshrink},
        {"lisht", lisht},
        {"softsign", softsign},
        {"softshrink", unary(softshrink)},
        {"gelu", gelu},
        {"gelu_erf", gelu_erf},
    };
}

Table losses() {
    static constexpr double eps = 1e-3;
    static constexpr auto weights = [](In p) { return values({4}, {0.5, 2, 0, 1}, p.dtype()); };
    static constexpr auto all_options = [](In p, Agg agg) {
        return LogitCrossEntropyOptions{
            .agg = agg, .axis = 1, .class_weights = weights(p), .ignore_index = 1, .label_smoothing = 0.2};
    };
    const std::map<std::string, Tensor (*)(In, In)> functions{
        {"mae", [](In p, In y) { return mae(p, y); }},
        {"mse", [](In p, In y) { return mse(p, y); }},
        {"mse sum", [](In p, In y) { return mse(p, y, {.agg = Agg::sum}); }},
        {"huber_loss", [](In p, In y) { return huber_loss(p, y); }},
        {"huber_loss none 0.5", [](In p, In y) { return huber_loss(p, y, {.agg = Agg::none, .delta = 0.5}); }},
        {"hinge_loss", [](In p, In y) { return hinge_loss(p, y); }},
        {"squared_hinge_loss", [](In p, In y) { return squared_hinge_loss(p, y); }},
        {"msle", [](In p, In y) { return msle(p, y, {.eps = eps}); }},
        {"crossentropy", [](In p, In y) { return crossentropy(p, y, {.axis = 1, .eps = eps}); }},
        {"logitcrossentropy", [](In p, In y) { return logitcrossentropy(p, y, {.axis = 1}); }},
        {"logitcrossentropy soft options",
         [](In p, In y) {
             return logitcrossentropy(p, y, {.axis = 1, .class_weights = weights(p), .label_smoothing = 0.1});
         }},
        {"binarycrossentropy", [](In p, In y) { return binarycrossentropy(p, y); }},
        {"logitbinarycrossentropy", [](In p, In y) { return logitbinarycrossentropy(p, y); }},
        {"kldivergence", [](In p, In y) { return kldivergence(p, y, {.axis = 1, .eps = eps}); }},
        {"poisson_loss", [](In p, In y) { return poisson_loss(p, y); }},
        {"focal_loss", [](In p, In y) { return focal_loss(p, y, {.axis = 1, .eps = eps}); }},
        {"binary_focal_loss", [](In p, In y) { return binary_focal_loss(p, y, {.gamma = 1.5, .eps = eps}); }},
        {"siamese_contrastive_loss", [](In p, In y) { return siamese_contrastive_loss(p, y, {.margin = 0.6}); }},
        {"dice_coeff_loss", [](In p, In y) { return dice_coeff_loss(p, y); }},
        {"tversky_loss", [](In p, In y) { return tversky_loss(p, y); }},
        {"classes weighted",
         [](In p, In y) { return logitcrossentropy(p, y, {.axis = 1, .class_weights = weights(p)}); }},
        {"classes ignored", [](In p, In y) { return logitcrossentropy(p, y, {.axis = 1, .ignore_index = 1}); }},
        {"classes smoothed", [](In p, In y) { return logitcrossentropy(p, y, {.axis = 1, .label_smoothing = 0.2}); }},
        {"classes all options", [](In p, In y) { return logitcrossentropy(p, y, all_options(p, Agg::mean)); }},
        {"classes none", [](In p, In y) { return logitcrossentropy(p, y, all_options(p, Agg::none)); }},
        {"classes last axis", [](In p, In y) { return logitcrossentropy(p, y, {.agg = Agg::sum, .axis = -1}); }},
    };
    Table table(functions.begin(), functions.end());
    table.emplace("label_smoothing", unary([](In y) { return label_smoothing(y, 0.2, {.axis = 1}); }));
    return table;
}

Table layers() {
    return {
        {"BatchNorm", BatchNorm(2)},
        {"BatchNorm relu", BatchNorm(3, relu, {.eps = 0.01, .momentum = 0.3})},
        {"BatchNorm test mode", in_test_mode(BatchNorm(2))},
        {"BatchNorm plain test mode", in_test_mode(BatchNorm(2, {.affine = false}))},
        {"BatchNorm untracked test mode", in_test_mode(BatchNorm(2, {.affine = false, .track_stats = false}))},
        {"InstanceNorm", InstanceNorm(2)},
        {"InstanceNorm tracked", InstanceNorm(2, {.affine = true, .track_stats = true})},
        {"InstanceNorm test mode", in_test_mode(InstanceNorm(2, {.affine = true, .track_stats = true}))},
        {"GroupNorm", GroupNorm(4, 2)},
        {"LayerNorm", LayerNorm({4})},
        {"LayerNorm plain tanh", LayerNorm({2, 2}, tanh, {.affine = false, .eps = 0.1})},
        {"RNN", RNN({3, 2})},
        {"RNN relu", RNN({3, 2}, relu, {.bias = false})},
        {"LSTM", LSTM({3, 2})},
        {"GRU", GRU({3, 2})},
        {"LSTM with state", Called<LSTM>{LSTM({3, 2}), lstm_with_state}},
        {"RNNCell", RNNCell({3, 2})},
        {"GRUCell", GRUCell({3, 2})},
        {"LSTMCell", LSTMCell({3, 2})},
        {"attention", MultiHeadAttention(4, {.nheads = 2})},
        {"attention cross", MultiHeadAttention({{4, 3, 2}, 4, 4}, {.nheads = 2, .bias = true})},
        {"attention masked",
         Called<MultiHeadAttention>{MultiHeadAttention(4, {.nheads = 2, .bias = true}), masked_attention}},
        {"Embedding", Embedding({4, 2})},
        {"Embedding padded", Embedding({4, 2}, {.padding_idx = 1})},
        {"Bilinear", Bilinear({{3, 2}, 2})},
        {"Scale", Scale(3, tanh)},
        {"SkipConnection", SkipConnection(Dense({3, 3}), Cat(1))},
        {"Maxout", Maxout(
                       [] {
                           return Dense({3, 2});
                       },
                       2)},
        {"Parallel", Parallel(binary([](In a, In b) { return a * b; }), Dense({3, 2}), Dense({3, 2}))},
    };
}

/// From [shape, values]. Values without a decimal point are int64.
Tensor decode(const json& entry, DType dtype) {
    return values(entry[0].get<std::vector<std::int64_t>>(), entry[1].get<std::vector<double>>(),
                  entry[1][0].is_number_integer() ? DType::int64 : dtype);
}

Tensor probe(const Tensors& outputs) {
    Tensors terms;
    for (const Tensor& y : outputs) {
        terms.push_back(sum(reshape(y, {-1}) * cos(arange(y.size(), options_of(y)) + 1)));
    }
    return Add()(terms);
}

/// Calls `check(line, layer, inputs)` for every case, with the case's state in the layer.
void for_each_case(DType dtype, const std::function<void(const json&, const Layer&, const Tensors&)>& check) {
    Table table = layers();
    table.merge(activations());
    table.merge(losses());
    table.merge(sequences());
    table.merge(bags_and_wrappers());
    Table unused = table;
    std::ifstream file(data_file("layers.jsonl"));
    for (std::string text; std::getline(file, text);) {
        const json line = json::parse(text);
        const std::string name = line["name"];
        BOOST_TEST_CONTEXT(name << " in " << dtype) {
            const Layer layer = to(dtype == DType::float64 ? f64(table.at(name)) : table.at(name), device());
            BOOST_TEST(named_tensors(layer).size() == line["state"].size());
            for (const NamedTensor& part : named_tensors(layer)) {
                copyto(part.value, decode(line["state"].at(part.path), dtype));
            }
            Tensors inputs;
            for (const json& input : line["inputs"]) {
                inputs.push_back(decode(input, dtype));
            }
            check(line, layer, inputs);
        }
        unused.erase(name);
    }
    BOOST_TEST(unused.empty());
}

void check_case(const json& line, const Layer& layer, const Tensors& inputs, double tolerance) {
    const auto matches = [&](In actual, const json& expected) {
        return close(actual, decode(expected, DType::float64), tolerance);
    };
    Tensors outputs;
    const Gradients grads =
        gradient([&](const Layer& m, const Tensors& in) { return probe(outputs = m.apply(in)); }, layer, inputs);
    BOOST_REQUIRE(outputs.size() == line["outputs"].size());
    for (std::size_t i = 0; i < outputs.size(); ++i) {
        BOOST_TEST(matches(outputs[i], line["outputs"][i]));
    }
    for (const auto& [path, value, trainable] : named_tensors(layer)) {
        BOOST_TEST_INFO(path);
        BOOST_TEST(matches(trainable ? grads[value] : value, line[trainable ? "gradients" : "buffers"].at(path)));
    }
    for (std::size_t i = 0; i < inputs.size(); ++i) {
        if (is_floating(inputs[i].dtype())) {
            BOOST_TEST(matches(grads[inputs[i]], line["gradients"].at("input " + std::to_string(i))));
        }
    }
}

/// A layer whose outputs are another's gradients, so that its own gradients are second derivatives.
struct Slopes {
    Layer layer;

    Tensors apply(const Tensors& inputs) const {
        const Gradients grads =
            gradient([](const Layer& m, const Tensors& in) { return sin(probe(m.apply(in)) / 8); }, layer, inputs);
        Tensors slopes;
        for (const Tensor& target : trainables(std::tie(layer, inputs))) {
            slopes.push_back(grads[target]);
        }
        return slopes;
    }
    FLUXNN_LAYER(Slopes, layer)
};

}  // namespace

BOOST_AUTO_TEST_CASE(values_gradients_and_statistics_in_both_layouts) {
    on_every_target([](DType dtype) {
        const double tolerance = dtype == DType::float64 ? 1e-10 : 2e-5;
        for_each_case(dtype, [&](const json& line, const Layer& layer, Tensors inputs) {
            check_case(line, deepcopy(layer), inputs, tolerance);
            if (inputs[0].rank() > 2) {
                inputs[0] = channels_last(inputs[0]);
                check_case(line, layer, inputs, tolerance);
            }
        });
    });
}

BOOST_AUTO_TEST_CASE(no_layer_makes_a_nan_on_the_way) {
    const DetectAnomaly guard;
    for_each_case(DType::float32, [](const json& line, const Layer& layer, const Tensors& inputs) {
        check_case(line, layer, inputs, 2e-5);
    });
}

BOOST_AUTO_TEST_CASE(second_derivatives_agree_with_finite_differences) {
    for_each_case(DType::float64, [](const json& line, const Layer& layer, const Tensors& inputs) {
        if (line["name"] != "Embedding padded") {  // its padding row has no gradient, by design
            const GradcheckReport report = gradcheck(Slopes{layer}, inputs, {.tolerance = 1e-6, .samples = 6});
            BOOST_TEST(report.passed, report);
        }
    });
}

BOOST_AUTO_TEST_CASE(shapes_follow_without_data) {
    for_each_case(DType::float32, [](const json& line, const Layer& layer, Tensors inputs) {
        for (Tensor& x : inputs) {
            x = to(x, Device::shape_only());
        }
        const Tensor y = to(layer, Device::shape_only()).apply(inputs).front();
        BOOST_TEST(y.shape() == decode(line["outputs"][0], DType::float32).shape());
    });
}

BOOST_AUTO_TEST_SUITE_END()
