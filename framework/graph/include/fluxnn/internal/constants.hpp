// The memory that frozen plans only read.
#pragma once

#include <fluxnn/internal/shared_code.hpp>
#include <fluxnn/internal/storage.hpp>

#include <list>
#include <map>
#include <span>
#include <string_view>
#include <unordered_set>

namespace fluxnn::detail {

class Constants {
public:
    /// A lasting copy of these bytes. Equal ones share it.
    std::byte* keep(std::span<const std::byte> bytes);

    struct Packing {
        std::byte* memory;
        bool is_new;  ///< the caller has to fill it
    };

    /// Room for a constant in the form that a kernel reads. `form` tells it from every other such form.
    Packing packing(std::vector<Index> form, std::size_t bytes);

private:
    std::byte* allocate(std::size_t bytes);

    std::list<Storage> blocks_;
    std::unordered_set<std::string_view> kept_;
    std::map<std::vector<Index>, std::byte*> packings_;
    std::mutex packings_mutex_;  ///< since plans may be copied on several threads
};

}  // namespace fluxnn::detail
