// Learns to predict one column of any CSV file from the others: a class if it holds labels, and otherwise a number.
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

Tensor finite_numbers(const Flags& flags, const Table& table, std::int64_t column, std::optional<double> missing) {
    Tensor x = table.numbers({column}, {.dtype = DType::float64, .missing = missing});
    if (max(abs(x) == INFINITY).item<bool>()) {
        throw FileError(flags.file, title_of(table, column) + " holds an infinity. Mend it, or pass --drop.");
    }
    return x;
}

Tensor rows_of(const Tensor& x, const Tensor& rows) { return gather(x, 0, x.rank() == 1 ? rows : unsqueeze(rows, 1)); }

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

/// The features that one column gives. It says what it did.
Tensors encode(const Flags& flags, const Table& table, std::int64_t column, const Tensor& training_rows) {
    const std::string title = "  " + title_of(table, column) + ": ";
    if (table.is_numeric(column)) {
        const Tensor x = finite_numbers(flags, table, column, NAN);
        const Tensor scaled = where(isnan(x), 0, Standardiser(x, training_rows)(x));
        const auto gaps = sum(isnan(x)).item<std::int64_t>();
        std::cout << title << "numbers"
                  << (gaps > 0 ? "; " + std::to_string(gaps) + " missing, flagged and set to the mean\n" : "\n");
        return gaps > 0 ? Tensors{scaled, f32(isnan(x))} : Tensors{scaled};
    }
    const auto [indices, categories] = table.labels(column, {.verbatim = true});
    const std::int64_t distinct = std::ssize(categories);
    if (distinct > std::min<std::int64_t>(100, table.rows() / 2)) {
        std::cout << title << "left out, since its " << distinct << " different texts look like names\n";
        return {};
    }
    std::cout << title << distinct << " categories\n";
    return {onehotbatch(indices, distinct)};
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

/// Text, or a few whole numbers.
bool holds_classes(const Flags& flags, const Table& table, std::int64_t column) {
    if (!table.is_numeric(column)) {
        return true;
    }
    const std::vector<double> values = finite_numbers(flags, table, column, {}).to_vector<double>();
    return std::set(values.begin(), values.end()).size() <= 20 &&
           std::ranges::all_of(values, [](double value) { return value == std::round(value); });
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
    const std::int64_t target = flags.target.empty() ? table.find(-1) : find_column(table, flags.target);
    std::cout << table.rows() << " rows; predicting " << title_of(table, target) << " from\n";
    const auto [training, held_out] = splitobs(arange(table.rows()), {.at = 0.8, .shuffle = true});
    const Tensor x = features_of(flags, table, target, training);

    if (flags.task.empty() ? holds_classes(flags, table, target) : flags.task == "classify") {
        const auto [y, classes] = table.labels(target, {.verbatim = flags.verbatim});
        const Chain model = fit(flags, rows_of(x, training), rows_of(y, training), std::ssize(classes));
        std::cout << classes.size() << " classes; held-out accuracy "
                  << accuracy(model(rows_of(x, held_out)), rows_of(y, held_out)) << '\n';
    } else {
        const Tensor raw = finite_numbers(flags, table, target, {});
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
    reading->add_flag("--verbatim", flags.verbatim, "Keep target labels apart that look alike");
    CLI11_PARSE(app, argc, argv);

    try {
        run(flags);
    } catch (const Error& error) {
        std::cerr << "error: " << error.what() << '\n';
        return 1;
    }
}
