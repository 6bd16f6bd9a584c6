#include "cuda_replay.hpp"

#include "timed.hpp"

namespace fluxnn::detail {
namespace {

/// The port's bytes from an aligned start, so that a stand-in is aligned as the original is.
IndexRange copied_bytes(const Plan::Port& port) {
    return {std::min<Index>(port.bytes.begin, 0) & -gpu_alignment, port.bytes.end};
}

}  // namespace

CudaReplay::CudaReplay(Plan& plan, Device device, bool captures)
    : plan_(plan),
      device_(device),
      places_(plan.ports().begin(), plan.ports().end()),
      attempts_left_(captures ? 2 : 0) {}

void CudaReplay::notice_moves(const Bindings& bindings, std::byte* arena) {
    if (bindings.numbers != uploaded_numbers_) {
        if (numbers_.is_none()) {
            numbers_ = empty({bindings.numbers.size()}, DType::int64, device_);
        }
        backend(device_).upload(numbers_, bindings.numbers.data());
        uploaded_numbers_ = bindings.numbers;
    }
    bool stale = std::exchange(arena_, arena) != arena;
    for (Place& place : places_) {
        std::byte* address =
            place.role == Role::numbers ? elements<std::byte>(numbers_) : bindings.addresses[place.binding];
        if (!place.moves && (place.role == Role::kept || (place.address != nullptr && place.address != address))) {
            place.moves = stale = true;
        }
        place.address = address;
    }
    if (stale) {
        graph_.reset();
    }
}

/// A stand-in would not see a write to another view of the same memory.
bool CudaReplay::can_use_stand_ins() const {
    return std::ranges::none_of(places_, [&](const Place& place) {
        return place.moves && std::ranges::any_of(places_, [&](const Place& other) {
                   return &other != &place && other.family == place.family && (other.written || place.written);
               });
    });
}

void CudaReplay::point_ports(bool at_stand_ins) const {
    for (const Place& place : places_) {
        place.storage->block.pointer = at_stand_ins && place.moves
                                           ? elements<std::byte>(place.stand_in) - copied_bytes(place).begin
                                           : place.address;
    }
}

/// Nothing runs during a capture, so one that fails leaves the step still to be done.
void CudaReplay::capture() {
    try {
        for (Place& place : places_) {
            if (place.moves && place.stand_in.is_none()) {
                const IndexRange bytes = copied_bytes(place);
                place.stand_in = empty({(bytes.end - bytes.begin) / element_bytes(place.dtype)}, place.dtype, device_);
            }
        }
        point_ports(true);
        graph_ = capture_graph(device_, [&] { plan_.run(arena_); });
    } catch (const OutOfMemory&) {
        --attempts_left_;
        std::ranges::for_each(places_, [](Place& place) { place.stand_in = {}; });
        release_cached_memory(device_);
    } catch (const CannotCapture&) {
        --attempts_left_;
        rehearsed_ = false;
    }
}

void CudaReplay::copy_stand_ins(bool inwards) const {
    for (const Place& place : places_) {
        if (place.moves && (inwards ? place.role != Role::kept : place.written)) {
            const Tensor original =
                wrap_storage(std::make_shared<Storage>(place.address + copied_bytes(place).begin, true),
                             place.stand_in.shape(), place.dtype, device_, Layout::channels_first);
            backend(device_).run(
                {"copy", op::Copy{}, inwards ? place.stand_in : original, inwards ? original : place.stand_in});
        }
    }
}

void CudaReplay::run(const Bindings& bindings, std::byte* arena) {
    notice_moves(bindings, arena);
    const bool waits_for_each_kernel = static_cast<bool>(Timed(device_));
    while (!graph_ && rehearsed_ && attempts_left_ > 0 && !waits_for_each_kernel && can_use_stand_ins()) {
        capture();
    }
    if (!graph_ || waits_for_each_kernel) {
        point_ports(false);
        plan_.run(arena);
        rehearsed_ = true;
        return;
    }
    copy_stand_ins(true);
    graph_->launch();
    ++launches_;
    copy_stand_ins(false);
}

}  // namespace fluxnn::detail
