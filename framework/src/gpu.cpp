#include <fluxnn/gpu.hpp>

#include <atomic>

namespace fluxnn {
namespace {

std::atomic<bool> tf32 = false;
std::atomic<bool> determinism = false;

}  // namespace

void allow_tf32(bool allowed) { tf32 = allowed; }
bool tf32_allowed() { return tf32; }

void require_determinism(bool required) { determinism = required; }
bool determinism_required() { return determinism; }

}  // namespace fluxnn
