// Allocating, reaching and copying the memory of tensors.
#include <fluxnn/internal/backend.hpp>
#include <fluxnn/internal/capture.hpp>
#include <fluxnn/internal/planner.hpp>
#include <fluxnn/internal/text.hpp>

namespace fluxnn::detail {
namespace {

void make_usable(const TensorData& data, bool only_to_read) {
    if (context.listener != nullptr) {
        context.listener->note_host_access();
    }
    if (DeferredCapture* capture = context.deferred; capture != nullptr && capture->device() == data.device) {
        capture->settle(*data.storage, only_to_read);
    }
    if (!has_values(*data.storage)) {
        throw_no_values();
    }
    if (data.device != Device::cpu()) {
        backend(data.device).claim(data.storage);
    }
}

void* address_of(const Tensor& x, bool only_to_read) {
    if (x.is_none() || !has_data(x)) {
        return nullptr;
    }
    const TensorData& data = x.data();
    if (!data.storage->in_graph || data.device != Device::cpu()) {
        make_usable(data, only_to_read);
    }
    return static_cast<std::byte*>(data.storage->block.pointer) + data.offset * element_bytes(data.dtype);
}

std::shared_ptr<Storage> new_storage(Index bytes, Device device) {
    if (context.lowering != nullptr) {
        return context.lowering->add_buffer(Role::inner, bytes).storage;
    }
    return context.deferred != nullptr && context.deferred->device() == device
               ? context.deferred->new_storage(bytes)
               : std::make_shared<Storage>(backend(device).allocator(), bytes);
}

}  // namespace

IndexRange byte_range(const Tensor& x) {
    const TensorData& data = x.data();
    Index lowest = data.offset;
    Index highest = data.offset;
    for (Index axis = 0; axis < x.rank(); ++axis) {
        (data.strides[axis] < 0 ? lowest : highest) += (data.shape[axis] - 1) * data.strides[axis];
    }
    const auto bytes = static_cast<Index>(element_bytes(data.dtype));
    return {lowest * bytes, (highest + 1) * bytes};
}

std::pair<std::uintptr_t, std::uintptr_t> address_range(const Tensor& x) {
    const auto base = reinterpret_cast<std::uintptr_t>(x.data().storage->block.pointer);
    const IndexRange bytes = byte_range(x);
    return {base + bytes.begin, base + bytes.end};
}

Tensor empty(const Shape& shape, DType dtype, Device device, Layout layout) {
    const Index bytes = element_count(shape) * static_cast<Index>(element_bytes(dtype));
    std::shared_ptr<Storage> storage;
    device = context.drops_values ? Device::shape_only() : device;
    if (bytes > 0 && device != Device::shape_only()) {
        storage = new_storage(bytes, device);
        if (context.listener != nullptr) [[unlikely]] {
            context.listener->note_storage(storage, bytes);
        }
    }
    return wrap_storage(std::move(storage), shape, dtype, device, layout);
}

Tensor made_when_read(const Shape& shape, DType dtype, Device device, std::function<Tensor()> make) {
    auto storage = std::make_shared<Storage>(Storage::Buffer{-1});
    storage->recipe = std::make_unique<Storage::Recipe>();
    storage->recipe->make = [make = std::move(make)] { return dense(make()).data().storage; };
    return wrap_storage(std::move(storage), shape, dtype, device, Layout::channels_first);
}

void make_values(Storage& storage) {
    Storage::Recipe& recipe = *storage.recipe;
    std::call_once(recipe.once, [&] {
        run_aside([&] { storage.take_memory_of(*recipe.make()); });
        recipe.make = nullptr;
    });
}

Tensor empty_like(const Tensor& x) { return empty(x.shape(), x.dtype(), x.device(), x.layout()); }

void* memory_of(const Tensor& x) { return address_of(x, false); }
const void* memory_to_read(const Tensor& x) { return address_of(x, true); }

std::uint64_t version_of(const Tensor& x) {
    return !x.is_none() && has_data(x) ? x.data().storage->version.load(std::memory_order_relaxed) : 0;
}

void check_writable(std::string_view caller, const Tensor& x) {
    if (!has_data(x)) {
        return;
    }
    if (!x.data().storage->writable()) {
        throw ArgumentError(caller, "cannot write to a tensor that borrows const memory");
    }
    for (Index axis = 0; axis < x.rank(); ++axis) {
        if (x.shape()[axis] > 1 && x.strides()[axis] == 0) {
            throw ArgumentError(caller,
                                text("cannot write to a broadcast view, which repeats its elements on axis ", axis));
        }
    }
}

void mark_overwritten(const Tensor& x) {
    if (has_data(x)) {
        x.data().storage->version.fetch_add(1, std::memory_order_relaxed);
    }
}

void mark_as_state(const Tensor& x) {
    if (!x.is_none() && has_data(x)) {
        x.data().storage->is_state = true;
    }
}

bool may_overlap(const Tensor& a, const Tensor& b) {
    if (!has_data(a) || !has_data(b) || a.device() != b.device()) {
        return false;
    }
    Storage& first = *a.data().storage;
    Storage& second = *b.data().storage;
    if (&first != &second && !(has_values(first) && has_values(second))) {
        return false;
    }
    const auto [a_begin, a_end] = address_range(a);
    const auto [b_begin, b_end] = address_range(b);
    return a_begin < b_end && b_begin < a_end;
}

Tensor copy_of(const Tensor& x, DType dtype, Layout layout, const char* name) {
    Tensor result = empty(x.shape(), dtype, x.device(), layout);
    context.layout_conversions += has_data(result) && result.layout() != x.layout() && !is_dense(x, layout) ? 1 : 0;
    return emitted(name, op::Copy{}, std::move(result), x);
}

Tensor dense(const Tensor& x, Layout layout) { return is_dense(x, layout) ? x : copy_of(x, x.dtype(), layout); }

Tensor copy_to_device(const Tensor& x, Device device) {
    if (x.device() == device) {
        return copy_of(x, x.dtype(), x.layout());
    }
    if (x.device() == Device::shape_only()) {
        return alias(x);
    }
    Tensor result = empty(x.shape(), x.dtype(), device, x.layout());
    if (!has_data(result)) {
        return emitted("copy", op::Copy{}, std::move(result), x);
    }
    const Tensor source = dense(x, x.layout());
    if (device == Device::cpu()) {
        check_readable("cpu", source);
        backend_of(source).download(memory_of(result), source);
    } else {
        const Tensor on_host = source.device() == Device::cpu() ? source : copy_to_device(source, Device::cpu());
        backend(device).upload(result, memory_of(on_host));
    }
    return result;
}

void write_over(const Tensor& destination, const Tensor& source) {
    if (destination.shape() != source.shape()) {
        throw ShapeError("copyto", text("cannot copy shape ", source.shape(), " into shape ", destination.shape()));
    }
    if (destination.dtype() != source.dtype()) {
        throw ArgumentError("copyto", text("cannot copy ", source.dtype(), " into ", destination.dtype(),
                                           ". Convert it with cast<T>(x)."));
    }
    check_writable("copyto", destination);
    if (const Tensor& outline = source.device() == Device::shape_only() ? source : destination; !has_data(outline)) {
        emit("copyto", op::Overwrite{}, outline);
    }
    if (!has_data(destination) || !has_data(source)) {
        return;
    }
    const bool direct = source.device() == destination.device() && !may_overlap(destination, source);
    emit("copyto", op::Copy{}, destination, direct ? source : copy_to_device(source, destination.device()));
    mark_overwritten(destination);
}

}  // namespace fluxnn::detail
