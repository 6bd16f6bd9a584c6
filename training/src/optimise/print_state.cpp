// An optimiser's state as a table for each rule, with a row for each parameter.
#include <fluxnn/internal/tensors.hpp>
#include <fluxnn/internal/text.hpp>
#include <fluxnn/internal/transformed.hpp>
#include <fluxnn/internal/updater.hpp>

#include <iomanip>

#include "text_table.hpp"

namespace fluxnn {

using namespace detail;

namespace {

/// A step count in full, and anything else to six digits.
std::string cell_of(const Tensor& number, std::string_view name) {
    if (number.is_none() || !has_data(number)) {
        return "";
    }
    return text(std::setprecision(name == "steps" ? 17 : 6), number.item<double>());
}

/// Adds the stage's rate, its count of steps, any other number that has been adjusted, and a user's rule's numbers.
void add_columns(std::vector<TextRow>& rows, const std::vector<Stage>& stages, const std::vector<Updater::Slot>& slots,
                 std::size_t position) {
    const Stage& stage = stages[position];
    const auto add = [&](std::string_view name, const std::string& unremarkable, const auto& number_of) {
        const TextRow cells =
            transformed(slots, [&](const Updater::Slot& slot) { return cell_of(number_of(slot), name); });
        if (std::ranges::all_of(cells, [&](const std::string& cell) { return cell.empty() || cell == unremarkable; })) {
            return;
        }
        rows[0].push_back(stages.size() > 1 ? text(stage.name, '.', name) : text(name));
        for (std::size_t i = 0; i < cells.size(); ++i) {
            rows[i + 1].push_back(cells[i]);
        }
    };
    for (const NumberField& field : stage.fields) {
        const bool always = field.name == "eta" || field.name == "steps";
        add(field.name, always ? "" : text(stage.numbers.*field.member),
            [&](const Updater::Slot& slot) { return number_view(slot.items[position].numbers, field.member); });
    }
    if (stage.custom.apply) {
        for (const auto& entry : slots.front().arrays[position]) {
            add(entry.first, "", [&](const Updater::Slot& slot) {
                const auto found = slot.arrays[position].find(entry.first);
                return found != slot.arrays[position].end() && found->second.rank() == 0 ? found->second : Tensor();
            });
        }
    }
}

void print_rule(std::ostream& out, const Optimiser& rule, const std::vector<Updater::Slot>& slots) {
    out << rule << text(" on ", slots.size(), slots.size() == 1 ? " array" : " arrays");
    if (slots.empty()) {
        return;
    }
    std::vector<TextRow> rows{TextRow{"  parameter", "shape"}};
    for (const Updater::Slot& slot : slots) {
        rows.push_back({"  " + slot.path, text(slot.parameter.shape())});
    }
    for (std::size_t position = 0; position < rule.recipe().stages.size(); ++position) {
        add_columns(rows, rule.recipe().stages, slots, position);
    }
    for (std::size_t i = 0; i < slots.size(); ++i) {
        rows[i + 1].emplace_back(slots[i].frozen ? "frozen" : "");
    }
    print_aligned(out << '\n', rows, 2);
}

}  // namespace

std::ostream& operator<<(std::ostream& out, const OptimiserState& state) {
    const Updater& updater = state.updater();
    for (std::size_t rule = 0; rule < updater.rules().size(); ++rule) {
        std::vector<Updater::Slot> own = updater.slots();
        std::erase_if(own, [&](const Updater::Slot& slot) { return slot.rule != rule; });
        print_rule(out << (rule > 0 ? "\n" : ""), updater.rules()[rule], own);
    }
    return out;
}

}  // namespace fluxnn
