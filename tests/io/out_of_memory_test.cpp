// A file that needs more memory than there is gives a DeviceError, whichever allocation fails.
#include <unistd.h>

#include <fluxnn/fluxnn.hpp>

#include "support/check.hpp"
#include "support/files.hpp"

BOOST_AUTO_TEST_SUITE(out_of_memory_test)

using namespace fluxnn;
using namespace test;
using namespace std::string_literals;

namespace {

constexpr std::uintmax_t large = 1 << 29;

/// While it lives, the process can grow by only 16 MiB.
class MemoryLimit {
public:
    MemoryLimit() {
        rlim_t pages = 0;
        std::ifstream("/proc/self/statm") >> pages;
        getrlimit(RLIMIT_AS, &previous_);
        const rlimit lowered{pages * getpagesize() + (16 << 20), previous_.rlim_max};
        setrlimit(RLIMIT_AS, &lowered);
    }
    ~MemoryLimit() { setrlimit(RLIMIT_AS, &previous_); }
    MemoryLimit(const MemoryLimit&) = delete;
    MemoryLimit& operator=(const MemoryLimit&) = delete;

private:
    rlimit previous_{};
};

Outcome runs_out(const std::function<void()>& call) {
    const auto limited = [&] {
        const MemoryLimit limit;
        call();
    };
    return throws<DeviceError>(limited, "out of memory");
}

}  // namespace

BOOST_AUTO_TEST_CASE(readers) {
    const TemporaryFolder folder;
    const auto file = [&](const std::string& start) {
        const auto path = folder.write("a", start);
        resize_file(path, large);
        return path;
    };
    BOOST_TEST(runs_out([&] { read_text(file("words")); }));
    BOOST_TEST(runs_out([&] { read_csv(file("a,b\n")); }));
    BOOST_TEST(runs_out([&] { read_image(file("\xFF\xD8")); }));
    BOOST_TEST(runs_out([&] { read_idx(file("\0\0\x08\1\x10\0\0\0"s)); }));
    const std::string dict = "{'descr': '|u1', 'fortran_order': False, 'shape': (500000000,)}";
    BOOST_TEST(runs_out([&] { read_npy(file("\x93NUMPY\1\0"s + static_cast<char>(dict.size()) + '\0' + dict)); }));
    const std::string long_header = "\0\0\xF0\5\0\0\0\0{"s;
    BOOST_TEST(runs_out([&] { read_safetensors(file(long_header)); }));
    BOOST_TEST(runs_out([&] { load(file(long_header), zeros({1})); }));
}

BOOST_AUTO_TEST_CASE(columns_of_a_table) {
    const TemporaryFolder folder;
    std::string rows(8'000'000, '1');
    for (std::size_t i = 1; i < rows.size(); i += 2) {
        rows[i] = '\n';
    }
    const Table table = read_csv(folder.write("a", rows));
    BOOST_TEST(runs_out([&] { table.strings(0); }));
}

BOOST_AUTO_TEST_SUITE_END()
