// Loading other programs' weights strictly, and several optimisers in one checkpoint.
#include <fluxnn/fluxnn.hpp>

#include "support/check.hpp"

BOOST_AUTO_TEST_SUITE(loading_test)

using namespace fluxnn;
using namespace test;

namespace {

struct Files {
    TemporaryFolder folder;
    std::filesystem::path file = folder.path() / "model.safetensors";
};

Tensor flat(const auto& model) { return destructure(model).first; }

/// Replaces the first `from`, if there is one.
auto replacing(const std::string& from, const std::string& to) {
    return [=](std::string name) {
        const std::size_t at = name.find(from);
        return at == std::string::npos ? name : name.replace(at, from.size(), to);
    };
}

}  // namespace

BOOST_FIXTURE_TEST_CASE(names_can_be_ignored_and_renamed_by_a_function, Files) {
    write_safetensors(file, {{"bert.h.0.gamma", full({1}, 2)},
                             {"bert.h.0.attn.bias", ones({9})},
                             {"bert.h.1.attn.bias", ones({9})},
                             {"bert.pooler.dense.weight", ones({3})}});
    const TensorMap model{{"h.0.weight", values({1}, {0})}};
    const LoadOptions fitting{.rename = {{"bert", ""}},
                              .ignore = {"bert.pooler", "*.h.*.attn.bias", "absent"},
                              .rename_with = replacing("gamma", "weight")};
    LoadOptions options = fitting;
    options.ignore[0] = "bert.pool";
    BOOST_TEST(throws<FileError>([&] { load(file, model, options); },
                                 "unexpected: \"pooler.dense.weight\", renamed from \"bert.pooler.dense.weight\""));
    options.ignore[0] = "bert";
    BOOST_TEST(throws<FileError>([&] { load(file, model, options); }, "missing: \"h.0.weight\""));
    options.ignore[0] = "";
    BOOST_TEST(throws<ArgumentError>([&] { load(file, model, options); }, ".ignore"));
    BOOST_TEST(holds(flat(model), {0}));
    load(file, model, fitting);
    BOOST_TEST(holds(flat(model), {2}));
}

BOOST_FIXTURE_TEST_CASE(geometry_follows_the_new_names, Files) {
    const Conv saved({1}, {1, 1}, {.stride = 2});
    save(file, Chain{named("old", saved), named("pool", MaxPool({2}))});
    const LoadOptions options{.ignore = {"pool"}, .rename_with = replacing("old.", "new.")};
    const Chain model{named("new", Conv({1}, {1, 1}, {.stride = 2}))};
    load(file, model, options);
    BOOST_TEST(close(flat(model), flat(saved), 0));
    BOOST_TEST(throws<FileError>(
        [&] {
            load(file, Chain{named("new", Conv({1}, {1, 1}))}, options);
        },
        "geometry: layer \"new\""));
}

BOOST_AUTO_TEST_CASE(a_rearranged_map_loads_all_or_nothing) {
    const Tensors model{values({2, 2}, {1, 2, 3, 4}), values({2, 2}, {5, 6, 7, 8})};
    load({{"0", transpose(model[1])}, {"1", model[0]}}, model);
    BOOST_TEST(holds(flat(model), {5, 7, 6, 8, 1, 2, 3, 4}));

    TensorMap tensors{{"0", zeros({2, 2}, {.dtype = DType::float64})}, {"1", zeros({4})}, {"2", zeros({})}};
    for (const char* line : {"\"1\" is float32(4) in the map, but float32(2, 2) in the model", "unexpected: \"2\""}) {
        BOOST_TEST(throws<ArgumentError>([&] { load(tensors, model); }, line));
    }
    BOOST_TEST(holds(model[0], {5, 7, 6, 8}));
    load(tensors, model, {.skip = {"1"}, .ignore = {"2"}});
    BOOST_TEST(holds(flat(model), {0, 0, 0, 0, 1, 2, 3, 4}));
    tensors["typo"];
    BOOST_TEST(throws<ArgumentError>([&] { load(tensors, model); }, "\"typo\" is none"));
}

BOOST_FIXTURE_TEST_CASE(several_models_and_states_resume_from_one_file, Files) {
    struct Run {
        Dense trunk = to(Dense({2, 2}), device());
        Dense first = to(Dense({2, 1}), device());
        Dense second = to(Dense({2, 1}), device());
        OptimiserState first_state = setup(Adam(0.1), std::tie(trunk, first));
        OptimiserState second_state = setup(Adam(0.01), std::tie(trunk, second));

        auto models() const { return std::tie(trunk, first, second); }
        Tensor advance() const {
            const auto loss = [](const auto& m) {
                return sum(square(std::get<1>(m)(std::get<0>(m)(randn({3, 2}, on_device())))));
            };
            for (int i = 0; i < 2; ++i) {
                update(first_state, std::tie(trunk, first), gradient(loss, std::tie(trunk, first)));
                update(second_state, std::tie(trunk, second), gradient(loss, std::tie(trunk, second)));
            }
            return flat(std::tuple{trunk, first, second});
        }
    };
    const Run run;
    run.advance();
    save(file, run.models(), {run.first_state, run.second_state}, {.step = 2});
    const Tensor expected = run.advance();

    const Run resumed;
    BOOST_TEST(load(file, resumed.models(), std::vector{resumed.first_state, resumed.second_state}).step == 2);
    BOOST_TEST(close(resumed.advance(), expected, 0));

    BOOST_TEST(throws<FileError>([&] { load(file, run.models(), run.first_state); }, "unexpected"));
    BOOST_TEST(throws<ArgumentError>([&] { save(file, run.models(), {run.first_state, run.first_state}); }, "twice"));
    BOOST_TEST(throws<ArgumentError>(
        [&] {
            save(file, run.models(), {run.first_state, resumed.second_state});
        },
        "lacks"));
    load(file, resumed.first, {.rename = {{"1", ""}}, .ignore = {"0", "2"}});
    BOOST_TEST(close(resumed.first.weight, read_safetensors(file).tensors.at("1.weight"), 0));
}

BOOST_AUTO_TEST_SUITE_END()
