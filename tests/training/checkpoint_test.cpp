#include <sys/wait.h>
#include <unistd.h>

#include <fluxnn/fluxnn.hpp>

#include "support/check.hpp"
#include "support/files.hpp"
#include "support/repeatable.hpp"

using namespace fluxnn;
using namespace test;

BOOST_AUTO_TEST_SUITE(checkpoint_test)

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

    metadata["__fluxnn__.version"] = "2";
    write_safetensors(file, tensors, metadata);
    BOOST_TEST(throws<FileError>([&] { load(file, model); }, "format version 2"));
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

BOOST_AUTO_TEST_SUITE_END()
