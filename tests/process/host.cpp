// Loads a plug-in, calls it and unloads it, several times. This program knows nothing of fluxnn.
#include <dlfcn.h>

#include <chrono>
#include <filesystem>
#include <iostream>
#include <thread>

int main(int argc, char** argv) {
    for (int round = 0; round < 3; ++round) {
        void* plugin = argc == 2 ? dlopen(argv[1], RTLD_NOW) : nullptr;
        if (plugin == nullptr) {
            std::cerr << (argc == 2 ? dlerror() : "usage: fluxnn_test_host PLUGIN") << '\n';
            return 1;
        }
        if (reinterpret_cast<double (*)()>(dlsym(plugin, "plugin_sum"))() != 512 || dlclose(plugin) != 0) {
            return 1;
        }
        std::this_thread::sleep_for(std::chrono::milliseconds(50));
        const bool is_unloaded = dlopen(argv[1], RTLD_NOW | RTLD_NOLOAD) == nullptr;
        if (is_unloaded && std::distance(std::filesystem::directory_iterator("/proc/self/task"), {}) > 1) {
            std::cerr << "a thread outlived the plug-in\n";
            return 1;
        }
    }
}
