#include <fluxnn/internal/backend.hpp>
#include <fluxnn/internal/constants.hpp>
#include <fluxnn/internal/planner.hpp>

namespace fluxnn::detail {

std::byte* Constants::allocate(std::size_t bytes) {
    const Storage& block = blocks_.emplace_back(backend(Device::cpu()).allocator(), std::max<std::size_t>(bytes, 1));
    bytes_ += bytes;
    return static_cast<std::byte*>(block.block.pointer);
}

void Constants::adopt(const Tensor& x) {
    const std::scoped_lock lock(mutex_);
    if (has_data(x)) {
        adopted_.emplace(x.data().storage->block.pointer, x.data().storage);
    }
}

bool Constants::has_adopted(const void* address) {
    const std::scoped_lock lock(mutex_);
    const auto below = adopted_.lower_bound(address);
    return below != adopted_.end() && below->second->holds(address);
}

const Weight& Constants::weight(const Tensor& matrix) {
    const std::scoped_lock lock(mutex_);
    std::vector<Index> key{reinterpret_cast<std::intptr_t>(memory_of(matrix)), static_cast<Index>(matrix.dtype())};
    key.insert(key.end(), matrix.shape().begin(), matrix.shape().end());
    key.insert(key.end(), matrix.strides().begin(), matrix.strides().end());
    Tensor rows;
    if (!weights_.contains(key)) {
        run_aside([&] { rows = copy_of(matrix, matrix.dtype(), Layout::channels_first); });
    }
    return weights_.try_emplace(std::move(key), matrix.shape(), Precision::exact, rows).first->second;
}

std::byte* Constants::keep(std::span<const std::byte> bytes) {
    const auto as_key = [&](const std::byte* first) {
        return std::string_view(reinterpret_cast<const char*>(first), bytes.size());
    };
    if (const auto found = kept_.find(as_key(bytes.data())); found != kept_.end()) {
        return reinterpret_cast<std::byte*>(const_cast<char*>(found->data()));
    }
    std::byte* copy = allocate(bytes.size());
    std::ranges::copy(bytes, copy);
    kept_.insert(as_key(copy));
    return copy;
}

Constants::Packing Constants::packing(std::vector<Index> form, std::size_t bytes) {
    const std::scoped_lock lock(mutex_);
    if (const auto found = packings_.find(form); found != packings_.end()) {
        return {found->second, false};
    }
    return {packings_.emplace(std::move(form), allocate(bytes)).first->second, true};
}

}  // namespace fluxnn::detail
