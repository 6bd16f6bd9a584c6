#pragma once

#include <array>
#include <cstddef>
#include <new>
#include <utility>

namespace fluxnn::detail {

/// A static object that is never destroyed, because the destructors of a program's globals may still use it.
template <class T>
class Lasting {
public:
    template <class... Arguments>
    explicit Lasting(Arguments&&... arguments) {
        new (bytes_.data()) T(std::forward<Arguments>(arguments)...);
    }

    T& operator*() const { return *std::launder(reinterpret_cast<T*>(bytes_.data())); }
    T* operator->() const { return &**this; }

private:
    alignas(T) mutable std::array<std::byte, sizeof(T)> bytes_{};
};

}  // namespace fluxnn::detail
