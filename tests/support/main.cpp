#include <cstdlib>
#include <iostream>

#include "support/check.hpp"

namespace {

bool is_set(const char* variable, std::string_view value) {
    const char* found = std::getenv(variable);
    return found != nullptr && found == value;
}

/// Gives every case the same random numbers, whichever ran before it.
struct Reseed : boost::unit_test::test_observer {
    void test_unit_start(const boost::unit_test::test_unit& /*unit*/) override { fluxnn::seed(0); }
    // After Boost's own first observer, whose state is read uninitialised if another starts before it.
    int priority() override { return 10; }
};

bool register_observers() {
    static Reseed reseed;
    boost::unit_test::framework::register_observer(reseed);
    return true;
}

}  // namespace

fluxnn::Device test::device() {
    return is_set("FLUXNN_TEST_DEVICE", "cuda") ? fluxnn::Device::cuda() : fluxnn::Device::cpu();
}

int main(int argc, char** argv) {
    try {
        test::device();
    } catch (const fluxnn::DeviceError& error) {
        constexpr int skipped = 77;
        std::cerr << error.what() << '\n';
        return is_set("FLUXNN_REQUIRE_GPU", "1") ? EXIT_FAILURE : skipped;
    }
    return boost::unit_test::unit_test_main(register_observers, argc, argv);
}
