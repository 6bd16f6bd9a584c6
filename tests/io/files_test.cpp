// The samples come from NumPy, safetensors and Pillow, through interop/make_samples.py.
#include <cmath>
#include <fluxnn/array_files.hpp>
#include <fluxnn/internal/tensors.hpp>
#include <fluxnn/tensorboard.hpp>

#include "../../io/src/bytes/compressed.hpp"
#include "support/check.hpp"
#include "support/files.hpp"
#include "support/systems.hpp"

BOOST_AUTO_TEST_SUITE(files_test)

using namespace fluxnn;
using namespace test;
using namespace std::string_literals;

namespace {

std::filesystem::path sample(const std::string& name) { return data_file("files/" + name); }

std::string npy_bytes(const std::string& dict, const std::string& data) {
    return "\x93NUMPY\1\0"s + static_cast<char>(dict.size()) + '\0' + dict + data;
}

}  // namespace

BOOST_AUTO_TEST_CASE(pythons_arrays_are_read) {
    const std::vector<double> table{1, -2, 3, 4, 5, -6};
    const std::vector<double> half{1.5, -65504, 0x1p-24, INFINITY, NAN};
    const Tensor fortran = read_npy(sample("fortran-big-endian.npy"));
    BOOST_TEST(close(fortran, tensor<std::int64_t>({2, 3}, table), 0));
    BOOST_TEST(detail::is_dense(fortran));
    const TensorMap stored = read_npz(sample("stored.npz"));
    BOOST_TEST(holds(stored.at("half"), half, 0));
    BOOST_TEST((stored.at("flag").rank() == 0 && stored.at("flag").item<bool>()));
    const TensorMap deflated = read_npz(sample("deflated.npz"));
    BOOST_TEST(holds(deflated.at("table"), table, 0));
    BOOST_TEST(deflated.at("none").shape() == (Shape{0, 2}));
    const auto [tensors, metadata] = read_safetensors(sample("mixed.safetensors"));
    BOOST_TEST(holds(tensors.at("half"), half, 0));
    BOOST_TEST(holds(tensors.at("table"), table, 0));
    BOOST_TEST(metadata.at("note") == "café");
}

BOOST_AUTO_TEST_CASE(arrays_are_written_from_any_type_device_and_layout) {
    const TemporaryFolder folder;
    TensorMap written{{"empty", zeros({2, 0})}, {"scalar \"é\"", full({}, 2.5)}};
    for (const DType dtype : {DType::float32, DType::float64, DType::int64, DType::uint8, DType::boolean}) {
        const Tensor x = randint(0, 2, {2, 3, 5}, on_device(dtype));
        written[std::to_string(written.size())] = detail::with_layout(x, Layout::channels_last);
    }
    write_npz(folder.path() / "a.npz", written);
    write_safetensors(folder.path() / "a.safetensors", written);
    for (const auto& [name, x] : written) {
        write_npy(folder.path() / "a.npy", x);
        for (const Tensor& read : {read_npy(folder.path() / "a.npy"), read_npz(folder.path() / "a.npz").at(name),
                                   read_safetensors(folder.path() / "a.safetensors").tensors.at(name)}) {
            BOOST_TEST(read.dtype() == x.dtype());
            BOOST_TEST(close(read, x, 0));
        }
    }
    BOOST_TEST(throws<ArgumentError>([&] { write_safetensors(folder.path() / "b", {{"\xFF", ones({1})}}); }, "UTF-8"));
    BOOST_TEST(throws<FileError>([&] { write_npy(folder.path() / "no" / "a", ones({1})); },
                                 is_windows ? "cannot write it" : "No such file"));
    BOOST_TEST(throws<FileError>([&] { write_npy(folder.path(), ones({1})); }, "regular file"));
    BOOST_TEST(file_count(folder.path()) == 3);
}

BOOST_AUTO_TEST_CASE(replacing_a_file_keeps_its_links_and_permissions, *test::only_with_links()) {
    using std::filesystem::perms;
    const TemporaryFolder folder;
    const auto file = folder.write("a.npy", "old");
    permissions(file, perms::owner_read | perms::owner_write);
    create_symlink(file, folder.path() / "latest");
    write_npy(folder.path() / "latest", ones({1}));
    BOOST_TEST(holds(read_npy(file), {1}));
    BOOST_TEST((status(file).permissions() == (perms::owner_read | perms::owner_write)));
}

BOOST_AUTO_TEST_CASE(writing_through_a_dangling_link_makes_its_target, *test::only_with_links()) {
    const TemporaryFolder folder;
    create_directory(folder.path() / "runs");
    std::filesystem::create_symlink("runs/best", folder.path() / "latest");
    std::filesystem::create_symlink("7.npy", folder.path() / "runs/best");
    write_npy(folder.path() / "latest", ones({1}));
    BOOST_TEST(holds(read_npy(folder.path() / "runs/7.npy"), {1}));
    BOOST_TEST((is_symlink(folder.path() / "latest") && is_symlink(folder.path() / "runs/best")));
    std::filesystem::create_symlink("none/a.npy", folder.path() / "lost");
    BOOST_TEST(throws<FileError>([&] { write_npy(folder.path() / "lost", ones({1})); }, "No such file"));
    BOOST_TEST(is_symlink(folder.path() / "lost"));
}

BOOST_AUTO_TEST_CASE(an_archive_is_repeatable_and_replaced_only_when_whole) {
    const TemporaryFolder folder;
    const auto file = folder.path() / "a.npz";
    write_npz(file, {{"x", ones({1})}});
    const std::string before = contents(file);
    BOOST_TEST(before.substr(10, 4) == "\0\0\x21\0"s);  // its time is the start of 1980
#ifdef __linux__
    const auto on_a_full_disk = [&] {
        const FileSizeLimit limit(1000);
        write_npz(file, {{"x", ones({1000})}});
    };
    BOOST_TEST(throws<FileError>(on_a_full_disk, "a.npz: cannot write it: File too large"));
#endif
    BOOST_TEST((contents(file) == before && file_count(folder.path()) == 1));
    write_npz(file, {});
    BOOST_TEST(read_npz(file).empty());
}

BOOST_AUTO_TEST_CASE(an_archives_numbers_are_read_whatever_else_it_holds) {
    const TensorMap arrays = read_npz(sample("with-text.npz"));
    BOOST_TEST(arrays.size() == 2U);
    BOOST_TEST(holds(arrays.at("data/x"), {1, 2}, 0));
    BOOST_TEST(holds(arrays.at("bare"), {3}, 0));
    BOOST_TEST(throws<FileError>([] { read_npz_array(sample("with-text.npz"), "names"); }, "\"<U3\" (text)"));
    BOOST_TEST(throws<FileError>([] { read_npz_array(sample("with-text.npz"), "x"); }, "bare, bytes, data/x, names"));
    BOOST_TEST(throws<FileError>([] { read_npz(sample("with-complex.npz")); }, "read_npz_array"));
    BOOST_TEST(holds(read_npz_array(sample("with-complex.npz"), "x"), {1, 2}, 0));
    BOOST_TEST(throws<FileError>([] { read_npz(sample("model.keras")); }, "no .npy file"));
}

BOOST_AUTO_TEST_CASE(a_safetensors_entry_may_have_more_fields) {
    const TemporaryFolder folder;
    const std::string header = R"( {"a":{"note":{"shape":[7,{}],"dtype":"F32"},"dtype":"U8","scale":-0.5,"shape":[2],
        "tags":["x",null,true,-1,3,[4]],"data_offsets":[0,2],"n":5},"b":{"dtype":"U8","shape":[],"data_offsets":[2,3]}})";
    const TensorMap tensors = read_safetensors(folder.write("a", safetensors_bytes(header, "\1\2\3"))).tensors;
    BOOST_TEST(close(tensors.at("a"), tensor<std::uint8_t>({2}, {1, 2}), 0));
    BOOST_TEST(holds(tensors.at("b"), {3}, 0));
    for (const char* bad : {R"({"a":{"dtype":"U8","n":[],"data_offsets":[0,1]}})", R"({"a":{"n":1},"b":1})",
                            R"({"a":{"dtype":"U8","n":1,"shape":[[]],"data_offsets":[0,1]}})"}) {
        BOOST_TEST(
            throws<FileError>([&] { read_safetensors(folder.write("a", safetensors_bytes(bad, "1"))); }, "hold"));
    }
}

BOOST_AUTO_TEST_CASE(a_file_cut_off_anywhere_is_refused) {
    const TemporaryFolder folder;
    const auto check = [&](const std::string& name, const auto& read) {
        const std::string whole = contents(sample(name));
        for (std::size_t size = 0; size < whole.size(); ++size) {
            BOOST_TEST(throws<FileError>([&] { read(folder.write(name, whole.substr(0, size))); }, name));
        }
    };
    check("fortran-big-endian.npy", read_npy);
    check("deflated.npz", read_npz);
    check("mixed.safetensors", read_safetensors);
}

BOOST_AUTO_TEST_CASE(a_failed_read_of_an_archive_is_not_called_damage) {
    const TemporaryFolder folder;
    const auto file = folder.write("a.npz", contents(sample("stored.npz")));
    const detail::Input input(file);
    std::filesystem::resize_file(file, 10);
    BOOST_TEST(throws<FileError>([&] { detail::read_zip(input); }, "became shorter"));
}

BOOST_AUTO_TEST_CASE(bad_safetensors_are_explained) {
    const TemporaryFolder folder;
    const auto refused = [&](const std::string& bytes, std::string_view cause) {
        return throws<FileError>([&] { read_safetensors(folder.write("a", bytes)); }, cause);
    };
    const std::string a = R"({"a":{"dtype":"BF16","shape":[1],"data_offsets":[0,2]})";
    BOOST_TEST(
        holds(read_safetensors(folder.write("a", safetensors_bytes(a + "}", "\xC0\x3F"))).tensors.at("a"), {1.5}, 0));
    BOOST_TEST(refused(safetensors_bytes(a + "}", "123"), "1 bytes after"));
    BOOST_TEST(refused(safetensors_bytes(a + R"(,"a":{}})", "12"), "\"a\" twice"));
    BOOST_TEST(
        refused(safetensors_bytes(a + R"(,"b":{"dtype":"U8","shape":[1],"data_offsets":[1,2]}})", "12"), "overlaps"));
    BOOST_TEST(
        refused(safetensors_bytes(a + R"(,"b":{"dtype":"U8","shape":[1],"data_offsets":[3,4]}})", "1234"), "gap"));
    BOOST_TEST(refused(safetensors_bytes(a + R"(,"b":{"dtype":"U8","shape":[9],"data_offsets":[2,3]}})", "123"),
                       "U8(9) but has 1"));
    BOOST_TEST(refused(safetensors_bytes(a + R"(,"b":{"dtype":"F8_E5M2","shape":[],"data_offsets":[2,3]}})", "123"),
                       "F8_E5M2"));
    BOOST_TEST(refused(safetensors_bytes(a + R"(,"b":{"shape":[-1]}})", "12"), "\"b\" should hold"));
    BOOST_TEST(refused(safetensors_bytes(a + R"(,"__metadata__":{"n":1}})", "12"), "only text"));
    BOOST_TEST(refused(safetensors_bytes(a, "12"), "JSON"));
    BOOST_TEST(refused("\0\0\0\0\1\0\0\0{}"s, "limit"));
    BOOST_TEST(refused("PK\3\4\0\0\x08\x08\0\0model/data.pkl"s, "torch.load"));
    BOOST_TEST(
        refused("\x80\2\x8A\nl\xFC\x9C"
                "F\xF9 j",
                "torch.load"));
    BOOST_TEST(refused(contents(sample("stored.npz")), "read_npz"));
    BOOST_TEST(refused(contents(sample("model.keras")), "a Keras model"));
    BOOST_TEST(refused("\x89HDF\r\n\x1A\n\0\0"s, "HDF5"));
    BOOST_TEST(refused("PK\3\4\0\0\x08\x08\0\0model.safetensors"s, "unpack it"));
    BOOST_TEST(refused("{\n  \"metadata\": {\n    \"total_size\": 8\n  },\n  \"weight_map\": {}\n}", "sharded"));
    BOOST_TEST(refused("version https://git-lfs", "git lfs pull"));
}

BOOST_AUTO_TEST_CASE(bad_numpy_files_are_explained) {
    const TemporaryFolder folder;
    const auto read = [&](const std::string& type, const std::string& shape, const std::string& data) {
        return read_npy(folder.write(
            "a", npy_bytes("{\"shape\": " + shape + ", 'fortran_order': False, 'descr': '" + type + "'}", data)));
    };
    BOOST_TEST(holds(read("|i1", "(2L,)", "\1\xFF"), {1, -1}));
    BOOST_TEST(throws<FileError>([&] { read("|O", "()", ""); }, "pickled"));
    BOOST_TEST(throws<FileError>([&] { read("<c8", "()", "12345678"); }, "\"<c8\""));
    BOOST_TEST(throws<FileError>([&] { read("<u8", "()", std::string(8, '\xFF')); }, "too large for int64"));
    BOOST_TEST(throws<FileError>([&] { read("<f4", "(1000000, 1000000)", ""); }, "cut off"));
    BOOST_TEST(throws<FileError>([&] { read("<f4", "(1,1,1,1,1,1,1,1,1)", "1234"); }, "9 axes"));
    BOOST_TEST(throws<FileError>([&] { read("<f4", "(-1,)", ""); }, "damaged"));
    BOOST_TEST(throws<FileError>([] { read_npy(sample("structured.npy")); }, "structured"));
    BOOST_TEST(throws<FileError>([] { read_npy(sample("stored.npz")); }, "read_npz"));
    std::string flipped = contents(sample("stored.npz"));
    flipped[flipped.find("\x00\x3E\xFF\xFB"s)] = 1;
    BOOST_TEST(throws<FileError>([&] { read_npz(folder.write("a", flipped)); }, "CRC-32"));
}

BOOST_AUTO_TEST_CASE(the_logger_writes_whole_records_at_once) {
    const TemporaryFolder folder;
    const TensorBoardLogger logger(folder.path() / "run");
    logger.scalar("x", values({}, {0}), 300);
    const auto file = std::filesystem::directory_iterator(folder.path() / "run")->path();
    const std::string before = contents(file);
    // The step, then a summary with one value, whose zero is spelled out.
    BOOST_TEST(mentions(before, "\x10\xAC\x02\x2A\x0A\x0A\x08\x15\0\0\0\0\x0A\x01x"s));
#ifdef __linux__
    const auto on_a_full_disk = [&] {
        const FileSizeLimit limit(before.size() + 20);
        logger.scalar("more than is left", 1, 1);
    };
    BOOST_TEST(throws<FileError>(on_a_full_disk, "cannot write"));
#endif
    BOOST_TEST(contents(file) == before);
    BOOST_TEST(throws<ArgumentError>([&] { logger.scalar("", 1, 1); }, "tag"));
    BOOST_TEST(throws<FileError>([&] { TensorBoardLogger{file}; }, "folder"));
}

BOOST_AUTO_TEST_SUITE_END()
