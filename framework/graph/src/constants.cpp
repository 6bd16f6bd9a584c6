#include <fluxnn/internal/backend.hpp>
#include <fluxnn/internal/constants.hpp>

namespace fluxnn::detail {

std::byte* Constants::allocate(std::size_t bytes) {
    const Storage& block = blocks_.emplace_back(backend(Device::cpu()).allocator(), std::max<std::size_t>(bytes, 1));
    return static_cast<std::byte*>(block.block.pointer);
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
    const std::scoped_lock lock(packings_mutex_);
    if (const auto found = packings_.find(form); found != packings_.end()) {
        return {found->second, false};
    }
    return {packings_.emplace(std::move(form), allocate(bytes)).first->second, true};
}

}  // namespace fluxnn::detail
