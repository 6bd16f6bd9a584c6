#include <fluxnn/internal/flush_denormals.hpp>

#include "cpu/tuned/kernels.hpp"

namespace fluxnn::detail::cpu::FLUXNN_REAL {
namespace {

/// With the rule a constant and the numbers a local copy, the compiler vectorises the shared arithmetic.
template <UpdateRule rule>
void update_range(const UpdateArrays<Real> arrays, IndexRange range) {
    const FlushDenormals flush;
    const UpdateNumbers numbers = *arrays.numbers;
    if (arrays.change != nullptr) {
        for (Index i = range.begin; i < range.end; ++i) {
            arrays.change[i] = change_of(rule, numbers, arrays, i);
        }
    } else {
        for (Index i = range.begin; i < range.end; ++i) {
            arrays.parameter[i] -= change_of(rule, numbers, arrays, i);
        }
    }
}

void update_elements(UpdateRule rule, const UpdateArrays<Real>& arrays, IndexRange range) {
    if (rule == UpdateRule::adam) {
        simd::adam(arrays, range);
    } else {
        with_constant(rule, [&]<class Constant>(Constant) { update_range<Constant::value>(arrays, range); });
    }
}

/// Every row moves, since moments decay. The gradient of each run of elements is put together in the cache.
void update_from_rows(UpdateRule rule, const UpdateItem& item, const UpdateArrays<Real>& arrays, IndexRange range) {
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
                body(&gradient[begin - first], arrays.gradient + (i - rows[i]) * width + begin,
                     std::min((rows[i] + 1) * width, end) - begin);
            }
        };
        for_each_touched([](Real* to, const Real* from, Index count) { std::copy_n(from, count, to); });
        const auto moved = [&](Real* array) { return array != nullptr ? array + first : nullptr; };
        update_elements(rule,
                        {moved(arrays.parameter), gradient.data(), moved(arrays.change), moved(arrays.first_moment),
                         moved(arrays.second_moment), arrays.numbers, arrays.gate},
                        {0, end - first});
        for_each_touched([](Real* to, const Real* /*from*/, Index count) { std::fill_n(to, count, Real{0}); });
        while (rows[next] < end / width) {
            ++next;
        }
    }
}

class Update final : public Kernel {
public:
    Update(UpdateRule rule, std::vector<UpdateItem> items) : rule_(rule), items_(std::move(items)) {
        for (const UpdateItem& item : items_) {
            total_ += item.parameter.size();
        }
        arrays_ = Scratch<UpdateArrays<Real>>(*this, std::ssize(items_));
    }

private:
    void execute() override {
        if (clips_norm(rule_)) {
            HostBackend().measure_norms(items_, rule_ == UpdateRule::clip_global_norm);
        }
        UpdateArrays<Real>* arrays = arrays_.part();
        for (std::size_t i = 0; i < items_.size(); ++i) {
            begin_step(rule_, arrays[i] = arrays_of<Real>(items_[i]));
        }
        parallel_for(total_, 1, [&](IndexRange range) {
            Index start = 0;
            for (std::size_t i = 0; i < items_.size(); start += items_[i++].parameter.size()) {
                const IndexRange own{std::max<Index>(range.begin - start, 0),
                                     std::min(range.end - start, items_[i].parameter.size())};
                if (own.begin < own.end && takes_step(rule_, arrays[i])) {
                    items_[i].rows.is_none() ? update_elements(rule_, arrays[i], own)
                                             : update_from_rows(rule_, items_[i], arrays[i], own);
                }
            }
        });
    }

    UpdateRule rule_;
    std::vector<UpdateItem> items_;
    Index total_ = 0;
    Scratch<UpdateArrays<Real>> arrays_;
};

class CheckFinite final : public Kernel {
public:
    CheckFinite(const op::CheckFinite& how, Operands tensors)
        : how_(how), limit_(static_cast<Real>(how.limit(dtype_of<Real>))), tensors_(tensors.begin(), tensors.end()) {}

private:
    void execute() override {
        for (std::size_t i = 0; i < tensors_.size(); ++i) {
            const Real* values = elements<Real>(tensors_[i]);
            std::atomic<bool> finite = true;
            constexpr Index run = 16;
            parallel_for(ceil_div(tensors_[i].size(), run), run / 4, [&](IndexRange runs) {
                const Index first = runs.begin * run;
                if (!simd::all_within(values + first, std::min(runs.end * run, tensors_[i].size()) - first, limit_)) {
                    finite = false;
                }
            });
            if (!finite) {
                throw_fault(non_finite_fault(how_.parameters, how_.first + i));
            }
        }
    }

    op::CheckFinite how_;
    Real limit_;
    std::vector<Tensor> tensors_;
};

}  // namespace

Prepared kernel_for(const op::Update& how, const OpCall& call) {
    std::vector<UpdateItem> items = update_items(call);
    const auto suits = [](const UpdateItem& item) { return !has_data(item.parameter) || is_real(item.parameter); };
    return std::ranges::all_of(items, suits) ? std::make_unique<Update>(how.rule, std::move(items)) : nullptr;
}

Prepared kernel_for(const op::CheckFinite& how, const OpCall& call) {
    return std::ranges::all_of(call.inputs, is_real) ? std::make_unique<CheckFinite>(how, call.inputs) : nullptr;
}

}  // namespace fluxnn::detail::cpu::FLUXNN_REAL
