#include <fluxnn/error.hpp>
#include <fluxnn/internal/os/files.hpp>
#include <fluxnn/internal/text.hpp>

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>
#include <algorithm>
#include <random>

#include "writing.hpp"

namespace fluxnn::detail::os {
namespace {

using Path = std::filesystem::path;

constexpr mode_t usual_permissions = 0666;

bool sync(const Descriptor& file) {
#ifdef F_FULLFSYNC  // macOS's fsync stops at the drive's cache, but not every file system there has this
    if (::fcntl(file.get(), F_FULLFSYNC) == 0) {
        return true;
    }
#endif
    return ::fsync(file.get()) == 0;
}

/// Where a chain of links ends, whether or not there is a file yet.
Path link_target(const Path& path) {
    constexpr int max_links = 40;
    Path target = absolute(path);
    for (int links = 0; is_symlink(target); ++links) {
        if (links == max_links) {
            throw std::system_error(std::make_error_code(std::errc::too_many_symbolic_link_levels));
        }
        target = target.parent_path() / read_symlink(target);
    }
    // So that both names that `commit` uses stay in one folder, even if a link above them changes.
    return canonical(target.parent_path()) / target.filename();
}

/// A file with no name yet, which a killed process cannot leave behind. Not every system has them.
Descriptor open_unnamed([[maybe_unused]] const Path& folder) {
#ifdef __linux__
    if (::access("/proc/self/fd", X_OK) == 0) {
        return Descriptor(::open(folder.c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, usual_permissions));
    }
#endif
    return Descriptor();
}

}  // namespace

std::string system_cause() { return std::generic_category().message(errno); }

bool write_all(const Descriptor& file, std::uint64_t offset, std::string_view bytes) {
    for (std::size_t done = 0; done < bytes.size();) {
        const ssize_t written = ::pwrite(file.get(), bytes.data() + done, std::min(bytes.size() - done, most_at_once),
                                         static_cast<off_t>(offset + done));
        if (written < 0 && errno != EINTR) {
            return false;
        }
        done += std::max<ssize_t>(written, 0);
    }
    return true;
}

std::string name_of(const Path& path) { return path.native(); }

Path path_in_variable(const char* variable) {
    const char* value = std::getenv(variable);
    return value != nullptr ? value : "";
}

Descriptor::~Descriptor() {
    if (number_ >= 0) {
        ::close(number_);
    }
}

// Without O_NONBLOCK, opening a named pipe would wait for a writer instead of being refused.
InputFile::InputFile(const Path& path)
    : name_(path.string()), descriptor_(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)) {
    struct stat status {};
    if (descriptor_.get() < 0 || ::fstat(descriptor_.get(), &status) != 0) {
        throw FileError(name_, "cannot open it: " + system_cause());
    }
    if (!S_ISREG(status.st_mode)) {
        throw FileError(name_, S_ISDIR(status.st_mode) ? "it is a folder, not a file" : "it is not a regular file");
    }
    size_ = status.st_size;
}

void InputFile::read(std::uint64_t offset, void* destination, std::size_t count) const {
    auto* bytes = static_cast<std::byte*>(destination);
    for (std::size_t done = 0; done < count;) {
        const ssize_t got = ::pread(descriptor_.get(), bytes + done, std::min(count - done, most_at_once),
                                    static_cast<off_t>(offset + done));
        if (got == 0) {
            throw FileError(name_, "it became shorter while it was being read");
        }
        if (got < 0 && errno != EINTR) {
            throw FileError(name_, "cannot read it: " + system_cause());
        }
        done += std::max<ssize_t>(got, 0);
    }
}

OutputFile::OutputFile(const Path& path) : name_(path.string()) {
    try {
        target_ = link_target(path);
    } catch (const std::system_error& error) {
        cannot_write(name_, error.code().message());
    }
    struct stat old {};
    const bool replaces = ::stat(target_.c_str(), &old) == 0;
    if (!target_.has_filename() || (replaces && !S_ISREG(old.st_mode))) {
        cannot_write(name_, "it does not name a regular file");
    }
    temporary_ = target_.parent_path() / (".fluxnn-" + unique_suffix() + ".partial");
    descriptor_ = open_unnamed(target_.parent_path());
    if (descriptor_.get() < 0) {
        descriptor_ =
            Descriptor(::open(temporary_.c_str(), O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, usual_permissions));
        temporary_exists_ = descriptor_.get() >= 0;
    }
    if (descriptor_.get() < 0) {
        cannot_write(name_);
    }
    if (replaces) {
        ::fchmod(descriptor_.get(), old.st_mode & 0777);
    }
}

OutputFile::~OutputFile() {
    if (temporary_exists_) {
        ::unlink(temporary_.c_str());
    }
}

void OutputFile::commit() {
    const std::string unnamed = text("/proc/self/fd/", descriptor_.get());
    if (!sync(descriptor_) || (!temporary_exists_ && ::linkat(AT_FDCWD, unnamed.c_str(), AT_FDCWD, temporary_.c_str(),
                                                              AT_SYMLINK_FOLLOW) != 0)) {
        cannot_write(name_);
    }
    temporary_exists_ = true;
    if (::rename(temporary_.c_str(), target_.c_str()) != 0) {
        cannot_write(name_);
    }
    temporary_exists_ = false;
    // Makes the rename survive a power cut. The new file is in place by now, so a refusal is no error.
    const Descriptor folder(::open(target_.parent_path().c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
    if (folder.get() >= 0) {
        sync(folder);
    }
}

// With O_APPEND, a forked child's records do not overwrite its parent's.
LogFile::LogFile(const Path& path)
    : name_(path.string()),
      descriptor_(::open(path.c_str(), O_CREAT | O_EXCL | O_WRONLY | O_APPEND | O_CLOEXEC, usual_permissions)) {
    if (descriptor_.get() < 0) {
        cannot_write(name_);
    }
}

void LogFile::append(std::string_view record) {
    const off_t end = ::lseek(descriptor_.get(), 0, SEEK_END);
    if (!write_all(descriptor_, end, record)) {
        const std::string cause = system_cause();
        const bool is_whole = ::ftruncate(descriptor_.get(), end) == 0;
        cannot_write(name_, cause + (is_whole ? "" : ". Its last record is cut off."));
    }
}

Path home_folder() { return path_in_variable("HOME"); }

Path user_cache_folder() {
    const Path chosen = path_in_variable("XDG_CACHE_HOME");
    const Path folder = chosen.is_absolute() ? chosen : home_folder() / ".cache";
    return folder.is_absolute() ? folder : Path();
}

std::string unique_suffix() { return text(::getpid(), '.', std::random_device()()); }

}  // namespace fluxnn::detail::os
