// CIFAR-10's binary version. A file has no header, only records: a class, and then the red, green and blue planes.
#include <fluxnn/internal/input.hpp>
#include <fluxnn/internal/tensors.hpp>

#include "datasets/folder.hpp"

namespace fluxnn {

using namespace detail;

namespace {

using Path = std::filesystem::path;

constexpr Index cifar_side = 32;
constexpr Index samples = 3 * cifar_side * cifar_side;
constexpr std::uint64_t record_bytes = 1 + samples;
constexpr Index cifar_classes = 10;
constexpr Index records_in_file = 10'000;

Path find_batch(const Path& folder, const std::string& stem) {
    const std::string name = stem + ".bin";
    for (const Path& candidate : {folder / name, folder / "cifar-10-batches-bin" / name}) {
        if (is_present(candidate)) {
            return candidate;
        }
    }
    const bool is_packed = is_present(folder / "cifar-10-binary.tar.gz") || folder.extension() == ".gz";
    const bool is_pickled = is_present(folder / stem) || is_present(folder / "cifar-10-batches-py");
    throw FileError((folder / name).string(),
                    is_packed
                        ? "no such file. Unpack cifar-10-binary.tar.gz with tar -xzf, and name its folder."
                        : text("no such file. ", is_pickled ? "This is the Python version, which is pickled. " : "",
                               "Download the binary version from www.cs.toronto.edu/~kriz/cifar.html, unpack it, "
                               "and set FLUXNN_DATA to its folder."));
}

void check_record_count(const Input& input) {
    if (input.size() == 0) {
        input.fail("it is empty");
    }
    if (input.size() % record_bytes != 0) {
        input.fail("it is cut off, or is not in CIFAR-10's binary format: its ", input.size(),
                   " bytes are not whole records of ", record_bytes, ".",
                   input.size() % (record_bytes + 1) == 0 ? " It may be CIFAR-100's." : "");
    }
    if (input.size() != records_in_file * record_bytes) {
        input.fail("it is cut off or altered: it has ", input.size() / record_bytes, " images, and not CIFAR-10's ",
                   records_in_file);
    }
}

void read_records(const Input& input, float* images, Index* labels) {
    std::array<std::uint8_t, record_bytes> record{};
    for (Index i = 0; i < records_in_file; ++i) {
        input.read(i * record_bytes, record.data(), record.size());
        labels[i] = record[0];
        if (labels[i] >= cifar_classes) {
            input.fail("label ", i, " is ", labels[i], ", but the classes are 0 to ", cifar_classes - 1);
        }
        std::transform(record.begin() + 1, record.end(), images + i * samples, [](float value) { return value / 255; });
    }
}

}  // namespace

LabelledImages cifar10(Split split, const DatasetOptions& options) {
    const Path folder = dataset_folder(options, "cifar-10");
    std::vector<Input> inputs;
    for (int batch = 1; batch <= (split == Split::train ? 5 : 1); ++batch) {
        const std::string stem = split == Split::train ? text("data_batch_", batch) : "test_batch";
        check_record_count(inputs.emplace_back(find_batch(folder, stem)));
    }
    const Index count = std::ssize(inputs) * records_in_file;
    LabelledImages data{empty({count, 3, cifar_side, cifar_side}, DType::float32, Device::cpu()),
                        empty({count}, DType::int64, Device::cpu())};
    Index first = 0;
    for (const Input& input : inputs) {
        read_records(input, elements<float>(data.images) + first * samples, elements<Index>(data.labels) + first);
        first += records_in_file;
    }
    return data;
}

}  // namespace fluxnn
