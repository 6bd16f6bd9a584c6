// Generated kernels: when they are compiled, and how they are kept.
#include <sys/wait.h>
#include <unistd.h>

#include <fluxnn/fluxnn.hpp>

#include <fstream>

#include "cuda/formulas/compiler.hpp"
#include "cuda/formulas/disk_cache.hpp"
#include "simulator/fixture.hpp"
#include "support/files.hpp"

using namespace fluxnn;
using namespace fluxnn::detail;
using simulator::controls;

namespace {

namespace fs = std::filesystem;

/// An empty cache on disk.
struct OwnCache : simulator::Fixture {
    test::TemporaryFolder temporary;
    fs::path folder = temporary.path() / "new/kernels";

    OwnCache() { setenv("FLUXNN_KERNEL_CACHE", folder.c_str(), 1); }
    ~OwnCache() { unsetenv("FLUXNN_KERNEL_CACHE"); }
};

std::string cached(const std::string& key, const std::string& if_new) {
    return cuda::through_disk_cache(key, [&] { return if_new; });
}

}  // namespace

BOOST_FIXTURE_TEST_SUITE(compiler_test, OwnCache)

BOOST_AUTO_TEST_CASE(a_few_kernels_serve_every_length_and_number) {
    for (std::int64_t rows = 2; rows < 30; ++rows) {
        const Tensor x = full({rows, rows + 1}, rows, test::on_device());
        BOOST_TEST(test::holds(sum(x * rows, {0}), std::vector<double>(rows + 1, rows * rows * rows)));
    }
    // The fill, the product and the sum, each with packs and without.
    BOOST_TEST(controls().libraries_loaded - at_start.libraries_loaded <= 6);
    BOOST_TEST(test::file_count(folder) == controls().libraries_loaded - at_start.libraries_loaded);
}

BOOST_AUTO_TEST_CASE(each_architecture_gets_machine_code_of_its_own) {
    const Tensor x = ones({8, 4}, test::on_device());
    const Tensor y = zeros({4}, test::on_device());
    const FusedFormula fused = *as_fused_formula({"sum", op::Reduce{ReduceOp::sum, AxisSet::of({0})}, y, x});
    const cuda::Job job{&fused, 4, {8, 4, 1, 1, {}, {}, cuda::Lanes(8), nullptr, nullptr}};
    const std::string source = cuda::write_kernel({&job, 1}, nullptr).text;
    const std::string for_ampere = cuda::compiled(source, "sm_80");
    BOOST_TEST(for_ampere.starts_with("\177ELF"));
    BOOST_TEST((cuda::compiled(source, "sm_90") != for_ampere));
    BOOST_TEST((cuda::compiled(source, "sm_80") == for_ampere));
    BOOST_TEST(test::throws<DeviceError>([] { cuda::compiled("nonsense", "sm_90"); }, "formulas.cu(1): error"));
}

BOOST_AUTO_TEST_CASE(the_disk_gives_back_what_was_stored_under_the_very_same_key) {
    const std::string bytes("co\0de", 5);
    BOOST_TEST(cached("key", bytes) == bytes);
    BOOST_TEST(cached("key", "other") == bytes);
    BOOST_TEST((fs::status(folder).permissions() == fs::perms::owner_all));
    const fs::path first = fs::directory_iterator(folder)->path();
    BOOST_TEST(cached("ke", "other") == "other");
    for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
        if (entry.path() != first) {
            fs::copy_file(first, entry.path(), fs::copy_options::overwrite_existing);  // as if the hashes were equal
        }
    }
    BOOST_TEST(cached("ke", "third") == "third");
}

BOOST_AUTO_TEST_CASE(a_damaged_file_is_made_again) {
    cached("key", "right code");
    const fs::path path = fs::directory_iterator(folder)->path();
    const std::string whole = test::contents(path);
    for (std::size_t i = 0; i < whole.size(); ++i) {
        std::string changed = whole;
        changed[i] ^= 1;
        for (const std::string& damaged : {whole.substr(0, i), changed}) {
            std::ofstream(path, std::ios::binary) << damaged;
            BOOST_TEST(cached("key", "right code") == "right code");
            BOOST_TEST(test::contents(path) == whole);
        }
    }
}

BOOST_AUTO_TEST_CASE(kernels_run_without_a_cache_that_can_be_written) {
    std::ofstream(temporary.path() / "new") << "a file is in the way";
    BOOST_TEST(test::holds(atan(zeros({3}, test::on_device())), {0, 0, 0}));
    setenv("FLUXNN_KERNEL_CACHE", "", 1);
    BOOST_TEST(cached("key", "first") == "first");
    BOOST_TEST(cached("key", "second") == "second");
}

BOOST_AUTO_TEST_CASE(processes_that_store_at_once_see_only_whole_files) {
    const auto sees_whole_files = [](char own) {
        bool all = true;
        for (int key = 0; key < 40; ++key) {
            const std::string found = cached(std::to_string(key), std::string(100'000, own));
            all = all && found == std::string(100'000, found.at(0));
        }
        return all;
    };
    const pid_t child = fork();
    if (child == 0) {
        _exit(sees_whole_files('a') ? 0 : 1);
    }
    BOOST_TEST(sees_whole_files('b'));
    int status = 1;
    waitpid(child, &status, 0);
    BOOST_TEST(status == 0);
    BOOST_TEST(test::file_count(folder) == 40);
}

BOOST_AUTO_TEST_SUITE_END()
