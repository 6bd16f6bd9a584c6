#include <zlib.h>

#include <fluxnn/data_loader.hpp>
#include <fluxnn/datasets.hpp>
#include <fluxnn/internal/tensors.hpp>

#include "support/check.hpp"
#include "support/epochs.hpp"

using namespace fluxnn;
using namespace test;
using namespace std::string_literals;

BOOST_AUTO_TEST_SUITE(data_test)

namespace {

using Numbers = std::vector<double>;

struct Squares {
    std::int64_t size() const { return 100; }
    Tensor operator[](std::int64_t i) const { return tensor({2}, {i, i * i}); }
};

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
    gzFile file = gzopen(path.c_str(), mode);
    gzwrite(file, bytes.data(), bytes.size());
    gzclose(file);
    return path;
}

}  // namespace

BOOST_AUTO_TEST_CASE(batches_slice_axis_0_of_every_tensor) {
    const Tensor x = values({5, 2}, {0, 1, 2, 3, 4, 5, 6, 7, 8, 9});
    std::vector<Tensor> seen;
    for (const auto& [a, b] : DataLoader(std::tuple{x, arange(5)}, {.batchsize = 2, .device = device()})) {
        seen.insert(seen.end(), {a, b});
    }
    BOOST_TEST_REQUIRE(seen.size() == 6U);
    BOOST_TEST(holds(seen[2], {4, 5, 6, 7}));
    BOOST_TEST(close(seen[5], values({1}, {4}, DType::int64)));
    BOOST_TEST(seen[5].device() == device());
    BOOST_TEST(DataLoader(x, {.batchsize = 2, .partial = false}).size() == 2);
    BOOST_TEST(epoch_of(DataLoader(x, {.batchsize = 3, .partial = false})) == (Numbers{0, 1, 2, 3, 4, 5}));
    BOOST_TEST(epoch_of(DataLoader(zeros({0, 3}), {.shuffle = true})).empty());
    static_assert(std::ranges::input_range<DataLoader<Tensor>>);
}

BOOST_AUTO_TEST_CASE(batches_do_not_depend_on_layout_or_strides) {
    const Tensor x = rand({7, 3, 4}, on_device());
    const DataLoaderOptions options{.batchsize = 3, .shuffle = true, .seed = 1};
    const Numbers expected = epoch_of(DataLoader(x, options));
    const Tensor strided = detail::sliced_view(zeros({7, 3, 8}, on_device()), 2, 0, 4, 2);
    copyto(strided, x);
    BOOST_TEST(epoch_of(DataLoader(strided, options)) == expected);
    BOOST_TEST(epoch_of(DataLoader(detail::with_layout(x, Layout::channels_last), options)) == expected);
}

BOOST_AUTO_TEST_CASE(order_is_a_function_of_seed_and_epoch) {
    const Tensor x = arange(50, on_device());
    const DataLoader loader(x, {.batchsize = 8, .shuffle = true, .seed = 3});
    const Numbers first = epoch_of(loader);
    const Numbers second = epoch_of(loader);
    BOOST_TEST((loader.position() == DataPosition{2, 0}));
    BOOST_TEST(first != second);
    BOOST_TEST(std::ranges::is_permutation(second, x.to_vector<double>()));
    BOOST_TEST(epoch_of(DataLoader(x, {.batchsize = 8, .shuffle = true, .seed = 4})) != first);
    BOOST_TEST(Rng().state().draws == 0U);

    loader.seek(0);
    BOOST_TEST((*loader.begin()).shape() == Shape{8});
    BOOST_TEST((loader.position() == DataPosition{0, 1}));
    BOOST_TEST(epoch_of(loader) == second);
    loader.seek(1, 2);
    BOOST_TEST(epoch_of(loader) == Numbers(second.begin() + 16, second.end()));

    const Numbers drawn = epoch_of(DataLoader(x, {.shuffle = true}));
    BOOST_TEST(epoch_of(DataLoader(x, {.shuffle = true})) != drawn);
    seed(0);
    BOOST_TEST(epoch_of(DataLoader(x, {.shuffle = true})) == drawn);
}

BOOST_AUTO_TEST_CASE(bad_loaders_are_refused) {
    BOOST_TEST(throws<ShapeError>([] { DataLoader(std::tuple{zeros({3, 2}), zeros({4})}); }, "(3, 2) and (4)"));
    BOOST_TEST(throws<ShapeError>([] { DataLoader(zeros({})); }, "no axes"));
    BOOST_TEST(throws<ArgumentError>([] { DataLoader(zeros({3}), {.batchsize = 0}); }, "batchsize"));
    BOOST_TEST(throws<ArgumentError>([] { DataLoader(zeros({3})).seek(0, 4); }, "3 batches"));
    const DataLoader ragged(std::vector{zeros({2}), zeros({3})}, {.batchsize = 2});
    BOOST_TEST(throws<ShapeError>([&] { ragged.begin(); }, "observation 1, which is float32(3)"));
}

BOOST_AUTO_TEST_CASE(splitobs_keeps_observations_together) {
    const Tensor x = arange(10, on_device());
    const auto [head, tail] = splitobs(x, {.at = 0.8});
    BOOST_TEST(head.size() == 8);
    BOOST_TEST(holds(tail, {8, 9}));
    const auto [train, held_out] = splitobs(std::tuple{x, x}, {.at = 0.5, .shuffle = true});
    BOOST_TEST(close(std::get<0>(train), std::get<1>(train)));
    Numbers all = std::get<0>(train).to_vector<double>();
    std::ranges::copy(std::get<1>(held_out).to_vector<double>(), std::back_inserter(all));
    BOOST_TEST((std::ranges::is_permutation(all, x.to_vector<double>()) && !std::ranges::is_sorted(all)));
    const auto [most, rest] = splitobs(Squares(), {.at = 0.9});
    BOOST_TEST(most.size() == 90);
    BOOST_TEST(holds(*DataLoader(rest).begin(), {90, 8100}));
    BOOST_TEST(throws<ArgumentError>([&] { splitobs(x, {.at = 80}); }, "fraction"));
}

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

BOOST_AUTO_TEST_SUITE_END()
