#include <fluxnn/internal/os/fork.hpp>
#include <fluxnn/internal/path_walker.hpp>
#include <fluxnn/internal/replacement_watch.hpp>

#include <utility>

namespace fluxnn::detail {
namespace {

// These two, and every ticket, are under os::counter_mutex().
constinit ReplacementWatch* first_watch = nullptr;
constinit std::uint64_t last_ticket = 0;

}  // namespace

ReplacementWatch::ReplacementWatch(ModelRef model) {
    struct Ticketing : PathWalker {
        void tensor(Tensor& value, bool trainable) override {
            if (trainable) {
                holder(value.replaceable_);
            }
        }
        void holder(Replaceable& place) override {
            Place& watched = places.emplace_back(Place{0, path()});
            const std::lock_guard lock(os::counter_mutex());
            watched.ticket = place.ticket_ = place.ticket_ != 0 ? place.ticket_ : ++last_ticket;
        }

        std::vector<Place> places;
    } ticketing;
    model.walk(ticketing);
    places_ = std::move(ticketing.places);
    const std::lock_guard lock(os::counter_mutex());
    next_ = std::exchange(first_watch, this);
}

ReplacementWatch::~ReplacementWatch() {
    const std::lock_guard lock(os::counter_mutex());
    ReplacementWatch** link = &first_watch;
    while (*link != this) {
        link = &(*link)->next_;
    }
    *link = next_;
}

void Replaceable::report() const noexcept {
    const std::lock_guard lock(os::counter_mutex());
    for (ReplacementWatch* watch = first_watch; watch != nullptr; watch = watch->next_) {
        for (const ReplacementWatch::Place& place : watch->places_) {
            if (place.ticket == ticket_ && watch->replaced_ == nullptr) {
                watch->replaced_ = &place.path;
            }
        }
    }
}

}  // namespace fluxnn::detail
