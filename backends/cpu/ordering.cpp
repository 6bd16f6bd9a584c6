// Shuffling and sorting, in the serial ways that suit a CPU.
#include <numeric>

#include "cpu/tuned_backend.hpp"
#include "general/arithmetic.hpp"

namespace fluxnn::detail::cpu {
namespace {

/// A number that sorts as the value does, with NaN last and both zeros alike.
template <class T>
std::uint64_t sort_key(T value) {
    constexpr std::uint64_t sign = std::uint64_t{1} << (8 * sizeof(T) - 1);
    if constexpr (std::is_floating_point_v<T>) {
        const auto bits =
            std::uint64_t{std::bit_cast<std::conditional_t<sizeof(T) == 4, std::uint32_t, std::uint64_t>>(value)};
        return is_nan(value) ? 2 * sign - 1 : value == 0 ? sign : value < 0 ? 2 * sign - 1 - bits : bits | sign;
    } else {
        return static_cast<std::uint64_t>(value) ^ (std::is_signed_v<T> ? sign : 0);
    }
}

struct Entry {
    std::uint64_t key;
    Index place;

    bool operator<(const Entry& other) const { return std::tie(key, place) < std::tie(other.key, other.place); }
};

/// Stable, a byte at a time from the lowest. Returns whichever array has the result.
Entry* sort_entries(Entry* entries, Entry* spare, Index count) {
    if (count < 100) {
        std::sort(entries, entries + count);
        return entries;
    }
    std::uint64_t differing = 0;
    std::for_each_n(entries, count, [&](const Entry& entry) { differing |= entry.key ^ entries->key; });
    for (int shift = 0; shift < 64; shift += 8) {
        if ((differing >> shift & 255) != 0) {
            std::array<Index, 256> starts{};
            std::for_each_n(entries, count, [&](const Entry& entry) { ++starts[entry.key >> shift & 255]; });
            std::exclusive_scan(starts.begin(), starts.end(), starts.begin(), Index{0});
            std::for_each_n(entries, count,
                            [&](const Entry& entry) { spare[starts[entry.key >> shift & 255]++] = entry; });
            std::swap(entries, spare);
        }
    }
    return entries;
}

template <class T>
class SortLines final : public Kernel {
public:
    SortLines(Tensor out, Tensor x, const op::Argsort& how)
        : out_(std::move(out)),
          x_(std::move(x)),
          how_(how),
          lines_(line_loop(how.axis, x_, out_)),
          length_(x_.shape()[how.axis]),
          workers_(workers_for(lines_.count, 16 * length_)),
          entries_(*this, 2 * length_, workers_) {}

private:
    void execute() override {
        const Offsets<2> steps{x_.strides()[how_.axis], out_.strides()[how_.axis]};
        const T* from = elements<T>(x_);
        auto* to = elements<Index>(out_);
        run_workers(workers_, [&](int worker) {
            Entry* entries = entries_.part(worker);
            const IndexRange share = share_of(lines_.count, worker, workers_);
            for (Index line = share.begin; line < share.end; ++line) {
                const Offsets<2> at = lines_.offsets(line);
                for (Index i = 0; i < length_; ++i) {
                    const std::uint64_t key = sort_key(from[at[0] + i * steps[0]]);
                    entries[i] = {how_.descending ? ~key : key, i};
                }
                const Entry* sorted = sort_entries(entries, entries + length_, length_);
                for (Index i = 0; i < length_; ++i) {
                    to[at[1] + i * steps[1]] = sorted[i].place;
                }
            }
        });
    }

    Tensor out_;
    Tensor x_;
    op::Argsort how_;
    StridedLoop<2> lines_;
    Index length_;
    int workers_;
    Scratch<Entry> entries_;
};

class SerialShuffle final : public Kernel {
public:
    explicit SerialShuffle(const OpCall& call) : out_(call.outputs[0]), uniform_(call.inputs[0]) {}

private:
    void execute() override {
        auto* order = elements<Index>(out_);
        const auto* numbers = elements<double>(uniform_);
        const Index count = out_.size();
        for (Index i = 0; i < count; ++i) {
            const Index target = shuffle_target(numbers[i], i);
            order[i] = i;
            std::swap(order[i], order[target]);
        }
    }

    Tensor out_;
    Tensor uniform_;
};

}  // namespace

std::unique_ptr<Kernel> prepare_argsort(const op::Argsort& how, const OpCall& call) {
    std::unique_ptr<Kernel> kernel;
    with_type(call.inputs[0].dtype(),
              [&]<class T>(T) { kernel = std::make_unique<SortLines<T>>(call.outputs[0], call.inputs[0], how); });
    return kernel;
}

std::unique_ptr<Kernel> prepare_shuffle(const OpCall& call) { return std::make_unique<SerialShuffle>(call); }

}  // namespace fluxnn::detail::cpu
