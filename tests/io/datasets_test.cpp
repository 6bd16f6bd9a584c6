#include <zlib.h>

#include <fluxnn/datasets.hpp>
#include <fluxnn/shapes.hpp>

#include "support/check.hpp"
#include "support/files.hpp"

BOOST_AUTO_TEST_SUITE(datasets_test)

using namespace fluxnn;
using namespace test;
using namespace std::string_literals;

namespace {

std::string idx(char type, const Shape& shape, const std::string& data) {
    std::string bytes{0, 0, type, static_cast<char>(shape.size())};
    for (const std::int64_t length : shape) {
        for (const int shift : {24, 16, 8, 0}) {
            bytes += static_cast<char>(length >> shift);
        }
    }
    return bytes + data;
}

std::filesystem::path write_gzip(const std::filesystem::path& path, const std::string& bytes, const char* mode = "wb") {
    gzFile file = gzopen(path.string().c_str(), mode);
    gzwrite(file, bytes.data(), bytes.size());
    gzclose(file);
    return path;
}

}  // namespace

BOOST_AUTO_TEST_CASE(idx_reads_every_element_type) {
    const TemporaryFolder folder;
    const auto read = [&](const std::string& bytes) { return read_idx(folder.write("a", bytes)); };
    BOOST_TEST(read(idx(8, {1, 2}, "\x01\xFF")).dtype() == DType::uint8);
    BOOST_TEST(holds(read(idx(8, {1, 2}, "\x01\xFF")), {1, 255}));
    BOOST_TEST(holds(read(idx(9, {2}, "\x01\xFF")), {1, -1}));
    BOOST_TEST(holds(read(idx(11, {2}, "\x01\x02\xFF\xFE")), {258, -2}));
    BOOST_TEST(holds(read(idx(12, {1}, "\xFF\xFF\xFE\x00"s)), {-512}));
    BOOST_TEST(holds(read(idx(13, {1}, "\x3F\xC0\0\0"s)), {1.5}));
    BOOST_TEST(holds(read(idx(14, {}, "\xC0\x04\0\0\0\0\0\0"s)), {-2.5}));
    write_gzip(folder.path() / "two-members.gz", idx(8, {3}, "\x07"));
    BOOST_TEST(holds(read_idx(write_gzip(folder.path() / "two-members.gz", "\x08\x09", "ab")), {7, 8, 9}));

    BOOST_TEST(throws<FileError>([&] { read("<html>"); }, "not an IDX file"));
    BOOST_TEST(throws<FileError>([&] { read(idx(8, {3}, "ab")); }, "cut off"));
    BOOST_TEST(throws<FileError>([&] { read(idx(8, {1}, "ab")); }, "more data"));
    BOOST_TEST(throws<FileError>([&] { read(idx(8, {1 << 30, 1 << 30}, "")); }, "limit"));
    BOOST_TEST(throws<FileError>([&] { read_idx(folder.path()); }, "folder"));
    const auto packed = write_gzip(folder.path() / "b.gz", idx(8, {1 << 20, 1 << 20}, ""));
    BOOST_TEST(throws<FileError>([&] { read_idx(packed); }, "too short to unpack"));
    write_gzip(packed, idx(8, {2}, "ab"));
    resize_file(packed, file_size(packed) - 3);
    BOOST_TEST(throws<FileError>([&] { read_idx(packed); }, "b.gz: it is cut off"));
}

BOOST_AUTO_TEST_CASE(fashion_mnist_checks_its_files) {
    const TemporaryFolder folder;
    const auto read = [&] { return fashion_mnist(Split::test, {.folder = folder.path()}); };
    BOOST_TEST(throws<FileError>(read, "t10k-images-idx3-ubyte.gz: no such file"));
    folder.write("t10k-images-idx3-ubyte", idx(8, {2, 28, 28}, std::string(784, 51) + std::string(784, '\xFF')));
    write_gzip(folder.path() / "t10k-labels-idx1-ubyte.gz", idx(8, {2}, "\x09\x02"));
    const auto [images, labels] = read();
    BOOST_TEST(images.shape() == (Shape{2, 1, 28, 28}));
    BOOST_TEST((images.to_vector<float>()[783] == 0.2F && images.to_vector<float>()[784] == 1.0F));
    BOOST_TEST(labels.dtype() == DType::int64);
    BOOST_TEST(holds(labels, {9, 2}));
    folder.write("t10k-labels-idx1-ubyte", idx(8, {2}, "\x01\x0A"));
    BOOST_TEST(throws<FileError>(read, "label 1 is 10"));
    folder.write("t10k-labels-idx1-ubyte", idx(8, {1}, "\x01"));
    BOOST_TEST(throws<FileError>(read, "each of the 2 images"));
    folder.write("t10k-images-idx3-ubyte", idx(8, {1}, "\x01"));
    BOOST_TEST(throws<FileError>(read, "images-idx3-ubyte: expected uint8 images"));
}

BOOST_AUTO_TEST_CASE(cifar10_joins_its_batches) {
    const TemporaryFolder folder;
    for (char batch = 1; batch <= 5; ++batch) {
        std::string record = batch + std::string(3072, 0);
        record[1 + 2 * 1024 + 32 + batch] = 51;  // blue, in row 1
        const std::string name = "cifar-10-batches-bin/data_batch_" + std::to_string(batch) + ".bin";
        resize_file(folder.write(name, record), 10'000 * record.size());
    }
    const auto [images, labels] = cifar10(Split::train, {.folder = folder.path()});
    BOOST_TEST(images.shape() == (Shape{50'000, 3, 32, 32}));
    BOOST_TEST(holds(slice(labels, 0, 0, 50'000, 10'000), {1, 2, 3, 4, 5}));
    std::vector<double> expected(5 * 3072);
    for (std::size_t n = 0; n < 5; ++n) {
        expected[((n * 3 + 2) * 32 + 1) * 32 + n + 1] = 0.2;
    }
    BOOST_TEST(holds(slice(images, 0, 0, 50'000, 10'000), expected));
}

BOOST_AUTO_TEST_CASE(cifar10_names_what_is_wrong_with_its_files) {
    const TemporaryFolder folder;
    const auto refused = [&](const char* name, const std::string& bytes, std::string_view cause) {
        folder.write(name, bytes);
        return throws<FileError>([&] { cifar10(Split::test, {.folder = folder.path()}); }, cause);
    };
    const std::string record(3073, 9);
    BOOST_TEST(refused("readme.html", "", "test_batch.bin: no such file. Download"));
    BOOST_TEST(refused("test_batch", "\x80\x02}", "the Python version"));
    BOOST_TEST(refused("cifar-10-binary.tar.gz", "\x1F\x8B", "Unpack"));
    BOOST_TEST(refused("test_batch.bin", "", "it is empty"));
    BOOST_TEST(refused("test_batch.bin", record + record.substr(1), "test_batch.bin: it is cut off"));
    BOOST_TEST(refused("test_batch.bin", record + '\0', "CIFAR-100"));
    BOOST_TEST(refused("test_batch.bin", record + record, "it has 2 images"));
    BOOST_TEST(refused("test_batch.bin", record + std::string(9'999 * record.size(), '\xC8'), "label 1 is 200"));
}

BOOST_AUTO_TEST_CASE(gzip_may_be_padded_but_not_cut_off) {
    const TemporaryFolder folder;
    // With its header of 8 bytes, the second exactly fills a buffer.
    for (const std::int64_t length : {3, (1 << 17) - 8, 1 << 20}) {
        std::string whole = contents(write_gzip(folder.path() / "a.gz", idx(8, {length}, std::string(length, 7))));
        for (const std::size_t padding : {1, 512}) {
            const Tensor read = read_idx(folder.write("a.gz", whole + std::string(padding, '\0')));
            BOOST_TEST(holds(read, std::vector<double>(length, 7), 0));
        }
        for (std::size_t cut = 1; cut <= 12; ++cut) {
            const auto file = folder.write("a.gz", whole.substr(0, whole.size() - cut));
            BOOST_TEST(throws<FileError>([&] { read_idx(file); }, "cut off"));
        }
        whole[whole.size() - 8] ^= 1;
        BOOST_TEST(throws<FileError>([&] { read_idx(folder.write("a.gz", whole)); }, "damaged: incorrect data check"));
    }
}

BOOST_AUTO_TEST_SUITE_END()
