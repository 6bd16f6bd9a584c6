// WebAssembly has one kind of vector, so its build may have only Highway's headers. The tests also call these two.
#ifdef __EMSCRIPTEN__
#include <hwy/targets.h>

[[gnu::weak]] std::int64_t hwy::SupportedTargets() { return HWY_STATIC_TARGET; }
[[gnu::weak]] void hwy::SetSupportedTargetsForTest(std::int64_t /*targets*/) {}
#endif
