#include <fluxnn/error.hpp>
#include <fluxnn/internal/os/files.hpp>
#include <fluxnn/internal/text.hpp>

#include <algorithm>
#include <array>
#include <cstring>
#include <random>
#include <vector>

#include "windows/win32.hpp"
#include "writing.hpp"

namespace fluxnn::detail::os {
namespace {

using Path = std::filesystem::path;

HANDLE handle_of(const Descriptor& file) { return reinterpret_cast<HANDLE>(file.get()); }

/// Others may read, write and replace the file meanwhile, as on other systems.
Descriptor open_file(const Path& path, DWORD access, DWORD creation, DWORD flags = FILE_ATTRIBUTE_NORMAL) {
    constexpr DWORD sharing = FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE;
    return Descriptor(reinterpret_cast<Descriptor::Number>(
        ::CreateFileW(path.c_str(), access, sharing, nullptr, creation, flags, nullptr)));
}

OVERLAPPED at(std::uint64_t offset) {
    OVERLAPPED place{};
    place.Offset = static_cast<DWORD>(offset);
    place.OffsetHigh = static_cast<DWORD>(offset >> 32);
    return place;
}

Path full_path(const Path& path) {
    std::wstring name(::GetFullPathNameW(path.c_str(), 0, nullptr, nullptr), L'\0');
    name.resize(::GetFullPathNameW(path.c_str(), static_cast<DWORD>(name.size()), name.data(), nullptr));
    return name;
}

/// Where an open file really is, in a form that may be of any length. A drive that cannot tell gives `known`.
Path final_path(const Descriptor& file, const Path& known) {
    std::wstring name(::GetFinalPathNameByHandleW(handle_of(file), nullptr, 0, 0), L'\0');
    name.resize(::GetFinalPathNameByHandleW(handle_of(file), name.data(), static_cast<DWORD>(name.size()), 0));
    return name.empty() ? known : Path(name);
}

/// The file that saving to `path` replaces or makes. std::filesystem mistakes network paths, and with MinGW links too.
Path target_of(const std::string& name, const Path& path) {
    const Path full = full_path(path);
    const Descriptor old = open_file(path, FILE_READ_ATTRIBUTES, OPEN_EXISTING, FILE_FLAG_BACKUP_SEMANTICS);
    if (old.get() >= 0) {
        BY_HANDLE_FILE_INFORMATION status{};
        if (::GetFileType(handle_of(old)) != FILE_TYPE_DISK ||
            ::GetFileInformationByHandle(handle_of(old), &status) == 0 ||
            (status.dwFileAttributes & FILE_ATTRIBUTE_DIRECTORY) != 0) {
            cannot_write(name, "it does not name a regular file");
        }
        return final_path(old, full);
    }
    if (::GetLastError() != ERROR_FILE_NOT_FOUND) {
        cannot_write(name);
    }
    if (!full.has_filename()) {
        cannot_write(name, "it does not name a regular file");
    }
    const Descriptor folder = open_file(full.parent_path(), 0, OPEN_EXISTING, FILE_FLAG_BACKUP_SEMANTICS);
    return final_path(folder, full.parent_path()) / full.filename();
}

/// Whether the system deletes the file when it is closed, as it is when the process is killed.
bool delete_on_closing(const Descriptor& file, bool is_wanted) {
    FILE_DISPOSITION_INFO disposition{static_cast<BOOLEAN>(is_wanted)};
    return ::SetFileInformationByHandle(handle_of(file), FileDispositionInfo, &disposition, sizeof disposition) != 0;
}

/// Replaces `target` even while it is being read. Only NTFS can, from Windows 10 on.
bool rename_over_readers(const Descriptor& file, const std::wstring& target) {
    constexpr auto rename_with_flags = static_cast<FILE_INFO_BY_HANDLE_CLASS>(22);  // FileRenameInfoEx
    constexpr DWORD replace_as_posix = 3;
    const auto name_bytes = static_cast<DWORD>(target.size() * sizeof(wchar_t));
    std::vector<std::byte> request(sizeof(FILE_RENAME_INFO) + name_bytes);
    std::memcpy(request.data(), &replace_as_posix, sizeof(DWORD));
    std::memcpy(request.data() + offsetof(FILE_RENAME_INFO, FileNameLength), &name_bytes, sizeof(DWORD));
    std::memcpy(request.data() + offsetof(FILE_RENAME_INFO, FileName), target.data(), name_bytes);
    return ::SetFileInformationByHandle(handle_of(file), rename_with_flags, request.data(),
                                        static_cast<DWORD>(request.size())) != 0;
}

/// A virus scanner or an indexer may hold either file for a moment, so this tries for a second.
bool move_file(const Path& from, const Path& to) {
    for (int tries = 20;
         ::MoveFileExW(from.c_str(), to.c_str(), MOVEFILE_REPLACE_EXISTING | MOVEFILE_WRITE_THROUGH) == 0;) {
        if (--tries == 0) {
            return false;
        }
        ::Sleep(50);
    }
    return true;
}

}  // namespace

std::string system_cause() {
    std::array<wchar_t, 512> buffer{};
    ::FormatMessageW(FORMAT_MESSAGE_FROM_SYSTEM | FORMAT_MESSAGE_IGNORE_INSERTS, nullptr, ::GetLastError(), 0,
                     buffer.data(), buffer.size(), nullptr);
    const std::wstring_view words(buffer.data());
    return to_utf8(words.substr(0, words.find_last_not_of(L". \r\n") + 1));
}

bool write_all(const Descriptor& file, std::uint64_t offset, std::string_view bytes) {
    for (std::size_t done = 0; done < bytes.size();) {
        OVERLAPPED place = at(offset + done);
        DWORD written = 0;
        const auto count = static_cast<DWORD>(std::min(bytes.size() - done, most_at_once));
        if (::WriteFile(handle_of(file), bytes.data() + done, count, &written, &place) == 0) {
            return false;
        }
        done += written;
    }
    return true;
}

std::string name_of(const Path& path) { return to_utf8(path.native()); }

Path path_in_variable(const char* variable) {
    const Path name(variable);
    std::wstring value(::GetEnvironmentVariableW(name.c_str(), nullptr, 0), L'\0');
    value.resize(::GetEnvironmentVariableW(name.c_str(), value.data(), static_cast<DWORD>(value.size())));
    return value;
}

Descriptor::~Descriptor() {
    if (number_ >= 0) {
        ::CloseHandle(handle_of(*this));
    }
}

// The last flag opens a folder too, so that the message can say what it is.
InputFile::InputFile(const Path& path)
    : name_(name_of(path)), descriptor_(open_file(path, GENERIC_READ, OPEN_EXISTING, FILE_FLAG_BACKUP_SEMANTICS)) {
    if (descriptor_.get() < 0) {
        throw FileError(name_, "cannot open it: " + system_cause());
    }
    BY_HANDLE_FILE_INFORMATION status{};
    if (::GetFileType(handle_of(descriptor_)) != FILE_TYPE_DISK ||
        ::GetFileInformationByHandle(handle_of(descriptor_), &status) == 0) {
        throw FileError(name_, "it is not a regular file");
    }
    if ((status.dwFileAttributes & FILE_ATTRIBUTE_DIRECTORY) != 0) {
        throw FileError(name_, "it is a folder, not a file");
    }
    size_ = std::uint64_t{status.nFileSizeHigh} << 32 | status.nFileSizeLow;
}

void InputFile::read(std::uint64_t offset, void* destination, std::size_t count) const {
    auto* bytes = static_cast<std::byte*>(destination);
    for (std::size_t done = 0; done < count;) {
        OVERLAPPED place = at(offset + done);
        DWORD got = 0;
        const auto wanted = static_cast<DWORD>(std::min(count - done, most_at_once));
        if (::ReadFile(handle_of(descriptor_), bytes + done, wanted, &got, &place) == 0 &&
            ::GetLastError() != ERROR_HANDLE_EOF) {
            throw FileError(name_, "cannot read it: " + system_cause());
        }
        if (got == 0) {
            throw FileError(name_, "it became shorter while it was being read");
        }
        done += got;
    }
}

OutputFile::OutputFile(const Path& path)
    : name_(name_of(path)),
      target_(target_of(name_, path)),
      temporary_(Path(target_).replace_filename(".fluxnn-" + unique_suffix() + ".partial")) {
    descriptor_ = open_file(temporary_, GENERIC_WRITE | DELETE, CREATE_NEW);
    if (descriptor_.get() < 0) {
        cannot_write(name_);
    }
    temporary_exists_ = true;
    delete_on_closing(descriptor_, true);
}

OutputFile::~OutputFile() {
    descriptor_ = Descriptor();
    if (temporary_exists_) {
        ::DeleteFileW(temporary_.c_str());
    }
}

void OutputFile::commit() {
    if (::FlushFileBuffers(handle_of(descriptor_)) == 0 || !delete_on_closing(descriptor_, false)) {
        cannot_write(name_);
    }
    const bool is_renamed = rename_over_readers(descriptor_, target_.native());
    if (is_renamed) {
        ::FlushFileBuffers(handle_of(descriptor_));  // makes the rename survive a power cut
    }
    descriptor_ = Descriptor();  // most readers cannot open a file that is open for writing
    if (!is_renamed && !move_file(temporary_, target_)) {
        cannot_write(name_);
    }
    temporary_exists_ = false;
}

LogFile::LogFile(const Path& path) : name_(name_of(path)), descriptor_(open_file(path, GENERIC_WRITE, CREATE_NEW)) {
    if (descriptor_.get() < 0) {
        cannot_write(name_);
    }
}

void LogFile::append(std::string_view record) {
    FILE_END_OF_FILE_INFO end{};
    if (::GetFileSizeEx(handle_of(descriptor_), &end.EndOfFile) == 0) {
        cannot_write(name_);
    }
    if (!write_all(descriptor_, end.EndOfFile.QuadPart, record)) {
        const std::string cause = system_cause();
        const bool is_whole =
            ::SetFileInformationByHandle(handle_of(descriptor_), FileEndOfFileInfo, &end, sizeof end) != 0;
        cannot_write(name_, cause + (is_whole ? "" : ". Its last record is cut off."));
    }
}

Path home_folder() { return path_in_variable("USERPROFILE"); }

Path user_cache_folder() { return path_in_variable("LOCALAPPDATA"); }

std::string unique_suffix() { return text(::GetCurrentProcessId(), '.', std::random_device()()); }

}  // namespace fluxnn::detail::os
