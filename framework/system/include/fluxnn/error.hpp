#pragma once

#include <cstdint>
#include <exception>
#include <new>
#include <string>
#include <string_view>

namespace fluxnn {

/// The base of everything fluxnn throws. The message reads `<place> <subject>: <cause>`.
class Error : public std::exception {
public:
    /// An error of `subject`, which is the function, layer or file at fault, for this cause.
    Error(std::string_view subject, std::string cause);

    /// The whole message: `<place> <subject>: <cause>`.
    const char* what() const noexcept override { return message_.c_str(); }

    /// Names the layer whose op failed, in place of that op.
    void blame(std::string_view subject);
    /// Adds an enclosing place, such as "train stopped after 3 batches:".
    void locate(std::string_view place);
    /// Adds the place in the model, such as "Chain[2]" or "Net.body.0", which may be empty. It is told only once.
    void trace(std::string_view place);
    /// Whether `trace` has already told the place in the model.
    bool is_traced() const { return is_traced_; }

private:
    void compose();

    std::string place_;
    std::string subject_;
    std::string cause_;
    std::string message_;
    bool is_traced_ = false;
};

/// A value, option or element type that the call cannot take.
struct ArgumentError : Error {
    using Error::Error;
};

/// Tensors whose shapes do not fit the call or each other.
struct ShapeError : Error {
    using Error::Error;
};

/// A device that is missing, out of memory, or mixed with another.
struct DeviceError : Error {
    using Error::Error;
};

/// A file that is missing, damaged or of another kind. The subject is its path.
struct FileError : Error {
    using Error::Error;
};

namespace detail {

/// A count of bytes or elements as a `size_t`. Where that has 32 bits, one that no memory could hold is a DeviceError.
inline std::size_t memory_size(std::int64_t count) {
    if constexpr (sizeof(std::size_t) < sizeof count) {
        if (count > PTRDIFF_MAX) {
            throw DeviceError("cpu", "out of memory: a size of " + std::to_string(count) + " is too large for 32 bits");
        }
    }
    return static_cast<std::size_t>(count);
}

/// Returns `make()`, with a DeviceError in place of std::bad_alloc.
template <class Make>
auto allocating(std::string_view caller, const Make& make) {
    try {
        return make();
    } catch (const std::bad_alloc&) {
        throw DeviceError(caller, "out of memory on the host");
    }
}

}  // namespace detail
}  // namespace fluxnn
