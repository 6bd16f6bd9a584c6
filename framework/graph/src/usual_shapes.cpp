#include <fluxnn/internal/usual_shapes.hpp>

#include <sstream>

namespace fluxnn::detail {
namespace {

constexpr std::size_t most_usual_shapes = 8;
constexpr std::uint64_t long_idle = 1024;

}  // namespace

std::uint64_t hash_of_shapes(std::span<const Tensor> arguments) {
    std::uint64_t hash = 1;
    for (const Tensor& x : arguments) {
        for (const std::int64_t length : x.is_none() ? Shape() : x.shape()) {
            hash = hash * 1000003 + length;
        }
        hash *= 31;
    }
    return hash;
}

bool UsualShapes::admit(std::uint64_t hash) {
    std::erase_if(places_, [&](Place& place) {
        place.idle_steps = place.hash == hash ? 0 : place.idle_steps + 1;
        return place.idle_steps > long_idle;
    });
    if (std::ranges::find(places_, hash, &Place::hash) != places_.end()) {
        return true;
    }
    if (places_.size() == most_usual_shapes) {
        return false;
    }
    places_.push_back({hash, 0});
    return true;
}

std::string UsualShapes::to_text() const {
    std::string text;
    for (const auto& [hash, idle_steps] : places_) {
        text.append(text.empty() ? "" : " ")
            .append(std::to_string(hash))
            .append(" ")
            .append(std::to_string(idle_steps));
    }
    return text;
}

UsualShapes UsualShapes::from_text(const std::string& text) {
    UsualShapes shapes;
    std::istringstream in(text);
    in.imbue(std::locale::classic());
    for (Place place{}; shapes.places_.size() < most_usual_shapes && in >> place.hash >> place.idle_steps;) {
        shapes.places_.push_back(place);
    }
    return shapes;
}

}  // namespace fluxnn::detail
