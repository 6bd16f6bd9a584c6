#include <fluxnn/dense.hpp>
#include <fluxnn/reductions.hpp>

#ifdef _WIN32
#define EXPORTED __declspec(dllexport)
#else
#define EXPORTED __attribute__((visibility("default")))
#endif

/// Large enough to start threads.
extern "C" EXPORTED double plugin_sum() {
    using namespace fluxnn;
    return mean(Dense(ones({512, 512}), Tensor())(ones({512, 512}))).item<double>();
}
