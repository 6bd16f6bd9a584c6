// One libFuzzer target for each parser, chosen by FLUXNN_FUZZ_TARGET. A parser may only return or throw a FileError.
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <fluxnn/fluxnn.hpp>
#include <fluxnn/internal/capture.hpp>
#include <fluxnn/internal/engine.hpp>
#include <fluxnn/onnx.hpp>
#include <map>

using namespace fluxnn;

namespace {

using Path = std::filesystem::path;

/// A file in memory that holds the bytes until the next call.
Path as_file(const std::uint8_t* data, std::size_t size) {
    static const int descriptor = memfd_create("input", 0);
    if (ftruncate(descriptor, 0) != 0 || pwrite(descriptor, data, size, 0) != static_cast<ssize_t>(size)) {
        std::abort();
    }
    return "/proc/self/fd/" + std::to_string(descriptor);
}

template <class F>
void allow_file_error(const F& call) {
    try {
        call();
    } catch (const FileError&) {
        return;
    }
}

/// With the names in tests/data/files/mixed.safetensors.
struct Sample {
    Tensor half = zeros({5});
    Buffer table = zeros({2, 3}, {.dtype = DType::int64});

    FLUXNN_LAYER(Sample, half, table)
};

void fuzz_safetensors(const Path& input) {
    allow_file_error([&] { read_safetensors(input); });
    load(input, Sample(), {.partial = file_size(input) % 2 == 1});
}

void fuzz_csv(const Path& input) {
    const std::array<CsvOptions, 4> choices{
        {{}, {.header = true}, {.delimiter = ' ', .header = false}, {.decimal = ',', .skip_lines = 1}}};
    const Table table = read_csv(input, choices[file_size(input) % choices.size()]);
    for (const int column : {0, -1}) {
        allow_file_error([&] { table.numbers({column}); });
        allow_file_error([&] { table.numbers({column}, {.dtype = DType::int64, .missing = 0}); });
        allow_file_error([&] { table.labels(column, {.verbatim = column == 0}); });
    }
    table.strings("label");
}

/// A model that imports is also run, on shapes alone unless it is small. That may fail, but only with our errors.
void fuzz_onnx(const Path& input) {
    const OnnxModel model = import_onnx(input);
    try {
        const auto inputs_on = [&](Device device) {
            Tensors inputs;
            for (const OnnxPort& port : model.inputs()) {
                Shape shape = port.shape.value_or(Shape());
                std::ranges::replace(shape, -1, 2);
                std::ranges::replace_if(
                    shape, [](std::int64_t length) { return length > 1000; }, 1000);
                inputs.push_back(ones(shape, {port.dtype, device}));
            }
            return inputs;
        };
        std::int64_t largest = 0;
        {
            const detail::Listener listener(Device::shape_only(), false, [&](const detail::OpCall& call) {
                detail::for_each_present(call.outputs, [&](const Tensor& y) { largest = std::max(largest, y.size()); });
                return false;
            });
            to(model, Device::shape_only()).apply(inputs_on(Device::shape_only()));
        }
        if (largest <= 4096) {
            model.apply(inputs_on(Device::cpu()));
        }
    } catch (const Error&) {
        return;
    }
}

/// Loading runs each small plan once. A model that loads is also run at a shorter length.
void run_saved_model(const detail::ModelFile& file) {
    const std::unique_ptr<detail::Engine> engine = detail::start_engine(file, 1);
    detail::Integers lengths = file.model->longest_lengths();
    std::ranges::for_each(lengths, [](std::int64_t& length) { length = std::min<std::int64_t>(length, 3); });
    try {
        Tensors inputs;
        for (const detail::ModelInput& input : file.model->inputs) {
            inputs.push_back(ones(input.shape_at(lengths), {input.dtype}));
        }
        engine->apply(inputs);
    } catch (const Error&) {
        return;
    }
}

constexpr std::int64_t memory_limit = 1 << 24;

void fuzz_model(const Path& input) { run_saved_model(detail::read_model(detail::Input(input), memory_limit)); }

/// A change of the description's length would spoil the header. So here the input is a file's name, a line break, and
/// the description that replaces that file's own.
void fuzz_description(const Path& input) {
    const detail::Input bytes(input);
    const std::string words = bytes.read(0, bytes.size());
    const std::string name = words.substr(0, words.find('\n'));
    if (std::ranges::count(std::array<std::string_view, 4>{"dense", "exact", "int8", "sums"}, name) > 0) {
        detail::ModelFile file =
            detail::read_model(detail::Input("tests/data/files/" + name + "-format-1.fluxnn"), memory_limit);
        detail::read_description(std::string_view(words).substr(name.size()),
                                 const_cast<detail::SavedModel&>(*file.model), file.state);
        run_saved_model(file);
    }
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
    static const std::map<std::string_view, void (*)(const Path&)> targets{
        {"audio", [](const Path& input) { read_audio(input); }},
        {"csv", fuzz_csv},
        {"description", fuzz_description},
        {"idx", [](const Path& input) { read_idx(input); }},
        {"image", [](const Path& input) { read_image(input, {.channels = static_cast<int>(file_size(input) % 5)}); }},
        {"model", fuzz_model},
        {"npy", [](const Path& input) { read_npy(input); }},
        {"npz", [](const Path& input) { read_npz(input); }},
        {"onnx", fuzz_onnx},
        {"safetensors", fuzz_safetensors},
    };
    static const char* const name = std::getenv("FLUXNN_FUZZ_TARGET");
    static const auto target = targets.at(name != nullptr ? name : "");
    allow_file_error([&] { target(as_file(data, size)); });
    return 0;
}
