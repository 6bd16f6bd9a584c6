#include <fluxnn/datasets.hpp>
#include <fluxnn/internal/tensors.hpp>

#include "arrays/idx.hpp"
#include "datasets/folder.hpp"

namespace fluxnn {

using namespace detail;

namespace {

using Path = std::filesystem::path;

constexpr Index side = 28;
constexpr Index classes = 10;

Path find_file(const Path& folder, const std::string& name) {
    for (const Path& candidate : {folder / name, folder / (name + ".gz"), folder / "fashion-mnist" / name,
                                  folder / "fashion-mnist" / (name + ".gz")}) {
        if (is_present(candidate)) {
            return candidate;
        }
    }
    throw FileError((folder / (name + ".gz")).string(),
                    "no such file. Install Debian's package dataset-fashion-mnist, or download the four files of "
                    "github.com/zalandoresearch/fashion-mnist and set FLUXNN_DATA to their folder.");
}

Tensor read_images(const Input& input) {
    IdxReader reader(input);
    if (reader.type() != stored_type(DType::uint8) || reader.shape().size() != 3 ||
        reader.shape().from(1) != Shape{side, side}) {
        input.fail("expected uint8 images of shape (N, 28, 28), but it holds ", natural_dtype(reader.type()),
                   reader.shape());
    }
    const Tensor images = reader.read(DType::float32);
    for (float& value : std::span(elements<float>(images), images.size())) {
        value /= 255;
    }
    return reshaped(images, {images.shape()[0], 1, side, side});
}

Tensor read_labels(const Input& input, Index count) {
    IdxReader reader(input);
    if (reader.type() != stored_type(DType::uint8) || reader.shape() != Shape{count}) {
        input.fail("expected a uint8 label for each of the ", count, " images, but it holds ",
                   natural_dtype(reader.type()), reader.shape());
    }
    Tensor labels = reader.read(DType::int64);
    for (Index i = 0; i < count; ++i) {
        if (const Index label = elements<Index>(labels)[i]; label >= classes) {
            input.fail("label ", i, " is ", label, ", but the classes are 0 to ", classes - 1);
        }
    }
    return labels;
}

}  // namespace

LabelledImages fashion_mnist(Split split, const DatasetOptions& options) {
    const Path folder = dataset_folder(options, "fashion-mnist");
    const std::string prefix = split == Split::train ? "train" : "t10k";
    const Path image_file = find_file(folder, prefix + "-images-idx3-ubyte");
    const Path label_file = find_file(folder, prefix + "-labels-idx1-ubyte");
    const Tensor images = read_file(image_file, read_images);
    return {images, read_file(label_file, [&](const Input& input) { return read_labels(input, images.shape()[0]); })};
}

}  // namespace fluxnn
