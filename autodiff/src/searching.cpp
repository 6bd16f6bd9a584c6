#include <fluxnn/internal/parallel.hpp>
#include <fluxnn/searching.hpp>

#include <numeric>

#include "rules.hpp"

namespace fluxnn {

using namespace detail;

namespace {

/// Writes the positions of the true elements in a range of a row-major mask, until it has `count`.
void list_positions(Index* to, Index count, const bool* mask, const Shape& shape, Index first) {
    const Index outer = shape.size() - 1;
    const Index width = shape[-1];
    std::array<Index, max_rank> at{};
    for (const Index* end = to + count * (outer + 1); to != end; first += width - first % width) {
        for (Index axis = outer - 1, row = first / width; axis >= 0; row /= shape[axis--]) {
            at[axis] = row % shape[axis];
        }
        const bool* row = mask + first - first % width;
        // Every position is written and only the true ones are kept, since a branch would often be mispredicted.
        for (Index i = first % width; i < width && to != end; ++i) {
            for (Index axis = 0; axis < outer; ++axis) {
                to[axis] = at[axis];
            }
            to[outer] = i;
            to += static_cast<Index>(row[i]) * (outer + 1);
        }
    }
}

Tensor true_positions(const char* op, const Tensor& mask) {
    check_readable(op, mask);
    const Tensor host = dense(cpu(mask));
    const auto* flags = static_cast<const bool*>(memory_to_read(host));
    const int workers = workers_for(mask.size(), 4);
    std::vector<Index> starts(workers + 1);
    run_workers(workers, [&](int worker) {
        const IndexRange own = share_of(mask.size(), worker, workers);
        starts[worker + 1] = std::accumulate(flags + own.begin, flags + own.end, Index{0});
    });
    std::partial_sum(starts.begin(), starts.end(), starts.begin());
    const Tensor positions = empty({starts.back(), mask.rank()}, DType::int64, Device::cpu());
    if (auto* first = elements<Index>(positions)) {
        run_workers(workers, [&](int worker) {
            list_positions(first + starts[worker] * mask.rank(), starts[worker + 1] - starts[worker], flags,
                           mask.shape(), share_of(mask.size(), worker, workers).begin);
        });
    }
    return to(positions, mask.device());
}

/// The host has to find the largest value anyway, so it counts on the way.
std::vector<Index> counts_of(const Tensor& bins, Index least_length) {
    std::vector<Index> counts(memory_size(element_count({least_length})));
    for (const Index bin : std::span(static_cast<const Index*>(memory_to_read(bins)), bins.size())) {
        if (static_cast<std::uint64_t>(bin) >= counts.size()) [[unlikely]] {
            check_at_least("bincount", "every element", bin, 0);
            counts.resize(memory_size(element_count({bin}) + 1));
        }
        ++counts[bin];
    }
    return counts;
}

}  // namespace

Tensor nonzero(const Tensor& x) { return true_positions("nonzero", x.dtype() == DType::boolean ? x : x != 0); }

Tensor masked_select(const Tensor& x, const Tensor& mask) {
    constexpr const char* op = "masked_select";
    check_dtype(op, "the mask", mask, DType::boolean);
    common_device(op, x.device(), mask);
    const Shape shape = broadcast_shape(op, x.shape(), mask.shape());
    const auto flat = [&](In part) { return reshape(broadcast_to(part, shape), {element_count(shape)}); };
    return gather(flat(x), 0, squeeze(true_positions(op, flat(mask)), 1), IndexCheck::never);
}

Tensor searchsorted(const Tensor& sorted, const Tensor& values, SearchOptions options) {
    constexpr const char* op = "searchsorted";
    const Device device = check_alike(op, sorted, values);
    if (sorted.rank() == 1 && values.rank() != 1) {
        return reshape(searchsorted(sorted, reshape(values, {values.size()}), options), values.shape());
    }
    if (sorted.rank() == 0 || values.rank() == 0 || leading(sorted, 1) != leading(values, 1)) {
        throw ShapeError(op, text("expected a sorted vector, or a sorted row for each row of the values, got shapes ",
                                  sorted.shape(), " and ", values.shape()));
    }
    if (sorted.size() == 0) {
        return zeros(values.shape(), {DType::int64, device});
    }
    return emitted(op, op::SearchSorted{options.right}, empty(values.shape(), DType::int64, device), {sorted, values});
}

Tensor bincount(const Tensor& x, const BincountOptions& options) {
    constexpr const char* op = "bincount";
    if (is_floating(x.dtype())) {
        throw ArgumentError(op, text("expected integers, got ", x.dtype()));
    }
    if (x.rank() != 1) {
        throw ShapeError(op, text("expected a vector, got shape ", x.shape()));
    }
    check_shape(op, "the weights", options.weights, x.shape());
    check_at_least(op, "minlength", options.minlength, 0);
    check_readable(op, x);
    return in_name_of(op, [&] {
        const Tensor bins = cast<Index>(x);
        const std::vector<Index> counts =
            allocating(op, [&] { return counts_of(dense(cpu(bins)), options.minlength); });
        const Tensor& weights = options.weights;
        if (weights.is_none()) {
            return to(tensor<Index>({counts.size()}, counts), x.device());
        }
        return added_up(is_floating(weights.dtype()) ? weights : cast<Index>(weights), 0, bins, std::ssize(counts),
                        true);
    });
}

}  // namespace fluxnn
