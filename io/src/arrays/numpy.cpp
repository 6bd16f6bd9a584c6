// NumPy's files: .npy, and .npz, which is a ZIP archive of those.
#include <fluxnn/array_files.hpp>
#include <fluxnn/internal/elements.hpp>
#include <fluxnn/internal/output.hpp>
#include <fluxnn/internal/tensors.hpp>

#include <deque>
#include <set>

#include "bytes/compressed.hpp"

namespace fluxnn {

using namespace detail;

namespace {

constexpr std::string_view npy_magic = "\x93NUMPY";
constexpr std::string_view extension = ".npy";

/// NumPy's letter for each StoredType::Kind, in order. It has none for bfloat.
constexpr std::string_view kind_letters = "buif";

std::optional<StoredType> type_of(std::string_view code) {
    const std::string_view widths = code.size() != 3 ? "" : code[1] == 'b' ? "1" : code[1] == 'f' ? "248" : "1248";
    if (widths.empty() || std::string_view("<>|=").find(code[0]) == std::string_view::npos ||
        kind_letters.find(code[1]) == std::string_view::npos || widths.find(code[2]) == std::string_view::npos) {
        return std::nullopt;
    }
    return StoredType{static_cast<StoredType::Kind>(kind_letters.find(code[1])),
                      static_cast<std::size_t>(code[2] - '0'), code[0] == '>'};
}

/// What the Python dict at the start of an .npy file says.
struct NpyHeader {
    std::string descr;  ///< NumPy's name for the element type, or "[" for a structured one
    bool fortran_order = false;
    Shape shape;
};

class DictParser {
public:
    DictParser(const Input& input, std::string_view source) : input_(input), whole_(source), rest_(source) {}

    NpyHeader parse() {
        NpyHeader header;
        std::set<std::string_view> keys;
        expect("{");
        while (!take("}")) {
            const std::string_view key = take_string();
            require(keys.insert(key).second);
            expect(":");
            if (key == "descr" && take("[")) {
                header.descr = '[';
                return header;
            }
            if (key == "descr") {
                header.descr = take_string();
            } else if (key == "fortran_order") {
                header.fortran_order = take("True");
                require(header.fortran_order || take("False"));
            } else {
                require(key == "shape");
                header.shape = take_shape();
            }
            take(",");
        }
        require(keys.size() == 3);
        return header;
    }

private:
    void require(bool holds) const {
        if (!holds) {
            input_.fail("its array header is damaged: ", quote(whole_));
        }
    }
    bool take(std::string_view token) {
        rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\n"), rest_.size()));
        const bool found = rest_.starts_with(token);
        rest_.remove_prefix(found ? token.size() : 0);
        return found;
    }
    void expect(std::string_view token) { require(take(token)); }

    std::string_view take_string() {
        const std::string_view mark = take("\"") ? "\"" : (expect("'"), "'");
        const std::string_view word = rest_.substr(0, rest_.find(mark));
        rest_.remove_prefix(word.size());
        expect(mark);
        return word;
    }

    Shape take_shape() {
        expect("(");
        std::vector<std::uint64_t> lengths;
        while (!take(")")) {
            const auto [end, error] =
                std::from_chars(rest_.data(), rest_.data() + rest_.size(), lengths.emplace_back());
            require(error == std::errc());
            rest_.remove_prefix(end - rest_.data());
            take("L");  // Python 2
            require(take(",") || rest_.starts_with(')'));
        }
        return checked_shape(input_, lengths);
    }

    const Input& input_;
    std::string_view whole_;
    std::string_view rest_;
};

NpyHeader read_npy_header(Stream& stream) {
    constexpr std::uint64_t max_header_bytes = 10'000;
    const Input& input = stream.input;
    const std::string start = stream.read(8);
    if (!start.starts_with(npy_magic)) {
        input.fail(start.starts_with("PK") ? "it is an .npz file. Use read_npz."
                                           : "it is not a NumPy array: it starts with " + quote(start));
    }
    if (start[6] < 1 || start[6] > 3) {
        input.fail("it has .npy version ", +start[6], ", but only 1 to 3 are known");
    }
    const std::uint64_t length = little_endian(stream.read(start[6] == 1 ? 2 : 4));
    if (length > max_header_bytes) {
        input.fail("it declares a header of ", length, " bytes, but the limit is ", max_header_bytes);
    }
    return DictParser(input, stream.read(length)).parse();
}

/// One that is read with all the others of its archive is none if it holds text.
Tensor read_array(Stream& stream, bool with_others) {
    const auto [descr, fortran_order, shape] = read_npy_header(stream);
    const std::optional<StoredType> type = type_of(descr);
    const bool is_text = descr.size() > 1 && (descr[1] == 'U' || descr[1] == 'S');
    if (is_text && with_others) {
        return {};
    }
    const char* remedy = with_others ? " The other arrays can be read with read_npz_array." : "";
    if (descr == "[") {
        stream.input.fail("it holds a structured array. Save each field as an array of its own.", remedy);
    }
    if (!type) {
        const char* meaning = descr == "|O" ? " (pickled objects)" : is_text ? " (text)" : "";
        stream.input.fail("it holds elements of type ", quote(descr), meaning,
                          ", but only booleans, integers and floats of up to 64 bits can be read.", remedy);
    }
    Tensor result = read_elements(stream, *type, shape, natural_dtype(*type));
    stream.finish();
    if (fortran_order) {
        Shape reversed = shape;
        std::ranges::reverse(reversed);
        Ints strides = dense_strides(reversed);
        std::ranges::reverse(strides);
        result = with_layout(strided_view(result, shape, strides), Layout::channels_first);
    }
    return result;
}

/// The bytes that come before a tensor's elements.
std::string npy_header_for(const Tensor& x) {
    const StoredType type = stored_type(x.dtype());
    const std::string shape = x.rank() == 1 ? text('(', x.size(), ",)") : text(x.shape());
    std::string dict =
        text("{'descr': '", type.bytes == 1 ? '|' : '<', kind_letters[static_cast<std::size_t>(type.kind)], type.bytes,
             "', 'fortran_order': False, 'shape': ", shape, ", }");
    std::string bytes = std::string(npy_magic) + '\1' + '\0';
    dict.append(-(bytes.size() + 2 + dict.size() + 1) % 64, ' ');
    append_little_endian(bytes, dict.size() + 1, 2);
    return bytes + dict + '\n';
}

/// What `reader` makes of an entry's stream.
template <class Reader>
auto unzipped(const ZipEntry& entry, const Reader& reader) {
    try {
        Stream stream = entry.open();
        return reader(stream);
    } catch (FileError& error) {
        error.locate(quote(entry.name) + " in");
        throw;
    }
}

/// NumPy goes by an entry's contents, not by its name.
bool starts_as_array(const ZipEntry& entry) {
    return entry.size >= npy_magic.size() &&
           unzipped(entry, [](Stream& stream) { return stream.read(npy_magic.size()) == npy_magic; });
}

/// The entries of an archive that are arrays, by the arrays' names.
std::map<std::string, ZipEntry> arrays_in(const Input& input) {
    if (input.head(2) != "PK") {
        input.fail(input.head(npy_magic.size()) == npy_magic ? "it is an .npy file. Use read_npy."
                                                             : "it is not an .npz file, which is a ZIP archive");
    }
    const std::vector<ZipEntry> entries = read_zip(input);
    std::map<std::string, ZipEntry> arrays;
    for (const ZipEntry& entry : entries) {
        const std::string& name = entry.name;
        const std::size_t suffix = name.ends_with(extension) ? extension.size() : 0;
        const bool is_array =
            !name.ends_with('/') && !name.starts_with("__MACOSX/") && (suffix > 0 || starts_as_array(entry));
        if (is_array && !arrays.emplace(name.substr(0, name.size() - suffix), entry).second) {
            input.fail("it holds ", quote(name), " twice");
        }
    }
    if (arrays.empty() && !entries.empty()) {
        input.fail("it holds ", quote(entries.back().name), ", but no .npy file");
    }
    return arrays;
}

}  // namespace

Tensor read_npy(const std::filesystem::path& path) {
    return read_file(path, [](const Input& input) {
        Stream stream(input);
        return read_array(stream, false);
    });
}

void write_npy(const std::filesystem::path& path, const Tensor& x) {
    os::OutputFile output(path);
    output.write(npy_header_for(x));
    output.write(HostBytes("write_npy", x).view());
    output.commit();
}

TensorMap read_npz(const std::filesystem::path& path) {
    return read_file(path, [](const Input& input) {
        const auto arrays = arrays_in(input);
        TensorMap result;
        for (const auto& [name, entry] : arrays) {
            if (Tensor x = unzipped(entry, [](Stream& stream) { return read_array(stream, true); }); !x.is_none()) {
                result.emplace(name, std::move(x));
            }
        }
        if (result.empty() && !arrays.empty()) {
            input.fail("it holds only arrays of text, which no tensor can hold");
        }
        return result;
    });
}

Tensor read_npz_array(const std::filesystem::path& path, const std::string& name) {
    return read_file(path, [&](const Input& input) {
        const auto arrays = arrays_in(input);
        if (!arrays.contains(name)) {
            const std::string names = comma_list(arrays, [](const auto& array) { return array.first; });
            input.fail("it has no array ", quote(name), ", only ", quote(names, 1000));
        }
        return unzipped(arrays.at(name), [](Stream& stream) { return read_array(stream, false); });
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
    allocating(file.name(), [&] { write_zip(file, entries); });
    file.commit();
}

}  // namespace fluxnn
