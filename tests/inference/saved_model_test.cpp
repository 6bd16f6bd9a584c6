// The file of a Predictor or a Streamer.
#include <fluxnn/internal/engine.hpp>

#include "inference/models.hpp"
#include "support/files.hpp"

BOOST_AUTO_TEST_SUITE(saved_model_test, *test::only_on_the_cpu())

using namespace test::models;
using test::close;
using test::Dice;
using test::throws;

namespace {

template <class Planned>
std::string bytes_of(const Planned& planned) {
    const test::TemporaryFolder folder;
    planned.save(folder.path() / "model.fluxnn");
    return test::contents(folder.path() / "model.fluxnn");
}

Predictor loaded(const std::string& bytes, const SavedModelOptions& options = {}) {
    return Predictor::load(std::as_bytes(std::span(bytes)), options);
}

/// A file with a right checksum, in one of whose graphs a number is another.
std::string with_another_number(const std::string& bytes, const Dice& dice) {
    const detail::ModelFile file =
        detail::read_model(detail::Input(std::as_bytes(std::span(bytes))), detail::usual_memory_limit);
    auto& variants =
        const_cast<detail::SavedModel&>(*file.model).graphs[dice.between(0, std::ssize(file.model->graphs) - 1)];
    std::string& graph = variants[0].graph;
    const std::size_t first =
        graph.find_first_of("0123456789", dice.between(0, static_cast<Index>(graph.find_last_of("0123456789"))));
    graph.replace(first, graph.find(' ', first) - first,
                  dice.pick({"0", "1", "2", "3", "5", "17", "-1", "100000", "4000000000000"}));
    const test::TemporaryFolder folder;
    detail::write_model(folder.path() / "changed", *file.model, file.state);
    return test::contents(folder.path() / "changed");
}

}  // namespace

BOOST_AUTO_TEST_CASE(a_loaded_model_gives_the_same_bits_and_the_same_file) {
    const Tensor ids = randint(0, 50, {2, 7});
    Predictor predict(trained(Transformer()), {2, 16}, {.dtype = DType::int64, .dynamic = {{.axis = 1}}});
    const std::string bytes = bytes_of(predict);
    Predictor again = loaded(bytes);
    BOOST_TEST(close(again(ids), predict(ids), 0));
    BOOST_TEST((bytes_of(again) == bytes));
    BOOST_TEST(
        (again.input_name() == "input" && again.output_name() == "output" && again.input_dtype() == DType::int64));
    BOOST_TEST(throws<ArgumentError>([&] { again(ids + 50); }, "50"));
}

BOOST_AUTO_TEST_CASE(files_of_format_1_open) {
    for (const auto& [name, bound] : {std::pair{"exact", 1e-5}, {"bfloat16", 5e-3}, {"int8", 2e-2}}) {
        Predictor predict = Predictor::load(test::data_file("files/" + std::string(name) + "-format-1.fluxnn"));
        for (const Index length : {1, 6, 23, 32}) {
            const Tensor ids = randint(0, 50, {1, length});
            BOOST_TEST(gap(predict(ids), kept_model()(ids)) < bound);
        }
    }
    Streamer sums = Streamer::load(test::data_file("files/sums-format-1.fluxnn"));  // at rest after 1 and 2
    BOOST_TEST(test::holds(sums(tensor({1, 1, 2}, {4, 8})), {7, 14}));
}

BOOST_AUTO_TEST_CASE(a_tied_weight_is_stored_once_and_a_computed_table_not_at_all) {
    const Embedding embed({1000, 64});
    const Layer model = stateless([=](const Tensor& ids) {
        return matmul(
            embed(ids) + slice(sin(reshape(arange(64000, options_of(embed.weight)), {1000, 64})), 0, 0, ids.size()),
            transpose(embed.weight));
    });
    const Predictor predict(model, {4}, {.dtype = DType::int64});
    BOOST_TEST(bytes_of(predict).size() < 4 * 64000 + 4000U);
    BOOST_TEST(close(reloaded(predict)(arange(4)), model(arange(4)), 1e-5));
}

BOOST_AUTO_TEST_CASE(a_file_keeps_the_generators_state) {
    Predictor predict([](const Tensor& x) { return x + rand_like(x); }, {5}, {.seed = 3});
    predict(zeros({5}));
    Predictor again = reloaded(predict);
    BOOST_TEST(close(again(zeros({5})), predict(zeros({5})), 0));
}

BOOST_AUTO_TEST_CASE(every_cut_and_every_changed_byte_is_a_file_error_or_harmless) {
    const Dense layer = trained(Dense({3, 2}, tanh));
    const std::string bytes = bytes_of(Predictor(layer, {1, 3}));
    for (std::size_t i = 0; i < bytes.size(); ++i) {
        BOOST_TEST(throws<FileError>([&] { loaded(bytes.substr(0, i)); }));
        std::string changed = bytes;
        changed[i] ^= 1;
        try {
            BOOST_TEST(close(loaded(changed)(ones({1, 3})), layer(ones({1, 3}))));
        } catch (const FileError&) {  // NOLINT(bugprone-empty-catch): that is the usual outcome
        }
    }
}

BOOST_AUTO_TEST_CASE(a_graph_with_wrong_numbers_is_refused_or_runs_safely) {
    const Chain filter{Conv({3}, {2, 4}, {.pad = SamePad()}), MaxPool({2}), on_features(Chain{GRU({4, 4}), OwnLoop(4)}),
                       ConvTranspose({3}, {4, 1}, {.stride = 2})};
    const std::array files{
        bytes_of(Predictor(Transformer(), {1, 6}, {.dtype = DType::int64, .precision = Precision::int8})),
        bytes_of(Predictor(filter, {1, 2, 12}, {.dynamic = {{.axis = 2}}})),
        bytes_of(Streamer(filter, {1, 2, 4}, {.axis = 2, .look_ahead = true}))};
    const Dice dice(1);
    int refused = 0;
    for (int i = 0; i < test::cases(900); ++i) {
        const std::string changed = with_another_number(files[i % 3], dice);
        try {
            detail::load_engine(detail::Input(std::as_bytes(std::span(changed))), 1,
                                1 << 26);  // it also runs each plan once
        } catch (const FileError&) {
            ++refused;
        }
    }
    BOOST_TEST(refused > test::cases(900) / 2);
}

BOOST_AUTO_TEST_CASE(other_files_are_refused_by_name) {
    const test::TemporaryFolder folder;
    const Dense layer({300, 300});
    std::string bytes = bytes_of(Predictor(layer, {1, 300}));
    BOOST_TEST(throws<FileError>([&] { loaded(bytes, {.memory_limit = 100000}); }, "memory_limit"));
    BOOST_TEST(throws<FileError>([&] { Streamer::load(std::as_bytes(std::span(bytes))); }, "Predictor::load"));
    BOOST_TEST(throws<FileError>([&] { Predictor::load(folder.path() / "missing"); }, "missing"));
    const std::string key = R"(model_format":")";
    bytes[bytes.find(key) + key.size()] = '2';
    BOOST_TEST(throws<FileError>([&] { loaded(bytes); }, "later fluxnn"));
    save(folder.path() / "weights", layer);
    BOOST_TEST(throws<FileError>([&] { Predictor::load(folder.path() / "weights"); }, "no saved model"));
}

BOOST_AUTO_TEST_CASE(a_model_without_a_saved_form_runs_and_says_why) {
    const Layer model = [](const Tensor& x) {
        Tensor y = zeros_like(x);
        copyto(slice(y, 0, 0, 1), slice(x, 0, -1));
        return y;
    };
    Predictor predict(model, {4}, {.dynamic = {{.axis = 0}}});
    BOOST_TEST(test::holds(predict(tensor({3}, {1, 2, 3})), {3, 0, 0}));
    const test::TemporaryFolder folder;
    BOOST_TEST(throws<ArgumentError>([&] { predict.save(folder.path() / "model"); }, "writes over"));
    BOOST_TEST(test::file_count(folder.path()) == 0);
}

BOOST_AUTO_TEST_SUITE_END()
