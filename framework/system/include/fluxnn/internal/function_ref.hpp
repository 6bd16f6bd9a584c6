#pragma once

#include <concepts>
#include <utility>

namespace fluxnn::detail {

template <class Signature>
class FunctionRef;

/// A callable passed down the stack. Unlike std::function, it never allocates.
template <class Result, class... Arguments>
class FunctionRef<Result(Arguments...)> {
public:
    template <class F>
        requires(!std::same_as<F, FunctionRef>)
    FunctionRef(const F& callable)
        : callable_(&callable), call_([](const void* object, Arguments... arguments) -> Result {
              return (*static_cast<const F*>(object))(std::forward<Arguments>(arguments)...);
          }) {}

    Result operator()(Arguments... arguments) const { return call_(callable_, std::forward<Arguments>(arguments)...); }

private:
    const void* callable_;
    Result (*call_)(const void*, Arguments...);
};

}  // namespace fluxnn::detail
