// Switches that trade exactness for speed on a GPU. They hold for the whole process, and the CPU ignores them.
#pragma once

namespace fluxnn {

/// Lets float32 convolutions and products round their inputs to TF32's 11 significant bits. Off at the start.
void allow_tf32(bool allowed);
bool tf32_allowed();

/// Makes runs repeat bit for bit on one kind of card with the same libraries, at some cost in speed. Off at the start.
void require_determinism(bool required);
bool determinism_required();

}  // namespace fluxnn
