// Only in a build without zlib and libzip.
#include <fluxnn/array_files.hpp>
#include <fluxnn/datasets.hpp>

#include "support/check.hpp"

BOOST_AUTO_TEST_SUITE(without_zip_test)

using namespace fluxnn;
using namespace test;

BOOST_AUTO_TEST_CASE(the_missing_formats_name_the_option) {
    constexpr std::string_view option = "-DFLUXNN_ZIP=ON";
    BOOST_TEST(throws<FileError>([] { read_npz(data_file("files/stored.npz")); }, option));
    BOOST_TEST(throws<FileError>([] { read_npz_array(data_file("files/deflated.npz"), "x"); }, option));
    BOOST_TEST(throws<FileError>([] { read_idx(data_file("files/table.idx.gz")); }, option));
    const TemporaryFolder folder;
    BOOST_TEST(throws<ArgumentError>([&] { write_npz(folder.path() / "x.npz", {{"x", ones({2})}}); }, option));
    BOOST_TEST(std::filesystem::is_empty(folder.path()));
}

BOOST_AUTO_TEST_CASE(the_plain_formats_remain) {
    const TemporaryFolder folder;
    const std::string idx("\0\0\x08\x01\0\0\0\x02\x03\xFA", 10);
    const Tensor x = read_idx(folder.write("x.idx", idx));
    BOOST_TEST(holds(x, {3, 250}));
    write_npy(folder.path() / "x.npy", x);
    BOOST_TEST(holds(read_npy(folder.path() / "x.npy"), {3, 250}));
    write_safetensors(folder.path() / "x.safetensors", {{"größe", x}});
    BOOST_TEST(holds(read_safetensors(folder.path() / "x.safetensors").tensors.at("größe"), {3, 250}));
}

BOOST_AUTO_TEST_SUITE_END()
