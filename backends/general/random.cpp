// Counter-based random numbers (Philox): values 2i and 2i + 1 come from block i alone, whichever thread makes them.
#include "general/random.hpp"

#include <cmath>
#include <numbers>

#include "general/kernels.hpp"

namespace fluxnn::detail::FLUXNN_TARGET {
namespace {

/// Each block of random bits gives two values, which float32 gets to fewer digits than float64.
template <class T>
FLUXNN_SHARED std::array<T, 2> sample(const RandomBits& bits, const RandomDraw& draw) {
    if constexpr (std::is_integral_v<T>) {
        const std::uint64_t range = static_cast<std::uint64_t>(draw.high) - draw.low;
        return {static_cast<T>(draw.low + bits.wide(0) % range), static_cast<T>(draw.low + bits.wide(1) % range)};
    } else {
        if (draw.distribution == Distribution::normal) {
            const double radius = std::sqrt(-2 * std::log(1 - unit_interval(bits.wide(0))));
            const double angle = 2 * std::numbers::pi * unit_interval(bits.wide(1));
            return {static_cast<T>(radius * std::cos(angle)), static_cast<T>(radius * std::sin(angle))};
        }
        return {uniform<T>(bits.wide(0)), uniform<T>(bits.wide(1))};
    }
}

template <class T>
void draw_as(const Tensor& out, const RandomDraw& draw, const Tensor& base_state) {
    T* to = elements<T>(out);
    const auto* base = elements<std::uint64_t>(base_state);
    const Index count = out.size();
    launch(out.device(), ceil_div(count, 2), 64, [=] FLUXNN_KERNEL(Index block) {
        const std::array<T, 2> values = sample<T>(draw_block(draw, base, block), draw);
        to[2 * block] = values[0];
        if (2 * block + 1 < count) {
            to[2 * block + 1] = values[1];
        }
    });
}

}  // namespace

void run_plain(const op::Random& how, const OpCall& call) {
    const Tensor& out = call.outputs[0];
    if (how.draw.distribution == Distribution::integer) {
        draw_as<Index>(out, how.draw, call.inputs[0]);
    } else {
        with_floating_type(out.dtype(), [&]<class T>(T) { draw_as<T>(out, how.draw, call.inputs[0]); });
    }
}

}  // namespace fluxnn::detail::FLUXNN_TARGET
