#include <fluxnn/arithmetic.hpp>
#include <fluxnn/convert.hpp>
#include <fluxnn/gradient.hpp>
#include <fluxnn/internal/checks.hpp>
#include <fluxnn/internal/random_uses.hpp>
#include <fluxnn/internal/tensors.hpp>
#include <fluxnn/loadmodel.hpp>

#include <unordered_map>

#include "checkpoint/contents.hpp"
#include "checkpoint/renaming.hpp"

namespace fluxnn {

using namespace detail;

namespace {

void check_match(const NamedTensor& destination, const Tensor& source) {
    const auto& [path, value, trainable] = destination;
    const auto differs = [&](const auto& here, const auto& there) {
        return text(path.empty() ? "the tensor" : path, " is ", here, " in the destination, but ", there,
                    " in the source");
    };
    if (value.shape() != source.shape()) {
        throw ShapeError("loadmodel", differs(value.shape(), source.shape()));
    }
    if (value.dtype() != source.dtype() && !(is_floating(value.dtype()) && is_floating(source.dtype()))) {
        throw ArgumentError("loadmodel", differs(value.dtype(), source.dtype()));
    }
    if (has_data(value) && !has_data(source)) {
        throw DeviceError("loadmodel", differs(text("on ", value.device()), "only a shape"));
    }
    if (const std::optional<double> large = value_too_large(source, value.dtype())) {
        throw ArgumentError("loadmodel", text(path.empty() ? "the tensor" : path, " holds ", *large,
                                              " in the source, which is too large for ", value.dtype()));
    }
    check_writable("loadmodel", value);
}

void check_kinds(ModelRef destination, ModelRef source) {
    const CheckpointContents here(destination, {});
    const CheckpointContents there(source, {});
    for (const auto& [path, kind] : here.kinds) {
        const auto other = there.kinds.find(path);
        const auto is_inside = [&layer = path](const auto& entry) { return is_under(entry.first, layer); };
        if (other != there.kinds.end() && other->second != kind && std::ranges::any_of(here.tensors, is_inside)) {
            throw ArgumentError("loadmodel", text(path.empty() ? "the layer" : path, " is ", kind,
                                                  " in the destination, but ", other->second, " in the source"));
        }
    }
}

/// To float32, up or down with the chances that make it right on average. Steps of less than a digit then add up.
Tensor rounded_at_random(const Tensor& exact) {
    const Tensor nearest = f64(f32(exact));
    const Tensor rest = exact - nearest;
    // Just over half a digit away, which rounds to the next float32 on that side.
    const Tensor other = f64(f32(nearest + sign(rest) * abs(nearest) * (1.001 * 0x1p-24)));
    const Tensor chance = rand_for(RandomUse::rounding, exact.shape(), options_of(exact));
    return f32(where(chance * abs(other - nearest) < abs(rest), other, nearest));
}

/// In new memory, because the two models may share theirs.
Tensor mixed(const Tensor& destination, const Tensor& source, double mix) {
    const Tensor alike = cast(to(source, destination.device()), destination.dtype());
    if (mix == 1 || !is_floating(alike.dtype())) {
        return deepcopy(alike);
    }
    // Rounded weights do not add up to 1, so a weighted sum drifts. It serves only where the gap is not finite.
    const Tensor gap = alike - destination;
    // Plain rounding stops a float32 average 6e-8 / mix short of its source, relatively.
    const bool could_stall = mix < 1e-3 && gap.dtype() == DType::float32;
    const Tensor moved = could_stall ? rounded_at_random(f64(destination) + mix * f64(gap))
                         : mix < 0.5 ? destination + mix * gap
                                     : alike - (1 - mix) * gap;
    return where(isfinite(gap), moved, (1 - mix) * destination + mix * alike);
}

}  // namespace

void loadmodel(ModelRef destination, ModelRef source, const LoadModelOptions& options) {
    check_fraction("loadmodel", "mix", options.mix);
    const PauseRecording pause;
    const std::vector<NamedTensor> targets = named_tensors(destination);
    const std::vector<NamedTensor> sources = named_tensors(source);
    std::unordered_map<std::string_view, Tensor> unclaimed;
    for (const NamedTensor& entry : sources) {
        unclaimed.emplace(entry.path, entry.value);
    }
    struct Write {
        const NamedTensor* target;
        Tensor value;
    };
    std::unordered_map<std::uint64_t, Write> writes;
    for (const NamedTensor& target : targets) {
        const auto found = unclaimed.extract(target.path);
        if (found.empty()) {
            throw ArgumentError("loadmodel", text("the destination has ", target.path, ", but the source does not"));
        }
        const Tensor& value = found.mapped();
        check_match(target, value);
        const Write& first = writes.try_emplace(target.value.id(), Write{&target, value}).first->second;
        if (first.value.id() != value.id() && first.value.to_vector<double>() != value.to_vector<double>()) {
            throw ArgumentError("loadmodel", text(first.target->path, " and ", target.path,
                                                  " are tied in the destination, but differ in the source"));
        }
    }
    for (const NamedTensor& entry : sources) {
        if (unclaimed.contains(entry.path)) {
            throw ArgumentError("loadmodel", text("the source has ", entry.path, ", but the destination does not"));
        }
    }
    check_kinds(destination, source);
    if (options.mix == 0) {
        return;
    }
    for (const NamedTensor& target : targets) {  // in the model's order, since mixing may draw random numbers
        if (Write& write = writes.at(target.value.id()); write.target == &target) {
            write.value = mixed(target.value, write.value, options.mix);
        }
    }
    for (const auto& [id, write] : writes) {
        copyto(write.target->value, write.value);
    }
}

}  // namespace fluxnn
