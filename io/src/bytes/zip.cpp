#include <zip.h>

#include <algorithm>
#include <exception>
#include <memory>

#include "bytes/compressed.hpp"

namespace fluxnn::detail {
namespace {

using namespace std::string_view_literals;

std::string cause_of(zip_error_t* error) {
    switch (zip_error_code_zip(error)) {
        case ZIP_ER_MEMORY: throw std::bad_alloc();
        case ZIP_ER_CRC: return "its CRC-32 is wrong";
        default: return zip_error_strerror(error);
    }
}

zip_int64_t report(int code, void* data, zip_uint64_t length) {
    const zip_error_t error{code, 0, nullptr};
    return zip_error_to_data(&error, data, length);
}

/// Where libzip reads an archive.
struct Origin {
    const Input& input;
    std::uint64_t position = 0;
    std::exception_ptr failure{};

    /// A read that failed is the true cause of whatever libzip reports after it.
    template <class... Parts>
    [[noreturn]] void fail(const Parts&... cause) const {
        if (failure) {
            std::rethrow_exception(failure);
        }
        input.fail(cause...);
    }

    static zip_int64_t serve(void* state, void* data, zip_uint64_t length, zip_source_cmd_t command) noexcept {
        Origin& self = *static_cast<Origin*>(state);
        switch (command) {
            case ZIP_SOURCE_SUPPORTS: return ZIP_SOURCE_SUPPORTS_SEEKABLE;
            case ZIP_SOURCE_STAT:
                static_cast<zip_stat_t*>(data)->size = self.input.size();
                static_cast<zip_stat_t*>(data)->valid |= ZIP_STAT_SIZE;
                return sizeof(zip_stat_t);
            case ZIP_SOURCE_TELL: return static_cast<zip_int64_t>(self.position);
            case ZIP_SOURCE_SEEK: {
                const zip_int64_t to =
                    zip_source_seek_compute_offset(self.position, self.input.size(), data, length, nullptr);
                self.position = to < 0 ? self.position : to;
                return to < 0 ? -1 : 0;
            }
            case ZIP_SOURCE_READ: return self.read(data, std::min(length, self.input.size() - self.position));
            case ZIP_SOURCE_ERROR: return report(ZIP_ER_READ, data, length);
            default: return 0;
        }
    }

    zip_int64_t read(void* data, std::uint64_t count) noexcept {
        try {
            input.read(position, data, count);
        } catch (...) {
            failure = std::current_exception();
            return -1;
        }
        position += count;
        return static_cast<zip_int64_t>(count);
    }
};

Stream open_entry(const std::shared_ptr<Origin>& origin, zip_t* archive, const zip_stat_t& status) {
    // Other methods have no bound on what they unpack to.
    if (status.encryption_method != ZIP_EM_NONE ||
        (status.comp_method != ZIP_CM_STORE && status.comp_method != ZIP_CM_DEFLATE)) {
        origin->fail("it is encrypted, or compressed by another method than deflate");
    }
    zip_file_t* opened = zip_fopen_index(archive, status.index, 0);
    if (opened == nullptr) {
        origin->fail("it is damaged: ", cause_of(zip_get_error(archive)));
    }
    const std::shared_ptr<zip_file_t> file(opened, zip_fclose);
    const auto read_some = [origin, file](void* destination, std::size_t count) -> std::size_t {
        const zip_int64_t got = zip_fread(file.get(), destination, count);
        if (got < 0) {
            origin->fail("it is damaged: ", cause_of(zip_file_get_error(file.get())));
        }
        return got;
    };
    return {origin->input, status.comp_size, status.comp_method == ZIP_CM_DEFLATE, read_some};
}

/// Where libzip writes a new archive. Its own file writer would not sync the file, nor keep a link.
struct Destination {
    os::OutputFile& file;
    std::uint64_t position = 0;
    std::exception_ptr failure{};

    static zip_int64_t serve(void* state, void* data, zip_uint64_t length, zip_source_cmd_t command) noexcept {
        Destination& self = *static_cast<Destination*>(state);
        switch (command) {
            case ZIP_SOURCE_SUPPORTS: return ZIP_SOURCE_SUPPORTS_WRITABLE;
            case ZIP_SOURCE_STAT: return sizeof(zip_stat_t);
            case ZIP_SOURCE_TELL_WRITE: return static_cast<zip_int64_t>(self.position);
            case ZIP_SOURCE_SEEK_WRITE:
                self.position = zip_source_seek_compute_offset(self.position, self.file.size(), data, length, nullptr);
                return 0;
            case ZIP_SOURCE_WRITE: return self.write(data, length);
            case ZIP_SOURCE_ERROR: return report(ZIP_ER_WRITE, data, length);
            default: return 0;
        }
    }

    zip_int64_t write(const void* data, std::size_t count) noexcept {
        try {
            file.write_at(position, {static_cast<const char*>(data), count});
        } catch (...) {
            failure = std::current_exception();
            return -1;
        }
        position += count;
        return static_cast<zip_int64_t>(count);
    }
};

bool add_entry(zip_t* archive, const std::string& name, const std::vector<std::string_view>& pieces) {
    std::vector<zip_buffer_fragment_t> fragments;
    fragments.reserve(pieces.size());
    for (const std::string_view piece : pieces) {
        fragments.push_back({reinterpret_cast<zip_uint8_t*>(const_cast<char*>(piece.data())), piece.size()});
    }
    zip_source_t* source = zip_source_buffer_fragment(archive, fragments.data(), fragments.size(), 0);
    const zip_int64_t entry = source == nullptr ? -1 : zip_file_add(archive, name.c_str(), source, ZIP_FL_ENC_GUESS);
    if (entry < 0) {
        zip_source_free(source);
        return false;
    }
    constexpr zip_uint16_t first_of_1980 = 0x21;  // so that equal arrays make equal files
    return zip_set_file_compression(archive, entry, ZIP_CM_STORE, 0) == 0 &&
           zip_file_set_dostime(archive, entry, 0, first_of_1980, 0) == 0;
}

}  // namespace

std::vector<ZipEntry> read_zip(const Input& input) {
    const auto origin = std::make_shared<Origin>(Origin{input});
    zip_source_t* source = zip_source_function_create(Origin::serve, origin.get(), nullptr);
    if (source == nullptr) {
        throw std::bad_alloc();
    }
    zip_error_t error;
    zip_error_init(&error);
    const std::unique_ptr<zip_error_t, void (*)(zip_error_t*)> cleanup(&error, zip_error_fini);
    zip_t* opened = zip_open_from_source(source, ZIP_RDONLY, &error);
    if (opened == nullptr) {
        zip_source_free(source);
        origin->fail("it is cut off or damaged: its ZIP directory cannot be read (", cause_of(&error), ')');
    }
    const std::shared_ptr<zip_t> archive(opened, [origin](zip_t* finished) { zip_discard(finished); });

    std::vector<ZipEntry> entries;
    std::uint64_t unclaimed = input.size();  // entries that shared their bytes could unpack without bound
    for (zip_int64_t i = 0; i < zip_get_num_entries(opened, 0); ++i) {
        zip_stat_t status{};
        zip_stat_index(opened, i, ZIP_FL_ENC_RAW, &status);
        if (status.comp_size > unclaimed) {
            input.fail("its ZIP directory is damaged: the entries are larger than the file");
        }
        unclaimed -= status.comp_size;
        entries.push_back({status.name != nullptr ? status.name : "", status.size,
                           [origin, archive, status] { return open_entry(origin, archive.get(), status); }});
    }
    return entries;
}

void write_zip(os::OutputFile& file, const std::map<std::string, std::vector<std::string_view>>& entries) {
    if (entries.empty()) {
        file.write("PK\5\6\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0"sv);  // libzip would write no file at all
        return;
    }
    Destination destination{file};
    zip_source_t* source = zip_source_function_create(Destination::serve, &destination, nullptr);
    std::unique_ptr<zip_t, void (*)(zip_t*)> archive(zip_open_from_source(source, ZIP_TRUNCATE, nullptr), zip_discard);
    if (!archive) {
        zip_source_free(source);
        throw std::bad_alloc();
    }
    const auto add = [&](const auto& entry) { return add_entry(archive.get(), entry.first, entry.second); };
    if (std::ranges::all_of(entries, add) && zip_close(archive.get()) == 0) {
        [[maybe_unused]] const zip_t* freed_by_closing = archive.release();
        return;
    }
    if (destination.failure) {
        std::rethrow_exception(destination.failure);
    }
    throw FileError(file.name(), "cannot write it: " + cause_of(zip_get_error(archive.get())));
}

}  // namespace fluxnn::detail
