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
enum class Layout : std::uint8_t {
    channels_first,  ///< row-major: the last axis varies fastest
    channels_last,   ///< as (N, spatial..., C): the channels of a pixel lie side by side
};

/// Prints "channels_first" or "channels_last".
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
    /// The "none" tensor, which has no shape and no values. Using it where they are needed is an ArgumentError.
    Tensor() = default;
    /// For fluxnn's own use. To make a tensor, call `tensor`, `zeros`, `borrow` and the like.
    explicit Tensor(std::shared_ptr<const detail::TensorData> data) : data_(std::move(data)) {}

    /// Whether it is `Tensor()`, which refers to no array.
    bool is_none() const { return data_ == nullptr; }
    /// The length of each axis.
    const Shape& shape() const { return data().shape; }
    /// The number of axes, from 0 for a single number to `max_rank`.
    std::int64_t rank() const { return data().shape.size(); }
    /// The number of elements.
    std::int64_t size() const { return data().size; }
    /// The type of the elements.
    DType dtype() const { return data().dtype; }
    /// Where the memory lives, and where ops on it run.
    Device device() const { return data().device; }
    /// The order of the elements in memory. It changes neither the axes nor any result.
    Layout layout() const { return data().layout; }
    /// How many elements apart in memory the neighbours along each axis are.
    const Ints& strides() const { return data().strides; }
    /// The identity by which gradients and optimisers know it. Copies of a handle share it. Views and results have
    /// their own.
    std::uint64_t id() const { return data().id; }

    /// The only element, as a T, from any device. Any other count of elements is a ShapeError.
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
            std::vector<Stored> values(detail::memory_size(size()));
            read(values.data(), values.size(), dtype_of<detail::ElementFor<T>>, "to_vector");
            if constexpr (std::same_as<T, Stored>) {
                return values;
            } else {
                return {values.begin(), values.end()};
            }
        });
    }

    /// Writes the elements in row-major order, from any device and layout, into a span, array or vector. One that does
    /// not have exactly `size()` elements is a ShapeError.
    template <class Range>
    void copy_to(Range&& destination) const {
        const std::span values(destination);
        read(values.data(), values.size(), dtype_of<typename decltype(values)::element_type>, "copy_to");
    }

    /// For fluxnn's own use: the array's description, not its values. For those, call `to_vector` or `copy_to`.
    const detail::TensorData& data() const {
        if (is_none()) {
            throw_none();
        }
        return *data_;
    }
    /// For fluxnn's own use: the pointer that the copies of this handle share, which is null for "none".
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
