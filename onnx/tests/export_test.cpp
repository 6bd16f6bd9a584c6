// What export refuses. Values are compared with ONNX Runtime's by scripts/check-interop.sh.
#include <fluxnn/fluxnn.hpp>
#include <fluxnn/internal/tensors.hpp>
#include <fluxnn/onnx.hpp>

#include "support/check.hpp"
#include "support/files.hpp"

using namespace fluxnn;

namespace {

using In = const Tensor&;

struct Exporting {
    /// Whether exporting throws, and leaves the old file as it was.
    template <class Expected = ArgumentError>
    test::Outcome refuses(const Layer& model, std::string_view part,
                          const OnnxSignature& signature = {.inputs = {{.shape = {2, 3}}}}) const {
        const test::Outcome thrown = test::throws<Expected>([&] { export_onnx(path, model, signature); }, part);
        BOOST_TEST(test::contents(path) == "old");
        BOOST_TEST(test::file_count(folder.path()) == 1);
        return thrown;
    }

    test::TemporaryFolder folder;
    std::filesystem::path path = folder.write("model.onnx", "old");
};

}  // namespace

BOOST_FIXTURE_TEST_SUITE(export_test, Exporting)

BOOST_AUTO_TEST_CASE(an_op_without_a_mapping_is_named) {
    BOOST_TEST(refuses([](In x) { return logitcrossentropy(x, argmax(x, 1), {.agg = Agg::none}); },
                       "logitcrossentropy has no ONNX mapping"));
    BOOST_TEST(refuses([](In x) { return x + randn_like(x); }, "a random draw has no ONNX mapping"));
    BOOST_TEST(refuses([](In x) { return gradient([](In t) { return sum(tanh(t)); }, x)[x]; },
                       "activation gradient has no ONNX mapping"));
}

BOOST_AUTO_TEST_CASE(the_type_of_the_input_may_be_given_as_a_list) {
    const Embedding model({5, 2});
    BOOST_TEST(test::throws<ArgumentError>(
        [&] {
            export_onnx(path, model, {3}, {.dtypes = {DType::int64, DType::int64}});
        },
        "one for each"));
    export_onnx(path, model, {3}, {.dtypes = {DType::int64}});
    const Tensor tokens = arange(3);
    BOOST_TEST(test::close(import_onnx(path)(tokens), model(tokens)));
}

BOOST_AUTO_TEST_CASE(what_is_not_traced_never_becomes_a_constant) {
    BOOST_TEST(refuses([](In x) { return x + detail::empty_like(x); }, "a tensor that no op has made"));
    BOOST_TEST(refuses([](In x) { return x * sum(x).item<double>(); }, "no values"));
    BOOST_TEST(refuses(
        [](In x) {
            Tensor y = zeros(x.shape());
            copyto(y, x);
            return y;
        },
        "copyto"));
    BOOST_TEST(refuses([](In x) { return x + randn({3}); }, "it is random"));
}

BOOST_AUTO_TEST_CASE(dependence_on_the_batch_size_without_a_formula_is_refused) {
    const auto by_root = [](In x) { return x / std::sqrt(x.shape()[0]); };
    BOOST_TEST(refuses(by_root, "a constant for divide changes from run to run, or depends on a dynamic axis"));
    BOOST_TEST(refuses([](In x) { return x * (x.shape()[0] / 4); }, "depends on a dynamic axis"));
    BOOST_TEST(refuses([](In x) { return x * tensor({1}, {x.shape()[0]}); }, "depends on a dynamic axis"));
    BOOST_TEST(refuses([](In x) { return x.shape()[0] > 2 ? relu(x) : tanh(x); }, "different ops"));
    BOOST_TEST(refuses([](In x) { return slice(x, 0, x.shape()[0] / 2); }, "slice changes"));
    BOOST_TEST(refuses([](In x) { return reshape(x, {6}); }, "fails at batch size 3"));

    export_onnx(path, by_root, {.inputs = {{.shape = {2, 3}, .batched = false}}});
    BOOST_TEST(test::mentions(test::contents(path), "Div"));
}

BOOST_AUTO_TEST_CASE(an_axis_that_cannot_be_dynamic_is_refused) {
    const auto with = [](const OnnxAxis& axis) {
        const OnnxInput input{.shape = {2, 3, 8}, .dynamic = {axis}};
        return OnnxSignature{.inputs = {input}};
    };
    const OnnxSignature timed = with({2, "time"});
    BOOST_TEST(refuses(Conv({3}, {3, 1}, {.stride = 2, .pad = SamePad{.per_call = true}}), "padding", timed));
    BOOST_TEST(refuses(MaxPool({2}, {.ceil_mode = true}), "a .multiple", timed));
    BOOST_TEST(refuses(AdaptiveMeanPool({2}), "differs at batch size 2, time 8 and at batch size 3, time 9", timed));
    BOOST_TEST(refuses(MeanPool({2}, {.stride = 1, .dilation = 2}), "depends on a dynamic axis", timed));
    BOOST_TEST(refuses(Dense({8, 1}), "fails at batch size 3, time 9", timed));
    BOOST_TEST(refuses([](In x) { return stack(unstack(x, 1), 1); }, "different ops", with({1, "time"})));

    BOOST_TEST(refuses(relu, "dynamic twice", with({0, "rows"})));
    BOOST_TEST(refuses(relu, "needs a name", with({1, ""})));
    BOOST_TEST(refuses<Error>(relu, "axis 3", with({3, "time"})));
    BOOST_TEST(refuses<ShapeError>(relu, "multiple of 3", with({2, "time", 3})));
    BOOST_TEST(refuses<ShapeError>(relu, "multiple of 0", with({2, "time", 0})));
    BOOST_TEST(refuses<ShapeError>(relu, "at most 4", with({2, "time", 1, 4})));
    BOOST_TEST(refuses<ShapeError>(relu, "lengths 3 and 8",
                                   {.inputs = {{.shape = {2, 3, 8}, .dynamic = {{1, "side"}, {2, "side"}}}}}));
}

BOOST_AUTO_TEST_CASE(a_file_refuses_the_lengths_at_which_the_model_does_something_else) {
    const auto model = [](In x) {
        const std::int64_t length = x.shape()[1];
        return tanh(slice(x, 1, std::max<std::int64_t>(0, length - 16))) * (length > 9000 ? 2 : 1);
    };
    const OnnxInput input{.shape = {1, 32}, .dynamic = {{1, "time"}}};
    export_onnx(path, model, {.inputs = {input}});
    const OnnxModel file = import_onnx(path);
    for (const std::int64_t length : {16, 17, 9000}) {
        const Tensor x = randn({3, length});
        BOOST_TEST(test::close(file(x), model(x)));
    }
    BOOST_TEST(test::throws<ArgumentError>([&] { file(ones({1, 15})); }, "time_must_be_at_least_16"));
    BOOST_TEST(test::throws<ArgumentError>([&] { file(ones({1, 9001})); }, "time_must_be_at_most_9000"));
}

BOOST_AUTO_TEST_CASE(a_file_is_right_or_refuses_where_a_model_compares_two_lengths) {
    using Index = std::int64_t;
    const std::vector<bool (*)(Index, Index)> conditions{
        [](Index h, Index w) { return std::max(h, w) > 8; }, [](Index h, Index w) { return h * w >= 64; },
        [](Index h, Index w) { return h * w > 1; }, [](Index h, Index w) { return std::min(h, w) < 20000; }};
    for (const auto condition : conditions) {
        const Layer model = stateless([=](In x) { return condition(x.shape()[1], x.shape()[2]) ? sin(x) : cos(x); });
        export_onnx(path, model, {.inputs = {{.shape = {2, 32, 32}, .dynamic = {{1, "h"}, {2, "w"}}}}});
        const OnnxModel file = import_onnx(path);
        for (const Index h : {1, 2, 4, 8, 9, 32, 50}) {
            for (const Index w : {1, 2, 4, 8, 9, 32, 50}) {
                const Tensor x = randn({1, h, w});
                if (std::min(h, w) >= 32 || !test::throws<ArgumentError>([&] { file(x); }, "must_be_at_least")) {
                    BOOST_TEST(test::close(file(x), model(x)));
                }
            }
        }
    }
}

BOOST_AUTO_TEST_CASE(a_count_or_a_band_may_follow_a_length_down_to_1) {
    const Layer model = [](In x) {
        const std::int64_t length = x.shape()[1];
        return triu(repeat(x, {1, 1, length}), -3);
    };
    export_onnx(path, model, {.inputs = {{.shape = {2, 20, 2}, .dynamic = {{1, "time"}}}}});
    for (const std::int64_t length : {1, 2, 7}) {
        const Tensor x = randn({1, length, 2});
        BOOST_TEST(test::close(import_onnx(path)(x), model(x)));
    }
}

BOOST_AUTO_TEST_CASE(a_scan_is_written_for_any_length) {
    const auto smoothed = [](In x) {
        const auto step = [](In now, In mean) {
            const Tensor next = mean.is_none() ? now : 0.9 * mean + 0.1 * now;
            return std::pair{tanh(next), next};
        };
        return scan(step, x, Tensor(), {.reverse = true}).first + ones(x.shape());
    };
    const auto settled = [](In x) {
        return scan([&](In y) { return std::pair{Tensors(), tanh(x + y)}; }, 10, x).second;
    };
    const OnnxInput input{.shape = {2, 5, 3}, .dynamic = {{1, "time"}}};
    for (const Layer& model : std::vector<Layer>{GRUv3({3, 4}), Recurrence(LSTMCell({3, 2})), smoothed, settled}) {
        export_onnx(path, model, {.inputs = {input}});
        const OnnxModel file = import_onnx(path);
        BOOST_TEST(file.operators().at("Scan") == 1);
        for (const Shape& shape : {Shape{1, 1, 3}, Shape{4, 30, 3}}) {
            const Tensor x = randn(shape);
            BOOST_TEST(test::close(file(x), model(x), 1e-5));
            BOOST_TEST(test::close(Predictor(file, shape)(x), model(x), 1e-5));
        }
    }
}

BOOST_AUTO_TEST_CASE(a_scan_may_start_from_constants_or_run_over_them) {
    const auto decoder = [](In x) {
        return scan([&](In h) { return std::pair{h, tanh(h + x)}; }, 10, zeros({2, 3})).second;
    };
    const auto masked = [](In x) {
        const auto step = [&](In mask, In h) { return std::pair{h, h + x * (1 - mask)}; };
        return scan(step, tensor({5}, {0, 0, 0, 1, 1}), x, {.axis = 0}).second;
    };
    const Tensor x = randn({2, 3});
    for (const Layer& model : std::vector<Layer>{decoder, masked}) {
        export_onnx(path, model, {.inputs = {{.shape = {2, 3}, .batched = false}}});
        BOOST_TEST(test::close(import_onnx(path)(x), model(x), 1e-5));
    }
}

BOOST_AUTO_TEST_CASE(functions_that_runtimes_fuse_have_their_usual_form) {
    const Chain model{Dense({3, 4}, gelu_erf), LayerNorm(4)};
    export_onnx(path, model, {2, 5, 3});
    const OnnxModel file = import_onnx(path);
    const std::map<std::string, std::int64_t> expected{
        {"Add", 2},    {"Div", 1}, {"Erf", 1},      {"Identity", 1}, {"LayerNormalization", 1},
        {"MatMul", 1}, {"Mul", 2}, {"Transpose", 1}};
    BOOST_TEST((file.operators() == expected));
    const Tensor x = randn({4, 5, 3});
    BOOST_TEST(test::close(file(x), model(x), 1e-4));
}

BOOST_AUTO_TEST_CASE(bad_signatures_are_refused) {
    const Dense dense({3, 2});
    const OnnxInput input{.shape = {2, 3}};
    BOOST_TEST(refuses(dense, "at least one input", {}));
    BOOST_TEST(refuses(dense, "\"weight\" is used twice", {.inputs = {{.name = "weight", .shape = {2, 3}}}}));
    BOOST_TEST(refuses(dense, "empty", {.inputs = {input}, .outputs = {""}}));
    BOOST_TEST(refuses(dense, "1 output, and 2 names", {.inputs = {input}, .outputs = {"a", "b"}}));
    BOOST_TEST(refuses<ShapeError>(dense, "3 features", {.inputs = {{.shape = {2, 4}}}}));
    BOOST_TEST(refuses<ShapeError>(dense, "at least 1", {.inputs = {{.shape = {0, 3}}}}));
    BOOST_TEST(refuses<ShapeError>(Add(), "batches of 2 and 4", {.inputs = {input, {.name = "b", .shape = {4, 3}}}}));
    BOOST_TEST(refuses(to(dense, Device::shape_only()), "no values"));
    BOOST_TEST(refuses(Dense(broadcast_to(ones({1}), {1 << 28, 3})), "2 GiB"));
    BOOST_TEST(test::throws<FileError>([&] { export_onnx(folder.path() / "missing/model.onnx", dense, {1, 3}); }));
}

BOOST_AUTO_TEST_CASE(the_file_depends_on_neither_device_nor_mode) {
    const Chain model{Dense({3, 4}), BatchNorm(4, relu), Dropout(0.5)};
    export_onnx(path, model, {2, 3});
    const std::string expected = test::contents(path);
    BOOST_TEST(test::mentions(expected, "1.running_mean"));

    const Chain training = to(model, test::device());
    trainmode(training);
    export_onnx(path, training, {2, 3});
    BOOST_TEST((test::contents(path) == expected));
    BOOST_TEST(is_training(modes(training).front()));
}

BOOST_AUTO_TEST_SUITE_END()
