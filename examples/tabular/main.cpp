// Learns to predict one column of any CSV file from the others: a class if it holds labels, and otherwise a number.
// Rows that lack it are left out.
//
//   tabular penguins.csv --target species
//   tabular houses.csv --target price --drop id
#include <CLI/CLI.hpp>
#include <charconv>
#include <cmath>
#include <fluxnn/fluxnn.hpp>
#include <iostream>
#include <set>

#include "model.hpp"

using namespace fluxnn;

namespace {

constexpr std::size_t most_classes = 20;  // with more different numbers, a column is a quantity

struct Flags {
    std::string file;
    std::string target;
    std::vector<std::string> drop;
    std::string task;
    int epochs = 50;
    std::uint64_t seed = 1;
    CsvOptions csv;
    bool verbatim = false;
};

/// A name in the header or, failing that, a position that counts from 1, as messages do.
std::int64_t find_column(const Table& table, const std::string& word) {
    std::int64_t position = 0;
    const char* end = word.data() + word.size();
    const bool is_position = std::from_chars(word.data(), end, position).ptr == end && position > 0;
    return table.find(is_position && std::ranges::count(table.columns(), word) == 0 ? Column(position - 1)
                                                                                    : Column(word));
}

std::string title_of(const Table& table, std::int64_t column) {
    const std::string& name = table.columns()[column];
    return name.empty() ? "column " + std::to_string(column + 1) : name;
}

/// A gap is NaN.
Tensor finite_numbers(const Flags& flags, const Table& table, std::int64_t column) {
    Tensor x = table.numbers({column}, {.dtype = DType::float64, .missing = NAN});
    if (max(abs(x) == INFINITY).item<bool>()) {
        throw FileError(flags.file, title_of(table, column) + " holds an infinity. Mend it, or pass --drop.");
    }
    return x;
}

/// None for a column of text, even one that is mostly numbers, as those of tickets are.
Tensor numbers_unless_text(const Flags& flags, const Table& table, std::int64_t column) {
    try {
        return table.is_numeric(column) ? finite_numbers(flags, table, column) : Tensor();
    } catch (const FileError& error) {
        // Any other complaint, such as an ambiguous decimal mark, is for the user to settle.
        if (!std::string_view(error.what()).ends_with("is not a number")) {
            throw;
        }
        std::cout << "  " << error.what() << ", so the column is read as text\n";
        return {};
    }
}

Tensor rows_of(const Tensor& x, const Tensor& rows) { return index_select(x, 0, rows); }

/// Shifts and scales a column so that its known values in the training rows have mean 0 and variance 1.
struct Standardiser {
    Standardiser(const Tensor& x, const Tensor& training_rows) {
        const Tensor sample = rows_of(x, training_rows);
        const Tensor known = !isnan(sample);
        const double count = std::max(sum(known).item<double>(), 1.0);
        centre = sum(where(known, sample, 0)).item<double>() / count;
        spread = std::sqrt(sum(where(known, square(sample - centre), 0)).item<double>() / count);
        spread = spread > 0 ? spread : 1;
    }
    Tensor operator()(const Tensor& x) const { return f32((x - centre) / spread); }

    double centre;
    double spread;
};

/// A gap is -1. Labels that look alike are kept apart, with a warning.
Labels categories_of(const Flags& flags, const Table& table, std::int64_t column) {
    try {
        return table.labels(column, {.verbatim = flags.verbatim, .missing = -1});
    } catch (const FileError& error) {
        std::cout << "  warning: " << error.what() << '\n';
        return table.labels(column, {.verbatim = true, .missing = -1});
    }
}

/// The features that one column gives. It says what it did.
Tensors encode(const Flags& flags, const Table& table, std::int64_t column, const Tensor& training_rows) {
    const std::string title = "  " + title_of(table, column) + ": ";
    if (const Tensor x = numbers_unless_text(flags, table, column); !x.is_none()) {
        const Tensor scaled = where(isnan(x), 0, Standardiser(x, training_rows)(x));
        const auto gaps = sum(isnan(x)).item<std::int64_t>();
        std::cout << title << "numbers"
                  << (gaps > 0 ? "; " + std::to_string(gaps) + " missing, flagged and set to the mean\n" : "\n");
        return gaps > 0 ? Tensors{scaled, f32(isnan(x))} : Tensors{scaled};
    }
    const std::int64_t distinct = std::ssize(table.labels(column, {.verbatim = true, .missing = -1}).classes);
    if (distinct > std::min<std::int64_t>(100, table.rows() / 2)) {
        std::cout << title << "left out, since its " << distinct << " different texts look like names\n";
        return {};
    }
    const auto [indices, categories] = categories_of(flags, table, column);
    const auto gaps = sum(indices < 0).item<std::int64_t>();
    std::cout << title << categories.size() << (categories.size() == 1 ? " category" : " categories")
              << (gaps > 0 ? "; " + std::to_string(gaps) + " missing, flagged\n" : "\n");
    return {onehotbatch(indices + 1, std::ssize(categories) + 1)};
}

Tensor features_of(const Flags& flags, const Table& table, std::int64_t target, const Tensor& training_rows) {
    std::set<std::int64_t> unused{target};
    for (const std::string& word : flags.drop) {
        unused.insert(find_column(table, word));
    }
    Tensors parts;
    for (std::int64_t column = 0; column < std::ssize(table.columns()); ++column) {
        if (!unused.contains(column)) {
            std::ranges::copy(encode(flags, table, column, training_rows), std::back_inserter(parts));
        }
    }
    if (parts.empty()) {
        throw FileError(flags.file, "no column is left to learn from");
    }
    return cat(parts, 1);
}

/// The column to predict.
struct Target {
    Tensor values;                       ///< int64 classes (N), or numbers (N, 1)
    std::vector<std::int64_t> rows{};    ///< those that have a value
    std::vector<std::string> classes{};  ///< empty for numbers
};

std::vector<std::int64_t> rows_where(const Tensor& mask) {
    std::vector<std::int64_t> rows;
    for (std::int64_t row = 0; const int holds : mask.to_vector<int>()) {
        if (holds != 0) {
            rows.push_back(row);
        }
        ++row;
    }
    return rows;
}

/// Text, or a few whole numbers. A word among many different numbers is more likely a slip than a label.
bool holds_classes(const Table& table, std::int64_t column, const Tensor& numbers) {
    if (numbers.is_none()) {
        const std::vector<std::string> cells = table.strings(column);
        return !table.is_numeric(column) || std::set(cells.begin(), cells.end()).size() <= most_classes;
    }
    std::vector<double> values = numbers.to_vector<double>();
    std::erase_if(values, [](double value) { return std::isnan(value); });
    return std::set(values.begin(), values.end()).size() <= most_classes &&
           std::ranges::all_of(values, [](double value) { return value == std::round(value); });
}

Target read_target(const Flags& flags, const Table& table, std::int64_t column) {
    const Tensor numbers = numbers_unless_text(flags, table, column);
    if (flags.task.empty() ? holds_classes(table, column, numbers) : flags.task == "classify") {
        const auto [indices, classes] = table.labels(column, {.verbatim = flags.verbatim, .missing = -1});
        return {indices, rows_where(indices >= 0), classes};
    }
    if (numbers.is_none()) {
        throw FileError(flags.file, title_of(table, column) +
                                        " holds text, which is no quantity. Mend it, or pass --task classify.");
    }
    return {numbers, rows_where(!isnan(numbers))};
}

Chain fit(const Flags& flags, const Tensor& x, const Tensor& y, std::int64_t outputs) {
    Chain model = tabular::make_model(x.shape()[1], outputs);
    const auto loss = [](const Chain& m, const Tensor& in, const Tensor& wanted) {
        return wanted.dtype() == DType::int64 ? logitcrossentropy(m(in), wanted) : mse(m(in), wanted);
    };
    TrainStep step(loss, model, setup(AdamW(3e-3, {.lambda = 1e-2}), model));
    const DataLoader batches(std::tuple{x, y}, {.batchsize = 32, .shuffle = true});
    for (int epoch = 0; epoch < flags.epochs; ++epoch) {
        for (const auto& [in, wanted] : batches) {
            step(in, wanted);
        }
    }
    return model;
}

void run(const Flags& flags) {
    seed(flags.seed);
    const Table table = read_csv(flags.file, flags.csv);
    if (table.rows() < 5) {
        throw FileError(flags.file, "at least five rows are needed");
    }
    const std::int64_t column = flags.target.empty() ? table.find(-1) : find_column(table, flags.target);
    const auto [raw, rows, classes] = read_target(flags, table, column);
    if (rows.size() < 5 || classes.size() == 1) {
        throw FileError(flags.file, title_of(table, column) + " needs five rows with a value, and two different ones");
    }
    if (const std::int64_t gaps = table.rows() - std::ssize(rows); gaps > 0) {
        std::cout << "left out " << gaps << " of " << table.rows() << " rows, for lack of " << title_of(table, column)
                  << '\n';
    }
    std::cout << rows.size() << " rows; predicting " << title_of(table, column) << " from\n";
    const auto [training, held_out] = splitobs(tensor<std::int64_t>({rows.size()}, rows), {.at = 0.8, .shuffle = true});
    const Tensor x = features_of(flags, table, column, training);

    if (!classes.empty()) {
        const Chain model = fit(flags, rows_of(x, training), rows_of(raw, training), std::ssize(classes));
        const Tensor scores = model(rows_of(x, held_out));
        const Tensor y = rows_of(raw, held_out);
        std::cout << classes.size() << " classes; held-out accuracy " << accuracy(scores, y) << '\n';
        if (classes.size() <= most_classes) {
            std::cout << ConfusionMatrix(classes).add(scores, y) << '\n';
        }
    } else {
        const Standardiser scale(raw, training);
        const Chain model = fit(flags, rows_of(x, training), rows_of(scale(raw), training), 1);
        const Tensor y = rows_of(scale(raw), held_out);
        const auto error = [&](const Tensor& guess) { return std::sqrt(mse(guess, y).item<double>()) * scale.spread; };
        std::cout << "held-out root mean square error " << error(model(rows_of(x, held_out)))
                  << "; guessing the mean gives " << error(zeros_like(y)) << '\n';
    }
}

}  // namespace

int main(int argc, char** argv) {
    Flags flags;
    CLI::App app("Trains a small network on a CSV file, and tests it on a fifth of the rows.");
    app.add_option("file", flags.file, "The CSV file")->required();
    app.add_option("--target", flags.target, "The column to predict, by name or from 1 (default: the last)");
    app.add_option("--drop", flags.drop, "Columns to leave out");
    app.add_option("--task", flags.task, "By default, classify text or up to 20 whole numbers")
        ->check(CLI::IsMember({"classify", "regress"}));
    app.add_option("--epochs", flags.epochs)->check(CLI::PositiveNumber)->capture_default_str();
    app.add_option("--seed", flags.seed)->capture_default_str();

    CLI::App* reading = app.add_option_group("Reading", "For when a message asks to set .header, .decimal and so on");
    reading->add_option("--delimiter", flags.csv.delimiter, "The character between fields");
    reading->add_option("--decimal", flags.csv.decimal, "The decimal mark");
    reading->add_option("--header", flags.csv.header, "Whether the first row names the columns: yes or no");
    reading->add_option("--skip-lines,--skip_lines", flags.csv.skip_lines, "The number of lines above the table");
    reading->add_option("--encoding", flags.csv.encoding, "Such as SHIFT_JIS");
    reading->add_flag("--verbatim", flags.verbatim, "Take labels as they are, even those that look alike or say NA");
    CLI11_PARSE(app, argc, argv);

    try {
        run(flags);
    } catch (const Error& error) {
        std::cerr << "error: " << error.what() << '\n';
        return 1;
    }
}
