#include "cuda_replay.hpp"

#include "timed.hpp"

namespace fluxnn::detail {
namespace {

/// The port's bytes from an aligned start, so that a stand-in is aligned as the original is.
IndexRange copied_bytes(const Plan::Port& port) { return {std::min<Index>(port.bytes.begin, 0) & -16, port.bytes.end}; }

}  // namespace

CudaReplay::CudaReplay(Plan& plan, Device device, bool captures)
    : plan_(plan), device_(device), places_(plan.ports().size()), attempts_left_(captures ? 2 : 0) {}

void CudaReplay::notice_moves(const Bindings& bindings, std::byte* arena) {
    if (bindings.numbers != uploaded_numbers_) {
        if (numbers_.is_none()) {
            numbers_ = empty({bindings.numbers.size()}, DType::int64, device_);
        }
        backend(device_).upload(numbers_, bindings.numbers.data());
        uploaded_numbers_ = bindings.numbers;
    }
    bool stale = std::exchange(arena_, arena) != arena;
    for (std::size_t i = 0; i < places_.size(); ++i) {
        const Plan::Port& port = plan_.ports()[i];
        Place& place = places_[i];
        std::byte* address =
            port.role == Role::numbers ? elements<std::byte>(numbers_) : bindings.addresses[port.binding];
        if (!place.moves && (port.role == Role::kept || (place.address != nullptr && place.address != address))) {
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
    const std::vector<Plan::Port>& ports = plan_.ports();
    for (std::size_t i = 0; i < ports.size(); ++i) {
        const auto conflicts = [&](const Plan::Port& other) {
            return &other != &ports[i] && other.family == ports[i].family && (other.written || ports[i].written);
        };
        if (places_[i].moves && std::ranges::any_of(ports, conflicts)) {
            return false;
        }
    }
    return true;
}

void CudaReplay::point_ports(bool at_stand_ins) const {
    for (std::size_t i = 0; i < places_.size(); ++i) {
        const Plan::Port& port = plan_.ports()[i];
        port.storage->block.pointer = at_stand_ins && places_[i].moves
                                          ? elements<std::byte>(places_[i].stand_in) - copied_bytes(port).begin
                                          : places_[i].address;
    }
}

/// Nothing runs during a capture, so one that fails leaves the step still to be done.
void CudaReplay::capture() {
    try {
        for (std::size_t i = 0; i < places_.size(); ++i) {
            if (const Plan::Port& port = plan_.ports()[i]; places_[i].moves && places_[i].stand_in.is_none()) {
                const IndexRange bytes = copied_bytes(port);
                places_[i].stand_in =
                    empty({(bytes.end - bytes.begin) / element_bytes(port.dtype)}, port.dtype, device_);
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
    for (std::size_t i = 0; i < places_.size(); ++i) {
        const Plan::Port& port = plan_.ports()[i];
        const Place& place = places_[i];
        if (place.moves && (inwards ? port.role != Role::kept : port.written)) {
            const Tensor original =
                wrap_storage(std::make_shared<Storage>(place.address + copied_bytes(port).begin, true),
                             place.stand_in.shape(), port.dtype, device_, Layout::channels_first);
            const UseGeneralPath plain_copy;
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
