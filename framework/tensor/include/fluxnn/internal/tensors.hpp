// Allocation, views and copies as back ends and ops use them. No tape sees any of these.
#pragma once

#include <fluxnn/internal/context.hpp>
#include <fluxnn/internal/geometry.hpp>
#include <fluxnn/tensor.hpp>

#include <functional>
#include <string_view>

namespace fluxnn::detail {

/// The product of the lengths. Refuses a negative length, too many axes, or a size that could overflow.
Index element_count(const Shape& shape);
Ints dense_strides(const Shape& shape, Layout layout = Layout::channels_first);

Tensor empty(const Shape& shape, DType dtype, Device device, Layout layout = Layout::channels_first);
Tensor empty_like(const Tensor& x);
/// A row-major tensor for whose values `make` is called when an op or the host first uses them. What `make` gives is
/// new, and held by nobody else.
Tensor made_when_read(const Shape& shape, DType dtype, Device device, std::function<Tensor()> make);
Tensor make_tensor(std::shared_ptr<Storage> storage, Index offset, const Shape& shape, const Ints& strides, DType dtype,
                   Device device, Layout layout);
Tensor wrap_storage(std::shared_ptr<Storage> storage, const Shape& shape, DType dtype, Device device, Layout layout);

/// Every tensor made so far has a lower id.
std::uint64_t next_tensor_id();

/// False for an empty or shape-only tensor, on which no kernel may be called.
inline bool has_data(const Tensor& x) { return x.data().storage != nullptr; }
/// Whether ops on it give only shapes.
inline bool is_on_shapes(const Tensor& x) {
    return !x.is_none() && (x.device() == Device::shape_only() || context.drops_values);
}
inline std::uint64_t byte_count(const Tensor& x) { return x.size() * element_bytes(x.dtype()); }
/// Whether the elements fill their memory in this order. With one channel, a tensor is dense in both layouts.
bool is_dense(const Tensor& x, Layout layout = Layout::channels_first);

/// The first element, for use by the calling thread's kernels or by the host. Null for a "none" or empty tensor.
/// If captured ops touch it, they run first.
void* memory_of(const Tensor& x);
/// Like `memory_of`, but captured ops that only read it go on waiting.
const void* memory_to_read(const Tensor& x);
template <class T>
T* elements(const Tensor& x) {
    return static_cast<T*>(memory_of(x));
}

std::uint64_t version_of(const Tensor& x);
/// Throws unless every element of `x` has writable memory of its own.
void check_writable(std::string_view caller, const Tensor& x);
/// To be called after writing over values that a tape may have saved.
void mark_overwritten(const Tensor& x);
/// `copyto`, unseen by any tape.
void write_over(const Tensor& destination, const Tensor& source);
/// The bytes from the lowest element of `x`, which has data, to the end of its highest.
std::pair<std::uintptr_t, std::uintptr_t> address_range(const Tensor& x);
/// The same bytes, counted from the start of its storage.
IndexRange byte_range(const Tensor& x);
bool may_overlap(const Tensor& a, const Tensor& b);

inline Shape with_length(Shape shape, std::int64_t axis, std::int64_t length) {
    shape[axis] = length;
    return shape;
}

/// A GPU's libraries and widest loads need addresses that are multiples of this.
inline constexpr Index gpu_alignment = 16;

/// `offset` counts from the first element of `x`.
Tensor strided_view(const Tensor& x, const Shape& shape, const Ints& strides, Index offset = 0);
/// The same elements under a new identity.
Tensor alias(const Tensor& x);
Tensor permuted_view(const Tensor& x, const Ints& order);
/// Swaps the last two axes.
Tensor transposed_view(const Tensor& x);
Tensor sliced_view(const Tensor& x, Index axis, Index start, Index count, Index step = 1);
Tensor broadcast_view(const Tensor& x, const Shape& shape);
/// The strides of `x` when it is broadcast to `shape`.
Ints broadcast_strides(const Tensor& x, const Shape& shape);
/// A view where the strides allow one, else a row-major copy.
Tensor reshaped(const Tensor& x, const Shape& shape);

/// A vector as a tensor that broadcasts along `axis` of `like`.
Tensor along(const Tensor& vector, const Tensor& like, Index axis);

Tensor copy_of(const Tensor& x, DType dtype, Layout layout, const char* name = "copy");
/// `x` itself if it is dense in `layout`, else a copy.
Tensor dense(const Tensor& x, Layout layout = Layout::channels_first);
/// A view or a copy that is dense in `layout` and says so.
Tensor with_layout(const Tensor& x, Layout layout);
/// A copy on `device`, in the same layout.
Tensor copy_to_device(const Tensor& x, Device device);

/// Throws if the values of `x` cannot be read now.
void check_readable(std::string_view caller, const Tensor& x);

}  // namespace fluxnn::detail
