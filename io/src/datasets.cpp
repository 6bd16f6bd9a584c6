#include <fluxnn/datasets.hpp>
#include <fluxnn/internal/elements.hpp>
#include <fluxnn/internal/tensors.hpp>

#include <cstdlib>

#include "bytes/compressed.hpp"

namespace fluxnn {

using namespace detail;

namespace {

using Path = std::filesystem::path;

bool is_present(const Path& path) {
    std::error_code ignored;
    return exists(path, ignored);
}

Path dataset_folder(const DatasetOptions& options, std::string_view name) {
    if (!options.folder.empty()) {
        return options.folder;
    }
    if (Path chosen = os::path_in_variable("FLUXNN_DATA"); !chosen.empty()) {
        return chosen;
    }
    const Path debian = Path("/usr/share/datasets") / name;
    const Path home = os::home_folder();
    return is_present(debian) || home.empty() ? debian : home / ".cache/fluxnn" / name;
}

void check_label(const Input& input, Index i, Index label) {
    if (constexpr Index classes = 10; label >= classes) {
        input.fail("label ", i, " is ", label, ", but the classes are 0 to ", classes - 1);
    }
}

std::optional<StoredType> idx_type(char code) {
    using enum StoredType::Kind;
    switch (code) {
        case 0x08: return StoredType{unsigned_integer, 1};
        case 0x09: return StoredType{signed_integer, 1};
        case 0x0B: return StoredType{signed_integer, 2, true};
        case 0x0C: return StoredType{signed_integer, 4, true};
        case 0x0D: return StoredType{floating, 4, true};
        case 0x0E: return StoredType{floating, 8, true};
        default: return std::nullopt;
    }
}

/// An IDX file, plain or gzipped, whose header has been read.
struct IdxFile {
    explicit IdxFile(const Input& input) : stream(input.head(2) == gzip_magic ? inflated(input) : Stream(input)) {
        const std::string magic = stream.read(4);
        if (magic[0] != 0 || magic[1] != 0 || !idx_type(magic[2])) {
            input.fail("it is not an IDX file: it starts with ", quote(magic));
        }
        type = *idx_type(magic[2]);
        std::vector<std::uint64_t> lengths(static_cast<unsigned char>(magic[3]));
        for (std::uint64_t& length : lengths) {
            length = __builtin_bswap32(little_endian(stream.read(4)));
        }
        shape = checked_shape(input, lengths);
    }

    /// Reads the elements, once.
    Tensor read(DType dtype) {
        Tensor result = read_elements(stream, type, shape, dtype);
        stream.finish();
        return result;
    }

    Stream stream;
    StoredType type;
    Shape shape;
};

constexpr Index mnist_side = 28;

Path find_file(const Path& folder, const std::string& name) {
    for (const Path& candidate : {folder / name, folder / (name + ".gz"), folder / "fashion-mnist" / name,
                                  folder / "fashion-mnist" / (name + ".gz")}) {
        if (is_present(candidate)) {
            return candidate;
        }
    }
    throw FileError(os::name_of(folder / (name + ".gz")),
                    "no such file. Install Debian's package dataset-fashion-mnist, or download the four files of "
                    "github.com/zalandoresearch/fashion-mnist and set FLUXNN_DATA to their folder.");
}

Tensor read_images(const Input& input) {
    IdxFile file(input);
    if (file.type != stored_type(DType::uint8) || file.shape.size() != 3 ||
        file.shape.from(1) != Shape{mnist_side, mnist_side}) {
        input.fail("expected uint8 images of shape (N, 28, 28), but it holds ", natural_dtype(file.type), file.shape);
    }
    const Tensor images = file.read(DType::float32);
    for (float& value : std::span(elements<float>(images), images.size())) {
        value /= 255;
    }
    return reshaped(images, {images.shape()[0], 1, mnist_side, mnist_side});
}

Tensor read_labels(const Input& input, Index count) {
    IdxFile file(input);
    if (file.type != stored_type(DType::uint8) || file.shape != Shape{count}) {
        input.fail("expected a uint8 label for each of the ", count, " images, but it holds ", natural_dtype(file.type),
                   file.shape);
    }
    Tensor labels = file.read(DType::int64);
    for (Index i = 0; i < count; ++i) {
        check_label(input, i, elements<Index>(labels)[i]);
    }
    return labels;
}

// CIFAR-10's binary version has no header, only records: a class, and then the red, green and blue planes.

constexpr Index cifar_side = 32;
constexpr Index samples = 3 * cifar_side * cifar_side;
constexpr std::uint64_t record_bytes = 1 + samples;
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
    throw FileError(os::name_of(folder / name),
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
        check_label(input, i, labels[i]);
        std::transform(record.begin() + 1, record.end(), images + i * samples, [](float value) { return value / 255; });
    }
}

}  // namespace

Tensor read_idx(const std::filesystem::path& path) {
    return read_file(path, [](const Input& input) {
        IdxFile file(input);
        return file.read(natural_dtype(file.type));
    });
}

LabelledImages fashion_mnist(Split split, const DatasetOptions& options) {
    const Path folder = dataset_folder(options, "fashion-mnist");
    const std::string prefix = split == Split::train ? "train" : "t10k";
    const Path image_file = find_file(folder, prefix + "-images-idx3-ubyte");
    const Path label_file = find_file(folder, prefix + "-labels-idx1-ubyte");
    const Tensor images = read_file(image_file, read_images);
    return {images, read_file(label_file, [&](const Input& input) { return read_labels(input, images.shape()[0]); })};
}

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
    for (Index i = 0; i < std::ssize(inputs); ++i) {
        const Index first = i * records_in_file;
        read_records(inputs[i], elements<float>(data.images) + first * samples, elements<Index>(data.labels) + first);
    }
    return data;
}

}  // namespace fluxnn
