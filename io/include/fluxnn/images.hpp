#pragma once

#include <fluxnn/tensor.hpp>

#include <filesystem>
#include <string>
#include <tuple>

namespace fluxnn {

/// The channels and the size in which `read_image` and ImageFolder give an image.
struct ImageOptions {
    int channels = 3;  ///< 1 is grey, 2 grey and alpha, 3 RGB, 4 RGBA, and 0 whatever the file has
    /// (height, width), or one length for both. The image is scaled to cover it and cropped about its centre.
    Ints size{};
    bool stretch = false;  ///< scale each axis to `size` instead of cropping
};

/// A PNG or JPEG file as float32 (C, H, W) in [0, 1], turned upright as its EXIF orientation says.
Tensor read_image(const std::filesystem::path& path, const ImageOptions& options = {});

/// How a batch of images is laid out in one picture.
struct PngOptions {
    std::int64_t columns = 8;  ///< the most images in one row of the grid
    std::int64_t padding = 2;  ///< the pixels between and around the images
    double pad_value = 0;      ///< of the pixels between and around the images, in every channel, from 0 to 1
};

/// Writes a PNG file of (H, W), or (C, H, W) with 1 to 4 channels, at 8 bits. Floats are clamped to [0, 1], and NaN is
/// 0. A batch (N, C, H, W) becomes a grid, row by row.
void write_png(const std::filesystem::path& path, const Tensor& image);

/// Writes a batch (N, C, H, W) as one 8-bit PNG file, in a grid of your choice. Floats are clamped to [0, 1].
///
///     write_png_grid("samples.png", images, {.columns = 10});
void write_png_grid(const std::filesystem::path& path, const Tensor& images, const PngOptions& options);

/// A Dataset of the PNG and JPEG files under a folder that has one sub-folder for each class. A file is read when its
/// observation is asked for.
class ImageFolder {
public:
    /// Lists the folder's images. `classes` fixes the classes and their order, as for a second folder. By default they
    /// are the sorted names of the sub-folders that hold an image.
    explicit ImageFolder(const std::filesystem::path& folder, const ImageOptions& options = {},
                         std::vector<std::string> classes = {});

    /// The number of images.
    std::int64_t size() const { return static_cast<std::int64_t>(files_.size()); }
    /// Reads one image as float32 (C, H, W) in [0, 1], and gives it with its position in `classes()`.
    std::tuple<Tensor, std::int64_t> operator[](std::int64_t index) const;

    /// The name of each class, in the order of the labels.
    const std::vector<std::string>& classes() const { return classes_; }
    /// The file of each observation.
    const std::vector<std::filesystem::path>& files() const { return files_; }
    /// The files left out because they are in no class's folder or have another extension. Hidden ones are not listed.
    const std::vector<std::filesystem::path>& skipped() const { return skipped_; }

private:
    ImageOptions options_;
    std::vector<std::string> classes_;
    std::vector<std::filesystem::path> files_;
    std::vector<std::int64_t> labels_;
    std::vector<std::filesystem::path> skipped_;
};

}  // namespace fluxnn
