#include <fluxnn/array_files.hpp>
#include <fluxnn/internal/output.hpp>

#include <deque>

#include "arrays/npy.hpp"
#include "bytes/zip.hpp"
#include "text/encoding.hpp"

namespace fluxnn {

using namespace detail;

namespace {

constexpr std::string_view extension = ".npy";

const Input& checked_archive(const Input& input) {
    if (input.head(npy_magic.size()) == npy_magic) {
        input.fail("it is an .npy file. Use read_npy.");
    }
    if (input.head(2) != "PK") {
        input.fail("it is not an .npz file, which is a ZIP archive");
    }
    return input;
}

/// The arrays of an archive, each read when it is asked for.
class Archive {
public:
    explicit Archive(const Input& input) : zip_(checked_archive(input)) {
        for (std::size_t entry = 0; entry < zip_.names().size(); ++entry) {
            const std::string& name = zip_.names()[entry];
            if (name.ends_with('/') || name.starts_with("__MACOSX/") ||
                (!name.ends_with(extension) && !starts_as_array(entry))) {
                continue;
            }
            const std::size_t length = name.size() - (name.ends_with(extension) ? extension.size() : 0);
            if (!arrays_.emplace(name.substr(0, length), entry).second) {
                input.fail("it holds ", quote(name), " twice");
            }
        }
        if (arrays_.empty() && !zip_.names().empty()) {
            input.fail("it holds ", quote(zip_.names().back()), ", but no .npy file");
        }
    }

    /// Each array's name, with the number of its entry.
    const std::map<std::string, std::size_t>& arrays() const { return arrays_; }

    /// What `reader` makes of an entry's stream.
    template <class Reader>
    std::invoke_result_t<Reader, Stream&> read(std::size_t entry, const Reader& reader) const {
        try {
            return reader(*zip_.open(entry));
        } catch (FileError& error) {
            error.locate(quote(zip_.names()[entry]) + " in");
            throw;
        }
    }

private:
    /// NumPy goes by an entry's contents, not by its name.
    bool starts_as_array(std::size_t entry) const {
        return zip_.size_of(entry) >= npy_magic.size() &&
               read(entry, [](Stream& stream) { return stream.read(npy_magic.size()) == npy_magic; });
    }

    ZipReader zip_;
    std::map<std::string, std::size_t> arrays_;
};

/// None for an array of text.
Tensor read_unless_text(Stream& stream) {
    const NpyHeader header = read_npy_header(stream);
    if (!header.type && !header.is_text()) {
        stream.input().fail(header.refusal(), " The other arrays can be read with read_npz_array.");
    }
    return header.is_text() ? Tensor() : read_npy_elements(stream, header);
}

}  // namespace

TensorMap read_npz(const std::filesystem::path& path) {
    return read_file(path, [](const Input& input) {
        const Archive archive(input);
        TensorMap result;
        for (const auto& [name, entry] : archive.arrays()) {
            if (Tensor array = archive.read(entry, read_unless_text); !array.is_none()) {
                result.emplace(name, std::move(array));
            }
        }
        if (result.empty() && !archive.arrays().empty()) {
            input.fail("it holds only arrays of text, which no tensor can hold");
        }
        return result;
    });
}

Tensor read_npz_array(const std::filesystem::path& path, const std::string& name) {
    return read_file(path, [&](const Input& input) {
        const Archive archive(input);
        const auto found = archive.arrays().find(name);
        if (found == archive.arrays().end()) {
            std::string names;
            for (const auto& [other, entry] : archive.arrays()) {
                names += (names.empty() ? "" : ", ") + other;
            }
            input.fail("it has no array ", quote(name), ", only ", quote(names, 1000));
        }
        return archive.read(found->second,
                            [](Stream& stream) { return read_npy_elements(stream, read_npy_header(stream)); });
    });
}

void write_npz(const std::filesystem::path& path, const TensorMap& tensors) {
    os::OutputFile file(path);
    std::deque<std::pair<std::string, HostBytes>> arrays;
    std::map<std::string, std::vector<std::string_view>> entries;
    for (const auto& [name, x] : tensors) {
        if (name.size() + extension.size() > 0xFFFF || name.find('\0') != std::string::npos || !is_utf8(name)) {
            throw ArgumentError("write_npz",
                                "a name must be UTF-8, under 64 KiB and without NUL, unlike " + quote(name));
        }
        const auto& [header, values] = arrays.emplace_back(npy_header_for(x), HostBytes("write_npz", x));
        entries[text(name, extension)] = {header, values.view()};
    }
    allocating(path.native(), [&] { write_zip(file, entries); });
    file.commit();
}

}  // namespace fluxnn
