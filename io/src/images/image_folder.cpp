#include <map>

#include "images/codec.hpp"

namespace fluxnn {

using namespace detail;

namespace {

using Path = std::filesystem::path;

bool is_hidden(const Path& path) {
    const std::string name = os::name_of(path.filename());
    return name.starts_with('.') || name == "__MACOSX";
}

bool has_image_extension(const Path& path) {
    const std::string extension = lower_case(os::name_of(path.extension()));
    return extension == ".png" || extension == ".jpg" || extension == ".jpeg" || extension == ".jfif";
}

/// Adds the visible files at any depth, following links. `above` holds the real paths of the enclosing folders.
void list_files(const Path& folder, std::vector<Path> above, std::vector<Path>& files) {
    const Path real = canonical(folder);
    if (std::ranges::find(above, real) != above.end()) {
        return;
    }
    above.push_back(real);
    for (const auto& entry : std::filesystem::directory_iterator(folder)) {
        if (is_hidden(entry.path())) {
            continue;
        }
        if (std::error_code broken_link; entry.is_directory(broken_link)) {
            list_files(entry.path(), above, files);
        } else {
            files.push_back(entry.path());
        }
    }
}

std::vector<Path> sorted_files(const Path& folder) {
    std::vector<Path> files;
    try {
        allocating(os::name_of(folder), [&] { list_files(folder, {}, files); });
    } catch (const std::filesystem::filesystem_error& error) {
        throw FileError(os::name_of(error.path1().empty() ? folder : error.path1()),
                        "cannot list it: " + error.code().message());
    }
    std::ranges::sort(files);
    return files;
}

}  // namespace

ImageFolder::ImageFolder(const Path& folder, const ImageOptions& options, std::vector<std::string> classes)
    : options_(options), classes_(std::move(classes)) {
    check_image_options("ImageFolder", options);
    const bool classes_are_given = !classes_.empty();
    std::map<std::string, std::int64_t> indices;
    for (const std::string& name : classes_) {
        if (!indices.emplace(name, indices.size()).second) {
            throw ArgumentError("ImageFolder", "the class " + quote(name) + " is listed twice");
        }
    }
    for (const Path& file : sorted_files(folder)) {
        const Path inside = file.lexically_relative(folder);
        if (!inside.has_parent_path() || !has_image_extension(file)) {
            skipped_.push_back(file);
            continue;
        }
        const auto [found, is_new] = indices.emplace(os::name_of(*inside.begin()), indices.size());
        if (is_new && classes_are_given) {
            throw FileError(os::name_of(folder),
                            "its sub-folder " + quote(found->first) + " is not one of the given classes");
        }
        if (is_new) {
            classes_.push_back(found->first);
        }
        files_.push_back(file);
        labels_.push_back(found->second);
    }
    if (files_.empty()) {
        throw FileError(os::name_of(folder),
                        "it has no sub-folder with a PNG or JPEG file. Each class needs one, as in cat/1.jpg.");
    }
}

std::tuple<Tensor, std::int64_t> ImageFolder::operator[](std::int64_t index) const {
    if (index < 0 || index >= size()) {
        throw ArgumentError("ImageFolder", text("there are ", size(), " images, so none at index ", index));
    }
    return {read_image(files_[index], options_), labels_[index]};
}

}  // namespace fluxnn
