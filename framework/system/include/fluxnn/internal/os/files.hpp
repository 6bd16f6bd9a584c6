// Files, as the operating system gives them. Every failure is a FileError that names the path.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>
#include <utility>

namespace fluxnn::detail::os {

/// A path as UTF-8, for messages. On Windows, `path.string()` would throw for what the code page lacks.
std::string name_of(const std::filesystem::path& path);

/// The path in an environment variable, which is empty if that is not set.
std::filesystem::path path_in_variable(const char* variable);

/// Owns an open file, unless its number is negative.
class Descriptor {
public:
#ifdef _WIN32
    using Number = std::intptr_t;  ///< a HANDLE
#else
    using Number = int;
#endif

    explicit Descriptor(Number number = -1) : number_(number) {}
    Descriptor(Descriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
    Descriptor& operator=(Descriptor other) noexcept {
        std::swap(number_, other.number_);
        return *this;
    }
    ~Descriptor();

    Number get() const { return number_; }

private:
    Number number_;
};

/// A regular file, read at any offset.
class InputFile {
public:
    explicit InputFile(const std::filesystem::path& path);

    std::uint64_t size() const { return size_; }
    void read(std::uint64_t offset, void* destination, std::size_t count) const;

private:
    std::string name_;
    Descriptor descriptor_;
    std::uint64_t size_ = 0;
};

/// A file that takes the place of `path` only at `commit`, so that the old one is whole until the new one is. If `path`
/// is a link, it stays one, and the file that it names is written.
class OutputFile {
public:
    explicit OutputFile(const std::filesystem::path& path);
    ~OutputFile();
    OutputFile(const OutputFile&) = delete;
    OutputFile& operator=(const OutputFile&) = delete;

    const std::string& name() const { return name_; }
    std::uint64_t size() const { return size_; }
    void write(std::string_view bytes) { write_at(size_, bytes); }
    void write_at(std::uint64_t offset, std::string_view bytes);
    /// Syncs the file and renames it.
    void commit();

private:
    std::string name_;
    std::filesystem::path target_;
    std::filesystem::path temporary_;
    bool temporary_exists_ = false;
    Descriptor descriptor_;
    std::uint64_t size_ = 0;
};

/// A new file that grows by whole records, which readers see at once.
class LogFile {
public:
    explicit LogFile(const std::filesystem::path& path);

    /// What was written of a record that failed is taken back.
    void append(std::string_view record);

private:
    std::string name_;
    Descriptor descriptor_;
};

/// Empty if the user has none.
std::filesystem::path home_folder();

/// Where programs keep what they can make again, or empty if the user has no such folder.
std::filesystem::path user_cache_folder();

/// Random text that keeps a file's name apart from those of other processes and calls.
std::string unique_suffix();

}  // namespace fluxnn::detail::os
