// Decorators that show a test as skipped where the system cannot run it.
#pragma once

#include <fluxnn/internal/os/cores.hpp>

#include <boost/test/unit_test.hpp>

namespace test {

#ifdef _WIN32
inline constexpr bool is_windows = true;
#else
inline constexpr bool is_windows = false;
#endif

inline boost::unit_test::precondition only_if(bool condition) {
    return boost::unit_test::precondition([condition](boost::unit_test::test_unit_id) { return condition; });
}

inline boost::unit_test::precondition only_with_threads() { return only_if(fluxnn::detail::os::has_threads); }

/// Windows lets few users make them.
inline boost::unit_test::precondition only_with_links() { return only_if(!is_windows); }

inline boost::unit_test::precondition only_with_proc() {
    return only_if(!is_windows && std::filesystem::exists("/proc/self/task"));
}

}  // namespace test
