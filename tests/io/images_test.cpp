// The samples come from Pillow, through interop/make_samples.py.
#include <zlib.h>

#include <fluxnn/fluxnn.hpp>

#include "api/misuse.hpp"
#include "support/files.hpp"

BOOST_AUTO_TEST_SUITE(images_test)

using namespace fluxnn;
using namespace test;
using namespace std::string_literals;

namespace {

std::filesystem::path sample(const std::string& name) { return data_file("files/" + name); }

std::string big_endian(std::uint32_t value, int count) {
    std::string bytes;
    while (count-- > 0) {
        bytes += static_cast<char>(value >> (8 * count));
    }
    return bytes;
}

std::string chunk(const std::string& type_and_data) {
    const auto checksum = crc32_z(0, reinterpret_cast<const Bytef*>(type_and_data.data()), type_and_data.size());
    return big_endian(type_and_data.size() - 4, 4) + type_and_data + big_endian(checksum, 4);
}

/// Big-endian EXIF data whose one entry is an orientation, of the type SHORT (3) or LONG (4).
std::string exif(int type, int orientation) {
    return "MM\0*\0\0\0\x08\0\1\1\x12"s + big_endian(type, 2) + big_endian(1, 4) +
           big_endian(type == 3 ? orientation << 16 : orientation, 4) + big_endian(0, 4);
}

std::string exif_segment(const std::string& tiff) {
    return "\xFF\xE1" + big_endian(tiff.size() + 8, 2) + "Exif\0\0"s + tiff;
}

}  // namespace

BOOST_AUTO_TEST_CASE(images_keep_their_depth_and_stand_upright) {
    BOOST_TEST(close(read_image(sample("grey16.png"), {.channels = 0}),
                     tensor({1, 2, 2}, {0, 1 / 65535.0, 32768 / 65535.0, 1}), 1e-7));
    BOOST_TEST(read_image(sample("grey16.png")).shape() == (Shape{3, 2, 2}));
    std::vector<double> white_top(128, 0);
    std::fill_n(white_top.begin(), 64, 1);
    for (const char* name : {"white-top.png", "white-top.jpg"}) {
        BOOST_TEST(close(read_image(sample(name), {.channels = 1}), tensor({1, 16, 8}, white_top), 0));
    }
}

BOOST_AUTO_TEST_CASE(images_are_written_scaled_and_cropped) {
    const TemporaryFolder folder;
    const auto file = folder.path() / "a.png";
    write_png(file, values({4, 1, 2}, {0, 0.2, 0.4, 0.6, -1, 2, NAN, 1}));
    BOOST_TEST(holds(read_image(file, {.channels = 4}), {0, 0.2, 0.4, 0.6, 0, 1, 0, 1}));
    BOOST_TEST(holds(read_image(file), {0, 0.2, 0.4, 0.6, 0, 1}));
    write_png(file, values({1, 4}, {0, 51, 102, 255}, DType::uint8));
    BOOST_TEST(holds(read_image(file, {.channels = 1, .size = {1, 2}}), {0.2, 0.4}));
    // Halving weighs the cells 1, 3, 3, 1, less those past the edge.
    BOOST_TEST(holds(read_image(file, {.channels = 1, .size = {1, 2}, .stretch = true}), {1.0 / 7, 4.4 / 7}));
    BOOST_TEST(throws<ShapeError>([&] { write_png(file, zeros({8, 8, 3})); }, "permutedims"));
    BOOST_TEST(throws<ArgumentError>([&] { read_image(file, {.size = 0}); }, "(height, width)"));
}

BOOST_AUTO_TEST_CASE(a_batch_is_written_as_a_grid) {
    const TemporaryFolder folder;
    const auto file = folder.path() / "a.png";
    const auto bytes = [&] { return read_image(file, {.channels = 0}) * 255; };
    const Tensor batch = values({3, 1, 1, 2}, {1, 2, 3, 4, 5, 6}, DType::uint8);
    write_png_grid(file, batch, {.columns = 2, .padding = 1, .pad_value = 9.0 / 255});
    BOOST_TEST(close(bytes(), tensor({1, 5, 7}, {9, 9, 9, 9, 9, 9, 9,  //
                                                 9, 1, 2, 9, 3, 4, 9,  //
                                                 9, 9, 9, 9, 9, 9, 9,  //
                                                 9, 5, 6, 9, 9, 9, 9,  //
                                                 9, 9, 9, 9, 9, 9, 9})));
    const Tensor colour = randint(0, 256, {2, 3, 2, 3}, on_device(DType::uint8));
    write_png_grid(file, colour, {.padding = 0});
    BOOST_TEST(close(bytes(), f32(cat(unstack(colour), -1))));
    BOOST_TEST(throws<ShapeError>([&] { write_png(file, zeros({2, 8, 8, 3})); }, "{0, 3, 1, 2}"));
    BOOST_TEST(throws<ShapeError>([&] { write_png_grid(file, batch, {.padding = 1 << 19}); }, "too large"));
    BOOST_TEST(throws<ArgumentError>([&] { write_png_grid(file, batch, {.columns = 0}); }, "at least 1 column"));
    BOOST_TEST(throws<ArgumentError>([&] { write_png_grid(file, batch, {.pad_value = NAN}); }, "pad_value"));
}

BOOST_AUTO_TEST_CASE(an_image_folder_ignores_strays) {
    const TemporaryFolder folder;
    BOOST_TEST(throws<FileError>([&] { ImageFolder{folder.path()}; }, "cat/1.jpg"));
    BOOST_TEST(throws<FileError>([&] { ImageFolder{folder.path() / "none"}; }, "No such file"));
    folder.write("dog/A.JPEG", contents(sample("white-top.jpg")));
    folder.write("cat/deep/b.PNG", contents(sample("grey16.png")));
    folder.write("dog/broken.jpg", "<html>");
    for (const char* stray : {"top.png", "cat/Thumbs.db", "cat/._b.png", "__MACOSX/cat/b.png", "notes/a.txt"}) {
        folder.write(stray, "stray");
    }
    create_directory_symlink(folder.path(), folder.path() / "cat" / "loop");
    const ImageFolder images(folder.path() / "", {.size = 4});
    BOOST_TEST(images.classes() == (std::vector<std::string>{"cat", "dog"}));
    BOOST_TEST((images.size() == 3 && images.skipped().size() == 3U));
    for (const int i : {0, 1}) {
        const auto [image, label] = images[i];
        BOOST_TEST((image.shape() == Shape{3, 4, 4} && label == i));
    }
    BOOST_TEST(throws<FileError>([&] { images[2]; }, "broken.jpg: it is neither PNG nor JPEG"));
    BOOST_TEST(std::get<1>(ImageFolder(folder.path(), {}, {"dog", "fox", "cat"})[0]) == 2);
    BOOST_TEST(throws<FileError>([&] { ImageFolder(folder.path(), {}, {"dog"}); }, "\"cat\" is not one"));
}

BOOST_AUTO_TEST_CASE(the_first_orientation_counts_however_it_is_stored) {
    const TemporaryFolder folder;
    const auto shape = [&](const std::string& bytes) { return read_image(folder.write("a", bytes)).shape(); };
    const Shape upright{3, 8, 16};
    const Shape turned{3, 16, 8};
    const std::string jpeg = contents(sample("white-top.jpg")).substr(2);  // with a segment that turns it
    BOOST_TEST(shape("\xFF\xD8" + exif_segment(exif(3, 1)) + jpeg) == upright);
    BOOST_TEST(shape("\xFF\xD8" + exif_segment(exif(4, 6)) + exif_segment(exif(3, 1)) + jpeg) == turned);
    BOOST_TEST(shape("\xFF\xD8" + exif_segment(exif(3, 9)) + jpeg) == upright);
    BOOST_TEST(shape("\xFF\xD8" + exif_segment("junk") + jpeg) == upright);

    write_png(folder.path() / "a", zeros({8, 16}));
    std::string png = contents(folder.path() / "a");
    BOOST_TEST(shape(png) == upright);
    BOOST_TEST(shape(png.insert(png.find("IEND") - 4, chunk("eXIf" + exif(4, 8)))) == turned);
}

BOOST_AUTO_TEST_CASE(damaged_images_are_refused) {
    const TemporaryFolder folder;
    const auto refused = [&](const std::string& bytes, std::string_view cause) {
        return throws<FileError>([&] { read_image(folder.write("a", bytes)); }, cause);
    };
    for (const char* name : {"white-top.png", "white-top.jpg"}) {
        const std::string whole = contents(sample(name));
        for (std::size_t size = 8; size < whole.size(); ++size) {
            BOOST_TEST(refused(whole.substr(0, size), "cut off"));
        }
    }
    const std::string png = contents(sample("grey16.png"));
    std::string flipped = png;
    flipped[png.find("IEND") - 5] ^= 1;
    BOOST_TEST(refused(flipped, "IDAT: CRC error"));
    const auto with_width = [&](std::uint32_t width) {
        return png.substr(0, 8) + chunk("IHDR" + big_endian(width, 4) + png.substr(20, 9)) + png.substr(33);
    };
    BOOST_TEST(refused(with_width(8'000'000), "too short for 8000000 x 2"));
    BOOST_TEST(refused(with_width(1 << 30), "the limit is 134217728"));
    std::string jpeg = contents(sample("white-top.jpg"));
    BOOST_TEST(refused(jpeg.replace(jpeg.find("\xFF\xC0") + 5, 4, "\x10\0\x10\0"s), "too short for 4096 x 4096"));
}

BOOST_AUTO_TEST_CASE(chunks_that_make_no_pixels_may_be_large_or_damaged) {
    const TemporaryFolder folder;
    std::string png = contents(sample("grey16.png"));
    std::string note = chunk("tEXtnote\0"s + std::string(9'000'000, 'x'));
    note.back() ^= 1;
    png.insert(33, note + chunk("iCCPjunk") + chunk("gAMA" + big_endian(20'000, 4)));
    BOOST_TEST(close(read_image(folder.write("a", png)), read_image(sample("grey16.png")), 0));
}

BOOST_AUTO_TEST_CASE(an_image_may_be_as_wide_as_the_limit) {
    const TemporaryFolder folder;
    write_png(folder.path() / "a", ones({1, 1 << 20}));
    BOOST_TEST(sum(read_image(folder.path() / "a", {.channels = 1})).item<int>() == 1 << 20);
}

BOOST_AUTO_TEST_CASE(what_is_no_image_is_not_written) {
    const TemporaryFolder folder;
    const TensorBoardLogger logger(folder.path() / "run");
    const auto check = [&](bool valid, const Tensor& x) {
        judge(detail::text("write_png of ", x), valid, [&] { write_png(folder.path() / "a", x); });
        judge(detail::text("logging ", x), valid, [&] { logger.image("x", x, 0); });
    };
    for (const DType dtype : {DType::float32, DType::float64, DType::uint8, DType::boolean, DType::int64}) {
        check(dtype != DType::int64, ones({2, 3}, on_device(dtype)));
    }
    check(true, broadcast_to(ones({}, on_device()), {2, 3}));
    check(false, Tensor());
    for (const Shape& shape : {Shape(), Shape{0, 3}, Ints::filled(max_rank, 1)}) {
        check(false, ones(shape, on_device()));
    }
    for (const Shape& shape : {Shape{2, 3}, Shape{huge / 4, 1, 2, 2}}) {
        check(false, ones(shape, {.device = Device::shape_only()}));
    }
}

BOOST_AUTO_TEST_CASE(a_jpeg_that_is_cut_before_an_end_marker_is_refused) {
    const TemporaryFolder folder;
    for (const char* name : {"white-top.jpg", "progressive.jpg"}) {
        const std::string whole = contents(sample(name));
        const Tensor image = read_image(sample(name));
        for (std::size_t kept = whole.find("\xFF\xDA"); kept < whole.size() - 2; ++kept) {
            const auto file = folder.write("cut.jpg", whole.substr(0, kept) + "\xFF\xD9");
            BOOST_TEST((throws<FileError>([&] { read_image(file); }) || close(read_image(file), image, 0)),
                       name << " at " << kept);
        }
    }
}

BOOST_AUTO_TEST_SUITE_END()
