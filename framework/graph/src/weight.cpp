#include <fluxnn/internal/planner.hpp>
#include <fluxnn/internal/storage.hpp>
#include <fluxnn/internal/strided_loop.hpp>
#include <fluxnn/internal/tensors.hpp>
#include <fluxnn/internal/weight.hpp>

#include <bit>
#include <cstring>
#include <numeric>
#include <ostream>

namespace fluxnn {

std::ostream& operator<<(std::ostream& out, Precision precision) {
    constexpr std::array names{"exact", "bfloat16", "int8"};
    return out << names.at(static_cast<std::size_t>(precision));
}

namespace detail {
namespace {

Tensor room_aside(const Shape& shape, DType dtype) {
    Tensor room;
    run_aside([&] { room = empty(shape, dtype, Device::cpu()); });
    return room;
}

/// A frozen plan may be made in the middle of a capture, which `memory_of` would tell.
std::byte* start_of(const Tensor& x) {
    return static_cast<std::byte*>(x.data().storage->block.pointer) + x.data().offset * element_bytes(x.dtype());
}

/// Copies a matrix of elements of `Size` bytes, in either direction. Steps count elements.
template <std::size_t Size>
void exchange(std::byte* a, Offsets<2> a_steps, std::byte* b, Offsets<2> b_steps, Offsets<2> lengths, bool into_a) {
    if (!into_a) {
        std::swap(a, b);
        std::swap(a_steps, b_steps);
    }
    for (Index i = 0; i < lengths[0]; ++i) {
        for (Index j = 0; j < lengths[1]; ++j) {
            std::memcpy(a + (i * a_steps[0] + j * a_steps[1]) * Size, b + (i * b_steps[0] + j * b_steps[1]) * Size,
                        Size);
        }
    }
}

auto exchange_of(Index size) {
    return size == 1 ? exchange<1> : size == 2 ? exchange<2> : size == 4 ? exchange<4> : exchange<8>;
}

}  // namespace

void widen(float* to, const std::byte* from, Precision precision, Index count, float scale) {
    if (precision == Precision::int8) {
        const auto* steps = reinterpret_cast<const std::int8_t*>(from);
        std::transform(steps, steps + count, to, [=](std::int8_t step) { return static_cast<float>(step) * scale; });
    } else {
        const auto* halves = reinterpret_cast<const std::uint16_t*>(from);
        std::transform(halves, halves + count, to, [](std::uint32_t half) { return std::bit_cast<float>(half << 16); });
    }
}

Weight::Weight(const Shape& shape, Precision precision, Tensor bytes, Tensor scales)
    : shape(shape),
      precision(precision),
      dtype(precision == Precision::exact ? bytes.dtype() : DType::float32),
      scales(std::move(scales)),
      depth(element_count(shape.from(1))),
      bytes_(std::move(bytes)) {}

Index Weight::element_size() const {
    return precision == Precision::exact  ? static_cast<Index>(element_bytes(dtype))
           : precision == Precision::int8 ? 1
                                          : 2;
}

void Weight::rearrange(std::byte* panels, Index width, std::byte* rows, bool packs) const {
    const Index size = element_size();
    const Index words = ceil_div(depth, group());
    const Index row_bytes = words * group() * size;
    const Index channels = shape[1];
    const Index taps = depth / channels;
    // Unless the rows already lie as whole words in the order of depth, each panel's go through a copy that does.
    const bool lie_in_order = taps == 1 && row_bytes == depth * size;
    std::vector<std::byte> ordered(lie_in_order ? 0 : width * row_bytes);
    for (Index first = 0; first < outputs(); first += width) {
        const Index columns = std::min(width, outputs() - first);
        std::byte* own = rows + first * depth * size;
        const auto reorder = [&] {
            for (Index column = 0; !lie_in_order && column < columns; ++column) {
                exchange_of(size)(&ordered[column * row_bytes], {channels, 1}, own + column * depth * size, {1, taps},
                                  {taps, channels}, packs);
            }
        };
        if (packs) {
            reorder();
            std::memset(panels + first * row_bytes, 0, columns < width ? width * row_bytes : 0);
        }
        exchange_of(size * group())(panels + first * row_bytes, {width, 1}, lie_in_order ? own : ordered.data(),
                                    {1, words}, {words, columns}, packs);
        if (!packs) {
            reorder();
        }
    }
}

Tensor Weight::row_major() const {
    if (!bytes_.is_none()) {
        return bytes_;
    }
    Tensor rows = precision == Precision::exact ? room_aside(shape, dtype)
                                                : room_aside({outputs() * depth * element_size()}, DType::uint8);
    const auto& [width, packed] = *packings_.begin();
    rearrange(start_of(packed.panels), width, start_of(rows), false);
    return rows;
}

Tensor Weight::bytes() const {
    const std::scoped_lock lock(mutex_);
    return row_major();
}

const Tensor& Weight::lasting_bytes() const {
    const std::scoped_lock lock(mutex_);
    if (!keeps_bytes_) {
        bytes_ = row_major();
        keeps_bytes_ = true;
    }
    return bytes_;
}

const Weight::Packing& Weight::packing(Index width) const {
    const std::scoped_lock lock(mutex_);
    if (const auto found = packings_.find(width); found != packings_.end()) {
        return found->second;
    }
    const Tensor rows = row_major();
    Packing made;
    made.panels = room_aside({round_up(outputs(), width) * round_up(depth, group()) * element_size()}, DType::uint8);
    rearrange(start_of(made.panels), width, start_of(rows), true);
    if (precision == Precision::int8) {
        made.sums = room_aside({outputs()}, DType::float32);
        for (Index column = 0; column < outputs(); ++column) {
            const auto* steps = reinterpret_cast<const std::int8_t*>(start_of(rows)) + column * depth;
            reinterpret_cast<float*>(start_of(made.sums))[column] =
                static_cast<float>(std::accumulate(steps, steps + depth, Index{0}));
        }
    }
    const Packing& packed = packings_.emplace(width, std::move(made)).first->second;
    if (!keeps_bytes_) {
        bytes_ = {};
    }
    return packed;
}

const Weight& Weight::widened() const {
    if (precision == Precision::exact) {
        return *this;
    }
    const std::scoped_lock lock(mutex_);
    if (!widened_) {
        const Tensor rows = row_major();
        const Tensor values = room_aside(shape, dtype);
        const Index taps = depth / shape[1];
        const Ints steps = scales.is_none() ? Ints{0, 0} : broadcast_strides(scales, shape);
        const Index run = steps[1] == 0 ? depth : taps;  // of elements with one scale
        for (Index first = 0; first < values.size(); first += run) {
            const Index channel = first / depth * steps[0] + first % depth / taps * steps[1];
            widen(reinterpret_cast<float*>(start_of(values)) + first, start_of(rows) + first * element_size(),
                  precision, run, scales.is_none() ? 1 : reinterpret_cast<const float*>(start_of(scales))[channel]);
        }
        widened_ = std::make_unique<const Weight>(shape, Precision::exact, values);
    }
    return *widened_;
}

}  // namespace detail
}  // namespace fluxnn
