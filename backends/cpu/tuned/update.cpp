// One stage of an optimiser for all its parameters ("multi-tensor apply").
#include <fluxnn/internal/flush_denormals.hpp>

#include "cpu/tuned/kernels.hpp"
#include "cpu/tuned/simd/simd.hpp"
#include "general/update_rules.hpp"

namespace fluxnn::detail::cpu::FLUXNN_REAL {
namespace {

/// An item's memory, which the calling thread looks up once a step.
struct ItemMemory : UpdateArrays<Real> {
    std::array<Real*, max_moments> moments;
};

/// Updates `range` of an item's elements. If `gathered` is not null, it is the gradient of just those.
void update_range(UpdateRule rule, const ItemMemory& item, IndexRange range, const Real* gathered = nullptr) {
    const auto from = [&](auto* array) { return array != nullptr ? array + range.begin : nullptr; };
    const Real* gradient = gathered != nullptr ? gathered : from(item.gradient);
    const auto& [first, second, third] = item.moments;
    const simd::UpdateRun run{
        from(item.parameter), gradient, from(item.change), {from(first), from(second), from(third)}};
    simd::update(rule, *item.numbers, run, range.end - range.begin);
}

/// For a rule under which every row moves, as when moments decay. The gradient of each run of elements is put together
/// in the cache.
void update_from_rows(UpdateRule rule, const UpdateItem& item, const ItemMemory& memory, IndexRange range) {
    constexpr Index run = 1024;
    alignas(64) std::array<Real, run> gradient{};
    const Index width = item.gradient.shape()[1];
    const Index* rows = elements<Index>(item.rows);
    Index next = std::lower_bound(rows, rows + item.rows.size(), range.begin / width) - rows;
    for (Index first = range.begin; first < range.end; first += run) {
        const Index end = std::min(first + run, range.end);
        const auto for_each_touched = [&](const auto& body) {
            for (Index i = next; rows[i] < ceil_div(end, width); ++i) {
                const Index begin = std::max(rows[i] * width, first);
                body(&gradient[begin - first], memory.gradient + (i - rows[i]) * width + begin,
                     std::min((rows[i] + 1) * width, end) - begin);
            }
        };
        for_each_touched([](Real* to, const Real* from, Index count) { std::copy_n(from, count, to); });
        update_range(rule, memory, {first, end}, gradient.data());
        for_each_touched([](Real* to, const Real* /*from*/, Index count) { std::fill_n(to, count, Real{0}); });
        while (rows[next] < end / width) {
            ++next;
        }
    }
}

/// Whether a gradient of 0 changes neither the parameter nor the moments.
bool leaves_untouched_rows(UpdateRule rule, const UpdateItem& item) {
    return item.change.is_none() && (rule == UpdateRule::descent || rule == UpdateRule::adagrad);
}

void update_touched(UpdateRule rule, const UpdateItem& item, const ItemMemory& memory, IndexRange range) {
    const Index width = item.gradient.shape()[1];
    const Index* rows = elements<Index>(item.rows);
    for (Index i = std::lower_bound(rows, rows + item.rows.size(), range.begin / width) - rows;
         rows[i] < ceil_div(range.end, width); ++i) {
        const IndexRange own{std::max(rows[i] * width, range.begin), std::min((rows[i] + 1) * width, range.end)};
        update_range(rule, memory, own, memory.gradient + (i - rows[i]) * width + own.begin);
    }
}

/// A large array is cut as the products that read it and make its gradient are, so each piece stays with its core.
IndexRange share_of_array(Index size, std::size_t array, int worker, int workers) {
    constexpr Index run = 256;
    if (size < 4 * run * workers) {
        return {0, std::cmp_equal(array % workers, worker) ? size : 0};
    }
    const IndexRange runs = share_of(ceil_div(size, run), worker, workers);
    return {runs.begin * run, std::min(runs.end * run, size)};
}

/// `memory` has room for each item.
void update_all(UpdateRule rule, std::span<const UpdateItem> items, ItemMemory* memory) {
    if (clips_norm(rule)) {
        Fault fault;
        measure_norms(items, rule == UpdateRule::clip_global_norm, &fault);
        throw_if_raised(fault);
    }
    Index total = 0;
    for (std::size_t i = 0; i < items.size(); ++i) {
        memory[i] = {arrays_of<Real>(items[i]), {}};
        std::ranges::transform(items[i].moments, memory[i].moments.begin(), elements<Real>);
        begin_step(rule, memory[i]);
        const bool is_sparse = !items[i].rows.is_none() && leaves_untouched_rows(rule, items[i]);
        total += (is_sparse ? items[i].gradient : items[i].parameter).size();
    }
    const int workers = workers_for(total, 1);
    run_workers(workers, [&](int worker) {
        const FlushDenormals flush;
        for (std::size_t i = 0; i < items.size(); ++i) {
            const IndexRange own = share_of_array(items[i].parameter.size(), i, worker, workers);
            if (own.begin >= own.end || !takes_step(rule, memory[i])) {
                continue;
            }
            if (items[i].rows.is_none()) {
                update_range(rule, memory[i], own);
            } else {
                (leaves_untouched_rows(rule, items[i]) ? update_touched : update_from_rows)(rule, items[i], memory[i],
                                                                                            own);
            }
        }
    });
}

bool is_within(const Tensor& x, Real limit) {
    const Real* values = elements<Real>(x);
    std::atomic<bool> within = true;
    constexpr Index run = 16;
    parallel_for(ceil_div(x.size(), run), run / 4, [&](IndexRange runs) {
        const Index first = runs.begin * run;
        if (!simd::all_within(values + first, std::min(runs.end * run, x.size()) - first, limit)) {
            within = false;
        }
    });
    return within;
}

}  // namespace

Prepared kernel_for(const op::Update& how, const OpCall& call) {
    std::vector<UpdateItem> items = update_items(call);
    const auto suits = [](const UpdateItem& item) { return !has_data(item.parameter) || is_real(item.parameter); };
    if (!std::ranges::all_of(items, suits)) {
        return nullptr;
    }
    auto kernel = std::make_unique<ClosureKernel>();
    const Scratch<ItemMemory> memory(*kernel, std::ssize(items));
    kernel->work = [=, all = std::move(items)] { update_all(how.rule, all, memory.part()); };
    return kernel;
}

Prepared kernel_for(const op::CheckFinite& how, const OpCall& call) {
    if (!std::ranges::all_of(call.inputs, is_real)) {
        return nullptr;
    }
    const auto limit = static_cast<Real>(how.limit(dtype_of<Real>));
    return std::make_unique<ClosureKernel>([=, tensors = std::vector(call.inputs.begin(), call.inputs.end())] {
        for (std::size_t i = 0; i < tensors.size(); ++i) {
            if (!is_within(tensors[i], limit)) {
                throw_fault(non_finite_fault(how.parameters, how.first + i));
            }
        }
    });
}

}  // namespace fluxnn::detail::cpu::FLUXNN_REAL
