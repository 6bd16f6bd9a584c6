#pragma once

#include <fluxnn/device.hpp>
#include <fluxnn/dtype.hpp>
#include <fluxnn/error.hpp>
#include <fluxnn/ints.hpp>

#include <iosfwd>
#include <memory>
#include <span>
#include <vector>

namespace fluxnn {

/// The order of a tensor's memory. Its axes are (N, C, spatial...) either way.
enum class Layout : std::uint8_t { channels_first, channels_last };

std::ostream& operator<<(std::ostream& out, Layout layout);

namespace detail {

class ReplacementWatch;
class Storage;

/// A member through which a `ReplacementWatch` hears that its object is assigned to. A copy is not watched.
class Replaceable {
public:
    Replaceable() = default;
    Replaceable(const Replaceable& /*other*/) noexcept {}
    Replaceable& operator=(const Replaceable& other) noexcept {
        if (ticket_ != 0 && this != &other) [[unlikely]] {
            report();
        }
        return *this;
    }
    ~Replaceable() = default;

private:
    friend class ReplacementWatch;
    void report() const noexcept;

    std::uint64_t ticket_ = 0;
};

struct TensorData {
    std::shared_ptr<Storage> storage;  // null when there are no elements, or only a shape
    std::int64_t offset;
    Shape shape;
    Ints strides;
    std::int64_t size;
    std::uint64_t id;
    const void* thread;  // stands for the one that made it
    Device device;
    DType dtype;
    Layout layout;
};

/// The element type through which a tensor is read into, or filled from, C++ numbers of type T.
template <Number T>
using ElementFor = std::conditional_t<Element<T>, T, std::conditional_t<std::is_integral_v<T>, std::int64_t, double>>;

}  // namespace detail

/// A shared handle to an array. `Tensor()` is "none", as in a layer without a bias.
class Tensor {
public:
    Tensor() = default;
    explicit Tensor(std::shared_ptr<const detail::TensorData> data) : data_(std::move(data)) {}

    bool is_none() const { return data_ == nullptr; }
    const Shape& shape() const { return data().shape; }
    std::int64_t rank() const { return data().shape.size(); }
    /// The number of elements.
    std::int64_t size() const { return data().size; }
    DType dtype() const { return data().dtype; }
    Device device() const { return data().device; }
    Layout layout() const { return data().layout; }
    /// How many elements apart in memory the neighbours along each axis are.
    const Ints& strides() const { return data().strides; }
    /// Shared by the copies of a handle. Views and results have their own.
    std::uint64_t id() const { return data().id; }

    /// The only element.
    template <Number T>
    T item() const {
        detail::ElementFor<T> value{};
        read(&value, 1, dtype_of<decltype(value)>, "item");
        return static_cast<T>(value);
    }

    /// The elements in row-major order, from any device and layout.
    template <Number T>
    std::vector<T> to_vector() const {
        using Stored = std::conditional_t<std::same_as<T, bool>, std::uint8_t, detail::ElementFor<T>>;
        return detail::allocating("to_vector", [&]() -> std::vector<T> {
            std::vector<Stored> values(static_cast<std::size_t>(size()));
            read(values.data(), values.size(), dtype_of<detail::ElementFor<T>>, "to_vector");
            if constexpr (std::same_as<T, Stored>) {
                return values;
            } else {
                return {values.begin(), values.end()};
            }
        });
    }

    /// Like `to_vector`, into a span, array or vector of exactly `size()` elements.
    template <class Range>
    void copy_to(Range&& destination) const {
        const std::span values(destination);
        read(values.data(), values.size(), dtype_of<typename decltype(values)::element_type>, "copy_to");
    }

    const detail::TensorData& data() const {
        if (is_none()) {
            throw_none();
        }
        return *data_;
    }
    const std::shared_ptr<const detail::TensorData>& shared_data() const { return data_; }
    /// Whether any other handle or view can reach this memory.
    bool is_shared() const { return data_.use_count() > 1 || data().storage.use_count() > 1; }

private:
    void read(void* destination, std::size_t count, DType dtype, const char* caller) const;
    [[noreturn]] static void throw_none();

    friend class detail::ReplacementWatch;

    std::shared_ptr<const detail::TensorData> data_;
    detail::Replaceable replaceable_;
};

namespace detail {
/// Says that `x`, which may be none, is a Buffer's memory: what is written to it is a constant.
void mark_as_state(const Tensor& x);
}  // namespace detail

/// Overwrites the memory of `destination`, for every handle and view of it. The source has the same shape and type,
/// on any device. It has no gradient: one that would have to pass through it is an ArgumentError, unless the
/// destination is a Buffer.
void copyto(const Tensor& destination, const Tensor& source);

/// Prints the type, the shape and the first values.
std::ostream& operator<<(std::ostream& out, const Tensor& x);

}  // namespace fluxnn
