#include <fluxnn/internal/output.hpp>
#include <fluxnn/internal/safetensors.hpp>
#include <fluxnn/internal/tensors.hpp>

#include <nlohmann/json.hpp>

#include <algorithm>
#include <set>

namespace fluxnn {
namespace detail {
namespace {

using Json = nlohmann::json;
using enum StoredType::Kind;

constexpr std::uint64_t max_header_bytes = 100'000'000;
constexpr std::string_view metadata_key = "__metadata__";

struct TypeName {
    std::string_view name;
    StoredType type;
};

constexpr auto type_names = std::to_array<TypeName>({
    {"BOOL", {boolean, 1}},
    {"U8", {unsigned_integer, 1}},
    {"U16", {unsigned_integer, 2}},
    {"U32", {unsigned_integer, 4}},
    {"U64", {unsigned_integer, 8}},
    {"I8", {signed_integer, 1}},
    {"I16", {signed_integer, 2}},
    {"I32", {signed_integer, 4}},
    {"I64", {signed_integer, 8}},
    {"F16", {floating, 2}},
    {"BF16", {bfloat, 2}},
    {"F32", {floating, 4}},
    {"F64", {floating, 8}},
});

/// Takes the header token by token, so that nothing is built for JSON that the format does not allow.
class HeaderParser : public nlohmann::json_sax<Json> {
public:
    HeaderParser(const Input& input, std::uint64_t data_start) : input_(input), data_start_(data_start) {}

    bool start_object(std::size_t /*size*/) override { return require(++depth_ <= 2 || in_extra_field_); }
    bool key(std::string& word) override {
        if (depth_ > 2) {
            return true;
        }
        if (depth_ == 1) {
            name_ = word;
            fields_.clear();
        }
        field_ = word;
        in_extra_field_ =
            depth_ == 2 && name_ != metadata_key && word != "dtype" && word != "shape" && word != "data_offsets";
        if (!in_extra_field_ && !(depth_ == 1 ? names_ : fields_).insert(word).second) {
            input_.fail("its header names ", quote(word), " twice");
        }
        return true;
    }
    bool string(std::string& word) override {
        if (!in_extra_field_) {
            require(depth_ == 2 && (name_ == metadata_key || field_ == "dtype"));
            (name_ == metadata_key ? header.metadata[field_] : dtype_) = word;
        }
        return true;
    }
    bool start_array(std::size_t /*size*/) override {
        return require((++depth_ == 3 && name_ != metadata_key && field_ != "dtype") || in_extra_field_);
    }
    bool number_unsigned(std::uint64_t value) override {
        if (in_extra_field_) {
            return true;
        }
        std::vector<std::uint64_t>& list = field_ == "shape" ? lengths_ : offsets_;
        list.push_back(value);
        return require(depth_ == 3 && list.size() < 256);
    }
    bool end_array() override { return --depth_ >= 2; }
    bool end_object() override {
        if (--depth_ == 1 && name_ != metadata_key) {
            add_entry();
        }
        return true;
    }
    bool null() override { return require(in_extra_field_ || (depth_ == 1 && name_ == metadata_key)); }
    bool boolean(bool /*value*/) override { return require(in_extra_field_); }
    bool number_integer(std::int64_t /*value*/) override { return require(in_extra_field_); }
    bool number_float(double /*value*/, const std::string& /*spelling*/) override { return require(in_extra_field_); }
    bool binary(Json::binary_t& /*value*/) override { return require(false); }
    bool parse_error(std::size_t position, const std::string& /*token*/, const Json::exception& /*error*/) override {
        input_.fail("its header is damaged: it stops being JSON at byte ", position);
    }

    SafetensorsHeader header;

private:
    bool require(bool allowed) const {
        if (!allowed) {
            input_.fail("its header is damaged: ", quote(name_), " should hold ",
                        name_ == metadata_key ? "only text" : "a dtype, a shape and two data_offsets");
        }
        return true;
    }

    void add_entry() {
        require(fields_.size() == 3 && offsets_.size() == 2 && offsets_[0] <= offsets_[1]);
        if (offsets_[1] > input_.size() - data_start_) {
            input_.fail("it is cut off: ", quote(name_), " ends ", offsets_[1],
                        " bytes into the data, but there are only ", input_.size() - data_start_);
        }
        SafetensorsEntry entry{
            dtype_, {}, checked_shape(input_, lengths_), data_start_ + offsets_[0], data_start_ + offsets_[1]};
        if (const auto known = std::ranges::find(type_names, dtype_, &TypeName::name); known != type_names.end()) {
            entry.type = known->type;
            if (std::cmp_not_equal(element_count(entry.shape) * known->type.bytes, entry.end - entry.begin)) {
                input_.fail("its header is damaged: ", quote(name_), " is ", dtype_, entry.shape, " but has ",
                            entry.end - entry.begin, " bytes");
            }
        }
        header.entries.emplace(name_, std::move(entry));
        lengths_.clear();
        offsets_.clear();
    }

    const Input& input_;
    std::uint64_t data_start_;
    int depth_ = 0;
    bool in_extra_field_ = false;  // one of an entry's that means nothing here, and may hold anything
    std::string name_;
    std::string field_;
    std::string dtype_;
    std::set<std::string> names_;
    std::set<std::string> fields_;
    std::vector<std::uint64_t> lengths_;
    std::vector<std::uint64_t> offsets_;
};

void check_tiling(const Input& input, const SafetensorsHeader& header, std::uint64_t next) {
    std::vector<std::tuple<std::uint64_t, std::uint64_t, std::string_view>> ranges;
    ranges.reserve(header.entries.size());
    for (const auto& [name, entry] : header.entries) {
        ranges.emplace_back(entry.begin, entry.end, name);
    }
    std::ranges::sort(ranges);
    for (const auto& [begin, end, name] : ranges) {
        if (begin != next) {
            input.fail("its header is damaged: ", quote(name),
                       begin < next ? " overlaps another tensor" : " follows a gap");
        }
        next = end;
    }
    if (next != input.size()) {
        input.fail("it has ", input.size() - next, " bytes after its last tensor");
    }
}

std::string type_name(StoredType type) {
    return std::string(std::ranges::find(type_names, type, &TypeName::type)->name);
}

/// It covers what a file holds and not where, so it outlasts another program's reading and writing of the file.
/// `crc_of(name, entry)` gives the CRC-32C of a tensor's bytes.
template <class CrcOf>
std::string checksum_of(const SafetensorsHeader& header, const CrcOf& crc_of) {
    std::uint32_t crc = 0;
    const auto add = [&](const std::string& field) { crc = crc32c(field + '\0', crc); };
    for (const auto& [key, words] : header.metadata) {
        if (key != checksum_key) {
            add(key);
            add(words);
        }
    }
    for (const auto& [name, entry] : header.entries) {
        add(name);
        add(entry.dtype);
        for (const std::int64_t length : entry.shape) {
            add(std::to_string(length));
        }
        add(std::to_string(crc_of(name, entry)));
    }
    return std::to_string(crc);
}

/// For a file that is not safetensors: fails with what to do about it, if it is another kind of model file.
void explain_other_format(const Input& input) {
    const std::uint64_t length = std::min<std::uint64_t>(input.size(), 4096);
    const std::string start = input.head(length);
    const bool is_zip = start.starts_with("PK\x03\x04");
    // An archive has the name of its first entry at the start, and those of its last ones at the end.
    const std::string ends = start + input.read(input.size() - length, length);
    const auto lists = [&](std::string_view name) { return is_zip && ends.find(name) != std::string::npos; };
    const bool is_pickle = start.size() > 2 && start[0] == '\x80' && start[1] >= 2 && start[1] <= 5 && start[2] != 0;

    if (lists("model.weights.") || start.starts_with("\x89HDF")) {
        input.fail(is_zip ? "it is a Keras model" : "it is an HDF5 file, as Keras writes",
                   ", not safetensors. In Python, save its weights under this model's names, and with its order of "
                   "axes, with safetensors.numpy.save_file.");
    }
    if (is_pickle || lists("/data.pkl") || lists("/constants.pkl")) {
        input.fail(
            "it looks like a pickled PyTorch file, which only Python can read. Convert it there with "
            "safetensors.torch.save_file({k: v.contiguous().clone() for k, v in torch.load(\"model.pt\", "
            "weights_only=True).items()}, \"model.safetensors\").");
    }
    if (start.starts_with("\x93NUMPY") || lists(".npy")) {
        input.fail("it is a NumPy file, not safetensors. Use read_npy or read_npz.");
    }
    if (is_zip) {
        input.fail("it is a ZIP archive, not safetensors. If the weights are in it, unpack it.");
    }
    if (start.starts_with("version https://git-lfs")) {
        input.fail("it is a Git LFS pointer, not the weights. Fetch them with git lfs pull.");
    }
    if (start.starts_with('{') && start.find("\"weight_map\"") != std::string::npos) {
        input.fail(
            "it is the index of a sharded model, not the weights. Load each of the .safetensors files that it names, "
            "with {.partial = true}.");
    }
}

}  // namespace

SafetensorsHeader read_safetensors_header(const Input& input) {
    const std::string start = input.head(16);
    const bool opens_json = start.size() > 8 && std::string_view("{ \t\r\n").find(start[8]) != std::string_view::npos;
    const std::uint64_t length = opens_json ? little_endian(start.substr(0, 8)) : 0;
    if (!opens_json || length > max_header_bytes) {
        explain_other_format(input);
        if (opens_json && start[8] == '{') {
            input.fail("it declares a header of ", length, " bytes, but the limit is ", max_header_bytes);
        }
        input.fail(start.empty() ? "it is empty" : "it is not a safetensors file: it starts with " + quote(start));
    }
    return allocating(input.name(), [&] {
        HeaderParser parser(input, 8 + length);
        Json::sax_parse(input.read(8, length), &parser);
        check_tiling(input, parser.header, 8 + length);
        return std::move(parser.header);
    });
}

bool has_right_checksum(const SafetensorsHeader& header,
                        FunctionRef<std::uint32_t(const std::string&, const SafetensorsEntry&)> crc_of) {
    const auto stated = header.metadata.find(checksum_key);
    return stated == header.metadata.end() || checksum_of(header, crc_of) == stated->second;
}

void verify_checksum(const Input& input, const SafetensorsHeader& header) {
    std::string piece(1 << 16, '\0');
    const bool is_right = has_right_checksum(header, [&](const std::string& /*name*/, const SafetensorsEntry& entry) {
        std::uint32_t crc = 0;
        for (std::uint64_t at = entry.begin; at < entry.end; at += piece.size()) {
            const std::size_t count = std::min<std::uint64_t>(piece.size(), entry.end - at);
            input.read(at, piece.data(), count);
            crc = crc32c({piece.data(), count}, crc);
        }
        return crc;
    });
    if (!is_right) {
        input.fail(
            "it is damaged: its checksum does not match its contents. If another program changed it on purpose, "
            "have that program leave ",
            checksum_key, " out of the metadata.");
    }
}

Tensor read_entry(const Input& input, const SafetensorsEntry& entry) {
    return read_elements(input, entry.begin, entry.type.value(), entry.shape);
}

ArrayToWrite array_to_write(std::string name, const Tensor& x) {
    return {std::move(name), stored_type(x.dtype()), x.shape(), [x] { return x; }};
}

void write_arrays(const std::filesystem::path& path, std::vector<ArrayToWrite> arrays, const Metadata& metadata) {
    constexpr std::string_view caller = "write_safetensors";
    // The widest elements go first, which aligns every tensor for readers that map the file.
    std::ranges::sort(arrays, {}, [](const ArrayToWrite& array) {
        return std::pair(8 - array.type.bytes, std::string_view(array.name));
    });

    Json header = metadata.empty() ? Json::object() : Json::object({{metadata_key, metadata}});
    if (metadata.contains(checksum_key)) {
        SafetensorsHeader contents{{}, metadata};
        std::map<std::string, std::uint32_t> crcs;
        for (const auto& [name, type, shape, bytes] : arrays) {
            contents.entries[name] = {type_name(type), {}, shape};
            crcs[name] = crc32c(HostBytes(caller, bytes()).view());
        }
        header[std::string(metadata_key)][checksum_key] = checksum_of(
            contents, [&](const std::string& name, const SafetensorsEntry& /*entry*/) { return crcs[name]; });
    }
    std::uint64_t offset = 0;
    for (const auto& [name, type, shape, bytes] : arrays) {
        const std::uint64_t end = offset + element_count(shape) * type.bytes;
        header[name] = {{"dtype", type_name(type)},
                        {"shape", std::vector(shape.begin(), shape.end())},
                        {"data_offsets", {std::exchange(offset, end), end}}};
    }
    std::string json;
    try {
        json = header.dump();
    } catch (const Json::type_error&) {
        throw ArgumentError(caller, "names and metadata must be UTF-8");
    }
    json.append(-json.size() % 8, ' ');
    if (json.size() > max_header_bytes) {
        throw ArgumentError(
            caller, text("names and metadata take ", json.size(), " bytes, but the limit is ", max_header_bytes));
    }
    std::string length;
    append_little_endian(length, json.size(), 8);

    os::OutputFile output(path);
    output.write(length + json);
    for (const ArrayToWrite& array : arrays) {
        output.write(HostBytes(caller, array.bytes()).view());
    }
    output.commit();
}

}  // namespace detail

using namespace detail;

Safetensors read_safetensors(const std::filesystem::path& path) {
    return read_file(path, [](const Input& input) {
        SafetensorsHeader header = read_safetensors_header(input);
        verify_checksum(input, header);
        Safetensors result{{}, std::move(header.metadata)};
        for (const auto& [name, entry] : header.entries) {
            if (!entry.type) {
                input.fail(quote(name), " has the element type ", quote(entry.dtype), ", which fluxnn cannot hold");
            }
            result.tensors.emplace(name, read_entry(input, entry));
        }
        return result;
    });
}

void write_safetensors(const std::filesystem::path& path, const TensorMap& tensors, const Metadata& metadata) {
    if (tensors.contains(std::string(metadata_key))) {
        throw ArgumentError("write_safetensors", "the format reserves the name __metadata__");
    }
    std::vector<ArrayToWrite> arrays;
    for (const auto& [name, x] : tensors) {
        arrays.push_back(array_to_write(name, x));
    }
    write_arrays(path, std::move(arrays), metadata);
}

}  // namespace fluxnn
