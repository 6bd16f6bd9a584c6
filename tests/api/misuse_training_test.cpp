// The training, data and file functions, with tensors, functions and paths that they cannot use.
#include <fluxnn/fluxnn.hpp>

#include "api/misuse.hpp"
#include "support/files.hpp"
#include "support/systems.hpp"

BOOST_AUTO_TEST_SUITE(misuse_training_test)

using namespace fluxnn;
using namespace test;
using fluxnn::detail::text;

namespace {

using In = const Tensor&;
using Path = std::filesystem::path;

/// What may arrive in place of a float32 (2, 3) on the device. Each has a letter, by which a call lists those it takes.
std::vector<std::pair<char, Tensor>> stand_ins() {
    return {{'=', ones({2, 3}, on_device())},
            {'n', Tensor()},
            {'0', ones({}, on_device())},
            {'e', ones({0, 3}, on_device())},
            {'8', ones(Ints::filled(max_rank, 1), on_device())},
            {'d', ones({2, 3}, on_device(DType::float64))},
            {'i', ones({2, 3}, on_device(DType::int64))},
            {'b', ones({2, 3}, on_device(DType::boolean))},
            {'v', broadcast_to(ones({}, on_device()), {2, 3})},
            {'s', ones({2, 3}, {.device = Device::shape_only()})},
            {'h', ones({huge / 4, 1, 2, 2}, {.device = Device::shape_only()})}};
}

void takes(std::string_view letters, const char* name, void (*call)(In, const Path&)) {
    const TemporaryFolder folder;
    for (const auto& [letter, x] : stand_ins()) {
        judge(text(name, " with x = ", x, " (", letter, ')'), letters.find(letter) != std::string_view::npos,
              [&, &tensor = x, file = folder.path() / std::string(1, letter)] { call(tensor, file); });
    }
}

void refuses(const char* name, void (*call)()) { judge(name, false, call); }

#define OF_X(...) #__VA_ARGS__, [](In x, [[maybe_unused]] const Path& file) { static_cast<void>(__VA_ARGS__); }
#define OF_PATH(...) #__VA_ARGS__, [](const Path& path) { static_cast<void>(__VA_ARGS__); }
#define CALL(...) #__VA_ARGS__, [] { static_cast<void>(__VA_ARGS__); }

Tensor usual() { return ones({2, 3}, on_device()); }

Tensor total(In w) { return sum(w); }
Tensor itself(In w, In x) { return x * mean(w); }
Tensor scaled(In w, In x) { return mse(w, x); }

void update_with(const Optimiser& rule, In gradient) {
    const Tensor w = usual();
    update(setup(rule, w), w, Gradients({{w, gradient}}));
}

Tensor step_on(Tensor (*loss)(In, In), In x) {
    const Tensor w = usual();
    return TrainStep(loss, w, setup(Adam(), w))(x);
}

void train_on(In x) {
    const Tensor w = usual();
    train(scaled, w, Tensors{x}, setup(Adam(), w), {.progress = {.style = ProgressStyle::none}});
}

/// A rule whose array starts as `kept` and whose change is `change`.
struct Given {
    Tensor kept;
    Tensor change;

    RuleArrays init(In /*x*/) const { return {{"kept", kept}}; }
    Tensor apply(RuleArrays& /*arrays*/, In /*x*/, In /*gradient*/) const { return change; }
};

Tensor pulled_back(In gradient_of_input) {
    const Tensor w = usual();
    const Pullback rule = [&](In) { return Tensors{gradient_of_input}; };
    return gradient([&](In t) { return sum(custom_gradient(t, {t}, rule)); }, w)[w];
}

Path saved(const Path& file) {
    save(file, usual());
    return file;
}

void one_epoch(const auto& loader) {
    for ([[maybe_unused]] const auto& batch : loader) {
    }
}

}  // namespace

BOOST_AUTO_TEST_CASE(gradients_and_updates) {
    takes("=0e8dvsh", OF_X(gradient(total, x)[x]));
    takes("08", OF_X(gradient([&](In) { return x; }, usual())));
    takes("=nvs", OF_X(pulled_back(x)));
    takes("=08dv", OF_X(gradcheck(sin, x)));
    takes("=n0e8dibsh", OF_X(setup(Adam(), x)));
    takes("=nv", OF_X(update_with(Adam(), x)));
    takes("=nv", OF_X(update_with(OptimiserChain(ClipNorm(), AccumGrad(2), Lion()), x)));
    takes("=v", OF_X(update_with(Given{usual(), x}, usual())));
    takes("=0e8dv", OF_X(update_with(Given{x, usual()}, usual())));
    takes("=v", OF_X(step_on(scaled, x)));
    takes("08", OF_X(step_on(itself, x)));
    takes("=v", OF_X(train_on(x)));
    takes("", OF_X(freeze(setup(Adam(), usual()), x)));
    takes("", OF_X(thaw(setup(Adam(), usual()), x)));
    takes("", OF_X(adjust(setup(Adam(), usual()), x, 0.1)));
    takes("", OF_X(setup(Adam(), usual()).arrays(x)));
    takes("", OF_X(setup(Adam(), usual()).is_frozen(x)));
    takes("=dv", OF_X(loadmodel(usual(), x)));
    takes("=ds", OF_X(loadmodel(x, usual())));
    takes("=nv", OF_X(update_with(OptimiserChain(SignDecay(), NAdam(), Rprop()), x)));
    takes("=n0e8dibsh", OF_X(text(setup(Adam(), x))));
    takes("=n0e8dibvsh", OF_X(destructure(x)));
    takes("=08d", OF_X(lbfgs([](In w) { return sum(square(w)); }, x)));
    takes("", OF_X(destructure(usual()).second(x)));
    takes("=vs", OF_X(copyto(usual(), x)));
    takes("=s", OF_X(copyto(x, usual())));
}

BOOST_AUTO_TEST_CASE(functions_that_give_a_tensor) {
    takes("=dvs", OF_X(Dense({3, 2}, {.init = [&](const Shape&) { return x; }})));
    takes("=vs", OF_X(pad(ones({1, 3}, on_device()), {0, 1, 0, 0},
                          [&](In, std::int64_t, std::int64_t, std::int64_t) { return x; })));
    takes("=0e8dibvsh", OF_X(outputsize(stateless([&](In) { return x; }), {1})));
}

BOOST_AUTO_TEST_CASE(metrics_and_data) {
    takes("=dibv", OF_X(accuracy(x, usual())));
    takes("=dibv", OF_X(accuracy(usual(), x)));
    takes("=dibv", OF_X(ConfusionMatrix(3).add(usual(), x)));
    takes("=dibv", OF_X(ConfusionMatrix(3).add(x, usual())));
    takes("08", OF_X(ReduceOnPlateau(1)(x)));
    takes("=evs", OF_X(batchseq({usual(), x})));
    takes("=ev", OF_X(one_epoch(DataLoader(std::vector{Padded{usual()}, Padded{x}}, {.batchsize = 2}))));
    takes("n", OF_X(DataLoader(usual(), {.weights = x})));
    takes("=dibvs", OF_X(kfolds(x, 2)[1]));
    takes("e8", OF_X(oversample(x)));
    takes("=8dibvsh", OF_X(mapobs([](In row) { return row; }, x)[0]));
    takes("08", OF_X(EarlyStopping(1)(x)));
    takes("08", OF_X(ProgressBar(1, {.style = ProgressStyle::none}).step(x, 1)));
    takes("08", OF_X(x.item<float>()));
    takes("=dibv", OF_X(x.copy_to(std::vector<float>(6))));
    takes("=e8dibvs", OF_X(one_epoch(DataLoader(x))));
    takes("=dibvs", OF_X(one_epoch(DataLoader(std::tuple{usual(), x}, {.shuffle = true}))));
    takes("=v", OF_X(one_epoch(DataLoader(Tensors{usual(), x}, {.batchsize = 2}))));
    takes("=e8dibvs", OF_X(splitobs(x)));
    takes("=dibvs", OF_X(splitobs(std::tuple{usual(), x}, {.shuffle = true})));
}

BOOST_AUTO_TEST_CASE(tensors_to_and_from_files) {
    takes("=0e8dibv", OF_X(write_npy(file, x)));
    takes("=0e8dibv", OF_X(write_npz(file, {{"x", x}})));
    takes("=0e8dibv", OF_X(write_safetensors(file, {{"x", x}})));
    takes("=n0e8dibv", OF_X(save(file, x)));
    takes("=ds", OF_X(load(saved(file), x)));
    takes("=dv", OF_X(load(TensorMap{{"", x}}, usual())));
    takes("08", OF_X(TensorBoardLogger(file).scalar("x", x, 0)));
}

BOOST_AUTO_TEST_CASE(paths) {
    const TemporaryFolder folder;
    const Path junk = folder.write("junk", std::string("\0\xFF\0\0\0\0\x81\0\"\0\x01", 11));
    const Path loop = folder.path() / "loop";
    std::vector<Path> unusable{"", junk / "inside", folder.path() / std::string(5000, 'x')};
    if (!is_windows) {
        create_symlink(loop, loop);
        unusable.push_back(loop);
    }
    const auto fails_on = [&](const std::vector<Path>& more, const char* name, void (*call)(const Path&)) {
        for (const std::vector<Path>& paths : {unusable, more}) {
            for (const Path& path : paths) {
                BOOST_CHECK_MESSAGE(throws<FileError>([&] { call(path); }), name << " with " << path.filename());
            }
        }
    };

    const Path missing = folder.path() / "missing" / "file";
    const std::vector<Path> no_file{missing, folder.path()};
    fails_on(no_file, OF_PATH(save(path, usual())));
    fails_on(no_file, OF_PATH(write_safetensors(path, {})));
    fails_on(no_file, OF_PATH(write_npy(path, usual())));
    fails_on(no_file, OF_PATH(write_npz(path, {})));
    fails_on(no_file, OF_PATH(read_text(path)));
    fails_on({junk}, OF_PATH(TensorBoardLogger(path)));

    const std::vector<Path> no_content{missing, folder.path(), folder.write("empty", ""), junk};
    fails_on(no_content, OF_PATH(load(path, usual())));
    fails_on(no_content, OF_PATH(read_safetensors(path)));
    fails_on(no_content, OF_PATH(read_npy(path)));
    fails_on(no_content, OF_PATH(read_npz(path)));
    fails_on(no_content, OF_PATH(read_idx(path)));
    fails_on(no_content, OF_PATH(read_csv(path)));
#ifdef FLUXNN_HAS_IMAGES
    fails_on(no_file, OF_PATH(write_png(path, usual())));
    fails_on(no_content, OF_PATH(read_image(path)));
#endif
    fails_on(no_content, OF_PATH(ImageFolder(path)));
    fails_on(no_content, OF_PATH(fashion_mnist(Split::test, {.folder = path.empty() ? "missing" : path})));
    BOOST_TEST(file_count(folder.path()) == (is_windows ? 2 : 3));
}

BOOST_AUTO_TEST_CASE(options_of_files) {
    const TemporaryFolder folder;
    const Path csv = folder.write("table", "a,b\n1,2\n");
    const std::string picture = contents(data_file("files/grey16.png"));
    const Path png = folder.write("image", picture);
    const auto refuses_on = [](const Path& path, const char* name, void (*call)(const Path&)) {
        judge(name, false, [&] { call(path); });
    };
    refuses_on(csv, OF_PATH(read_csv(path, {.delimiter = '\n'})));
    refuses_on(csv, OF_PATH(read_csv(path, {.delimiter = '"'})));
    refuses_on(csv, OF_PATH(read_csv(path, {.decimal = 'x'})));
    refuses_on(csv, OF_PATH(read_csv(path, {.skip_lines = -1})));
    refuses_on(csv, OF_PATH(read_csv(path, {.skip_lines = huge})));
    refuses_on(csv, OF_PATH(read_csv(path, {.encoding = "no such"})));
    refuses_on(csv, OF_PATH(read_text(path, {.encoding = "no such"})));
    refuses_on(csv, OF_PATH(read_csv(path).numbers({2})));
    refuses_on(csv, OF_PATH(read_csv(path).numbers({}, {.dtype = DType::boolean})));
    refuses_on(csv, OF_PATH(read_csv(path).strings(std::numeric_limits<std::int64_t>::min())));
    refuses_on(csv, OF_PATH(read_csv(path).is_numeric("c")));
    refuses_on(csv, OF_PATH(read_csv(path).labels(0, {.classes = {"1", "1"}})));
    refuses_on(png, OF_PATH(read_image(path, {.channels = 5})));
    refuses_on(png, OF_PATH(read_image(path, {.size = 0})));
    refuses_on(png, OF_PATH(read_image(path, {.size = huge})));
    refuses_on(png, OF_PATH(read_image(path, {.size = {1, 2, 3}})));
    refuses_on(png, OF_PATH(write_safetensors(path, {{"\xFF", usual()}})));
    refuses_on(png, OF_PATH(write_safetensors(path, {{"__metadata__", usual()}})));
    refuses_on(png, OF_PATH(write_npz(path, {{std::string(70'000, 'x'), usual()}})));
    refuses_on(png, OF_PATH(save(path, usual(), {.metadata = {{"key", "\xFF"}}})));
    refuses_on(png, OF_PATH(save(path, usual(), setup(Adam(), usual()))));
    refuses_on(png, OF_PATH(TensorBoardLogger(path.parent_path()).scalar("", 1, 0)));
    BOOST_TEST(contents(png) == picture);
}

BOOST_AUTO_TEST_CASE(empty_lists_and_functions) {
    refuses(CALL(cat({}, 0)));
    refuses(CALL(stack({})));
    refuses(CALL(pad(usual(), Ints())));
    refuses(CALL(pad(usual(), 1, PadFunction())));
    refuses(CALL(custom_gradient(usual(), {}, Pullback())));
    refuses(CALL(Activation(TensorFunction())));
    refuses(CALL(Layer(TensorFunction())));
    refuses(CALL(Layer(relu).apply({})));
    refuses(CALL(Dense({1, 1}, {.init = std::function<Tensor(const Shape&)>()})));
    refuses(CALL(Conv(Ints(), {1, 1})));
    refuses(CALL(Conv({1}, {1, 1}, {.stride = Ints()})));
    refuses(CALL(AdaptiveMeanPool(Ints())));
    refuses(CALL(Scale(Ints())));
    refuses(CALL(LayerNorm(Ints())));
    refuses(CALL(Bilinear({Ints(), 1})));
    refuses(CALL(MultiHeadAttention({Ints(), 8, 8})));
    refuses(CALL(Upsample(UpsampleOptions())));
    refuses(CALL(Parallel(Add(), std::vector<Layer>())));
    refuses(CALL(Parallel(Add(), relu).apply({})));
    refuses(CALL(Maxout(std::vector<Layer>())));
    refuses(CALL(Maxout(std::function<Layer()>(), 1)));
    refuses(CALL(Add()({})));
    refuses(CALL(Chain()[0]));
    refuses(CALL(Chain()["name"]));
    refuses(CALL(gradcheck(relu, Tensors())));
    refuses(CALL(OptimiserChain(std::vector<Optimiser>())));
    refuses(CALL(Schedule(std::function<double(std::int64_t)>())(0)));
    refuses(CALL(load(std::span<const std::byte>(), usual())));
    refuses(CALL(*DataLoader(usual(), {.batchsize = 3, .partial = false}).begin()));
    refuses(CALL(Ints(std::vector<int>(17))));
    refuses(CALL(zeros(Ints::filled(max_rank + 1, 1))));
    refuses(CALL(memory_stats(Device::shape_only())));
    refuses(CALL(Device::cuda(-1)));
}

BOOST_AUTO_TEST_SUITE_END()
