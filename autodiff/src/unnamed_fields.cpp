#include <fluxnn/internal/path_walker.hpp>
#include <fluxnn/internal/tape.hpp>
#include <fluxnn/internal/text.hpp>

#include <unordered_set>

namespace fluxnn::detail {
namespace {

/// A copy of a struct copies all its fields, named or not. So it holds `x` if a copy adds a handle to that.
bool holds(const CopyableModel& model, const Tensor& x) {
    constexpr int trials = 16;  // another thread may be copying the handle too
    for (int trial = 0; trial < trials; ++trial) {
        const auto before = x.shared_data().use_count();
        auto during = before;
        model.with_copy([&] { during = x.shared_data().use_count(); });
        if (during <= before || during <= x.shared_data().use_count()) {
            return false;
        }
    }
    return true;
}

}  // namespace

std::string use_of(const Tensor& x) {
    const std::string place = RunningLayer::name();
    return text(x.dtype(), x.shape(), place.empty() || place.starts_with('(') ? "" : " in", place.empty() ? "" : " ",
                place);
}

std::function<void(const Tensor&)> unnamed_field_finder(const CopyableModel& model, UnnamedField& found) {
    std::unordered_set<std::uint64_t> named;
    for_each_tensor(model, [&](const Tensor& value, bool /*trainable*/) { named.insert(value.id()); });
    return [&model, &found, known = std::move(named), first_new = next_tensor_id()](const Tensor& x) mutable {
        if (!x.is_none() && x.id() < (found.id != 0 ? found.id : first_new) && is_floating(x.dtype()) &&
            known.insert(x.id()).second && holds(model, x)) {
            found = {x.id(), use_of(x)};
        }
    };
}

}  // namespace fluxnn::detail
