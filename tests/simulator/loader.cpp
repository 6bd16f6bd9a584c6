// The linker sends the back end's dlopen and dlsym here, which hands out the simulated functions.
#include <dlfcn.h>

#include <cstdlib>
#include <iostream>
#include <sstream>

#include "simulator/simulator.hpp"

extern "C" void* __real_dlopen(const char* file, int flags);
extern "C" void* __real_dlsym(void* library, const char* name);

namespace simulator {
namespace {

void* real_cudnn = nullptr;

struct Banner {
    Banner() noexcept { std::cerr << "The GPU in this run is SIMULATED on the host.\n"; }
} const banner;

}  // namespace

bool is_missing(std::string_view file) {
    const char* list = std::getenv("FLUXNN_SIMULATE_MISSING");
    std::istringstream names(list != nullptr ? list : "");
    for (std::string name; std::getline(names, name, ',');) {
        if (file.find(name) != std::string_view::npos) {
            return true;
        }
    }
    return false;
}

void* real_cudnn_symbol(const char* name) { return __real_dlsym(real_cudnn, name); }

}  // namespace simulator

using namespace simulator;

extern "C" void* __wrap_dlopen(const char* file, int flags) {
    const std::string_view name = file;
    if (is_missing(name)) {
        return __real_dlopen((std::string(name) + ".removed").c_str(), flags);
    }
    void* library =
        __real_dlopen(name.starts_with("libcublas") || name.starts_with("libcuda.") ? nullptr : file, flags);
    if (name.find("libcudnn.so") != std::string_view::npos) {
        real_cudnn = library;
    }
    return library;
}

extern "C" void* __wrap_dlsym(void* library, const char* name) {
    static const Symbols symbols = [] {
        Symbols all;
        add_driver(all);
        add_cublas(all);
        add_cudnn_graph(all);
        add_cudnn_legacy(all);
        return all;
    }();
    if (is_missing(name)) {
        return nullptr;
    }
    const auto found = symbols.find(name);
    void* real = __real_dlsym(library, name);
    // cuBLAS is too large to load for every run. A function of cuDNN's must exist to be simulated.
    return found != symbols.end() && (real != nullptr || library != real_cudnn) ? found->second : real;
}
