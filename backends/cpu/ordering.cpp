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
std::unique_ptr<Kernel> line_sorter(const Tensor& out, const Tensor& x, const op::Argsort& how) {
    const StridedLoop<2> lines = line_loop(how.axis, x, out);
    const Offsets<2> steps{x.strides()[how.axis], out.strides()[how.axis]};
    const Index length = x.shape()[how.axis];
    const int workers = workers_for(lines.count, 16 * length);
    auto kernel = std::make_unique<ClosureKernel>();
    const Scratch<Entry> room(*kernel, 2 * length, workers);
    kernel->work = [=] {
        const T* from = elements<T>(x);
        auto* to = elements<Index>(out);
        run_workers(workers, [&](int worker) {
            Entry* entries = room.part(worker);
            const IndexRange share = share_of(lines.count, worker, workers);
            for (Index line = share.begin; line < share.end; ++line) {
                const Offsets<2> at = lines.offsets(line);
                for (Index i = 0; i < length; ++i) {
                    const std::uint64_t key = sort_key(from[at[0] + i * steps[0]]);
                    entries[i] = {how.descending ? ~key : key, i};
                }
                const Entry* sorted = sort_entries(entries, entries + length, length);
                for (Index i = 0; i < length; ++i) {
                    to[at[1] + i * steps[1]] = sorted[i].place;
                }
            }
        });
    };
    return kernel;
}

}  // namespace

std::unique_ptr<Kernel> prepare_argsort(const op::Argsort& how, const OpCall& call) {
    std::unique_ptr<Kernel> kernel;
    with_type(call.inputs[0].dtype(),
              [&]<class T>(T) { kernel = line_sorter<T>(call.outputs[0], call.inputs[0], how); });
    return kernel;
}

std::unique_ptr<Kernel> prepare_shuffle(const OpCall& call) {
    return std::make_unique<ClosureKernel>([out = call.outputs[0], uniform = call.inputs[0]] {
        auto* order = elements<Index>(out);
        const auto* numbers = elements<double>(uniform);
        for (Index i = 0, count = out.size(); i < count; ++i) {
            const Index target = shuffle_target(numbers[i], i);
            order[i] = i;
            std::swap(order[i], order[target]);
        }
    });
}

}  // namespace fluxnn::detail::cpu
