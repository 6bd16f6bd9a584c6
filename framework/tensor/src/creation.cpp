#include <fluxnn/creation.hpp>
#include <fluxnn/internal/backend.hpp>
#include <fluxnn/internal/planner.hpp>
#include <fluxnn/internal/random_uses.hpp>
#include <fluxnn/internal/text.hpp>

namespace fluxnn {

using namespace detail;

namespace {

Tensor filled(Tensor result, Scalar value) { return emitted("full", op::Fill{value}, std::move(result)); }

Tensor drawn(const Shape& shape, DType dtype, const TensorOptions& options, RandomDraw draw) {
    Tensor result = empty(shape, dtype, options.device);
    draw.state = has_data(result) ? options.rng.advance() : context.drops_values ? options.rng.state() : draw.state;
    return emitted("a random draw", op::Random{draw}, std::move(result));
}

Tensor random_floats(std::string_view caller, const Shape& shape, const TensorOptions& options, Distribution kind) {
    const DType dtype = options.dtype.value_or(DType::float32);
    if (!is_floating(dtype)) {
        throw ArgumentError(caller, text("expected float32 or float64, got ", dtype, ". For integers use randint."));
    }
    return drawn(shape, dtype, options, {kind, {}});
}

/// The type that the options ask for, which must hold the integers in [low, high].
DType integer_type(std::string_view caller, Index low, Index high, const TensorOptions& options) {
    const DType dtype = options.dtype.value_or(DType::int64);
    if (element_bytes(dtype) == 1 && (low < 0 || high > (dtype == DType::uint8 ? 255 : 1))) {
        throw ArgumentError(caller, text(dtype, " cannot hold the numbers from ", low, " to ", high));
    }
    return dtype;
}

Tensor as_type(const Tensor& integers, DType dtype) {
    return dtype == DType::int64 ? integers : copy_of(integers, dtype, Layout::channels_first);
}

}  // namespace

TensorOptions options_of(const Tensor& x) { return {.dtype = x.dtype(), .device = x.device()}; }

Tensor full(const Shape& shape, Scalar value, const TensorOptions& options) {
    return filled(empty(shape, options.dtype.value_or(DType::float32), options.device), value);
}

Tensor zeros(const Shape& shape, const TensorOptions& options) { return full(shape, 0, options); }
Tensor ones(const Shape& shape, const TensorOptions& options) { return full(shape, 1, options); }

Tensor arange(std::int64_t count, const TensorOptions& options) {
    const Tensor result = emitted("arange", op::IndexMap{count}, empty({count}, DType::int64, options.device));
    return as_type(result, integer_type("arange", 0, count - 1, options));
}

Tensor rand(const Shape& shape, const TensorOptions& options) {
    return random_floats("rand", shape, options, Distribution::uniform);
}

Tensor randn(const Shape& shape, const TensorOptions& options) {
    return random_floats("randn", shape, options, Distribution::normal);
}

Tensor detail::rand_for(RandomUse use, const Shape& shape, const TensorOptions& options) {
    return drawn(shape, options.dtype.value_or(DType::float32), options,
                 {.distribution = Distribution::uniform, .state = {}, .first_block = first_block(use)});
}

Tensor randint(std::int64_t low, std::int64_t high, const Shape& shape, const TensorOptions& options) {
    if (low >= high) {
        throw ArgumentError("randint", text("the range [", low, ", ", high, ") is empty"));
    }
    const DType dtype = integer_type("randint", low, high - 1, options);
    return as_type(drawn(shape, DType::int64, options, {Distribution::integer, {}, low, high}), dtype);
}

Tensor randperm(std::int64_t count, const TensorOptions& options) {
    const Tensor order = empty({count}, DType::int64, options.device);
    const DType dtype = integer_type("randperm", 0, count - 1, options);
    const Tensor uniform = rand_for(RandomUse::permutation, {count}, {DType::float64, options.device, options.rng});
    emit("randperm", op::Shuffle{}, order, uniform);
    return as_type(order, dtype);
}

Tensor full_like(const Tensor& x, Scalar value) { return filled(empty_like(x), value); }
Tensor zeros_like(const Tensor& x) { return full_like(x, 0); }
Tensor ones_like(const Tensor& x) { return full_like(x, 1); }
Tensor rand_like(const Tensor& x) { return dense(rand(x.shape(), options_of(x)), x.layout()); }
Tensor randn_like(const Tensor& x) { return dense(randn(x.shape(), options_of(x)), x.layout()); }

Tensor detail::borrow(void* pointer, const Shape& shape, DType dtype, bool writable) {
    if (element_count(shape) > 0 && pointer == nullptr) {
        throw ArgumentError("borrow", "the pointer is null");
    }
    stop_capturing();  // the memory may be changed or gone before a plan would run
    return wrap_storage(std::make_shared<Storage>(pointer, writable), shape, dtype, Device::cpu(),
                        Layout::channels_first);
}

std::pair<Tensor, void*> detail::tensor_to_fill(const Shape& shape, DType dtype, std::size_t count) {
    if (element_count(shape) != static_cast<Index>(count)) {
        throw ShapeError("tensor", text("shape ", shape, " needs ", element_count(shape), " values, got ", count));
    }
    const Scoped with_values(context.drops_values, false);
    const Tensor result = empty(shape, dtype, Device::cpu());
    return {result, memory_of(result)};
}

}  // namespace fluxnn
