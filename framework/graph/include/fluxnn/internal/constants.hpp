// The memory that frozen plans only read.
#pragma once

#include <fluxnn/internal/storage.hpp>
#include <fluxnn/internal/weight.hpp>

#include <list>
#include <map>
#include <span>
#include <string_view>
#include <unordered_set>

namespace fluxnn::detail {

class Constants {
public:
    /// Plans read this tensor where it lies, so it must never change.
    void adopt(const Tensor& x);
    bool has_adopted(const void* address);

    /// A lasting copy of these bytes. Equal ones share it.
    std::byte* keep(std::span<const std::byte> bytes);

    struct Packing {
        std::byte* memory;
        bool is_new;  ///< the caller has to fill it
    };

    /// Room for a constant in the form that a kernel reads. `form` tells it from every other such form.
    Packing packing(std::vector<Index> form, std::size_t bytes);
    /// A matrix (outputs, depth) that lies among these constants, as a product takes it.
    const Weight& weight(const Tensor& matrix);
    /// Of the copies and the packings.
    std::size_t bytes() const { return bytes_; }

private:
    std::byte* allocate(std::size_t bytes);

    std::list<Storage> blocks_;
    std::size_t bytes_ = 0;
    std::unordered_set<std::string_view> kept_;
    std::map<std::vector<Index>, std::byte*> packings_;
    std::map<std::vector<Index>, Weight> weights_;
    std::map<const void*, std::shared_ptr<Storage>, std::greater<>> adopted_;
    std::mutex mutex_;  ///< since plans may be made on several threads
};

}  // namespace fluxnn::detail
