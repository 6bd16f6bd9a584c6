#ifdef __linux__
#include <sys/wait.h>
#include <unistd.h>
#endif

#include <fluxnn/fluxnn.hpp>

#include <unordered_map>

#include "support/check.hpp"
#include "support/files.hpp"
#include "support/repeatable.hpp"

BOOST_AUTO_TEST_SUITE(checkpoint_test)

using namespace fluxnn;
using namespace test;

namespace {

using Names = std::vector<std::string>;

struct Counter {
    Tensor gain = ones({2});
    Buffer count = zeros({}, {.dtype = DType::int64});
    Rng rng{7};

    Tensor operator()(const Tensor& x) const { return gain * x * rand({2}, {.device = x.device(), .rng = rng}); }
    FLUXNN_LAYER(Counter, gain, count, rng)
};

Chain network(const ConvOptions& options = {}, int outputs = 2) {
    return to(Chain{Conv({2}, {1, 2}, options), MaxPool({2}), flatten, Dense({2, outputs}), Counter()}, device());
}

Outcome same(ModelRef a, ModelRef b) {
    const std::vector<NamedTensor> others = named_tensors(b);
    for (std::size_t i = 0; const NamedTensor& named : named_tensors(a)) {
        if (Outcome outcome = close(named.value, others.at(i++).value, 0); !outcome) {
            return outcome;
        }
    }
    return true;
}

Tensor loss(const Chain& m, const Tensor& x) { return sum(square(m(x) - randn({2}, on_device()))); }

struct Agent {
    Tensor trunk = zeros({1});
    std::map<std::string, Dense> heads{{"actor", Dense({1, 1}, {.bias = false})},
                                       {"critic", Dense({1, 1}, {.bias = false})}};
    std::map<int, std::map<char, Conv>> filters{{1, {{'a', Conv({1}, {1, 1}, {.stride = 2})}}}, {0, {}}};
    std::map<std::string, Dropout> noise{{"input", Dropout(0.5, {.rng = Rng(0)})}};

    FLUXNN_LAYER(Agent, trunk, heads, filters, noise)
};

struct Files {
    TemporaryFolder folder;
    std::filesystem::path file = folder.path() / "model.safetensors";
};

}  // namespace

BOOST_FIXTURE_TEST_CASE(weights_come_back_under_pytorchs_names, Files) {
    const Chain model = network();
    save(file, model, {.step = 12, .position = {3, 4}, .metadata = {{"note", "first"}}});
    Names names;
    for (const auto& [name, value] : read_safetensors(file).tensors) {
        names.push_back(name);
    }
    BOOST_TEST(names == (Names{"0.bias", "0.weight", "3.bias", "3.weight", "4.count", "4.gain"}));

    const Chain restored = network();
    const Loaded loaded = load(file, restored);
    BOOST_TEST(same(restored, model));
    BOOST_TEST(
        (loaded.step == 12 && loaded.position == DataPosition{3, 4} && loaded.metadata == Metadata{{"note", "first"}}));
    const Chain wide = f64(network());
    const std::string bytes = contents(file);
    load(std::as_bytes(std::span(bytes)), wide);
    BOOST_TEST(same(wide, f64(model)));
}

BOOST_FIXTURE_TEST_CASE(a_step_made_before_a_load_follows_it, Files) {
    const Repeatable repeatable;
    const Tensor x = randn({4, 1, 3}, on_device());
    const OptimiserChain rule{AccumGrad(2), Adam(0.1)};
    const Chain model = network();
    const auto state = setup(rule, model);
    TrainStep step(loss, model, state);
    const Chain other = network();
    const auto other_state = setup(rule, other);
    TrainStep other_step(loss, other, other_state);
    const auto repeat = [&](auto& take, int times) {
        for (int i = 0; i < times; ++i) {
            take(x);
        }
    };
    repeat(other_step, 4);
    repeat(step, 3);
    adjust(state, 0.05);
    freeze(state, model[0].as<Conv>().bias);
    save(file, model, state);
    repeat(step, 3);

    const std::uint64_t draws = Rng().state().draws;
    load(file, other);
    BOOST_TEST(Rng().state().draws == draws);
    BOOST_TEST(!same(other, model));
    load(file, other, other_state);
    repeat(other_step, 3);
    BOOST_TEST(same(other, model));

    BOOST_TEST(throws<FileError>([&] { load(file, other, setup(Momentum(), other)); },
                                 "missing: \"__fluxnn__.optimiser.0.bias.Momentum"));
    BOOST_TEST(throws<ArgumentError>([&] { save(file, other, state); }, "Call setup"));
    save(file, model);
    BOOST_TEST(throws<FileError>([&] { load(file, model, state); }, "no optimiser state"));
}

BOOST_FIXTURE_TEST_CASE(a_misfit_is_listed_in_full_and_changes_nothing, Files) {
    const Chain saved = network({.bias = false}, 3);
    save(file, saved);
    auto [tensors, metadata] = read_safetensors(file);
    tensors["9.weight"] = tensors["1.num_batches_tracked"] = tensors["4.count"] = ones({});
    write_safetensors(file, tensors, metadata);
    const Chain model = network();
    const Chain before = deepcopy(model);
    for (const char* line :
         {"missing: \"0.bias\"", "unexpected: \"9.weight\"", "misshapen: \"3.bias\"", "\"4.count\" is F32()",
          "\"3.weight\" is F32(3, 2) in the file, but float32(2, 2) in the model"}) {
        BOOST_TEST(throws<FileError>([&] { load(file, model); }, line));
    }
    BOOST_TEST(same(model, before));

    const Loaded loaded = load(file, model, {.partial = true});
    BOOST_TEST((loaded.missing == Names{"0.bias"} && loaded.unexpected == Names{"9.weight"}));
    BOOST_TEST(loaded.misshapen == (Names{"3.bias", "3.weight", "4.count"}));
    BOOST_TEST(same(model[0].as<Conv>().weight, saved[0].as<Conv>().weight));
    BOOST_TEST(same(model[3], before[3]));
    BOOST_TEST(throws<FileError>([&] { load(file, Dense({2, 2}), {.partial = true}); }, "no name and shape match"));

    metadata["__fluxnn__.version"] = "4";
    write_safetensors(file, tensors, metadata);
    BOOST_TEST(throws<FileError>([&] { load(file, model); }, "format version 4"));
}

BOOST_FIXTURE_TEST_CASE(geometry_is_compared_once_resolved, Files) {
    const Chain saved = network({.pad = SamePad()});
    save(file, saved);
    const Chain spelled_out = network({.pad = {0, 1}});
    load(file, spelled_out);
    BOOST_TEST(same(spelled_out, saved));
    BOOST_TEST(throws<FileError>([&] { load(file, network({.pad = CausalPad()})); }, "pad (1, 0)"));
    Chain model = network({.stride = 2, .pad = {0, 1}});
    BOOST_TEST(throws<FileError>([&] { load(file, model, {.partial = true}); }, "geometry: layer \"0\""));
    load(file, model, {.check_geometry = false});
    BOOST_TEST(same(model, saved));
    model = network({.pad = SamePad()});
    model[1] = relu;
    BOOST_TEST(throws<FileError>([&] { load(file, model); }, "but none in the model"));
}

BOOST_FIXTURE_TEST_CASE(names_can_be_changed_and_parts_skipped, Files) {
    const Chain saved = network();
    save(file, Chain{named("module", saved)});
    const Chain model{named("body", network({}, 5))};
    load(file, model, {.rename = {{"mod", "x"}, {"module", "body"}}, .skip = {"body.3"}});
    BOOST_TEST(same(model["body"].as<Chain>()[0], saved[0]));
    const Chain bare = network();
    load(file, bare, {.rename = {{"module", ""}}});
    BOOST_TEST(same(bare, saved));
    BOOST_TEST(throws<ArgumentError>([&] { load(file, bare, {.skip = {"head"}}); }, "no part \"head\""));
}

BOOST_FIXTURE_TEST_CASE(a_shared_parameter_stays_one, Files) {
    const Tensor tied = zeros({1}, on_device());
    const std::tuple model{zeros({1}, on_device()), tied, tied};
    write_safetensors(file, {{"0", ones({1})}, {"1", ones({1})}, {"2", zeros({1})}});
    BOOST_TEST(throws<FileError>([&] { load(file, model); }, "one shared parameter"));
    BOOST_TEST(holds(std::get<0>(model), {0}));
    write_safetensors(file, {{"0", ones({1})}, {"2", full({1}, 3)}});
    load(file, model);
    BOOST_TEST(holds(std::get<1>(model), {3}));
    save(file, model);
    BOOST_TEST(read_safetensors(file).tensors.size() == 3U);
}

#ifdef __linux__
BOOST_FIXTURE_TEST_CASE(a_full_disk_leaves_the_old_checkpoint, Files) {
    save(file, network());
    const std::string old = contents(file);
    for (const std::size_t room : {std::size_t{0}, old.size() / 2, old.size() - 1}) {
        const auto attempt = [&] {
            const FileSizeLimit limit(room);
            save(file, network());
        };
        BOOST_TEST(throws<FileError>(attempt, "model.safetensors: cannot write it"));
        BOOST_TEST((contents(file) == old && file_count(folder.path()) == 1));
    }
}

BOOST_FIXTURE_TEST_CASE(a_process_killed_while_saving_leaves_the_old_checkpoint, Files) {
    save(file, std::tuple{zeros({100}), zeros({100})});
    const std::string old = contents(file);
    const std::tuple newer{ones({100}), ones({100})};
    for (const std::size_t written : {std::size_t{4}, old.size() - 500, old.size() - 1}) {
        const pid_t child = fork();
        if (child == 0) {
            const FileSizeLimit limit(written, [](int /*signal*/) { raise(SIGKILL); });
            save(file, newer);
            _exit(0);
        }
        int status = 0;
        waitpid(child, &status, 0);
        BOOST_TEST((WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL));
        BOOST_TEST(contents(file) == old);
    }
}
#endif

// The file holds this model after one step of Adam(0.5) on the sum of its output for ones, which takes 0.5 off every
// parameter. It must keep loading: never write it again.
BOOST_AUTO_TEST_CASE(format_version_1_still_loads) {
    const Chain model = to(Chain{Conv({2}, {1, 1}, {.stride = 2, .pad = SamePad()}), MaxPool({1})}, device());
    const auto state = setup(Adam(), model);
    const Loaded loaded = load(data_file("files/version-1.safetensors"), model, state);
    const Conv& conv = model[0].as<Conv>();
    BOOST_TEST(holds(conv.weight, {0.5, 1.5}));
    BOOST_TEST((loaded.step == 1 && loaded.position == DataPosition{0, 1}));
    BOOST_TEST((Rng().state().seed == 42U && Rng().state().draws == 0U));
    // With the same gradient again, Adam takes off its learning rate again.
    update(state, model, gradient([](const Chain& m) { return sum(m(ones({1, 1, 2}, on_device()))); }, model));
    BOOST_TEST(holds(conv.weight, {0, 1}));
    BOOST_TEST(holds(conv.bias, {2}));
}

// Releases 0.1.0, 0.2.0 and 0.3.0 each wrote one file. They must keep loading: never write them again. Each holds
// an Agent whose trunk started at 1, its actor at 2 and its critic at 3, with a frozen filter of 7 and a generator at
// seed 9. With gradients of 1, two updates reached the trunk and both heads, and a third the trunk and the actor.
BOOST_AUTO_TEST_CASE(maps_and_half_accumulated_gradients_load_from_every_version) {
    for (const char* name :
         {"files/version-1-maps.safetensors", "files/version-2.safetensors", "files/version-3.safetensors"}) {
        BOOST_TEST_INFO_SCOPE(name);
        const Agent agent = to(Agent(), device());
        const auto state = setup(OptimiserChain{AccumGrad(2), Adam(0.5)}, agent);
        load(data_file(name), agent, state);
        const Tensor& filter = agent.filters.at(1).at('a').weight;
        const auto weights = [&] {
            return stack({sum(agent.trunk), sum(agent.heads.at("actor").weight), sum(agent.heads.at("critic").weight),
                          sum(filter)});
        };
        BOOST_TEST(holds(weights(), {0.5, 1.5, 2.5, 7}));
        BOOST_TEST((state.is_frozen(filter) && agent.noise.at("input").rng.state().seed == 9U));
        update(state, agent,
               gradient([](const Agent& a) { return sum(a.trunk) + sum(a.heads.at("critic").weight); }, agent));
        const double adams_second = 0.5 * (0.14 / 0.19) / std::sqrt(0.001249 / 0.001999);  // after means of 1 and 0.5
        BOOST_TEST(holds(weights(), {0, 1.5 - adams_second, 2.5 - adams_second, 7}));
    }
    for (const char* part : {"heads.critic", "heads.1.1"}) {
        const Agent agent;
        const Tensor critic = deepcopy(agent.heads.at("critic").weight);
        load(data_file("files/version-1-maps.safetensors"), agent, {.skip = {part}});
        BOOST_TEST(holds(agent.heads.at("actor").weight, {1.5}));
        BOOST_TEST(close(agent.heads.at("critic").weight, critic, 0));
    }
}

BOOST_FIXTURE_TEST_CASE(a_map_goes_by_its_keys, Files) {
    using Heads = std::unordered_map<std::string, Tensor>;
    Heads saved;
    Heads loaded;
    for (int i = 0; i < 20; ++i) {
        saved.emplace(std::to_string(i), full({}, i));
        loaded.emplace(std::to_string(19 - i), zeros({}));
    }
    save(file, saved);
    load(file, loaded);
    for (const auto& [key, value] : loaded) {
        BOOST_TEST(value.item<int>() == std::stoi(key));
    }
    BOOST_TEST(close(stack(trainables(loaded)), stack(trainables(saved)), 0));
    loaded.emplace("other", loaded.extract("7").mapped());
    BOOST_TEST(throws<FileError>([&] { load(file, loaded); }, "unexpected: \"7\""));

    enum class Task : std::uint8_t { first, second };
    const Tensor x = ones({});
    const std::tuple maps{std::map<Task, Tensor>{{Task::second, x}}, std::map<double, Tensor>{{0.25, x}},
                          std::map<std::pair<int, std::string>, Tensor>{{{-1, "b"}, x}},
                          std::map<std::vector<int>, Tensor>{{{3, 4}, x}},
                          std::multimap<std::string, Tensor>{{"", x}, {"k", x}, {"k", x}}};
    Names names;
    std::ranges::transform(named_tensors(maps), std::back_inserter(names), &NamedTensor::path);
    BOOST_TEST(names == (Names{"0.1", "1.0.25", "2.-1,b", "3.3,4", "4.\"\"", "4.k", "4.k#2"}));
    std::ostringstream printed;
    printed << Agent();
    BOOST_TEST(mentions(printed.str(), "    critic = Dense("));
}

BOOST_FIXTURE_TEST_CASE(what_was_never_updated_has_no_moments_to_save, Files) {
    const Tensors model{zeros({1}, on_device()), zeros({100'000}, on_device())};
    const auto state = setup(Adam(0.5), model);
    TrainStep step([](const Tensors& m, const Tensor& g) { return sum(g * m[0]) + sum(g * m[1]); }, model, state);
    freeze(state, model[1]);
    step(ones({}, on_device()));
    save(file, model, state);
    BOOST_TEST(file_size(file) < 410'000U);

    // Loading wipes the moments that have come since, even under a step that is replayed.
    thaw(state);
    for (int i = 0; i < 3; ++i) {
        step(full({}, -5, on_device()));
    }
    load(file, model, state);
    thaw(state);
    step(ones({}, on_device()));
    BOOST_TEST(holds(stack({sum(model[0]), max(model[1])}), {-1, -0.5}));

    auto [tensors, metadata] = read_safetensors(file);
    tensors.erase("__fluxnn__.optimiser.1.no_moments");
    write_safetensors(file, tensors, metadata);
    BOOST_TEST(throws<FileError>([&] { load(file, model, state); }, "missing: \"__fluxnn__.optimiser.1.Adam.mean\""));
}

BOOST_FIXTURE_TEST_CASE(a_value_too_large_for_the_model_is_refused_by_name, Files) {
    const Tensors model{zeros({1}, on_device()), zeros({3}, on_device())};
    const auto source = [](double value) {
        return Tensors{values({1}, {1}, DType::float64), values({3}, {INFINITY, value, 1e-300}, DType::float64)};
    };
    save(file, source(-1e39));
    BOOST_TEST(throws<FileError>([&] { load(file, model); }, "\"1\" holds -1e+39, which is too large for float32"));
    BOOST_TEST(throws<ArgumentError>([&] { loadmodel(model, source(1e300)); }, "1 holds 1e+300"));
    BOOST_TEST(holds(cat(model, 0), {0, 0, 0, 0}));
    save(file, source(3.4e38));
    load(file, model);
    BOOST_TEST(holds(cat(model, 0), {1, INFINITY, 3.4e38, 0}));
}

BOOST_FIXTURE_TEST_CASE(no_damaged_byte_loads_as_other_values, Files) {
    const Dense model({3, 2});
    save(file, model, {.step = 7, .metadata = {{"note", "first"}}});
    const std::string whole = contents(file);
    for (std::size_t at = 0; at < whole.size(); ++at) {
        std::string damaged = whole;
        damaged[at] ^= static_cast<char>(1 << at % 8);
        const Dense other({3, 2});
        Loaded loaded;
        if (!throws<FileError>([&] { loaded = load(std::as_bytes(std::span(damaged)), other); })) {
            BOOST_TEST((same(other, model) && loaded.step == 7 && loaded.metadata.at("note") == "first"),
                       "byte " << at);
        }
    }
    folder.write("model.safetensors", whole.substr(0, whole.size() - 4) + std::string(4, '\0'));
    BOOST_TEST(throws<FileError>([&] { load(file, model); }, "checksum"));
    BOOST_TEST(throws<FileError>([&] { read_safetensors(file); }, "checksum"));
}

BOOST_FIXTURE_TEST_CASE(weights_do_not_load_into_another_kind_of_layer, Files) {
    const auto loads = [&](const Layer& from, const Layer& into, const LoadOptions& options = {}) {
        save(file, from);
        return !throws<FileError>([&] { load(file, into, options); }, "kind: layer");
    };
    const Dense head({2, 2});
    BOOST_TEST(!loads(GRUv3({2, 3}), GRU({2, 3})));
    BOOST_TEST(!loads(Recurrence(GRUv3Cell({2, 3})), Recurrence(GRUCell({2, 3}))));
    BOOST_TEST(!loads(WeightNorm(GRUv3Cell({2, 3}), "weight_hh"), WeightNorm(GRUCell({2, 3}), "weight_hh")));
    BOOST_TEST(!loads(Chain{GlobalMaxPool(), head}, Chain{GlobalMeanPool(), head}));
    BOOST_TEST(!loads(Chain{MaxPool({2}), head}, Chain{MeanPool({2}), head}));
    BOOST_TEST(loads(Chain{GlobalMaxPool(), head}, Chain{GlobalMeanPool(), head}, {.skip = {"0"}}));
    BOOST_TEST(loads(GRUv3({2, 3}), GRU({2, 3}), {.check_geometry = false}));
    BOOST_TEST(loads(Chain{Dropout(0.5), head}, Chain{identity, head}));
}

BOOST_AUTO_TEST_SUITE_END()
