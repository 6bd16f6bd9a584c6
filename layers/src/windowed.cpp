#include <fluxnn/internal/text.hpp>
#include <fluxnn/windowed.hpp>

namespace fluxnn {

// Checkpoints hold this text, so it cannot change.
std::string Windowed::window_text() const {
    return detail::text("kernel ", kernel(), ", stride ", stride(), ", pad ", pad(), ", dilation ", dilation(),
                        window_.ceil_mode() ? ", ceil_mode" : "");
}

}  // namespace fluxnn
