#include <fluxnn/internal/layer_support.hpp>
#include <fluxnn/windowed.hpp>

namespace fluxnn {

// Checkpoints hold this text, so it cannot change.
std::string Windowed::window_text() const {
    const std::string padding = window_.per_call() ? detail::per_call_text(*window_.per_call()) : detail::text(pad());
    return detail::text("kernel ", kernel(), ", stride ", stride(), ", pad ", padding, ", dilation ", dilation(),
                        window_.ceil_mode() ? ", ceil_mode" : "");
}

}  // namespace fluxnn
