// A tensor as rows of numbers, with each column's decimal points in line.
#include <fluxnn/internal/tensors.hpp>

#include <algorithm>
#include <locale>
#include <sstream>

namespace fluxnn {

using namespace detail;

namespace {

constexpr Index shown_at_each_end = 3;
constexpr Index gap = -1;  ///< stands for the positions that are left out

/// A number, split where its fraction begins.
struct Entry {
    std::string text;
    std::size_t whole;
};

class Table {
public:
    /// The numbers follow the format of `out`.
    Table(std::ostream& out, const Tensor& x) : out_(out) {
        constexpr Index longest_whole_axis = 20;
        constexpr Index most_values = 1000;
        Index values = 1;
        for (const Index length : x.shape()) {
            values *= length > longest_whole_axis ? 2 * shown_at_each_end : length;
        }
        for (const Index length : x.shape()) {
            const bool is_whole = length <= (values > most_values ? 2 * shown_at_each_end + 1 : longest_whole_axis);
            std::vector<Index>& shown = positions_.emplace_back();
            for (Index i = 0; i < length; ++i) {
                if (!is_whole && i == shown_at_each_end) {
                    shown.push_back(gap);
                    i = length - shown_at_each_end;
                }
                shown.push_back(i);
            }
        }
        widths_.resize(positions_.empty() ? 1 : positions_.back().size());
        collect(x, 0, 0);
    }

    void print(std::size_t axis = 0) {
        if (positions_.empty()) {
            out_ << entries_.front().text;
            return;
        }
        const std::vector<Index>& shown = positions_[axis];
        const std::size_t inner_axes = positions_.size() - 1 - axis;
        const std::string new_row =
            std::string(std::min<std::size_t>(inner_axes, 2), '\n') + std::string(axis + 1, ' ');
        out_ << '[';
        for (std::size_t i = 0; i < shown.size(); ++i) {
            const bool is_last = i + 1 == shown.size();
            if (shown[i] == gap) {
                out_ << "...," << (inner_axes > 0 ? new_row : " ");
            } else if (inner_axes > 0) {
                print(axis + 1);
                out_ << (is_last ? "" : ',' + new_row);
            } else {
                const Entry& entry = entries_[printed_++];
                out_ << std::string(widths_[i].whole - entry.whole, ' ') << entry.text << (is_last ? "" : ", ")
                     << std::string(widths_[i].fraction - (entry.text.size() - entry.whole), ' ');
            }
        }
        out_ << ']';
    }

private:
    struct Widths {
        std::size_t whole = 0;
        std::size_t fraction = 0;
    };

    void collect(const Tensor& x, std::size_t axis, std::size_t column) {
        if (axis == positions_.size()) {
            add(x, widths_[column]);
            return;
        }
        for (std::size_t i = 0; i < positions_[axis].size(); ++i) {
            if (const Index position = positions_[axis][i]; position != gap) {
                collect(strided_view(x, x.shape().from(1), x.strides().from(1), position * x.strides()[0]), axis + 1,
                        i);
            }
        }
    }

    void add(const Tensor& number, Widths& widths) {
        std::ostringstream digits;
        digits.imbue(out_.getloc());
        digits.flags(out_.flags());
        digits.precision(out_.precision());
        is_floating(number.dtype()) ? digits << number.item<double>() : digits << number.item<std::int64_t>();
        const std::string text = digits.str();
        const char point = std::use_facet<std::numpunct<char>>(out_.getloc()).decimal_point();
        const std::size_t whole = std::min({text.find(point), text.find('e'), text.size()});
        widths = {std::max(widths.whole, whole), std::max(widths.fraction, text.size() - whole)};
        entries_.push_back({text, whole});
    }

    std::ostream& out_;
    std::vector<std::vector<Index>> positions_;  ///< those that are shown, for each axis
    std::vector<Entry> entries_;                 ///< in row-major order
    std::vector<Widths> widths_;                 ///< for each column
    std::size_t printed_ = 0;
};

}  // namespace

std::ostream& operator<<(std::ostream& out, const Tensor& x) {
    if (x.is_none()) {
        return out << "none";
    }
    out << x.dtype() << x.shape();
    if (x.device() != Device::cpu()) {
        out << " on " << x.device();
    }
    if (has_data(x)) {
        Table table(out, x.device() == Device::cpu() ? x : copy_to_device(x, Device::cpu()));
        out << (x.rank() < 2 ? ' ' : '\n');
        table.print();
    }
    return out;
}

}  // namespace fluxnn
