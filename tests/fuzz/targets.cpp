// One libFuzzer target for each parser, chosen by FLUXNN_FUZZ_TARGET. A parser may only return or throw a FileError.
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <fluxnn/fluxnn.hpp>
#include <fluxnn/internal/capture.hpp>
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

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
    static const std::map<std::string_view, void (*)(const Path&)> targets{
        {"csv", fuzz_csv},
        {"idx", [](const Path& input) { read_idx(input); }},
        {"image", [](const Path& input) { read_image(input, {.channels = static_cast<int>(file_size(input) % 5)}); }},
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
