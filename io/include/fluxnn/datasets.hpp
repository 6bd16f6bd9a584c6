#pragma once

#include <fluxnn/tensor.hpp>

#include <filesystem>

namespace fluxnn {

/// The array in an IDX file (MNIST's format), plain or gzipped. Signed integers of any width become int64.
Tensor read_idx(const std::filesystem::path& path);

/// Which part of a data set to read.
enum class Split : std::uint8_t {
    train,  ///< the observations to learn from
    test,   ///< the observations that are held out to judge a model
};

/// Images of shape (N, C, H, W), as float32 in [0, 1], and their N int64 classes.
struct LabelledImages {
    Tensor images;  ///< float32 (N, C, H, W), in [0, 1]
    Tensor labels;  ///< int64 (N): the class of each image
};

/// Where `fashion_mnist` and `cifar10` look for their files.
struct DatasetOptions {
    /// Where the files are. By default $FLUXNN_DATA if that is set, else /usr/share/datasets/NAME if that exists,
    /// else ~/.cache/fluxnn/NAME. The name is fashion-mnist or cifar-10.
    std::filesystem::path folder{};
};

/// Fashion-MNIST, as (N, 1, 28, 28) images and classes from 0 to 9. Nothing is downloaded. MNIST has the same file
/// names and format, so its folder works too.
LabelledImages fashion_mnist(Split split, const DatasetOptions& options = {});

/// CIFAR-10, as (N, 3, 32, 32) images and classes from 0 to 9, from the files of its binary version. They lie in the
/// folder, or in its sub-folder cifar-10-batches-bin. Nothing is downloaded.
LabelledImages cifar10(Split split, const DatasetOptions& options = {});

}  // namespace fluxnn
