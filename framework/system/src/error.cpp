#include <fluxnn/error.hpp>

#include <utility>

namespace fluxnn {

Error::Error(std::string_view subject, std::string cause) : subject_(subject), cause_(std::move(cause)) { compose(); }

void Error::blame(std::string_view subject) {
    subject_ = subject;
    compose();
}

void Error::locate(std::string_view place) {
    place_ = std::string(place) + ' ' + place_;
    compose();
}

void Error::trace(std::string_view place) {
    if (!std::exchange(is_traced_, true) && !place.empty()) {
        locate(place);
    }
}

void Error::compose() { message_ = place_ + subject_ + ": " + cause_; }

}  // namespace fluxnn
