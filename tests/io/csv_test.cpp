#include <cmath>
#include <fluxnn/csv.hpp>
#include <fluxnn/internal/os/files.hpp>

#include "support/check.hpp"

BOOST_AUTO_TEST_SUITE(csv_test)

using namespace fluxnn;
using namespace test;
using namespace std::string_literals;

namespace {

using Strings = std::vector<std::string>;

Table parse(std::string_view bytes, const CsvOptions& options = {}) {
    return read_csv(TemporaryFolder().write("table.csv", bytes), options);
}

Outcome refused(std::string_view bytes, std::string_view cause, const CsvOptions& options = {}) {
    return throws<FileError>([&] { parse(bytes, options).numbers(); }, cause);
}

std::string utf16(std::u16string_view words, bool big_endian) {
    std::string bytes;
    for (const char16_t unit : words) {
        bytes += {static_cast<char>(big_endian ? unit >> 8 : unit), static_cast<char>(big_endian ? unit : unit >> 8)};
    }
    return bytes;
}

}  // namespace

BOOST_AUTO_TEST_CASE(a_file_as_people_save_it_reads_like_the_clean_one) {
    for (const std::string& bytes : {
             "a,b,label\n1.5,2000.25,tea\n-2,10,café\n"s,
             "\xEF\xBB\xBF"
             "a,b,label\r\n1.5,2000.25,tea\r\n-2,10,café"s,
             "a,b,label\r1.5,2000.25,tea\r-2,10,café\r"s,
             "a,b,label\r\r\n1.5,2000.25,tea\r\r\n-2,10,café\r\r\n"s,
             "a;b;label\n1,5;2.000,25;tea\n−2;10;café\n"s,
             "a;b;label\n1,5;2\u00A0000,25;tea\n-2,0;10;café\n"s,
             "a\tb\tlabel\n15e-1\t2,000.25\ttea\n-2\t+10\tcafé\n"s,
             "\"A\", \"B\" , Label \n\"1.5\", \"2,000.25\", \" tea\"\n\n   \n-2, 10, café \n"s,
             "Drinks, 2024\n\na,b,label,\n1.5,2000.25,tea,\n-2,10,café,\n,,,\n"s,
             "Drinks,,\nExported,2024,\n,,\na,b,label\n1.5,2000.25,tea\n-2,10,café\n"s,
             "sep=:\na:b:label\n1.5:2000.25:tea\n-2:10:café\n"s,
             ",label,b,a,note\n0,tea,2000.25,1.5,\"one;\n\"\"two\"\"\"\n1,café,10,-2,5\" cup\n"s,
             utf16(u"\uFEFFa\tb\tlabel\r\n1,5\t2000,25\ttea\r\n-2\t10\tcafé\r\n", false),
             utf16(u"\uFEFFa,b,label\n1.5,2000.25,tea\n-2,10,café\n", true),
         }) {
        BOOST_TEST_CONTEXT(bytes) {
            const Table table = parse(bytes);
            BOOST_TEST(close(table.numbers({"a", "b"}), tensor({2, 2}, {1.5, 2000.25, -2, 10}), 0));
            const auto [indices, classes] = table.labels("label");
            BOOST_TEST(holds(indices, {1, 0}));
            BOOST_TEST(classes == (Strings{"café", "tea"}));
        }
    }
    BOOST_TEST(read_csv(data_file("files/european.csv")).strings(-1) == (Strings{"café \"A\"", "tea"}));
    BOOST_TEST(parse("a\n\x93\xFA\n", {.encoding = "SHIFT_JIS"}).strings("a") == Strings{"日"});
}

BOOST_AUTO_TEST_CASE(a_table_without_a_header_loses_no_row) {
    BOOST_TEST(holds(parse("1,2,3\n4,5,6\n").numbers({-1, 0}), {3, 1, 6, 4}));
    BOOST_TEST(holds(parse("1,5;2\n3,5;4\n").numbers(), {1.5, 2, 3.5, 4}));
    BOOST_TEST(holds(parse("1  2\n 3 4 \n", {.delimiter = ' '}).numbers(), {1, 2, 3, 4}));
    BOOST_TEST(parse("5.1,setosa\n4.9,virginica\n").rows() == 2);
    BOOST_TEST(parse("1,2,\n4,5,6\n").rows() == 2);
    BOOST_TEST(parse("x,y\nx,z\n").rows() == 2);
    BOOST_TEST(parse("7").rows() == 1);
    BOOST_TEST(parse("Title\n1,2\n", {.skip_lines = 1}).rows() == 1);
    BOOST_TEST(parse("0,1,2\n5,5,5\n", {.header = true}).columns() == (Strings{"0", "1", "2"}));
}

BOOST_AUTO_TEST_CASE(what_is_ambiguous_is_not_guessed) {
    BOOST_TEST(refused("a;b\n1.234;2\n", "line 2, column 1 (\"a\"): \"1.234\" could have"));
    BOOST_TEST(refused("a,b\n\"1,234\",2\n", "Set .decimal"));
    BOOST_TEST(holds(parse("a;b\n1.234;2\n", {.decimal = ','}).numbers(), {1234, 2}));
    BOOST_TEST(holds(parse("a;b\n1.234;2,5\n").numbers(), {1234, 2.5}));
    BOOST_TEST(holds(parse("a,b\n1.234,2\n").numbers(), {1.234, 2}));
    BOOST_TEST(refused("a;b\n1.5;2\n1,5;2\n", "line 3, column 1 (\"a\"): \"1,5\" has another decimal mark"));
    BOOST_TEST(refused("a\n1,5\n2,5\n", ".delimiter"));
    BOOST_TEST(refused("a,b\n1,2,3\n4,5,6\n", "line 1 fills 2 columns"));
    BOOST_TEST(refused("cat,1,\ndog,2,3\n", "line 1 fills 2 columns"));
    BOOST_TEST(refused("id,7\n1,2\n3,4\n", "Set .header"));
    BOOST_TEST(refused("0,1,2\n5,5,5\n", "Set .header"));
    BOOST_TEST(refused("land,2020,2021\nPeru,5,7\n", "Set .header"));
}

BOOST_AUTO_TEST_CASE(errors_name_the_line_the_column_and_the_cause) {
    BOOST_TEST(refused("a,b\n1,2\n\n3,\n", "table.csv: line 4, column 2 (\"b\"): the value is missing"));
    BOOST_TEST(refused("a\n1\n\"\"\n", "line 3, column 1 (\"a\"): the value is missing"));
    BOOST_TEST(refused("a,b\n1,NaN\n1,2\n", "missing"));
    BOOST_TEST(refused("\"a\nb\",c\n1,2\n1,3\n1,12kg\n", "line 5, column 2 (\"c\"): \"12kg\" is not a number"));
    BOOST_TEST(refused("a,b\n1,2\n3\n", "line 3, column 2: the row ends"));
    BOOST_TEST(refused("a,b\n1,2\n3,4,5\n", "line 3, column 3: the table has only 2"));
    BOOST_TEST(refused("a,b\n1,2\n3,\"4\n5,6\n", "line 3, column 2: its opening quote"));
    BOOST_TEST(refused("a,b\n1,2\n\"3\"x,4\n", "line 3, column 1: text follows"));
    BOOST_TEST(refused("a\n1e39\n", "float32 cannot hold"));
    BOOST_TEST(refused("a,b\n", "no rows"));
    BOOST_TEST(refused("", "no rows"));
    BOOST_TEST(refused("PK\3\4", "Save the sheet as CSV"));
    BOOST_TEST(refused("a,b\n1,2\n3,4\0\n"s, "line 3 has a NUL"));
    BOOST_TEST(throws<FileError>([] { parse("a,b\n1,2\n").numbers({"c"}); }, "no column \"c\", only \"a\", \"b\""));
    BOOST_TEST(throws<FileError>([] { parse("a,a\n1,2\n").numbers({"a"}); }, "several columns"));
    const TemporaryFolder folder;
    {
        detail::os::OutputFile huge(folder.path() / "huge.csv");
        huge.write_at(std::uint64_t{3} << 30, "\n");
        huge.commit();
    }
    BOOST_TEST(throws<FileError>([&] { read_csv(folder.path() / "huge.csv"); }, "2 GiB"));
}

BOOST_AUTO_TEST_CASE(numbers_take_the_type_and_filling_asked_for) {
    const Table table = parse("id,x,kind\n9007199254740993,?,a\n12.0,0.1,1\n3,1e-60,b\n");
    BOOST_TEST(table.numbers({"id"}, {.dtype = DType::int64}).to_vector<std::int64_t>() ==
               (std::vector<std::int64_t>{9007199254740993, 12, 3}));
    BOOST_TEST(holds(table.numbers({"x"}, {.dtype = DType::float64, .missing = NAN}), {NAN, 0.1, 1e-60}, 0));
    BOOST_TEST(holds(table.numbers({"x"}, {.missing = -1}), {-1, 0.1, 0}));
    BOOST_TEST(throws<FileError>([&] { table.numbers({"x"}, {.dtype = DType::int64, .missing = 0}); },
                                 "int64 cannot hold \"0.1\""));
    BOOST_TEST((table.is_numeric("x") && !table.is_numeric("kind")));
}

BOOST_AUTO_TEST_CASE(labels_become_classes) {
    const Table table = parse("n,pet,gap\n10,cat,a\n9,dog,\n10.0,Cat,b\n");
    BOOST_TEST(table.labels("n").classes == (Strings{"9", "10"}));
    BOOST_TEST(throws<FileError>([&] { table.labels("pet"); }, "\"Cat\" looks like \"cat\" on line 2"));
    for (const char* twins : {"a\nÉté\ne\u0301te\u0301\n", "a\nCat.\nＣａｔ\n"}) {
        BOOST_TEST(throws<FileError>([&] { parse(twins).labels("a"); }, "looks like"));
    }
    BOOST_TEST(parse("a\npère\npére\npere\n").labels("a").classes.size() == 3U);
    BOOST_TEST(holds(table.labels("pet", {.verbatim = true}).indices, {1, 2, 0}));
    BOOST_TEST(holds(table.labels("pet", {.classes = {"dog", "fox", "cat", "Cat"}}).indices, {2, 0, 3}));
    BOOST_TEST(throws<FileError>([&] { table.labels("pet", {.classes = {"cat"}}); }, "line 3, column 2"));
    BOOST_TEST(throws<FileError>([&] { table.labels("gap"); }, "the label is missing"));
}

BOOST_AUTO_TEST_CASE(missing_labels_make_no_class) {
    const Table table = parse("n,region\n10,NA\n-,none\n9,\nNA,EU\n");
    const Labels numbers = table.labels("n", {.missing = -1});
    BOOST_TEST((holds(numbers.indices, {1, -1, 0, -1}) && numbers.classes == Strings{"9", "10"}));
    BOOST_TEST(holds(table.labels("region", {.missing = -1}).indices, {-1, 1, -1, 0}));
    BOOST_TEST(holds(table.labels("region", {.verbatim = true, .missing = -1}).indices, {1, 2, -1, 0}));
    BOOST_TEST(holds(table.labels("region", {.classes = {"NA", "EU", "none"}, .missing = 7}).indices, {0, 2, 7, 1}));
}

BOOST_AUTO_TEST_CASE(two_delimiters_that_both_fit_are_ambiguous) {
    for (const char* bytes :
         {"1,Heat,Action|Crime\n2,Up,Comedy|Family\n", "1,red;green\n2,blue;red\n", "1;2|3\n4;5|6\n"}) {
        BOOST_TEST(refused(bytes, "Set .delimiter"));
    }
    BOOST_TEST(refused("tags\na|b\nc|d\n", ".delimiter", {.header = true}));
    BOOST_TEST(parse("id,genres\n1,Action|Crime\n2,Comedy|Family\n").strings(1).at(0) == "Action|Crime");
}

BOOST_AUTO_TEST_CASE(a_row_of_missing_values_inside_the_table_stays) {
    BOOST_TEST(holds(parse("a,b\n1,2\n,\n\n3,4\n,\n").numbers({}, {.missing = -1}), {1, 2, -1, -1, 3, 4}));
    BOOST_TEST(holds(parse("a\n1\n\n3\n\n").numbers({}, {.missing = -1}), {1, -1, 3}));
}

BOOST_AUTO_TEST_CASE(a_last_row_of_totals_is_not_taken_for_data) {
    for (const char* bytes : {"item,a\nx,1\ny,3\nz,5\nSumme,9\n", "item;a\nx;1,0\ny;3\nz;5\n;\nTOTAL:;9,1\n",
                              "a\n1\n3\n5\n9\n", "n,a,b\nx,1,2\ny,3,4\nz,5,9\nAll,9,5\n",
                              "n,a\nx,1\ny,3\nz,5\nTotal sales,9\nMean,3\n", "n,a\nx,1.00\ny,3.00\nz,5.00\n,9.01\n"}) {
        BOOST_TEST(refused(bytes, "Set .totals"));
        BOOST_TEST(holds(parse(bytes, {.totals = true}).numbers({"a"}), {1, 3, 5}));
    }
    BOOST_TEST(parse("a\n1\n3\n5\n9\n", {.totals = false}).rows() == 4);
    BOOST_TEST(parse("id,a\n1,1\n2,1\n3,1\n4,3\n").rows() == 4);
}

BOOST_AUTO_TEST_CASE(a_table_of_text_has_a_header_only_if_one_is_asked_for) {
    const char* bytes = "cat,animal\noak,tree\n";
    BOOST_TEST(throws<FileError>([&] { parse(bytes).rows(); }, "Set .header"));
    BOOST_TEST(throws<FileError>([&] { parse(bytes).strings(0); }, "Set .header"));
    BOOST_TEST(parse(bytes).strings("cat") == Strings{"oak"});
    BOOST_TEST(parse(bytes, {.header = false}).strings(0) == (Strings{"cat", "oak"}));
}

BOOST_AUTO_TEST_SUITE_END()
