#include <fluxnn/csv.hpp>
#include <fluxnn/text_file.hpp>

#include "support/check.hpp"

BOOST_AUTO_TEST_SUITE(text_test)

using namespace fluxnn;
using namespace test;

BOOST_AUTO_TEST_CASE(line_ends_and_marks_are_made_plain) {
    const TemporaryFolder folder;
    BOOST_TEST(read_text(folder.write("a", "\xEF\xBB\xBFone\r\ntwo\rcafé\r")) == "one\ntwo\ncafé\n");
    BOOST_TEST(read_text(folder.write("a", "caf\xE9"), {.encoding = "windows-1252"}) == "café");
    BOOST_TEST(throws<FileError>([&] { read_text(folder.write("a", "Köln\nMalm\xF6\n")); }, "line 2 is not UTF-8"));
    BOOST_TEST(throws<FileError>([&] { read_text(folder.write("a", "\xE3\xEE")); }, ".encoding = \"windows-1252\""));
    BOOST_TEST(read_text(folder.write("a", ""), {.encoding = "WINDOWS-1255"}).empty());
}

// The bytes are those of Python's codecs.
BOOST_AUTO_TEST_CASE(a_last_letter_that_could_take_an_accent_is_kept) {
    const TemporaryFolder folder;
    BOOST_TEST(read_text(folder.write("a", "\xF9\xEC\xE5\xE1"), {.encoding = "WINDOWS-1255"}) ==
               "\u05E9\u05DC\u05D5\u05D1");
    BOOST_TEST(read_text(folder.write("a", "Vi\xEAt Nam"), {.encoding = "WINDOWS-1258"}) == "Viêt Nam");
    const Table table = read_csv(folder.write("a", "n,city\n1,H\xF4 Chi"), {.encoding = "WINDOWS-1258"});
    BOOST_TEST(table.strings("city").at(0) == "Hô Chi");
}

BOOST_AUTO_TEST_SUITE_END()
